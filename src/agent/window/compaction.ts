// Makes room in the context window: first by clearing old outputs, and with a summary only if that is not enough.

import { keepAdjustments } from "../../model/adjustments.js";
import { isRefusal, ModelError } from "../../model/failures.js";
import { lowerWindow } from "../../model/limits.js";
import type { Reply } from "../../model/types.js";
import { ofType } from "../../session/chain.js";
import type { Compaction, LogRecord } from "../../session/records.js";
import { buildPrompt, withCuts } from "../../session/request.js";
import { contextTokens, estimateTokens, MIN_OVERFLOW_TOKENS, recordTokens } from "../../session/size.js";
import { formatTokens } from "../../session/spend.js";
import { type Agent, Turn } from "../agent.js";
import { callEach } from "../extension.js";
import { callModel, wasAnswered } from "../model-call.js";
import { deliverNotes, repeatPlanMode } from "../notes.js";
import { writeSummary } from "./summary.js";

/** Shares of the window. The gap between the first two keeps compactions, each a cache miss, rare. */
const COMPACT_ABOVE = 0.8;
const COMPACT_DOWN_TO = 0.6;
const KEEP_RECENT = 0.2;
const MAX_RECENT_TOKENS = 40_000;
const MAX_FUTILE_SUMMARIES = 3;
const NO_ROOM = "Compacting cannot make it fit. Shorten the request, use /new, or choose a model with a larger window.";

type Trigger = "auto" | "manual";

interface Shortening {
  compactions: Compaction[];
  /** The model's own part of a summary, to show to the user. */
  summaryText?: string;
}

/** Runs before every request. True if the history changed. */
export async function compactIfNearlyFull(turn: Turn): Promise<boolean> {
  const { session, model } = turn.agent;
  const { autoCompact } = turn.agent.settings;
  const tokens = contextTokens(session.chain());
  if (tokens < model.contextWindow * COMPACT_ABOVE) {
    turn.futileSummaries = 0;
    return false;
  }
  if (!autoCompact || turn.futileSummaries > MAX_FUTILE_SUMMARIES) return false;

  const keepFrom = recentStart(session.chain(), model.contextWindow);
  if (keepFrom === undefined) return false;
  if (sizeAfter(turn, [{ keepFrom }], tokens) < model.contextWindow * COMPACT_DOWN_TO)
    return recordShortening(turn, { compactions: [{ keepFrom }] }, tokens, "auto");
  turn.futileSummaries++;
  if (turn.futileSummaries <= MAX_FUTILE_SUMMARIES) return summarise(turn, keepFrom, tokens, "auto");
  const advice = "Going on without more of them; /new starts afresh, and /context shows what fills it.";
  turn.context.notify(
    `The context is still nearly full after ${MAX_FUTILE_SUMMARIES} tries at compacting. ${advice}`,
    "warning",
  );
  return false;
}

/** The last experiment after a refusal. The history changes only if the model then answers. */
export async function askWithShorterHistory(turn: Turn, refusal: ModelError): Promise<Reply> {
  const { session, model, settings } = turn.agent;
  const isCertain = refusal.fault === "overflow";
  const named = refusal.contextWindow;
  const tokens = Math.max(contextTokens(session.chain()), (isCertain && named) || 0);
  // A server's own fault could pass in the meantime, and would then seem to be cured by a shorter history.
  const mayBeTooLong = tokens >= MIN_OVERFLOW_TOKENS && (refusal.status ?? 400) < 500;
  if (!isCertain && !(mayBeTooLong && settings.autoCompact)) throw refusal;
  if (isCertain) lowerWindow(model, named);

  for await (const shortening of shorterHistories(turn, tokens)) {
    const { compactions } = shortening;
    const tokensAfter = sizeAfter(turn, compactions, tokens);
    try {
      const reply = await callModel(turn, "turn", undefined, compactions);
      if (!wasAnswered(reply)) return reply;
      // A number in unknown words is the window only if it lies between what was taken and what was refused.
      const isWindow = named && named <= model.contextWindow && named >= tokensAfter && named < 2 * tokens;
      if (isWindow) keepAdjustments(model, { contextWindow: named });
      turn.afterReply.push(() => announce(turn, shortening, { trigger: "auto", tokensBefore: tokens, tokensAfter }));
      return reply;
    } catch (error) {
      if (!isRefusal(error)) throw error;
    }
  }
  throw isCertain ? withAdvice(turn, refusal.message, refusal.status) : refusal;
}

/** For a reply that ran into the end of the window. */
export async function compactAfterCutReply(turn: Turn): Promise<void> {
  const tokens = contextTokens(turn.agent.session.chain());
  const { value: shortening } = await shorterHistories(turn, tokens).next();
  if (!shortening) throw withAdvice(turn, "The reply ran into the end of the context window.");
  await recordShortening(turn, shortening, tokens, "auto");
}

function withAdvice({ agent }: Turn, message: string, status?: number): ModelError {
  return new ModelError(
    `${message} ${agent.settings.autoCompact ? NO_ROOM : "Use /compact or /new."}`,
    "overflow",
    status,
  );
}

