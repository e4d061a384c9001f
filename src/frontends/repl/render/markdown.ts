// Turns streamed Markdown into rows. A row is printed once, as soon as nothing that follows can change it.
import { style, widthOf, wrap } from "../../../terminal/text.js";
import { highlighter } from "./highlight.js";
import { tableRows } from "./table.js";

const FENCE = /^(\s*)(`{3,}(?!.*?`)|~{3,})\s*(\S*)/;
const RULE = /^ {0,3}([-*_])( *\1){2,} *$/;
const MARKER = /^(\s*)(#{1,6} +|[-*+] +|\d{1,9}[.)] +|> ?)?/;
const TABLE_DIVIDER = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
/** An unfinished table is previewed by its heading and its last rows, so that a repaint stays cheap. */
const PREVIEWED_TABLE_ROWS = 8;
/** Of a longer unfinished line only the end is looked at, so that a repaint stays cheap. */
const MAX_PREVIEWED_CHARACTERS = 8000;

export class Markdown {
  #partial = "";
  /** How many rows of the unfinished line are printed already, and the width that they were wrapped to. */
  #printed = { rows: 0, width: 0 };
  #fence: { mark: string; indent: number; highlight(line: string): string } | undefined;
  #table: string[] = [];
  #gap: "at the start" | "none" | "due" = "at the start";

  readonly #print: (row: string) => void;
  readonly #width: () => number;

  constructor(print: (row: string) => void, width: () => number) {
    this.#print = print;
    this.#width = width;
  }

  /** The caller must have removed control characters from the text, with `inert`. */
  push(text: string): void {
    const [first = "", ...later] = text.split("\n");
    this.#partial += first;
    for (const next of later) {
      this.#finishLine(this.#partial);
      this.#partial = next;
    }
  }

  end(): void {
    if (this.#partial !== "") this.push("\n");
    this.#endTable();
  }

  /** Prints the rows of the unfinished line that can no longer change, and returns the others. */
  preview(): string[] {
    const partial = this.#partial;
    if (partial.length > MAX_PREVIEWED_CHARACTERS) return wrap(partial.slice(-500).toWellFormed(), this.#width());
    if (this.#fence || /^\s*(```|~~~)/.test(partial)) return partial ? [partial] : [];
    if (/^\s*(\||$)/.test(partial)) return this.#table.length > 2 ? this.#tableAsRows(PREVIEWED_TABLE_ROWS) : [];
    this.#endTable();
    const settled = settledPart(partial);
    if (this.#printed.rows === 0) this.#printed.width = this.#width();
    if (/[a-z\u0080-\uffff]/i.test(settled)) this.#printNewRows(prose(settled, this.#printed.width).slice(0, -1));
    return [...(this.#gap === "due" ? [""] : []), ...prose(partial, this.#printed.width).slice(this.#printed.rows)];
  }

  #finishLine(line: string): void {
    const inTable = !this.#fence && /^\s*\|/.test(line);
    if (!inTable) this.#endTable();
    const [, indent = "", mark, language = ""] = FENCE.exec(line) ?? [];
    if (this.#fence) {
      const closes = mark?.startsWith(this.#fence.mark) && language === "" && indent.length < this.#fence.indent + 4;
      // A fence inside a list is indented. That indent is removed, so that the code copies as written.
      const code = line.slice(Math.min(this.#fence.indent, line.search(/\S|$/)));
      this.#printRow(closes ? style.dim(code) : this.#fence.highlight(code));
      if (closes) this.#fence = undefined;
    } else if (mark) {
      this.#fence = { mark, indent: indent.length, highlight: highlighter(language.toLowerCase()) };
      this.#printRow(style.dim(line.trim()));
    } else if (inTable) this.#table.push(line);
    else if (line.trim() === "") this.#gap = this.#gap === "at the start" ? this.#gap : "due";
    else if (RULE.test(line)) this.#printRow(style.dim("─".repeat(Math.min(40, this.#width()))));
    else this.#printNewRows(prose(line, this.#printed.rows > 0 ? this.#printed.width : this.#width()));
    this.#printed.rows = 0;
  }

  #printNewRows(rows: string[]): void {
    for (; this.#printed.rows < rows.length; this.#printed.rows++) this.#printRow(rows[this.#printed.rows] ?? "");
  }

  #printRow(row: string): void {
    if (this.#gap === "due") this.#print("");
    this.#gap = "none";
    this.#print(row);
  }

  #endTable(): void {
    for (const row of this.#tableAsRows()) this.#printRow(row);
    this.#table = [];
  }

  #tableAsRows(lastRows = Number.POSITIVE_INFINITY): string[] {
    const [heading = "", divider = ""] = this.#table;
    if (!TABLE_DIVIDER.test(divider)) return this.#table.slice(-lastRows);
    const body = this.#table.slice(Math.max(2, this.#table.length - lastRows));
    const rows = [heading, ...body].map((line) => cellsOf(line).map(inline));
    const right = cellsOf(divider).map((cell) => /^-+:$/.test(cell));
    return tableRows(rows, this.#width(), right);
  }
}

function cellsOf(line: string): string[] {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|").replaceAll("\t", " "));
}

function prose(line: string, width: number): string[] {
  const [start = "", indent = "", marker = ""] = MARKER.exec(line) ?? [];
  const margin = indent.replaceAll("\t", "    ");
  const text = line.slice(start.length).trimEnd().replaceAll("\t", "    ");
  // An indented line may be code, in which a star or a line break would matter.
  if (!marker && margin.length >= 4) return [line];
  if (marker.startsWith("#")) {
    const heading = style.level ? styleWords(inline(text), style.bold) : marker + text;
    return wrap(heading, width);
  }
  const lead = margin + (marker.startsWith(">") ? `${style.dim("│")} ` : marker.replace(/^[-*+]/, "•"));
  const hang = marker.startsWith(">") ? lead : " ".repeat(widthOf(lead));
  return wrap(inline(text), Math.max(10, width - widthOf(lead)), "").map((row, at) => (at ? hang : lead) + row);
}

/** Each span is bounded, so a line full of stray markers still takes linear time. */
const SPAN = new RegExp(
  [
    /\\(?<escaped>[*_`[\]|~#])/,
    /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>.{1,500}?)(?<!`)\k<ticks>(?!`)/,
    /(?<![*\w/])\*\*(?=\S)(?<strong>.{1,500}?)(?<=\S)\*\*(?!\*)/,
    /(?<![*\w/])\*(?![\s*.])(?<stressed>.{1,500}?)(?<![\s*/])\*(?![*\w])/,
    /(?<![\w/])_(?![\s_])(?<underscored>.{1,500}?)(?<![\s_])_(?!\w)/,
    /~~(?=\S)(?<struck>.{1,500}?)~~/,
    /(?<![\w\]])\[(?<title>[^\]]{1,500})\]\((?<address>[^\s)]{1,500})\)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);
const OPENER = /[*`~[\\]|(?<![^\W_])_/;

/** Styles each word by itself, so that no style is left open where the line is wrapped. */
function styleWords(text: string, paint: (text: string) => string): string {
  return text.replace(/[^ \u3001-\u9fff]+|[\u3001-\u9fff]/g, (word) => paint(word));
}

/** Renders inline Markdown. Without colour, markers such as ** stay, since nothing else would show them. */
function inline(text: string): string {
  if (style.level === 0) return text;
  let shown = "";
  let end = 0;
  for (const { 0: whole, index, groups = {} } of text.matchAll(SPAN)) {
    shown += text.slice(end, index) + span(groups);
    end = index + whole.length;
  }
  return shown + text.slice(end);
}

function span(groups: Record<string, string | undefined>): string {
  const { escaped, code, strong, stressed, underscored, struck, title = "", address = "" } = groups;
  const italic = stressed ?? underscored;
  if (escaped) return escaped;
  if (code) return styleWords(code, style.cyan);
  if (strong) return styleWords(inline(strong), style.bold);
  if (italic) return styleWords(inline(italic), style.italic);
  if (struck) return styleWords(inline(struck), style.strikethrough);
  // A link's address is always shown, since its title could hide where it leads.
  return title === address ? style.underline(address) : `${inline(title)} (${style.underline(address)})`;
}

/** The start of an unfinished line that will look the same whatever follows. */
function settledPart(text: string): string {
  let settled = 0;
  let end = 0;
  for (const { 0: whole, index } of [...text.matchAll(SPAN), { 0: "", index: text.length }]) {
    const between = text.slice(end, index);
    const opener = between.search(OPENER);
    const space = between.lastIndexOf(" ", opener < 0 ? undefined : opener);
    if (space >= 0) settled = end + space;
    if (opener >= 0) break;
    end = index + whole.length;
  }
  return text.slice(0, settled);
}
