// The input of a call that arrived whole. Its JSON is mended only where that changes nothing that it says.
import { attempt, messageOf } from "../base/errors.js";
import type { JsonObject } from "../base/json.js";
import { isObject, wellFormed } from "../base/json.js";

/** On some faults jsonrepair takes more than linear time. */
const MAX_REPAIR_CHARACTERS = 256 * 1024;
/** A string, a field's bare name, a bare value, or any other character but a comma. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|(\w+)(?=\s*:)|[\w.+-]+|[^\s,]/gs;

/** Some servers put the `whole` input into the start event, and stream no JSON. */
export async function parseInput(json: string, whole: unknown): Promise<{ input: JsonObject; fault?: string }> {
  let input: unknown;
  try {
    input = json.trim() ? JSON.parse(json) : (whole ?? {});
  } catch (error) {
    input = await repair(json);
    if (input === undefined) return { input: {}, fault: messageOf(error).toWellFormed() };
  }
  return isObject(input) ? { input: wellFormed(input) } : { input: {}, fault: "it is not a JSON object" };
}

/** jsonrepair would also close a cut string, guess at quotes and drop backslashes, so its result is checked. */
async function repair(json: string): Promise<unknown> {
  if (json.length > MAX_REPAIR_CHARACTERS) return undefined;
  const { jsonrepair } = await import("jsonrepair");
  return attempt(() => {
    const mended = jsonrepair(json);
    return meaningOf(mended) === meaningOf(json) ? JSON.parse(mended) : undefined;
  });
}

/** The same for two texts that differ only in commas, in quotes around names, and in how tabs and line breaks are written. */
function meaningOf(json: string): string {
  const escaped = (token: string): string => token.replace(/[\t\n\r\f]/g, (raw) => JSON.stringify(raw).slice(1, -1));
  return Array.from(json.matchAll(TOKEN), ([token, name]) => (name ? `"${name}"` : escaped(token))).join(" ");
}
