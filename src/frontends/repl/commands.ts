// Slash commands at the prompt: those that belong to the terminal, and how any command's output looks.

import { closeSync, existsSync, readSync } from "node:fs";
import { pathToFileURL } from "node:url";
import type { Agent } from "../../agent/agent.js";
import { listCommands, readSlashLine, type SlashLine } from "../../agent/commands.js";
import type { TurnResult } from "../../agent/events.js";
import type { Command, CommandOutput, LoadedCommand } from "../../agent/extension.js";
import { HINTS_WHEN_UNUSED } from "../../app/builtins.js";
import { UserError } from "../../base/errors.js";
import { likelyMeant } from "../../base/spelling.js";
import { inert, plainText } from "../../base/terminal-text.js";
import { oneLine } from "../../base/text.js";
import { MIB, openFile } from "../../files/files.js";
import type { Shell } from "../../shell/shell.js";
import { style, visible } from "../../terminal/text.js";
import { showInPager } from "./hand-over.js";
import { helpText } from "./help.js";
import type { Reloader } from "./reload.js";
import { diffRows } from "./render/diff.js";
import { tableRows } from "./render/table.js";
import { SessionCommands } from "./session-commands.js";
import { describeStatus } from "./summary.js";
import type { View } from "./view.js";

/** The prompt's loop takes the text after it, so it runs only when there is none. */
const THEN: LoadedCommand = {
  name: "then",
  argumentHint: "TEXT",
  description: "send this when the turn has ended",
  replaceable: true,
  run() {
    throw new UserError("Say what comes next, as in: /then run the tests");
  },
};

export class Commands {
  readonly sessions: SessionCommands;
  readonly #agent: Agent;
  readonly #view: View;
  readonly #own: LoadedCommand[];

