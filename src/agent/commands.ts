// Finds the slash command that a line names. `Agent.runCommand` runs it.
import type { Agent } from "./agent.js";
import type { LoadedCommand } from "./extension.js";

/** The extensions' commands, after the front end's `own`. Of two with one name, the first wins. */
export function listCommands({ extensions, host }: Agent, own: LoadedCommand[] = []): LoadedCommand[] {
  const theirs = extensions.flatMap(({ commands = [] }) => commands);
  const all = [...own, ...theirs.filter(({ yields }) => !yields), ...theirs.filter(({ yields }) => yields)];
  const byName = new Map<string, LoadedCommand>();
  for (const command of all) {
    const earlier = byName.get(command.name);
    if (!earlier || earlier.replaceable) byName.set(command.name, command);
  }
  return [...byName.values()].filter(({ needsPerson }) => host.attended || !needsPerson);
}

export interface SlashLine {
  /** The word after the slash. */
  typed: string;
  args: string;
  /** Absent when no command has that name. */
  command?: LoadedCommand;
}

/** Undefined for a line that does not start with a slash. With `lenient`, letter case and other names count too. */
export function readSlashLine(line: string, commands: LoadedCommand[], lenient = false): SlashLine | undefined {
  const [, typed, args = ""] = /^\/(\S*)(.*)$/s.exec(line) ?? [];
  if (typed === undefined) return undefined;
  const lower = typed.toLowerCase();
  let command = commands.find(({ name }) => name === typed);
  if (lenient) {
    command ??= commands.find(({ name }) => name === lower);
    command ??= commands.find(({ aliases }) => aliases?.includes(lower));
  }
  command ??= commands.map((each) => each.lateCommand?.(typed)).find(Boolean);
  return { typed, args: args.trim(), command };
}
