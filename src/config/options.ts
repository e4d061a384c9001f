import type { Approval, ApprovalRequest, Question } from "../agent/context.js";
import type { AgentEvent } from "../agent/events.js";
import type { Extension } from "../agent/extension.js";
import type { Services } from "../agent/services.js";
import type { OptionNames } from "../base/option-names.js";
import type { Env } from "../files/places.js";
import type { Effort, JsonObject } from "../model/types.js";
import type { PermissionMode } from "../policy/types.js";
import type { SessionChoice } from "../session/open.js";

/** What flags, the library's options and an SDK's `initialize` request all come down to. */
export interface RunOptions extends SessionChoice {
  cwd: string;
  /** In place of the repository's root. It holds `cwd`. */
  projectRoot?: string;
  /** Default: the process's. */
  env?: Env;
  /** Default: the flags. */
  names?: OptionNames;

  model?: string;
  apiKey?: string;
  baseUrl?: string;
  effort?: Effort;
  /** Asks for thinking at an endpoint that would not get it unasked. */
  thinking?: boolean;
  contextWindow?: number;
  idleTimeoutSeconds?: number;
  maxTurns?: number;
  maxBudgetUsd?: number;
  /** Empty is not the same as absent. */
  systemPrompt?: string;
  appendSystemPrompt?: string;

  permissionMode?: PermissionMode;
  /** The mode when neither the flags nor the settings name one. Default "auto". */
  fallbackMode?: PermissionMode;
  /** Rules, one per item. */
  allowedTools?: string[];
  disallowedTools?: string[];
  /** Names, "default" or "all". Empty offers none. */
  tools?: string[];
  /** `tools` restricts MCP tools too, which Claude Code's flag does not. */
  onlyNamedTools?: boolean;
  addDirs?: string[];
  sandbox?: boolean;
  network?: boolean;
  trust?: boolean;
  checkpoints?: boolean;

  /** Each of these is a path, JSON text or an object. */
  settings?: string | JsonObject;
  mcpConfigs?: (string | JsonObject)[];
  agents?: string | JsonObject;
  settingSources?: ("user" | "project" | "local")[];
  strictMcpConfig?: boolean;
  pluginDirs?: string[];
  extensionFiles?: string[];
  /** Only these skills are offered. */
  skills?: string[];

  persistSession?: boolean;
}

/** How a front end hears from the agent and answers it. */
export interface Host {
  /** No person is at a prompt: turns queue for the folder, and an `auto` run needs a sandbox. */
  headless: boolean;
  onEvent(event: AgentEvent): void;
  /** Without it, a call that needs approval is denied. */
  approve?(request: ApprovalRequest, signal: AbortSignal): Promise<Approval>;
  ask?(question: Question, signal: AbortSignal): Promise<string | undefined>;
  /** Set by a host that answers AskUserQuestion through `approve`, as the Agent SDKs do. */
  answersInApproval?: boolean;
  /** An extension wants a new turn. Without it the turn just runs when the agent is idle. */
  onPrompt?(prompt: string): void;
  /** The host's own extensions. Their tools are always offered. */
  extensions?(services: Services): Extension[] | Promise<Extension[]>;
}

/** Whether --setting-sources lets files of this scope be read. */
export function reads({ settingSources }: RunOptions, scope: string): boolean {
  return settingSources?.some((source) => source === scope) ?? true;
}
