// Gets the conversation's next reply: brings the log up to date, asks, and repairs what the API rejects.

import { unlessAborted } from "../../base/time.js";
import { ModelError } from "../../model/failures.js";
import { isOtherVendors } from "../../model/models.js";
import type { Reply } from "../../model/types.js";
import { lastOfType } from "../../session/chain.js";
import { imagesToClear } from "../../session/images.js";
import type { Agent, Turn } from "../agent.js";
import { sentSchemas } from "../calls/tool-schema.js";
import type { Context } from "../context.js";
import { callModel } from "../model-call.js";
import { deliverPending, noteMode } from "../notes.js";
import { compactAfterOverflow, compactIfLikelyOverflow, compactIfNearlyFull } from "../window/compaction.js";
import { watchForTruncation } from "../window/truncation.js";

const REPAIRS = {
  thinking: {
    prefix: { reason: "the API rejected thinking", dropThinking: true },
    notice: "The API rejected earlier thinking, so it is no longer sent. The conversation itself is whole.",
  },
  image: {
    prefix: { reason: "the API rejected an image", dropImages: true },
    notice: "The API rejected an image, so the images so far were replaced by a note.",
  },
};

export async function nextReply(turn: Turn): Promise<Reply> {
  const { agent } = turn;
  await bringUpToDate(turn);
  if (await compactIfNearlyFull(turn)) await bringUpToDate(turn);

  const faults: string[] = [];
  for (;;) {
    try {
      const reply = await callModel(turn, "turn");
      watchForTruncation(agent);
      return reply;
    } catch (error) {
      if (!(error instanceof ModelError)) throw error;
      const { fault } = error;
      const earlierTries = faults.filter((earlier) => earlier === fault).length;
      faults.push(fault);
      if (fault === "overflow") await compactAfterOverflow(turn, error, earlierTries);
      // Not every server can require a call. The note still asks for one.
      else if (fault === "unexplained" && turn.requiresCall) turn.requiresCall = false;
      else if (fault === "unexplained" && earlierTries === 0) await compactIfLikelyOverflow(turn, error);
      else if ((fault === "thinking" || fault === "image") && earlierTries === 0) {
        await recordPrefix(agent, REPAIRS[fault].prefix);
        turn.context.notify(REPAIRS[fault].notice, "warning");
      } else throw error;
      await bringUpToDate(turn);
    }
  }
}

/** Appends all that the request must carry beyond the history: a new prefix, notes, and what the user typed meanwhile. */
async function bringUpToDate({ agent, context, signal }: Turn): Promise<void> {
  await unlessAborted(recordPrefix(agent), signal);
  clearOldImages(agent, context);
  noteMode(context);
  deliverPending(agent);
}

/** Records the system prompt and the tools when they have changed, or when a `repair` starts afresh. */
async function recordPrefix(agent: Agent, repair?: { reason: string }): Promise<void> {
  const { session, model } = agent;
  const schemas = sentSchemas(await agent.tools());
  // The log holds them masked, so that is the form to compare.
  const { system, tools } = agent.workspace.secrets.hide({ system: agent.systemPrompt, tools: schemas });
  const endpoint = model.baseUrl;
  const api = model.api === "messages" ? undefined : model.api;
  const otherModel = isOtherVendors(model) ? model.id : undefined;
  let reason = repair?.reason;
  const last = lastOfType(session.chain(), "prefix");
  if (!last) reason ??= "the session started";
  else if (last.endpoint !== endpoint || last.api !== api) reason ??= "the endpoint changed";
  else if (last.otherModel !== otherModel) reason ??= "the model changed";
  else if (last.system !== system) reason ??= "the system prompt changed";
  else if (JSON.stringify(last.tools) !== JSON.stringify(tools)) reason ??= "the tools changed";
  if (reason) session.append({ type: "prefix", reason, system, tools, endpoint, api, otherModel, ...repair });
}

/** Clearing images changes earlier messages, as a new prefix does, so it is recorded as one. */
function clearOldImages({ session }: Agent, { notify }: Context): void {
  const clearedImages = imagesToClear(session.chain(), session.persist);
  const last = clearedImages.length > 0 && lastOfType(session.chain(), "prefix");
  if (!last) return;
  const { id, parent, time, dropImages, dropThinking, ...prefix } = last;
  session.append({ ...prefix, reason: "old images were cleared", clearedImages });
  notify("Older images were cleared from the conversation, to stay within the API's limits.");
}
