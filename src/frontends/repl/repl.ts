// Reads what the user enters and runs it, one thing at a time. No single failure ends this loop.

import type { Agent } from "../../agent/agent.js";
import type { TurnResult } from "../../agent/events.js";
import type { Host } from "../../agent/workspace.js";
import { openAgent } from "../../app/open-agent.js";
import { monotonicMs } from "../../base/time.js";
import type { RunOptions } from "../../config/options.js";
import { fullText, type Message } from "../../terminal/message.js";
import type { Terminal } from "../../terminal/terminal.js";
import { attachments, droppedImages, isOnlyImagePaths, type Mention, mentions } from "../shared/mentions.js";
import { Commands } from "./commands.js";
import { createControls } from "./controls.js";
import { approve, ask } from "./questions.js";
import { createReloader } from "./reload.js";
import { showResumed } from "./replay.js";
import { runShellEscape } from "./shell-escape.js";
import { showResumeCommand, showStart, showTurnEnd } from "./summary.js";
import { returnQueued, returnToDraft, takeBackUnanswered } from "./take-back.js";
import { View } from "./view.js";

/** After a turn this long the user may be looking elsewhere, so the bell rings. */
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
    // Also true for a pipe: its lines are the user's own script, so they may use commands such as /undo.
    attended: true,
    locksFolder: false,
    onEvent: (event) => view.onEvent(event),
    // A piped line was written before the question was known, so it can approve nothing.
    approve: terminal.attended ? (request, signal) => approve(view, request, orShutdown(signal)) : undefined,
    ask: (question, signal) => ask(view, question, orShutdown(signal)),
    onPrompt: (typed, isStale) => terminal.enqueue({ typed, literal: true, automatic: true, isStale }),
  };
  let agent = await openAgent(options, host);
  try {
    for (let isFirst = true; ; isFirst = false) {
      const successor = await runLoop(agent, view, options, shutdown, isFirst);
      if (!successor) break;
      const previous = agent;
      agent = successor;
      await previous.close();
      view.calls = [];
      terminal.dropAutomatic();
    }
    if (terminal.attended) showResumeCommand(agent, view, startedWith);
  } finally {
    await agent.close();
  }
}

/** Runs until the input ends, or /new has opened another agent, which it gives. */
async function runLoop(
  agent: Agent,
  view: View,
  options: RunOptions,
  shutdown: AbortSignal,
  isFirst: boolean,
): Promise<Agent | undefined> {
  const { terminal } = view;
  const reloader = await createReloader(agent, options);
  const commands = new Commands(agent, view, reloader);
  terminal.hooks = createControls(agent, view, commands, options.persistSession ?? true);
  if (isFirst) await showStart(agent, view);
  if (agent.session.status().turns > 0) showResumed(agent.session, view);
  else if (isFirst && options.resume === "") await view.showingErrors(() => commands.run("/list", shutdown));
  while (!reloader.successor) {
    if (terminal.rich) view.print("");
    const message = await terminal.read();
    if (!message) return undefined;
    if (message.typed.trim() === "") continue;
    const typed = commands.sessions.expandSessionNumber(message.typed);
    await runWithStatus({ ...message, typed: afterThen(message) ?? typed });
  }
  return reloader.successor;

  function afterThen({ typed, literal }: Message): string | undefined {
    return literal ? undefined : commands.textAfterThen(typed);
  }

  function kindOf({ typed, literal }: Message): "exit" | "command" | "shell escape" | "request" {
    const line = typed.trim();
    if (literal) return "request";
    if (EXIT.test(line)) return "exit";
    if (commands.isCommand(line)) return "command";
    return /^!(?!\[)/.test(line) ? "shell escape" : "request";
  }

  /** Runs a message while the terminal shows its progress, and takes keys that stop or steer it. */
  async function runWithStatus(message: Message): Promise<void> {
    const stopper = new AbortController();
    const startedAt = monotonicMs();
    const signal = AbortSignal.any([stopper.signal, shutdown]);
    const isRequest = kindOf(message) === "request";
    const isUnderWay = (): boolean => isRequest || view.inTurn || monotonicMs() - startedAt > STATUS_AFTER_MS;
    const isOnlyText = (next: Message): boolean =>
      kindOf(next) === "request" && !filesIn(next).some(({ exists }) => exists);
    terminal.activity = {
      rows: () => (isUnderWay() ? view.liveRows(startedAt, signal.aborted) : []),
      stop: () => stopper.abort(),
      steering: agent.pending.steering,
      canSteer: (next) =>
        view.inTurn && isOnlyText(next) && terminal.queue.every((queued) => queued.automatic || afterThen(queued)),
      runIfImmediate(next, mayBeAnswer) {
        if (afterThen(next) === undefined) {
          const isCommand = isUnderWay() && kindOf(next) === "command";
          return isCommand && commands.runIfImmediate(fullText(next).trim(), mayBeAnswer);
        }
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
      // A request that is stopped before the model has said or done anything leaves the history, and can be edited.
      const mayTakeBack = terminal.attended && stopper.signal.aborted && !message.automatic;
      if (mayTakeBack && takeBackUnanswered(agent, headBefore)) returnToDraft(message, view);
      else showTurnEnd(result, agent, view);
      return result.stop === "done";
    });
    clearInterval(clock);
    terminal.hasFailed ||= !wentWell;
    view.settle();
    if (terminal.attended && (signal.aborted || (!wentWell && isRequest))) returnQueued(view);
    // Text that came after the turn's last step is the next request.
    const late = agent.pending.steering.splice(0).join("\n");
    if (late) terminal.queue.unshift({ typed: late, literal: true });
    terminal.activity = undefined;
    if (monotonicMs() - startedAt > BELL_AFTER_MS && !signal.aborted) terminal.bell();
    terminal.refresh();
  }

  /** Gives the result of the turn, if the message started one. */
  async function runMessage(message: Message, signal: AbortSignal): Promise<TurnResult | undefined> {
    const kind = kindOf(message);
    const text = fullText(message);
    if (kind === "exit") return void terminal.leave();
    if (kind === "command") return commands.run(text.trim(), signal);
    if (kind === "shell escape") return void (await runShellEscape(text.trim(), agent, view, signal));
    const attached = await attachments(filesIn(message), agent, signal, "throw").catch((error: unknown) => {
      // The message returns to the draft, so that the user can correct the `@path`.
      terminal.restore(message);
      throw error;
    });
    view.inTurn = true;
    return agent.send([{ type: "text", text }, ...attached], signal);
  }

  /** The `@path` mentions of a message and, unless the input is a pipe, the images dropped on the terminal. */
  function filesIn({ typed, pastes = {}, literal }: Message): Mention[] {
    if (literal) return [];
    const { places } = agent.workspace;
    const dropped = terminal.attended ? [typed, ...Object.values(pastes).filter(isOnlyImagePaths)] : [];
    return [...mentions(typed, places), ...dropped.flatMap((text) => droppedImages(text, places))];
  }
}
