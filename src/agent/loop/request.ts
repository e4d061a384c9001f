// Gets the conversation's next reply: brings the log up to date, asks, and shortens the history if it must.

import { unlessAborted } from "../../base/time.js";
import { isRefusal } from "../../model/failures.js";
import { isOtherVendors } from "../../model/models.js";
import type { Reply } from "../../model/types.js";
import { lastOfType } from "../../session/chain.js";
import { imagesToClear } from "../../session/images.js";
import { entriesFor } from "../../session/omissions.js";
import type { Agent, Turn } from "../agent.js";
import { sentSchemas } from "../calls/tool-schema.js";
import { askWithShorterHistory, compactIfNearlyFull } from "../compaction.js";
import { callModel } from "../model-call.js";
import { deliverPending, noteMode } from "../notes.js";
import { readyModel } from "../ready-model.js";

export async function nextReply(turn: Turn): Promise<Reply> {
  // A local server may know its window only now that a request has made it load the model.
  await readyModel(turn.agent, turn.signal);
  await bringUpToDate(turn);
  if (await compactIfNearlyFull(turn)) await bringUpToDate(turn);
  try {
    return await callModel(turn, { purpose: "turn" });
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return askWithShorterHistory(turn, error);
  }
}

/** Appends all that the request must carry beyond the history: a new prefix, notes, and what the user typed meanwhile. */
async function bringUpToDate({ agent, context, signal }: Turn): Promise<void> {
  await unlessAborted(recordPrefix(agent), signal);
  const { session } = agent;
  const clearedImages = imagesToClear(session.chain(), session.persist);
  if (clearedImages.length > 0) {
    for (const entry of entriesFor(session.chain(), { clearedImages })) {
      session.append(entry);
    }
    context.notify("Older images were cleared from the conversation, to stay within the API's limits.");
  }
  noteMode(context);
  deliverPending(agent);
}

/** Records the system prompt and the tools when they have changed. */
async function recordPrefix(agent: Agent): Promise<void> {
  const { session, model } = agent;
  const schemas = sentSchemas(await agent.tools());
  // The log holds them masked, so that is the form to compare.
  const { system, tools } = agent.workspace.secrets.hide({ system: agent.systemPrompt, tools: schemas });
  const endpoint = model.baseUrl;
  const api = model.api === "messages" ? undefined : model.api;
  const otherModel = isOtherVendors(model) ? model.id : undefined;
  let reason: string | undefined;
  const last = lastOfType(session.chain(), "prefix");
  if (!last) reason = "the session started";
  else if (last.endpoint !== endpoint || last.api !== api) reason = "the endpoint changed";
  else if (last.otherModel !== otherModel) reason = "the model changed";
  else if (last.system !== system) reason = "the system prompt changed";
  else if (JSON.stringify(last.tools) !== JSON.stringify(tools)) reason = "the tools changed";
  if (reason) {
    session.append({ type: "prefix", reason, system, tools, endpoint, api, otherModel });
  }
}
