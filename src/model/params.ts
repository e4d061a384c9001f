// The parameters of a request, in the words of Messages. The log holds them so, and each encoder translates them.
import { factsOf, isOtherVendors } from "./models.js";
import type { Dialect, Effort, Model, RequestParams } from "./types.js";

const MIN_THINKING_BUDGET = 1024;

/** Only what the model and its endpoint accept. Anything but a known model at Anthropic's API thinks only if asked. */
export function requestParams(
  model: Model,
  asked: { effort?: Effort; thinking?: boolean; requireCall?: boolean } = {},
): RequestParams {
  const facts = factsOf(model.id);
  const params: RequestParams = { model: model.id, max_tokens: model.maxTokens, stream: true };
  // The API refuses thinking beside a required call.
  if (asked.requireCall) params.tool_choice = { type: "any" };
  else if (asked.thinking ?? (model.official && facts && !facts.old)) {
    const budget = Math.floor(model.maxTokens / 2);
    // Without "summarized" the newest models say nothing between their calls.
    if (facts && !facts.old) params.thinking = { type: "adaptive", display: "summarized" };
    else if (!facts && model.id.startsWith("claude-")) params.thinking = { type: "adaptive" };
    else if (budget >= MIN_THINKING_BUDGET) params.thinking = { type: "enabled", budget_tokens: budget };
  }
  const effort = [asked.effort, asked.effort && "high"].find(
    (level) => facts?.efforts?.includes(level as Effort) ?? true,
  );
  if (effort) params.output_config = { effort };
  return params;
}

/** What the encoder must know about the endpoint. It is logged, so that `inspect` can encode the request again. */
export function dialectOf(model: Model, sessionId?: string): Dialect {
  return {
    api: model.api,
    provider: model.provider,
    official: model.official || undefined,
    otherVendor: isOtherVendors(model) || undefined,
    // Claude has no such key, and LiteLLM refuses a request that gives it one.
    cacheKey: model.api === "responses" && isOtherVendors(model) ? sessionId : undefined,
    extraBody: model.extraBody,
  };
}
