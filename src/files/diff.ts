import { commonPrefixLength, commonSuffixLength, count, countLines, withCommas } from "../base/text.js";

export interface Hunk {
  oldStart: number;
  oldLines: number;
  newStart: number;
  newLines: number;
  lines: string[];
}

export interface Diff {
  /** The hunks of a unified diff, from the first "@@". */
  diff: string;
  /** Both are absent where counting would take too long. */
  added?: number;
  removed?: number;
  hunks: Hunk[];
}

const CONTEXT_LINES = 3;
/** Past either bound, all from the first change to the last is shown as replaced. */
const SEARCH_LIMITS = { maxEditLength: 2000, timeout: 500 };
const MAX_SEARCH_CHARACTERS = 8_000_000;

/** Time and size are bounded for any input. A diff that is cut to `maxCharacters` ends by saying so. */
export async function diffHunks(before: string, after: string, maxCharacters = 1_000_000): Promise<Diff> {
  if (before === after) return { diff: "", added: 0, removed: 0, hunks: [] };
  const prefix = commonPrefixLength(before, after);
  const suffix = commonSuffixLength(before, after, prefix);
  const start = linesBack(before, prefix, CONTEXT_LINES);
  const tail = before.length - linesOn(before, before.length - suffix, CONTEXT_LINES + 1);
  const from = before.slice(start, before.length - tail);
  const to = after.slice(start, after.length - tail);

  const found = await searchHunks(from, to);
  const hunks = found ?? [wholeHunk(from, to, maxCharacters)];
  const skipped = countLines(before.slice(0, start));
  for (const hunk of hunks) {
    hunk.oldStart += skipped - (hunk.oldLines === 0 ? 1 : 0);
    hunk.newStart += skipped - (hunk.newLines === 0 ? 1 : 0);
  }
  const lines = hunks.flatMap((hunk) => [
    `@@ -${hunk.oldStart},${hunk.oldLines} +${hunk.newStart},${hunk.newLines} @@`,
    ...hunk.lines,
  ]);
  const marked = (sign: string): number => lines.filter((line) => line.startsWith(sign)).length;
  const counts = found ? { added: marked("+"), removed: marked("-") } : await countChanges(from, to);
  const whole = lines.join("\n");
  const total = counts ? ` In all: ${count(counts.added, "line")} added, ${withCommas(counts.removed)} removed.` : "";
  const ending = whole.length > maxCharacters ? `\n\\ The diff is cut here.${total}` : "";
  return { diff: whole.slice(0, maxCharacters).toWellFormed() + ending, ...counts, hunks };
}

/** A line that only one side has is a change for certain, so only the others are searched, which is much less work. */
async function countChanges(from: string, to: string): Promise<{ added: number; removed: number } | undefined> {
  if (!from || !to) return { added: countLines(to), removed: countLines(from) };
  if (from.length + to.length > MAX_SEARCH_CHARACTERS) return undefined;
  const [oldLines, newLines] = [from.split(/(?<=\n)/), to.split(/(?<=\n)/)];
  const alsoIn = (lines: string[], others: Set<string>): string[] => lines.filter((line) => others.has(line));
  const { diffArrays } = await import("diff");
  const runs = diffArrays(alsoIn(oldLines, new Set(newLines)), alsoIn(newLines, new Set(oldLines)), SEARCH_LIMITS);
  if (!runs) return undefined;
  const kept = runs.reduce((sum, run) => sum + (run.added || run.removed ? 0 : run.count), 0);
  return { added: newLines.length - kept, removed: oldLines.length - kept };
}

async function searchHunks(from: string, to: string): Promise<Hunk[] | undefined> {
  if (!from || !to || from.length + to.length > MAX_SEARCH_CHARACTERS) return undefined;
  const { structuredPatch } = await import("diff");
  return structuredPatch("", "", from, to, "", "", { context: CONTEXT_LINES, ...SEARCH_LIMITS })?.hunks;
}

function wholeHunk(from: string, to: string, maxCharacters: number): Hunk {
  const oldLines = countLines(from);
  const newLines = countLines(to);
  const side = (sign: string, text: string, total: number): string[] => [
    ...text
      .slice(0, maxCharacters)
      .split("\n", total)
      .map((line) => sign + line),
    ...(text === "" || text.endsWith("\n") ? [] : ["\\ No newline at end of file"]),
  ];
  const lines = [...side("-", from, oldLines), ...side("+", to, newLines)];
  return { oldStart: 1, oldLines, newStart: 1, newLines, lines };
}

/** The start of the line that lies `lines` above the one that holds `index`. */
function linesBack(text: string, index: number, lines: number): number {
  const start = index === 0 ? 0 : text.lastIndexOf("\n", index - 1) + 1;
  return lines === 0 || start === 0 ? start : linesBack(text, start - 1, lines - 1);
}

/** The position after `lines` more line endings. */
function linesOn(text: string, index: number, lines: number): number {
  let position = index;
  for (let left = lines; left > 0 && position < text.length; left--) {
    position = text.indexOf("\n", position) + 1 || text.length;
  }
  return position;
}
