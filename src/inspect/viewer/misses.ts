// Which requests missed the cache, and why. The reported usage says whether; the log says why.

import type { Usage } from "../../model/types.js";
import { promptTokens } from "../../session/spend.js";
import { sentPrompt } from "../sent.js";
import { formatDuration } from "./dom.js";
import { firstChange, partsOf } from "./parts.js";
import type { Step } from "./steps.js";

const CACHE_LIFE_MS = 5 * 60_000;
/** Endpoints cache in blocks of their own size, so a small shortfall is no miss. */
const HIT_SHARE = 0.9;
/** OpenAI caches no shorter prompt. */
const MIN_CACHED_TOKENS = 1024;

export function markMisses(steps: Step[]): void {
  const reported = (kind: keyof Usage): boolean => steps.some(({ reply }) => reply?.usage[kind]);
  // Many endpoints store a prompt without reporting it.
  const storesSilently = reported("cacheRead") && !reported("cacheWrite");
  let earlier: Usage | undefined;
  for (const step of steps) {
    if (!step.reply || step.request.own) continue;
    const usage = promptTokens(step.reply.usage) > 0 ? step.reply.usage : undefined;
    if (step.previous) step.miss = causeOfMiss(step, step.previous, usage, earlier, storesSilently);
    earlier = usage ?? earlier;
  }
}

function causeOfMiss(
  step: Step,
  previous: Step,
  usage: Usage | undefined,
  earlier: Usage | undefined,
  storesSilently: boolean,
): string | undefined {
  if (!usage || !earlier) return recordedCause(step, previous);
  const hasRead = (tokens: number): boolean => usage.cacheRead >= Math.min(tokens, promptTokens(usage)) * HIT_SHARE;
  if (hasRead(promptTokens(earlier))) return undefined;
  const recorded = recordedCause(step, previous);
  if (recorded) return recorded;
  const wasAllStored = storesSilently && promptTokens(earlier) >= MIN_CACHED_TOKENS;
  return wasAllStored || !hasRead(earlier.cacheRead + earlier.cacheWrite) ? likelyCause(step, previous) : undefined;
}

function recordedCause(step: Step, previous: Step): string | undefined {
  const before = previous.request.params.model;
  const now = step.request.params.model;
  // Each model has a cache of its own, so this cause outweighs any other.
  if (before !== now) return `the model changed from ${before} to ${now}`;
  // Only a recorded upset can change the prefix, so the other requests need no comparing.
  if (step.upsets.length === 0) return undefined;
  const change = firstChange(partsOf(sentPrompt(previous.sent())), partsOf(sentPrompt(step.sent())));
  return change && step.upsets.join(", and ");
}

function likelyCause({ request }: Step, previous: Step): string {
  const before = previous.request.params;
  const now = request.params;
  const changed = Object.keys({ ...before, ...now }).find(
    (key) => JSON.stringify(before[key]) !== JSON.stringify(now[key]),
  );
  if (changed) return `the parameter ${changed} changed`;
  const idle = request.time - previous.request.time;
  if (idle > CACHE_LIFE_MS) return `it had probably expired, ${formatDuration(idle)} after the last request`;
  return "the endpoint read less from it than it had stored";
}
