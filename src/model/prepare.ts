// Fills in what takes a command or a request to know: a helper's key, the one model of a server, its limits and prices.

import { UserError } from "../base/errors.js";
import type { OptionNames } from "../base/option-names.js";
import type { Secrets } from "../base/secrets.js";
import { oneLine } from "../base/text.js";
import { startDeadline } from "../base/time.js";
import type { Env, Places } from "../files/places.js";
import { findServed, isSameModel, listModels, type OfferedModel, someNames } from "./discovery.js";
import { ModelError } from "./failures.js";
import { adoptLimits, lowerWindow } from "./limits.js";
import { isClaude, requireKey } from "./models.js";
import { isLocalProvider } from "./providers.js";
import type { ChooseModel, Model } from "./types.js";

const NAMES_IN_A_MESSAGE = 20;
const OLLAMA_PORT = "11434";
const HELPER_SECONDS = 60;
const MAX_HELPER_BYTES = 64 * 1024;

export interface KeySetting {
  env: Env;
  places: Pick<Places, "userHome">;
  secrets: Secrets;
}

/** Completes `model` in place, and may be called again. For a known Claude with a key it does nothing. */
export async function prepareModel(
  model: Model,
  chooseModel: ChooseModel,
  setting: KeySetting & { names: OptionNames },
  signal?: AbortSignal,
  onLoad?: () => void,
): Promise<void> {
  const { env } = setting;
  requireKey(model, env);
  if (!model.key) await fetchKey(model, setting, signal);
  // A local server is asked even if the settings name a window, since it may serve a smaller one.
  const isLocal = isLocalProvider(model.provider) || new URL(model.baseUrl).port === OLLAMA_PORT;
  if (model.wasLookedUp || !(model.nameAssumed || model.windowAssumed || isLocal)) return;

  const { offered, problem } = await listModels(model, env, signal);
  signal?.throwIfAborted();
  const names = someNames(offered, NAMES_IN_A_MESSAGE);
  const flag = setting.names.model;
  // A gateway that is named by its address alone, and has no list, may well serve the default.
  if (model.nameAssumed && (model.provider || offered.length > 0)) {
    const [only, another] = offered;
    if (!only) {
      const check = isLocalProvider(model.provider)
        ? "that the server runs and has a model"
        : "the address and the key";
      throw new UserError(`${model.baseUrl} named no model: ${problem}. Check ${check}, or name one with ${flag}.`);
    }
    if (another) {
      throw new UserError(`Name a model with ${flag}. ${model.baseUrl} offers ${names}.`);
    }
    Object.assign(model, chooseModel({ name: only.id }, model), { key: model.key });
  }
  const listed = offered.find(({ id }) => isSameModel(id, model.id));
  // Over Messages, other vendors map Claude's names to models of their own.
  const lacksClaude = isClaude(model.id) && !model.claude && model.api !== "messages";
  if (lacksClaude && offered.length > 0 && !listed) {
    const advice = "For Claude, name the provider anthropic too.";
    throw new UserError(`${model.baseUrl} has no ${model.id}, only ${names}. ${advice}`);
  }
  // A server with one model answers to any name.
  const facts: Partial<OfferedModel> = listed ?? (offered.length === 1 ? offered[0] : undefined) ?? {};
  const mayBeLocal = !model.provider && offered.length > 0 && !facts.contextWindow;
  if (isLocal || mayBeLocal) model.served = await findServed(model, env, signal, onLoad);
  const contextWindow = model.served?.window ?? facts.contextWindow;
  if (model.windowAssumed && (contextWindow || facts.maxTokens)) {
    adoptLimits(model, { ...facts, contextWindow });
  }
  if (facts.prices && !model.pricesGiven) {
    Object.assign(model, { prices: facts.prices, pricesGiven: true });
  }
  if (isLocal && model.provider && contextWindow) {
    model.served ??= { server: model.provider, window: contextWindow };
  }
  lowerWindow(model, model.served?.window);
  // LM Studio knows a model's window only once a request has made it load the model.
  model.wasLookedUp = !isLocal || contextWindow !== undefined;
}

/** Runs the user's `apiKeyHelper`, if any, for a new API key. No message quotes the command or its output. */
export async function fetchKey(
  model: Model,
  { env, places, secrets }: KeySetting,
  signal?: AbortSignal,
): Promise<void> {
  if (!model.keyCommand) return;
  const { execa } = await import("execa");
  const deadline = startDeadline(HELPER_SECONDS, signal);
  // The helper runs outside the sandbox, so never in the project, whose files could stand in for the user's script.
  const helper = execa("/bin/sh", ["-c", model.keyCommand], {
    cwd: places.userHome,
    env,
    extendEnv: false,
    stdin: "ignore",
    maxBuffer: MAX_HELPER_BYTES,
    cancelSignal: deadline.signal,
    reject: false,
  });
  // A child of the shell may outlive it, and hold its pipes open.
  deadline.signal.addEventListener("abort", () => {
    helper.stdout.destroy();
    helper.stderr.destroy();
  });
  const { failed, exitCode, stdout = "", stderr = "" } = await helper.finally(deadline.cancel);
  const key = stdout.trim();
  secrets.add(key);
  const fail = (what: string): ModelError =>
    new ModelError(`apiKeyHelper ${what}. Try it in your home folder: it must print the key and nothing else.`, "auth");
  const complaint = stderr.trim() && ` (${oneLine(secrets.hide(stderr), 300)})`;
  if (deadline.expired) throw fail(`gave no key in ${HELPER_SECONDS} s`);
  if (failed) throw fail(`failed${exitCode ? ` with status ${exitCode}` : ""}${complaint}`);
  if (!key) throw fail(`printed nothing${complaint}`);
  if (/[^\x21-\x7e]/.test(key)) throw fail("printed more than a key");
  model.key = key;
}
