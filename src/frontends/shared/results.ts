// What any front end shows of past work: a finished tool call, a command's output, and a saved conversation.

import type { AgentEvent } from "../../agent/events.js";
import type { ToolCall, ToolResult } from "../../agent/tool.js";
import { inert } from "../../base/terminal-text.js";
import { textOf } from "../../model/content.js";
import type { InputBlock } from "../../model/types.js";
import type { CallStatus, LogRecord } from "../../session/records.js";
import { type CommandDetails, withoutAdvice } from "../../shell/outcome.js";

/** How many of its last lines a command shows when it succeeds. */
export const SUCCESS_TAIL_LINES = 2;
const NO_RESULT = {
  label: "",
  text: "The conversation ended before this call's result was saved.",
  status: "interrupted",
} as const;

export interface FinishedCall extends ToolCall, Pick<ToolResult, "text" | "details"> {
  label: string;
  status: CallStatus;
}

export function finishedCall({ call, label, result, status }: AgentEvent & { type: "tool_finished" }): FinishedCall {
  return { ...call, label, text: result.text, details: result.details, status };
}

/** What a command printed, without the first line, which tells the model how it ended. */
export function printedLines(text: string, command: CommandDetails): string[] {
  const output = inert(withoutAdvice(text, command).replace(/^\(.*\)\n?/, "")).trimEnd();
  return output === "" ? [] : output.split("\n");
}

/** Leaves out blank lines, and the line that names the file with the whole output. */
export function contentLines(lines: string[], { spillPath }: CommandDetails): string[] {
  return lines.filter((line) => line.trim() !== "" && !(spillPath && line.includes(spillPath)));
}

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
    entries.push({ type: "unanswered call", call: { ...call, ...NO_RESULT } });
  }
  return entries;
}
