// Puts the prompt up first. Everything else loads while the user starts to type.
import { setImmediate as nextTick } from "node:timers/promises";
import type { RunOptions } from "../../config/options.js";
import { PlainTerminal } from "../../terminal/plain.js";
import { RichTerminal } from "../../terminal/rich.js";
import { loadUnicode, style } from "../../terminal/text.js";

const INTERRUPTED = 130;

/** `startedWith` are the arguments, such as --worktree, that the "resume with" line gives in place of a folder. */
export async function runRepl(options: RunOptions, shutdown: AbortSignal, startedWith?: string[]): Promise<number> {
  const { stdin, stdout, env } = process;
  const rich = stdin.isTTY && stdout.isTTY && env.TERM !== "dumb";
  style.level = rich && !env.NO_COLOR ? 1 : 0;
  const terminal = rich ? new RichTerminal() : new PlainTerminal();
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
    const { converse } = await import("./repl.js");
    await converse(terminal, options, shutdown, startedWith);
    return status || Number(terminal.hasFailed && !terminal.attended);
  } finally {
    terminal.close();
  }
}
