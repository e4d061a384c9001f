// Finds the settings files and merges them. With none, nothing else is loaded.
import { join, resolve } from "node:path";
import type { Services } from "../agent/services.js";
import { isPresent, real } from "../files/disk.js";
import { type Places, projectFolders } from "../files/places.js";
import type { Effort, JsonObject, NamedModel } from "../model/types.js";
import type { RuleSource } from "../policy/rules.js";
import type { PermissionMode } from "../policy/types.js";
import type { HookSource } from "./hooks.js";
import type { ConfiguredServer } from "./mcp.js";
import { type RunOptions, reads } from "./options.js";

export interface PluginSource {
  path: string;
  /** Who named it. */
  by: "user" | "project" | "flag";
}

/** Lists add up across the files; of single values the last wins. Paths are absolute. */
export interface Settings {
  model?: string;
  effort?: Effort;
  models: Record<string, NamedModel>;
  defaultMode?: PermissionMode;
  allow: RuleSource[];
  ask: RuleSource[];
  deny: RuleSource[];
  additionalDirectories: string[];
  sandbox: {
    enabled: boolean;
    network: boolean;
    allowRead: string[];
    allowWrite: string[];
    excludedCommands: string[];
  };
  tools?: string[];
  commandTimeoutSeconds: number;
  maxCommandTimeoutSeconds: number;
  autoCompact: boolean;
  memory: boolean;
  checkpoints: boolean;
  hooks: HookSource[];
  disableAllHooks: boolean;
  mcpServers: ConfiguredServer[];
  plugins: PluginSource[];
  extensions: string[];
}

export interface SettingsSource {
  scope: "user" | "project" | "local" | "flag";
  /** Its path, or "--settings" when `inline` holds it. */
  name: string;
  inline?: string;
  /** The folder that its rules and folders start from. */
  base: string;
  /** One of Claude Code's files, which give only hooks and rules. */
  claude?: boolean;
}

function defaults(): Settings {
  return {
    ...{ models: {}, allow: [], ask: [], deny: [], additionalDirectories: [] },
    sandbox: { enabled: true, network: true, allowRead: [], allowWrite: [], excludedCommands: [] },
    commandTimeoutSeconds: 120,
    maxCommandTimeoutSeconds: 600,
    ...{ autoCompact: true, memory: true, checkpoints: true, disableAllHooks: false },
    ...{ hooks: [], mcpServers: [], plugins: [], extensions: [] },
  };
}

/** A file that cannot be read is a `UserError`: going on without it would drop its deny rules. */
export async function loadSettings(
  options: RunOptions,
  places: Places,
  trust: Services["trust"],
  warn: Services["warn"],
): Promise<Settings> {
  const sources = findFiles(places).filter(({ scope }) => reads(options, scope));
  if (options.settings)
    sources.push({ scope: "flag", base: places.cwd, ...flagSource("--settings", options.settings, places) });
  if (sources.length === 0) return defaults();
  const { mergeSources } = await import("./settings-merge.js");
  return mergeSources(defaults(), sources, { options, places, trust, warn });
}

/** A flag's value may be a path, JSON text or an object. */
export function flagSource(
  flag: string,
  value: string | JsonObject,
  { cwd }: Places,
): Pick<SettingsSource, "name" | "inline"> {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return text.trimStart().startsWith("{") ? { name: flag, inline: text } : { name: resolve(cwd, text) };
}

/** The weakest first. In the home folder, the user's files are not read again as a project's. */
function findFiles(places: Places): SettingsSource[] {
  const { home, userHome, projectRoot } = places;
  const candidates: SettingsSource[] = [
    { scope: "user", name: join(userHome, ".claude/settings.json"), base: projectRoot, claude: true },
    { scope: "user", name: join(home, "settings.json"), base: projectRoot },
    ...projectFolders(places).flatMap((base): SettingsSource[] => [
      { scope: "project", name: join(base, ".claude/settings.json"), base, claude: true },
      { scope: "local", name: join(base, ".claude/settings.local.json"), base, claude: true },
      { scope: "project", name: join(base, ".minicoder/settings.json"), base },
    ]),
  ];
  const files = candidates.filter(({ name }) => isPresent(name));
  const users = files.filter(({ scope }) => scope === "user").map(({ name }) => real(name));
  return files.filter(({ scope, name }) => scope === "user" || !users.includes(real(name)));
}

export async function saveExcludedCommands(places: Places, patterns: string[]): Promise<void> {
  await (await import("./settings-file.js")).addExcludedCommands(places, patterns);
}
