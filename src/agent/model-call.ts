// The one way a request is made: checked against the budget, logged, sent, changed if it is refused, and paid for.

import { messageOf } from "../base/errors.js";
import { fingerprint } from "../base/hash.js";
import { withCommas } from "../base/text.js";
import { monotonicMs } from "../base/time.js";
import { keepAdjustments } from "../model/adjustments.js";
import { loadWire, requestReply } from "../model/client/client.js";
import { VOID_STOPS } from "../model/client/reply.js";
import { isRefusal, ModelError } from "../model/failures.js";
import { spendOf } from "../model/models.js";
import { dialectOf, requestParams } from "../model/params.js";
import { fetchKey } from "../model/prepare.js";
import type { Model, ModelEvent, Prompt, Reply } from "../model/types.js";
import type { Compaction, Entry, LogRecord } from "../session/records.js";
import { entriesFor, modelRequest } from "../session/request.js";
import { estimateTokens } from "../session/size.js";
import { formatDollars } from "../session/spend.js";
import { type Agent, Turn } from "./agent.js";
import { TurnStop } from "./events.js";
import { type Change, describeChange, listExperiments, mergeChanges } from "./experiments.js";
import { readyModel } from "./ready-model.js";

type RequestEntry = Extract<Entry, { type: "request" }>;

/** A summary or a search brings its `own` prompt. `compactions` are on trial, and last only if the model answers. */
export async function callModel(
  turn: Turn,
  purpose: LogRecord<"request">["purpose"],
  own?: Prompt,
  compactions?: Compaction[],
): Promise<Reply> {
  await readyModel(turn.agent, turn.signal);
  const draft = (changes: Change[]): RequestEntry =>
    draftRequest(turn, purpose, own, { compactions, ...mergeChanges(changes) });
  try {
    return await sendUnchanged(turn, draft([]));
  } catch (error) {
    if (!isRefusal(error)) throw error;
    const experiments = listExperiments(turn.agent, error, purpose === "summary" || compactions !== undefined);
    const reply = await runExperiments(turn, experiments, draft);
    if (!reply) throw error;
    return reply;
  }
}

/** One request beside the conversation, for a tool that the API runs. */
export function askAside(agent: Agent, prompt: Prompt, signal: AbortSignal): Promise<Reply> {
  return callModel(new Turn(agent, signal), "search", prompt);
}

/** False for a request that was interrupted before the model wrote anything, which proves nothing. */
export function wasAnswered({ stopReason, content }: Reply): boolean {
  return stopReason !== "interrupted" || content.length > 0;
}

/** One refusal may be chance, and would then seem to be cured by whichever change is tried first. */
async function sendUnchanged(turn: Turn, entry: RequestEntry): Promise<Reply> {
  try {
    return await sendWithValidKey(turn, entry);
  } catch (error) {
    // An overflow names its cause, and the client has already repeated a request that met a server's fault.
    if (!isRefusal(error) || error.fault === "overflow" || (error.status ?? 400) >= 500) throw error;
    return sendWithValidKey(turn, entry, true);
  }
}

/** The reply to the first set of changes that the endpoint accepts. Sets that give the same body are tried once. */
async function runExperiments(
  turn: Turn,
  experiments: Change[][],
  draft: (changes: Change[]) => RequestEntry,
): Promise<Reply | undefined> {
  const { model, session } = turn.agent;
  const { encode } = await loadWire(model.api);
  const chain = [...session.chain()];
  const bodyWith = (changes: Change[]): string =>
    fingerprint(Buffer.from(JSON.stringify(encode(modelRequest(draft(changes), chain)))));
  const refused = new Set([bodyWith([])]);
  for (const changes of experiments) {
    const body = bodyWith(changes);
    if (refused.has(body)) continue;
    const bodiesWithout = new Map(
      changes.map((change) => [change, bodyWith(changes.filter((each) => each !== change))]),
    );
    const made = changes.filter((change) => bodiesWithout.get(change) !== body);
    // Only a change without which the request was refused is proven. If others are needed, the next request shows it.
    const proven = changes.filter((change) => refused.has(bodiesWithout.get(change) ?? ""));
    try {
      const entry = draft(changes);
      const reply = await sendWithValidKey(turn, entry, true);
      if (!wasAnswered(reply)) return reply;
      keepAdjustments(model, mergeChanges(proven));
      const text = `${model.name} refused the request, and took it with ${describeChange(mergeChanges(made))}.`;
      if (entry.own) turn.context.notify(text);
      else turn.afterReply.push(() => turn.context.notify(text));
      return reply;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      refused.add(body);
    }
  }
  return undefined;
}

