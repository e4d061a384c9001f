// The requests of one log, each with its reply and, where the cache missed, the cause.

import type { ModelRequest } from "../../model/types.js";
import { chainTo, isPrompt, textOf } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { modelRequest } from "../../session/request.js";
import { promptTokens } from "../../session/spend.js";
import { sentPrompt } from "../sent.js";
import { formatDuration } from "./dom.js";
import { firstChange, partsOf } from "./parts.js";

const CACHE_LIFE_MS = 5 * 60_000;

export interface Step {
  /** From 1. */
  number: number;
  request: LogRecord<"request">;
  reply?: LogRecord<"reply">;
  failure?: LogRecord<"failure">;
  /** The request before it in the same conversation. A summary or a search has none. */
  previous?: Step;
  /** What the user asked, if this is the first request since. */
  prompt?: string;
  /** Why the cache could not serve all of the previous request. */
  miss?: string;
  /** It was undone, so the conversation no longer has it. */
  undone: boolean;
  /** Built on each call, since all of a long session's requests would not fit in memory. */
  sent(): ModelRequest;
}

export function stepsOf(records: LogRecord[]): Step[] {
  const steps = new Map<number, Step>();
  const live = new Set(chainTo(records, Infinity));
  let [previous, prompt]: [Step?, string?] = [];
  let upsets = new Set<string>();
  for (const record of records) {
    if (isPrompt(record)) prompt = textOf(record.content.slice(0, 1)) || "(an image)";
    if (record.type === "prefix") upsets.add(record.reason);
    if (record.type === "head") upsets.add("a turn was undone or redone");
    if (record.type === "compaction")
      upsets.add(record.summary ? "the history was summarised" : "old output was cleared");
    if (record.type === "reply" || record.type === "failure") {
      Object.assign(steps.get(record.request) ?? {}, { [record.type]: record });
    }
    if (record.type !== "request") continue;
    const sent = (): ModelRequest => modelRequest(record, chainTo(records, record.parent));
    const step: Step = { number: steps.size + 1, request: record, prompt, undone: !live.has(record), sent };
    steps.set(record.id, step);
    prompt = undefined;
    if (record.own) continue;
    step.previous = previous;
    const before = previous?.request.params.model;
    const now = record.params.model;
    // Each model has a cache of its own, so this cause outweighs any other.
    if (before && before !== now) step.miss = `the model changed from ${before} to ${now}`;
    // Only a recorded upset can change the prefix, so the other requests need no comparing.
    if (previous && upsets.size > 0 && firstChange(partsOf(sentPrompt(previous.sent())), partsOf(sentPrompt(sent())))) {
      step.miss ??= [...upsets].join(", and ");
    }
    previous = step;
    upsets = new Set();
  }
  for (const step of steps.values()) step.miss ??= otherMiss(step);
  return [...steps.values()];
}

function otherMiss({ request, reply, previous }: Step): string | undefined {
  if (!previous) return undefined;
  const before = previous.request.params;
  const now = request.params;
  const earlier = previous.reply?.usage;
  if (!reply || !earlier || promptTokens(reply.usage) === 0) return undefined;
  // Endpoints cache in blocks of their own size, so a small shortfall is no miss.
  if (reply.usage.cacheRead >= (earlier.cacheRead + earlier.cacheWrite) * 0.9) return undefined;
  const changed = Object.keys({ ...before, ...now }).find(
    (key) => JSON.stringify(before[key]) !== JSON.stringify(now[key]),
  );
  if (changed) return `the parameter ${changed} changed`;
  const idle = request.time - previous.request.time;
  if (idle > CACHE_LIFE_MS) return `it had probably expired, ${formatDuration(idle)} after the last request`;
  return "the endpoint read less from it than it had stored";
}
