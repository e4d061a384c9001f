// Every bound on a wait. Each counts only time in which the process was running, and none reads the wall clock, so
// neither Ctrl-Z, a sleeping laptop nor a corrected clock can make one expire.
import { UserError } from "./errors.js";

/** A timer runs as a chain of slices. A pause of any length uses up only the slice in which it falls. */
const SLICE_MS = 250;

export interface Timer {
  /** What is left of the time, for work that goes on under a new timer. */
  leftMs(): number;
  cancel(): void;
}

/** `setTimeout` in running time. It keeps the process alive until it expires or is cancelled. */
export function startTimer(ms: number, onExpiry: () => void): Timer {
  let slice: NodeJS.Timeout | undefined;
  let lastPoll: NodeJS.Immediate | undefined;
  let sliceStart = { leftMs: ms, time: 0 };
  function wait(leftMs: number): void {
    sliceStart = { leftMs, time: monotonicMs() };
    if (leftMs > SLICE_MS) slice = setTimeout(wait, SLICE_MS, leftMs - SLICE_MS);
    else slice = setTimeout(expire, leftMs);
  }
  function expire(): void {
    // After a pause, timers fire before input is read. The awaited answer may be in that input.
    lastPoll = setImmediate(onExpiry);
  }
  wait(ms);
  return {
    leftMs: () => Math.max(0, sliceStart.leftMs - Math.min(monotonicMs() - sliceStart.time, SLICE_MS)),
    cancel(): void {
      clearTimeout(slice);
      clearImmediate(lastPoll);
    },
  };
}

/** For a loop that checks its own time: gives the running time in ms. A long gap between two checks is a pause. */
export function startStopwatch(): () => number {
  let lastCheck = monotonicMs();
  let elapsedMs = 0;
  return () => {
    const now = monotonicMs();
    elapsedMs += Math.min(now - lastCheck, 4 * SLICE_MS);
    lastCheck = now;
    return elapsedMs;
  };
}

/** For durations that are shown, and for pacing the screen. It never goes back. */
export function monotonicMs(): number {
  return process.uptime() * 1000;
}

export interface Deadline extends Timer {
  /** Fires when the time is up, or with the signal that the deadline was given. */
  signal: AbortSignal;
  readonly expired: boolean;
}

/** A timer as a signal. Without `seconds` it only follows `outer`. */
export function startDeadline(seconds: number | undefined, outer?: AbortSignal): Deadline {
  const clock = new AbortController();
  const signal = outer ? AbortSignal.any([outer, clock.signal]) : clock.signal;
  const expire = (): void => {
    if (!signal.aborted) clock.abort();
  };
  const timer = seconds === undefined ? undefined : startTimer(seconds * 1000, expire);
  return {
    signal,
    get expired(): boolean {
      return clock.signal.aborted;
    },
    leftMs: () => timer?.leftMs() ?? Number.POSITIVE_INFINITY,
    cancel: () => timer?.cancel(),
  };
}

/** Resolves after `ms`, or as soon as the signal fires. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  const deadline = startDeadline(ms / 1000, signal);
  if (!deadline.signal.aborted) await new Promise((wake) => deadline.signal.addEventListener("abort", wake));
  deadline.cancel();
}

/** Settles as `work` does, or rejects with `message` after `ms`. It does not stop the work. */
export function withDeadline<T>(work: Promise<T>, ms: number, message = "It took too long."): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = startTimer(ms, () => reject(new Error(message)));
    work.then(resolve, reject).finally(timer.cancel);
  });
}

/** Settles as `work` does, or rejects once the signal has fired and `graceMs` have passed. It does not stop the work. */
export async function unlessAborted<T>(work: T | Promise<T>, signal: AbortSignal, graceMs = 0): Promise<T> {
  if (!(work instanceof Promise)) return work;
  return new Promise((resolve, reject) => {
    let grace: Timer | undefined;
    function onAbort(): void {
      if (graceMs === 0) reject(new UserError("Interrupted."));
      else grace = startTimer(graceMs, () => reject(new Error("it did not stop when asked")));
    }
    if (signal.aborted) onAbort();
    else signal.addEventListener("abort", onAbort);
    work.then(resolve, reject).finally(() => {
      grace?.cancel();
      signal.removeEventListener("abort", onAbort);
    });
  });
}

/** The longest delay that a library's own timer can take. A longer one would fire at once. */
export function timerDelay(ms: number): number {
  return Math.min(Math.ceil(ms), 2 ** 31 - 1);
}

/** Runs at most `slots` jobs at once, and the others in the order they came. */
export function createQueue(slots = 1): <T>(job: () => Promise<T>) => Promise<T> {
  const waiting: (() => void)[] = [];
  let free = slots;
  return async (job) => {
    await new Promise<void>((start) => (free-- > 0 ? start() : waiting.push(start)));
    try {
      return await job();
    } finally {
      free++;
      waiting.shift()?.();
    }
  };
}
