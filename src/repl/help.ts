import type { Command } from "../agent/extension.js";
import { oneLine } from "../workspace/text.js";
import { NARROW } from "./render/call.js";
import { style, visible } from "./terminal/style.js";
import type { Terminal } from "./terminal/terminal.js";
import { padded, widthOf, wrap } from "./terminal/width.js";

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
    const margin = " ".repeat(width < NARROW ? 6 : NAME_COLUMN + 2);
    const text = wrap(meaning, width - margin.length, "").join(`\n${margin}`);
    const beside = width >= NARROW && widthOf(name) < NAME_COLUMN;
    return beside ? [`  ${padded(style.cyan(name), NAME_COLUMN)}${text}`] : [`  ${style.cyan(name)}`, margin + text];
  };
  return [named, rich ? [...PREFIXES, ...KEYS] : PREFIXES].map((part) => part.flatMap(rows).join("\n")).join("\n\n");
}
