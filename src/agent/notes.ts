// What goes to the model on the user's side. Whatever changes is appended, so that earlier messages stay as sent.

import type { InputBlock } from "../model/types.js";
import { MODE_SUMMARIES } from "../policy/modes.js";
import type { LogRecord } from "../session/records.js";
import type { Session } from "../session/session.js";
import type { Agent } from "./agent.js";
import type { Context } from "./context.js";

const PLAN_NOTE = "Plan mode is on: nothing can be changed. Explore, then present a plan and wait.";
const STEERING_NOTE =
  "The user wrote what follows while you were working. Take it into account, and finish the task unless it says otherwise.";

/** The model hears of each change of mode, and at the start only of plan mode, which changes what it should do. */
export function noteMode({ mode, note, record, records }: Context): void {
  const known = records("mode").at(-1);
  if (known === mode) return;
  record("mode", mode);
  if (mode === "plan") note(PLAN_NOTE);
  else if (known !== undefined) note(`The permission mode is now ${mode}: ${MODE_SUMMARIES[mode]}.`);
}

/** After a summary, which has replaced the note that plan mode is on. */
export function repeatPlanMode({ mode, note, records }: Context): void {
  if (mode === "plan" && records("mode").at(-1) === mode) note(PLAN_NOTE);
}

export function deliverNotes({ session, pending }: Agent): void {
  const wrap = (note: string): InputBlock => ({ type: "text", text: `<system-reminder>\n${note}\n</system-reminder>` });
  appendUser(session, "note", pending.notes.splice(0).map(wrap));
}

/** The notes, then what the user typed during the turn. Unexplained, a model takes that for a new task. */
export function deliverPending(agent: Agent): void {
  if (agent.pending.steering.length > 0) agent.pending.notes.push(STEERING_NOTE);
  deliverNotes(agent);
  for (const text of agent.pending.steering.splice(0)) {
    appendUser(agent.session, "steer", [{ type: "text", text }]);
    agent.emit({ type: "steered", text });
  }
}

/** What opens a session shares a message with the first request. A small model sees the request only if it is set apart. */
export function appendOpening(session: Session, texts: string[]): void {
  if (texts.length === 0) return;
  const framed = ["<context>\n", ...texts, "\n</context>\n\nThe user's request:\n"];
  const blocks = framed.map((text): InputBlock => ({ type: "text", text }));
  appendUser(session, "context", blocks);
}

/** The API refuses text that is blank or ill-formed, so none may enter the history. */
export function appendUser(session: Session, kind: LogRecord<"user">["kind"], blocks: InputBlock[]): void {
  const content = blocks
    .filter((block) => block.type !== "text" || block.text.trim() !== "")
    .map((block) => (block.type === "text" ? { type: block.type, text: block.text.toWellFormed() } : block));
  if (content.length > 0) session.append({ type: "user", kind, content });
}
