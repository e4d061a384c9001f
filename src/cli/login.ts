// `minicoder login` and `minicoder logout`.

import { resolveConfig } from "../app/resolve-config.js";
import type { Config } from "../config/config.js";
import type { RunOptions } from "../config/options.js";
import { readStoredKeys, storeKey } from "../config/user-files.js";
import { askForKey, checkAndStore } from "../frontends/shared/login.js";
import { tell } from "../frontends/shared/stderr.js";
import { STORED_SOURCE, storedAddress } from "../model/endpoint.js";
import type { Model } from "../model/types.js";
import { readText } from "../net/http.js";
import { askLine } from "../terminal/ask-line.js";

const MAX_INPUT_CHARACTERS = 64 * 1024;

export async function runLogin(options: RunOptions): Promise<number> {
  const { model, config } = await findEndpoint(options);
  const isStored = process.stdin.isTTY
    ? await askForKey(model, config, askLine)
    : await checkAndStore((await readText(process.stdin, MAX_INPUT_CHARACTERS)).trim(), model, config);
  if (isStored) tellOfOtherKey(model);
  return isStored ? 0 : 1;
}

export async function runLogout(options: RunOptions): Promise<number> {
  const { model, config } = await findEndpoint(options);
  const addresses = Object.keys(await readStoredKeys(config.places));
  if (addresses.includes(storedAddress(model.baseUrl))) {
    await storeKey(config.places, model.baseUrl, undefined);
    tell(`The stored key for ${model.baseUrl} is removed.`);
  } else {
    tell(`No key is stored for ${model.baseUrl}.`);
    if (addresses.length > 0) tell(`Name one of these with --provider or --base-url: ${addresses.join(", ")}`);
  }
  tellOfOtherKey(model);
  return 0;
}

async function findEndpoint(options: RunOptions): Promise<{ model: Model; config: Config }> {
  // With a format named, a default model at an endpoint of its own gives way, so no flag means Anthropic.
  const api = options.api ?? (options.provider ? undefined : "messages");
  const config = await resolveConfig({ ...options, api }, { warn: () => {} });
  return { model: config.agent.chooseModel(), config };
}

function tellOfOtherKey({ key, keyCommand, keySource }: Model): void {
  if ((key || keyCommand) && keySource !== STORED_SOURCE) tell(`The key in ${keySource} is used as long as it is set.`);
}
