// A turn, from the arrival of a prompt to its receipt. It prints nothing; front ends listen to its events.

import { UserError } from "../../base/errors.js";
import { count, oneLine } from "../../base/text.js";
import { monotonicMs } from "../../base/time.js";
import { fitImages } from "../../images/fit.js";
import { CUT_STOPS } from "../../model/client/reply.js";
import { textOf } from "../../model/content.js";
import { ModelError } from "../../model/failures.js";
import { describeCap, raiseCap } from "../../model/limits.js";
import type { InputBlock, Reply } from "../../model/types.js";
import { lastOfType, ofType } from "../../session/chain.js";
import { totalSpend } from "../../session/spend.js";
import type { Agent, Turn } from "../agent.js";
import { answerCalls, callsOf, withRealCalls } from "../calls/tool-call.js";
import { compactAfterCutReply } from "../compaction.js";
import { type Outcome, type TurnResult, TurnStop } from "../events.js";
import { callEach, type StepWatcher, WRAP_UP_MS } from "../extension.js";
import { budgetStop } from "../model-call.js";
import { appendOpening, appendUser, deliverNotes } from "../notes.js";
import { readyModel } from "../ready-model.js";
import { watchForTruncation } from "../truncation.js";
import { nextReply } from "./request.js";

/** The stop reasons of a reply that the model ended by itself. */
const FINISHED = ["end_turn", "stop_sequence", "tool_use"];
const MAX_CONTINUATIONS = 3;
const MAX_RESUMES = 8;
export const STOPPED_NOTE = "The user stopped your last turn before it was done.";
const CUT_NOTE =
  "Your reply was cut off at the output limit, and none of its tool calls was run. Go on from where it stopped, " +
  "in smaller parts: write a long file as a short Write followed by several Edits.";

/** The whole life of a turn. Whatever goes wrong is in the result, and the session can go on. */
export async function runTurn(turn: Turn, request: string | InputBlock[]): Promise<TurnResult> {
  const { agent, context } = turn;
  const { session } = agent;
  const prompt: InputBlock[] = typeof request === "string" ? [{ type: "text", text: request }] : request;
  const startedAt = monotonicMs();
  const firstRecord = session.records.length;
  /** Set once the prompt is in the log. */
  let headBeforePrompt: number | undefined;
  let failure: unknown;

  try {
    await readyModel(agent, turn.signal);
    await startSession(turn);
    await checkPrompt(turn, prompt);
    const { fitted, remarks } = await fitImages(prompt, turn.signal);
    if (remarks.length > 0) context.notify(remarks.join(" "));
    headBeforePrompt = session.head;
    appendUser(session, "prompt", fitted);
    // A status is a record too. If the process dies now, the list of sessions shows this turn as cut short.
    const { name: model, origin } = agent.model;
    session.setStatus({ unfinished: true, untilPassed: undefined, cwd: context.cwd, model, origin });
    await takeSteps(turn);
  } catch (error) {
    failure = error;
    if (headBeforePrompt !== undefined && wouldFailEveryRequest(turn, error)) {
      session.moveHead(headBeforePrompt);
    }
  }

  const result: TurnResult = {
    ...turn.result(failure),
    ...totalSpend(session.records.slice(firstRecord)),
    durationMs: Math.round(monotonicMs() - startedAt),
  };
  const wasRecorded = headBeforePrompt !== undefined;
  if (wasRecorded && result.stop === "interrupted") context.note(STOPPED_NOTE);
  // The receipt is the extensions' lines on what the turn did, such as the changed files. It is shown, not logged.
  const receipt = await callEach(
    agent.sessionExtensions,
    context,
    (extension) => extension.onTurnEnd?.(result, context),
    WRAP_UP_MS,
  );
  const whole = { ...result, receipt: receipt.flat(), ...reportsOf(agent) };
  if (wasRecorded) {
    const { stop, until } = whole;
    session.setStatus({ unfinished: stop !== "done", untilPassed: until?.runs ? until.passed : undefined });
    session.sync();
  }
  return whole;
}

/** The fields of the turn's result that extensions give. */
function reportsOf({ sessionExtensions }: Agent): Partial<TurnResult> {
  return Object.assign({}, ...sessionExtensions.map((extension) => extension.reportTurn?.()));
}

/** Before a session's first turn, tells the extensions. In a new session their texts open the first message. */
async function startSession({ agent, context, signal }: Turn): Promise<void> {
  const { session, sessionSource } = agent;
  if (!sessionSource) return;
  const isNew = ofType(session.chain(), "user").length === 0;
  const source = isNew && sessionSource !== "clear" ? "startup" : sessionSource;
  const texts = await callEach(agent.extensions, context, (extension) => extension.onSessionStart?.(source, context));
  signal.throwIfAborted();
  agent.sessionSource = undefined;
  if (isNew) appendOpening(session, texts.map(String));
  else texts.forEach(context.note);
}

/** Lets the extensions refuse the prompt. Notes from before it go ahead of it; those that it causes follow it. */
async function checkPrompt({ agent, context }: Turn, prompt: InputBlock[]): Promise<void> {
  const text = textOf(prompt);
  const isOnlyText = prompt.every((block) => block.type === "text");
  if (isOnlyText && !text.trim()) {
    throw new UserError("The prompt is empty. Say what to do.");
  }
  await requireSandbox(agent);
  deliverNotes(agent);
  const [refusal] = await callEach(agent.sessionExtensions, context, (each) => each.onPrompt?.(text, context));
  if (!refusal) return;
  agent.pending.notes.length = 0;
  throw new TurnStop("blocked", refusal.block);
}

