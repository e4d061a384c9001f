// Makes room in the context window: first by clearing old outputs, and with a summary only if that is not enough.

import { cutMiddle } from "../base/text.js";
import { displayPath } from "../files/paths.js";
import { keepAdjustments } from "../model/adjustments.js";
import { wasAnswered } from "../model/client/reply.js";
import { textOf } from "../model/content.js";
import { isRefusal, ModelError } from "../model/failures.js";
import { lowerWindow } from "../model/limits.js";
import type { Block, Prompt, Reply } from "../model/types.js";
import { changedPaths, isPrompt, isReply, lastOfType, ofType } from "../session/chain.js";
import { lastSummary, withCuts } from "../session/omissions.js";
import type { Compaction, LogRecord } from "../session/records.js";
import { buildPrompt } from "../session/request.js";
import {
  CHARACTERS_PER_TOKEN,
  contextTokens,
  estimateTokens,
  MIN_OVERFLOW_TOKENS,
  recordTokens,
} from "../session/size.js";
import { formatTokens } from "../session/spend.js";
import { type Agent, Turn } from "./agent.js";
import { callEach } from "./extension.js";
import { callModel } from "./model-call.js";
import { deliverNotes, repeatPlanMode } from "./notes.js";

/** Shares of the window. The gap between the first two keeps compactions, each a cache miss, rare. */
const COMPACT_ABOVE = 0.8;
const COMPACT_DOWN_TO = 0.6;
const KEEP_RECENT = 0.2;
const MAX_RECENT_TOKENS = 40_000;
const MAX_FUTILE_SUMMARIES = 3;
const NO_ROOM = "Compacting cannot make it fit. Shorten the request, use /new, or choose a model with a larger window.";

const INSTRUCTION = `Summarise the transcript above for the coding agent that will go on with this work and will not see it. Cover:
what the user asked for, and any rules they set; what was done, with file names; what was learned, and what failed;
what remains. Keep exact names, commands and error messages. Reply with the summary alone.`;
const MAX_TOOL_CHARACTERS = 2000;
const MAX_HALVINGS = 10;
const MAX_EARLIER_CHARACTERS = 40_000;

interface Shortening {
  compactions: Compaction[];
  /** The model's own part of a summary, to show to the user. */
  summaryText?: string;
}

/** Why the history is being shortened, and from how many tokens. */
interface Occasion {
  turn: Turn;
  tokens: number;
  trigger: "auto" | "manual";
  focus?: string;
}

/** Runs before every request. True if the history changed. */
export async function compactIfNearlyFull(turn: Turn): Promise<boolean> {
  const { session, model, settings } = turn.agent;
  const occasion = occasionOf(turn);
  const isNearlyFull = occasion.tokens >= model.contextWindow * COMPACT_ABOVE;
  if (!isNearlyFull) turn.futileSummaries = 0;
  if (!isNearlyFull || !settings.autoCompact || turn.futileSummaries > MAX_FUTILE_SUMMARIES) {
    return false;
  }

  const keepFrom = recentStart(session.chain(), model.contextWindow);
  if (keepFrom === undefined) return false;
  const compactions = [{ keepFrom }];
  const isEnough = sizeAfter(occasion, compactions) < model.contextWindow * COMPACT_DOWN_TO;
  if (isEnough) return recordShortening(occasion, { compactions });
  turn.futileSummaries++;
  const mayHelp = turn.futileSummaries <= MAX_FUTILE_SUMMARIES;
  if (mayHelp) return recordShortening(occasion, await writeSummary(occasion, keepFrom));
  const problem = `The context is still nearly full after ${MAX_FUTILE_SUMMARIES} tries at compacting.`;
  const advice = "Going on without more of them; /new starts afresh, and /context shows what fills it.";
  turn.context.notify(`${problem} ${advice}`, "warning");
  return false;
}

