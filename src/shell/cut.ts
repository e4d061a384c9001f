// Cuts a long output down to whole lines: its start, its end and the failures between, with the numbers that Read takes.
import { count, countLines } from "../base/text.js";
import { findFailures } from "./failure-lines.js";

/** So many failures get their context before the others get a line. */
const FIRST_FAILURES = 3;
const MAX_FAILURES = 500;
const LINES_BEFORE = 2;
const LINES_AFTER = 12;
const MAX_LINE_CHARACTERS = 400;
/** Room for the marker of one gap. */
const GAP_CHARACTERS = 50;

/** The failures get at most half of the room, and the start and the end get the rest. */
export function cutText(text: string, maxCharacters: number): string {
  const room = maxCharacters - GAP_CHARACTERS;
  const lines = text.replace(/\n$/, "").split("\n");
  const { shown, characters } = chooseFailures(lines, linesBetween(text, room / 2), room / 2);
  const [head, tail] = [headOf(text, room - characters), tailOf(text, room - characters)];
  const [from, to] = linesBetween(text, room - characters);
  const middle = [...shown].filter(([number]) => number >= from && number <= to).sort(([a], [b]) => a - b);
  const isInsideLine = !head.endsWith("\n") || text.at(-tail.length - 1) !== "\n";
  if (isInsideLine && middle.length === 0) {
    const size = count(text.length - head.length - tail.length, "character");
    return joinEnds(head, [sizeGap(size, head)], tail);
  }
  const parts: string[] = [];
  let next = from;
  for (const [number, line] of middle) {
    parts.push(...lineGap(next, number - 1), line);
    next = number + 1;
  }
  return joinEnds(head, [...parts, ...lineGap(next, to)], tail);
}

/** For an output of which only the start and the end are in memory. */
export function cutFlood(start: string, end: string, bytes: number, maxCharacters: number): string {
  const room = maxCharacters - GAP_CHARACTERS;
  const [head, tail] = [headOf(start, room), tailOf(end, room)];
  const size = count(bytes - Buffer.byteLength(head + tail), "byte");
  return joinEnds(head, [sizeGap(size, head)], tail);
}

function joinEnds(head: string, middle: string[], tail: string): string {
  return [head.replace(/\n$/, ""), ...middle, tail].join("\n");
}

/** The start, in half of `room`. It is whole lines, unless those would leave most of that unused. */
function headOf(text: string, room: number): string {
  const head = text.slice(0, Math.max(1, room / 2));
  const lines = head.slice(0, head.lastIndexOf("\n") + 1);
  // A cut may fall inside a surrogate pair.
  return lines.length >= head.length / 2 ? lines : head.replace(/[\ud800-\udbff]$/, "");
}

function tailOf(text: string, room: number): string {
  const tail = text.slice(-Math.max(1, room / 2));
  const lines = tail.slice(tail.indexOf("\n") + 1 || tail.length);
  return lines.length >= tail.length / 2 ? lines : tail.replace(/^[\udc00-\udfff]/, "");
}

/** The numbers of the first and the last line that neither the head nor the tail holds whole. */
function linesBetween(text: string, room: number): [number, number] {
  return [headOf(text, room).split("\n").length, countLines(text.slice(0, -tailOf(text, room).length))];
}

/** The numbered lines to show from that range, and the room that they take. */
function chooseFailures(
  lines: string[],
  [from, to]: [number, number],
  room: number,
): { shown: Map<number, string>; characters: number } {
  const shown = new Map<number, string>();
  let characters = 0;

  function addIfItFits(failure: number, reach: number): void {
    const first = Math.max(from, failure - Math.min(reach, LINES_BEFORE));
    const fresh = lines
      .slice(first - 1, Math.min(to, failure + reach))
      .map((line, index) => ({ number: first + index, text: `${first + index}→${clip(line)}` }))
      .filter(({ number }) => !shown.has(number));
    const opensGap = !fresh.some(({ number }) => shown.has(number - 1) || shown.has(number + 1));
    const cost = fresh.reduce((sum, { text }) => sum + text.length + 1, opensGap ? GAP_CHARACTERS : 0);
    if (fresh.length === 0 || characters + cost > room) return;
    characters += cost;
    for (const { number, text } of fresh) shown.set(number, text);
  }

  const indexes = findFailures(lines.slice(from - 1, to)).slice(0, MAX_FAILURES);
  for (const index of indexes.slice(0, FIRST_FAILURES)) addIfItFits(from + index, LINES_AFTER);
  for (const reach of [0, LINES_BEFORE, LINES_AFTER]) {
    for (const index of indexes) addIfItFits(from + index, reach);
  }
  return { shown, characters };
}

function clip(line: string): string {
  return line.length > MAX_LINE_CHARACTERS ? `${line.slice(0, MAX_LINE_CHARACTERS).toWellFormed()}…` : line;
}

/** Without commas in the numbers, which go into Read's `offset` as they are. */
function lineGap(from: number, to: number): string[] {
  if (from > to) return [];
  return [from === to ? `[line ${from} left out]` : `[lines ${from}-${to} left out]`];
}

function sizeGap(size: string, head: string): string {
  const line = head.split("\n").length;
  return line > 1 ? `[${size} left out, from line ${line}]` : `[${size} left out]`;
}
