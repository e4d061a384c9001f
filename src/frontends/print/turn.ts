// What every headless front end needs around a runtime: a start that can be stopped, and failures in the shape of a result.

import type { TurnResult } from "../../agent/events.js";
import { type Runtime, startRuntime } from "../../app/runtime.js";
import { UserError } from "../../base/errors.js";
import type { Host, RunOptions } from "../../config/options.js";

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
