import type { JsonObject } from "../model/types.js";
import type { Access } from "../policy/types.js";
import type { Context, ToolContext } from "./context.js";
import type { TurnResult } from "./events.js";
import type { Tool, ToolCall, ToolResult } from "./tool.js";

// biome-ignore lint/suspicious/noConfusingVoidType: a callback with nothing to say just ends
type Answer<T> = T | void | Promise<T | void>;

/** What a slash command gives its front end to show or do. */
export interface CommandOutput {
  text?: string;
  /** Rows, the heading first. */
  table?: string[][];
  /** A unified diff of one or more files. */
  diff?: string;
  /** Sent to the model as the user's request. */
  prompt?: string;
  /** Put into the input line. */
  draft?: string;
}

export interface Command {
  /** Without the slash. */
  name: string;
  description: string;
  argumentHint?: string;
  /** What it throws is shown to the user. */
  run(args: string, context: Context): Answer<CommandOutput | string>;
}

export type SessionSource = "startup" | "clear" | "resume" | "fork" | "compact";

export interface ToolDecision {
  /** "allow" skips the question; deny rules and plan mode still win. */
  decision?: "allow" | "ask" | "deny";
  /** The "allow" counts only inside the work dir and the sandbox. */
  confined?: boolean;
  reason?: string;
  /** Replaces the input, which is validated again. */
  input?: JsonObject;
}

/** A valid call, with what it touches. */
export interface CheckedCall extends ToolCall {
  access: Access[];
}

/** Everything optional is one of these. Subagents fire only the three tool callbacks and `onStop`. */
export interface Extension {
  name: string;
  /** A function is called when the list is fixed: before a session's first request and after a compaction. */
  tools?: Tool[] | (() => Promise<Tool[]>);
  commands?: Command[];
  /** Before the first prompt, and after a summary. The text joins a new session's first message; else it is a note. */
  onSessionStart?(source: SessionSource, context: Context): Answer<string>;
  /** Before a prompt is recorded. `block` refuses it, with that reason. */
  onPrompt?(prompt: string, context: Context): Answer<{ block: string }>;
  beforeTool?(call: CheckedCall, context: ToolContext): Answer<ToolDecision>;
  /** The call is permitted and runs next. */
  onToolRun?(call: CheckedCall, context: ToolContext): Answer<never>;
  /** After each call that ran, also one that failed or was stopped. It may replace the result. */
  afterTool?(call: CheckedCall, result: ToolResult, context: ToolContext): Answer<ToolResult>;
  /** Before a summary. The text is kept word for word beside it. */
  onCompact?(event: { trigger: "auto" | "manual"; focus: string }, context: Context): Answer<string>;
  /** The model has finished. `resume` sends it back to work with that text, at most 8 times a turn. */
  onStop?(event: { text: string; resumed: boolean }, context: Context): Answer<{ resume: string }>;
  /** The turn is over, however it ended. The lines join its receipt. */
  onTurnEnd?(result: TurnResult, context: Context): Answer<string[]>;
  /** The session ends: "clear" when another takes its place, "exit" when the agent closes. */
  onClose?(reason: "clear" | "exit", context: Context): Answer<never>;
}
