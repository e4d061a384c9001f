// What minicoder writes for the user in its home folder: settings, and the API keys of `minicoder login`.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { messageOf, UserError } from "../base/errors.js";
import { editJson, parseJson, readConfigText, readJsonFile } from "../files/config-file.js";
import { real } from "../files/disk.js";
import { backupFolder, type Env, type Places } from "../files/places.js";
import { writeFileSafely } from "../files/safe-write.js";
import { storedAddress } from "../model/endpoint.js";
import { isAnthropicRoute } from "../model/providers.js";
import type { Model } from "../model/types.js";
import { SETTINGS, type SettingsFile } from "./settings.js";

/** An undefined value removes the setting. */
type Change = [path: string[], value: unknown];

export function keysFile({ home }: Places): string {
  return join(home, "keys.json");
}

/** By the address that each may be sent to. */
export async function readStoredKeys(places: Places): Promise<Record<string, string>> {
  return (await readJsonFile(keysFile(places), z.record(z.string(), z.string().trim()))) ?? {};
}

/** An undefined key removes the stored one. */
export async function storeKey(places: Places, baseUrl: string, key: string | undefined): Promise<void> {
  const keys = { ...(await readStoredKeys(places)), [storedAddress(baseUrl)]: key };
  await write(places, keysFile(places), `${JSON.stringify(keys, undefined, 2)}\n`, 0o600);
}

/** Changes the user's settings, and keeps the file's comments and layout. */
export async function saveSettings(places: Places, changes: (saved: SettingsFile) => Change[]): Promise<void> {
  const path = real(join(places.home, "settings.json"));
  let text = readConfigText(path) ?? "{}\n";
  for (const [keys, value] of changes(await parseJson(text, SETTINGS.schema, path))) {
    text = await editJson(text, keys, value);
  }
  await write(places, path, text);
}

export function saveExcludedCommands(places: Places, patterns: string[]): Promise<void> {
  return saveSettings(places, ({ sandbox }) => {
    const all = new Set([...(sandbox?.excludedCommands ?? []), ...patterns]);
    return [[["sandbox", "excludedCommands"], [...all]]];
  });
}

/** A model that is not at the default endpoint becomes a named model, which says where it is. */
export function saveDefaultModel(
  { places, env }: { places: Places; env: Env },
  model: Model,
  name: string,
): Promise<void> {
  const { provider, api, baseUrl: address, fromVariable } = model.origin ?? {};
  const baseUrl = fromVariable ? undefined : address;
  // A named model at an address of its own is sent only the variable that it names.
  const apiKeyEnv = baseUrl && env[model.keySource] ? model.keySource : undefined;
  const route = !baseUrl && isAnthropicRoute({ provider, api }) ? {} : { provider, api, baseUrl, apiKeyEnv };
  const fields = Object.entries(route).filter(([, value]) => value);
  return saveSettings(places, () => [
    [["model"], name],
    ...fields.map(([field, value]): Change => [["models", name, field], value]),
  ]);
}

async function write(places: Places, path: string, text: string, mode?: number): Promise<void> {
  try {
    mkdirSync(places.home, { recursive: true, mode: 0o700 });
    await writeFileSafely(real(path), Buffer.from(text), { backupDir: backupFolder(places), mode });
  } catch (error) {
    throw new UserError(`Cannot save ${path} (${messageOf(error)}). Make it writable, or set MINICODER_HOME.`);
  }
}
