// Log -> request. A pure function of the chain, so that resume, the cache, signatures and `inspect` all agree.

import type { Block, Message, ModelRequest, Prompt, ToolResultBlock } from "../model/types.js";
import { lastOfType } from "./chain.js";
import { type Sent, sentRecords, withCuts } from "./omissions.js";
import type { LogRecord, RequestEntry } from "./records.js";

const UNKNOWN_OUTCOME =
  "minicoder was interrupted before this call's result was saved, so its outcome is unknown. " +
  "Check what happened before you repeat it.";

/** What a wire encodes. `chain` leads up to the request. */
export function modelRequest({ params, dialect, own, cuts }: RequestEntry, chain: readonly LogRecord[]): ModelRequest {
  const prompt = own ?? buildPrompt(withCuts(chain, cuts), dialect.noImages);
  return { params, dialect, prompt, isConversation: !own };
}

export function buildPrompt(chain: readonly LogRecord[], noImages = false): Prompt {
  const prefix = lastOfType(chain, "prefix");
  return {
    ...(prefix?.tools.length ? { tools: prefix.tools } : {}),
    ...(prefix?.system.trim() ? { system: [{ type: "text", text: prefix.system }] } : {}),
    messages: buildMessages(sentRecords(chain, noImages)),
  };
}

function buildMessages(records: Sent[]): Message[] {
  const messages: Message[] = [];
  const add = (role: Message["role"], blocks: Block[]): void => {
    const last = messages.at(-1);
    if (last?.role === role) last.content.push(...blocks);
    else if (blocks.length > 0) messages.push({ role, content: [...blocks] });
  };
  // Each call is answered as soon as it is added, and the real result takes that place when it comes.
  let answers: ToolResultBlock[] = [];

  for (const record of records) {
    if (record.type === "user") add("user", record.content);
    if (record.type === "reply") {
      // Only damage can leave a reply with no message before it.
      if (messages.length === 0) {
        add("user", [{ type: "text", text: "[The start of this conversation was lost.]" }]);
      }
      add("assistant", record.content);
      answers = record.content.flatMap((block) => (block.type === "tool_use" ? [unanswered(block.id)] : []));
      add("user", answers);
    }
    if (record.type === "result") {
      const answer = answers.find((block) => block.tool_use_id === record.callId);
      const [first, second] = record.content;
      const content = first?.type === "text" && !second ? first.text : record.content;
      if (answer) Object.assign(answer, { content, is_error: record.isError });
    }
  }
  return messages;
}

function unanswered(callId: string): ToolResultBlock {
  return { type: "tool_result", tool_use_id: callId, content: UNKNOWN_OUTCOME, is_error: true };
}
