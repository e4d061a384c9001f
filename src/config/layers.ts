// Reads each settings file as a layer, and merges the layers.
import { join, relative, resolve } from "node:path";
import type * as z from "zod";
import { attempt, UserError } from "../base/errors.js";
import { isObject, type JsonObject } from "../base/json.js";
import { oneLine } from "../base/text.js";
import { parseJson, readConfigText, readJsonFile } from "../files/config-file.js";
import { isPresent, real } from "../files/disk.js";
import { type Env, mainCheckout, type Places, projectFolders } from "../files/places.js";
import { credentialsIn } from "../model/endpoint.js";
import { isRule } from "../policy/rules.js";
import { warnOfBadHosts } from "./network.js";
import { isProjectFile, type LoadContext, readsScope, type SettingsSource } from "./options.js";
import { type MergeContext, unknownKeys } from "./setting-kinds.js";
import { type PluginSource, SETTINGS, type Settings, type SettingsFile } from "./settings.js";

/** One settings file in minicoder's shape. The optional fields are for keys that only Claude Code's files have. */
export interface SettingsLayer {
  source: SettingsSource;
  file: SettingsFile;
  variables?: Env;
  /** By id. Undefined turns the plugin off. */
  pluginSwitches?: Map<string, PluginSource | undefined>;
  /** Variables that commands and hooks must not get. */
  withheld?: string[];
  /** The keys after --settings that minicoder does not have. They may be Claude Code's. */
  foreign?: JsonObject;
}

export type MergedSettings = Settings & { env: Env; withheld: string[] };

/** minicoder's own files, the weakest first. An unreadable one is a `UserError`: going on would drop its deny rules. */
export function readOwnSettings(context: LoadContext): Promise<SettingsLayer[]> {
  const { options, places } = context;
  const sources = findSettingsFiles(places.home, [".minicoder/settings.json"], context);
  if (options.settings) {
    sources.push({ scope: "flag", base: places.cwd, ...flagSource("--settings", options.settings, places) });
  }
  return Promise.all(sources.map((source) => readLayer(source, context)));
}

/** The user's file in `home`, and then the project's files of these names, from its root down to the work dir. */
export function findSettingsFiles(home: string, names: string[], context: LoadContext): SettingsSource[] {
  const { options, places } = context;
  const users: SettingsSource = { scope: "user", name: join(home, "settings.json"), base: places.projectRoot };
  const projects = projectFolders(places)
    .flatMap((base) => names.flatMap((name) => inCheckouts(name, base, context)))
    // In the home folder the user's file is also at a project's path, and counts only as the user's.
    .filter(({ name }) => isPresent(name) && real(name) !== real(users.name));
  const found = isPresent(users.name) ? [users, ...projects] : projects;
  return found.filter(({ scope }) => readsScope(options, scope));
}

/**
 * The project's settings files of one name, in the folder `base`. A worktree also has those of its checkout, which git
 * may not track. Of two equal files the checkout's is taken, so that the user's trust in it still holds.
 */
function inCheckouts(file: string, base: string, { places, options }: LoadContext): SettingsSource[] {
  const scope = file.endsWith(".local.json") ? "local" : "project";
  const checkouts = new Set([places.projectRoot, mainCheckout(places), options.checkout ?? places.projectRoot]);
  const sources = [...checkouts].map((root): SettingsSource => {
    const folder = join(root, relative(places.projectRoot, base));
    return { scope, name: join(folder, file), base, checkoutBase: folder === base ? undefined : folder };
  });
  if (sources.length === 1) return sources;
  const textOf = ({ name }: SettingsSource): string => attempt(() => readConfigText(name)) ?? name;
  const byText = new Map(sources.map((source) => [textOf(source), source]));
  return [...byText.values()];
}

export type FileOrText = Pick<SettingsSource, "name" | "inline">;

/** A flag's value may be a path, JSON text or an object. */
export function flagSource(flag: string, value: string | JsonObject, { cwd }: Places): FileOrText {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return text.trimStart().startsWith("{") ? { name: flag, inline: text } : { name: resolve(cwd, text) };
}

/** An unknown key that looks like this was meant to forbid something. */
export function looksLikeLimit(key: string): boolean {
  return /^(permissions\.|)(permissions?|den(y|ies|ied)|disallow\w*|ask)$/i.test(key);
}

export async function readSource<T>({ name, inline }: FileOrText, schema: z.ZodType<T>): Promise<T> {
  const value = await (inline === undefined ? readJsonFile(name, schema) : parseJson(inline, schema, name));
  if (value !== undefined) return value;
  throw new UserError(
    isPresent(name)
      ? `${name} is a link to ${real(name)}, which is missing. Fix or remove it.`
      : `There is no file ${name}. Check the path.`,
  );
}