  constructor(agent: Agent, view: View, reloader?: Reloader) {
    this.#agent = agent;
    this.#view = view;
    this.sessions = new SessionCommands(agent, view, reloader);
    this.#own = [
      {
        name: "help",
        aliases: ["", "?", "commands", "keys", "tools"],
        atOnce: true,
        argumentHint: "[all]",
        description: "list the commands and the keys",
        run: (args) => view.print(helpText(this.all, view.terminal, args !== "" || !view.terminal.attended)),
      },
      ...this.sessions.commands,
      THEN,
      {
        name: "status",
        description: "show the model, mode and session",
        atOnce: true,
        replaceable: true,
        run: () => describeStatus(agent),
      },
      {
        name: "out",
        atOnce: true,
        argumentHint: "[NUMBER]",
        description: "show a tool call's whole output",
        run: (number) => showOutput(number, view, agent.workspace.shell),
      },
      {
        name: "copy",
        description: "copy the model's last reply to the clipboard",
        atOnce: true,
        replaceable: true,
        run: async () => (await import("./input/clipboard.js")).copyLastReply(agent, view.terminal),
      },
      {
        name: "inspect",
        atOnce: true,
        description: "write a page of every request in this session",
        async run(path) {
          const { places, env } = agent.workspace;
          const { writeInspectPage } = await import("../../inspect/page.js");
          const page = await writeInspectPage(agent.session.path, places, path || undefined, env);
          view.print(`  open ${inert(pathToFileURL(page).href)}`);
        },
      },
      {
        name: "exit",
        aliases: ["quit", "q"],
        description: "leave; so do exit, quit and Ctrl-D",
        run: () => view.terminal.leave(),
      },
    ];
  }

  /** The commands for /help and completion, where each description starts in lower case. */
  get all(): Omit<Command, "run">[] {
    return listCommands(this.#agent, this.#own).map(({ name, argumentHint, description }) => ({
      name,
      argumentHint,
      description: description.replace(/^[A-Z](?=[a-z ])/, (letter) => letter.toLowerCase()),
    }));
  }

  /** A line that starts with a path, such as "/etc/hosts is wrong", is a request. */
  isCommand(line: string): boolean {
    const { typed, args, command } = this.#read(line) ?? {};
    if (typed === undefined) return false;
    const startsWithPath = typed.includes("/") || (args !== "" && existsSync(`/${typed}`));
    return command !== undefined || !startsWithPath;
  }

  /** The TEXT of `/then TEXT`, and undefined for any other line. */
  textAfterThen(line: string): string | undefined {
    const { args, command } = this.#read(line.trim()) ?? {};
    return command === THEN && args ? (this.textAfterThen(args) ?? args) : undefined;
  }

  /** Gives the result of the turn that the command started, if it started one. */
  async run(line: string, signal: AbortSignal): Promise<TurnResult | undefined> {
    const { typed = "", args = "", command } = this.#read(line) ?? {};
    if (!command) return void this.#explainUnknown(typed);
    let paging: Promise<unknown> | undefined;
    const result = await this.#agent.runCommand({ command, args }, signal, (output) => {
      if (output.diff && !output.prompt) paging = this.#view.showingErrors(() => this.#showPaged(output, signal));
      else this.#show(output);
    });
    await paging;
    return result;
  }

  /** During a turn, starts a command marked `atOnce` or reports an unknown name. False if the line must wait. */
  runIfImmediate(line: string, mayBeAnswer: boolean): boolean {
    const { typed = "", args = "", command } = this.#read(line) ?? {};
    const isAtOnce = command?.atOnce === "without arguments" ? args === "" : command?.atOnce;
    if (command ? !isAtOnce : mayBeAnswer) return false;
    if (this.#view.terminal.rich) this.#view.user(line);
    void this.#view.showingErrors(async () => {
      if (!command) return this.#explainUnknown(typed);
      const output = await command.run(args, this.#agent.context());
      const { secrets } = this.#agent.workspace;
      secrets.refresh();
      this.#show(secrets.hide(typeof output === "string" ? { text: output } : (output ?? {})));
    });
    return true;
  }

  #explainUnknown(typed: string): void {
    const hint = HINTS_WHEN_UNUSED.get(typed.toLowerCase());
    if (hint) return void this.#view.remark(hint);
    const word = oneLine(typed, 40);
    const names = this.all.map(({ name }) => name);
    const meant = likelyMeant(word, names, { prefixes: true });
    throw new UserError(`no command /${word}. ${meant ? `Did you mean /${meant}?` : "/help lists them."}`);
  }

  #read(line: string): SlashLine | undefined {
    return readSlashLine(line, listCommands(this.#agent, this.#own), true);
  }

  async #showPaged(output: CommandOutput, signal: AbortSignal): Promise<void> {
    const wasPaged = await showInPager(diffRows(output.diff ?? ""), this.#agent, this.#view.terminal, signal);
    this.#show(wasPaged ? { ...output, diff: undefined } : output);
  }

  #show({ table, diff, text, draft, prompt }: CommandOutput): void {
    if (table?.length) this.#showTable(table);
    if (diff) this.#view.print(diffRows(diff).join("\n"));
    if (text) this.#view.remark(text);
    if (draft) this.#view.terminal.offer(draft);
    if (prompt) this.#view.inTurn = true;
  }

  #showTable(table: string[][]): void {
    const cells = table.map((row) => row.map((cell) => visible(String(cell).replace(/\s+/g, " "))));
    const [heading = [], ...rows] = cells;
    const isNumeric = heading.map((_, column) => rows.every((row) => /^[*<$]*[\d,.]*[kM%]?$/.test(row[column] ?? "")));
    const lines = tableRows(cells, this.#view.terminal.width - 2, isNumeric);
    this.#view.print(lines.join("\n").replace(/^(?=.)/gm, "  "));
  }
}

const MAX_SHOWN_BYTES = 4 * MIB;

export function showOutput(number: string, view: View, shell: Shell): void {
  const { calls } = view;
  const call = number ? calls[Number(number) - 1] : calls.at(-1);
  if (calls.length === 0) throw new UserError("No tool has run in this session yet.");
  if (!call) throw new UserError(`Give a number from 1 to ${calls.length}, or none for the last call.`);
  const { diff, command } = call.details ?? {};
  view.print(style.dim(visible(`  ${call.name.toLowerCase()} ${call.label}`)));
  const spill = command?.spillPath && shell.hostPath(command.spillPath);
  const whole = spill ? readSpill(spill) : undefined;
  view.print(diff ? diffRows(diff).join("\n") : inert(whole ?? call.text).trimEnd());
  if (spill && whole === undefined) view.remark("the file with the whole output is gone; this is what the model got");
}

function readSpill(path: string): string | undefined {
  const file = openFile(path);
  if (!file) return undefined;
  try {
    const bytes = Buffer.alloc(Math.min(file.size, MAX_SHOWN_BYTES));
    readSync(file.descriptor, bytes, 0, bytes.length, file.size - bytes.length);
    const rest = file.size > bytes.length ? `\n[these are the last 4 MiB of ${path}]` : "";
    return plainText(bytes.toString()) + rest;
  } finally {
    closeSync(file.descriptor);
  }
}
