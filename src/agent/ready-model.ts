// What only the endpoint can say about a model: asked for before the first request, and learned from refusals.

import { withCommas } from "../base/text.js";
import { ModelError } from "../model/failures.js";
import { lowerCap } from "../model/limits.js";
import { fetchKey, prepareModel } from "../model/prepare.js";
import type { Model } from "../model/types.js";
import { formatTokens } from "../session/spend.js";
import type { Agent, Turn } from "./agent.js";

/** Fetches a model's API key and limits before its first request, and says once if its context window is a guess. */
export async function readyModel(agent: Agent, signal: AbortSignal, model: Model = agent.model): Promise<void> {
  await prepareModel(model, agent.settings.chooseModel, agent.workspace, signal);
  if (!model.windowAssumed || model.toldOfWindow) return;
  model.toldOfWindow = true;
  const window = `a context window of ${formatTokens(model.contextWindow)} tokens for ${model.name}`;
  const text = `Assuming ${window}; ${agent.workspace.names.contextWindow} sets it.`;
  agent.emit({ type: "notice", level: "info", text });
}

/** Makes a request, and makes it again where a new key or a lower cap may turn a refusal into a reply. */
export async function retryWithNewKeyOrCap<T>({ agent, context, signal }: Turn, request: () => Promise<T>): Promise<T> {
  const { model, workspace } = agent;
  // /compact can come before any turn has fetched the model's key.
  if (!model.key) await fetchKey(model, workspace, signal);
  let keyWasRenewed = false;
  for (;;) {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof ModelError)) throw error;
      // An endpoint's error may quote a header that holds a secret.
      error.message = workspace.secrets.hide(error.message);
      if (error.status === 401 && model.keyCommand && !keyWasRenewed) {
        keyWasRenewed = true;
        await fetchKey(model, workspace, signal);
      } else if (lowerCap(model, error)) {
        context.notify(`The endpoint refused the cap on a reply, so it is now ${withCommas(model.maxTokens)} tokens.`);
      } else throw error;
    }
  }
}
