// The plugins that `claude plugin install` put in place, and which of them the settings turn on.
import { join, resolve } from "node:path";
import * as z from "zod";
import { messageOf } from "../../base/errors.js";
import { readJsonFile } from "../../files/config-file.js";
import { isPresent, real } from "../../files/disk.js";
import type { Loading, PluginSource, SettingChange, Settings } from "../settings.js";
import type { ClaudeFile } from "./limits.js";
import { projectKeys } from "./state.js";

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

/** Gives what a file's `enabledPlugins` changes. */
export async function readPlugins(
  files: ClaudeFile[],
  { places, warn, ignored }: Loading,
): Promise<(file: ClaudeFile, settings: Settings) => SettingChange[]> {
  if (!files.some(({ data }) => data.enabledPlugins)) return () => [];
  const read = <T>(name: string, schema: z.ZodType<T>): Promise<T | undefined> =>
    readJsonFile(join(places.claudeHome, "plugins", name), schema).catch((error: unknown) => {
      warn(`Claude Code's plugins may be missing: ${messageOf(error)}`);
      return undefined;
    });
  const installed = new Map(Object.entries((await read("installed_plugins.json", installedSchema))?.plugins ?? {}));
  const marketplaces = await read("known_marketplaces.json", marketplacesSchema);
  const folders = [...projectKeys(places), places.cwd];

  function find(id: string): { plugin: PluginSource; isForThisProject: boolean } | undefined {
    const installs = installed.get(id) ?? [];
    const here = installs.find(({ projectPath }) => projectPath && folders.includes(real(projectPath)));
    const install = here ?? installs.find(({ projectPath }) => !projectPath) ?? installs[0];
    if (!install) return undefined;
    const [name, marketplace = ""] = id.split("@");
    const { relativeSource, ...declared } = install.entryDeclarations;
    // Claude Code runs a local marketplace's plugin from its source, so that edits to it count.
    const { source, installLocation } = marketplaces?.[marketplace] ?? {};
    const live = source?.source === "directory" && installLocation && relativeSource;
    const liveFolder = live ? resolve(installLocation, relativeSource) : undefined;
    const path = liveFolder && isPresent(liveFolder) ? liveFolder : install.installPath;
    return { plugin: { path, by: "user", installed: { id, name, declared } }, isForThisProject: here !== undefined };
  }

  return ({ source, data }, settings) =>
    Object.entries(data.enabledPlugins ?? {}).flatMap(([id, wanted]): SettingChange[] => {
      const isIt = (plugin: PluginSource): boolean => plugin.installed?.id === id;
      const wasOn = settings.plugins.some(isIt);
      const found = wanted ? find(id) : undefined;
      if (wanted && !found) ignored(source.name, `the plugin ${id}, which is not installed`);
      // A plugin may hold the user's guard hooks, so a project needs trust to turn one off too.
      const needsTrust = found ? !wasOn && !found.isForThisProject : wasOn;
      const by = source.scope === "managed" ? "managed" : "user";
      const apply = (): void => {
        settings.plugins = settings.plugins.filter((plugin) => !isIt(plugin));
        if (found) settings.plugins.push({ ...found.plugin, by });
      };
      return [{ apply, risks: needsTrust ? [`turn the plugin ${id} ${wanted ? "on" : "off"}`] : [] }];
    });
}
