// Markdown within a line: code, emphasis and links.
import { style } from "../editor/style.js";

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

/** Word by word, so that no style is open where a row ends. */
export function styleWords(text: string, paint: (text: string) => string): string {
  return text.replace(/[^ \u3001-\u9fff]+|[\u3001-\u9fff]/g, (word) => paint(word));
}

/** Without colour the markers stay, since nothing else would show what they mean. */
export function inline(text: string): string {
  if (style.level === 0) return text;
  let [shown, end] = ["", 0];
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
  // The address is always shown: a title could say anything.
  return title === address ? style.underline(address) : `${inline(title)} (${style.underline(address)})`;
}

/** The start of an unfinished line that will look the same whatever follows. */
export function settledPart(text: string): string {
  let [settled, end] = [0, 0];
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
