// Finds and reads settings files.

import { join, relative, resolve } from "node:path";
import type * as z from "zod";
import { attempt, UserError } from "../base/errors.js";
import type { JsonObject } from "../base/json.js";
import { oneLine } from "../base/text.js";
import { parseJson, readConfigText, readJsonFile } from "../files/config-file.js";
import { isPresent, real } from "../files/disk.js";
import type { Places } from "../files/places.js";
import { mainCheckout, projectFolders } from "../files/places.js";
import { isRule } from "../policy/rules.js";
import type { SettingsLayer } from "./merge.js";
import { warnOfBadHosts } from "./network.js";
import { isProjectFile, type LoadContext, readsScope, type SettingsSource } from "./options.js";
import { type UnknownKey, unknownKeys } from "./setting-kinds.js";
import { SETTINGS, type SettingsFile } from "./settings.js";

export interface OwnLayer extends SettingsLayer {
  /** The keys after --settings that minicoder does not have. They may be Claude Code's. */
  foreign?: JsonObject;
}

/** minicoder's own files, the weakest first. An unreadable one is a `UserError`: going on would drop its deny rules. */
export function readOwnSettings(context: LoadContext): Promise<OwnLayer[]> {
  const { options, places } = context;
  const candidates: SettingsSource[] = [
    { scope: "user", name: join(places.home, "settings.json"), base: places.projectRoot },
    ...projectFolders(places).flatMap((base) => projectSources("project", ".minicoder/settings.json", base, context)),
  ];
  const sources = existingSources(candidates).filter(({ scope }) => readsScope(options, scope));
  if (options.settings)
    sources.push({ scope: "flag", base: places.cwd, ...flagSource("--settings", options.settings, places) });
  return Promise.all(sources.map((source) => readLayer(source, context)));
}

/**
 * The project's settings files of one name, in the folder `base`. A worktree also has those of its checkout, which git
 * may not track. Of two equal files the checkout's is taken, so that the user's trust in it still holds.
 */
export function projectSources(
  scope: "project" | "local",
  file: string,
  base: string,
  { places, options }: LoadContext,
): SettingsSource[] {
  const checkouts = new Set([places.projectRoot, mainCheckout(places), options.checkout ?? places.projectRoot]);
  const sources = [...checkouts].map((root): SettingsSource => {
    const folder = join(root, relative(places.projectRoot, base));
    return { scope, name: join(folder, file), base, checkoutBase: folder === base ? undefined : folder };
  });
  if (sources.length === 1) return sources;
  const byText = sources.map((source) => [attempt(() => readConfigText(source.name)) ?? source.name, source] as const);
  return [...new Map(byText).values()];
}

/** The files that exist. In the home folder the user's file is also at a project's path, and counts only as the user's. */
export function existingSources(candidates: SettingsSource[]): SettingsSource[] {
  const files = candidates.filter(({ name }) => isPresent(name));
  const users = files.filter(({ scope }) => scope === "user").map(({ name }) => real(name));
  return files.filter((source) => !isProjectFile(source) || !users.includes(real(source.name)));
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

async function readLayer(source: SettingsSource, context: LoadContext): Promise<OwnLayer> {
  const file = await readSource(source, SETTINGS.schema);
  const unknown = unknownKeys(file, SETTINGS.schema);
  const names = unknown.map(({ name }) => name);
  if (source.scope !== "flag") warnOfUnknown(source, names, context);
  if (isProjectFile(source)) dropUserOnlyKeys(file, source, context);
  if (typeof file.sandbox?.network === "object")
    warnOfBadHosts(file.sandbox.network.allowedDomains ?? [], source, context);
  file.permissions = { ...file.permissions, allow: usableRules(file.permissions?.allow ?? [], source, context) };
  return { source, file, foreign: source.scope === "flag" && unknown.length > 0 ? toObject(unknown) : undefined };
}

/** Not even a trusted project may say where requests go, or with which key. */
function dropUserOnlyKeys(file: SettingsFile, { name }: SettingsSource, { warn, ignored }: LoadContext): void {
  if (file.models) warn(`${name}: ignored models. A project cannot set an endpoint; move them to your own settings.`);
  if (file.apiKeyHelper)
    warn(`${name}: ignored apiKeyHelper. A project cannot supply a key; move it to your own settings.`);
  if (file.claudeCode !== undefined) ignored(name, "claudeCode, as it would lift your own limits");
  for (const key of ["models", "apiKeyHelper", "claudeCode"] as const) delete file[key];
}

function toObject(entries: UnknownKey[]): JsonObject {
  const root: JsonObject = {};
  for (const { parents, key, value } of entries) {
    let parent = root;
    for (const name of parents) {
      parent[name] ??= {};
      parent = parent[name] as JsonObject;
    }
    parent[key] = value;
  }
  return root;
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
