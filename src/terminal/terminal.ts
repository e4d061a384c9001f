// What the REPL needs of a terminal, and the queue of entered messages that both kinds of terminal share.
import type { Message } from "./message.js";
import { style } from "./text.js";

export const PROMPT = "you> ";

/** The running turn or command, as the terminal sees it: its status rows, and how keys stop or steer it. */
interface Activity {
  /** The status rows, asked for before each repaint. If they do not all fit, the first ones are dropped. */
  rows(): string[];
  stop(): void;
  /** Text that waits for the model's next step. */
  steering: string[];
  /** Whether the message can join the running turn, rather than wait for its end. */
  canSteer(message: Message): boolean;
  /** Runs a command such as /cost at once, and is true if it did. At a question, the text `mayBeAnswer` instead. */
  runIfImmediate(message: Message, mayBeAnswer: boolean): boolean;
}

export interface Completions {
  /** Where the word to replace starts. */
  start: number;
  items: { value: string; note?: string }[];
}

/** What the REPL adds to the editor. It is set once the agent has loaded, which is after the prompt appears. */
export interface EditorHooks {
  history: { entries(): Message[]; add(message: Message): void };
  /** Completions for the text before the cursor. Unless Tab was pressed, it must not search the disk. */
  complete(before: string, tab: boolean): Completions;
  /** Opens the text in $EDITOR. Undefined after a failure, which has been shown to the user. */
  editElsewhere(text: string): Promise<string | undefined>;
  /** Saves the clipboard's image, and gives its path. */
  pasteImage(): Promise<string | undefined>;
  /** The work dir's name, for the terminal's title. */
  folder: string;
  /** A few words of state to show ahead of the prompt, or none. */
  label(): string;
  /** Offers a key to the REPL. True if it was handled there, so that the editor ignores it. */
  onKey(key: string): boolean;
  /** A warning if leaving would stop something, such as a job. Ctrl-C must then be pressed again. */
  leavingWarning(): string | undefined;
}

export interface Asking {
  /** Shown above the prompt. */
  hint?: string;
  /** Given where the user may pass the question over: whether the text is their next request, and no answer. */
  isRequest?(text: string): boolean;
}

/** Where the REPL reads and writes. Callers must remove control characters (`inert`) from what they print. */
export abstract class Terminal {
  /** The messages that were entered and have not been read yet. */
  readonly queue: Message[] = [];
  /** The messages from extensions. They wait for what a person has entered or is typing. */
  readonly automatic: Message[] = [];
  activity: Activity | undefined;
  hooks: EditorHooks | undefined;
  /** A line has failed or was left out. For a pipe, that decides the exit status. */
  hasFailed = false;
  /** Whether a person is typing, rather than a pipe. */
  abstract readonly attended: boolean;
  /** Whether it has a live area. Without one, text is passed through as it comes. */
  abstract readonly rich: boolean;
  abstract readonly width: number;
  #ended = false;
  #left = false;
  /** The user's last key was a Ctrl-C that printed the warning about leaving, so the next one leaves. */
  protected warnedOfLeaving = false;
  #wake: (() => void) | undefined;

  /** Prints finished lines. */
  abstract print(text: string): void;
  /** Prints text that may stop in the middle of a line. */
  abstract write(text: string): void;
  /** An answer that was typed after the question appeared; undefined when stopped. */
  abstract ask(prompt: string, signal: AbortSignal, asking: Asking): Promise<Message | undefined>;
  /** Hands a message back for editing, ahead of what the draft holds. */
  abstract restore(message: Message): void;
  abstract close(): void;
  /** Handles SIGINT. True if it stopped something or gave a warning; otherwise the caller leaves. */
  interrupt(): boolean {
    this.activity?.stop();
    return this.activity !== undefined || this.warnOfLeaving();
  }
  /** Asks for a repaint of the live area. */
  refresh(): void {}
  bell(): void {}
  /** Leaves the terminal to another program while `work` runs. */
  handOver<T>(work: () => Promise<T>): Promise<T> {
    return work();
  }
  /** Shows text in the empty prompt, for the user to take or leave. */
  offer(_text: string): void {}

  /** The next message, or undefined at the end of input. */
  async read(): Promise<Message | undefined> {
    while (!this.#left) {
      const message = this.queue.shift() ?? (this.isDrafting ? undefined : this.automatic.shift());
      if (message?.isStale?.()) continue;
      if (message || this.#ended) return message;
      await this.#change();
    }
    return undefined;
  }

  enqueue(message: Message): void {
    if (!this.#left) (message.automatic ? this.automatic : this.queue).push(message);
    this.wakeReader();
  }

  enqueueFirst(message: Message): void {
    this.queue.unshift(message);
    this.wakeReader();
  }

  endInput(): void {
    this.#ended = true;
    this.wakeReader();
  }

  /** Ends the input, and drops the messages that were entered ahead. */
  leave(): void {
    this.#left = true;
    this.queue.length = 0;
    this.endInput();
  }

  /** Removes what the user typed ahead and returns it, oldest first. */
  takeBack(): Message[] {
    const steering = this.activity?.steering.splice(0) ?? [];
    return [...steering.map((typed) => ({ typed, literal: true })), ...this.queue.splice(0)];
  }

  get height(): number {
    return process.stdout.rows || 24;
  }

  /** The prompt, prefixed by the mode and the number of jobs: "[plan · 2 jobs] you> ". */
  get prompt(): string {
    const label = this.attended ? this.hooks?.label() : undefined;
    return (label ? `${style.yellow(`[${label}]`)} ` : "") + style.bold.cyan(PROMPT);
  }

  /** Whether the user is in the middle of writing something. Call `wakeReader` when that may have changed. */
  protected get isDrafting(): boolean {
    return false;
  }

  protected wakeReader(): void {
    this.#wake?.();
  }

  /** True if it printed a warning, which it does not do twice in a row. */
  protected warnOfLeaving(): boolean {
    const costs = this.attended && !this.warnedOfLeaving ? this.hooks?.leavingWarning() : undefined;
    if (costs) this.print(costs);
    this.warnedOfLeaving = costs !== undefined;
    return this.warnedOfLeaving;
  }

  /** The next message that was typed; undefined if stopped first. */
  protected async readTyped(signal: AbortSignal): Promise<Message | undefined> {
    const wake = (): void => this.wakeReader();
    signal.addEventListener("abort", wake);
    while (this.queue.length === 0 && !this.#ended && !signal.aborted) await this.#change();
    signal.removeEventListener("abort", wake);
    return signal.aborted || this.#left ? undefined : this.queue.shift();
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }
}
