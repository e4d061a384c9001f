// Says why an Edit found no match, so that the model's next try does.
import { countLines } from "../base/text.js";
import { Pager } from "./pager.js";

const MAX_SEARCH_CHARACTERS = 4_000_000;
const MAX_SHOWN_LINES = 30;

/** Look-alike spaces, quotes, dashes and accents, all in one form. */
export function withPlainPunctuation(text: string): string {
  return text
    .normalize()
    .replace(/[\xa0\u2000-\u200a\u202f]/g, " ")
    .replace(/[\u200b\ufeff]/g, "")
    .replace(/[‘’]/g, "'")
    .replace(/[“”]/g, '"')
    .replace(/[‐-―−]/g, "-");
}

/** Ways to blur both texts that keep their lines, each with what a match after it would mean. */
const BLURS: [blur: (text: string) => string, cause: string][] = [
  [(text) => text.replace(/^ *\d+→/gm, ""), "Leave out the line numbers that Read shows."],
  [(text) => text.replace(/ +/g, " ").replace(/ $/gm, ""), "The number of spaces differs."],
  [(text) => text.replace(/[ \t]+/g, " "), "The whitespace differs: one has tabs where the other has spaces."],
  [(text) => text.replace(/[ \t]+/g, ""), "The indentation or other whitespace differs."],
  [
    (text) => withPlainPunctuation(text).replace(/[ \t]+/g, ""),
    "Characters that look alike differ: curly quotes, dashes, special spaces or the form of an accent.",
  ],
];

/** Both texts have plain line endings. */
export function explainMiss(wholeText: string, wanted: string, maxCharacters: number): string {
  const text = wholeText.slice(0, MAX_SEARCH_CHARACTERS);
  const { line, cause } = blurredMatch(text, wanted) ?? { line: mostSimilarLine(text, wanted), cause: "" };
  if (line === undefined) return "Nothing in it is similar. Read it again and copy the text exactly.";
  const limit = Math.min(countLines(wanted) + 2, MAX_SHOWN_LINES);
  const pager = new Pager({ offset: Math.max(1, line - 1), limit, charOffset: 0, maxCharacters });
  pager.take(text);
  return `${cause} The nearest lines, to copy from exactly:\n${pager.numbered()}`.trimStart();
}

function blurredMatch(text: string, wanted: string): { line: number; cause: string } | undefined {
  for (const [blur, cause] of BLURS) {
    const haystack = blur(text);
    const needle = blur(wanted);
    const at = needle.trim() ? haystack.indexOf(needle) : -1;
    if (at !== -1) return { line: countLines(haystack.slice(0, at + 1)), cause };
  }
  return undefined;
}

/** Each word that a line shares with a wanted line votes for the line where the match would then start. */
function mostSimilarLine(text: string, wanted: string): number | undefined {
  const words = (line: string): Set<string> => new Set(line.toLowerCase().match(/[\p{L}\p{N}_]+/gu));
  const wantedLines = new Map<string, number[]>();
  for (const [index, line] of wanted.split("\n", MAX_SHOWN_LINES).entries()) {
    for (const word of words(line)) wantedLines.set(word, [...(wantedLines.get(word) ?? []), index]);
  }
  const votes = new Map<number, number>();
  let best: number | undefined;
  for (const [index, line] of text.split("\n").entries()) {
    for (const word of words(line)) {
      for (const offset of wantedLines.get(word) ?? []) {
        const start = Math.max(1, index - offset + 1);
        const total = (votes.get(start) ?? 0) + word.length;
        if (best === undefined || total > (votes.get(best) ?? 0)) best = start;
        votes.set(start, total);
      }
    }
  }
  // A short file is worth showing even when it shares no word.
  return best ?? (text !== "" && countLines(text) <= 3 ? 1 : undefined);
}
