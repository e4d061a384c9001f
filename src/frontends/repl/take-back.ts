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

/** Moves a stopped request from the history back to the draft. False if the records after `since` hold an answer. */
export function takeBackUnanswered(request: Message, since: number, { session, pending }: Agent, view: View): boolean {
  const turn = session.chain().filter(({ id }) => id > since);
  if (turn.some(isWorthKeeping)) return false;
  const prompt = turn.find(isPrompt);
  if (prompt) {
    session.moveHead(prompt.parent);
    session.sync();
    pending.notes = pending.notes.filter((note) => note !== STOPPED_NOTE);
  }
  view.settle();
  view.remark("stopped before any reply; the request is out of the conversation", style.yellow);
  // `restore` puts text at the start of the draft, so the request is restored last to end up first.
  returnQueued(view);
  view.terminal.restore(request);
  return true;
}

/** Steering by the user, text and tool calls are worth keeping. A reply that holds only thinking is not. */
function isWorthKeeping(record: LogRecord): boolean {
  if (record.type === "user") return record.kind === "steer";
  if (record.type !== "reply" || record.aside) return false;
  return textOf(record.content).trim() !== "" || record.content.some(({ type }) => type === "tool_use");
}
