// What must be known about a model before a request: its API key, its limits, and what it has refused in earlier runs.

import { withCommas } from "../base/text.js";
import { describeAdjustments, loadAdjustments } from "../model/adjustments.js";
import { prepareModel } from "../model/prepare.js";
import { presetFor } from "../model/providers.js";
import type { Model } from "../model/types.js";
import { formatTokens } from "../session/spend.js";
import type { Agent } from "./agent.js";

/** In a smaller window, a few files leave no room for the work. */
const MIN_USEFUL_WINDOW = 16_000;

/** Completes the model, and says once what the user should know of it. After that it does nothing. */
export async function readyModel(agent: Agent, signal: AbortSignal, model: Model = agent.model): Promise<void> {
  const { notify } = agent.context(signal);
  const { names, places } = agent.workspace;
  const onLoad = (): void => notify(`Waiting for Ollama to load ${model.id}.`);
  await prepareModel(model, agent.settings.chooseModel, agent.workspace, signal, onLoad);
  if (!model.adjustmentsFile) {
    loadAdjustments(model, places.home);
    const known = describeAdjustments(model.adjustments).join(", ");
    if (known) {
      notify(`As before, ${model.name} is asked with ${known}. To try afresh, delete ${model.adjustmentsFile}`);
    }
  }

  const { served } = model;
  if (served && served.window < MIN_USEFUL_WINDOW && model.toldOfWindow !== "small") {
    model.toldOfWindow = "small";
    const problem = `The server gives ${model.id} a window of ${withCommas(served.window)} tokens, too few for most tasks.`;
    notify(`${problem} ${presetFor(served.server).windowAdvice}, then start minicoder again.`, "warning");
  } else if (model.windowAssumed && !model.toldOfWindow) {
    model.toldOfWindow = "assumed";
    const window = `a context window of ${formatTokens(model.contextWindow)} tokens for ${model.name}`;
    notify(`Assuming ${window}; ${names.contextWindow} sets it.`);
  }
}
