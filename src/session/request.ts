// Log -> request. A pure function of the chain, so that resume, the cache, signatures and `inspect` all agree.

import type { Block, InputBlock, Message, ModelRequest, Prompt, ReplyBlock, ToolResultBlock } from "../model/types.js";
import { isPrompt, lastOfType, ofType } from "./chain.js";
import type { LogRecord } from "./records.js";

const UNKNOWN_OUTCOME =
  "minicoder was interrupted before this call's result was saved, so its outcome is unknown. " +
  "Check what happened before you repeat it.";
const CLEARED_OUTPUT = "[Old output, cleared to save space. Call the tool again if you need it.]";
const DROPPED_IMAGE = "[An image was here. The API rejected it, so it was removed.]";
const CLEARED_IMAGE = "[An image was here, cleared to stay within the API's limits. Get it again if you need it.]";
/** Shorter outputs and arguments are not worth clearing. */
const BULKY_CHARACTERS = 400;

/** What stands for a long input in an old call. */
export const CLEARED_INPUT = /^\[\d+ characters, cleared to save space\]$/;

/** What compaction and repairs have taken out of the conversation. */
interface Cuts {
  /** Records with a lower id than these three are summarised, have lost their long texts, or have lost their images. */
  summary: number;
  bulk: number;
  images: number;
  /** The records that have lost their images to make room. */
  clearedImages: Set<number>;
  /** The replies that keep their thinking. */
  thinking: Set<LogRecord>;
  /** The calls whose input and output stay whole. */
  kept: Set<string>;
}

/** What a wire encodes. `chain` leads up to the request. */
export function modelRequest(
  { params, dialect, own }: LogRecord<"request">,
  chain: readonly LogRecord[],
): ModelRequest {
  return { params, dialect, prompt: own ?? buildPrompt(chain), isConversation: !own };
}

export function buildPrompt(chain: readonly LogRecord[]): Prompt {
  const prefix = lastOfType(chain, "prefix");
  return {
    ...(prefix?.tools.length ? { tools: prefix.tools } : {}),
    ...(prefix?.system.trim() ? { system: [{ type: "text", text: prefix.system }] } : {}),
    messages: buildMessages(chain),
  };
}

function buildMessages(chain: readonly LogRecord[]): Message[] {
  const compactions = ofType(chain, "compaction");
  const summary = compactions.findLast((record) => record.summary !== undefined);
  const cuts: Cuts = {
    summary: summary?.keepFrom ?? 0,
    bulk: Math.max(0, ...compactions.map((record) => record.keepFrom)),
    thinking: repliesWithThinking(chain),
    images: ofType(chain, "prefix").findLast((record) => record.dropImages)?.id ?? 0,
    clearedImages: new Set(ofType(chain, "prefix").flatMap((record) => record.clearedImages ?? [])),
    kept: new Set(ofType(chain, "result").flatMap(({ keep, callId }) => (keep ? [callId] : []))),
  };

  const messages: Message[] = [];
  const add = (role: Message["role"], blocks: Block[]): void => {
    const last = messages.at(-1);
    if (last?.role === role) last.content.push(...blocks);
    else if (blocks.length > 0) messages.push({ role, content: [...blocks] });
  };
  // Each call is answered as soon as it is added, and the real result takes that place when it comes.
  let answers: ToolResultBlock[] = [];

  for (const record of chain) if (record.type === "user" && record.kind === "context") add("user", record.content);
  if (summary?.summary) add("user", [{ type: "text", text: summary.summary }, ...keptImages(chain, summary, cuts)]);
  for (const record of chain) {
    if (record.id < cuts.summary) continue;
    if (record.type === "user" && record.kind !== "context") add("user", inputBlocks(record, cuts));
    if (record.type === "reply" && !record.aside) {
      const blocks = replyBlocks(record, cuts);
      // Only damage can leave a reply with no message before it.
      if (messages.length === 0) add("user", [{ type: "text", text: "[The start of this conversation was lost.]" }]);
      add("assistant", blocks);
      answers = blocks.flatMap((block) => (block.type === "tool_use" ? [unanswered(block.id)] : []));
      add("user", answers);
    }
    if (record.type === "result") {
      const answer = answers.find((block) => block.tool_use_id === record.callId);
      if (answer) fillAnswer(answer, record, cuts);
    }
  }
  return messages;
}

