// Cuts a long output down to whole lines: its start, its end and the failures between, with the numbers that Read takes.
import { count, countLines } from "../base/text.js";
import type { Failure } from "./failure-lines.js";

/** The most room that the failures take from the start and the end. */
const FAILURES_SHARE = 0.5;
/** So many failures get their context before the others get a line. */
const FIRST_FAILURES = 3;
const MAX_LINE_CHARACTERS = 400;
/** Room for the marker of one gap. */
const GAP_CHARACTERS = 50;

export interface LongOutput {
  /** Plain text from its beginning, and up to its end. Both are the whole of it, unless it was a flood. */
  start: string;
  end: string;
  /** The size of an output that was too long to keep in memory. */
  floodBytes?: number;
  newlines: number;
  failures: Failure[];
}

interface Edges {
  head: string;
  tail: string;
  /** The first and last line that neither holds whole. */
  from: number;
  to: number;
  isInsideLine: boolean;
}

export function cutOutput(output: LongOutput, maxCharacters: number): string {
  const room = maxCharacters - GAP_CHARACTERS;
  const failuresRoom = room * FAILURES_SHARE;
  const chosen = chooseLines(output.failures, edges(output, room - failuresRoom), failuresRoom);
  const kept = edges(output, room - chosen.characters);
  const { head, tail, from, to } = kept;
  const middle = [...chosen.lines].filter(([number]) => number >= from && number <= to).sort(([a], [b]) => a - b);
  const parts = [head.replace(/\n$/, "")];
  if (kept.isInsideLine && middle.length === 0) return [...parts, sizeGap(output, kept), tail].join("\n");

  let next = from;
  for (const [number, line] of middle) {
    parts.push(...lineGap(next, number - 1), line);
    next = number + 1;
  }
  return [...parts, ...lineGap(next, to), tail].join("\n");
}

/** The start and the end to show. They are whole lines, unless those would leave most of the room unused. */
function edges({ start, end, newlines }: LongOutput, room: number): Edges {
  const half = Math.max(1, Math.floor(room / 2));
  const first = start.slice(0, half);
  const last = end.slice(-half);
  const firstLines = first.slice(0, first.lastIndexOf("\n") + 1);
  const lastLines = last.slice(last.indexOf("\n") + 1 || last.length);
  const isHeadWhole = firstLines.length >= first.length / 2;
  const isTailWhole = lastLines.length >= last.length / 2;
  return {
    // A cut may fall inside a surrogate pair.
    head: isHeadWhole ? firstLines : first.replace(/[\ud800-\udbff]$/, ""),
    tail: isTailWhole ? lastLines : last.replace(/^[\udc00-\udfff]/, ""),
    from: countLines(firstLines) + 1,
    to: newlines + (end.endsWith("\n") ? 0 : 1) - countLines(lastLines),
    isInsideLine: !isHeadWhole || !isTailWhole,
  };
}

/** The numbered lines to show from between the edges, and the room that they take. */
function chooseLines(
  all: Failure[],
  { from, to }: Edges,
  room: number,
): { lines: Map<number, string>; characters: number } {
  const lines = new Map<number, string>();
  let characters = 0;
  const isBetween = (number: number): boolean => number >= from && number <= to;

  function addIfItFits({ line, context }: Failure, reach: number): void {
    const fresh = [...context]
      .filter(([number]) => Math.abs(number - line) <= reach && isBetween(number) && !lines.has(number))
      .map(([number, text]) => ({ number, text: `${number}→${clip(text)}` }));
    const opensGap = !fresh.some(({ number }) => lines.has(number - 1) || lines.has(number + 1));
    const cost = fresh.reduce((sum, { text }) => sum + text.length + 1, opensGap ? GAP_CHARACTERS : 0);
    if (fresh.length === 0 || characters + cost > room) return;
    characters += cost;
    for (const { number, text } of fresh) lines.set(number, text);
  }

  const failures = all.filter(({ line }) => isBetween(line));
  for (const failure of failures.slice(0, FIRST_FAILURES)) addIfItFits(failure, Infinity);
  for (const reach of [0, 2, Infinity]) for (const failure of failures) addIfItFits(failure, reach);
  return { lines, characters };
}

function clip(line: string): string {
  return line.length > MAX_LINE_CHARACTERS ? `${line.slice(0, MAX_LINE_CHARACTERS).toWellFormed()}…` : line;
}

/** Without commas in the numbers, which go into Read's `offset` as they are. */
function lineGap(from: number, to: number): string[] {
  if (from > to) return [];
  return [from === to ? `[line ${from} left out]` : `[lines ${from}-${to} left out]`];
}

function sizeGap({ start, floodBytes }: LongOutput, { head, tail, from, to }: Edges): string {
  const size = floodBytes
    ? count(floodBytes - Buffer.byteLength(head + tail), "byte")
    : count(start.length - head.length - tail.length, "character");
  return to > from ? `[${size} left out, from line ${from}]` : `[${size} left out]`;
}