/** The last experiment after a refusal. The history changes only if the model then answers. */
export async function askWithShorterHistory(turn: Turn, refusal: ModelError): Promise<Reply> {
  const { model } = turn.agent;
  const isCertain = refusal.fault === "overflow";
  const named = refusal.contextWindow;
  const occasion = occasionOf(turn);
  if (isCertain) occasion.tokens = Math.max(occasion.tokens, named ?? 0);
  // A server's own fault could pass in the meantime, and would then seem to be cured by a shorter history.
  const mayBeTooLong = occasion.tokens >= MIN_OVERFLOW_TOKENS && (refusal.status ?? 400) < 500;
  if (!isCertain && !mayBeTooLong) throw refusal;
  if (isCertain) lowerWindow(model, named);

  for await (const { compactions, summaryText } of shorterHistories(occasion)) {
    const tokensAfter = sizeAfter(occasion, compactions);
    try {
      const reply = await callModel(turn, { purpose: "turn", compactions });
      if (!wasAnswered(reply)) return reply;
      // A number in unknown words is the window only if it lies between what was taken and what was refused.
      const isWindow = named && named <= model.contextWindow && named >= tokensAfter && named < 2 * occasion.tokens;
      if (isWindow) keepAdjustments(model, { contextWindow: named });
      turn.afterReply.push(() => announce(occasion, tokensAfter, summaryText));
      return reply;
    } catch (error) {
      if (!isRefusal(error)) throw error;
    }
  }
  throw isCertain ? withAdvice(turn, refusal.message, refusal.status) : refusal;
}

/** For a reply that ran into the end of the window. */
export async function compactAfterCutReply(turn: Turn): Promise<void> {
  const occasion = occasionOf(turn);
  const { value: shortening } = await shorterHistories(occasion).next();
  if (!shortening) {
    throw withAdvice(turn, "The reply ran into the end of the context window.");
  }
  await recordShortening(occasion, shortening);
}

/** /compact. */
export async function compactNow(agent: Agent, focus: string, signal: AbortSignal): Promise<void> {
  const { session } = agent;
  const occasion: Occasion = { ...occasionOf(new Turn(agent, signal)), trigger: "manual", focus };
  const window = estimateTokens(buildPrompt(session.chain()));
  const keepFrom = recentStart(session.chain(), window) ?? session.head + 1;
  await recordShortening(occasion, await writeSummary(occasion, keepFrom));
}

function occasionOf(turn: Turn): Occasion {
  return { turn, tokens: contextTokens(turn.agent.session.chain()), trigger: "auto" };
}

function withAdvice({ agent }: Turn, message: string, status?: number): ModelError {
  const advice = agent.settings.autoCompact ? NO_ROOM : "Use /compact or /new.";
  return new ModelError(`${message} ${advice}`, "overflow", status);
}

/** Ways to shorten the history, each giving up more than the one before. It records none of them. */
async function* shorterHistories(occasion: Occasion): AsyncGenerator<Shortening, undefined> {
  const { session, model, settings } = occasion.turn.agent;
  if (!settings.autoCompact) return;
  const window = Math.min(model.contextWindow, occasion.tokens);
  const keepFrom = recentStart(session.chain(), window);
  const everything = { keepFrom: session.head + 1 };

  const clearing = keepFrom && [{ keepFrom }];
  if (clearing && sizeAfter(occasion, clearing) < window * COMPACT_DOWN_TO) {
    yield { compactions: clearing };
  }
  const summary = keepFrom ? await writeSummary(occasion, keepFrom) : undefined;
  if (summary) yield summary;

  // The last two are for a latest step that is too large by itself.
  const soFar = summary?.compactions ?? [];
  const compactions = [...soFar, everything];
  const clearingHelps = sizeAfter(occasion, compactions) < sizeAfter(occasion, soFar) * COMPACT_ABOVE;
  if (clearingHelps) yield { ...summary, compactions };
  const hasReplies = session.chain().some(isReply);
  const summaryFailed = keepFrom && !summary;
  const whole = hasReplies && !summaryFailed && (await writeSummary(occasion, everything.keepFrom));
  if (whole) yield whole;
}

/**
 * The id from which records stay as they are: whole steps, the latest always. A step starts at a prompt or a reply,
 * so a call is never parted from its result. Undefined when nothing comes before the latest.
 */
