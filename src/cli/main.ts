// The command: picks a front end, and owns the process's signals and exit.

import { constants } from "node:os";
import { codeOf, messageOf, UserError } from "../base/errors.js";
import { startTimer } from "../base/time.js";
import { findPlaces } from "../files/places.js";
import { tell } from "../frontends/shared/stderr.js";
import { pauseCommandsOnSuspend } from "../process/suspend.js";
import { type Invocation, readArguments } from "./arguments.js";

/** After a signal, how long the front end gets to save and clean up. */
const SHUTDOWN_MS = 15_000;

const shutdown = new AbortController();
let forcedStatus: number | undefined;

function stopWith(status: number): void {
  if (shutdown.signal.aborted && status !== 128 + constants.signals.SIGHUP) process.exit(forcedStatus);
  forcedStatus ??= status;
  shutdown.abort();
  startTimer(SHUTDOWN_MS, () => {
    report(new UserError(`Cleaning up took over ${SHUTDOWN_MS / 1000} s, so the output may be incomplete.`));
    process.exit(forcedStatus);
  });
}

function stopOnSignals(signals: NodeJS.Signals[] = ["SIGTERM", "SIGHUP", "SIGINT"]): AbortSignal {
  for (const signal of signals) process.on(signal, () => stopWith(128 + constants.signals[signal]));
  return shutdown.signal;
}

function report(error: unknown): void {
  const advice =
    error instanceof UserError ? "" : " (an unexpected error; saved sessions are whole, and -c resumes the latest)";
  tell(`error: ${messageOf(error)}${advice}`);
}

async function main(): Promise<number> {
  if (process.platform === "win32") {
    throw new UserError("minicoder does not run on native Windows. Run it inside WSL2.");
  }
  const run = readArguments(process.argv.slice(2));
  if (run.worktree === undefined) return start(run);
  const { inWorktree } = await import("./worktree.js");
  return inWorktree(run.options.cwd, run.worktree, (inside, name) => {
    // The hint on how to resume names --worktree, not its folder, which may have been removed by then.
    const startedWith = [...(run.options.cwd === "." ? [] : [run.options.cwd]), "--worktree", name];
    return start({ ...run, options: { ...run.options, ...inside } }, startedWith);
  });
}

async function start({ kind, options, text, json, out }: Invocation, startedWith?: string[]): Promise<number> {
  switch (kind) {
    case "repl": {
      const { runRepl } = await import("../frontends/repl/start.js");
      // At a prompt Ctrl-C stops the turn, so the REPL handles SIGINT itself.
      return runRepl(options, stopOnSignals(["SIGTERM", "SIGHUP"]), startedWith, text);
    }
    case "print": {
      // The front end enforces --timeout. This backstop is for what it cannot end, such as a stdout that nobody reads.
      if (options.timeout) startTimer(options.timeout * 1000 + SHUTDOWN_MS, () => process.exit(124));
      const { runPrint } = await import("../frontends/headless/print.js");
      return runPrint(options, text ?? "", stopOnSignals());
    }
    case "mcp": {
      const { serveMcp } = await import("../frontends/mcp-server/server.js");
      return serveMcp(options, stopOnSignals(), options.timeout);
    }
    case "acp":
      return (await import("../frontends/acp/server.js")).serveAcp(options, stopOnSignals());
    case "inspect": {
      const places = findPlaces(options.cwd, process.env);
      return (await import("./inspect.js")).runInspect({ places, session: text, json, out });
    }
    case "login":
      return (await import("./login.js")).runLogin(options);
    case "logout":
      return (await import("./login.js")).runLogout(options);
    case "doctor":
      return (await import("./doctor.js")).runDoctor(options);
  }
}

/** Waits for pending output, and then one turn of the event loop, in which a failed write reports its error. */
async function flushed(stream: NodeJS.WriteStream): Promise<void> {
  if (stream.writableLength > 0) await new Promise((resolve) => stream.write("", resolve));
  await new Promise(setImmediate);
}

process.stdout.on("error", (error) => {
  // A closed pipe or terminal is not an error: the reader has just left.
  if (["EPIPE", "ECONNRESET", "EIO"].includes(codeOf(error) ?? "") || forcedStatus !== undefined) return;
  forcedStatus = 1;
  report(new UserError(`Cannot write the output (${messageOf(error)}). Send it elsewhere; the session is saved.`));
});
process.stderr.on("error", () => {});
pauseCommandsOnSuspend();
// A stray promise in an extension should not cost the user their conversation.
process.on("unhandledRejection", report);
process.on("uncaughtException", (error) => {
  report(error);
  stopWith(1);
});
// When only a promise that can never settle is left, Node would exit with status 0 and without saving.
process.once("beforeExit", () => {
  report(new UserError("An extension or one of its tools never answered. Fix it, or start without it."));
  stopWith(1);
});

main()
  .catch((error: unknown) => {
    report(error);
    return 1;
  })
  .then(async (status) => {
    await Promise.all([process.stdout, process.stderr].map(flushed));
    process.exit(forcedStatus ?? status);
  });
