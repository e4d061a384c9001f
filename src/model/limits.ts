// The cap on a reply: where it starts, how it grows, and what is tried when it is refused.
import { withCommas } from "../base/text.js";
import type { Model } from "./types.js";

const CAP = { known: 64_000, unknown: 16_000 };
/** The lowest cap that is tried. Beside a long prompt a shorter history is the better cure, so the floor is higher. */
const MIN_CAP = { shortPrompt: 1000, longPrompt: 4000 };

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

/** Takes a smaller window than the model was thought to have. */
export function lowerWindow(model: Model, window: number | undefined): void {
  if (!window || window >= model.contextWindow) return;
  model.contextWindow = window;
  model.windowAssumed = false;
  if (!model.maxTokensLimit) {
    model.maxTokens = Math.min(model.maxTokens, defaultCap(window, true));
  }
}

/** The cap that a request carries. */
export function replyCap({ maxTokens, adjustments }: Model): number {
  return Math.min(maxTokens, adjustments?.maxTokens ?? maxTokens);
}

export function describeCap(model: Model): string {
  const cap = `A reply is capped at ${withCommas(replyCap(model))} tokens, thinking included`;
  return `${cap}; "maxTokens" under "models" in settings sets that.`;
}

/** The caps to try after a refusal, highest first: a number that it names, and then a quarter each time. */
export function lowerCaps(model: Model, numbers: number[], promptTokens: number): number[] {
  const asked = replyCap(model);
  const caps = numbers.filter((number) => number < asked).slice(0, 1);
  const floor = Math.min(MIN_CAP.longPrompt, Math.max(MIN_CAP.shortPrompt, promptTokens / 4));
  for (let cap = (caps[0] ?? asked) / 4; cap >= floor; cap /= 4) caps.push(Math.floor(cap));
  return caps;
}
