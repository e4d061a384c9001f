// A finished tool call, and the lines of a command's output that a person is shown, in any front end.

import type { AgentEvent } from "../../agent/events.js";
import type { ToolCall, ToolResult } from "../../agent/tool.js";
import { inert } from "../../base/terminal-text.js";
import type { CallStatus } from "../../session/records.js";
import { type CommandDetails, withoutAdvice } from "../../shell/outcome.js";

/** How many of its last lines a command shows when it succeeds. */
export const SUCCESS_TAIL_LINES = 2;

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
