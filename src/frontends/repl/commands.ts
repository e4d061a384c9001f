// Finds and runs a slash command, and shows what it gives back.

import { existsSync } from "node:fs";
import type { Command, CommandOutput } from "../../agent/extension.js";
import type { Runtime } from "../../app/runtime.js";
import { UserError } from "../../base/errors.js";
import { likelyMeant } from "../../base/spelling.js";
import { inert } from "../../base/terminal-text.js";
import { oneLine } from "../../base/text.js";
import { type ReplCommandName, replCommandHelp } from "./command-help.js";
import { visible } from "./editor/style.js";
import type { Terminal } from "./editor/terminal.js";
import { helpText } from "./help.js";
import { showOutput } from "./out.js";
import { diffRows } from "./render/diff.js";
import { tableRows } from "./render/table.js";
import { SessionCommands } from "./session-commands.js";
import type { View } from "./view.js";

type Output = CommandOutput | string | undefined;

/** What people bring from other agents. */
const ALIASES = new Map(Object.entries({ "": "help", "?": "help", clear: "new", sessions: "list" }));

/** These come with a feature, and so are missing until it is set up. */
const WHEN_UNUSED = new Map(
  Object.entries({
    skills:
      "No skills were found. One is skills/NAME/SKILL.md under .minicoder, .agents or .claude, here or in your home folder.",
    agents:
      "No subagents were found. One is agents/NAME.md under .minicoder, .agents or .claude; --tools default,Agent adds a general one.",
    hooks: 'No hooks are loaded. They go under "hooks" in settings.',
    plugins: "No plugins are loaded. Pass --plugin-dir, or put one in ~/.minicoder/plugins.",
    mcp: "No MCP servers are loaded. They go in .mcp.json, in settings or after --mcp-config.",
    tasks: "The to-do list is off. --tools default,TaskCreate,TaskUpdate turns it on.",
  }),
);

export class Commands {
  readonly sessions: SessionCommands;

  constructor(
    private readonly runtime: Runtime,
    private readonly terminal: Terminal,
    private readonly view: View,
  ) {
    this.sessions = new SessionCommands(runtime, terminal, view);
  }

  get all(): Omit<Command, "run">[] {
    const theirs = this.runtime.commands.filter(({ name }) => !replCommandHelp.some((own) => own.name === name));
    return [...replCommandHelp, ...theirs].map((command) => ({
      ...command,
      description: command.description.replace(/^[A-Z](?=[a-z ])/, (letter) => letter.toLowerCase()),
    }));
  }

  /** A line that starts with a path, such as "/etc/hosts is wrong", is a request. */
  isCommand(line: string): boolean {
    const name = /^\/(\S*)/.exec(line)?.[1];
    if (name === undefined) return false;
    return this.find(name) !== undefined || !(name.includes("/") || (/\s/.test(line) && existsSync(`/${name}`)));
  }

  /** Gives the request that the command wants sent, if any. */
  async run(line: string, signal: AbortSignal): Promise<string | undefined> {
    const [, typed = "", args = ""] = /^\/(\S*)\s*(.*)$/s.exec(line) ?? [];
    const name = this.find(typed);
    const unused = name === undefined && WHEN_UNUSED.get(typed.toLowerCase());
    if (unused) return void this.view.remark(unused);
    if (name === undefined) throw new UserError(this.noSuchCommand(typed));
    const own = replCommandHelp.find((command) => command.name === name);
    const theirs = this.runtime.commands.find((command) => command.name === name);
    const given = await (own ? this.runOwn(own.name, args) : theirs && this.runtime.runCommand(theirs, args, signal));
    const { table, diff, text, draft, prompt }: CommandOutput =
      typeof given === "string" ? { text: given } : (given ?? {});
    if (table?.length) {
      const cells = table.map((row) => row.map((cell) => visible(String(cell).replace(/\s+/g, " "))));
      const isNumeric = (at: number): boolean =>
        cells.slice(1).every((row) => /^[*<$]*[\d,.]*[kM%]?$/.test(row[at] ?? ""));
      this.view.print(
        tableRows(
          cells,
          this.terminal.width - 2,
          cells[0]?.map((_, at) => isNumeric(at)),
        )
          .join("\n")
          .replace(/^(?=.)/gm, "  "),
      );
    }
    if (diff) this.view.print(diffRows(diff).join("\n"));
    if (text) this.view.remark(text);
    if (draft) this.terminal.offer(draft);
    return prompt;
  }

  private async runOwn(name: ReplCommandName, args: string): Promise<Output> {
    const { session, places, env } = this.runtime.services;
    if (name === "help") this.view.print(helpText(this.all, this.terminal));
    else if (name === "out") await showOutput(args, this.view, this.runtime.services.shell);
    else if (name === "exit") this.terminal.leave();
    else if (name === "inspect") {
      const { writeInspectPage } = await import("../../inspect/page.js");
      const { pathToFileURL } = await import("node:url");
      const page = await writeInspectPage(session.path, places, args || undefined, env);
      this.view.print(`  open ${inert(pathToFileURL(page).href)}`);
    } else return this.sessions[name](args);
    return undefined;
  }

  private find(typed: string): string | undefined {
    const names = this.all.map(({ name }) => name);
    const lower = typed.toLowerCase();
    return [typed, lower].find((name) => names.includes(name)) ?? (lower === "quit" ? "exit" : ALIASES.get(lower));
  }

  private noSuchCommand(typed: string): string {
    const word = oneLine(typed, 40);
    const names = this.all.map(({ name }) => name);
    const meant = likelyMeant(word, names, { prefixes: true });
    return `no command /${word}. ${meant ? `Did you mean /${meant}?` : "/help lists them."}`;
  }
}
