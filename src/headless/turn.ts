// What every headless front end needs around a runtime: a deadline, and failures in the shape of a result.

import type { TurnResult } from "../agent/events.js";
import type { Host, RunOptions } from "../setup/options.js";
import { type Runtime, startRuntime } from "../setup/runtime.js";
import { UserError } from "../workspace/errors.js";
import { timerDelay } from "../workspace/timing.js";

export interface Deadline {
  /** Fires when the time is up, or with the signal that the deadline was given. */
  signal: AbortSignal;
  readonly expired: boolean;
  cancel(): void;
}

export function startDeadline(seconds: number | undefined, outer?: AbortSignal): Deadline {
  const clock = new AbortController();
  const signal = outer ? AbortSignal.any([outer, clock.signal]) : clock.signal;
  const expire = (): void => {
    if (!signal.aborted) clock.abort();
  };
  const timer = seconds === undefined ? undefined : setTimeout(expire, timerDelay(seconds * 1000));
  return {
    signal,
    get expired(): boolean {
      return clock.signal.aborted;
    },
    cancel: () => clearTimeout(timer),
  };
}

/** Stops waiting when the signal fires. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(new UserError("Interrupted."));
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Starts a runtime. If the signal fires first it rejects, and closes the runtime once that is there. */
export async function startUnlessAborted(options: RunOptions, host: Host, signal: AbortSignal): Promise<Runtime> {
  const starting = startRuntime(options, host);
  try {
    return await unlessAborted(starting, signal);
  } catch (error) {
    starting.then((runtime) => runtime.close()).catch(() => {});
    throw error;
  }
}

/** The result of a turn that never reached the model. */
export function emptyTurn(fields: Pick<TurnResult, "stop"> & Partial<TurnResult>): TurnResult {
  const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  return {
    text: "",
    steps: 0,
    usage,
    costUsd: 0,
    durationMs: 0,
    apiDurationMs: 0,
    denials: [],
    receipt: [],
    ...fields,
  };
}
