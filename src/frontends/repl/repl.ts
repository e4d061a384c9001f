// Reads what the user enters and runs it, one thing at a time. No single failure ends this loop.

import { join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { TurnResult } from "../../agent/events.js";
import type { Host } from "../../agent/workspace.js";
import { openAgent } from "../../app/open-agent.js";
import { messageOf } from "../../base/errors.js";
import { monotonicMs } from "../../base/time.js";
import type { RunOptions } from "../../config/options.js";
import { Commands, showOutput } from "./commands.js";
import { fullText, type Message } from "./editor/message.js";
import { style } from "./editor/style.js";
import type { Terminal } from "./editor/terminal.js";
import { complete } from "./input/complete.js";
import { editElsewhere } from "./input/external-editor.js";
import { createHistory } from "./input/history.js";
import { attachments, mentions } from "./input/mentions.js";
import { runOwnCommand } from "./own-command.js";
import { approve, ask } from "./questions.js";
import { showResumeCommand, showStart, showTurnEnd } from "./summary.js";
import { View } from "./view.js";

/** After a turn this long the user may be looking elsewhere. */
const BELL_AFTER_MS = 10_000;
/** A command that is done sooner never shows a status line. */
const STATUS_AFTER_MS = 200;
const EXIT = /^(exit|quit)$/i;

export async function converse(
  terminal: Terminal,
  options: RunOptions,
  shutdown: AbortSignal,
  startedWith?: string[],
): Promise<void> {
  const view = new View(terminal);
  const orShutdown = (signal: AbortSignal): AbortSignal => AbortSignal.any([signal, shutdown]);
  const host: Host = {
    attended: true,
    locksFolder: false,
    onEvent: (event) => view.onEvent(event),
    // A piped line was written before the question was known, so it can approve nothing.
    approve: terminal.attended ? (request, signal) => approve(terminal, view, request, orShutdown(signal)) : undefined,
    ask: (question, signal) => ask(terminal, view, question, orShutdown(signal)),
    onPrompt: (typed, isStale) => terminal.enqueue({ typed, automatic: true, isStale }),
  };
  const agent = await openAgent(options, host);
  try {
    await new Repl(agent, terminal, view, shutdown).run(options);
    if (terminal.attended) showResumeCommand(agent, view, startedWith);
  } finally {
    await agent.close();
  }
}

class Repl {
  private readonly commands: Commands;

  constructor(
    private readonly agent: Agent,
    private readonly terminal: Terminal,
    private readonly view: View,
    private readonly shutdown: AbortSignal,
  ) {
    this.commands = new Commands(agent, terminal, view);
  }

  async run({ resume, persistSession = true }: RunOptions): Promise<void> {
    const { agent, terminal, view, commands } = this;
    const { session } = agent;
    const { places, shell } = agent.workspace;
    terminal.help = {
      history: createHistory(persistSession ? join(places.projectData, "history.jsonl") : undefined),
      complete: (before, tab) => complete(before, tab, commands, places),
      editElsewhere: (text) => editElsewhere(text, agent),
      showLastOutput: () => void this.guarded(() => showOutput("", view, shell)),
    };
    await showStart(agent, view, terminal.width);
    if (session.status().turns > 0) commands.sessions.showResumed();
    else if (resume === "") await this.guarded(() => commands.run("/list", this.shutdown));
    for (;;) {
      if (terminal.rich) view.print("");
      const message = await terminal.read();
      if (!message) return;
      if (message.typed.trim() !== "")
        await this.busyWith({ ...message, typed: commands.sessions.picked(message.typed) });
    }
  }

  private kindOf({ typed, automatic }: Message): "exit" | "command" | "own command" | "request" {
    const line = typed.trim();
    if (automatic) return "request";
    if (EXIT.test(line)) return "exit";
    return this.commands.isCommand(line) ? "command" : /^!(?!\[)/.test(line) ? "own command" : "request";
  }

  private async busyWith(message: Message): Promise<void> {
    const { agent, terminal, view } = this;
    const stopper = new AbortController();
    const startedAt = monotonicMs();
    const signal = AbortSignal.any([stopper.signal, this.shutdown]);
    const isRequest = this.kindOf(message) === "request";
    terminal.activity = {
      rows: () =>
        isRequest || monotonicMs() - startedAt > STATUS_AFTER_MS ? view.liveRows(startedAt, signal.aborted) : [],
      stop: () => stopper.abort(),
      steering: agent.pending.steering,
      accepts: (next) => view.inTurn && this.isOnlyText(next) && terminal.queue.length === 0,
    };
    const clock = setInterval(() => terminal.refresh(), STATUS_AFTER_MS);
    const wentWell = await this.guarded(() => this.handle(message, signal));
    clearInterval(clock);
    view.settle();
    if (terminal.attended && (signal.aborted || (!wentWell && isRequest))) this.handBack(terminal.takeBack());
    // Text that came after the turn's last step is the next request.
    const late = agent.pending.steering.splice(0).join("\n");
    if (late) terminal.queue.unshift({ typed: late, automatic: true });
    terminal.activity = undefined;
    if (monotonicMs() - startedAt > BELL_AFTER_MS && !signal.aborted) terminal.bell();
    terminal.refresh();
  }

  private isOnlyText(message: Message): boolean {
    const attaches = mentions(message.typed, this.agent.workspace.places).some(({ exists }) => exists);
    return this.kindOf(message) === "request" && !attaches;
  }

  /** False if a turn did not come to its end. */
  private async handle(message: Message, signal: AbortSignal): Promise<boolean> {
    const { agent, terminal, view } = this;
    const kind = this.kindOf(message);
    const text = fullText(message);
    if (kind === "exit") terminal.leave();
    else if (kind === "own command") await runOwnCommand(text.trim(), agent, view, signal);
    else if (kind === "command") {
      const result = await this.commands.run(text.trim(), signal);
      if (result) return this.endTurn(result, signal);
    } else {
      const attached = await attachments(message.automatic ? "" : message.typed, agent, view).catch((error) => {
        terminal.restore(text);
        throw error;
      });
      view.inTurn = true;
      return this.endTurn(await agent.send([{ type: "text", text }, ...attached], signal), signal);
    }
    return true;
  }

  private endTurn(result: TurnResult, signal: AbortSignal): boolean {
    this.view.stoppedByUser ||= signal.aborted;
    showTurnEnd(result, this.agent, this.view, this.terminal.width);
    return result.stop === "done";
  }

  private handBack(messages: Message[]): void {
    if (messages.length === 0) return;
    this.terminal.restore(messages.map(fullText).join("\n"));
    if (this.terminal.rich) this.view.remark("your queued text is back in the prompt", style.dim);
  }

  /** False if the work failed, or says that it did. */
  private async guarded(work: () => unknown): Promise<boolean> {
    try {
      return (await work()) !== false;
    } catch (error) {
      this.view.trouble("error", messageOf(error));
      return false;
    }
  }
}
