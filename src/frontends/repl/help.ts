// /help: the commands and the keys.

import type { Command } from "../../agent/extension.js";
import { oneLine } from "../../base/text.js";
import type { Terminal } from "../../terminal/terminal.js";
import { clip, NARROW, padded, style, visible, wrap } from "../../terminal/text.js";
import { remark } from "./render/lines.js";

type Entry = [name: string, meaning: string];

const NAME_COLUMN = { wide: 22, narrow: 12 };
/** These get a row each, and the others only their names, so that /help fits a screen of 40 rows. */
const EVERYDAY = "new resume diff undo rewind then status model mode plan compact".split(" ");
const MAX_NAME_ROWS = 7;
const PREFIXES: Entry[] = [
  ["@path", "attach a file or an image"],
  ["!command", "run it; the model sees the output"],
  ["!!command", "run it with the terminal, in private"],
];
const KEYS: Entry[] = [
  ["Enter", "send; in a turn, at its next step"],
  ["Ctrl-J", "start a new line; so does \\ Enter"],
  ["Esc", "stop the turn; so does Ctrl-C"],
  ["Shift-Tab", "step through the permission modes"],
  ["Ctrl-B", "move a command to the background"],
  ["Tab", "complete a command, path or session"],
  ["Up, Ctrl-R", "recall or search what you sent"],
  ["Ctrl-G", "edit the draft in $EDITOR"],
  ["Ctrl-O", "show the last tool output"],
  ["Ctrl-V", "attach the clipboard's image"],
];

export function helpText(commands: Command[], { width, rich }: Terminal, showsAll: boolean): string {
  const column = width < NARROW ? NAME_COLUMN.narrow : NAME_COLUMN.wide;
  const rows = ([name, meaning]: Entry): string[] => {
    const line = `  ${padded(`${style.cyan(name)}  `, column)}${meaning}`;
    return showsAll ? wrap(line, width, " ".repeat(column + 2)) : [clip(line, width)];
  };
  const described = commands.filter(({ name }) => showsAll || EVERYDAY.includes(name));
  const entries = described.map(({ name, argumentHint = "", description }): Entry => {
    const hint = showsAll || `/${name} ${argumentHint}  `.length <= column ? argumentHint : "";
    const fits = showsAll || description.length <= width - column - 2;
    const meaning = fits ? description : description.replace(/[,;] .*/s, "");
    return [visible(oneLine(`/${name} ${hint}`, 80)), visible(oneLine(meaning, 120))];
  });
  const others = commands.filter((each) => !described.includes(each)).map(({ name }) => `/${oneLine(name, 40)}`);
  const names = others.length > 0 ? remark(others.join(" "), width).split("\n") : [];
  if (names.length > MAX_NAME_ROWS) names.splice(MAX_NAME_ROWS - 1, names.length, "  …");
  const more = showsAll ? "" : "/help all explains every command\n";
  return [
    ...entries.flatMap(rows),
    ...names.map((row) => style.cyan(row)),
    "",
    ...(rich ? [...PREFIXES, ...KEYS] : PREFIXES).flatMap(rows),
    "",
    style.dim(remark(`${more}minicoder doctor lists the tools that are off`, width)),
  ].join("\n");
}
