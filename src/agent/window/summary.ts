// Writes the text that stands in for the older part of a conversation.

import { cutMiddle } from "../../base/text.js";
import { displayPath } from "../../files/paths.js";
import { textOf } from "../../model/content.js";
import { isRefusal, ModelError } from "../../model/failures.js";
import type { Block, Reply } from "../../model/types.js";
import { changedPaths, isPrompt, lastOfType, ofType } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { CHARACTERS_PER_TOKEN, MIN_OVERFLOW_TOKENS } from "../../session/size.js";
import type { Turn } from "../agent.js";
import { callModel } from "../model-call.js";

const INSTRUCTION = `Summarise the transcript above for the coding agent that will go on with this work and will not see it. Cover:
what the user asked for, and any rules they set; what was done, with file names; what was learned, and what failed;
what remains. Keep exact names, commands and error messages. Reply with the summary alone.`;
const MAX_TOOL_CHARACTERS = 2000;
const MAX_HALVINGS = 10;
const MAX_EARLIER_CHARACTERS = 40_000;

interface SummaryOptions {
  keepFrom: number;
  focus: string;
  /** From extensions, to stand word for word. */
  kept: string[];
  /** The tokens that the conversation must fit in. */
  window: number;
}

interface Summary {
  /** What the model wrote. */
  text: string;
  /** With all that is kept word for word. */
  whole: string;
}

/** Undefined, with a warning, when the model gave no whole summary. */
export async function writeSummary(turn: Turn, options: SummaryOptions): Promise<Summary | undefined> {
  const { keepFrom, focus, kept, window } = options;
  const chain = turn.agent.session.chain();
  let failure: string;
  try {
    const reply = await askToSummarise(turn, transcript(chain, keepFrom), focus);
    turn.signal.throwIfAborted();
    const text = textOf(reply.content).trim();
    if (text && reply.stopReason === "end_turn") {
      const heading = "The earlier part of this conversation was summarised to save space:";
      const parts = [heading, text, changedFiles(chain, turn.context.cwd), ...kept];
      parts.push(earlierMessages(chain, keepFrom, window), currentRequest(chain, keepFrom));
      return { text, whole: parts.filter(Boolean).join("\n\n").toWellFormed() };
    }
    failure = reply.stopReason === "end_turn" ? "it was empty." : `it ended with ${reply.stopReason}.`;
  } catch (error) {
    if (!(error instanceof ModelError)) throw error;
    failure = error.message;
  }
  turn.context.notify(`The summary failed, so nothing was replaced: ${failure}`, "warning");
  return undefined;
}

/** The conversation goes as one text, because text can be cut anywhere until it fits. */
async function askToSummarise(turn: Turn, whole: string, focus: string): Promise<Reply> {
  const instruction = focus ? `${INSTRUCTION}\nThe user wants it to focus on: ${focus}` : INSTRUCTION;
  let room = Math.min(whole.length, Math.floor(turn.agent.model.contextWindow * 0.6 * CHARACTERS_PER_TOKEN));
  for (let halvings = 0; ; halvings++, room >>= 1) {
    const text = `<transcript>\n${cutMiddle(whole, room)}\n</transcript>\n\n${instruction}`.toWellFormed();
    try {
      return await callModel(turn, "summary", { messages: [{ role: "user", content: [{ type: "text", text }] }] });
    } catch (error) {
      const mayBeTooLong =
        isRefusal(error) && (error.fault === "overflow" || room > MIN_OVERFLOW_TOKENS * CHARACTERS_PER_TOKEN);
      if (!mayBeTooLong || halvings === MAX_HALVINGS) throw error;
    }
  }
}

function transcript(chain: readonly LogRecord[], keepFrom: number): string {
  const earlier = ofType(chain, "compaction").findLast((record) => record.summary);
  const covered = chain.filter((record) => record.id >= (earlier?.keepFrom ?? 0) && record.id < keepFrom);
  return [earlier?.summary ?? [], ...covered.map(transcribe)].flat().join("\n\n");
}

function transcribe(record: LogRecord): string[] {
  if (record.type === "user" && record.kind !== "context") return [`User: ${textOf(record.content)}`];
  if (record.type === "result") return [`Result: ${cutMiddle(textOf(record.content), MAX_TOOL_CHARACTERS)}`];
  return record.type === "reply" && !record.aside ? record.content.flatMap(transcribeBlock) : [];
}

function transcribeBlock(block: Block): string[] {
  if (block.type === "text") return [`Agent: ${block.text}`];
  if (block.type !== "tool_use") return [];
  return [`Agent calls ${block.name}: ${cutMiddle(JSON.stringify(block.input), MAX_TOOL_CHARACTERS)}`];
}

function changedFiles(chain: readonly LogRecord[], cwd: string): string {
  const paths = changedPaths(chain);
  return paths.size > 0 ? `Files changed so far:\n${[...paths].map((path) => displayPath(cwd, path)).join("\n")}` : "";
}

function userMessages(records: readonly LogRecord[], keepFrom: number): string[] {
  return ofType(records, "user")
    .filter((record) => record.id < keepFrom && (record.kind === "prompt" || record.kind === "steer"))
    .map((record) => textOf(record.content));
}

/** A summary of a summary loses the rules that the user set. The newest go first, and a long paste crowds out no other. */
function earlierMessages(chain: readonly LogRecord[], keepFrom: number, window: number): string {
  const said = userMessages(chain.slice(0, chain.findLastIndex(isPrompt)), keepFrom);
  let room = Math.min(MAX_EARLIER_CHARACTERS, window / 4);
  const kept: string[] = [];
  for (const message of said.toReversed().map((text) => `<message>\n${text}\n</message>`)) {
    if (message.length > room) continue;
    room -= message.length;
    kept.push(message);
  }
  if (kept.length === 0) return "";
  const missing = kept.length < said.length ? ` (${said.length - kept.length} more did not fit)` : "";
  return [`For reference, the user's earlier messages, word for word${missing}:`, ...kept.reverse()].join("\n");
}

/** The latest prompt and what the user typed after it, as far as the summary would replace them. */
function currentRequest(chain: readonly LogRecord[], keepFrom: number): string {
  const said = userMessages(chain.slice(chain.findLastIndex(isPrompt)), keepFrom);
  if (said.length === 0) return "";
  const state = lastOfType(chain, "status")?.unfinished ? "Go on with whatever is left of it" : "It has been answered";
  return `The user's latest request, word for word. ${state}:\n${said.join("\n\n")}`;
}
