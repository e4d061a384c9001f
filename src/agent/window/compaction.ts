// Makes room in the context window: first by clearing old outputs, and with a summary only if that is not enough.

import { ModelError } from "../../model/failures.js";
import { ofType } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { buildPrompt } from "../../session/request.js";
import { contextTokens, estimateTokens, recordTokens } from "../../session/size.js";
import { formatTokens } from "../../session/spend.js";
import { type Agent, Turn } from "../agent.js";
import { callEach } from "../extension.js";
import { deliverNotes, repeatPlanMode } from "../notes.js";
import { writeSummary } from "./summary.js";

/** Shares of the window. The gap between the first two keeps compactions, each a cache miss, rare. */
const COMPACT_ABOVE = 0.8;
const COMPACT_DOWN_TO = 0.6;
const KEEP_RECENT = 0.2;
const MAX_RECENT_TOKENS = 40_000;
const MAX_FUTILE_SUMMARIES = 3;
/** A shorter request cannot have overflowed: no context window is that small. */
const MIN_OVERFLOW_TOKENS = 4000;

type Compaction = { keepFrom: number; summary?: string };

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
  if (sizeAfter(turn, { keepFrom }, tokens) < model.contextWindow * COMPACT_DOWN_TO)
    return recordCompaction(turn, { keepFrom }, tokens, "auto");
  turn.futileSummaries++;
  if (turn.futileSummaries <= MAX_FUTILE_SUMMARIES) return summarise(turn, keepFrom, tokens, "auto");
  const advice = "Going on without more of them; /new starts afresh, and /context shows what fills it.";
  turn.context.notify(
    `The context is still nearly full after ${MAX_FUTILE_SUMMARIES} tries at compacting. ${advice}`,
    "warning",
  );
  return false;
}

/** The API refused the request as too long. Each attempt gives up more; when nothing is left to give, it throws. */
export async function compactAfterOverflow(turn: Turn, error: ModelError, attempt: number): Promise<void> {
  const { session, model } = turn.agent;
  const { autoCompact } = turn.agent.settings;
  if (!autoCompact) throw new ModelError(`${error.message} Use /compact or /new.`, "overflow", error.status);

  const tokens = Math.max(contextTokens(session.chain()), error.contextWindow ?? 0);
  const window = Math.min(model.contextWindow, tokens);
  const keepFrom = recentStart(session.chain(), window);
  const clears = (from: number, share: number): boolean =>
    sizeAfter(turn, { keepFrom: from }, tokens) < share && recordCompaction(turn, { keepFrom: from }, tokens, "auto");
  const everything = session.head + 1;
  const hasReplies = ofType(session.chain(), "reply").some((reply) => !reply.aside);

  const remedies = [
    () => keepFrom && clears(keepFrom, window * COMPACT_DOWN_TO),
    () => keepFrom && summarise(turn, keepFrom, tokens, "auto"),
    // The last two are for a latest step that is too large by itself.
    () => clears(everything, tokens * COMPACT_ABOVE),
    () => attempt >= 2 && hasReplies && summarise(turn, everything, tokens, "auto"),
  ];
  for (const remedy of remedies.slice(attempt)) if (await remedy()) return;
  const advice =
    "Compacting cannot make it fit. Shorten the request, use /new, or choose a model with a larger window.";
  throw new ModelError(`${error.message} ${advice}`, "overflow", error.status);
}

/**
 * The API refused the request in words that minicoder does not know. Size is the likely cause if the conversation is
 * long, and either fills much of the window or has only grown since the model last answered. Otherwise it throws.
 */
export async function compactIfLikelyOverflow(turn: Turn, error: ModelError): Promise<void> {
  const { session, model, settings } = turn.agent;
  const chain = session.chain();
  const tokens = contextTokens(chain);
  const hasAnswered = chain.findLast(({ type }) => type === "reply" || type === "prefix")?.type === "reply";
  const isLikely = tokens >= MIN_OVERFLOW_TOKENS && (hasAnswered || tokens > model.contextWindow * KEEP_RECENT);
  if (!settings.autoCompact || !isLikely) throw error;
  turn.context.notify(`${error.message} The conversation may be too long, so it is compacted for one more try.`);
  await compactAfterOverflow(turn, error, 0).catch((failure: unknown) => {
    throw failure instanceof ModelError ? error : failure;
  });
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

async function summarise(
  turn: Turn,
  keepFrom: number,
  tokens: number,
  trigger: "auto" | "manual",
  focus = "",
): Promise<boolean> {
  const { agent, context } = turn;
  const extensions = agent.sessionExtensions;
  const kept = await callEach(extensions, context, (extension) => extension.onCompact?.({ trigger, focus }, context));
  // After an overflow, the real window is smaller than the conversation, whatever the model is said to have.
  const window = Math.min(agent.model.contextWindow, trigger === "auto" ? tokens : Infinity);
  const summary = await writeSummary(turn, { keepFrom, focus, kept, window });
  if (summary === undefined) return false;
  recordCompaction(turn, { keepFrom, summary: summary.whole }, tokens, trigger);
  if (!context.subagent) context.notify(summary.text);
  const notes = await callEach(extensions, context, (extension) => extension.onSessionStart?.("compact", context));
  notes.forEach(context.note);
  repeatPlanMode(context);
  deliverNotes(agent);
  return true;
}

function recordCompaction(turn: Turn, compaction: Compaction, tokensBefore: number, trigger: "auto" | "manual"): true {
  const { agent } = turn;
  const tokensAfter = sizeAfter(turn, compaction, tokensBefore);
  agent.session.append({ type: "compaction", ...compaction });
  agent.reloadTools();
  const what = compaction.summary ? "summarised the older messages" : "cleared old tool outputs";
  const sizes = `${formatTokens(tokensBefore)} -> ${formatTokens(tokensAfter)} tokens`;
  const text = `compacted: ${what} (${sizes}); the full history is kept on disk`;
  agent.emit({ type: "compacted", trigger, tokensBefore, tokensAfter, text });
  return true;
}

/** Scales the measured size by what the compaction would do to the estimate. */
function sizeAfter({ agent: { session } }: Turn, compaction: Compaction, tokens: number): number {
  const chain = session.chain();
  const trial: LogRecord = { type: "compaction", id: session.head + 1, parent: session.head, time: 0, ...compaction };
  return Math.round((tokens * estimateTokens(buildPrompt([...chain, trial]))) / estimateTokens(buildPrompt(chain)));
}
