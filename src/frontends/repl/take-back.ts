// Esc before any reply: the request was a mistake, so it leaves the conversation and returns to the draft.

import type { Agent } from "../../agent/agent.js";
import { STOPPED_NOTE } from "../../agent/turn.js";
import { isPrompt, textOf } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";

/** Undoes the stopped turn that came after the record `since`. False if anything has come of it already. */
export function takeBackUnanswered({ session, pending }: Agent, since: number): boolean {
  const turn = session.chain().filter(({ id }) => id > since);
  if (turn.some(isWorthKeeping)) return false;
  const prompt = turn.find(isPrompt);
  if (!prompt) return true;
  session.moveHead(prompt.parent);
  session.sync();
  pending.notes = pending.notes.filter((note) => note !== STOPPED_NOTE);
  return true;
}

/** Thinking alone is no reply. */
function isWorthKeeping(record: LogRecord): boolean {
  if (record.type === "user") return record.kind === "steer";
  if (record.type !== "reply" || record.aside) return false;
  return textOf(record.content).trim() !== "" || record.content.some(({ type }) => type === "tool_use");
}