function recentStart(chain: readonly LogRecord[], window: number): number | undefined {
  const summarised = lastSummary(chain)?.keepFrom ?? 0;
  const live = chain.filter((record) => record.id >= summarised);
  const startsStep = (record: LogRecord): boolean => isPrompt(record) || isReply(record);
  const [first, second, third] = live.filter(startsStep);
  // Before the first reply, only an earlier prompt is worth cutting.
  const opensWithPair = first?.type === "user" && second?.type === "reply";
  const earliest = (opensWithPair ? third : second)?.id ?? Infinity;

  let start: number | undefined;
  let room = Math.min(window * KEEP_RECENT, MAX_RECENT_TOKENS);
  for (const record of live.toReversed()) {
    room -= recordTokens(record);
    if (record.id < earliest || (room < 0 && start !== undefined)) break;
    if (startsStep(record)) start = record.id;
  }
  return start;
}

/** False if there is nothing to record, because a summary failed. */
async function recordShortening(occasion: Occasion, shortening: Shortening | undefined): Promise<boolean> {
  if (!shortening) return false;
  const { agent } = occasion.turn;
  const tokensAfter = sizeAfter(occasion, shortening.compactions);
  for (const compaction of shortening.compactions) {
    agent.session.append({ type: "compaction", ...compaction });
  }
  await announce(occasion, tokensAfter, shortening.summaryText);
  deliverNotes(agent);
  return true;
}

/** Tells the user of a shortening that is in the log, and has the extensions repeat what a summary replaced. */
async function announce({ turn, tokens, trigger }: Occasion, tokensAfter: number, summaryText?: string): Promise<void> {
  const { agent, context } = turn;
  agent.reloadTools();
  const what = summaryText ? "summarised the older messages" : "cleared old tool outputs";
  const sizes = `${formatTokens(tokens)} -> ${formatTokens(tokensAfter)} tokens`;
  const text = `compacted: ${what} (${sizes}); the full history is kept on disk`;
  agent.emit({ type: "compacted", trigger, tokensBefore: tokens, tokensAfter, text });
  if (!summaryText) return;
  if (!context.subagent) context.notify(summaryText);
  const notes = await callEach(agent.sessionExtensions, context, (each) => each.onSessionStart?.("compact", context));
  notes.forEach(context.note);
  repeatPlanMode(context);
}

/** Scales the measured size by what the compactions would do to the estimate. */
function sizeAfter({ turn, tokens }: Occasion, compactions: Compaction[]): number {
  const chain = turn.agent.session.chain();
  const shorter = buildPrompt(withCuts(chain, { compactions }));
  return Math.round((tokens * estimateTokens(shorter)) / estimateTokens(buildPrompt(chain)));
}

/** Has the records before `keepFrom` summarised, and records nothing. Undefined, with a warning, if that fails. */
async function writeSummary(occasion: Occasion, keepFrom: number): Promise<Shortening | undefined> {
  const { turn, tokens, trigger, focus = "" } = occasion;
  const { agent, context } = turn;
  const kept = await callEach(agent.sessionExtensions, context, (each) =>
    each.onCompact?.({ trigger, focus }, context),
  );
  // After an overflow, the real window is smaller than the conversation, whatever the model is said to have.
  const window = Math.min(agent.model.contextWindow, trigger === "auto" ? tokens : Infinity);
  const chain = agent.session.chain();
  let failure: string;
  try {
    const reply = await askToSummarise(turn, transcript(chain, keepFrom), focus);
    turn.signal.throwIfAborted();
    const text = textOf(reply.content).trim();
    if (text && reply.stopReason === "end_turn") {
      const heading = "The earlier part of this conversation was summarised to save space:";
      const parts = [heading, text, changedFiles(chain, context.cwd), ...kept];
      parts.push(earlierMessages(chain, keepFrom, window), currentRequest(chain, keepFrom));
      const summary = parts.filter(Boolean).join("\n\n").toWellFormed();
      return { compactions: [{ keepFrom, summary }], summaryText: text };
    }
    failure = reply.stopReason === "end_turn" ? "it was empty." : `it ended with ${reply.stopReason}.`;
  } catch (error) {
    if (!(error instanceof ModelError)) throw error;
    failure = error.message;
  }
  context.notify(`The summary failed, so nothing was replaced: ${failure}`, "warning");
  return undefined;
}

