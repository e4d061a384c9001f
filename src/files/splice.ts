// The model sees every line ending as "\n". These functions match and replace in that view, and leave each real
// ending as it was.
import { commonPrefixLength, commonSuffixLength } from "../base/text.js";

/** A lone CR ends a line only in a file that has no LF. */
export function withPlainEndings(text: string): string {
  return text.includes("\n") ? text.replaceAll("\r\n", "\n") : text.replaceAll("\r", "\n");
}

/** The ending that most of the lines have. */
export function usualEnding(text: string): string {
  if (!text.includes("\r")) return "\n";
  if (!text.includes("\n")) return "\r";
  return text.split("\r\n").length > text.split(/(?<!\r)\n/).length ? "\r\n" : "\n";
}

export function findAll(text: string, wanted: string, { overlapping = false, limit = Infinity } = {}): number[] {
  const found: number[] = [];
  for (let at = text.indexOf(wanted); at !== -1 && found.length < limit; ) {
    found.push(at);
    at = text.indexOf(wanted, at + (overlapping ? 1 : wanted.length));
  }
  return found;
}

/** Replaces `oldText` at each of `positions`. They, and both texts, are as `withPlainEndings` shows them. */
export function splice(text: string, positions: number[], oldText: string, newText: string): string {
  // What both texts start and end with stays untouched, and so do its line endings.
  const prefix = commonPrefixLength(oldText, newText);
  const suffix = commonSuffixLength(oldText, newText, prefix);
  const newLines = newText.slice(prefix, newText.length - suffix).split("\n");
  const realPosition = positionMapper(text);
  const endingAt = endingFinder(text);
  const parts: string[] = [];
  let copied = 0;
  for (const position of positions) {
    const start = realPosition(position + prefix);
    const end = realPosition(position + oldText.length - suffix);
    const oldEndings = text.slice(start, end).match(/\r?\n/g);
    const lines = newLines.map((line, index) =>
      index === 0 ? line : (oldEndings?.[index - 1] ?? endingAt(end)) + line,
    );
    parts.push(text.slice(copied, start), lines.join(""));
    copied = end;
  }
  return parts.join("") + text.slice(copied);
}

/** Maps rising positions in the plain view to positions in `text`. */
function positionMapper(text: string): (position: number) => number {
  let dropped = 0;
  let next = text.indexOf("\r\n");
  return (position) => {
    for (; next !== -1 && next < position + dropped; next = text.indexOf("\r\n", next + 2)) dropped++;
    return position + dropped;
  };
}

/** Gives the ending of the line at rising positions; for a last line without one, that of the line before. */
function endingFinder(text: string): (position: number) => string {
  const last = text.lastIndexOf("\n");
  const bare = last === -1 && text.includes("\r") ? "\r" : "\n";
  let next = -1;
  return (position) => {
    if (next < position) next = position > last ? last : text.indexOf("\n", position);
    return text[next - 1] === "\r" ? "\r\n" : bare;
  };
}
