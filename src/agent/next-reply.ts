// Gets the conversation's next reply: brings the log up to date, asks, and repairs what the API rejects.
import { ModelError } from "../model/errors.js";
import type { Reply } from "../model/types.js";
import { lastOfType } from "../session/chain.js";
import { withGrace } from "./callbacks.js";
import { relieveOverflow, relievePressure } from "./compaction.js";
import { callModel } from "./model-call.js";
import { appendUser, deliverNotes, noteMode } from "./notes.js";
import { toolSchema } from "./tool-schema.js";
import { watchForTruncation } from "./truncation.js";
import type { Conversation, Turn } from "./turn.js";

const REPAIRS = {
  thinking: "The API rejected earlier thinking, so it is no longer sent. The conversation itself is whole.",
  image: "The API rejected an image, so the images so far were replaced by a note.",
};

export async function nextReply(turn: Turn): Promise<Reply> {
  const { conversation } = turn;
  await bringUpToDate(turn);
  if (await relievePressure(turn)) await bringUpToDate(turn);

  const faults: string[] = [];
  for (;;) {
    try {
      const reply = await callModel(turn, "turn");
      watchForTruncation(conversation);
      return reply;
    } catch (error) {
      if (!(error instanceof ModelError)) throw error;
      const { fault } = error;
      const attempt = faults.filter((earlier) => earlier === fault).length;
      faults.push(fault);
      if (fault === "overflow") await relieveOverflow(turn, error, attempt);
      else if ((fault === "thinking" || fault === "image") && attempt === 0) {
        await recordPrefix(
          conversation,
          `the API rejected ${fault === "image" ? "an image" : "thinking"}`,
          fault === "image",
        );
        turn.context.notify(REPAIRS[fault], "warning");
      } else throw error;
      await bringUpToDate(turn);
    }
  }
}

async function bringUpToDate({ conversation, context, signal }: Turn): Promise<void> {
  await withGrace(recordPrefix(conversation), signal, 0);
  noteMode(context);
  deliverNotes(conversation);
  for (const text of conversation.steering.splice(0)) {
    appendUser(conversation, "steer", [{ type: "text", text }]);
    conversation.emit({ type: "steered", text });
  }
}

/** Appends a prefix record when the one in force no longer holds, or when there is a `reason` to start afresh. */
async function recordPrefix(conversation: Conversation, reason?: string, dropImages?: boolean): Promise<void> {
  const { session, model, systemPrompt: system } = conversation;
  const tools = (await conversation.tools()).map((tool) => toolSchema(tool, model));
  const endpoint = model.baseUrl;
  const last = lastOfType(session.chain(), "prefix");
  if (!last) reason ??= "the session started";
  else if (last.endpoint !== endpoint) reason ??= "the endpoint changed";
  else if (last.system !== system) reason ??= "the system prompt changed";
  else if (JSON.stringify(last.tools) !== JSON.stringify(tools)) reason ??= "the tools changed";
  if (reason) session.append({ type: "prefix", reason, system, tools, endpoint, dropImages: dropImages || undefined });
}
