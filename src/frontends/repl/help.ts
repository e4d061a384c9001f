import type { Command } from "../../agent/extension.js";
import { oneLine } from "../../base/text.js";
import { style, visible } from "./editor/style.js";
import type { Terminal } from "./editor/terminal.js";
import { NARROW, padded, wrap } from "./editor/width.js";

type Entry = [name: string, meaning: string];

const NAME_COLUMN = 22;
const PREFIXES: Entry[] = [
  ["@path", "attach a file or an image to the request"],
  ["!command", "run it as yourself; !! keeps it from the model"],
];
const KEYS: Entry[] = [
  ["Enter", "send; during a turn, at its next step"],
  ["Ctrl-J, \\ Enter", "start a new line"],
  ["Esc, Ctrl-C", "stop the turn"],
  ["Tab", "complete a command, path or session"],
  ["Up, Ctrl-R", "recall or search what you sent before"],
  ["Ctrl-G", "edit the draft in $EDITOR"],
  ["Ctrl-O", "show the last tool output"],
];

export function helpText(commands: Omit<Command, "run">[], { width, rich }: Terminal): string {
  const named = commands.map(({ name, argumentHint = "", description }): Entry => {
    return [visible(oneLine(`/${name} ${argumentHint}`, 80)), visible(oneLine(description, 120))];
  });
  const rows = ([name, meaning]: Entry): string[] => {
    const column = width < NARROW ? 4 : NAME_COLUMN;
    const line = `  ${padded(`${style.cyan(name)}  `, column)}${meaning}`;
    return wrap(line, width, " ".repeat(column + 2));
  };
  return [named, rich ? [...PREFIXES, ...KEYS] : PREFIXES].map((part) => part.flatMap(rows).join("\n")).join("\n\n");
}
