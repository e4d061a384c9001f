// Finds the settings files and merges them.

import { join } from "node:path";
import type { Workspace } from "../agent/workspace.js";
import { isPresent, real } from "../files/disk.js";
import { type Places, projectFolders } from "../files/places.js";
import { type RunOptions, reads } from "./options.js";
import type { SettingsSource } from "./settings-file.js";
import { flagSource } from "./settings-file.js";
import type { Settings } from "./settings-merge.js";
import { mergeSources } from "./settings-merge.js";

function defaults(): Settings {
  return {
    models: {},
    allow: [],
    ask: [],
    deny: [],
    additionalDirectories: [],
    sandbox: { enabled: true, network: true, allowRead: [], allowWrite: [], excludedCommands: [] },
    commandTimeoutSeconds: 120,
    maxCommandTimeoutSeconds: 600,
    autoCompact: true,
    memory: true,
    checkpoints: true,
    disableAllHooks: false,
    hooks: [],
    mcpServers: [],
    plugins: [],
    extensions: [],
  };
}

/** A file that cannot be read is a `UserError`: going on without it would drop its deny rules. */
export async function loadSettings(
  options: RunOptions,
  places: Places,
  trust: Workspace["trust"],
  warn: Workspace["warn"],
): Promise<Settings> {
  const sources = findFiles(places).filter(({ scope }) => reads(options, scope));
  if (options.settings)
    sources.push({ scope: "flag", base: places.cwd, ...flagSource("--settings", options.settings, places) });
  return mergeSources(defaults(), sources, { options, places, trust, warn });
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
