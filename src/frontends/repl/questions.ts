// Asks for approvals and other answers. None has a default, and keys typed before a question cannot answer it.

import type { Approval, ApprovalRequest, Question } from "../../agent/context.js";
import { count, countLines, oneLine } from "../../base/text.js";
import { monotonicMs } from "../../base/time.js";
import type { Asking } from "../../terminal/terminal.js";
import { style, visible, widthOf } from "../../terminal/text.js";
import { REFUSED, STOPPED } from "../shared/refusals.js";
import { diffRows } from "./render/diff.js";
import { remark } from "./render/lines.js";
import type { View } from "./view.js";

const YES = /^y(es)?$/i;
const NO = /^no?$/i;
const ALWAYS = /^a(lways)?$/i;

export async function approve(view: View, request: ApprovalRequest, signal: AbortSignal): Promise<Approval> {
  const { terminal } = view;
  const { width } = terminal;
  const { callId, tool, reason, always, preview } = request;
  const running = view.running.get(callId);
  const shown = describeRequest(request, width);
  view.print(`\n  ${style.bold.yellow(`allow ${visible(tool).toLowerCase()}?`)}\n${shown}`);
  view.remark(visible(reason), style.dim);
  // A command padded with blank lines or spaces could scroll its dangerous part off the screen, so warn of that.
  const rows = shown.split("\n").reduce((sum, row) => sum + Math.max(1, Math.ceil(widthOf(row) / width)), 0);
  if (rows > (process.stdout.rows || 24) - 6) {
    view.remark(`this is ${count(countLines(shown), "line")} long; scroll up to read all of it`, style.yellow);
  }
  const choices = ["y once", always && `a always: ${visible(always)}`, "n no", "or type what to do instead"];
  const keys = remark(choices.filter(Boolean).join(" · "), width).replace(/(?<=^ +|· )[yan](?= )/gm, (key) =>
    style.bold(key),
  );
  function refuse(refusal: Approval): Approval {
    if (running) running.refused = true;
    return refusal;
  }
  terminal.bell();
  for (;;) {
    const answer = (await terminal.ask("allow> ", signal, { choices: keys }))?.trim();
    if (answer === undefined) {
      view.stoppedByUser = true;
      return refuse(STOPPED);
    }
    if (YES.test(answer) || (always && ALWAYS.test(answer))) {
      if (running) Object.assign(running, { previewed: preview !== undefined, startedAt: monotonicMs() });
      return { allow: true, always: !YES.test(answer) };
    }
    if (NO.test(answer)) return refuse(REFUSED);
    // A single stray character or a slash command is not meant for the model, so the question is asked again.
    const isCommand = /^\/[a-z]+( \S+)?$|^(exit|quit)$/i.test(answer);
    if (isCommand) view.remark("answer first, or stop the turn with Esc", style.yellow);
    if (isCommand || /^[ -~]?$/.test(answer) || ALWAYS.test(answer)) continue;
    view.remark("your message was passed on", style.dim);
    return refuse({ allow: false, message: `The user said no to this call, and wrote: ${answer}` });
  }
}

/** Everything that the call would do. A command or a diff is never cut or wrapped, so the user sees what runs. */
function describeRequest({ tool, label, input, preview }: ApprovalRequest, width: number): string {
  const indented = (rows: string[]): string => rows.map((row) => `    ${row}`).join("\n");
  if (preview && "diff" in preview) return indented([style.bold(visible(label)), ...diffRows(preview.diff)]);
  if (preview) return remark(preview.text.includes(label) ? preview.text : `${label}\n${preview.text}`, width, "    ");
  const labelSaysAll = tool === "Bash" || Object.values(input).every((value) => value === label);
  return indented(visible(labelSaysAll ? label : JSON.stringify(input, undefined, 2)).split("\n"));
}

export async function ask(view: View, question: Question, signal: AbortSignal): Promise<string | undefined> {
  const { terminal } = view;
  const { text, detail, confirm, always, skippable, choices = [], multiple } = question;
  view.leaveGap();
  if (detail) view.remark(visible(detail));
  const keys = always ? "(y/a/n) " : "(y/n) ";
  const asked = confirm ? `${visible(text)} ${keys}` : "";
  const fits = confirm && !asked.includes("\n") && widthOf(asked) < terminal.width - 4;
  if (!fits) view.remark(visible(text), style.bold);
  for (const [at, { label, description }] of choices.entries()) {
    view.remark(`  ${at + 1}. ${oneLine(label, 200)}${description ? `: ${description}` : ""}`);
  }
  const hint = (how: string): string => style.dim(remark(how, terminal.width));
  const asking: Asking = {};
  if (choices.length > 0)
    asking.choices = hint(`${multiple ? "numbers, with commas" : "a number"} · or your own words`);
  const accepted = new RegExp([YES, NO, ...(always ? [ALWAYS] : [])].map(({ source }) => source).join("|"), "i");
  if (confirm && (always || skippable)) {
    const meanings = always ? `y for this run · a always, ${visible(always)} · n no` : "y yes · n no";
    asking.choices = hint(skippable ? `${meanings} · anything else is your next request` : meanings);
    if (skippable) asking.answers = accepted;
  }
  if (view.inTurn) terminal.bell();
  for (;;) {
    const answer = (await terminal.ask(fits ? asked : confirm ? keys : "answer> ", signal, asking))?.trim();
    if (answer === undefined) return undefined;
    if (confirm && accepted.test(answer)) return answer.charAt(0).toLowerCase();
    if (!terminal.attended && (confirm || /^[/!]/.test(answer))) {
      // This piped line is no answer to the question, so it goes back to the queue as the next request.
      terminal.queue.unshift({ typed: answer });
      return undefined;
    }
    if (confirm || answer === "") continue;
    if (choices.length === 0 || !/^\d[\d\s,]*$/.test(answer)) return answer;
    const labels = [...new Set(answer.match(/\d+/g))].map((number) => choices[Number(number) - 1]?.label);
    if (labels.every(Boolean) && (multiple || labels.length === 1)) return labels.join(", ");
  }
}
