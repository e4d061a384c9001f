// Log -> request. A pure function of the chain, so that resume, the cache, signatures and `inspect` all agree.

import type { Block, InputBlock, Message, ModelRequest, Prompt, ReplyBlock, ToolResultBlock } from "../model/types.js";
import { isPrompt, lastOfType, ofType } from "./chain.js";
import type { Cuts, Entry, LogRecord } from "./records.js";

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
interface Omitted {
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
  { params, dialect, own, cuts }: Extract<Entry, { type: "request" }>,
  chain: readonly LogRecord[],
): ModelRequest {
  return { params, dialect, prompt: own ?? buildPrompt(withCuts(chain, cuts), dialect.noImages), isConversation: !own };
}

/** The entries that make `cuts` last. */
export function entriesFor(chain: readonly LogRecord[], { compactions = [], ...drops }: Cuts = {}): Entry[] {
  const entries = compactions.map((compaction): Entry => ({ type: "compaction", ...compaction }));
  const last = lastOfType(chain, "prefix");
  if (!last || !(drops.dropImages || drops.dropThinking)) return entries;
  const { id, parent, time, dropImages, dropThinking, clearedImages, ...prefix } = last;
  const reason = `the API rejected ${drops.dropImages ? "an image" : "thinking"}`;
  return [...entries, { ...prefix, reason, ...drops }];
}

/** The chain as it would be with `cuts` recorded. */
export function withCuts(chain: readonly LogRecord[], cuts?: Cuts): readonly LogRecord[] {
  if (!cuts) return chain;
  const head = chain.at(-1)?.id ?? 0;
  const added = entriesFor(chain, cuts).map((entry, at) => ({
    ...entry,
    id: head + at + 1,
    parent: head + at,
    time: 0,
  }));
  return [...chain, ...added];
}

export function buildPrompt(chain: readonly LogRecord[], noImages = false): Prompt {
  const prefix = lastOfType(chain, "prefix");
  return {
    ...(prefix?.tools.length ? { tools: prefix.tools } : {}),
    ...(prefix?.system.trim() ? { system: [{ type: "text", text: prefix.system }] } : {}),
    messages: buildMessages(chain, noImages),
  };
}

function buildMessages(chain: readonly LogRecord[], noImages: boolean): Message[] {
  const compactions = ofType(chain, "compaction");
  const summary = compactions.findLast((record) => record.summary !== undefined);
  const omitted: Omitted = {
    summary: summary?.keepFrom ?? 0,
    bulk: Math.max(0, ...compactions.map((record) => record.keepFrom)),
    thinking: repliesWithThinking(chain),
    images: noImages ? Infinity : (ofType(chain, "prefix").findLast((record) => record.dropImages)?.id ?? 0),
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
  if (summary?.summary) add("user", [{ type: "text", text: summary.summary }, ...keptImages(chain, summary, omitted)]);
  for (const record of chain) {
    if (record.id < omitted.summary) continue;
    if (record.type === "user" && record.kind !== "context") add("user", inputBlocks(record, omitted));
    if (record.type === "reply" && !record.aside) {
      const blocks = replyBlocks(record, omitted);
      // Only damage can leave a reply with no message before it.
      if (messages.length === 0) add("user", [{ type: "text", text: "[The start of this conversation was lost.]" }]);
      add("assistant", blocks);
      answers = blocks.flatMap((block) => (block.type === "tool_use" ? [unanswered(block.id)] : []));
      add("user", answers);
    }
    if (record.type === "result") {
      const answer = answers.find((block) => block.tool_use_id === record.callId);
      if (answer) fillAnswer(answer, record, omitted);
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
function keptImages(chain: readonly LogRecord[], summary: LogRecord, omitted: Omitted): InputBlock[] {
  const prompt = chain.filter(isPrompt).findLast(({ id }) => id < summary.id);
  return prompt && prompt.id < omitted.summary
    ? inputBlocks(prompt, omitted).filter(({ type }) => type === "image")
    : [];
}

function unanswered(callId: string): ToolResultBlock {
  return { type: "tool_result", tool_use_id: callId, content: UNKNOWN_OUTCOME, is_error: true };
}

function fillAnswer(answer: ToolResultBlock, record: LogRecord<"result">, omitted: Omitted): void {
  const blocks = inputBlocks(record, omitted);
  const content = blocks.length === 1 && blocks[0]?.type === "text" ? blocks[0].text : blocks;
  const isBulky = typeof content !== "string" || content.length > BULKY_CHARACTERS;
  answer.content = isBulky && record.id < omitted.bulk && !record.keep ? CLEARED_OUTPUT : content;
  answer.is_error = record.isError;
}

function inputBlocks(record: LogRecord<"user" | "result">, omitted: Omitted): InputBlock[] {
  if (record.id > omitted.images && !omitted.clearedImages.has(record.id)) return record.content;
  const text = record.id > omitted.images ? CLEARED_IMAGE : DROPPED_IMAGE;
  return record.content.map((block) => (block.type === "image" ? { type: "text", text } : block));
}

function replyBlocks(record: LogRecord<"reply">, omitted: Omitted): ReplyBlock[] {
  const blocks = omitted.thinking.has(record) ? record.content : record.content.flatMap(withoutThinking);
  return record.id < omitted.bulk ? blocks.map((block) => withoutBulkyInput(block, omitted)) : blocks;
}

function withoutThinking(block: ReplyBlock): ReplyBlock[] {
  if (block.type === "thinking" || block.type === "redacted_thinking") return [];
  if (!block.native) return [block];
  const { native: _, ...plain } = block;
  return [plain];
}

function withoutBulkyInput(block: ReplyBlock, { kept }: Omitted): ReplyBlock {
  if (block.type !== "tool_use" || kept.has(block.id)) return block;
  const cleared = (value: unknown): unknown =>
    typeof value === "string" && value.length > BULKY_CHARACTERS
      ? `[${value.length} characters, cleared to save space]`
      : value;
  return { ...block, input: Object.fromEntries(Object.entries(block.input).map(([key, v]) => [key, cleared(v)])) };
}
