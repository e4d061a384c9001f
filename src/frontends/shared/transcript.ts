// A saved conversation as the entries that a front end shows again: for /history, a resume, and an editor's session/load.

import type { ToolCall } from "../../agent/tool.js";
import { textOf } from "../../model/content.js";
import type { InputBlock } from "../../model/types.js";
import type { LogRecord } from "../../session/records.js";
import type { FinishedCall } from "./results.js";

const NO_RESULT = "The conversation ended before this call's result was saved.";

type TranscriptEntry =
  | { type: "prompt" | "steer"; content: InputBlock[] }
  | { type: "text" | "thinking"; text: string }
  | { type: "call" | "unanswered call"; call: FinishedCall };

export function transcriptOf(records: readonly LogRecord[]): TranscriptEntry[] {
  const entries: TranscriptEntry[] = [];
  const openCalls = new Map<string, ToolCall>();
  for (const record of records) {
    if (record.type === "user" && (record.kind === "prompt" || record.kind === "steer")) {
      // Text after the first block is the content of attached files, which the user did not type.
      const content = record.content.filter((block, index) => index === 0 || block.type === "image");
      entries.push({ type: record.kind, content });
    } else if (record.type === "reply" && !record.aside) {
      for (const block of record.content) {
        if (block.type === "thinking" && block.thinking) entries.push({ type: "thinking", text: block.thinking });
        if (block.type === "tool_use") openCalls.set(block.id, block);
      }
      if (textOf(record.content)) entries.push({ type: "text", text: textOf(record.content) });
    } else if (record.type === "result") {
      const { callId: id, label, content, details } = record;
      const { name = "tool", input = {} } = openCalls.get(id) ?? {};
      openCalls.delete(id);
      const call = { id, name, input, label, text: textOf(content), details, status: record.status };
      entries.push({ type: "call", call });
    }
  }
  for (const call of openCalls.values()) {
    entries.push({ type: "unanswered call", call: { ...call, label: "", text: NO_RESULT, status: "interrupted" } });
  }
  return entries;
}
