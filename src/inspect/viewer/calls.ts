// A tool call as the page names it, and how it ended.

import { oneLine } from "../../base/text.js";
import type { ToolUseBlock } from "../../model/types.js";
import type { LogRecord } from "../../session/records.js";
import { type LoggedRun, shortEnding, succeeded } from "../../shell/outcome.js";
import { type Child, el, prose } from "./dom.js";

const MAX_LABEL_CHARACTERS = 200;

export interface Call {
  block: ToolUseBlock;
  /** The call's main argument, with paths relative to the project. */
  label: string;
  result?: LogRecord<"result">;
  /** The files that its command changed. */
  changed: string[];
}

/** How a call ended, if not well. One that the user stopped is trouble, but no failure. */
interface Trouble {
  /** A word or two, for a row. */
  tag: string;
  description: string;
  isFailure: boolean;
}

export function callOf(block: ToolUseBlock, cwd: string): Call {
  const { file_path, command, pattern, path, description } = block.input;
  const search = typeof pattern === "string" && typeof path === "string" ? `${pattern} in ${path}` : pattern;
  const candidates = [file_path, command, search, description, ...Object.values(block.input)];
  const argument = candidates.find((value) => typeof value === "string") ?? "";
  const label = oneLine(relativeTo(cwd, argument), file_path ? Infinity : MAX_LABEL_CHARACTERS);
  return { block, label, changed: [] };
}

/** A job or a check that failed is shown as one more call of the request during which it ended. */
export function callOfRun({ id, parent, time, data }: LogRecord<"extension">, cwd: string): Call {
  const { name, command, text, ending } = data as LoggedRun;
  const callId = `${name} ${id}`;
  const content = [{ type: "text" as const, text }];
  const outcome = { content, isError: true, status: "failed" as const, details: { command: ending } };
  return {
    ...callOf({ type: "tool_use", id: callId, name, input: { command } }, cwd),
    result: { type: "result", id, parent, time, callId, label: "", ...outcome },
  };
}

function relativeTo(cwd: string, text: string): string {
  if (!cwd) return text;
  const folder = `(?<=^|[\\s"'=])${cwd.replace(/[^\w/]/g, "\\$&")}`;
  const alone = new RegExp(`${folder}/?(?=$|[\\s"';])`, "g");
  return text.replace(alone, ".").replace(new RegExp(`${folder}/`, "g"), "");
}

export function troubleOf({ result }: Call): Trouble | undefined {
  if (!result) return { tag: "no result", description: "no result was saved", isFailure: false };
  const { status } = result;
  const command = result.details?.command;
  if (status === "interrupted" || status === "skipped") return { tag: status, description: status, isFailure: false };
  if (!command || succeeded(command)) {
    return status === "ok" ? undefined : { tag: status, description: status, isFailure: true };
  }
  const ending = shortEnding(command);
  if (command.blocked !== undefined) {
    return { tag: "blocked", description: `${ending}: ${command.blocked}`, isFailure: true };
  }
  return { tag: command.exitCode === 0 ? "pipe failed" : ending, description: ending, isFailure: true };
}

export function hasFailed(call: Call): boolean {
  return troubleOf(call)?.isFailure ?? false;
}

/** The tool, its main argument, and a tag if the call did not end well. */
export function callLine(call: Call): Child[] {
  const { block, label } = call;
  const trouble = troubleOf(call);
  const argument = prose(block.input.file_path ? "span.outline.path" : "span.outline", label);
  argument.title = label;
  const tag = trouble && el(trouble.isFailure ? "span.tag.failed" : "span.tag.stopped", trouble.tag);
  return [el("b", block.name), argument, tag];
}
