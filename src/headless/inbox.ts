import type { InputBlock } from "../model/types.js";
import { unlessAborted } from "./turn.js";

export type UserPrompt = string | InputBlock[];

/** Prompts that wait for their turn. Extensions may still add some after the input has ended. */
export class Inbox {
  private readonly waiting: UserPrompt[] = [];
  private ended = false;
  private wake?: () => void;

  get size(): number {
    return this.waiting.length;
  }

  add(prompt: UserPrompt): void {
    this.waiting.push(prompt);
    this.wake?.();
  }

  end(): void {
    this.ended = true;
    this.wake?.();
  }

  /** Undefined once the input has ended and nothing waits, or the signal has fired. */
  async next(signal: AbortSignal): Promise<UserPrompt | undefined> {
    if (this.waiting.length === 0 && !this.ended) {
      const arrival = new Promise<void>((resolve) => {
        this.wake = resolve;
      });
      await unlessAborted(arrival, signal).catch(() => {});
    }
    return signal.aborted ? undefined : this.waiting.shift();
  }
}
