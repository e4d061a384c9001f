// The one way a request is made: checked against the budget, logged, sent, and paid for.

import { messageOf } from "../base/errors.js";
import { monotonicMs } from "../base/time.js";
import { requestReply } from "../model/client/client.js";
import { VOID_STOPS } from "../model/client/reply.js";
import { spendOf } from "../model/models.js";
import { dialectOf, requestParams } from "../model/params.js";
import type { ModelEvent, Prompt, Reply } from "../model/types.js";
import type { LogRecord } from "../session/records.js";
import { modelRequest } from "../session/request.js";
import { formatDollars } from "../session/spend.js";
import { type Agent, Turn } from "./agent.js";
import { TurnStop } from "./events.js";
import { retryWithNewKeyOrCap } from "./ready-model.js";

export function callModel(turn: Turn, purpose: LogRecord<"request">["purpose"], own?: Prompt): Promise<Reply> {
  return retryWithNewKeyOrCap(turn, () => callOnce(turn, purpose, own));
}

/** One request beside the conversation, for a tool that the API runs. */
export function askAside(agent: Agent, prompt: Prompt, signal: AbortSignal): Promise<Reply> {
  return callModel(new Turn(agent, signal), "search", prompt);
}

async function callOnce(turn: Turn, purpose: LogRecord<"request">["purpose"], own?: Prompt): Promise<Reply> {
  const { agent, signal } = turn;
  const { session, model, settings } = agent;
  const { env, names } = agent.workspace;
  signal.throwIfAborted();
  const stop = budgetStop(agent);
  if (stop) throw stop;

  const { effort, thinking, idleTimeoutMs } = settings;
  const params = requestParams(model, { effort, thinking, requireCall: purpose === "turn" && turn.requiresCall });
  const dialect = dialectOf(model, session.id);
  const request = session.append({ type: "request", params, dialect, purpose, own });
  // A key in `extraBody` is masked in the log, but is meant for the endpoint.
  const asked = modelRequest({ ...request, dialect }, session.chain());
  agent.emit({ type: "request_started", purpose });
  const startedAt = monotonicMs();
  let reply: Reply;
  try {
    const onEvent = (event: ModelEvent): void => {
      if (purpose === "turn" || event.type === "retry") agent.emit(event);
    };
    // An interrupt is no failure: it gives a reply with the text so far, which is logged and paid for like any other.
    reply = await requestReply({ ...asked, model, env, names, signal, idleTimeoutMs, onEvent });
  } catch (error) {
    session.append({ type: "failure", request: request.id, message: messageOf(error) });
    throw error;
  } finally {
    turn.apiDurationMs += Math.round(monotonicMs() - startedAt);
  }

  const isVoid = VOID_STOPS.includes(reply.stopReason);
  const spend = spendOf(model, reply);
  const { content, stopReason } = reply;
  const aside = purpose !== "turn" || isVoid || undefined;
  session.append({ type: "reply", request: request.id, content, stopReason, aside, ...spend });
  agent.budget.spentUsd += spend.costUsd ?? 0;
  agent.startedBy?.parent.session.append({ type: "spend", sessionId: session.id, ...spend });
  return reply;
}

export function budgetStop({
  budget: { limitUsd, spentUsd },
  model,
  workspace: { names },
}: Agent): TurnStop | undefined {
  if (limitUsd === undefined) return undefined;
  if (!model.prices) {
    const advice = `Give it "prices" under "models" in your settings, or drop ${names.maxBudgetUsd}.`;
    return new TurnStop("error", `The price of ${model.name} is unknown, so the budget cannot be kept. ${advice}`);
  }
  if (spentUsd < limitUsd) return undefined;
  const advice = `Resume with a higher ${names.maxBudgetUsd} to go on.`;
  return new TurnStop(
    "budget",
    `Reached the budget of $${limitUsd}: this run has cost ${formatDollars(spentUsd)}. ${advice}`,
  );
}
