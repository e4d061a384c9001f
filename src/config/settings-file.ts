// Reads and writes one settings file.

import { mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import type * as z from "zod";
import type { Workspace } from "../agent/workspace.js";
import { UserError } from "../base/errors.js";
import { oneLine } from "../base/text.js";
import { parseJson, readConfigText, readJsonFile } from "../files/config-file.js";
import { isPresent, real } from "../files/disk.js";
import type { Places } from "../files/places.js";
import { backupFolder } from "../files/places.js";
import { writeFileSafely } from "../files/safe-write.js";
import type { JsonObject } from "../model/types.js";
import { parseHostEntry } from "../policy/hosts.js";
import { isRule } from "../policy/rules.js";
import {
  claudeSettingsSchema,
  HOST_ENTRY_ADVICE,
  networkSchema,
  permissionsSchema,
  type SettingsFile,
  sandboxSchema,
  settingsSchema,
} from "./settings-schema.js";

export interface SettingsSource {
  scope: "user" | "project" | "local" | "flag";
  /** Its path, or "--settings" when `inline` holds it. */
  name: string;
  inline?: string;
  /** The folder that its rules and folders start from. */
  base: string;
  /** One of Claude Code's files, which give only hooks and rules. */
  claude?: boolean;
}

export type FileOrText = Pick<SettingsSource, "name" | "inline">;

/** A flag's value may be a path, JSON text or an object. */
export function flagSource(flag: string, value: string | JsonObject, { cwd }: Places): FileOrText {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return text.trimStart().startsWith("{") ? { name: flag, inline: text } : { name: resolve(cwd, text) };
}

/** Claude Code has many keys that are nothing to us, but one that looks like this was meant to forbid something. */
const LOOKS_LIKE_A_LIMIT = /^(permissions\.|)(permissions?|den(y|ies|ied)|disallow\w*|ask)$/i;

export async function readSource<T>({ name, inline }: FileOrText, schema: z.ZodType<T>): Promise<T> {
  const value = await (inline === undefined ? readJsonFile(name, schema) : parseJson(inline, schema, name));
  if (value !== undefined) return value;
  throw new UserError(
    isPresent(name)
      ? `${name} is a link to ${real(name)}, which is missing. Fix or remove it.`
      : `There is no file ${name}. Check the path.`,
  );
}

export async function readSettings(source: SettingsSource, warn: Workspace["warn"]): Promise<SettingsFile> {
  const file = await readSource<SettingsFile>(source, source.claude ? claudeSettingsSchema : settingsSchema);
  const hosts = typeof file.sandbox?.network === "object" && !source.claude ? file.sandbox.network : undefined;
  const unknown = [
    ...unknownKeys(file, settingsSchema, ""),
    ...unknownKeys(file.permissions, permissionsSchema, "permissions."),
    ...unknownKeys(file.sandbox, sandboxSchema, "sandbox."),
    ...unknownKeys(hosts, networkSchema, "sandbox.network."),
  ].filter((key) => (source.claude ? LOOKS_LIKE_A_LIMIT.test(key) : key !== "$schema"));
  if (unknown.length > 0) {
    const advice = unknown.some((key) => LOOKS_LIKE_A_LIMIT.test(key))
      ? 'Deny rules go in {"permissions": {"deny": [...]}}.'
      : "docs/reference.md lists the settings.";
    warn(`${source.name}: ignored ${oneLine(unknown.join(", "), 200)}, which minicoder does not know. ${advice}`);
  }

  for (const text of hosts?.allowedDomains ?? []) {
    const entry = parseHostEntry(text);
    if (entry && (entry.host !== "localhost" || entry.port)) continue;
    warn(
      `${source.name}: ignored "${oneLine(text, 80)}" in sandbox.network.allowedDomains. Write ${HOST_ENTRY_ADVICE}.`,
    );
  }

  const { allow = [], ask, deny } = file.permissions ?? {};
  for (const rule of allow.filter((each) => !isRule(each))) {
    warn(`${source.name}: ignored the allow rule "${oneLine(rule, 80)}". Write Tool or Tool(pattern).`);
  }
  const rules = { allow: allow.filter(isRule), ask, deny };
  if (source.claude) return { hooks: file.hooks, disableAllHooks: file.disableAllHooks, permissions: rules };
  return { ...file, permissions: { ...file.permissions, ...rules } };
}

function unknownKeys(value: object | undefined, { shape }: z.ZodObject, prefix: string): string[] {
  return Object.keys(value ?? {}).flatMap((key) => (Object.hasOwn(shape, key) ? [] : [prefix + key]));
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
