// The parameters of a request, in the words of Messages. The log holds them so, and each encoder translates them.
import { replyCap } from "./limits.js";
import { factsOf, isOtherVendors } from "./models.js";
import type { Dialect, Effort, Model, RequestParams } from "./types.js";

const MIN_THINKING_BUDGET = 1024;

/** Only what the model and its endpoint accept. */
export function requestParams(
  model: Model,
  asked: { effort?: Effort; thinking?: boolean; requireCall?: boolean } = {},
): RequestParams {
  const facts = factsOf(model.id);
  const { noRequiredCall, noThinking, refusedEfforts = [] } = model.adjustments ?? {};
  const params: RequestParams = { model: model.id, max_tokens: replyCap(model), stream: true };
  // The API refuses thinking beside a required call.
  if (asked.requireCall && !noRequiredCall) params.tool_choice = { type: "any" };
  else if (!noThinking && (asked.thinking ?? thinksByDefault(model))) {
    const budget = Math.floor(params.max_tokens / 2);
    // Without "summarized" the newest models say nothing between their calls.
    if (facts && !facts.old) params.thinking = { type: "adaptive", display: "summarized" };
    else if (!facts && model.id.startsWith("claude-")) params.thinking = { type: "adaptive" };
    else if (budget >= MIN_THINKING_BUDGET) params.thinking = { type: "enabled", budget_tokens: budget };
  }
  const effort = [asked.effort, asked.effort && "high"].find(
    (level) => level && !refusedEfforts.includes(level) && (facts?.efforts?.includes(level as Effort) ?? true),
  );
  if (effort) params.output_config = { effort };
  return params;
}

/** Unasked, a recent Claude hides its thinking, and GPT from 5.1 on does none. */
function thinksByDefault({ api, claude, id }: Model): boolean {
  if (api === "responses") return /^(openai\/)?gpt-([5-9]|\d\d\.)/.test(id);
  const facts = claude ? factsOf(id) : undefined;
  return api === "messages" && facts !== undefined && !facts.old;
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
    otherCapName: model.adjustments?.otherCapName,
    noImages: model.adjustments?.noImages,
    alternateRoles: model.adjustments?.alternateRoles,
  };
}
