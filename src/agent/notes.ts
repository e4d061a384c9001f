// What goes to the model on the user's side. Whatever changes is appended, so that earlier messages stay as sent.
import type { InputBlock } from "../model/types.js";
import { MODE_SUMMARIES } from "../policy/modes.js";
import type { LogRecord } from "../session/records.js";
import type { Context } from "./context.js";
import { hideKeys } from "./hidden-keys.js";
import type { Conversation } from "./turn.js";

const PLAN_NOTE = "Plan mode is on: nothing can be changed. Explore, then present a plan and wait.";

/** The model hears of each change of mode, and at the start only of plan mode, which changes what it should do. */
export function noteMode({ mode, note, record, records }: Context): void {
  const known = records("mode").at(-1);
  if (known === mode) return;
  record("mode", mode);
  if (mode === "plan") note(PLAN_NOTE);
  else if (known !== undefined) note(`The permission mode is now ${mode}: ${MODE_SUMMARIES[mode]}.`);
}

/** A summary replaces the note that said so. */
export function repeatPlanMode({ mode, note, records }: Context): void {
  if (mode === "plan" && records("mode").at(-1) === mode) note(PLAN_NOTE);
}

export function deliverNotes(conversation: Conversation): void {
  const wrap = (note: string): InputBlock => ({ type: "text", text: `<system-reminder>\n${note}\n</system-reminder>` });
  appendUser(conversation, "note", conversation.notes.splice(0).map(wrap));
}

/** The one door for user-side text, so that no key and nothing blank or ill-formed enters the history. */
export function appendUser(
  { session, keys }: Conversation,
  kind: LogRecord<"user">["kind"],
  blocks: InputBlock[],
): void {
  const content = blocks
    .filter((block) => block.type !== "text" || block.text.trim() !== "")
    .map((block) =>
      block.type === "text" ? { type: block.type, text: hideKeys(block.text, keys).toWellFormed() } : block,
    );
  if (content.length > 0) session.append({ type: "user", kind, content });
}
