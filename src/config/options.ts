import type { JsonObject } from "../base/json.js";
import type { OptionNames } from "../base/option-names.js";
import type { Env } from "../files/places.js";
import type { Effort, Route } from "../model/types.js";
import type { PermissionMode } from "../policy/types.js";
import type { SessionChoice } from "../session/open.js";

/** What flags, the library's options and an SDK's `initialize` request all come down to. */
export interface RunOptions extends SessionChoice, Route {
  cwd: string;
  /** In place of the repository's root. It holds `cwd`. */
  projectRoot?: string;
  /** The root of the checkout in which --worktree was given. Its settings hold too. */
  checkout?: string;
  /** Default: the process's. */
  env?: Env;
  /** Default: the flags. */
  names?: OptionNames;

  model?: string;
  apiKey?: string;
  effort?: Effort;
  /** Asks for thinking at an endpoint that would not get it unasked. */
  thinking?: boolean;
  contextWindow?: number;
  idleTimeoutSeconds?: number;
  maxTurns?: number;
  maxBudgetUsd?: number;
  /** The work is done when this command succeeds. */
  until?: string;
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
  network?: false | "ask" | "open";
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

/** Whether --setting-sources lets files of this scope be read. */
export function reads({ settingSources }: RunOptions, scope: string): boolean {
  return settingSources?.some((source) => source === scope) ?? true;
}
