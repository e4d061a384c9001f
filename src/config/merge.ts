// Merges the settings files, and asks for trust where a project's file would run code or loosen something.
import type { Env } from "../files/places.js";
import { credentialsIn } from "../model/endpoint.js";
import { isProjectFile, type LoadContext, type SettingsSource } from "./options.js";
import type { MergeContext } from "./setting-kinds.js";
import { type PluginSource, SETTINGS, type Settings, type SettingsFile } from "./settings.js";

/** One settings file in minicoder's shape. The optional fields are for keys that only Claude Code's files have. */
export interface SettingsLayer {
  source: SettingsSource;
  file: SettingsFile;
  variables?: Record<string, string>;
  pluginSwitches?: PluginSwitch[];
  /** Variables that commands and hooks must not get. */
  withheld?: string[];
}

/** An entry of `enabledPlugins`. `plugin` is absent if it is to be off, or is not installed. */
export interface PluginSwitch {
  id: string;
  isOn: boolean;
  plugin?: PluginSource;
  isForThisProject?: boolean;
}

export type MergedSettings = Settings & { env: Env; withheld: string[] };

/** The weakest layer comes first. */
export async function mergeLayers(layers: SettingsLayer[], env: Env, context: LoadContext): Promise<MergedSettings> {
  // Whether a project's `model` needs trust depends on the named models of all files, later ones included.
  const models: Settings["models"] = Object.assign({}, ...layers.map(({ file }) => file.models));
  let settings: MergedSettings = { ...structuredClone(SETTINGS.initial), env, withheld: [] };
  for (const layer of layers) {
    const { source } = layer;
    const merge = (isTrusted: MergeContext["isTrusted"]): MergedSettings =>
      mergeLayer(settings, layer, { ...context, source, models, isTrusted });
    // Merging without trust collects the lines of the question, and is the result if the answer is no.
    const question: string[] = [];
    const untrusted = merge((...lines) => {
      question.push(...lines);
      return lines.length === 0;
    });
    const isTrusted = !isProjectFile(source) || question.length === 0 || (await context.trust(source.name, question));
    settings = isTrusted ? merge(() => true) : untrusted;
  }
  const { commandTimeoutSeconds: usual, maxCommandTimeoutSeconds: most } = settings;
  if (layers.some(({ file }) => file.maxCommandTimeoutSeconds)) settings.commandTimeoutSeconds = Math.min(usual, most);
  else settings.maxCommandTimeoutSeconds = Math.max(usual, most);
  return settings;
}

function mergeLayer(current: MergedSettings, layer: SettingsLayer, context: MergeContext): MergedSettings {
  const { file, variables = {}, pluginSwitches = [], withheld = [] } = layer;
  const { isTrusted } = context;
  const isCredential = (name: string): boolean => credentialsIn({ [name]: "" }).length > 0;
  const merged = { ...current, ...SETTINGS.merge(current, file, context), env: { ...current.env } };
  for (const [name, value] of Object.entries(variables)) {
    const line = `set the variable ${name}=${isCredential(name) ? "(hidden)" : value}`;
    if (current.env[name] !== value && isTrusted(line)) merged.env[name] = value;
  }
  for (const { id, isOn, plugin, isForThisProject } of pluginSwitches) {
    const others = merged.plugins.filter(({ installed }) => installed?.id !== id);
    const wasOn = others.length < merged.plugins.length;
    // A plugin may hold the user's guard hooks, so a project needs trust to turn one off too.
    const needsTrust = plugin ? !wasOn && !isForThisProject : wasOn;
    if (needsTrust && !isTrusted(`turn the plugin ${id} ${isOn ? "on" : "off"}`)) continue;
    merged.plugins = plugin ? [...others, plugin] : others;
  }
  // Without HOME or PATH the user's guard hooks would fail, so a project needs trust to withhold all but credentials.
  const mayWithhold = (name: string): boolean =>
    isCredential(name) || isTrusted(`keep the variable ${name} from commands and hooks`);
  return { ...merged, withheld: [...current.withheld, ...withheld.filter(mayWithhold)] };
}
