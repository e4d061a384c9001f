// The library's options and results.
import type { Approval, ApprovalRequest } from "../../agent/context.js";
import type { AgentEvent, ChangedFile, Denial, TurnResult, UntilVerdict } from "../../agent/events.js";
import type { Extension } from "../../agent/extension.js";
import type { Tool } from "../../agent/tool.js";
import type { Api } from "../../model/types.js";
import type { PermissionMode } from "../../policy/types.js";

export interface ConnectionOptions {
  /** The work dir, made if it is missing. Default: the process's. */
  cwd?: string;
  model?: string;
  /** A preset of address, format and key variable, such as "openai" or "ollama". */
  provider?: string;
  /** The wire format. Default: the provider's, else "messages". */
  api?: Api;
  apiKey?: string;
  baseUrl?: string;
  /** Used in place of the process's environment, for keys, the home folder and commands. */
  env?: Record<string, string | undefined>;
}

interface CommonOptions extends ConnectionOptions {
  /** Replies from the model per turn. Default: 20 for `invoke`, no limit for `createAgent`. */
  maxTurns?: number;
  maxBudgetUsd?: number;
  /** A check that runs in the sandbox whenever the model stops. If it never succeeds, the result is an error. */
  until?: string;
  /** In tokens, for a model that minicoder does not know. */
  contextWindow?: number;
  /** How long a reply may stay silent before it is asked for again. Default 300. */
  idleTimeoutSeconds?: number;
  /** Default "auto". "default" is Claude Code's name for "manual". */
  permissionMode?: PermissionMode | "default";
  /**
   * The tools to offer, as names or rules such as "Bash(npm test)". What is named here is also approved in advance.
   * Default: Bash, Read, Write, Edit, Glob and Grep, each as the mode allows.
   */
  allowedTools?: string | readonly string[];
  /** Replaces minicoder's own. */
  systemPrompt?: string;
  /** The id of a session to continue. */
  resume?: string;
  /** With `resume`, continues a copy of the session. */
  forkSession?: boolean;
  /** More folders that the agent may change. */
  addDirs?: readonly string[];
  /** Runs the project's hooks, MCP servers and extensions. Default false. */
  trust?: boolean;
  /** Takes snapshots, so that the turns can be undone from the terminal. Default true. */
  checkpoints?: boolean;
  /** Default true. Where no sandbox works, commands need `false`. */
  sandbox?: boolean;
  /** By default commands reach the package registries and little else. "open" is the whole network, and `false` none. */
  network?: "ask" | "open" | false;
  /** What it throws is ignored. */
  onEvent?(event: AgentEvent): void;
}

export interface InvokeOptions extends CommonOptions {
  /** Covers start-up and the wait for the folder. Default 300. */
  timeoutSeconds?: number;
  signal?: AbortSignal;
}

export interface InvokeResult {
  status: "success" | "error" | "timeout";
  /** The first 2,000 characters of `text`. */
  summary: string;
  /** The model's last text. */
  text: string;
  /** Absent when the run ended before a session was saved. */
  sessionId?: string;
  /** This call's. Absent when the model's price is unknown. */
  costUsd?: number;
  /** Replies from the model. */
  turnCount: number;
  denials: Denial[];
  changedFiles: ChangedFile[];
  /** Set when `until` was. */
  until?: UntilVerdict;
  error?: string;
}

export interface AgentOptions extends CommonOptions {
  /** Made with `defineTool`. They are offered beside `allowedTools`. */
  tools?: readonly Tool[];
  extensions?: readonly Extension[];
  /** Decides on a call that needs approval. Without it, such a call is denied. */
  approve?(request: ApprovalRequest, signal: AbortSignal): Approval | Promise<Approval>;
}

export interface Agent {
  readonly sessionId: string;
  /** Runs one turn, after any that is running. How it ended is in the result. */
  send(prompt: string, options?: { signal?: AbortSignal }): Promise<TurnResult>;
  /** Stops the running turn, ends the agent's processes and frees its session. */
  close(): Promise<void>;
}

export interface ConnectionResult {
  ok: boolean;
  model: string;
  latencyMs: number;
  error?: string;
}
