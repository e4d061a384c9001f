// Asks for an API key, checks it and stores it, for `minicoder login` and for the first start.
import type { Config } from "../../config/config.js";
import { keysFile, storeKey } from "../../config/user-files.js";
import { listModels } from "../../model/discovery.js";
import type { Model } from "../../model/types.js";
import type { AskLine } from "../../terminal/ask-line.js";
import { tell } from "./stderr.js";

/** Gemini and xAI answer a wrong key with 400. A 403 may only mean that the key cannot list models. */
const REFUSALS = [400, 401];

/** Asks until a key is stored. Undefined if the user gives up. */
export async function askForKey(model: Model, config: Config, ask: AskLine): Promise<string | undefined> {
  tell(`Paste your API key for ${model.baseUrl}. It is not shown.`);
  if (model.official) tell("Get one at https://platform.claude.com/settings/keys");
  for (;;) {
    const key = await ask("key> ", { hidden: true });
    if (key === undefined || (await checkAndStore(key, model, config))) return key;
  }
}

/** Says what happened, and is false for a wrong key. An endpoint that cannot be asked is no reason to lose one. */
export async function checkAndStore(key: string, model: Model, { env, places }: Config): Promise<boolean> {
  if (!/^[\x21-\x7e]{1,8192}$/.test(key)) {
    tell("That is not a key: a key is one word of ASCII. Copy it again.");
    return false;
  }
  const { problem, status = 0 } = await listModels({ ...model, key }, env);
  if (REFUSALS.includes(status)) {
    tell(`${model.baseUrl} refused that key, so it is not stored. Copy it again.`);
    return false;
  }
  await storeKey(places, model.baseUrl, key);
  if (problem) tell(`The key could not be checked at ${model.baseUrl}: ${problem}.`);
  tell(`The key is stored in ${keysFile(places)}, which only you can read.`);
  return true;
}
