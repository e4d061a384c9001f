// Shows a saved conversation as it looked when it happened.

import { count } from "../../base/text.js";
import { textOf } from "../../model/content.js";
import { isPrompt, ofType, statusOfCall } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import type { Session } from "../../session/session.js";
import { style } from "../../terminal/style.js";
import type { FinishedCall } from "./render/call.js";
import type { View } from "./view.js";

/** On a resume, only the end of a long turn is shown. */
const MAX_RESUMED_STEPS = 12;

/** The calls that a session has made, so that /out reaches them after a resume. */
export function savedCalls({ records }: Session): FinishedCall[] {
  const names = toolNames(records);
  return ofType(records, "result").map((record) => finishedCall(record, names));
}

export function replay(session: Session, view: View, turns: number, maxSteps = Number.POSITIVE_INFINITY): void {
  const chain = session.chain();
  const first = chain.filter(isPrompt).slice(-turns)[0];
  if (!first) return;
  const names = toolNames(chain);
  const steps = chain.slice(chain.indexOf(first) + 1).filter(isShown);
  view.print("");
  view.user(textOf(first.content.slice(0, 1)));
  if (steps.length > maxSteps) view.remark(`(${count(steps.length - maxSteps, "step")} hidden; /history)`, style.dim);
  for (const record of steps.slice(Math.max(0, steps.length - maxSteps))) {
    if (record.type === "user") {
      if (record.kind === "prompt") view.print("");
      view.user(textOf(record.content.slice(0, 1)));
    } else if (record.type === "reply") view.speak("text", textOf(record.content));
    else if (record.type === "result") {
      const call = finishedCall(record, names);
      view.call(call, view.calls.findIndex(({ id }) => id === call.id) + 1 || view.calls.push(call));
    }
    view.endSpeech();
  }
}

export function showResumed(session: Session, view: View): void {
  const { name, title, turns, unfinished } = session.status();
  const hidden = turns > 1 ? ` · ${count(turns - 1, "earlier turn")} hidden (/history)` : "";
  view.remark(`resumed "${name ?? title}"${hidden}`, style.dim);
  replay(session, view, 1, MAX_RESUMED_STEPS);
  if (unfinished) view.remark("that turn was cut short; nothing in it is run again unless you ask", style.yellow);
}

function isShown(record: LogRecord): boolean {
  if (record.type === "reply") return !record.aside && textOf(record.content) !== "";
  return record.type === "result" || (record.type === "user" && (record.kind === "prompt" || record.kind === "steer"));
}

function toolNames(records: readonly LogRecord[]): Map<string, string> {
  const blocks = ofType(records, "reply").flatMap(({ content }) => content);
  return new Map(blocks.flatMap((block) => (block.type === "tool_use" ? [[block.id, block.name]] : [])));
}

function finishedCall(record: LogRecord<"result">, names: Map<string, string>): FinishedCall {
  const { callId: id, label, content, details } = record;
  return { id, name: names.get(id) ?? "tool", label, text: textOf(content), status: statusOfCall(record), details };
}
