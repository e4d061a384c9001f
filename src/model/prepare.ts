// Fills in what takes a command or a request to know: a helper's key, the one model of a server, its limits and prices.
import { UserError } from "../base/errors.js";
import type { OptionNames } from "../base/option-names.js";
import { findFacts, listModels, type OfferedModel, someNames } from "./discovery.js";
import { fetchKey, type KeySetting } from "./key-helper.js";
import { adoptLimits } from "./limits.js";
import { requireKey } from "./models.js";
import { isLocalProvider } from "./providers.js";
import type { ChooseModel, Model } from "./types.js";

const NAMES_IN_A_MESSAGE = 20;
const lookedUp = new WeakSet<Model>();

/** It changes `model`, and may be called again. For a known Claude with a key it does nothing. */
export async function prepareModel(
  model: Model,
  chooseModel: ChooseModel,
  setting: KeySetting & { names: OptionNames },
  signal?: AbortSignal,
): Promise<void> {
  const { env } = setting;
  requireKey(model, env);
  if (!model.key) await fetchKey(model, setting, signal);
  if (lookedUp.has(model) || !(model.nameAssumed || model.windowAssumed)) return;

  const { offered, problem } = await listModels(model, env, signal);
  signal?.throwIfAborted();
  // A gateway that is named by its address alone, and has no list, may well serve the default.
  if (model.nameAssumed && (model.provider || offered.length > 0)) {
    const names = someNames(offered, NAMES_IN_A_MESSAGE);
    const flag = setting.names.model;
    if (problem) {
      const check = isLocalProvider(model.provider)
        ? "that the server runs and has a model"
        : "the address and the key";
      throw new UserError(`${model.baseUrl} named no model: ${problem}. Check ${check}, or name one with ${flag}.`);
    }
    if (offered.length > 1) throw new UserError(`Name a model with ${flag}. ${model.baseUrl} offers ${names}.`);
    const { id } = offered[0] as OfferedModel;
    Object.assign(model, chooseModel({ name: id }, model), { key: model.key });
  }
  if (model.windowAssumed) {
    const facts = await findFacts(model, offered, env, signal);
    adoptLimits(model, facts);
    if (facts.prices && !model.pricesGiven) Object.assign(model, { prices: facts.prices, pricesGiven: true });
  }
  // A local server knows a model's window only once a request has made it load the model.
  if (!isLocalProvider(model.provider)) lookedUp.add(model);
}
