// Reads what the user enters and runs it, one thing at a time. No single failure ends this loop.

import type { Agent } from "../../agent/agent.js";
import type { TurnResult } from "../../agent/events.js";
import type { Host } from "../../agent/workspace.js";
import { openAgent } from "../../app/open-agent.js";
import { monotonicMs } from "../../base/time.js";
import type { RunOptions } from "../../config/options.js";
import { fullText, type Message } from "../../terminal/message.js";
import type { Terminal } from "../../terminal/terminal.js";
import { Commands } from "./commands.js";
import { createControls } from "./controls.js";
import { attach, filesIn } from "./input/files.js";
import { runOwnCommand } from "./own-command.js";
import { approve, ask } from "./questions.js";
import { showResumeCommand, showStart, showTurnEnd } from "./summary.js";
import { returnQueued, returnToDraft, takeBackUnanswered } from "./take-back.js";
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
    // Piped lines are the user's own script, so they may use every command too.
    attended: true,
    locksFolder: false,
    onEvent: (event) => view.onEvent(event),
    // A piped line was written before the question was known, so it can approve nothing.
    approve: terminal.attended ? (request, signal) => approve(terminal, view, request, orShutdown(signal)) : undefined,
    ask: (question, signal) => ask(terminal, view, question, orShutdown(signal)),
    onPrompt: (typed, isStale) => terminal.enqueue({ typed, literal: true, automatic: true, isStale }),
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
    terminal.help = createControls(agent, terminal, view, commands, persistSession);
    await showStart(agent, view, terminal.width);
    if (session.status().turns > 0) commands.sessions.showResumed();
    else if (resume === "") await view.guarded(() => commands.run("/list", this.shutdown));
    for (;;) {
      if (terminal.rich) view.print("");
      const message = await terminal.read();
      if (!message) return;
      if (message.typed.trim() !== "")
        await this.busyWith({ ...message, typed: commands.sessions.picked(message.typed) });
    }
  }

  private kindOf({ typed, literal }: Message): "exit" | "command" | "own command" | "request" {
    const line = typed.trim();
    if (literal) return "request";
    if (EXIT.test(line)) return "exit";
    if (this.commands.isCommand(line)) return "command";
    return /^!(?!\[)/.test(line) ? "own command" : "request";
  }

  private async busyWith(message: Message): Promise<void> {
    const { agent, terminal, view } = this;
    const stopper = new AbortController();
    const startedAt = monotonicMs();
    const signal = AbortSignal.any([stopper.signal, this.shutdown]);
    const isRequest = this.kindOf(message) === "request";
    const isUnderWay = (): boolean => isRequest || view.inTurn || monotonicMs() - startedAt > STATUS_AFTER_MS;
    terminal.activity = {
      rows: () => (isUnderWay() ? view.liveRows(startedAt, signal.aborted) : []),
      // Esc and Ctrl-C.
      stop: () => stopper.abort(),
      steering: agent.pending.steering,
      accepts: (next) => view.inTurn && this.isOnlyText(next) && terminal.queue.every(({ automatic }) => automatic),
      runsBeside: (next, mayBeAnswer) =>
        isUnderWay() && this.kindOf(next) === "command" && this.commands.runBeside(fullText(next).trim(), mayBeAnswer),
    };
    const clock = setInterval(() => terminal.refresh(), STATUS_AFTER_MS);
    const headBefore = agent.session.head;
    const wentWell = await view.guarded(async () => {
      const result = await this.handle(message, signal);
      if (!result) return true;
      view.stoppedByUser ||= signal.aborted;
      // A request that is stopped before the model has said or done anything leaves the history, and can be edited.
      const mayTakeBack = terminal.attended && stopper.signal.aborted && !message.automatic;
      if (mayTakeBack && takeBackUnanswered(agent, headBefore)) returnToDraft(message, terminal, view);
      else showTurnEnd(result, agent, view, terminal.width);
      return result.stop === "done";
    });
    clearInterval(clock);
    view.settle();
    if (terminal.attended && (signal.aborted || (!wentWell && isRequest))) returnQueued(terminal, view);
    // Text that came after the turn's last step is the next request.
    const late = agent.pending.steering.splice(0).join("\n");
    if (late) terminal.queue.unshift({ typed: late, literal: true });
    terminal.activity = undefined;
    if (monotonicMs() - startedAt > BELL_AFTER_MS && !signal.aborted) terminal.bell();
    terminal.refresh();
  }

  private isOnlyText(message: Message): boolean {
    return (
      this.kindOf(message) === "request" && !filesIn(message, this.agent, this.terminal).some(({ exists }) => exists)
    );
  }

  /** Gives the result of the turn, if the message started one. */
  private async handle(message: Message, signal: AbortSignal): Promise<TurnResult | undefined> {
    const { agent, terminal, view } = this;
    const kind = this.kindOf(message);
    const text = fullText(message);
    if (kind === "command") return this.commands.run(text.trim(), signal);
    if (kind === "request") {
      const attached = await attach(message, agent, terminal, signal);
      view.inTurn = true;
      return agent.send([{ type: "text", text }, ...attached], signal);
    }
    if (kind === "exit") terminal.leave();
    else await runOwnCommand(text.trim(), agent, view, signal);
    return undefined;
  }
}
