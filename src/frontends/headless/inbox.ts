import { UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { unlessAborted } from "../../base/time.js";
import type { InputBlock } from "../../model/types.js";

const MAX_WAITING = 1000;

export type UserPrompt = string | InputBlock[];

interface QueuedPrompt {
  prompt: UserPrompt;
  /** Where a host says that the prompt came from. */
  origin?: JsonObject;
  interruption: AbortController;
}

/** Prompts that wait for their turn. Extensions may still add some after the input has ended. */
export class Inbox {
  readonly #waiting: QueuedPrompt[] = [];
  #running?: QueuedPrompt;
  #ending?: { fault?: unknown };
  #wake?: () => void;

  add(prompt: UserPrompt, origin?: JsonObject): void {
    if (this.#waiting.length >= MAX_WAITING) {
      throw new UserError("More than 1,000 prompts are waiting. Wait for results before sending more.");
    }
    this.#waiting.push({ prompt, origin, interruption: new AbortController() });
    this.#wake?.();
  }

  /** With a `fault`, `next` throws it once the waiting prompts have run. */
  readonly end = (fault?: unknown): void => {
    this.#ending = { fault };
    this.#wake?.();
  };

  /** Stops the running turn or, during start-up, the one that is about to run. */
  interrupt(): void {
    (this.#running ?? this.#waiting[0])?.interruption.abort();
  }

  /** Waits for the next prompt. Undefined once the input has ended and no prompt is left. */
  async next(signal: AbortSignal): Promise<QueuedPrompt | undefined> {
    this.#running = undefined;
    if (this.#waiting.length === 0 && !this.#ending) {
      const arrival = new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
      await unlessAborted(arrival, signal);
    }
    this.#running = this.#waiting.shift();
    if (!this.#running && this.#ending?.fault) throw this.#ending.fault;
    return this.#running;
  }
}
