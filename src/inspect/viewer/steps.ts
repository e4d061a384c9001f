// The requests of one log, each with its reply, its calls and the cause of its cache miss, if it had one.

import { textOf } from "../../model/content.js";
import type { ModelRequest, Usage } from "../../model/types.js";
import { chainTo, FAILED_RUN, isPrompt, statusOf } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { modelRequest } from "../../session/request.js";
import { promptTokens, type Total, totalSpend } from "../../session/spend.js";
import { type Call, callOf, callOfRun, hasFailed } from "./calls.js";
import { formatDuration } from "./dom.js";
import { firstChange, sentParts } from "./parts.js";

const CACHE_LIFE_MS = 5 * 60_000;
/** Endpoints cache in blocks of their own size, so a small shortfall is no miss. */
const HIT_SHARE = 0.9;
/** OpenAI caches no shorter prompt. */
const MIN_CACHED_TOKENS = 1024;

export interface Step {
  /** The index of its log: 0 for the main agent's. */
  log: number;
  /** The request's place in its log, from 1. */
  number: number;
  request: LogRecord<"request">;
  reply?: LogRecord<"reply">;
  failure?: LogRecord<"failure">;
  calls: Call[];
  /** The tokens and cost of this one request. */
  spend: Total;
  /** The requests of the subagents that its calls started. */
  delegated: LogRecord<"spend">[];
  /** The last request before it that was answered, in the same conversation. A summary or a search has none. */
  previous?: Step;
  /** Events since `previous` that may have changed the cached prefix of the prompt, such as a compaction. */
  prefixChanges: string[];
  /** What the user asked, if this is the first request since. */
  prompt?: string;
  /** Why the cache served less than it could have. */
  miss?: string;
  /** The request's turn was undone, so the conversation no longer has it. */
  undone: boolean;
  /** The request as it was sent. It is rebuilt on each call, since a long session's would not all fit in memory. */
  sent(): ModelRequest;
}

export function stepsOf(records: LogRecord[], log: number): Step[] {
  const steps = new Map<number, Step>();
  const live = new Set(chainTo(records, Infinity));
  const { cwd } = statusOf(records);
  const prefixChanges = new Set<string>();
  let answered: Step | undefined;
  let prompt: string | undefined;
  for (const record of records) {
    const prefixChange = prefixChangeOf(record);
    if (prefixChange && answered) prefixChanges.add(prefixChange);
    if (isPrompt(record)) prompt = textOf(record.content.slice(0, 1)) || "(an image)";
    if (record.type === "request") {
      steps.set(record.id, {
        log,
        number: steps.size + 1,
        request: record,
        calls: [],
        spend: totalSpend([]),
        delegated: [],
        previous: record.own ? undefined : answered,
        prefixChanges: [...prefixChanges],
        prompt,
        undone: !live.has(record),
        sent: () => modelRequest(record, chainTo(records, record.parent)),
      });
      prompt = undefined;
    }
    if (record.type === "spend") answered?.delegated.push(record);
    if (record.type === "extension" && record.name === FAILED_RUN && record.data) {
      answered?.calls.push(callOfRun(record, cwd));
    }
    if (record.type === "result") {
      const call = answered?.calls.find(({ block }) => block.id === record.callId);
      if (call) call.result = record;
    }
    const step = "request" in record && steps.get(record.request);
    if (step && record.type === "failure") step.failure = record;
    if (step && record.type === "reply") {
      step.reply = record;
      step.spend = totalSpend([record]);
      step.calls = record.content.flatMap((block) => (block.type === "tool_use" ? [callOf(block, cwd)] : []));
      if (step.request.own) continue;
      answered = step;
      if (step.request.cuts) step.prefixChanges = [...prefixChanges];
      prefixChanges.clear();
    }
  }
  markMisses([...steps.values()]);
  return [...steps.values()];
}

function prefixChangeOf(record: LogRecord): string | undefined {
  if (record.type === "prefix") return record.reason;
  if (record.type === "head") return "a turn was undone or redone";
  if (record.type === "compaction") return record.summary ? "the history was summarised" : "old output was cleared";
  return undefined;
}

export function addressOf({ log, number }: Step): string {
  return `#${log}/${number}`;
}

/** The requests and the calls that failed. */
export function countFailures(steps: Step[]): number {
  return steps.reduce((sum, { failure, calls }) => sum + (failure ? 1 : calls.filter(hasFailed).length), 0);
}

/** The reported usage says whether a request missed the prompt cache, and the log says why. */
function markMisses(steps: Step[]): void {
  const reported = (kind: keyof Usage): boolean => steps.some(({ reply }) => reply?.usage[kind]);
  // Many endpoints report cache reads but never cache writes. They are taken to cache every long enough prompt.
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
  const isMiss = wasAllStored || !hasRead(earlier.cacheRead + earlier.cacheWrite);
  return isMiss ? likelyCause(step, previous) : undefined;
}

function recordedCause(step: Step, previous: Step): string | undefined {
  const before = previous.request.params.model;
  const now = step.request.params.model;
  // Each model has a cache of its own, so this cause outweighs any other.
  if (before !== now) return `the model changed from ${before} to ${now}`;
  // Only an event in the log can change the prefix, so without one the two requests need no comparing.
  if (step.prefixChanges.length === 0) return undefined;
  const change = firstChange(sentParts(previous.sent()), sentParts(step.sent()));
  return change && step.prefixChanges.join(", and ");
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
