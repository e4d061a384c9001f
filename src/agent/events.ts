// What a turn tells its front end, while it runs and when it ends. All of it is plain JSON.

import { messageOf, ToolError, UserError } from "../base/errors.js";
import type { JsonObject } from "../base/json.js";
import { ModelError } from "../model/failures.js";
import type { ImageBlock, ModelEvent, Reply, Usage } from "../model/types.js";
import type { CallStatus, ToolDetails } from "../session/records.js";

export interface ToolCall {
  id: string;
  name: string;
  input: JsonObject;
}

export interface ToolResult {
  text: string;
  images?: ImageBlock[];
  isError?: boolean;
  details?: ToolDetails;
  /** Ends the turn once this reply's calls are answered. */
  endsTurn?: boolean;
}

/** How a call ended. */
export interface Outcome {
  call: ToolCall;
  status: CallStatus;
  result: ToolResult;
  durationMs: number;
}

export type StopReason =
  | "done"
  | "interrupted"
  | "max_turns"
  | "budget"
  /** An extension or hook refused the prompt. */
  | "blocked"
  | "error";

export interface Denial {
  tool: string;
  callId: string;
  input: JsonObject;
  reason: string;
}

export interface ChangedFile {
  /** Relative to the work dir, or absolute outside it. */
  path: string;
  /** "written": a file tool wrote it, and no snapshot tells whether it was there before. */
  change: "added" | "modified" | "deleted" | "renamed" | "written";
  /** The old path of a renamed file. */
  from?: string;
}

/** How the check of `until` ended. */
export interface UntilVerdict {
  command: string;
  /** False also if the check has not run since the model's last call. */
  passed: boolean;
  runs: number;
}

export interface TurnResult {
  stop: StopReason;
  /** The model's last text. */
  text: string;
  /** Why it stopped and what to do next, unless `stop` is "done". */
  error?: string;
  /** Set when the API failed; `status` is absent when there was no answer. */
  apiFailure?: { status?: number };
  /** Replies from the model in this turn, not counting subagents and summaries. */
  steps: number;
  /** This turn's, subagents and summaries included. */
  usage: Usage;
  /** Absent when a price is unknown. */
  costUsd?: number;
  durationMs: number;
  apiDurationMs: number;
  denials: Denial[];
  /** Lines from extensions on what the turn did: changed files, the last command. */
  receipt: string[];
  /** Without generated files and git's own. */
  changedFiles: ChangedFile[];
  until?: UntilVerdict;
}

/** The result of a turn that never reached the model, apart from `fields`. */
export function emptyResult(fields: Pick<TurnResult, "stop"> & Partial<TurnResult>): TurnResult {
  const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  return {
    text: "",
    steps: 0,
    usage,
    costUsd: 0,
    durationMs: 0,
    apiDurationMs: 0,
    denials: [],
    receipt: [],
    changedFiles: [],
    ...fields,
  };
}

/** Thrown to end a turn early, with a reason for the user. */
export class TurnStop extends Error {
  constructor(
    readonly stop: StopReason,
    message: string,
  ) {
    super(message);
  }
}

export function endingOf(signal: AbortSignal, failure: unknown): Pick<TurnResult, "stop" | "error" | "apiFailure"> {
  const cause: unknown = signal.aborted ? signal.reason : failure;
  if (cause instanceof TurnStop) return { stop: cause.stop, error: cause.message };
  if (signal.aborted) return { stop: "interrupted", error: "Interrupted." };
  if (cause === undefined) return { stop: "done" };
  const error = messageOf(cause);
  if (cause instanceof ModelError) {
    return { stop: "error", error, apiFailure: { status: cause.status } };
  }
  if (cause instanceof UserError) return { stop: "error", error };
  return { stop: "error", error: `${error} (an unexpected error; the session is saved, so you can try again)` };
}

/** Thrown for a call that does not run. The message becomes its result. */
export class NotRun extends ToolError {
  constructor(
    readonly status: "invalid" | "denied" | "skipped",
    message: string,
  ) {
    super(message);
  }
}

export type AgentEvent = (
  | ModelEvent
  | { type: "request_started"; purpose: "turn" | "summary" | "search" }
  | { type: "reply"; model: string; reply: Reply }
  /** Comes before any question about the call. `label` is its main argument: a path, a command. */
  | { type: "tool_started"; call: ToolCall; label: string }
  | { type: "tool_output"; callId: string; text: string }
  | { type: "tool_finished"; call: ToolCall; label: string; result: ToolResult; status: CallStatus }
  /** Text that the user typed during the turn has reached the model. */
  | { type: "steered"; text: string }
  | { type: "compacted"; trigger: "auto" | "manual"; tokensBefore: number; tokensAfter: number; text: string }
  | { type: "notice"; level: "info" | "warning"; text: string }
) & {
  /** On a subagent's events: the id of the call that started it. */
  parentCallId?: string;
};
