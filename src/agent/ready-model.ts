// What only the endpoint can say about a model: asked for before the first request, and learned from refusals.
import { withCommas } from "../base/text.js";
import { ModelError } from "../model/failures.js";
import { fetchKey } from "../model/key-helper.js";
import { lowerCap } from "../model/limits.js";
import type { Turn } from "./turn.js";

/** Makes a request, and makes it again where a new key or a lower cap may turn a refusal into a reply. */
export async function adaptingModel<T>({ agent, context, signal }: Turn, request: () => Promise<T>): Promise<T> {
  const { model, workspace } = agent;
  let keyWasRenewed = false;
  for (;;) {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof ModelError)) throw error;
      // An endpoint may quote a header back.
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
