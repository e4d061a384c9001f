// Calls into extensions and tools, which may throw or never return.
import { messageOf } from "../base/errors.js";
import type { Context } from "./context.js";
import type { Extension } from "./extension.js";

const GRACE_MS = 2000;
/** How long extensions get to finish after a stop, and to close. */
export const WRAP_UP_MS = 10_000;

/** Waits for `work`, but once the signal has fired only for a little longer, so that a stop always stops. */
export async function withGrace<T>(work: T | Promise<T>, signal: AbortSignal, graceMs = GRACE_MS): Promise<T> {
  if (!(work instanceof Promise)) return work;
  let timer: NodeJS.Timeout | undefined;
  let countDown = (): void => {};
  const expired = new Promise<never>((_, reject) => {
    countDown = () => {
      timer = setTimeout(() => reject(new Error("it did not stop when asked")), graceMs);
    };
  });
  if (signal.aborted) countDown();
  else signal.addEventListener("abort", countDown);
  try {
    return await Promise.race([work, expired]);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", countDown);
  }
}

/** Calls each extension in order and collects the answers. One that fails is reported and skipped. */
export async function fire<T>(
  extensions: readonly Extension[],
  context: Context,
  // biome-ignore lint/suspicious/noConfusingVoidType: callbacks may return nothing
  callback: (extension: Extension) => T | void | Promise<T | void>,
  graceMs = GRACE_MS,
): Promise<NonNullable<T>[]> {
  const answers: NonNullable<T>[] = [];
  for (const extension of extensions) {
    try {
      const answer = await withGrace(callback(extension), context.signal, graceMs);
      if (answer) answers.push(answer);
    } catch (error) {
      if (!context.signal.aborted)
        context.notify(`The ${extension.name} extension failed: ${messageOf(error)}`, "warning");
    }
  }
  return answers;
}
