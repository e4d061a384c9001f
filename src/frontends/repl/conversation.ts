// Reads what the user enters and runs it, one thing at a time. No single failure ends this loop.
import { join } from "node:path";
import { type Runtime, startRuntime } from "../../app/runtime.js";
import { messageOf } from "../../base/errors.js";
import type { Host, RunOptions } from "../../config/options.js";
import { Commands } from "./commands.js";
import { fullText, type Message } from "./editor/message.js";
import { style } from "./editor/style.js";
import type { Terminal } from "./editor/terminal.js";
import { complete } from "./input/complete.js";
import { editElsewhere } from "./input/external-editor.js";
import { createHistory } from "./input/history.js";
import { attachments, mentions } from "./input/mentions.js";
import { showOutput } from "./out.js";
import { runOwnCommand } from "./own-command.js";
import { approve, ask } from "./questions.js";
import { showResumeCommand, showStart, showTurnEnd } from "./summary.js";
import { View } from "./view.js";

/** After a turn this long the user may be looking elsewhere. */
const BELL_AFTER_MS = 10_000;
/** A command that is done sooner never shows a status line. */
const STATUS_AFTER_MS = 200;
const EXIT = /^(exit|quit)$/i;

export async function converse(terminal: Terminal, options: RunOptions, shutdown: AbortSignal): Promise<void> {
  const view = new View(terminal);
  const orShutdown = (signal: AbortSignal): AbortSignal => AbortSignal.any([signal, shutdown]);
  const host: Host = {
    headless: false,
    onEvent: (event) => view.onEvent(event),
    // A piped line was written before the question was known, so it can approve nothing.
    approve: terminal.attended ? (request, signal) => approve(terminal, view, request, orShutdown(signal)) : undefined,
    ask: (question, signal) => ask(terminal, view, question, orShutdown(signal)),
    onPrompt: (typed) => terminal.enqueue({ typed, automatic: true }),
  };
  const runtime = await startRuntime(options, host);
  try {
    await new Conversation(runtime, terminal, view, shutdown).run(options);
    if (terminal.attended) showResumeCommand(runtime, view);
  } finally {
    await runtime.close();
  }
}

class Conversation {
  private readonly commands: Commands;

  constructor(
    private readonly runtime: Runtime,
    private readonly terminal: Terminal,
    private readonly view: View,
    private readonly shutdown: AbortSignal,
  ) {
    this.commands = new Commands(runtime, terminal, view);
  }

  async run({ resume, persistSession = true }: RunOptions): Promise<void> {
    const { runtime, terminal, view, commands } = this;
    const { places, session } = runtime.services;
    terminal.help = {
      history: createHistory(persistSession ? join(places.projectData, "history.jsonl") : undefined),
      complete: (before, tab) => complete(before, tab, commands, places),
      editElsewhere: (text) => editElsewhere(text, runtime),
      showLastOutput: () => void this.guarded(() => showOutput("", view, runtime.services.shell)),
    };
    await showStart(runtime, view, terminal.width);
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
    const { runtime, terminal, view } = this;
    const [stopper, startedAt] = [new AbortController(), Date.now()];
    const signal = AbortSignal.any([stopper.signal, this.shutdown]);
    const isRequest = this.kindOf(message) === "request";
    terminal.activity = {
      rows: () =>
        isRequest || Date.now() - startedAt > STATUS_AFTER_MS ? view.liveRows(startedAt, signal.aborted) : [],
      stop: () => stopper.abort(),
      steering: runtime.steering,
      accepts: (next) => view.inTurn && this.isOnlyText(next) && terminal.queue.length === 0,
    };
    const clock = setInterval(() => terminal.refresh(), STATUS_AFTER_MS);
    const wentWell = await this.guarded(() => this.handle(message, signal));
    clearInterval(clock);
    view.settle();
    if (terminal.attended && (signal.aborted || (!wentWell && isRequest))) this.handBack(terminal.takeBack());
    // Text that came after the turn's last step is the next request.
    const late = runtime.steering.splice(0).join("\n");
    if (late) terminal.queue.unshift({ typed: late, automatic: true });
    terminal.activity = undefined;
    if (Date.now() - startedAt > BELL_AFTER_MS && !signal.aborted) terminal.bell();
    terminal.refresh();
  }

  private isOnlyText(message: Message): boolean {
    const attaches = mentions(message.typed, this.runtime.services.places).some(({ exists }) => exists);
    return this.kindOf(message) === "request" && !attaches;
  }

  /** False if a turn did not come to its end. */
  private async handle(message: Message, signal: AbortSignal): Promise<boolean> {
    const { runtime, terminal, view } = this;
    const [kind, text] = [this.kindOf(message), fullText(message)];
    if (kind === "exit") terminal.leave();
    else if (kind === "own command") await runOwnCommand(text.trim(), runtime, view, signal);
    else if (kind === "command") {
      const prompt = await this.commands.run(text.trim(), signal);
      if (prompt) return this.turn(prompt, signal);
    } else {
      const attached = await attachments(message.automatic ? "" : message.typed, runtime, view).catch((error) => {
        terminal.restore(text);
        throw error;
      });
      return this.turn([{ type: "text", text }, ...attached], signal);
    }
    return true;
  }

  private async turn(prompt: Parameters<Runtime["send"]>[0], signal: AbortSignal): Promise<boolean> {
    this.view.inTurn = true;
    const result = await this.runtime.send(prompt, signal);
    showTurnEnd(result, this.runtime, this.view, this.terminal.width);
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
