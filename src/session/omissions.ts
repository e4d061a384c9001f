// What compaction and refusals have taken out of a conversation. The log keeps it all; only requests go without.

import type { InputBlock, ReplyBlock } from "../model/types.js";
import { isPrompt, isReply, lastOfType, ofType } from "./chain.js";
import type { Cuts, Entry, LogRecord } from "./records.js";

const CLEARED_OUTPUT = "[Old output, cleared to save space. Call the tool again if you need it.]";
const DROPPED_IMAGE = "[An image was here. The API rejected it, so it was removed.]";
const CLEARED_IMAGE = "[An image was here, cleared to stay within the API's limits. Get it again if you need it.]";
/** Shorter outputs and arguments are not worth clearing. */
const BULKY_CHARACTERS = 400;

/** What stands for a long input in an old call. */
export const CLEARED_INPUT = /^\[\d+ characters, cleared to save space\]$/;

/** What a request holds of one record. */
export type Sent =
  | { type: "user"; content: InputBlock[] }
  | { type: "reply"; content: ReplyBlock[] }
  | { type: "result"; content: InputBlock[]; callId: string; isError: boolean };

/** The opening, the latest summary, and the records that follow that summary. */
export function sentRecords(chain: readonly LogRecord[], noImages = false): Sent[] {
  const prefixes = ofType(chain, "prefix");
  const summary = lastSummary(chain);
  const clearedBefore = Math.max(0, ...ofType(chain, "compaction").map(({ keepFrom }) => keepFrom));
  const imagesFrom = noImages ? Infinity : (prefixes.findLast(({ dropImages }) => dropImages)?.id ?? 0);
  const clearedImages = new Set(prefixes.flatMap((prefix) => prefix.clearedImages ?? []));
  const keptCalls = new Set(ofType(chain, "result").flatMap(({ keep, callId }) => (keep ? [callId] : [])));
  const withThinking = repliesWithThinking(chain);

  function inputOf({ id, content }: LogRecord<"user" | "result">): InputBlock[] {
    if (id > imagesFrom && !clearedImages.has(id)) return content;
    const text = id > imagesFrom ? CLEARED_IMAGE : DROPPED_IMAGE;
    return content.map((block) => (block.type === "image" ? { type: "text", text } : block));
  }
  function resultOf(record: LogRecord<"result">): Sent {
    const { type, id, callId, isError, keep } = record;
    const content = id < clearedBefore && !keep ? withoutBulkyOutput(inputOf(record)) : inputOf(record);
    return { type, content, callId, isError };
  }
  function replyOf(record: LogRecord<"reply">): ReplyBlock[] {
    const blocks = withThinking.has(record) ? record.content : record.content.flatMap(withoutThinking);
    return record.id < clearedBefore ? blocks.map((block) => withoutBulkyInput(block, keptCalls)) : blocks;
  }

  const sent: Sent[] = ofType(chain, "user").filter(({ kind }) => kind === "context");
  if (summary?.summary) {
    // A summary repeats the words of the request that was current, and its images follow them.
    const prompt = chain.filter(isPrompt).findLast(({ id }) => id < summary.id);
    const replaced = prompt && prompt.id < summary.keepFrom ? inputOf(prompt) : [];
    const images = replaced.filter(({ type }) => type === "image");
    sent.push({ type: "user", content: [{ type: "text", text: summary.summary }, ...images] });
  }
  for (const record of chain) {
    if (summary && record.id < summary.keepFrom) continue;
    if (record.type === "user" && record.kind !== "context") {
      sent.push({ type: "user", content: inputOf(record) });
    }
    if (isReply(record)) sent.push({ type: "reply", content: replyOf(record) });
    if (record.type === "result") sent.push(resultOf(record));
  }
  return sent;
}

export function lastSummary(chain: readonly LogRecord[]): LogRecord<"compaction"> | undefined {
  return ofType(chain, "compaction").findLast(({ summary }) => summary);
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
    if (isBound && (record.type === "prefix" || record.type === "compaction")) {
      replies.clear();
    }
    if (record.type !== "reply") continue;
    const isSameEndpoint = then?.endpoint === now?.endpoint && then?.api === now?.api;
    // A prefix names no Claude, and in the first release no model at all. The reply's record always does.
    const isSameModel = (then?.otherModel ?? record.model) === now?.otherModel;
    if (isBound || (isSameEndpoint && isSameModel)) replies.add(record);
  }
  return replies;
}

function withoutThinking(block: ReplyBlock): ReplyBlock[] {
  if (block.type === "thinking" || block.type === "redacted_thinking") return [];
  if (!block.native) return [block];
  const { native: _, ...plain } = block;
  return [plain];
}

function withoutBulkyInput(block: ReplyBlock, keptCalls: Set<string>): ReplyBlock {
  if (block.type !== "tool_use" || keptCalls.has(block.id)) return block;
  const input = Object.entries(block.input).map(([name, value]) => {
    const isBulky = typeof value === "string" && value.length > BULKY_CHARACTERS;
    return [name, isBulky ? `[${value.length} characters, cleared to save space]` : value];
  });
  return { ...block, input: Object.fromEntries(input) };
}

function withoutBulkyOutput(content: InputBlock[]): InputBlock[] {
  const [first, second] = content;
  const isShort = first?.type === "text" && !second && first.text.length <= BULKY_CHARACTERS;
  return isShort ? content : [{ type: "text", text: CLEARED_OUTPUT }];
}

/** The entries that make `cuts` last. Taking out images or thinking changes earlier messages, as a new prefix does. */
export function entriesFor(
  chain: readonly LogRecord[],
  { compactions = [], ...drops }: Cuts & { clearedImages?: number[] } = {},
): Entry[] {
  const entries = compactions.map((compaction): Entry => ({ type: "compaction", ...compaction }));
  const last = lastOfType(chain, "prefix");
  if (!last || !Object.values(drops).some(Boolean)) return entries;
  const { id, parent, time, dropImages, dropThinking, clearedImages, ...prefix } = last;
  const rejected = `the API rejected ${drops.dropImages ? "an image" : "thinking"}`;
  return [...entries, { ...prefix, reason: drops.clearedImages ? "old images were cleared" : rejected, ...drops }];
}

/** The chain as it would be with `cuts` recorded. */
export function withCuts(chain: readonly LogRecord[], cuts?: Cuts): readonly LogRecord[] {
  if (!cuts) return chain;
  const head = chain.at(-1)?.id ?? 0;
  const added = entriesFor(chain, cuts).map((entry) => ({ ...entry, id: head + 1, parent: head, time: 0 }));
  return [...chain, ...added];
}
