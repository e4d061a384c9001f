import { style, visible } from "../../../terminal/text.js";

export function diffLine(line: string): string {
  if (/^(---|\+\+\+) ([ab]\/|\/dev\/null)/.test(line)) return style.bold(line);
  // A line of the list of files that comes first in /diff.
  if (/^[ADMRT] /.test(line)) return line;
  if (line.startsWith("@@")) return style.cyan(line);
  if (line.startsWith("+")) return style.green(line);
  return line.startsWith("-") ? style.red(line) : style.dim(line);
}

/** Every character of a unified diff. */
export function diffRows(diff: string): string[] {
  return visible(diff).replace(/\n$/, "").split("\n").map(diffLine);
}

/** Cuts a diff to its changed lines with one line of context, and gives the first changed line's number. */
export function closeUp(diff: string): { diff: string; line: number } {
  const lines = diff.split("\n");
  const isChange = (at: number): boolean => /^[-+\\]/.test(lines[at] ?? "");
  const isKept = (at: number): boolean =>
    !lines[at]?.startsWith("@@") && (isChange(at - 1) || isChange(at) || isChange(at + 1));
  const first = lines.findIndex((_, at) => isKept(at));
  const kept = lines.flatMap((line, at) => {
    if (!isKept(at)) return [];
    return at > first && !isKept(at - 1) ? ["…", line] : line;
  });
  const start = Number(/^@@ -\S+ \+(\d+)/.exec(diff)?.[1] ?? 1);
  return { diff: kept.join("\n"), line: Math.max(1, start + lines.findIndex((_, at) => isChange(at)) - 1) };
}
