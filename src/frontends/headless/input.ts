// What a headless run is given: its flags, the way to start its agent, and its prompts.

import type { Agent } from "../../agent/agent.js";
import type { FrontEnd } from "../../app/open-agent.js";
import { UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { unlessAborted } from "../../base/time.js";
import type { RunOptions } from "../../config/options.js";
import type { InputBlock } from "../../model/types.js";

const MAX_WAITING = 1000;

/** With the flags that only a headless run reads. */
export interface PrintOptions extends RunOptions {
  inputFormat?: "text" | "stream-json";
  outputFormat?: "text" | "json" | "stream-json";
  verbose?: boolean;
  includePartialMessages?: boolean;
  replayUserMessages?: boolean;
  jsonSchema?: string | JsonObject;
  timeout?: number;
  permissionPromptTool?: "stdio";
  permissionPrompts?: "host" | "none";
  allowDangerouslySkipPermissions?: boolean;
  awaitInitialize?: boolean;
}

/** How to start the agent: with the flags alone, or with what a host program has added to them. */
export interface Setup extends Pick<FrontEnd, "approve" | "answersInApproval" | "extensions"> {
  options: PrintOptions;
  onStarted?(agent: Agent): void;
}

export interface Prompt {
  content: string | InputBlock[];
  /** The part that was on the command line. Only there does `@path` attach: piped text may be anyone's. */
  argument?: string;
  /** Where a host says that the prompt came from. */
  origin?: JsonObject;
}
type QueuedPrompt = Prompt & { interruption: AbortController };

/** Prompts that wait for their turn. Extensions may still add some after the input has ended. */
export class Inbox {
  /** A control request has come, as from an SDK. An SDK reads each result, and takes a status of 1 for a crash. */
  isFromSdk = false;
  readonly #waiting: QueuedPrompt[] = [];
  #running?: QueuedPrompt;
  #ending?: { fault?: unknown };
  #wake?: () => void;

  add(prompt: Prompt): void {
    if (this.#waiting.length >= MAX_WAITING) {
      throw new UserError("More than 1,000 prompts are waiting. Wait for results before sending more.");
    }
    this.#waiting.push({ ...prompt, interruption: new AbortController() });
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
