// The changed requests that are tried after a refusal. Trying costs nothing until one is accepted, and that reply is used.

import { describeAdjustments } from "../model/adjustments.js";
import type { ModelError } from "../model/failures.js";
import { defaultCap, lowerCaps, replyCap } from "../model/limits.js";
import type { Adjustments } from "../model/types.js";
import { ofType } from "../session/chain.js";
import { imagesOf } from "../session/images.js";
import type { Cuts, LogRecord } from "../session/records.js";
import { contextTokens } from "../session/size.js";
import type { Agent } from "./agent.js";

/** An adjustment holds for later requests to the model. A cut takes something out of this conversation. */
export type Change = Adjustments & Cuts;

/**
 * The sets of changes to try, in order: each change alone, then more and more of them together, for an endpoint that
 * has several objections. A `brief` list is for a request that is itself an attempt at a shorter history.
 */
export function listExperiments(agent: Agent, refusal: ModelError, brief: boolean): Change[][] {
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
  const images: Change = takesImages(agent) ? { dropImages: true } : { noImages: true };
  const thinking: Change = { dropThinking: true };
  // The other name of the cap can itself be refused, so each combination is tried without it and with it.
  const rename: Change = { otherCapName: !model.adjustments?.otherCapName };
  if (brief) return [[thinking], [rename], [...parameters, images], [rename, ...parameters, images]];

  // In Chat an image follows its result as a user's message, so a rule about roles could pass for one about images.
  const alone = [roles, thinking, images, ...parameters, rename].map((change) => [change]);
  const together = [...parameters, images, thinking].map((_, last, all) => all.slice(0, last + 1));
  return [...alone, ...together, ...together.map((changes) => [rename, ...changes])];
}

/** If it does, a refusal is about some of the images so far, and says nothing about later ones. */
function takesImages({ model, session }: Agent): boolean {
  const chain = session.chain();
  const firstImage = chain.find((record) => imagesOf(record).length > 0)?.id ?? Infinity;
  const answered = new Set(ofType(chain, "reply").map(({ request }) => request));
  const carriedImage = ({ id, own, params, dialect }: LogRecord<"request">): boolean =>
    id > firstImage && answered.has(id) && !own && params.model === model.id && !dialect.noImages;
  return model.claude !== undefined || ofType(chain, "request").some(carriedImage);
}

export function mergeChanges(changes: Change[]): Change {
  return Object.assign({}, ...changes);
}

export function describeChange(change: Change): string {
  const images = change.dropImages ? ["a note in place of each image so far"] : [];
  const thinking = change.dropThinking ? ["its earlier thinking left out"] : [];
  return [...describeAdjustments(change), ...images, ...thinking].join(", ");
}
