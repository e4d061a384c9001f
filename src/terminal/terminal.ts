// What the REPL needs of a terminal, and the queue of entered messages that both kinds of terminal share.
import type { Message } from "./message.js";
import { style } from "./text.js";

export const PROMPT = "you> ";

/** What is running, as far as the keyboard and the live area are concerned. */
interface Activity {
  /** Called before each repaint. The last rows matter most. */
  rows(): string[];
  stop(): void;
  /** Text that waits for the model's next step. */
  steering: string[];
  /** Whether the message can join the running turn, rather than wait for its end. */
  canSteer(message: Message): boolean;
  /** Starts the message beside the running work, if it is of that kind. One typed at a question `mayBeAnswer`. */
  runIfImmediate(message: Message, mayBeAnswer: boolean): boolean;
}

export interface Completions {
  /** Where the word to replace starts. */
  start: number;
  items: { value: string; note?: string }[];
}

/** What the rest of the REPL lends the editor, once it has loaded. */
export interface EditorHooks {
  history: { entries(): Message[]; add(message: Message): void };
  /** For the text before the cursor. Unless Tab was pressed, only what costs nothing to find. */
  complete(before: string, tab: boolean): Completions;
  /** Opens the text in $EDITOR. Undefined after a failure, which has been shown to the user. */
  editElsewhere(text: string): Promise<string | undefined>;
  /** Saves the clipboard's image, and gives its path. */
  pasteImage(): Promise<string | undefined>;
  /** A few words of state to show ahead of the prompt, or none. */
  label(): string;
  /** True if the key meant something outside the editor. */
  onKey(key: string): boolean;
  /** What to print when leaving would end something, so that Ctrl-C must be pressed again. */
  leavingWarning(): string | undefined;
}

export interface Asking {
  /** Shown above the prompt. */
  choices?: string;
  /** Text that does not match is no answer: it dismisses the question, and is the next message. */
  answers?: RegExp;
}

/** Where the REPL reads and writes. Everything printed must already be inert. */
export abstract class Terminal {
  /** Entered and not yet read. */
  readonly queue: Message[] = [];
  activity: Activity | undefined;
  hooks: EditorHooks | undefined;
  /** Whether a person is typing, rather than a pipe. */
  abstract readonly attended: boolean;
  /** Whether it has a live area. Without one, text is passed through as it comes. */
  abstract readonly rich: boolean;
  abstract readonly width: number;
  #ended = false;
  #left = false;
  /** The last thing that the user did was a Ctrl-C, which printed what leaving costs. */
  protected warnedOfLeaving = false;
  #wake: (() => void) | undefined;

  /** Prints finished lines. */
  abstract print(text: string): void;
  /** Prints text that may stop in the middle of a line. */
  abstract write(text: string): void;
  /** An answer that was typed after the question appeared; undefined when stopped. */
  abstract ask(prompt: string, signal: AbortSignal, asking?: Asking): Promise<string | undefined>;
  /** Hands a message back for editing, ahead of what the draft holds. */
  abstract restore(message: Message): void;
  abstract close(): void;
  /** SIGINT. True if there was something to stop, or a reason not to leave yet. */
  interrupt(): boolean {
    this.activity?.stop();
    return this.activity !== undefined || this.warnOfLeaving();
  }
  /** The live area is out of date. */
  refresh(): void {}
  bell(): void {}
  /** Shows text in the empty prompt, for the user to take or leave. */
  offer(_text: string): void {}

  /** The next message, or undefined at the end of input. */
  async read(): Promise<Message | undefined> {
    for (;;) {
      while (this.#nextToRun() < 0 && !this.#ended) await this.#change();
      const next = this.#nextToRun();
      const message = this.#left || next < 0 ? undefined : this.queue.splice(next, 1)[0];
      if (!message?.isStale?.()) return message;
    }
  }

  enqueue(message: Message): void {
    if (!this.#left) this.queue.push(message);
    this.#wake?.();
  }

  endInput(): void {
    this.#ended = true;
    this.#wake?.();
  }

  /** Ends the input, without what was entered ahead. */
  leave(): void {
    this.#left = true;
    this.queue.length = 0;
    this.endInput();
  }

  /** Removes what the user typed ahead and returns it, oldest first. */
  takeBack(): Message[] {
    const steering = this.activity?.steering.splice(0) ?? [];
    const waiting = this.queue.splice(0);
    this.queue.push(...waiting.filter(({ automatic }) => automatic));
    return [...steering.map((typed) => ({ typed, literal: true })), ...waiting.filter(({ automatic }) => !automatic)];
  }

  /** Automatic messages belong to the conversation in which they were sent. */
  dropAutomatic(): void {
    this.queue.push(...this.queue.splice(0).filter(({ automatic }) => !automatic));
  }

  /** The prompt, after the state that a person should know before they send anything. */
  protected get prompt(): string {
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
    const wake = (): void => this.#wake?.();
    signal.addEventListener("abort", wake);
    while (this.#nextTyped() < 0 && !this.#ended && !signal.aborted) await this.#change();
    signal.removeEventListener("abort", wake);
    const next = this.#nextTyped();
    return next < 0 || signal.aborted ? undefined : this.queue.splice(next, 1)[0];
  }

  /** A place in the queue, or -1. */
  #nextTyped(): number {
    return this.queue.findIndex(({ automatic }) => !automatic);
  }

  #nextToRun(): number {
    if (this.attended && (this.isDrafting || this.#nextTyped() >= 0)) return this.#nextTyped();
    return this.queue.length > 0 ? 0 : -1;
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }
}
