// The changed requests that are tried after a refusal. Trying costs nothing until one is accepted, and that reply is used.

import { sha256 } from "../base/hash.js";
import { describeAdjustments, keepAdjustments } from "../model/adjustments.js";
import { loadWire } from "../model/client/client.js";
import { wasAnswered } from "../model/client/reply.js";
import { isRefusal, type ModelError } from "../model/failures.js";
import { defaultCap, lowerCaps, replyCap } from "../model/limits.js";
import type { Adjustments, Reply } from "../model/types.js";
import { ofType } from "../session/chain.js";
import { imagesOf } from "../session/images.js";
import type { Cuts, LogRecord, RequestEntry } from "../session/records.js";
import { modelRequest } from "../session/request.js";
import { contextTokens } from "../session/size.js";
import type { Agent, Turn } from "./agent.js";

/** An adjustment holds for later requests to the model. A cut takes something out of this conversation. */
export type Change = Adjustments & Omit<Cuts, "compactions">;

/** The reply to the first set of changes that the endpoint accepts. Sets that give the same body are tried once. */
export async function runExperiments(
  turn: Turn,
  refusal: ModelError,
  draft: (change: Change) => RequestEntry,
  send: (entry: RequestEntry) => Promise<Reply>,
): Promise<Reply> {
  const { model, session } = turn.agent;
  const { encode } = await loadWire(model.api);
  const chain = [...session.chain()];
  const { purpose, own, cuts } = draft({});
  const bodyWith = (changes: Change[]): string =>
    sha256(JSON.stringify(encode(modelRequest(draft(merge(changes)), chain))));
  // One refusal may be chance, and would then seem to be cured by the first change, so the first set is empty. But
  // an overflow names its cause, and the client has already repeated a request that met a server's fault.
  const isCertain = refusal.fault === "overflow" || (refusal.status ?? 400) >= 500;
  const refused = new Set(isCertain ? [bodyWith([])] : []);

  for (const changes of [[], ...listExperiments(turn.agent, refusal, purpose === "summary" || Boolean(cuts))]) {
    const body = bodyWith(changes);
    if (refused.has(body)) continue;
    const bodyWithout = (change: Change): string => bodyWith(changes.filter((each) => each !== change));
    const made = changes.filter((change) => bodyWithout(change) !== body);
    // Only a change without which the request was refused is proven. If others are needed, the next request shows it.
    const proven = made.filter((change) => refused.has(bodyWithout(change)));
    try {
      const reply = await send(draft(merge(changes)));
      if (changes.length === 0 || !wasAnswered(reply)) return reply;
      keepAdjustments(model, merge(proven));
      const text = `${model.name} refused the request, and took it with ${describeChange(merge(made))}.`;
      if (own) turn.context.notify(text);
      else turn.afterReply.push(() => turn.context.notify(text));
      return reply;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      refused.add(body);
    }
  }
  throw refusal;
}

/**
 * The sets of changes to try, in order: each change alone, then more and more of them together, for an endpoint that
 * has several objections. A `brief` list is for a request that is itself an attempt at a shorter history.
 */
function listExperiments(agent: Agent, refusal: ModelError, brief: boolean): Change[][] {
  const { model, session, settings } = agent;
  const { fault, numbers, contextWindow } = refusal;
  if (fault === "overflow") {
    // Only a server that counts the cap against the window quotes it.
    const blamesCap = contextWindow && numbers.includes(replyCap(model));
    return blamesCap ? [[{ contextWindow, maxTokens: defaultCap(contextWindow, true) }]] : [];
  }

  const caps = lowerCaps(model, numbers, contextTokens(session.chain())).map((maxTokens) => ({ maxTokens }));
  const refusedEfforts = [...(model.adjustments?.refusedEfforts ?? []), settings.effort ?? "high"];
  const roles: Change = { alternateRoles: true };
  const parameters: Change[] = [
    roles,
    { noRequiredCall: true },
    { refusedEfforts },
    { refusedEfforts: [...refusedEfforts, "high"] },
    { noThinking: true },
    ...(brief ? caps.slice(0, 1) : caps),
  ];
  const images: Change = isTextOnly(agent) ? { noImages: true } : { dropImages: true };
  const thinking: Change = { dropThinking: true };
  // The other name of the cap can itself be refused, so each combination is tried without it and with it.
  const rename: Change = { otherCapName: !model.adjustments?.otherCapName };
  if (brief) {
    return [[thinking], [rename], [...parameters, images], [rename, ...parameters, images]];
  }

  // In Chat an image follows its result as a user's message, so a rule about roles could pass for one about images.
  const alone = [roles, thinking, images, ...parameters, rename].map((change) => [change]);
  const together = [...parameters, images, thinking].map((_, last, all) => all.slice(0, last + 1));
  return [...alone, ...together, ...together.map((changes) => [rename, ...changes])];
}

/** One image may be at fault by itself. So it takes a second, different one, and none that the model has accepted. */
function isTextOnly({ model, session }: Agent): boolean {
  const chain = session.chain();
  const dropped = ofType(chain, "prefix").findLast(({ dropImages }) => dropImages);
  if (model.claude || !dropped) return false;
  const dataIn = (records: readonly LogRecord[]): string[] =>
    records.flatMap(imagesOf).map(({ source }) => source.data);
  const earlier = new Set(dataIn(chain.filter(({ id }) => id < dropped.id)));
  // A session that is not saved empties the images that it drops, so there none can be told from an earlier one.
  if (earlier.has("") || dataIn(chain).every((data) => earlier.has(data))) return false;
  const answered = new Set(ofType(chain, "reply").map(({ request }) => request));
  let holdsImage = false;
  for (const record of chain) {
    if (imagesOf(record).length > 0) holdsImage = true;
    if (record.type === "prefix" && record.dropImages) holdsImage = false;
    if (record.type !== "request" || !answered.has(record.id)) continue;
    const { own, cuts, dialect, params } = record;
    const sentImage = holdsImage && !own && !cuts?.dropImages && !dialect.noImages;
    if (sentImage && params.model === model.id) return false;
  }
  return true;
}

function merge(changes: Change[]): Change {
  return Object.assign({}, ...changes);
}

function describeChange(change: Change): string {
  const images = change.dropImages ? ["a note in place of each image so far"] : [];
  const thinking = change.dropThinking ? ["its earlier thinking left out"] : [];
  return [...describeAdjustments(change), ...images, ...thinking].join(", ");
}
