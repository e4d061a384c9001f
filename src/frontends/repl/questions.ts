// The prompt as the agent's host. No question has a default answer, and keys typed before one cannot answer it.

import type { Approval, ApprovalRequest, Question } from "../../agent/context.js";
import type { Host } from "../../agent/workspace.js";
import { count, countLines, oneLine } from "../../base/text.js";
import { fullText } from "../../terminal/message.js";
import { heightOf, style, visible, widthOf } from "../../terminal/text.js";
import { REFUSED, STOPPED } from "../shared/refusals.js";
import { diffRows } from "./render/diff.js";
import { remark } from "./render/lines.js";
import type { View } from "./view.js";

const YES = /^y(es)?$/i;
const NO = /^no?$/i;
const ALWAYS = /^a(lways)?$/i;

export function createHost(view: View, shutdown: AbortSignal): Host {
  const { terminal } = view;
  const orShutdown = (signal: AbortSignal): AbortSignal => AbortSignal.any([signal, shutdown]);
  async function approve(request: ApprovalRequest, signal: AbortSignal): Promise<Approval> {
    const approval = await askToAllow(view, request, orShutdown(signal));
    view.onAnswer(request, approval);
    return approval;
  }
  return {
    // Also true for a pipe: its lines are the user's own script, so they may use commands such as /undo.
    attended: true,
    locksFolder: false,
    onEvent: (event) => view.onEvent(event),
    // A piped line was written before the question was known, so it can approve nothing.
    approve: terminal.attended ? approve : undefined,
    ask: (question, signal) => ask(view, question, orShutdown(signal)),
    onPrompt: (typed, isStale) => terminal.enqueue({ typed, literal: true, automatic: true, isStale }),
  };
}

async function askToAllow(view: View, request: ApprovalRequest, signal: AbortSignal): Promise<Approval> {
  const { terminal } = view;
  const { width } = terminal;
  const { tool, reason, always } = request;
  const shown = describeRequest(request, width);
  view.print(`\n  ${style.bold.yellow(`allow ${visible(tool).toLowerCase()}?`)}\n${shown}`);
  view.remark(visible(reason), style.dim);
  // A command padded with blank lines or spaces could scroll its dangerous part off the screen, so warn of that.
  if (heightOf(shown.split("\n"), width) > terminal.height - 6) {
    view.remark(`this is ${count(countLines(shown), "line")} long; scroll up to read all of it`, style.yellow);
  }
  const choices = ["y once", always && `a always: ${visible(always)}`, "n no", "or type what to do instead"];
  const keys = remark(choices.filter(Boolean).join(" · "), width).replace(/(?<=^ +|· )[yan](?= )/gm, (key) =>
    style.bold(key),
  );
  terminal.bell();
  for (;;) {
    const message = await terminal.ask("allow> ", signal, { hint: keys });
    view.stoppedByUser ||= !message;
    if (!message) return STOPPED;
    const answer = fullText(message).trim();
    if (YES.test(answer)) return { allow: true, always: false };
    if (always && ALWAYS.test(answer)) return { allow: true, always: true };
    if (NO.test(answer)) return REFUSED;
    // A single stray character or a slash command is not meant for the model, so the question is asked again.
    const isCommand = /^\/[a-z]+( \S+)?$|^(exit|quit)$/i.test(answer);
    if (isCommand) view.remark("answer first, or stop the turn with Esc", style.yellow);
    if (isCommand || /^[ -~]?$/.test(answer) || ALWAYS.test(answer)) continue;
    view.remark("your message was passed on", style.dim);
    return { allow: false, message: `The user said no to this call, and wrote: ${answer}` };
  }
}

/** Everything that the call would do. A command or a diff is never cut or wrapped, so the user sees what runs. */
function describeRequest({ tool, label, input, preview }: ApprovalRequest, width: number): string {
  const indented = (rows: string[]): string => rows.map((row) => `    ${row}`).join("\n");
  if (preview && "diff" in preview) return indented([style.bold(visible(label)), ...diffRows(preview.diff)]);
  if (preview) {
    const heading = preview.text.includes(label) ? "" : `${label}\n`;
    return remark(heading + preview.text, width, "    ");
  }
  const labelSaysAll = tool === "Bash" || Object.values(input).every((value) => value === label);
  return indented(visible(labelSaysAll ? label : JSON.stringify(input, undefined, 2)).split("\n"));
}

async function ask(view: View, question: Question, signal: AbortSignal): Promise<string | undefined> {
  const { terminal } = view;
  const { confirm, always, skippable, choices = [], multiple } = question;
  const prompt = showQuestion(view, question);
  const how = howToAnswer(question);
  const hint = how && style.dim(remark(how, terminal.width));
  if (view.inTurn) terminal.bell();
  const letters = always ? [YES, NO, ALWAYS] : [YES, NO];
  const isLetter = (text: string): boolean => letters.some((pattern) => pattern.test(text.trim()));
  const isRequest = confirm && skippable ? (text: string): boolean => !isLetter(text) : undefined;
  for (;;) {
    const message = await terminal.ask(prompt, signal, { hint, isRequest });
    if (!message) return undefined;
    const answer = fullText(message).trim();
    if (confirm && isLetter(answer)) return answer.charAt(0).toLowerCase();
    if (!terminal.attended && (confirm || /^[/!]/.test(answer))) return void terminal.enqueueFirst(message);
    if (isRequest) {
      if (terminal.rich) terminal.hooks?.history.add(message);
      return void terminal.enqueue(message);
    }
    if (confirm || answer === "") continue;
    if (choices.length === 0 || !/^\d[\d\s,]*$/.test(answer)) return answer;
    const labels = [...new Set(answer.match(/\d+/g))].map((number) => choices[Number(number) - 1]?.label);
    if (labels.every(Boolean) && (multiple || labels.length === 1)) return labels.join(", ");
  }
}

/** Gives the prompt for the answer. A yes-or-no question that fits on one row is its own prompt. */
function showQuestion(view: View, { text, detail, confirm, always, choices = [] }: Question): string {
  view.leaveGap();
  if (detail) view.remark(visible(detail));
  const keys = always ? "(y/a/n) " : "(y/n) ";
  const whole = `${visible(text)} ${keys}`;
  if (confirm && !whole.includes("\n") && widthOf(whole) < view.terminal.width - 4) return whole;
  view.remark(visible(text), style.bold);
  for (const [at, { label, description }] of choices.entries()) {
    view.remark(`  ${at + 1}. ${oneLine(label, 200)}${description ? `: ${description}` : ""}`);
  }
  return confirm ? keys : "answer> ";
}

function howToAnswer({ confirm, always, skippable, choices, multiple }: Question): string | undefined {
  if (!confirm && choices?.length) return `${multiple ? "numbers, with commas" : "a number"} · or your own words`;
  if (!confirm || !(always || skippable)) return undefined;
  const meanings = always ? `y for this run · a always, ${visible(always)} · n no` : "y yes · n no";
  return skippable ? `${meanings} · anything else is your next request` : meanings;
}
