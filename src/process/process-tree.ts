// Ends a process together with everything that it started.

import { type ChildProcess, execFile } from "node:child_process";
import { closeSync, openSync, readdirSync, readSync } from "node:fs";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt } from "../base/errors.js";
import { oneLine } from "../base/text.js";
import { monotonicMs, startTimer } from "../base/time.js";
import type { Env } from "../files/places.js";

const GRACE_MS = 1000;
/** How long to wait for the likes of `tee` in `make > >(tee log)`, which end just after the command. */
const STRAGGLER_MS = 100;
export const PROBE_TIMEOUT_MS = 10_000;
const MAX_SWEEPS = 20;
/** In less time than this, process ids cannot have wrapped around, so lower ids need not be searched. */
const BRIEF_MS = 1000;
const procBuffer = Buffer.allocUnsafe(4096);

export interface Supervised {
  /** Resolves once the whole tree has been killed. `leftovers` is whether anything outlived the first process. */
  ended: Promise<{ exitCode?: number; timedOut: boolean; interrupted: boolean; leftovers: boolean }>;
  stop(): Promise<void>;
  /** Stops the tree until the result is called. */
  pause(): () => void;
  /** Lifts the time limit and the signal, for a command that becomes a job. False if it is already being ended. */
  liftLimits(): boolean;
}

/**
 * A process is tied to the agent's life only some moments after its start, and a kill could fall in between. Once it
 * is tied, it writes to descriptor 3, which fails if the agent is gone.
 */
const IF_AGENT_LIVES = "echo >&3 || exit";

/**
 * Runs before a process that has no pid namespace. Linux ignores the limit on file locks, but every descendant
 * inherits it and /proc shows it. So it marks a tree in a way that survives setsid, `env -i` and a daemon's fork.
 */
export const MARK_SCRIPT = `ulimit -S -x "$1" 2>/dev/null; ${IF_AGENT_LIVES}; shift; exec "$@" 3>&-`;

/**
 * Process 1 of a pid namespace: when it exits, the kernel kills the rest. It makes the file `$1` if there is any.
 * Its own stderr is closed off, where the shell would report each signal.
 */
export const INIT_SCRIPT = `${IF_AGENT_LIVES}; exec 3>&2 2>/dev/null; (shift; exec "$@" 2>&3 3>&-); code=$?
kill -0 -1 && sleep ${STRAGGLER_MS / 1000}; kill -0 -1 && : >"$1"; exit $code`;

/** `child` must lead its own session. It has either a `mark` or a pid namespace, which ends with it. */
export function supervise(
  child: ChildProcess,
  { mark, timeoutMs, signal }: { mark?: string; timeoutMs?: number; signal?: AbortSignal },
): Supervised {
  const startedAt = monotonicMs();
  const { pid } = child;
  let reason: "timedOut" | "interrupted" | undefined;
  let exited = false;
  let timer = timeoutMs ? startTimer(timeoutMs, () => end("timedOut")) : undefined;

  /** Signals every process of the tree. False if there was none. */
  function signalTree(name: NodeJS.Signals | 0): boolean {
    if (pid === undefined) return false;
    const send = (id: number): boolean => attempt(() => process.kill(id, name)) ?? false;
    if (process.platform !== "linux") return send(-pid);
    const found = findTreeMembers(pid, mark, monotonicMs() - startedAt < BRIEF_MS);
    if (name === "SIGKILL") send(-pid);
    // SIGTERM to bubblewrap itself would kill the command before its traps have run.
    return found
      .filter((id) => mark || id !== pid)
      .map(send)
      .includes(true);
  }

  function end(why: typeof reason): void {
    if (reason || exited) return;
    reason = why;
    timer?.cancel();
    signalTree("SIGTERM");
    timer = startTimer(GRACE_MS, () => signalTree("SIGKILL"));
  }

  const interrupt = (): void => end("interrupted");
  signal?.addEventListener("abort", interrupt);
  if (signal?.aborted) interrupt();

  const ended: Supervised["ended"] = new Promise((resolve) => {
    const finish = async (code: number | null, killedBy: NodeJS.Signals | null): Promise<void> => {
      exited = true;
      timer?.cancel();
      signal?.removeEventListener("abort", interrupt);
      const outlived = mark !== undefined && signalTree(0);
      if (outlived) await sleep(STRAGGLER_MS);
      let sweeps = 0;
      // Again and again, because a process may fork between the search and the signal.
      while (outlived && sweeps < MAX_SWEEPS && signalTree("SIGKILL")) await sleep(++sweeps);
      const exitCode = code ?? (killedBy ? 128 + constants.signals[killedBy] : 127);
      const timedOut = reason === "timedOut";
      const interrupted = reason === "interrupted";
      resolve({ exitCode: reason ? undefined : exitCode, timedOut, interrupted, leftovers: sweeps > 0 });
    };
    child.once("exit", finish);
  });
  return {
    ended,
    async stop(): Promise<void> {
      interrupt();
      await ended;
    },
    liftLimits(): boolean {
      if (reason) return false;
      timer?.cancel();
      signal?.removeEventListener("abort", interrupt);
      return true;
    },
    pause(): () => void {
      // Twice, because a process may fork between the search and the signal.
      if (!exited && signalTree("SIGSTOP")) signalTree("SIGSTOP");
      return () => exited || signalTree("SIGCONT");
    },
  };
}

/** Runs a short program of our own. `fault` says what went wrong with it. */
export function runBriefly([file = "", ...args]: string[], env: Env): Promise<{ stdout: string; fault?: string }> {
  return new Promise((resolve) => {
    const trial = execFile(file, args, { cwd: "/", env }, (error, stdout, stderr) => {
      timer.cancel();
      const silence = trial.killed ? "it hangs" : `status ${error?.code ?? error?.signal}`;
      resolve({ stdout, fault: error ? oneLine(stderr, 200) || silence : undefined });
    });
    const timer = startTimer(PROBE_TIMEOUT_MS, () => {
      trial.kill("SIGKILL");
      trial.stdout?.destroy();
      trial.stderr?.destroy();
    });
  });
}

/** The start of a file in /proc, or nothing. `readFileSync` would allocate 64 KiB for each of hundreds. */
export function readProc(name: string): string {
  const fd = attempt(() => openSync(`/proc/${name}`, "r"));
  if (fd === undefined) return "";
  const length = attempt(() => readSync(fd, procBuffer)) ?? 0;
  closeSync(fd);
  return procBuffer.toString("latin1", 0, length);
}

/** The living processes in the leader's session, below it or with its mark. */
function findTreeMembers(leader: number, mark: string | undefined, brief: boolean): number[] {
  const lowest = brief && Number(readProc("loadavg").split(" ")[4]) >= leader ? leader : 1;
  const marked = new RegExp(`^Max file locks +${mark} `, "m");
  const found = new Set<number>();
  const parents = new Map<number, number>();
  for (const id of (attempt(() => readdirSync("/proc")) ?? []).map(Number).filter((id) => id >= lowest)) {
    const stat = readProc(`${id}/stat`);
    const [state, parent, , session] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (!state || state === "Z") continue;
    parents.set(id, Number(parent));
    if (Number(session) === leader || (mark && marked.test(readProc(`${id}/limits`)))) found.add(id);
  }
  for (const member of found) for (const [id, parent] of parents) if (parent === member) found.add(id);
  return [...found];
}
