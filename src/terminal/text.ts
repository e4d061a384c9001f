// Colours, measures, cuts and wraps text by terminal cells.

import { stripVTControlCharacters } from "node:util";
import { Chalk } from "chalk";
import { inert } from "../base/terminal-text.js";

/** The terminal's own 16 colours, so that any theme stays readable. Off until a terminal turns it on. */
export const style = new Chalk({ level: 0 });

/** For text that must be seen exactly, such as a command or a diff: the CR of a CRLF shows too. */
export function visible(text: string): string {
  return inert(text.replaceAll("\r", "␍"));
}

/** In a terminal narrower than this, details such as times and key hints are left out. */
export const NARROW = 60;
/** Text in which each code unit is one cell. */
const SIMPLE = /^[\x20-\x7e·…─│•]*$/;
// biome-ignore lint/suspicious/noControlCharactersInRegex: it finds our own colour codes
const COLOUR = /(\x1b\[[\d;]*m)/;
/** Where a line may wrap: before a space, and between Chinese or Japanese characters. */
const BREAK = /(?<=\S)(?= )|(?<=[\u3001-\u9fff\uff0c])(?=[\u3041-\u3096\u30a1-\u30fa\u4e00-\u9fff])/;
/** Intl.Segmenter copies its whole input for each grapheme, so it is given pieces of at most this length. */
const PIECE_LENGTH = 256;

let unicode: { measure: (text: string) => number; segmenter: Intl.Segmenter } | undefined;

/** The Unicode tables cost start-up time, so the caller loads them once the prompt is on screen. */
export async function loadUnicode(): Promise<void> {
  const { default: measure } = await import("string-width");
  unicode ??= { measure, segmenter: new Intl.Segmenter() };
}

/** Cuts between graphemes, unless one fills a whole piece. */
function splitIntoPieces(text: string, segmenter: Intl.Segmenter): string[] {
  const pieces: string[] = [];
  let start = 0;
  while (text.length - start > PIECE_LENGTH) {
    // The last code unit may be half of a character, so the cut is before the grapheme that holds the one before it.
    const last = segmenter.segment(text.slice(start, start + PIECE_LENGTH)).containing(PIECE_LENGTH - 2);
    const end = start + (last?.index || PIECE_LENGTH);
    pieces.push(text.slice(start, end));
    start = end;
  }
  return [...pieces, text.slice(start)];
}

/** What the user sees as single characters: a joined emoji, a letter with its accents. */
export function graphemes(text: string): string[] {
  if (!unicode || SIMPLE.test(text)) return [...text];
  const { segmenter } = unicode;
  const pieces = splitIntoPieces(text, segmenter);
  return pieces.flatMap((piece) => Array.from(segmenter.segment(piece), ({ segment }) => segment));
}

export function widthOf(text: string): number {
  const bare = stripVTControlCharacters(text);
  if (!unicode || SIMPLE.test(bare)) return bare.length;
  const { measure, segmenter } = unicode;
  return splitIntoPieces(bare, segmenter).reduce((cells, piece) => cells + measure(piece), 0);
}

/** How many rows the lines take once the terminal has folded them. */
export function heightOf(lines: string[], width: number): number {
  return lines.reduce((sum, line) => sum + Math.max(1, Math.ceil(widthOf(line) / width)), 0);
}

export function padded(text: string, width: number): string {
  return text + " ".repeat(Math.max(0, width - widthOf(text)));
}

/** One row of at most `width` cells, ending in "…" if it was cut. Colours are kept. */
export function clip(text: string, width: number): string {
  const row = text.slice(0, width * 40).replace(/\t|\n/g, "  ");
  if (widthOf(row) <= width) return row;
  let kept = "";
  let room = width - 1;
  for (const part of row.split(COLOUR)) {
    for (const character of graphemes(COLOUR.test(part) || room < 0 ? "" : part)) {
      room -= widthOf(character);
      if (room < 0) return `${kept}…${row.includes("\x1b") ? "\x1b[0m" : ""}`;
      kept += character;
    }
    if (COLOUR.test(part)) kept += part;
  }
  return kept;
}

/** As `clip`, for one line without colours, but it is the middle that is left out. */
export function clipMiddle(text: string, width: number): string {
  if (widthOf(text) <= width) return text;
  let end = "";
  for (const character of graphemes(text).reverse()) {
    if (widthOf(character + end) > width / 2) break;
    end = character + end;
  }
  return clip(text, width - widthOf(end)) + end;
}

/** Breaks a line at spaces; later rows start with `hang`. A word wider than a row is left for the terminal to fold. */
export function wrap(line: string, width: number, hang = /^ */.exec(line)?.[0] ?? ""): string[] {
  if (line.length <= width / 2) return [line];
  const rows: string[] = [];
  let row = "";
  let used = 0;
  for (const word of line.split(BREAK)) {
    const cells = widthOf(word);
    const foldsAnyway = cells > width && used < width / 2;
    if (row !== "" && used + cells > width && !foldsAnyway) {
      rows.push(row);
      row = hang + word.trimStart();
      used = widthOf(row);
    } else {
      row += word;
      used += cells;
    }
  }
  return [...rows, row];
}