/**
 * Thinking goes back only to the endpoint that wrote it. Claude's is signed over all that came before it, so any
 * change invalidates it. Other vendors' is not, and some refuse a call without it, so it stays with its reply.
 */
function repliesWithThinking(chain: readonly LogRecord[]): Set<LogRecord> {
  const now = lastOfType(chain, "prefix");
  // A model that has refused its own thinking may be a Claude under a gateway's name for it.
  const hasRefused = ofType(chain, "prefix").some((each) => each.dropThinking && each.otherModel === now?.otherModel);
  const isBound = !now?.otherModel || hasRefused;
  const replies = new Set<LogRecord>();
  let then: LogRecord<"prefix"> | undefined;
  for (const record of chain) {
    if (record.type === "prefix") then = record;
    if (isBound && (record.type === "prefix" || record.type === "compaction")) replies.clear();
    if (record.type !== "reply") continue;
    const isSameEndpoint = then?.endpoint === now?.endpoint && then?.api === now?.api;
    // A prefix names no Claude, and in the first release no model at all. The reply's record always does.
    if (isBound || (isSameEndpoint && (then?.otherModel ?? record.model) === now?.otherModel)) replies.add(record);
  }
  return replies;
}

/** A summary repeats the words of the request that was current, and its images follow them. */
function keptImages(chain: readonly LogRecord[], summary: LogRecord, cuts: Cuts): InputBlock[] {
  const prompt = chain.filter(isPrompt).findLast(({ id }) => id < summary.id);
  return prompt && prompt.id < cuts.summary ? inputBlocks(prompt, cuts).filter(({ type }) => type === "image") : [];
}

function unanswered(callId: string): ToolResultBlock {
  return { type: "tool_result", tool_use_id: callId, content: UNKNOWN_OUTCOME, is_error: true };
}

function fillAnswer(answer: ToolResultBlock, record: LogRecord<"result">, cuts: Cuts): void {
  const blocks = inputBlocks(record, cuts);
  const content = blocks.length === 1 && blocks[0]?.type === "text" ? blocks[0].text : blocks;
  const isBulky = typeof content !== "string" || content.length > BULKY_CHARACTERS;
  answer.content = isBulky && record.id < cuts.bulk && !record.keep ? CLEARED_OUTPUT : content;
  answer.is_error = record.isError;
}

function inputBlocks(record: LogRecord<"user" | "result">, cuts: Cuts): InputBlock[] {
  if (record.id > cuts.images && !cuts.clearedImages.has(record.id)) return record.content;
  const text = record.id > cuts.images ? CLEARED_IMAGE : DROPPED_IMAGE;
  return record.content.map((block) => (block.type === "image" ? { type: "text", text } : block));
}

function replyBlocks(record: LogRecord<"reply">, cuts: Cuts): ReplyBlock[] {
  const blocks = cuts.thinking.has(record) ? record.content : record.content.flatMap(withoutThinking);
  return record.id < cuts.bulk ? blocks.map((block) => withoutBulkyInput(block, cuts)) : blocks;
}

function withoutThinking(block: ReplyBlock): ReplyBlock[] {
  if (block.type === "thinking" || block.type === "redacted_thinking") return [];
  if (!block.native) return [block];
  const { native: _, ...plain } = block;
  return [plain];
}

function withoutBulkyInput(block: ReplyBlock, { kept }: Cuts): ReplyBlock {
  if (block.type !== "tool_use" || kept.has(block.id)) return block;
  const cleared = (value: unknown): unknown =>
    typeof value === "string" && value.length > BULKY_CHARACTERS
      ? `[${value.length} characters, cleared to save space]`
      : value;
  return { ...block, input: Object.fromEntries(Object.entries(block.input).map(([key, v]) => [key, cleared(v)])) };
}
