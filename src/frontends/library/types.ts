// The library's options and results. The schemas check the options of callers that have no types.
import * as z from "zod";
import { callback, extensionSchema, toolList } from "../../agent/check-extension.js";
import type { Approval, ApprovalRequest } from "../../agent/context.js";
import type { AgentEvent, ChangedFile, Denial, TurnResult, UntilVerdict } from "../../agent/events.js";
import type { Extension } from "../../agent/extension.js";
import type { Tool } from "../../agent/tool.js";
import { APIS } from "../../model/types.js";
import type { PermissionMode } from "../../policy/types.js";

const name = z.string().min(1);
const connectionOptions = z.strictObject({
  /** The work dir, made if it is missing. Default: the process's. */
  cwd: name,
  model: name,
  /** A preset of address, format and key variable, such as "openai" or "ollama". */
  provider: name,
  /** The wire format. Default: the provider's, else "messages". */
  api: z.enum(APIS),
  apiKey: z.string(),
  baseUrl: name,
  /** Used in place of the process's environment, for keys, the home folder and commands. */
  env: z.object({}).catchall(z.string().optional()),
});

const commonOptions = connectionOptions.extend({
  /** Replies from the model per turn. Default: 20 for `invoke`, no limit for `createAgent`. */
  maxTurns: z.int().positive(),
  maxBudgetUsd: z.number().positive(),
  /** A check that runs in the sandbox whenever the model stops. If it never succeeds, the result is an error. */
  until: z.string().trim().min(1),
  /** In tokens, for a model that minicoder does not know. */
  contextWindow: z.int().min(1000),
  /** How long a reply may stay silent before it is asked for again. Default 300. */
  idleTimeoutSeconds: z.number().positive(),
  /** Default "auto". "default" is Claude Code's name for "manual". */
  permissionMode: z.string() as z.ZodType<PermissionMode | "default">,
  /**
   * The tools to offer, as names or rules such as "Bash(npm test)". What is named here is also approved in advance.
   * Default: Bash, Read, Write, Edit, Glob and Grep, each as the mode allows.
   */
  allowedTools: z.union([z.string(), z.array(z.string()).readonly()], "expected a list or a comma-separated string"),
  /** Replaces minicoder's own. */
  systemPrompt: z.string(),
  /** The id of a session to continue. */
  resume: name,
  /** With `resume`, continues a copy of the session. */
  forkSession: z.boolean(),
  /** More folders that the agent may change. */
  addDirs: z.array(name).readonly(),
  /** Runs the project's hooks, MCP servers and extensions. Default false. */
  trust: z.boolean(),
  /** Takes snapshots, so that the turns can be undone from the terminal. Default true. */
  checkpoints: z.boolean(),
  /** Default true. Where no sandbox works, commands need `false`. */
  sandbox: z.boolean(),
  /** By default commands reach the package registries and little else. "open" is the whole network, and `false` none. */
  network: z.literal(["ask", "open", false], 'expected "ask", "open" or false'),
  /** What it throws is ignored. */
  onEvent: callback as z.ZodType<(event: AgentEvent) => void>,
});

export const invokeOptions = commonOptions.extend({
  /** Covers start-up and the wait for the folder. Default 300. */
  timeoutSeconds: z.number().positive(),
  signal: z.instanceof(AbortSignal),
});

export const agentOptions = commonOptions.extend({
  /** Made with `defineTool`. They are offered beside `allowedTools`. */
  tools: toolList as z.ZodType<readonly Tool[]>,
  extensions: z.array(extensionSchema) as z.ZodType<readonly Extension[]>,
  /** Decides on a call that needs approval. Without it, such a call is denied. */
  approve: callback as z.ZodType<(request: ApprovalRequest, signal: AbortSignal) => Approval | Promise<Approval>>,
});

export type ConnectionOptions = Partial<z.infer<typeof connectionOptions>>;
export type InvokeOptions = Partial<z.infer<typeof invokeOptions>>;
export type AgentOptions = Partial<z.infer<typeof agentOptions>>;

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