/** With nobody to ask, an `auto` run without a sandbox would have every command denied. Better to say so at once. */
async function requireSandbox(agent: Agent): Promise<void> {
  const { policy, shell, names } = agent.workspace;
  if (agent.host.attended || agent.host.approve || !agent.catalogue.mayOffer("Bash")) return;
  if (policy.mode !== "auto" || policy.allowsSomeCommand() || (await shell.sandbox()).tier !== "none") {
    return;
  }
  throw new UserError(
    "No sandbox works here, so no command could run. Install bubblewrap (`minicoder doctor` has the fix), " +
      `or pass ${names.sandbox} to run commands unconfined.`,
  );
}

/** The loop: ask the model, answer its calls, and repeat until it has no more. */
async function takeSteps(turn: Turn): Promise<void> {
  const { agent, context, signal } = turn;
  const watchers = agent.extensions.flatMap((extension) => extension.watchSteps?.(context) ?? []);
  let continuations = 0;
  let resumes = 0;

  while (turn.steps < agent.settings.maxSteps) {
    const reply = withRealCalls(await nextReply(turn), await agent.tools());
    turn.steps++;
    turn.requiresCall = false;
    turn.text = (continuations > 0 ? turn.text : "") + textOf(reply.content);
    agent.emit({ type: "reply", model: agent.model.id, reply });
    watchForTruncation(turn);
    for (const tell of turn.afterReply.splice(0)) await tell();
    // A reply that an interrupt cut holds the text so far and no calls. Those of a whole one are answered as skipped.
    if (signal.aborted) await answerCalls(turn, reply);
    signal.throwIfAborted();

    if (!FINISHED.includes(reply.stopReason)) {
      await answerCalls(turn, reply, `Not run: the reply was cut off (${reply.stopReason}).`);
      continuations++;
      await prepareToContinue(turn, reply, continuations);
      continue;
    }
    continuations = 0;

    if (callsOf(reply).length > 0) {
      const overBudget = budgetStop(agent);
      const outcomes = await answerCalls(turn, reply, overBudget && "Not run: the budget was reached.");
      signal.throwIfAborted();
      if (overBudget) throw overBudget;
      if (outcomes.some(({ result }) => result.endsTurn)) return;
      await followAdvice(turn, watchers, outcomes);
      continue;
    }

    if (await followAdvice(turn, watchers, [])) continue;
    const event = { text: turn.text, resumed: resumes > 0 };
    const objections = await callEach(agent.extensions, context, (extension) => extension.onStop?.(event, context));
    signal.throwIfAborted();
    if (objections.length === 0) {
      if (turn.text.trim() || context.subagent || reportsOf(agent).until?.passed) return;
      throw new TurnStop("error", "The model ended its turn without an answer. Ask again, or try another model.");
    }
    resumes++;
    if (resumes > MAX_RESUMES) {
      const objection = oneLine(objections[0]?.resume ?? "", 200);
      throw new TurnStop("error", `The agent was sent back to work ${MAX_RESUMES} times, in vain: ${objection}`);
    }
    for (const { resume } of objections) context.note(resume);
  }
  // The flag is Claude Code's, where a step is called a turn.
  const limit = `${count(agent.settings.maxSteps, "turn")} (${agent.workspace.names.maxTurns})`;
  throw new TurnStop("max_turns", `Reached the limit of ${limit}. Raise it, or resume the session to go on.`);
}

/** Shows a step to the extensions that watch for a stuck model. True if one wants the model to reply once more. */
async function followAdvice(turn: Turn, watchers: StepWatcher[], outcomes: Outcome[]): Promise<boolean> {
  const { agent, text, steps } = turn;
  const { model, session, settings } = agent;
  const isLast = steps >= settings.maxSteps;
  const step = { text, outcomes, isLast, model, session, tools: await agent.tools() };
  const advice = watchers.map((watch) => watch(step)).find(Boolean);
  if (!advice) return false;
  if ("error" in advice) throw new TurnStop("error", advice.error);
  turn.requiresCall = advice.retry === "with a call";
  return true;
}

/** For a reply that did not end by itself: makes the next request fit to go on, or ends the turn with the reason. */
async function prepareToContinue(turn: Turn, { stopReason, explanation }: Reply, times: number): Promise<void> {
  if (stopReason === "refusal") {
    const why = explanation ? ` (${explanation})` : "";
    const undo = turn.steps > 1 ? "/undo takes the turn back. " : "";
    const advice = `${undo}Rephrase the request, or try another model with /model.`;
    throw new TurnStop("error", `The model refused this request${why}. ${advice}`);
  }
  if (stopReason !== "pause_turn" && !CUT_STOPS.includes(stopReason)) {
    const message = `The model stopped early (${stopReason}), and nothing in that reply was run. Ask again.`;
    throw new TurnStop("error", message);
  }
  const { model } = turn.agent;
  if (times > MAX_CONTINUATIONS) {
    const message = `The reply was cut off ${times} times in a row (${stopReason}). Ask for the work in smaller parts.`;
    throw new TurnStop("error", stopReason === "max_tokens" ? `${message} ${describeCap(model)}` : message);
  }
  if (stopReason === "pause_turn") return;
  turn.context.notify(`The reply was cut off (${stopReason}); asking the model to go on.`);
  turn.context.note(CUT_NOTE);
  if (stopReason === "max_tokens") return raiseCap(model);
  await compactAfterCutReply(turn);
}

/** A prompt that cannot fit, or that the model refuses outright, must leave the history. */
function wouldFailEveryRequest({ agent, steps }: Turn, error: unknown): boolean {
  if (steps === 0) {
    return error instanceof ModelError && (error.fault === "overflow" || error.status === 413);
  }
  return steps === 1 && lastOfType(agent.session.chain(), "reply")?.stopReason === "refusal";
}