/** Ways to shorten the history, each giving up more than the one before. It records none of them. */
async function* shorterHistories(turn: Turn, tokens: number): AsyncGenerator<Shortening, undefined> {
  const { session, model, settings } = turn.agent;
  if (!settings.autoCompact) return;
  const window = Math.min(model.contextWindow, tokens);
  const keepFrom = recentStart(session.chain(), window);
  const everything = { keepFrom: session.head + 1 };

  if (keepFrom && sizeAfter(turn, [{ keepFrom }], tokens) < window * COMPACT_DOWN_TO)
    yield { compactions: [{ keepFrom }] };
  const summary = keepFrom ? await prepareSummary(turn, keepFrom, tokens, "auto") : undefined;
  if (summary) yield summary;

  // The last two are for a latest step that is too large by itself.
  const soFar = summary?.compactions ?? [];
  const compactions = [...soFar, everything];
  const clearingHelps = sizeAfter(turn, compactions, tokens) < sizeAfter(turn, soFar, tokens) * COMPACT_ABOVE;
  if (clearingHelps) yield { ...summary, compactions };
  const hasReplies = ofType(session.chain(), "reply").some((reply) => !reply.aside);
  const summaryFailed = keepFrom && !summary;
  const whole = hasReplies && !summaryFailed && (await prepareSummary(turn, everything.keepFrom, tokens, "auto"));
  if (whole) yield whole;
}

/** /compact. */
export async function compactNow(agent: Agent, focus: string, signal: AbortSignal): Promise<void> {
  const { session } = agent;
  const tokens = contextTokens(session.chain());
  const keepFrom = recentStart(session.chain(), estimateTokens(buildPrompt(session.chain()))) ?? session.head + 1;
  await summarise(new Turn(agent, signal), keepFrom, tokens, "manual", focus);
}

/**
 * The id from which records stay as they are: whole steps, the latest always. A step starts at a prompt or a reply,
 * so a call is never parted from its result. Undefined when nothing comes before the latest.
 */
function recentStart(chain: readonly LogRecord[], window: number): number | undefined {
  const summarised = ofType(chain, "compaction").findLast((record) => record.summary)?.keepFrom ?? 0;
  const live = chain.filter((record) => record.id >= summarised);
  const startsStep = (record: LogRecord): boolean =>
    record.type === "reply" ? !record.aside : record.type === "user" && record.kind === "prompt";
  // Before the first reply, only an earlier prompt is worth cutting.
  const steps = live.filter(startsStep);
  const earliest = (steps[0]?.type === "user" && steps[1]?.type === "reply" ? steps[2] : steps[1])?.id ?? Infinity;

  let start: number | undefined;
  let room = Math.min(window * KEEP_RECENT, MAX_RECENT_TOKENS);
  for (const record of live.toReversed()) {
    room -= recordTokens(record);
    if (record.id < earliest || (room < 0 && start !== undefined)) break;
    if (startsStep(record)) start = record.id;
  }
  return start;
}

async function summarise(turn: Turn, keepFrom: number, tokens: number, trigger: Trigger, focus = ""): Promise<boolean> {
  const shortening = await prepareSummary(turn, keepFrom, tokens, trigger, focus);
  return shortening !== undefined && recordShortening(turn, shortening, tokens, trigger);
}

async function prepareSummary(
  turn: Turn,
  keepFrom: number,
  tokens: number,
  trigger: Trigger,
  focus = "",
): Promise<Shortening | undefined> {
  const { agent, context } = turn;
  const extensions = agent.sessionExtensions;
  const kept = await callEach(extensions, context, (extension) => extension.onCompact?.({ trigger, focus }, context));
  // After an overflow, the real window is smaller than the conversation, whatever the model is said to have.
  const window = Math.min(agent.model.contextWindow, trigger === "auto" ? tokens : Infinity);
  const summary = await writeSummary(turn, { keepFrom, focus, kept, window });
  return summary && { compactions: [{ keepFrom, summary: summary.whole }], summaryText: summary.text };
}

async function recordShortening(
  turn: Turn,
  shortening: Shortening,
  tokensBefore: number,
  trigger: Trigger,
): Promise<true> {
  const tokensAfter = sizeAfter(turn, shortening.compactions, tokensBefore);
  for (const compaction of shortening.compactions) turn.agent.session.append({ type: "compaction", ...compaction });
  await announce(turn, shortening, { trigger, tokensBefore, tokensAfter });
  deliverNotes(turn.agent);
  return true;
}

/** Tells the user of a shortening that is in the log, and has the extensions repeat what a summary replaced. */
async function announce(
  { agent, context }: Turn,
  { summaryText }: Shortening,
  facts: { trigger: Trigger; tokensBefore: number; tokensAfter: number },
): Promise<void> {
  agent.reloadTools();
  const what = summaryText ? "summarised the older messages" : "cleared old tool outputs";
  const sizes = `${formatTokens(facts.tokensBefore)} -> ${formatTokens(facts.tokensAfter)} tokens`;
  const text = `compacted: ${what} (${sizes}); the full history is kept on disk`;
  agent.emit({ type: "compacted", ...facts, text });
  if (!summaryText) return;
  if (!context.subagent) context.notify(summaryText);
  const notes = await callEach(agent.sessionExtensions, context, (each) => each.onSessionStart?.("compact", context));
  notes.forEach(context.note);
  repeatPlanMode(context);
}

/** Scales the measured size by what the compactions would do to the estimate. */
function sizeAfter({ agent: { session } }: Turn, compactions: Compaction[], tokens: number): number {
  const chain = session.chain();
  const shorter = buildPrompt(withCuts(chain, { compactions }));
  return Math.round((tokens * estimateTokens(shorter)) / estimateTokens(buildPrompt(chain)));
}
