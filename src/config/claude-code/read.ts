// The one reader of Claude Code's settings. It turns them into plain data, and never writes them.
import { join } from "node:path";
import { parseJson } from "../../files/config-file.js";
import { entriesOf, isPresent } from "../../files/disk.js";
import { findSettingsFiles, looksLikeLimit, readSource, type SettingsLayer, warnOfUnknown } from "../layers.js";
import { isProjectFile, type LoadContext, type SettingsSource } from "../options.js";
import { unknownKeys } from "../setting-kinds.js";
import type { ClaudeServers } from "../sources.js";
import { type ClaudeEnvironment, readEnvironment } from "./environment.js";
import { type ClaudeFile, claudeSettingsSchema, managedFiles, managedFolder } from "./files.js";
import { pluginSwitches, readInstalledPlugins } from "./plugins.js";
import { dropLockedKeys, type Restrictions, refuseUncheckable } from "./restrictions.js";
import { readServers } from "./servers.js";
import { translateSettings } from "./translate.js";

const PROJECT_FILES = [".claude/settings.json", ".claude/settings.local.json"];
const MANAGED_ONLY = /^(allowManaged|managedMcpServers|strictPluginOnlyCustomization|disableSideloadFlags)/;

export interface ClaudeCode extends ClaudeEnvironment, Restrictions {
  servers: ClaudeServers;
}

/** An administrator's files are read even where the user has turned `claudeCode` off. */
export async function readClaudeCode(own: SettingsLayer[], context: LoadContext): Promise<ClaudeCode> {
  const { places, options } = context;
  const isWanted = own.flatMap(({ file }) => file.claudeCode ?? []).at(-1) ?? true;
  const folder = managedFolder(options.env ?? process.env);
  const sources = isWanted ? findSettingsFiles(places.claudeHome, PROJECT_FILES, context) : [];
  const files = await readFiles([...sources, ...findManagedFiles(folder, context)], own, context);
  refuseUncheckable(files);
  const environment = readEnvironment(files, own, context);
  const installed = await readInstalledPlugins(files, context);

  let mode = options.fallbackMode ?? "auto";
  const layers = files.map((each): SettingsLayer => {
    const { source, data } = each;
    const file = translateSettings(each, mode, context);
    // A file's permission mode counts only if it is as strict as `mode`. A project's file may not be trusted, so it
    // does not set that bar for the files after it.
    if (!isProjectFile(source)) mode = file.permissions?.defaultMode ?? mode;
    return {
      source,
      file: environment.sharesEndpoint ? file : { ...file, model: undefined },
      variables: environment.variables.get(each),
      pluginSwitches: pluginSwitches(each, installed, context),
      withheld: data.sandbox?.credentials?.envVars?.map(({ name }) => name),
    };
  });
  const managed = layers.filter(({ source }) => source.scope === "managed");
  const others = [...layers.filter((layer) => !managed.includes(layer)), ...own];
  for (const layer of others) dropLockedKeys(layer, files, context);
  return {
    ...environment,
    files,
    layers: [...others, ...managed],
    servers: await readServers(files, isWanted, context),
    serversFile: [join(folder, "managed-mcp.json")].find(isPresent),
  };
}

function findManagedFiles(folder: string, { places }: LoadContext): SettingsSource[] {
  const dropIns = (isPresent(folder) ? entriesOf(join(folder, "managed-settings.d")) : [])
    .filter(({ name }) => /^[^.].*\.json$/.test(name))
    .map(({ name }) => join(folder, "managed-settings.d", name));
  return [join(folder, "managed-settings.json"), ...dropIns.sort()]
    .filter(isPresent)
    .map((name) => ({ scope: "managed", name, base: places.projectRoot }));
}

/** Programs written for Claude Code pass its keys after --settings, so keys unknown to minicoder there count as a file. */
async function readFiles(sources: SettingsSource[], own: SettingsLayer[], context: LoadContext): Promise<ClaudeFile[]> {
  const files: ClaudeFile[] = [];
  for (const source of sources) {
    const data = await readSource(source, claudeSettingsSchema);
    files.push({ source: { ...source, claude: true }, data });
  }
  for (const { source, foreign } of own) {
    if (!foreign) continue;
    const data = await parseJson(JSON.stringify(foreign), claudeSettingsSchema, source.name);
    files.splice(files.length - managedFiles(files).length, 0, { source, data });
  }

  for (const { source, data } of files) {
    const unused = unknownKeys(data, claudeSettingsSchema);
    const mistakes = unused.filter((key) => source.scope === "flag" || looksLikeLimit(key));
    warnOfUnknown(source, mistakes, context);
    for (const key of unused) if (!mistakes.includes(key)) context.ignored(source.name, key);
    if (source.scope === "managed") continue;
    for (const key of Object.keys(data)) {
      if (MANAGED_ONLY.test(key)) context.ignored(source.name, `${key}, which counts only in managed settings`);
    }
  }
  return files;
}
