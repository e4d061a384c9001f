// The one reader of Claude Code's settings. It turns them into ours, and never writes them.
import { parseJson } from "../../files/config-file.js";
import type { Env } from "../../files/places.js";
import { credentialsIn } from "../../model/endpoint.js";
import type { Model } from "../../model/types.js";
import { checkMode } from "../../policy/limits.js";
import type { Config } from "../config.js";
import type { Loading, SettingChange } from "../settings.js";
import { isProjects, looksLikeLimit, readSource, type SettingsLayer, warnOfUnknown } from "../settings-file.js";
import { projectVariables, readEnvironment } from "./environment.js";
import type { ClaudePaths } from "./files.js";
import { type ClaudeFile, capEffort, checkModel, managedOnes, policyLimits } from "./limits.js";
import { enforceManaged, refuseUnmet, restrictLayer } from "./managed.js";
import { readPlugins } from "./plugins.js";
import { claudeSettingsSchema, unusedKeys } from "./schema.js";
import { readServers, type ServerChooser } from "./servers.js";
import { translate } from "./translate.js";

const MANAGED_ONLY = /^(allowManaged|managedMcpServers|strictPluginOnlyCustomization|disableSideloadFlags)/;

export interface ClaudeCode {
  /** All settings, ours among them, the weakest first. */
  layers: SettingsLayer[];
  env: Env;
  servers: ServerChooser;
  /** Gives a model the files' key if it is at their endpoint, and throws if they rule it out. */
  admitModel(model: Model): void;
  /** Applies the restrictions that flags cannot lift. */
  enforce(config: Config): void;
}

export async function readClaudeCode(paths: ClaudePaths, own: SettingsLayer[], loading: Loading): Promise<ClaudeCode> {
  const files = await readFiles(paths, own, loading);
  const managed = managedOnes(files);
  refuseUnmet(managed);
  const environment = readEnvironment(files, own, loading);
  const pluginChanges = await readPlugins(files, loading);

  const withheld: string[] = [];
  let mode = loading.options.fallbackMode ?? "auto";
  const theirs = files.map((each): SettingsLayer => {
    const { source } = each;
    const file = translate(each, source.scope === "managed" ? "auto" : mode, loading);
    // A project's mode may yet be refused trust, and the user's own local file may differ from the shared one.
    if (!isProjects(source)) mode = file.permissions?.defaultMode ?? mode;
    if (!environment.sharesEndpoint) file.model = undefined;
    return {
      source,
      file,
      moreChanges: (settings) => [
        ...(isProjects(source) ? projectVariables(each, settings, environment, loading) : []),
        ...pluginChanges(each, settings),
        ...withholdings(each, withheld),
      ],
    };
  });
  const strongest = theirs.filter(({ source }) => source.scope === "managed");
  const others = [...theirs.filter((layer) => !strongest.includes(layer)), ...own];
  for (const layer of others) restrictLayer(layer, managed, loading);

  return {
    layers: [...others, ...strongest.map(withoutMode)],
    env: environment.env,
    servers: await readServers(paths, files, loading),
    admitModel(model) {
      checkModel(model, files, environment.requiredUrl);
      environment.lendKey(model);
    },
    enforce(config) {
      for (const key of environment.keys) config.secrets.add(key);
      for (const name of withheld) config.secrets.addVariable(name);
      config.permissions.limits = policyLimits(files);
      config.sources.runsSkillCommands = !files.some(({ data }) => data.disableSkillShellExecution);
      capEffort(config, files);
      enforceManaged(config, managed, strongest, loading);
      checkMode(config.permissions.mode, config.permissions.limits);
    },
  };
}

/** Without HOME or PATH the user's guard hooks would fail, so a project needs trust for all but credentials. */
function withholdings({ data }: ClaudeFile, withheld: string[]): SettingChange[] {
  return (data.sandbox?.credentials?.envVars ?? []).map(({ name }) => ({
    apply: () => withheld.push(name),
    risks: credentialsIn({ [name]: "" }).length > 0 ? [] : [`keep the variable ${name} from commands and hooks`],
  }));
}

/** An administrator's mode is a ceiling, which `enforceManaged` applies. It never loosens the user's. */
function withoutMode({ file, ...layer }: SettingsLayer): SettingsLayer {
  return { ...layer, file: { ...file, permissions: { ...file.permissions, defaultMode: undefined } } };
}

/** Callers written for Claude Code pass its keys after --settings, so what we do not know there is read as its. */
async function readFiles(paths: ClaudePaths, own: SettingsLayer[], loading: Loading): Promise<ClaudeFile[]> {
  const files: ClaudeFile[] = [];
  for (const source of paths.settings) files.push({ source, data: await readSource(source, claudeSettingsSchema) });
  for (const { source, foreign } of own) {
    if (!foreign) continue;
    const data = await parseJson(JSON.stringify(foreign), claudeSettingsSchema, source.name);
    files.splice(files.length - managedOnes(files).length, 0, { source, data });
  }

  for (const { source, data } of files) {
    const unused = unusedKeys(data);
    const slips = unused.filter((key) => source.scope === "flag" || looksLikeLimit(key));
    warnOfUnknown(source, slips, loading);
    const onlyManaged = source.scope === "managed" ? [] : Object.keys(data).filter((key) => MANAGED_ONLY.test(key));
    for (const key of unused) if (!slips.includes(key)) loading.ignored(source.name, key);
    for (const key of onlyManaged) loading.ignored(source.name, `${key}, which counts only in managed settings`);
  }
  return files;
}
