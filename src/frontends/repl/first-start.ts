// A start with no API key: asks for the provider, the key and the model, and keeps the answers.
import { resolveConfig } from "../../app/resolve-config.js";
import { attempt } from "../../base/errors.js";
import type { Config } from "../../config/config.js";
import type { RunOptions } from "../../config/options.js";
import { saveDefaultModel } from "../../config/user-files.js";
import { listModels } from "../../model/discovery.js";
import { isLocalProvider, PROVIDERS, presetFor } from "../../model/providers.js";
import type { Model } from "../../model/types.js";
import type { AskLine } from "../../terminal/ask-line.js";
import { askForKey } from "../shared/login.js";
import { tell } from "../shared/stderr.js";

const MAX_CHOICES = 20;
const LOCAL_PROBE_MS = 1000;

/** The start itself gives the warnings. */
const readConfig = (options: RunOptions): Promise<Config> => resolveConfig(options, { warn: () => {} });
const hasKey = ({ key, keyCommand }: Model): boolean => Boolean(key || keyCommand);

/** Whether the run needs a key that could be stored. A resumed session has its own model, and says what that lacks. */
export async function lacksKey(options: RunOptions, signal: AbortSignal): Promise<boolean> {
  if (options.continue || options.resume) return false;
  const { agent, env } = await readConfig(options);
  const model = agent.chooseModel();
  const hasOwnVariable = model.keySource && model.keySource !== presetFor(model.provider, model.api).keyVariable;
  if (hasKey(model) || hasOwnVariable) return false;
  return model.needsKey || (await listModels(model, env, signal)).status === 401;
}

/** Gives the options to start with, or undefined if the user gives up. */
export async function setUp(options: RunOptions, ask: AskLine): Promise<RunOptions | undefined> {
  const config = await readConfig(options);
  const { chooseModel } = config.agent;
  let { provider } = options;
  const showsMenu = chooseModel().official && !provider && !options.model;
  if (showsMenu) {
    provider = await askForProvider(config, ask);
    if (!provider) return undefined;
  }
  const model = chooseModel(showsMenu ? { provider } : undefined);
  if (!hasKey(model) && !(showsMenu && isLocalProvider(provider))) {
    model.key = await askForKey(model, config, ask);
    if (!model.key) return undefined;
  }
  const name = model.nameAssumed ? await askForModel(model, config, ask) : model.name;
  if (!name) return undefined;

  // The choice becomes the default only if a start without flags would ask again.
  const usual = (await readConfig({ cwd: options.cwd, env: options.env })).agent.chooseModel();
  if (usual.official && !hasKey(usual)) {
    await saveDefaultModel(config, chooseModel({ name }, model), name);
    tell(`${name} is now your default. /model NAME --save changes it.`);
  }
  tell("");
  return { ...options, provider, model: name };
}

async function askForProvider({ agent, env }: Config, ask: AskLine): Promise<string | undefined> {
  const notes = new Map<string, string>();
  const signal = AbortSignal.timeout(LOCAL_PROBE_MS);
  const names = await Promise.all(
    Object.keys(PROVIDERS).map(async (provider) => {
      // An administrator's settings may forbid a provider.
      const model = attempt(() => agent.chooseModel({ provider }));
      if (!model) return [];
      if (hasKey(model)) notes.set(provider, "your key was found");
      if (!isLocalProvider(provider)) return provider;
      notes.set(provider, "running on this machine");
      return (await listModels(model, env, signal)).offered.length > 0 ? provider : [];
    }),
  );
  tell("minicoder needs a model. Choose a provider; a local server is listed if it runs.");
  tell("For a gateway, leave with Ctrl-C and start with --base-url URL.");
  return choose("provider> ", names.flat(), ask, notes);
}

async function askForModel(model: Model, { env }: Config, ask: AskLine): Promise<string | undefined> {
  const { offered, problem } = await listModels(model, env);
  const names = offered.map(({ id }) => id);
  if (names.length === 1) return names[0];
  tell(problem ? `Type a model's name. ${model.baseUrl} lists none: ${problem}.` : "Choose a model.");
  return problem ? ask("model> ") : choose("model> ", names, ask);
}

/** Takes a number or a name. A part of a name narrows the list. */
async function choose(
  prompt: string,
  all: string[],
  ask: AskLine,
  notes?: Map<string, string>,
): Promise<string | undefined> {
  let names = all;
  for (;;) {
    const shown = names.slice(0, MAX_CHOICES);
    for (const [at, name] of shown.entries()) {
      tell(`${String(at + 1).padStart(4)}. ${name}${notes?.has(name) ? `  (${notes.get(name)})` : ""}`);
    }
    const rest = names.length > shown.length ? `; a part of a name searches all ${all.length}` : "";
    tell(`Type a number or a name${rest}. Enter takes ${shown[0]}.`);
    const answer = (await ask(prompt))?.toLowerCase();
    if (answer === undefined) return undefined;
    const chosen = shown[Number(answer || 1) - 1] ?? all.find((name) => name.toLowerCase() === answer);
    if (chosen) return chosen;
    const matches = all.filter((name) => name.toLowerCase().includes(answer));
    if (matches.length === 0) tell("Nothing matches that.");
    else names = matches;
  }
}
