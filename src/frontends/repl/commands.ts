// Slash commands at the prompt: those that belong to the terminal, and how any command's output looks.

import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import type { Agent } from "../../agent/agent.js";
import { listCommands, readSlashLine, type SlashLine } from "../../agent/commands.js";
import type { TurnResult } from "../../agent/events.js";
import type { CommandOutput, LoadedCommand } from "../../agent/extension.js";
import { HINTS_WHEN_UNUSED } from "../../app/builtins.js";
import { UserError } from "../../base/errors.js";
import { likelyMeant } from "../../base/spelling.js";
import { inert, plainText } from "../../base/terminal-text.js";
import { oneLine } from "../../base/text.js";
import { MIB, readBytes } from "../../files/files.js";
import { fullText, type Message } from "../../terminal/message.js";
import { style, visible } from "../../terminal/text.js";
import { helpText } from "./help.js";
import { showInPager } from "./programs.js";
import type { Reloader } from "./reload.js";
import { diffRows } from "./render/diff.js";
import { tableRows } from "./render/table.js";
import { createSessionCommands, type SessionCommands } from "./session-commands.js";
import { describeStatus } from "./summary.js";
import type { View } from "./view.js";

const MAX_SHOWN_BYTES = 4 * MIB;
/** Above the limit on saved output. */
const MAX_READ_BYTES = 128 * MIB;
const NUMBER = /^[*<$]*[\d,.]*[kM%]?$/;

/** `expand` takes the text after it, so it runs only when there is none. */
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
    const { terminal } = view;
    this.#agent = agent;
    this.#view = view;
    this.sessions = createSessionCommands(agent, view, reloader);
    this.#own = [
      {
        name: "help",
        aliases: ["", "?", "commands", "keys", "tools"],
        atOnce: true,
        argumentHint: "[all]",
        description: "list the commands and the keys",
        run: (args) => view.print(helpText(this.all, terminal, args !== "" || !terminal.attended)),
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
        run: (number) => this.showOutput(number),
      },
      {
        name: "copy",
        description: "copy the model's last reply to the clipboard",
        atOnce: true,
        replaceable: true,
        run: async () => (await import("./input/clipboard.js")).copyLastReply(agent, terminal),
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
        run: () => terminal.leave(),
      },
    ];
  }

  get all(): LoadedCommand[] {
    return listCommands(this.#agent, this.#own);
  }

  /** Undefined if the message is no command. One that starts with a path, such as "/etc/hosts is wrong", is none. */
  read({ typed, literal, pastes }: Message): SlashLine | undefined {
    const text = typed.trim().replace(/^(exit|quit)$/i, "/exit");
    const line = readSlashLine(text, this.all, true);
    if (literal || !line) return undefined;
    const startsWithPath = line.typed.includes("/") || (line.args !== "" && existsSync(`/${line.typed}`));
    if (startsWithPath && !line.command) return undefined;
    return { ...line, args: fullText({ typed: line.args, pastes }).trim() };
  }

  isThen(message: Message): boolean {
    const line = this.read(message);
    return line?.command === THEN && line.args !== "";
  }

  /** Takes off `/then`, and spells out a number that picks a session. Call this once for each message that runs. */
  expand(message: Message): Message {
    const next = { ...message, typed: this.sessions.expandNumber(message.typed) };
    while (this.isThen(next)) next.typed = next.typed.trim().replace(/^\S+\s*/, "");
    return next;
  }

  /** Gives the result of the turn that the command started, if it started one. */
  async run({ typed, args, command }: SlashLine, signal: AbortSignal): Promise<TurnResult | undefined> {
    if (!command) return void this.#explainUnknown(typed);
    let paging: Promise<unknown> | undefined;
    const result = await this.#agent.runCommand({ command, args }, signal, (output) => {
      if (output.diff && !output.prompt) paging = this.#view.showingErrors(() => this.#showPaged(output, signal));
      else this.#show(output);
    });
    await paging;
    return result;
  }

  /** During a turn, starts a command marked `atOnce` or reports an unknown name. False if the message must wait. */
  runIfImmediate(message: Message, mayBeAnswer: boolean): boolean {
    const line = this.read(message);
    if (!line) return false;
    const { typed, args, command } = line;
    const isAtOnce = command?.atOnce === "without arguments" ? args === "" : command?.atOnce;
    if (command ? !isAtOnce : mayBeAnswer) return false;
    if (this.#view.terminal.rich) this.#view.user(message.typed);
    void this.#view.showingErrors(async () => {
      if (!command) return this.#explainUnknown(typed);
      const output = await command.run(args, this.#agent.context());
      const { secrets } = this.#agent.workspace;
      secrets.refresh();
      this.#show(secrets.hide(typeof output === "string" ? { text: output } : (output ?? {})));
    });
    return true;
  }

  /** /out and Ctrl-O. */
  showOutput(number = ""): void {
    const view = this.#view;
    const { calls } = view;
    const call = number ? calls[Number(number) - 1] : calls.at(-1);
    if (calls.length === 0) throw new UserError("No tool has run in this session yet.");
    if (!call) throw new UserError(`Give a number from 1 to ${calls.length}, or none for the last call.`);
    const { diff, command } = call.details ?? {};
    view.print(style.dim(visible(`  ${call.name.toLowerCase()} ${call.label}`)));
    const path = command?.spillPath && this.#agent.workspace.shell.hostPath(command.spillPath);
    const saved = path ? readBytes(path, MAX_READ_BYTES) : undefined;
    const text = saved ? plainText(saved.subarray(-MAX_SHOWN_BYTES).toString()) : call.text;
    view.print(diff ? diffRows(diff).join("\n") : inert(text).trimEnd());
    if (saved && saved.length > MAX_SHOWN_BYTES) view.remark(`these are the last 4 MiB of ${path}`);
    if (path && !saved) view.remark("the file with the whole output is gone; this is what the model got");
  }

  #explainUnknown(typed: string): void {
    const hint = HINTS_WHEN_UNUSED.get(typed.toLowerCase());
    if (hint) return void this.#view.remark(hint);
    const word = oneLine(typed, 40);
    const names = this.all.map(({ name }) => name);
    const meant = likelyMeant(word, names, { prefixes: true });
    throw new UserError(`no command /${word}. ${meant ? `Did you mean /${meant}?` : "/help lists them."}`);
  }

  async #showPaged(output: CommandOutput, signal: AbortSignal): Promise<void> {
    const wasPaged = await showInPager(diffRows(output.diff ?? ""), this.#agent, this.#view, signal);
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
    const isNumeric = heading.map((_, column) => rows.every((row) => NUMBER.test(row[column] ?? "")));
    const lines = tableRows(cells, this.#view.terminal.width - 2, isNumeric);
    this.#view.print(lines.join("\n").replace(/^(?=.)/gm, "  "));
  }
}
