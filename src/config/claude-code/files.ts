// Where Claude Code's settings are. This is all that a start loads of this folder when there are none.
import { join } from "node:path";
import { entriesOf, isFile, isPresent } from "../../files/disk.js";
import { type Env, projectFolders } from "../../files/places.js";
import { reads } from "../options.js";
import type { Loading } from "../settings.js";
import { presentOnce, projectSources, type SettingsSource } from "../settings-file.js";

const MANAGED_FOLDER = process.platform === "darwin" ? "/Library/Application Support/ClaudeCode" : "/etc/claude-code";

/** Where an administrator puts files for Claude Code. */
export function managedFolder(env: Env): string {
  return env.MINICODER_MANAGED_DIR || MANAGED_FOLDER;
}

export interface ClaudePaths {
  /** The weakest first. */
  settings: SettingsSource[];
  /** ~/.claude.json, which holds MCP servers among much else. */
  state?: string;
  managedServers?: string;
}

/** Only those that exist. An administrator's files are read even when `wanted` is false. */
export function findClaudeFiles(loading: Loading, wanted: boolean): ClaudePaths {
  const { places, options } = loading;
  const { env = process.env } = options;
  const { claudeHome, userHome, projectRoot } = places;
  const own: SettingsSource[] = [
    { scope: "user", name: join(claudeHome, "settings.json"), base: projectRoot },
    ...projectFolders(places).flatMap((base): SettingsSource[] => [
      ...projectSources("project", ".claude/settings.json", base, loading),
      ...projectSources("local", ".claude/settings.local.json", base, loading),
    ]),
  ];
  const state = join(env.CLAUDE_CONFIG_DIR ? claudeHome : userHome, ".claude.json");

  const folder = managedFolder(env);
  const dropIns = (isPresent(folder) ? entriesOf(join(folder, "managed-settings.d")) : [])
    .filter(({ name }) => /^[^.].*\.json$/.test(name))
    .map(({ name }) => `managed-settings.d/${name}`);
  const managed = ["managed-settings.json", ...dropIns.sort()].map(
    (name): SettingsSource => ({ scope: "managed", name: join(folder, name), base: projectRoot }),
  );
  const chosen = wanted ? presentOnce(own).filter(({ scope }) => reads(options, scope)) : [];
  return {
    settings: [...chosen, ...presentOnce(managed)].map((source) => ({ ...source, claude: true })),
    state: wanted && isFile(state) ? state : undefined,
    managedServers: [join(folder, "managed-mcp.json")].find(isPresent),
  };
}

/** Docker makes a folder where it was to mount a file that is missing. */
