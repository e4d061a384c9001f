// Puts the prompt up first. Everything else loads while the user starts to type.
import { setImmediate as nextTick } from "node:timers/promises";
import type { RunOptions } from "../../config/options.js";
import { askLine } from "../../terminal/ask-line.js";
import { PlainTerminal } from "../../terminal/plain.js";
import { RichTerminal } from "../../terminal/rich.js";
import type { Terminal } from "../../terminal/terminal.js";
import { loadUnicode, style } from "../../terminal/text.js";

const INTERRUPTED = 130;

/** `startedWith` are the arguments, such as --worktree, that the "resume with" line gives in place of a folder. */
export async function runRepl(
  options: RunOptions,
  shutdown: AbortSignal,
  startedWith?: string[],
  request?: string,
): Promise<number> {
  const { stdin, stdout, env } = process;
  const rich = stdin.isTTY && stdout.isTTY && env.TERM !== "dumb";
  style.level = rich && !env.NO_COLOR ? 1 : 0;
  const openTerminal = (): Terminal => (rich ? new RichTerminal() : new PlainTerminal());
  let terminal = openTerminal();
  if (request) terminal.enqueue({ typed: request });
  let status = 0;
  shutdown.addEventListener("abort", () => terminal.leave());
  process.on("SIGINT", () => {
    if (terminal.interrupt()) return;
    status = INTERRUPTED;
    terminal.leave();
  });
  // Stdout is closed, so stop: nobody would see what the remaining piped lines did.
  stdout.on("error", () => {
    terminal.hasFailed ||= terminal.queue.length > 0;
    terminal.interrupt();
    terminal.leave();
  });
  try {
    if (stdout.isTTY) await nextTick().then(loadUnicode);
    const firstStart = terminal.attended ? await import("./first-start.js") : undefined;
    if (await firstStart?.lacksKey(options, shutdown)) {
      // The line editor must not see the key, so the questions have the keyboard to themselves.
      const waiting = terminal.takeBack();
      terminal.close();
      stdin.removeAllListeners("data");
      const chosen = await firstStart?.setUp(options, (prompt, how) => askLine(prompt, { ...how, signal: shutdown }));
      if (!chosen) return INTERRUPTED;
      options = chosen;
      terminal = openTerminal();
      for (const message of waiting) terminal.enqueue(message);
    }
    const { converse } = await import("./repl.js");
    await converse(terminal, options, shutdown, startedWith);
    return status || Number(terminal.hasFailed && !terminal.attended);
  } finally {
    terminal.close();
  }
}
