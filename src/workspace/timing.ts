/** A delay that a timer can take. A longer one would fire at once. */
export function timerDelay(ms: number): number {
  return Math.min(Math.ceil(ms), 2 ** 31 - 1);
}

/** Waits for `promise`, but no longer than `ms`. */
export async function within(ms: number, promise: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  // The extra turn lets pending input be read first, when the timer is late because we were busy.
  await Promise.race([promise, new Promise((resolve) => (timer = setTimeout(() => setImmediate(resolve), ms)))]);
  clearTimeout(timer);
}

/** Settles as `work` does, or rejects with `message` after `ms`. It does not stop the work. */
export function withDeadline<T>(work: Promise<T>, ms: number, message: string): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(message)), timerDelay(ms));
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

export interface Deadline {
  /** Fires when the time is up, or with the signal that the deadline was given. */
  signal: AbortSignal;
  readonly expired: boolean;
  cancel(): void;
}

/** Unlike `AbortSignal.timeout`, it keeps the process alive until it is cancelled. */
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
