// How a finished tool call looks: one line, and below it a change, the end of an output or the cause of a failure.

import { count, oneLine } from "../../../base/text.js";
import { tellingLines } from "../../../shell/failure-lines.js";
import { type CommandDetails, shortEnding, succeeded } from "../../../shell/outcome.js";
import { clip, clipMiddle, NARROW, style, visible, widthOf, wrap } from "../../../terminal/text.js";
import { contentLines, type FinishedCall, printedLines, SUCCESS_TAIL_LINES } from "../../shared/results.js";
import { closeUp, diffRows } from "./diff.js";
import { duration, remark } from "./lines.js";

const MAX_TAIL_LINES = 8;
const MAX_DIFF_LINES = 24;
const MAX_LINE_CELLS = 400;
/** Node's own stack frames would push the error's message out of the tail. */
const RUNTIME_FRAME = /^\s+at (.* \()?node:/;
/** npm and pip end their output with news of their own next version. */
const UPDATE_NOTICE = /^(npm notice|\[notice\])/;

/** The one line of a tool call. A long label loses its middle, so that the outcome always fits. */
export function callLine(name: string, label: string, outcome: string, width: number): string {
  const start = `  ${style.blue(visible(oneLine(name, 80)).toLowerCase().padEnd(5))} `;
  const end = outcome && `  ${outcome}`;
  const room = Math.max(12, Math.min(200, width - widthOf(start + end)));
  const ends = label.length > 1000 ? `${label.slice(0, 500)}…${label.slice(-500)}`.toWellFormed() : label;
  const text = visible(oneLine(ends.trim().replaceAll("\n", " ⏎ "), 4000));
  // A path keeps its end, which has the file's name.
  const isLongPath = /^[!-~]*\/[!-~]*$/.test(text) && text.length > room;
  const shown = isLongPath ? `…${text.slice(1 - room)}` : clipMiddle(text, room);
  return (start + shown + end).trimEnd();
}

/** All rows of a finished call. `number` is what the user gives to /out to see its whole output. */
export function callRows(call: FinishedCall, number: number, width: number, withDiff: boolean): string[] {
  const { summary = "", command, diff } = call.details ?? {};
  const more = (what: string): string => style.dim(remark(`(${what}; /out ${number} shows all)`, width, "      "));
  const line = (outcome: string, label = call.label): string => callLine(call.name, label, outcome, width);

  if (command) {
    const time = width < NARROW ? "" : style.dim(` · ${duration(command.durationMs)}`);
    if (call.status === "interrupted" || command.interrupted) return [line(style.yellow("stopped") + time)];
    const lines = printedLines(call.text, command);
    const { spillPath } = command;
    const filled = contentLines(lines, command);
    if (succeeded(command)) {
      const row = line(style.green("ok") + time);
      const { description } = call.input;
      const purpose = typeof description === "string" ? visible(oneLine(description, 200)) : "";
      if (purpose && widthOf(`${row} · ${purpose}`) <= width) return [row + style.dim(` · ${purpose}`)];
      const tail = filled.filter((text) => !UPDATE_NOTICE.test(text)).slice(-SUCCESS_TAIL_LINES);
      const below = purpose ? [purpose] : tail;
      return [row, ...below.map((text) => style.dim(clip(`      ${text}`, width)))];
    }
    const telling = filled.filter((text) => !RUNTIME_FRAME.test(text));
    const tail = tellingLines(telling, MAX_TAIL_LINES);
    const rows = tail.flatMap((text) => wrap(`      ${clip(text, Math.min(MAX_LINE_CELLS, 3 * width))}`, width));
    const shown = Math.min(telling.length, MAX_TAIL_LINES);
    const isWhole = shown === filled.length && !spillPath && !rows.some((row) => row.endsWith("…"));
    const share = shown < filled.length && !spillPath ? `${shown} of ${count(lines.length, "line")}` : "cut";
    if (command.blocked) rows.push(style.yellow(remark(`the sandbox blocked: ${command.blocked}`, width, "      ")));
    if (!isWhole) rows.push(more(share));
    return [line(style.red(failure(command, width)) + time), ...rows];
  }
  if (call.status === "interrupted") return [line(style.yellow("stopped"))];
  if (call.status !== "ok") {
    const outcome = call.status === "failed" ? style.red("FAILED") : style.yellow("not run");
    if (call.status === "skipped" || call.text === "") return [line(outcome)];
    const rows = remark(call.text.trim().slice(0, 2000).toWellFormed(), width, "      ").split("\n");
    const rest = rows.length > MAX_TAIL_LINES ? [more("the start")] : [];
    return [line(outcome), ...rows.slice(0, MAX_TAIL_LINES), ...rest];
  }
  const outcome = style.dim(visible(oneLine(summary, 100)));
  if (!diff || !withDiff || diff.startsWith("@@ -0,0 ")) return [line(outcome)];
  const near = closeUp(diff);
  const rows = diffRows(near.diff);
  const shown = rows
    .slice(0, MAX_DIFF_LINES)
    .map((row) => (widthOf(row) > MAX_LINE_CELLS ? clip(row, MAX_LINE_CELLS) : row));
  const isWhole = shown.length === rows.length && shown.every((row, at) => row === rows[at]);
  return [
    line(outcome, `${call.label}:${near.line}`),
    ...shown.map((row) => `    ${row}`),
    ...(isWhole ? [] : [more("the start")]),
  ];
}

function failure(command: CommandDetails, width: number): string {
  const { exitCode, failedStage, blocked } = command;
  if (exitCode === undefined) return "TIMED OUT";
  if (blocked !== undefined) return exitCode === 0 ? "BLOCKED" : `BLOCKED exit ${exitCode}`;
  return width < NARROW ? `FAILED ${exitCode || failedStage?.exitCode}` : `FAILED ${shortEnding(command)}`;
}
