// Reads what the user enters and runs it, one thing at a time. No single failure ends this loop.

import type { TurnResult } from "../../agent/events.js";
import { openAgent } from "../../app/open-agent.js";
import { monotonicMs } from "../../base/time.js";
import type { RunOptions } from "../../config/options.js";
import { fullText, type Message } from "../../terminal/message.js";
import type { Terminal } from "../../terminal/terminal.js";
import { attachments, droppedImages, isOnlyImagePaths, type Mention, mentions } from "../shared/mentions.js";
import { Commands } from "./commands.js";
import { createControls } from "./controls.js";
import { isShellEscape, runShellEscape } from "./programs.js";
import { createHost } from "./questions.js";
import { createReloader, type Reloader } from "./reload.js";
import { showResumeCommand, showStart, showTurnEnd } from "./summary.js";
import { returnQueued, takeBackUnanswered } from "./take-back.js";
import { View } from "./view.js";

/** After a turn this long the user may be looking elsewhere, so the bell rings. */
const BELL_AFTER_MS = 10_000;
/** A command that is done sooner never shows a status line. */
const STATUS_AFTER_MS = 200;

export async function converse(
  terminal: Terminal,
  options: RunOptions,
  shutdown: AbortSignal,
  startedWith?: string[],
): Promise<void> {
  const view = new View(terminal);
  let agent = await openAgent(options, createHost(view, shutdown));
  let commands: Commands;
  try {
    const reloader = await createReloader(agent, options);
    attach(reloader);
    await showStart(agent, view);
    if (agent.session.status().turns > 0) view.showResumed(agent.session);
    else if (options.resume === "") await view.showingErrors(() => runMessage({ typed: "/list" }, shutdown));
    for (;;) {
      if (terminal.rich) view.print("");
      const message = await terminal.read();
      if (!message) break;
      if (message.typed.trim() !== "") await runWithStatus(message);
      if (reloader.agent === agent) continue;
      // /new has opened another agent.
      const previous = agent;
      attach(reloader);
      await previous.close();
      terminal.automatic.length = 0;
    }
    if (terminal.attended) showResumeCommand(agent, view, startedWith);
  } finally {
    await agent.close();
  }

  function attach(reloader: Reloader): void {
    agent = reloader.agent;
    commands = new Commands(agent, view, reloader);
    terminal.hooks = createControls(agent, view, commands, options.persistSession ?? true);
  }

  /** Runs a message while the terminal shows its progress, and takes keys that stop or steer it. */
  async function runWithStatus(entered: Message): Promise<void> {
    const message = commands.expand(entered);
    const stopper = new AbortController();
    const startedAt = monotonicMs();
    const signal = AbortSignal.any([stopper.signal, shutdown]);
    const startsTurn = isRequest(message);
    const isUnderWay = (): boolean => startsTurn || view.inTurn || monotonicMs() - startedAt > STATUS_AFTER_MS;
    terminal.activity = {
      rows: () => (isUnderWay() ? view.liveRows(startedAt, signal.aborted) : []),
      stop: () => stopper.abort(),
      steering: agent.pending.steering,
      canSteer,
      runIfImmediate(next, mayBeAnswer) {
        if (!commands.isThen(next)) return isUnderWay() && commands.runIfImmediate(next, mayBeAnswer);
        // It is queued here, so that a question does not take it for the answer.
        terminal.enqueue(next);
        return true;
      },
    };
    const clock = setInterval(() => terminal.refresh(), STATUS_AFTER_MS);
    const headBefore = agent.session.head;
    const wentWell = await view.showingErrors(async () => {
      const result = await runMessage(message, signal);
      if (!result) return true;
      view.stoppedByUser ||= signal.aborted;
      const mayTakeBack = terminal.attended && stopper.signal.aborted && !message.automatic;
      const isTakenBack = mayTakeBack && takeBackUnanswered(message, headBefore, agent, view);
      if (!isTakenBack) showTurnEnd(result, agent, view);
      return result.stop === "done";
    });
    clearInterval(clock);
    terminal.hasFailed ||= !wentWell;
    view.settle();
    if (terminal.attended && (signal.aborted || (!wentWell && startsTurn))) returnQueued(view);
    // Text that came after the turn's last step is the next request.
    const late = agent.pending.steering.splice(0).join("\n");
    if (late) terminal.enqueueFirst({ typed: late, literal: true });
    terminal.activity = undefined;
    if (monotonicMs() - startedAt > BELL_AFTER_MS && !signal.aborted) terminal.bell();
    terminal.refresh();
  }

  /** Gives the result of the turn, if the message started one. */
  async function runMessage(message: Message, signal: AbortSignal): Promise<TurnResult | undefined> {
    const text = fullText(message);
    const line = commands.read(message);
    if (line) return commands.run(line, signal);
    if (isShellEscape(message)) return void (await runShellEscape(text.trim(), agent, view, signal));
    const attached = await attachments(filesIn(message), agent, signal, "throw").catch((error: unknown) => {
      // The message returns to the draft, so that the user can correct the `@path`.
      terminal.restore(message);
      throw error;
    });
    view.inTurn = true;
    return agent.send([{ type: "text", text }, ...attached], signal);
  }

  function isRequest(message: Message): boolean {
    return !commands.read(message) && !isShellEscape(message);
  }

  /** Only plain text joins a running turn, and it overtakes nothing but `/then`. */
  function canSteer(message: Message): boolean {
    if (!view.inTurn || !isRequest(message)) return false;
    const hasFiles = filesIn(message).some(({ exists }) => exists);
    return !hasFiles && terminal.queue.every((queued) => commands.isThen(queued));
  }

  /** The `@path` mentions of a message and, unless the input is a pipe, the images dropped on the terminal. */
  function filesIn({ typed, pastes = {}, literal }: Message): Mention[] {
    if (literal) return [];
    const { places } = agent.workspace;
    const dropped = terminal.attended ? [typed, ...Object.values(pastes).filter(isOnlyImagePaths)] : [];
    return [...mentions(typed, places), ...dropped.flatMap((text) => droppedImages(text, places))];
  }
}
