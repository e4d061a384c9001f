// Reads and writes one settings file.

import { mkdirSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import type * as z from "zod";
import { attempt, UserError } from "../base/errors.js";
import type { JsonObject } from "../base/json.js";
import { oneLine } from "../base/text.js";
import { parseJson, readConfigText, readJsonFile } from "../files/config-file.js";
import { isPresent, real } from "../files/disk.js";
import type { Places } from "../files/places.js";
import { backupFolder, mainCheckout } from "../files/places.js";
import { writeFileSafely } from "../files/safe-write.js";
import { parseHostEntry } from "../policy/hosts.js";
import { type Behavior, isRule } from "../policy/rules.js";
import type { Loading, SettingChange, Settings } from "./settings.js";
import {
  HOST_ENTRY_ADVICE,
  networkSchema,
  permissionsSchema,
  type SettingsFile,
  sandboxSchema,
  settingsSchema,
} from "./settings-schema.js";

export interface SettingsSource {
  scope: "user" | "project" | "local" | "flag" | "managed";
  /** Its path, or "--settings" when `inline` holds it. */
  name: string;
  inline?: string;
  /** The folder that its rules and folders start from. */
  base: string;
  /** For a file that a worktree takes from its checkout: the same folder there. */
  checkoutBase?: string;
  /** One of Claude Code's files. */
  claude?: boolean;
}

/** One source, read and in our shape. */
export interface SettingsLayer {
  source: SettingsSource;
  file: SettingsFile;
  /** The keys after --settings that are not ours, and may be Claude Code's. */
  foreign?: JsonObject;
  /** What it sets that our shape has no key for. */
  moreChanges?(settings: Settings): SettingChange[];
}

export function isProjects({ scope }: SettingsSource): boolean {
  return scope === "project" || scope === "local";
}

/**
 * The project's settings files of one name, in the folder `base`. A worktree also has those of its checkout, which git
 * may not track. They take the place of equal copies, so that the user's trust in them holds too.
 */
export function projectSources(
  scope: "project" | "local",
  file: string,
  base: string,
  { places, options }: Loading,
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

/** Those that exist, without a project's that is the user's own file by another name. */
export function presentOnce(candidates: SettingsSource[]): SettingsSource[] {
  const files = candidates.filter(({ name }) => isPresent(name));
  const users = files.filter(({ scope }) => scope === "user").map(({ name }) => real(name));
  return files.filter((source) => !isProjects(source) || !users.includes(real(source.name)));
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

export async function readSettings(source: SettingsSource, loading: Loading): Promise<SettingsLayer> {
  const file = await readSource(source, settingsSchema);
  const hosts = typeof file.sandbox?.network === "object" ? file.sandbox.network : undefined;
  const parts: [string[], object | undefined, z.ZodObject][] = [
    [[], file, settingsSchema],
    [["permissions"], file.permissions, permissionsSchema],
    [["sandbox"], file.sandbox, sandboxSchema],
    [["sandbox", "network"], hosts, networkSchema],
  ];
  const unknown = parts.flatMap(([path, part = {}, { shape }]) =>
    Object.entries(part)
      .filter(([key]) => !Object.hasOwn(shape, key) && key !== "$schema")
      .map(([key, value]) => ({ path, key, value })),
  );
  const isFlag = source.scope === "flag";
  const names = unknown.map(({ path, key }) => [...path, key].join("."));
  if (!isFlag) warnOfUnknown(source, names, loading);

  warnOfBadHosts(hosts?.allowedDomains ?? [], source, loading);
  const permissions = { ...file.permissions, ...usableRules(file.permissions ?? {}, source, loading) };
  return {
    source,
    file: { ...file, permissions },
    foreign: isFlag && unknown.length > 0 ? nested(unknown) : undefined,
  };
}

function nested(entries: { path: string[]; key: string; value: unknown }[]): JsonObject {
  const root: JsonObject = {};
  for (const { path, key, value } of entries) {
    let parent = root;
    for (const name of path) {
      parent[name] ??= {};
      parent = parent[name] as JsonObject;
    }
    parent[key] = value;
  }
  return root;
}

export function warnOfUnknown(source: SettingsSource, keys: string[], { warn }: Loading): void {
  if (keys.length === 0) return;
  const advice = keys.some(looksLikeLimit)
    ? 'Deny rules go in {"permissions": {"deny": [...]}}.'
    : "docs/reference.md lists the settings.";
  warn(`${source.name}: ignored ${oneLine(keys.join(", "), 200)}, which minicoder does not know. ${advice}`);
}

export function warnOfBadHosts(allowed: string[], source: SettingsSource, { warn }: Loading): void {
  for (const text of allowed) {
    const entry = parseHostEntry(text);
    if (entry && (entry.host !== "localhost" || entry.port)) continue;
    warn(
      `${source.name}: ignored "${oneLine(text, 80)}" in sandbox.network.allowedDomains. Write ${HOST_ENTRY_ADVICE}.`,
    );
  }
}

/** An allow rule that cannot be understood is left out, with a warning. */
export function usableRules(
  { allow = [], ask = [], deny = [] }: Partial<Record<Behavior, string[]>>,
  source: SettingsSource,
  { warn }: Loading,
): Record<Behavior, string[]> {
  for (const rule of allow.filter((each) => !isRule(each))) {
    warn(`${source.name}: ignored the allow rule "${oneLine(rule, 80)}". Write Tool or Tool(pattern).`);
  }
  return { allow: allow.filter(isRule), ask, deny };
}

/** Changes that one list in the user's file, and keeps its comments. */
export async function saveExcludedCommands(places: Places, patterns: string[]): Promise<void> {
  const { home } = places;
  const { applyEdits, modify } = await import("jsonc-parser");
  const path = real(join(home, "settings.json"));
  const text = readConfigText(path) ?? "{}\n";
  const saved = (await parseJson(text, settingsSchema, path)).sandbox?.excludedCommands ?? [];
  const formattingOptions = { insertSpaces: !/^\t/m.test(text), tabSize: /^ +(?=")/m.exec(text)?.[0].length ?? 2 };
  const edits = modify(text, ["sandbox", "excludedCommands"], [...new Set([...saved, ...patterns])], {
    formattingOptions,
  });
  mkdirSync(home, { recursive: true, mode: 0o700 });
  await writeFileSafely(path, Buffer.from(applyEdits(text, edits)), { backupDir: backupFolder(places) });
}
