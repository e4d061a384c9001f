import { commonPrefixLength, commonSuffixLength } from "../../../base/text.js";
import { style, visible } from "../../../terminal/text.js";

export function diffLine(line: string): string {
  if (/^(---|\+\+\+) ([ab]\/|\/dev\/null)/.test(line)) return style.bold(line);
  // A line of the list of files that comes first in /diff.
  if (/^[ADMRT] /.test(line)) return line;
  if (line.startsWith("@@")) return style.cyan(line);
  return line.startsWith("+") ? style.green(line) : line.startsWith("-") ? style.red(line) : style.dim(line);
}

/** Every character of a unified diff. Where one line replaces one other, the part that differs stands out. */
export function diffRows(diff: string): string[] {
  const lines = visible(diff).replace(/\n$/, "").split("\n");
  const signs = ` ${lines.map((line) => line[0] ?? " ").join("")} `;
  const startsPair = (at: number): boolean => /^[^-]-\+[^+]/.test(signs.slice(at, at + 4));
  return lines.map((line, at) => {
    const other = startsPair(at) ? lines[at + 1] : at > 0 && startsPair(at - 1) ? lines[at - 1] : undefined;
    return diffLine(other === undefined || /^(---|\+\+\+) /.test(line) ? line : marked(line, other));
  });
}

function marked(line: string, other: string): string {
  // Only ASCII lines are marked: an escape sequence inside an emoji or an accented letter would break it.
  if (/[^\t -~]/.test(line)) return line;
  const shared = commonPrefixLength(line.slice(1), other.slice(1));
  const end = line.length - commonSuffixLength(line.slice(1), other.slice(1), shared);
  const before = line.slice(0, shared + 1);
  const changed = line.slice(shared + 1, end);
  if (changed.length > line.trim().length * 0.7) return line;
  return before + (changed.trim() ? style.bold(changed) : style.inverse(changed)) + line.slice(end);
}

/** Cuts a diff to its changed lines with one line of context, and gives the first changed line's number. */
export function closeUp(diff: string): { diff: string; line: number } {
  const lines = diff.split("\n");
  const isChange = (at: number): boolean => /^[-+\\]/.test(lines[at] ?? "");
  const isKept = (at: number): boolean =>
    !lines[at]?.startsWith("@@") && (isChange(at - 1) || isChange(at) || isChange(at + 1));
  const first = lines.findIndex((_, at) => isKept(at));
  const kept = lines.flatMap((line, at) => (!isKept(at) ? [] : at > first && !isKept(at - 1) ? ["…", line] : [line]));
  const start = Number(/^@@ -\S+ \+(\d+)/.exec(diff)?.[1] ?? 1);
  return { diff: kept.join("\n"), line: Math.max(1, start + lines.findIndex((_, at) => isChange(at)) - 1) };
}