async function readLayer(source: SettingsSource, context: LoadContext): Promise<SettingsLayer> {
  const file = await readSource(source, SETTINGS.schema);
  const unknown = unknownKeys(file, SETTINGS.schema);
  const foreign = source.scope === "flag" && unknown.length > 0 ? pickKeys(file, new Set(unknown)) : undefined;
  if (!foreign) warnOfUnknown(source, unknown, context);
  if (isProjectFile(source)) dropUserOnlyKeys(file, source, context);
  const network = file.sandbox?.network;
  if (typeof network === "object") warnOfBadHosts(network.allowedDomains ?? [], source, context);
  file.permissions = { ...file.permissions, allow: usableRules(file.permissions?.allow ?? [], source, context) };
  return { source, file, foreign };
}

/** Not even a trusted project may say where requests go, or with which key. */
function dropUserOnlyKeys(file: SettingsFile, { name }: SettingsSource, { warn, ignored }: LoadContext): void {
  const advice = "A project cannot set an endpoint or a key; use your own settings.";
  for (const key of ["models", "apiKeyHelper"] as const) {
    if (file[key]) warn(`${name}: ignored ${key}. ${advice}`);
  }
  if (file.claudeCode !== undefined) ignored(name, "claudeCode, as it would lift your own limits");
  for (const key of ["models", "apiKeyHelper", "claudeCode"] as const) delete file[key];
}

/** The part of `data` that holds these keys, which are written as `unknownKeys` gives them. */
function pickKeys(data: JsonObject, keys: Set<string>, prefix = ""): JsonObject {
  const entries = Object.entries(data).flatMap(([key, value]) => {
    if (keys.has(prefix + key)) return [[key, value]];
    const inner = isObject(value) ? pickKeys(value, keys, `${prefix}${key}.`) : {};
    return Object.keys(inner).length > 0 ? [[key, inner]] : [];
  });
  return Object.fromEntries(entries);
}

export function warnOfUnknown(source: SettingsSource, keys: string[], { warn }: LoadContext): void {
  if (keys.length === 0) return;
  const advice = keys.some(looksLikeLimit)
    ? 'Deny rules go in {"permissions": {"deny": [...]}}.'
    : "docs/reference.md lists the settings.";
  warn(`${source.name}: ignored ${oneLine(keys.join(", "), 200)}, which minicoder does not know. ${advice}`);
}

/** An allow rule that cannot be understood is left out, with a warning. */
export function usableRules(allow: string[], source: SettingsSource, { warn }: LoadContext): string[] {
  for (const rule of allow.filter((each) => !isRule(each))) {
    warn(`${source.name}: ignored the allow rule "${oneLine(rule, 80)}". Write Tool or Tool(pattern).`);
  }
  return allow.filter(isRule);
}

/** The weakest layer comes first. A project's layer needs trust to run code or loosen something. */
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
    const needsTrust = isProjectFile(source) && question.length > 0;
    const isTrusted = !needsTrust || (await context.trust(source.name, question));
    settings = isTrusted ? merge(() => true) : untrusted;
  }

  // A maximum that a file names caps the usual timeout. The default maximum gives way to it.
  const hasMaximum = layers.some(({ file }) => file.maxCommandTimeoutSeconds);
  const { commandTimeoutSeconds: usual, maxCommandTimeoutSeconds: most } = settings;
  if (hasMaximum) settings.commandTimeoutSeconds = Math.min(usual, most);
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

  for (const [id, plugin] of pluginSwitches) {
    const others = merged.plugins.filter(({ installed }) => installed?.id !== id);
    const wasOn = others.length < merged.plugins.length;
    // A plugin may hold the user's guard hooks, so a project needs trust to turn one off too.
    const needsTrust = plugin ? !wasOn && !plugin.installed?.isForThisProject : wasOn;
    if (needsTrust && !isTrusted(`turn the plugin ${id} ${plugin ? "on" : "off"}`)) continue;
    merged.plugins = plugin ? [...others, plugin] : others;
  }

  // Without HOME or PATH the user's guard hooks would fail, so a project needs trust to withhold all but credentials.
  const mayWithhold = (name: string): boolean =>
    isCredential(name) || isTrusted(`keep the variable ${name} from commands and hooks`);
  return { ...merged, withheld: [...current.withheld, ...withheld.filter(mayWithhold)] };
}
