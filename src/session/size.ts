// How full the context window is. Reported usage is the measure; estimates only cover what came after it.
import type { Block, Prompt } from "../model/types.js";
import { isReply } from "./chain.js";
import type { LogRecord } from "./records.js";
import { buildPrompt } from "./request.js";
import { promptTokens } from "./spend.js";

export const CHARACTERS_PER_TOKEN = 3.5;
/** A shorter request cannot have overflowed: no context window is that small. */
export const MIN_OVERFLOW_TOKENS = 3000;
const IMAGE_TOKENS = 1600;

export function blockTokens(blocks: readonly Block[]): number {
  return blocks.reduce((sum, block) => sum + oneBlock(block), 0);
}

function oneBlock(block: Block): number {
  if (block.type === "image") return IMAGE_TOKENS;
  if (block.type === "text") return textTokens(block.text);
  if (block.type !== "tool_result") return textTokens(JSON.stringify(block));
  return typeof block.content === "string" ? textTokens(block.content) : blockTokens(block.content);
}

/** Counts bytes, because scripts beyond ASCII take more tokens for each character. */
export function textTokens(text: string): number {
  return Buffer.byteLength(text) / CHARACTERS_PER_TOKEN;
}

export function recordTokens(record: LogRecord): number {
  const isSent = record.type === "user" || record.type === "result" || isReply(record);
  return isSent ? blockTokens(record.content) : 0;
}

export function estimateTokens({ tools = [], system = [], messages }: Prompt): number {
  const fixed = textTokens(JSON.stringify(tools)) + blockTokens(system);
  return Math.round(messages.reduce((sum, message) => sum + blockTokens(message.content), fixed));
}

/** The size of the next request. */
export function contextTokens(chain: readonly LogRecord[]): number {
  const at = chain.findLastIndex(
    (record) => record.type === "prefix" || record.type === "compaction" || isReply(record),
  );
  const last = chain[at];
  if (last?.type !== "reply" || promptTokens(last.usage) === 0) {
    return estimateTokens(buildPrompt(chain));
  }
  const since = chain.slice(at + 1).reduce((sum, record) => sum + recordTokens(record), 0);
  return Math.round(promptTokens(last.usage) + last.usage.output + since);
}
