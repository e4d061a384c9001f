// Fills in what the logs of the first release lack, as they are read. The file itself is never rewritten.
import { isObject } from "../base/json.js";

/** Takes a parsed line before it is validated, and changes it in place. */
export function upgradeRecord(record: unknown): void {
  if (!isObject(record)) return;
  if (record.type === "result") record.status ??= record.isError ? "failed" : "ok";
  // That release logged its requests as it sent them. With this dialect the encoder adds nothing to them.
  if (record.type === "request") record.dialect ??= { api: "messages", provider: "anthropic" };
}