/** The conversation goes as one text, because text can be cut anywhere until it fits. */
async function askToSummarise(turn: Turn, whole: string, focus: string): Promise<Reply> {
  const instruction = focus ? `${INSTRUCTION}\nThe user wants it to focus on: ${focus}` : INSTRUCTION;
  let room = Math.min(whole.length, Math.floor(turn.agent.model.contextWindow * 0.6 * CHARACTERS_PER_TOKEN));
  for (let halvings = 0; ; halvings++, room >>= 1) {
    const text = `<transcript>\n${cutMiddle(whole, room)}\n</transcript>\n\n${instruction}`.toWellFormed();
    const own: Prompt = { messages: [{ role: "user", content: [{ type: "text", text }] }] };
    try {
      return await callModel(turn, { purpose: "summary", own });
    } catch (error) {
      const mayBeTooLong =
        isRefusal(error) && (error.fault === "overflow" || room > MIN_OVERFLOW_TOKENS * CHARACTERS_PER_TOKEN);
      if (!mayBeTooLong || halvings === MAX_HALVINGS) throw error;
    }
  }
}

function transcript(chain: readonly LogRecord[], keepFrom: number): string {
  const earlier = lastSummary(chain);
  const covered = chain.filter((record) => record.id >= (earlier?.keepFrom ?? 0) && record.id < keepFrom);
  return [earlier?.summary ?? [], ...covered.map(transcribe)].flat().join("\n\n");
}

function transcribe(record: LogRecord): string[] {
  if (record.type === "user" && record.kind !== "context") {
    return [`User: ${textOf(record.content)}`];
  }
  if (record.type === "result") {
    return [`Result: ${cutMiddle(textOf(record.content), MAX_TOOL_CHARACTERS)}`];
  }
  return isReply(record) ? record.content.flatMap(transcribeBlock) : [];
}

function transcribeBlock(block: Block): string[] {
  if (block.type === "text") return [`Agent: ${block.text}`];
  if (block.type !== "tool_use") return [];
  return [`Agent calls ${block.name}: ${cutMiddle(JSON.stringify(block.input), MAX_TOOL_CHARACTERS)}`];
}

function changedFiles(chain: readonly LogRecord[], cwd: string): string {
  const paths = [...changedPaths(chain)].map((path) => displayPath(cwd, path));
  return paths.length > 0 ? `Files changed so far:\n${paths.join("\n")}` : "";
}

function userMessages(records: readonly LogRecord[], keepFrom: number): string[] {
  return ofType(records, "user")
    .filter((record) => record.id < keepFrom && (record.kind === "prompt" || record.kind === "steer"))
    .map((record) => textOf(record.content));
}

/** A summary of a summary loses the rules that the user set. The newest go first, and a long paste crowds out no other. */
function earlierMessages(chain: readonly LogRecord[], keepFrom: number, window: number): string {
  const said = userMessages(chain.slice(0, chain.findLastIndex(isPrompt)), keepFrom);
  let room = Math.min(MAX_EARLIER_CHARACTERS, window / 4);
  const kept: string[] = [];
  for (const message of said.toReversed().map((text) => `<message>\n${text}\n</message>`)) {
    if (message.length > room) continue;
    room -= message.length;
    kept.push(message);
  }
  if (kept.length === 0) return "";
  const missing = kept.length < said.length ? ` (${said.length - kept.length} more did not fit)` : "";
  return [`For reference, the user's earlier messages, word for word${missing}:`, ...kept.reverse()].join("\n");
}

/** The latest prompt and what the user typed after it, as far as the summary would replace them. */
function currentRequest(chain: readonly LogRecord[], keepFrom: number): string {
  const said = userMessages(chain.slice(chain.findLastIndex(isPrompt)), keepFrom);
  if (said.length === 0) return "";
  const state = lastOfType(chain, "status")?.unfinished ? "Go on with whatever is left of it" : "It has been answered";
  return `The user's latest request, word for word. ${state}:\n${said.join("\n\n")}`;
}
