// What a run is asked to do, and the types that every reader of settings shares.
import type { Workspace } from "../agent/workspace.js";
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
  /** Its untracked and ignored paths. The model is told which of them the worktree lacks. */
  untrackedInCheckout?: string[];
  /** Default: the process's environment. */
  env?: Env;
  /** What messages call the options. Default: the names of the flags. */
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
  /** An empty string sends no system prompt; absent sends minicoder's own. */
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
export function readsScope({ settingSources }: RunOptions, scope: string): boolean {
  return settingSources?.some((source) => source === scope) ?? true;
}

/** What the readers of settings need: the options, and the ways to ask or tell the user. */
export type LoadContext = Pick<Workspace, "places" | "trust" | "warn" | "ignored"> & { options: RunOptions };

/** Where a settings file comes from. */
export interface SettingsSource {
  scope: "user" | "project" | "local" | "flag" | "managed";
  /** The file's path, or "--settings" when `inline` holds its text. */
  name: string;
  inline?: string;
  /** The folder that relative paths in the file start from. */
  base: string;
  /** For a file that a worktree takes from its checkout: the same folder there. */
  checkoutBase?: string;
  /** True for one of Claude Code's files. */
  claude?: boolean;
}

export function isProjectFile({ scope }: SettingsSource): boolean {
  return scope === "project" || scope === "local";
}
