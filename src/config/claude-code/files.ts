// Where Claude Code's settings are. When there are none, no other module of this folder is loaded.
import { basename, dirname, join } from "node:path";
import { entriesOf, isFile, isPresent } from "../../files/disk.js";
import type { Env, Places } from "../../files/places.js";
import { gitDirOf, gitPaths } from "../../git/paths.js";
import { findSettingsFiles } from "../layers.js";
import type { LoadContext, SettingsSource } from "../options.js";

const PROJECT_FILES = [".claude/settings.json", ".claude/settings.local.json"];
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

/** Only the files that exist. An administrator's files are read even when `wanted` is false. */
export function findClaudeFiles(context: LoadContext, wanted: boolean): ClaudePaths {
  const { places, options } = context;
  const { env = process.env } = options;
  const { claudeHome, userHome, projectRoot } = places;
  const own = wanted ? findSettingsFiles(claudeHome, PROJECT_FILES, context) : [];
  const state = join(env.CLAUDE_CONFIG_DIR ? claudeHome : userHome, ".claude.json");

  const folder = managedFolder(env);
  const dropIns = (isPresent(folder) ? entriesOf(join(folder, "managed-settings.d")) : [])
    .filter(({ name }) => /^[^.].*\.json$/.test(name))
    .map(({ name }) => `managed-settings.d/${name}`);
  const managed = ["managed-settings.json", ...dropIns.sort()].map(
    (name): SettingsSource => ({ scope: "managed", name: join(folder, name), base: projectRoot }),
  );
  return {
    settings: [...own, ...managed.filter(({ name }) => isPresent(name))].map((source) => ({ ...source, claude: true })),
    state: wanted && isFile(state) ? state : undefined,
    managedServers: [join(folder, "managed-mcp.json")].find(isPresent),
  };
}

/** The folders under which Claude Code files this project. A linked worktree shares those of its repository. */
export function projectKeys(places: Places): string[] {
  const { projectRoot } = places;
  const store = basename(dirname(gitDirOf(projectRoot))) === "worktrees" ? gitPaths(places).store : undefined;
  return store ? [dirname(store), projectRoot] : [projectRoot];
}
