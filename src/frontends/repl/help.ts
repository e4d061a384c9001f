// /help: the commands, the keys, and the tools that are off.

import type { Agent } from "../../agent/agent.js";
import type { Command } from "../../agent/extension.js";
import { oneLine } from "../../base/text.js";
import type { Terminal } from "../../terminal/terminal.js";
import { NARROW, padded, style, visible, wrap } from "../../terminal/text.js";
import { remark } from "./render/lines.js";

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
  ["Shift-Tab", "step through the permission modes"],
  ["Ctrl-B", "move the running command to the background"],
  ["Tab", "complete a command, path or session"],
  ["Up, Ctrl-R", "recall or search what you sent before"],
  ["Ctrl-G", "edit the draft in $EDITOR"],
  ["Ctrl-O", "show the last tool output"],
  ["Ctrl-V", "attach the clipboard's image; or drop a file here"],
];

export function helpText(commands: Omit<Command, "run">[], agent: Agent, { width, rich }: Terminal): string {
  const named = commands.map(({ name, argumentHint = "", description }): Entry => {
    return [visible(oneLine(`/${name} ${argumentHint}`, 80)), visible(oneLine(description, 120))];
  });
  const rows = ([name, meaning]: Entry): string[] => {
    const column = width < NARROW ? 4 : NAME_COLUMN;
    const line = `  ${padded(`${style.cyan(name)}  `, column)}${meaning}`;
    return wrap(line, width, " ".repeat(column + 2));
  };
  const lists = [named, rich ? [...PREFIXES, ...KEYS] : PREFIXES].map((part) => part.flatMap(rows).join("\n"));
  return [...lists, remark(toolsThatAreOff(agent), width)].join("\n\n").trimEnd();
}

/** This reads the extensions and not `agent.tools()`, which would wait for MCP servers and freeze the tool list. */
function toolsThatAreOff(agent: Agent): string {
  const { extensions, workspace } = agent;
  const loaded = extensions.flatMap(({ tools, alwaysOffered }) =>
    Array.isArray(tools) && !alwaysOffered ? tools : [],
  );
  const leftOut = loaded.map(({ name }) => name).filter((name) => !agent.catalogue.mayOffer(name));
  const off = [...new Set([...leftOut, ...agent.catalogue.namesOff()])];
  const denied = off.filter((name) => workspace.policy.hides(name));
  const unlisted = off.filter((name) => !denied.includes(name));
  const lines: string[] = [];
  if (unlisted.length > 0) {
    const example = unlisted[0];
    lines.push(
      `Tools that are off: ${unlisted.join(", ")}.`,
      `To turn one on, start with --tools default,${example} or put "tools": ["default", "${example}"] in settings.json.`,
    );
  }
  if (denied.length > 0) lines.push(`A deny rule turns off ${denied.join(", ")}; /permissions shows the rules.`);
  return lines.join("\n");
}
