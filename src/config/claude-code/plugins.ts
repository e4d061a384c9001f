// The plugins that `claude plugin install` put in place, and which of them the settings turn on.
import { join, resolve } from "node:path";
import * as z from "zod";
import { messageOf } from "../../base/errors.js";
import { readJsonFile } from "../../files/config-file.js";
import { isPresent, real } from "../../files/disk.js";
import type { LoadContext } from "../options.js";
import type { PluginSource } from "../settings.js";
import { type ClaudeFile, projectKeys } from "./files.js";

const installSchema = z.object({
  installPath: z.string(),
  projectPath: z.string().optional(),
  entryDeclarations: z.looseObject({ relativeSource: z.string().optional() }).default({}),
});
/** The first version of the file had one install for each plugin, with no list around it. */
const installedSchema = z.object({
  plugins: z
    .record(
      z.string(),
      z.preprocess((value) => [value].flat(), z.array(installSchema)),
    )
    .default({}),
});
const marketplacesSchema = z.record(
  z.string(),
  z.object({ source: z.object({ source: z.string() }).optional(), installLocation: z.string().optional() }),
);

/** By id, such as "name@marketplace". */
export async function readInstalledPlugins(
  files: ClaudeFile[],
  { places, warn }: LoadContext,
): Promise<Map<string, PluginSource>> {
  const found = new Map<string, PluginSource>();
  if (!files.some(({ data }) => data.enabledPlugins)) return found;
  const read = <T>(name: string, schema: z.ZodType<T>): Promise<T | undefined> =>
    readJsonFile(join(places.claudeHome, "plugins", name), schema).catch((error: unknown) => {
      warn(`Claude Code's plugins may be missing: ${messageOf(error)}`);
      return undefined;
    });
  const installed = await read("installed_plugins.json", installedSchema);
  const marketplaces = await read("known_marketplaces.json", marketplacesSchema);
  const folders = [...projectKeys(places), places.cwd];

  for (const [id, installs] of Object.entries(installed?.plugins ?? {})) {
    const here = installs.find(({ projectPath }) => projectPath && folders.includes(real(projectPath)));
    const install = here ?? installs.find(({ projectPath }) => !projectPath) ?? installs[0];
    if (!install) continue;
    const [name, marketplace = ""] = id.split("@");
    const { relativeSource, ...declared } = install.entryDeclarations;
    // Claude Code runs a local marketplace's plugin from its source, so that edits to it count.
    const { source, installLocation } = marketplaces?.[marketplace] ?? {};
    const live = source?.source === "directory" && installLocation && relativeSource;
    const liveFolder = live ? resolve(installLocation, relativeSource) : undefined;
    const path = liveFolder && isPresent(liveFolder) ? liveFolder : install.installPath;
    found.set(id, { path, by: "user", installed: { id, name, declared, isForThisProject: Boolean(here) } });
  }
  return found;
}

export function pluginSwitches(
  { source, data }: ClaudeFile,
  installed: Map<string, PluginSource>,
  context: LoadContext,
): Map<string, PluginSource | undefined> {
  const by = source.scope === "managed" ? "managed" : "user";
  const switches = new Map<string, PluginSource | undefined>();
  for (const [id, isOn] of Object.entries(data.enabledPlugins ?? {})) {
    const plugin = isOn ? installed.get(id) : undefined;
    if (isOn && !plugin) context.ignored(source.name, `the plugin ${id}, which is not installed`);
    switches.set(id, plugin && { ...plugin, by });
  }
  return switches;
}
