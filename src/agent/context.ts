// What tools, commands and extension callbacks can do. Users' extensions get the same as the built-in ones.

import type { JsonObject } from "../base/json.js";
import type { Access, PermissionMode } from "../policy/types.js";
import { FOR_NEXT_PROMPT } from "../session/chain.js";
import type { RunResult } from "../shell/results.js";
import type { TurnResult } from "./events.js";

export interface Question {
  /** One line: "undo 2 files and this turn?" */
  text: string;
  /** Shown above it. */
  detail?: string;
  /** A yes-or-no question; the answer is "y" or "n". */
  confirm?: boolean;
  /** With `confirm`: what a third answer, "a", covers, as in "in this project". */
  always?: string;
  /** With `confirm`: the user may pass it over. At the prompt, whatever else they enter is their next request. */
  skippable?: boolean;
  /** @internal The question only repeats what the user has just typed, so an editor that cannot ask assumes a yes. */
  confirmsCommand?: boolean;
  /** Shown numbered. The answer is a label, several joined by ", " if `multiple`, or the user's own words. */
  choices?: { label: string; description?: string }[];
  multiple?: boolean;
}

export interface ApprovalRequest {
  callId: string;
  tool: string;
  input: JsonObject;
  /** The whole command, or the path. */
  label: string;
  /** Why it needs approval. */
  reason: string;
  preview?: { diff: string } | { text: string };
  /** What "always" would cover. Absent when it is not on offer. */
  always?: string;
}

export type Approval =
  | { allow: true; always?: boolean; input?: JsonObject }
  /** `message` goes to the model. */
  | { allow: false; message?: string; interrupt?: boolean };

export interface SubagentOptions {
  /** Its name in logs and hooks. */
  type: string;
  prompt: string;
  systemPrompt?: string;
  /** Picks from the parent's tools by name. Default: all of them. */
  allowsTool?: (name: string) => boolean;
  /** @internal Optional tools, such as Grep, that the subagent gets although the parent has them off. */
  extraTools?: string[];
  model?: string;
  maxTurns?: number;
}

export interface Context {
  readonly cwd: string;
  readonly sessionId: string;
  readonly logPath: string;
  readonly mode: PermissionMode;
  /** The subagent's type, when this is one. */
  readonly subagent?: string;
  /** Fires when the turn or command is stopped. */
  readonly signal: AbortSignal;
  /** Tells the user something. */
  notify(text: string, level?: "info" | "warning"): void;
  /** Undefined when there is nobody to ask, or they gave no answer. */
  ask(question: Question): Promise<string | undefined>;
  /** Leaves the model a note, which goes with the next request. */
  note(text: string): void;
  /** Starts a new turn with this prompt once the agent is idle. */
  send(prompt: string): void;
  /** Appends JSON data to the session, so that it is there after a resume. */
  record(name: string, data: unknown): void;
  /** What was recorded under `name`, oldest first, without what was undone. Validate it: it comes from disk. */
  records(name: string): unknown[];
  /** Runs a bash command in the sandbox. */
  run(command: string, options?: { timeoutMs?: number }): Promise<RunResult>;
}

export interface ToolContext extends Context {
  readonly callId: string;
  /** The cap on this call's text, which shrinks with the context window. */
  readonly maxCharacters: number;
  /** The real path that a path from the model leads to. */
  resolvePath(path: string): string;
  /** Shows output while the call runs. */
  progress(text: string): void;
  /** Judges one more access in the middle of a call, such as a redirect's host. It throws if that is refused. */
  permit(access: Access): Promise<void>;
  /** Runs a subagent to its end. */
  spawn(options: SubagentOptions): Promise<TurnResult>;
}

/** A context whose records are dropped if the next prompt is undone. */
export function forNextPrompt(context: Context): Context {
  return { ...context, record: (name, data) => context.record(FOR_NEXT_PROMPT + name, data) };
}
