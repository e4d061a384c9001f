// The session format, version 1. docs/sessions.md describes it; test/fixtures holds a sample that must always open.
import type { InputBlock, JsonObject, Prompt, ReplyBlock, RequestParams, ToolSchema, Usage } from "../model/types.js";

export const FORMAT_VERSION = 1;

/** What one request cost. `costUsd` is absent when the price is unknown. */
export interface Spend {
  model: string;
  usage: Usage;
  costUsd?: number;
}

/** Facts about a call's result for front ends and hooks. The model never sees them. */
export interface ToolDetails {
  /** A few words for the end of the call's line: "new, 4 lines", "+1 -1". */
  summary?: string;
  /** The real path of the file that the call changed. */
  changed?: string;
  /** The hunks of a unified diff, from the first "@@". */
  diff?: string;
  command?: { exitCode?: number; durationMs: number; spillPath?: string };
  /** The result in Claude Code's shape, for hooks and the Agent SDKs. It is not stored. */
  response?: JsonObject;
}

export type Entry =
  | { type: "header"; version: number; sessionId: string; cwd: string; subagent?: { type: string; callId: string } }
  /** Everything after it is sent with this system prompt and these tools, and without earlier thinking. */
  | { type: "prefix"; reason: string; system: string; tools: ToolSchema[]; endpoint: string; dropImages?: boolean }
  /** "context" opens a session and survives compaction; "prompt" starts a turn; "steer" was typed during one. */
  | { type: "user"; kind: "context" | "prompt" | "steer" | "note"; content: InputBlock[] }
  /** Its parent is the head that it was built from. A summary or a search brings its `own` prompt instead. */
  | { type: "request"; params: RequestParams; purpose: "turn" | "summary" | "search"; own?: Prompt }
  /** An `aside` reply was paid for but is no part of the conversation. */
  | ({ type: "reply"; request: number; content: ReplyBlock[]; stopReason: string; aside?: boolean } & Spend)
  | { type: "failure"; request: number; message: string }
  | {
      type: "result";
      callId: string;
      content: InputBlock[];
      isError: boolean;
      label: string;
      details?: ToolDetails;
      /** Compaction never clears it. */
      keep?: boolean;
    }
  /** Records before `keepFrom` lose their bulky parts or, with a `summary`, are replaced by it. */
  | { type: "compaction"; keepFrom: number; summary?: string }
  /** A request of the subagent whose own log is `sessionId`. */
  | ({ type: "spend"; sessionId: string } & Spend)
  /** Moves the head to its parent: undo and redo. */
  | { type: "head" }
  | { type: "extension"; name: string; data: unknown }
  /** Ends each turn, so that a list of sessions needs only the end of each file. */
  | ({ type: "status" } & SessionStatus);

export interface SessionStatus {
  cwd: string;
  /** The start of the first request. */
  title: string;
  /** Set by /rename. */
  name?: string;
  /** The model's name, as the user chose it. */
  model?: string;
  turns: number;
  costUsd?: number;
  /** Whether the last turn was cut short, or is still running. */
  unfinished: boolean;
}

/** One line of the log. Ids count up from 1; the header's parent is 0. */
export type LogRecord<Type extends Entry["type"] = Entry["type"]> = Extract<Entry, { type: Type }> & {
  id: number;
  parent: number;
  /** Milliseconds since 1970. */
  time: number;
};
