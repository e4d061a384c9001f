// The cap on a reply: where it starts, how it grows, and how a refusal lowers it.
import { withCommas } from "../base/text.js";
import type { ModelError } from "./failures.js";
import type { Model } from "./types.js";

const CAP = { known: 64_000, unknown: 16_000 };
/** Smaller numbers in a refusal are statuses and the like. */
const MIN_NAMED_LIMIT = 1000;
const CAP_FIELD = /max_(completion_|output_|new_)?tokens|maxOutputTokens/i;

/** Some servers refuse a request whose input and cap together pass the window, so the cap is a share of it. */
export function defaultCap(contextWindow: number, isKnown: boolean): number {
  return Math.min(isKnown ? CAP.known : CAP.unknown, Math.ceil(contextWindow / 4));
}

/** Takes the window and the longest reply from the endpoint, where the settings gave none. */
export function adoptLimits(model: Model, limits: { contextWindow?: number; maxTokens?: number }): void {
  if (limits.contextWindow && model.windowAssumed) {
    model.contextWindow = limits.contextWindow;
    model.windowAssumed = false;
  }
  if (model.maxTokensLimit) return;
  model.maxTokensLimit = limits.maxTokens;
  const cap = defaultCap(model.contextWindow, limits.maxTokens !== undefined);
  model.maxTokens = Math.min(cap, limits.maxTokens ?? cap);
}

/** After a reply that hit the cap. A model that thinks at length would otherwise be paid for the same cut again. */
export function raiseCap(model: Model): void {
  const most = Math.min(model.maxTokensLimit ?? CAP.known, Math.floor(model.contextWindow / 2));
  model.maxTokens = Math.max(model.maxTokens, most);
}

export function describeCap({ maxTokens }: Model): string {
  return `A reply is capped at ${withCommas(maxTokens)} tokens, thinking included; "maxTokens" under "models" in settings sets that.`;
}

/** Learns from a refusal. True if the cap was its cause and is now lower, so that the same prompt may pass. */
export function lowerCap(model: Model, { fault, status = 400, message, contextWindow }: ModelError): boolean {
  const asked = model.maxTokens;
  const numbers = (message.replaceAll(model.id, "").match(/\d+(,\d{3})*/g) ?? []).map((digits) =>
    Number(digits.replaceAll(",", "")),
  );
  if (fault === "overflow") {
    const blamesCap = numbers.includes(asked);
    if (contextWindow && contextWindow < model.contextWindow) {
      model.contextWindow = contextWindow;
      model.windowAssumed = false;
    }
    // Only a server that counts the cap against the window quotes it.
    if (blamesCap) limitCap(model, defaultCap(model.contextWindow, true));
  } else if ([400, 422].includes(status) && CAP_FIELD.test(message)) {
    const limits = numbers.filter((number) => number >= MIN_NAMED_LIMIT && number < asked);
    if (limits.length > 0) limitCap(model, Math.max(...limits));
  }
  return model.maxTokens < asked;
}

function limitCap(model: Model, limit: number): void {
  model.maxTokens = Math.min(model.maxTokens, limit);
  model.maxTokensLimit = model.maxTokens;
}
