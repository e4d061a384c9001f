// The one way a request is made: checked against the budget, logged, sent, changed if it is refused, and paid for.

import { messageOf } from "../base/errors.js";
import { monotonicMs } from "../base/time.js";
import { requestReply } from "../model/client/client.js";
import { VOID_STOPS, wasAnswered } from "../model/client/reply.js";
import { isRefusal, ModelError } from "../model/failures.js";
import { spendOf } from "../model/models.js";
import { dialectOf, requestParams } from "../model/params.js";
import { fetchKey } from "../model/prepare.js";
import type { ModelEvent, ModelRequest, Reply } from "../model/types.js";
import { entriesFor } from "../session/omissions.js";
import type { Cuts, RequestEntry } from "../session/records.js";
import { modelRequest } from "../session/request.js";
import { formatDollars } from "../session/spend.js";
import type { Agent, Turn } from "./agent.js";
import { TurnStop } from "./events.js";
import { type Change, runExperiments } from "./experiments.js";
import { readyModel } from "./ready-model.js";
import { refuseIfCut } from "./truncation.js";

/** A summary or a search brings its `own` prompt. `compactions` are on trial, and last only if the model answers. */
type Wanted = Pick<RequestEntry, "purpose" | "own"> & Pick<Cuts, "compactions">;

export async function callModel(turn: Turn, wanted: Wanted): Promise<Reply> {
  await readyModel(turn.agent, turn.signal);
  const draft = (change: Change): RequestEntry => draftRequest(turn, wanted, change);
  try {
    return await send(turn, draft({}), false);
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return runExperiments(turn, error, draft, (entry) => send(turn, entry, true));
  }
}

function draftRequest(turn: Turn, { purpose, own, compactions }: Wanted, change: Change): RequestEntry {
  const { agent } = turn;
  const { effort, thinking } = agent.settings;
  const { dropThinking, dropImages, ...adjustments } = change;
  const model = { ...agent.model, adjustments: { ...agent.model.adjustments, ...adjustments } };
  const requireCall = purpose === "turn" && turn.requiresCall;
  const params = requestParams(model, { effort, thinking, requireCall });
  const hasCuts = !own && (dropThinking || dropImages || compactions);
  const cuts = hasCuts ? { dropThinking, dropImages, compactions } : undefined;
  return { type: "request", params, dialect: dialectOf(model, agent.session.id), purpose, own, cuts };
}

async function send(turn: Turn, entry: RequestEntry, isExperiment: boolean): Promise<Reply> {
  const { agent, signal } = turn;
  const { session, model } = agent;
  const { purpose, dialect } = entry;
  signal.throwIfAborted();
  const stop = budgetStop(agent);
  if (stop) throw stop;

  const request = session.append(entry);
  // A key in `extraBody` is masked in the log, but is meant for the endpoint.
  const asked = modelRequest({ ...request, dialect }, session.chain());
  agent.emit({ type: "request_started", purpose });
  const startedAt = monotonicMs();
  let reply: Reply;
  try {
    reply = await askEndpoint(turn, asked, isExperiment);
  } catch (error) {
    // An endpoint's error may quote a header that holds a secret.
    if (error instanceof ModelError) {
      error.message = agent.workspace.secrets.hide(error.message);
    }
    session.append({ type: "failure", request: request.id, message: messageOf(error) });
    throw error;
  } finally {
    turn.apiDurationMs += Math.round(monotonicMs() - startedAt);
  }

  if (wasAnswered(reply)) {
    for (const cut of entriesFor(session.chain(), request.cuts)) session.append(cut);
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

/** An interrupt is no failure: it gives a reply with the text so far, which is logged and paid for like any other. */
function askEndpoint({ agent, signal }: Turn, asked: ModelRequest, isExperiment: boolean): Promise<Reply> {
  const { model, workspace } = agent;
  const { env, names } = workspace;
  const { idleTimeoutMs } = agent.settings;
  refuseIfCut(model, asked.prompt);
  const onEvent = (event: ModelEvent): void => {
    if (asked.isConversation || event.type === "retry") agent.emit(event);
  };
  const request = { ...asked, model, env, names, signal, idleTimeoutMs, isExperiment, onEvent };
  return requestReply(request).catch(async (error: unknown) => {
    if (!(error instanceof ModelError && error.status === 401 && model.keyCommand)) {
      throw error;
    }
    // A key from `apiKeyHelper` may have expired, so the helper is asked once more.
    await fetchKey(model, workspace, signal);
    return requestReply(request);
  });
}

export function budgetStop({ budget, model, workspace }: Agent): TurnStop | undefined {
  const { limitUsd, spentUsd } = budget;
  const flag = workspace.names.maxBudgetUsd;
  if (limitUsd === undefined) return undefined;
  if (!model.prices) {
    const advice = `Give it "prices" under "models" in your settings, or drop ${flag}.`;
    return new TurnStop("error", `The price of ${model.name} is unknown, so the budget cannot be kept. ${advice}`);
  }
  if (spentUsd < limitUsd) return undefined;
  const spent = `Reached the budget of $${limitUsd}: this run has cost ${formatDollars(spentUsd)}.`;
  return new TurnStop("budget", `${spent} Resume with a higher ${flag} to go on.`);
}
