// What a stop gives back to the draft: queued text, and a request that no reply has answered yet.

import type { Agent } from "../../agent/agent.js";
import { STOPPED_NOTE } from "../../agent/loop/turn.js";
import { textOf } from "../../model/content.js";
import { isPrompt } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { joined, type Message } from "../../terminal/message.js";
import { style } from "../../terminal/text.js";
import type { View } from "./view.js";

export function returnQueued(view: View): void {
  const { terminal } = view;
  const messages = terminal.takeBack();
  if (messages.length === 0) return;
  terminal.restore(joined(messages));
  if (terminal.rich) view.remark("your queued text is back in the prompt", style.dim);
}

/** Text is restored ahead of what the draft holds, so the older request comes last. */
export function returnToDraft(request: Message, view: View): void {
  view.settle();
  view.remark("stopped before any reply; the request is out of the conversation", style.yellow);
  returnQueued(view);
  view.terminal.restore(request);
}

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
