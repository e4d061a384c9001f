// The plugins that `claude plugin install` put in place, and which of them the settings turn on.
import { join, resolve } from "node:path";
import * as z from "zod";
import { messageOf } from "../../base/errors.js";
import { readJsonFile } from "../../files/config-file.js";
import { isPresent, real } from "../../files/disk.js";
import type { PluginSwitch } from "../layers.js";
import type { LoadContext } from "../options.js";
import { projectKeys } from "./files.js";
import type { ClaudeFile } from "./schema.js";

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

type InstalledPlugins = Map<string, Required<Pick<PluginSwitch, "plugin" | "isForThisProject">>>;

/** By id, such as "name@marketplace". */
export async function readInstalledPlugins(
  files: ClaudeFile[],
  { places, warn }: LoadContext,
): Promise<InstalledPlugins> {
  const found: InstalledPlugins = new Map();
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
    found.set(id, { plugin: { path, by: "user", installed: { id, name, declared } }, isForThisProject: Boolean(here) });
  }
  return found;
}

export function pluginSwitches(
  { source, data }: ClaudeFile,
  installed: InstalledPlugins,
  context: LoadContext,
): PluginSwitch[] {
  const by = source.scope === "managed" ? "managed" : "user";
  return Object.entries(data.enabledPlugins ?? {}).map(([id, isOn]) => {
    const found = isOn ? installed.get(id) : undefined;
    if (isOn && !found) context.ignored(source.name, `the plugin ${id}, which is not installed`);
    return { id, isOn, plugin: found && { ...found.plugin, by }, isForThisProject: found?.isForThisProject };
  });
}
