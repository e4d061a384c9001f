import { style, widthOf, wrap } from "../../../terminal/text.js";

const GAP = "  ";
/** A column of sentences is not squeezed below this. */
const MIN_WRAPPED_WIDTH = 12;

/** The heading comes first. Cells wrap to fit; where even that fails, each row becomes a list. Nothing is dropped. */
export function tableRows(cells: string[][], width: number, alignRight: boolean[] = []): string[] {
  const [heading = [], ...body] = cells;
  const widths = fit(cells, width);
  if (!widths && body.length > 0) {
    const item = (cell: string, at: number): string[] =>
      cell ? wrap(`${style.dim(`${heading[at] ?? ""}:`)} ${cell}`, width, GAP) : [];
    return body.flatMap((row, at) => [...(at ? [""] : []), ...row.flatMap(item)]);
  }
  if (!widths) return wrap(heading.join(GAP), width);
  const layOut = (row: string[]): string[] => {
    const parts = widths.map((columnWidth, at) => wrap(row[at] ?? "", columnWidth, ""));
    const place = (part: string, at: number): string => {
      const fill = " ".repeat(Math.max(0, (widths[at] ?? 0) - widthOf(part)));
      return alignRight[at] ? fill + part : part + fill;
    };
    return Array.from({ length: Math.max(...parts.map(({ length }) => length)) }, (_, line) =>
      parts
        .map((part, at) => place(part[line] ?? "", at))
        .join(GAP)
        .trimEnd(),
    );
  };
  const rule = widths.map((columnWidth) => "─".repeat(columnWidth)).join(GAP);
  return [...layOut(heading).map((row) => style.bold(row)), style.dim(rule), ...body.flatMap(layOut)];
}

/** The width of each column. The widest is narrowed until the table fits; undefined if it cannot. */
function fit(cells: string[][], width: number): number[] | undefined {
  const widest = (texts: string[]): number => texts.reduce((most, text) => Math.max(most, widthOf(text)), 0);
  const length = cells.reduce((most, row) => Math.max(most, row.length), 0);
  const columns = Array.from({ length }, (_, at) => {
    const texts = cells.map((row) => row[at] ?? "");
    const least = Math.max(MIN_WRAPPED_WIDTH, widest(texts.flatMap((text) => wrap(text, 1, ""))));
    return { width: Math.min(width, widest(texts)), least };
  });
  if (columns.some(({ least }) => least > width)) return undefined;
  let excess = columns.reduce((sum, column) => sum + column.width + GAP.length, -GAP.length) - width;
  for (; excess > 0; excess--) {
    const [column] = columns.filter((each) => each.width > each.least).sort((a, b) => b.width - a.width);
    if (!column) return undefined;
    column.width--;
  }
  return columns.map((column) => column.width);
}