function draftRequest(
  turn: Turn,
  purpose: RequestEntry["purpose"],
  own: Prompt | undefined,
  change: Change,
): RequestEntry {
  const { agent } = turn;
  const { effort, thinking } = agent.settings;
  const { dropThinking, dropImages, compactions, ...adjustments } = change;
  const model = { ...agent.model, adjustments: { ...agent.model.adjustments, ...adjustments } };
  const params = requestParams(model, { effort, thinking, requireCall: purpose === "turn" && turn.requiresCall });
  const hasCuts = !own && (dropThinking || dropImages || compactions);
  const cuts = hasCuts ? { dropThinking, dropImages, compactions } : undefined;
  return { type: "request", params, dialect: dialectOf(model, agent.session.id), purpose, own, cuts };
}

/** A key from `apiKeyHelper` may have expired, so after a 401 the helper is asked once more. */
async function sendWithValidKey(turn: Turn, entry: RequestEntry, isExperiment = false): Promise<Reply> {
  const { model, workspace } = turn.agent;
  try {
    return await send(turn, entry, isExperiment);
  } catch (error) {
    if (!(error instanceof ModelError && error.status === 401 && model.keyCommand)) throw error;
    await fetchKey(model, workspace, turn.signal);
    return send(turn, entry, isExperiment);
  }
}

async function send(turn: Turn, entry: RequestEntry, isExperiment: boolean): Promise<Reply> {
  const { agent, signal } = turn;
  const { session, model, settings } = agent;
  const { env, names, secrets } = agent.workspace;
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
    refuseIfCut(model, asked.prompt);
    const onEvent = (event: ModelEvent): void => {
      if (purpose === "turn" || event.type === "retry") agent.emit(event);
    };
    const { idleTimeoutMs } = settings;
    // An interrupt is no failure: it gives a reply with the text so far, which is logged and paid for like any other.
    reply = await requestReply({ ...asked, model, env, names, signal, idleTimeoutMs, isExperiment, onEvent });
  } catch (error) {
    // An endpoint's error may quote a header that holds a secret.
    if (error instanceof ModelError) error.message = secrets.hide(error.message);
    session.append({ type: "failure", request: request.id, message: messageOf(error) });
    throw error;
  } finally {
    turn.apiDurationMs += Math.round(monotonicMs() - startedAt);
  }

  if (wasAnswered(reply)) for (const cut of entriesFor(session.chain(), request.cuts)) session.append(cut);
  const isVoid = VOID_STOPS.includes(reply.stopReason);
  const spend = spendOf(model, reply);
  const { content, stopReason } = reply;
  const aside = purpose !== "turn" || isVoid || undefined;
  session.append({ type: "reply", request: request.id, content, stopReason, aside, ...spend });
  agent.budget.spentUsd += spend.costUsd ?? 0;
  agent.startedBy?.parent.session.append({ type: "spend", sessionId: session.id, ...spend });
  return reply;
}

/** Ollama drops the start of a prompt that does not fit and reports nothing, so its refusal is made here. */
function refuseIfCut({ id, served }: Model, prompt: Prompt): void {
  if (served?.server !== "ollama") return;
  const tokens = estimateTokens(prompt);
  if (tokens <= served.window) return;
  const sizes = `about ${withCommas(tokens)} tokens, where OLLAMA_CONTEXT_LENGTH allows ${withCommas(served.window)}`;
  throw new ModelError(`The conversation is too long for ${id} (${sizes}).`, "overflow");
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
