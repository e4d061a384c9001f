// Shows a saved conversation as it looked when it happened.
import { count } from "../../base/text.js";
import { textOf } from "../../model/content.js";
import type { Session } from "../../session/session.js";
import { style } from "../../terminal/text.js";
import { transcriptOf } from "../shared/transcript.js";
import type { View } from "./view.js";

/** On a resume, only the end of a long turn is shown. */
const MAX_RESUMED_STEPS = 12;

export function replay(session: Session, view: View, turns: number, maxSteps = Number.POSITIVE_INFINITY): void {
  const entries = transcriptOf(session.chain()).filter(({ type }) => type !== "thinking" && type !== "unanswered call");
  const [first] = entries.filter(({ type }) => type === "prompt").slice(-turns);
  if (!first) return;
  const steps = entries.slice(entries.indexOf(first) + 1);
  const hidden = Math.max(0, steps.length - maxSteps);
  for (const entry of [first, ...steps.slice(hidden)]) {
    if (entry.type === "prompt") view.print("");
    if ("content" in entry) view.user(textOf(entry.content));
    else if ("text" in entry) view.speak("text", entry.text);
    else
      view.call(entry.call, view.calls.findIndex(({ id }) => id === entry.call.id) + 1 || view.calls.push(entry.call));
    view.endSpeech();
    if (entry === first && hidden > 0) view.remark(`(${count(hidden, "step")} hidden; /history)`, style.dim);
  }
}

export function showResumed(session: Session, view: View): void {
  // /out reaches every call of the session, also those that are not shown again.
  view.calls = transcriptOf(session.records).flatMap((entry) => (entry.type === "call" ? entry.call : []));
  const { name, title, turns, unfinished } = session.status();
  const hidden = turns > 1 ? ` · ${count(turns - 1, "earlier turn")} hidden (/history)` : "";
  view.remark(`resumed "${name ?? title}"${hidden}`, style.dim);
  replay(session, view, 1, MAX_RESUMED_STEPS);
  if (unfinished) view.remark("that turn was cut short; nothing in it is run again unless you ask", style.yellow);
}
