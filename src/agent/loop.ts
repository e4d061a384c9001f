// The agent loop: ask, act, repeat. It prints nothing; front ends listen to its events.

import { messageOf, UserError } from "../base/errors.js";
import { count } from "../base/text.js";
import { ModelError } from "../model/errors.js";
import { CUT_STOPS } from "../model/reply.js";
import type { InputBlock, Reply } from "../model/types.js";
import { lastOfType, textOf } from "../session/chain.js";
import { totalSpend } from "../session/spend.js";
import { answerCalls, callsOf } from "./answer-calls.js";
import { fire } from "./callbacks.js";
import { relieveOverflow } from "./compaction.js";
import type { TurnResult } from "./events.js";
import { budgetStop } from "./model-call.js";
import { nextReply } from "./next-reply.js";
import { appendUser } from "./notes.js";
import { type Turn, TurnStop } from "./turn.js";

const FINISHED = ["end_turn", "stop_sequence", "tool_use"];
const MAX_CONTINUATIONS = 3;
const MAX_RESUMES = 8;
const CUT_NOTE =
  "Your reply was cut off at the output limit, and none of its tool calls was run. Go on from where it stopped, " +
  "in smaller parts: write a long file as a short Write followed by several Edits.";

/** Never rejects: whatever goes wrong is in the result, and the session can go on. */
export async function runTurn(turn: Turn, prompt: InputBlock[]): Promise<TurnResult> {
  const { conversation } = turn;
  const { session } = conversation;
  const [startedAt, firstRecord, headBefore] = [Date.now(), session.records.length, session.head];
  let failure: unknown;
  try {
    appendUser(conversation, "prompt", prompt);
    session.setStatus({ unfinished: true, cwd: turn.context.cwd, model: conversation.model.name });
    await takeSteps(turn);
  } catch (error) {
    failure = error;
    // A prompt that cannot fit, or that is refused outright, would fail every later request too.
    const cannotFit = error instanceof ModelError && error.fault === "overflow" && turn.steps === 0;
    const isRefused = turn.steps === 1 && lastOfType(session.chain(), "reply")?.stopReason === "refusal";
    if (cannotFit || isRefused) session.moveHead(headBefore);
  }
  return {
    ...resultOf(turn, failure),
    ...totalSpend(session.records.slice(firstRecord)),
    durationMs: Date.now() - startedAt,
  };
}

async function takeSteps(turn: Turn): Promise<void> {
  const { conversation, context, signal } = turn;
  let [continuations, resumes] = [0, 0];
  while (turn.steps < conversation.maxSteps) {
    const reply = await nextReply(turn);
    turn.steps++;
    turn.text = (continuations > 0 ? turn.text : "") + textOf(reply.content);
    conversation.emit({ type: "reply", model: conversation.model.id, reply });
    signal.throwIfAborted();

    if (!FINISHED.includes(reply.stopReason)) {
      await answerCalls(turn, reply, `Not run: the reply was cut off (${reply.stopReason}).`);
      await prepareToContinue(turn, reply, ++continuations);
      continue;
    }
    continuations = 0;

    if (callsOf(reply).length > 0) {
      const overBudget = budgetStop(conversation);
      const results = await answerCalls(turn, reply, overBudget && "Not run: the budget was reached.");
      signal.throwIfAborted();
      if (overBudget) throw overBudget;
      if (results.some((result) => result.endsTurn)) return;
      continue;
    }

    const event = { text: turn.text, resumed: resumes > 0 };
    const objections = await fire(conversation.extensions, context, (extension) => extension.onStop?.(event, context));
    if (objections.length === 0) {
      if (!turn.text.trim() && !context.subagent) context.notify("The model ended its turn without an answer.");
      return;
    }
    if (++resumes > MAX_RESUMES) {
      return context.notify(
        `A Stop hook sent the agent back to work ${MAX_RESUMES} times; the turn ends here.`,
        "warning",
      );
    }
    for (const { resume } of objections) context.note(resume);
  }
  const limit = count(conversation.maxSteps, "turn");
  throw new TurnStop(
    "max_turns",
    `Reached the limit of ${limit} (${conversation.names.maxTurns}). Raise it, or resume the session to go on.`,
  );
}

/** For a reply that did not end by itself: makes the next request fit to go on, or ends the turn with the reason. */
async function prepareToContinue(turn: Turn, { stopReason, explanation }: Reply, times: number): Promise<void> {
  if (stopReason === "refusal") {
    const advice = `${turn.steps > 1 ? "/undo takes the turn back. " : ""}Rephrase the request, or try another model with /model.`;
    throw new TurnStop("error", `The model refused this request${explanation ? ` (${explanation})` : ""}. ${advice}`);
  }
  if (stopReason !== "pause_turn" && !CUT_STOPS.includes(stopReason)) {
    throw new TurnStop(
      "error",
      `The model stopped early (${stopReason}), and nothing in that reply was run. Ask again.`,
    );
  }
  if (times > MAX_CONTINUATIONS) {
    throw new TurnStop(
      "error",
      `The reply was cut off ${times} times in a row (${stopReason}). Ask for the work in smaller parts.`,
    );
  }
  if (stopReason === "pause_turn") return;
  turn.context.notify(`The reply was cut off (${stopReason}); asking the model to go on.`);
  turn.context.note(CUT_NOTE);
  if (stopReason === "max_tokens") return;
  await relieveOverflow(
    turn,
    new ModelError("The reply ran into the end of the context window.", "overflow"),
    times - 1,
  );
}

/** The result of a turn that ended with `failure`, or without one. */
export function resultOf(turn: Turn, failure: unknown): TurnResult {
  const { text, steps, apiDurationMs, denials, signal } = turn;
  const result = { text, steps, apiDurationMs, denials, ...totalSpend([]), durationMs: 0, receipt: [] };
  const cause: unknown = signal.aborted ? signal.reason : failure;
  if (cause instanceof TurnStop) return { stop: cause.stop, error: cause.message, ...result };
  if (signal.aborted) return { stop: "interrupted", error: "Interrupted.", ...result };
  if (cause === undefined) return { stop: "done", ...result };
  if (cause instanceof ModelError)
    return { stop: "error", error: cause.message, apiFailure: { status: cause.status }, ...result };
  const advice = cause instanceof UserError ? "" : " (an unexpected error; the session is saved, so you can try again)";
  return { stop: "error", error: messageOf(cause) + advice, ...result };
}
