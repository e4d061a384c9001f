import type { Message } from "./message.js";

export const PROMPT = "you> ";

/** What is running, as far as the keyboard and the live area are concerned. */
export interface Activity {
  /** Called before each repaint. The last rows matter most. */
  rows(): string[];
  stop(): void;
  /** Text that waits for the model's next step. */
  steering: string[];
  /** Whether the message can join the running turn, rather than wait for its end. */
  accepts(message: Message): boolean;
}

export interface Completions {
  /** Where the word to replace starts. */
  start: number;
  items: { value: string; note?: string }[];
}

/** What the rest of the REPL lends the editor, once it has loaded. */
export interface EditorHelp {
  history: { entries(): Message[]; add(message: Message): void };
  /** For the text before the cursor. Unless Tab was pressed, only what costs nothing to find. */
  complete(before: string, tab: boolean): Completions;
  editElsewhere(text: string): Promise<string>;
  showLastOutput(): void;
}

/** Where the REPL reads and writes. Everything printed must already be inert. */
export abstract class Terminal {
  /** Entered and not yet read. */
  readonly queue: Message[] = [];
  activity: Activity | undefined;
  help: EditorHelp | undefined;
  /** Whether a person is typing, rather than a pipe. */
  abstract readonly attended: boolean;
  /** Whether it has a live area. Without one, text is passed through as it comes. */
  abstract readonly rich: boolean;
  abstract readonly width: number;
  private ended = false;
  private left = false;
  private wake: (() => void) | undefined;

  /** Prints finished lines. */
  abstract print(text: string): void;
  /** Prints text that may stop in the middle of a line. */
  abstract write(text: string): void;
  /** An answer that was typed after the question appeared; undefined when stopped. `choices` goes above the prompt. */
  abstract ask(prompt: string, signal: AbortSignal, choices?: string): Promise<string | undefined>;
  /** Hands text back for editing. */
  abstract restore(text: string): void;
  abstract close(): void;
  /** SIGINT. True if there was something to stop. */
  interrupt(): boolean {
    this.activity?.stop();
    return this.activity !== undefined;
  }
  /** The live area is out of date. */
  refresh(): void {}
  bell(): void {}
  /** Shows text in the empty prompt, for the user to take or leave. */
  offer(_text: string): void {}

  /** The next message, or undefined at the end of input. */
  async read(): Promise<Message | undefined> {
    for (;;) {
      while (this.queue.length === 0 && !this.ended) await this.change();
      const message = this.left ? undefined : this.queue.shift();
      if (!message?.isStale?.()) return message;
    }
  }

  enqueue(message: Message): void {
    if (!this.left) this.queue.push(message);
    this.wake?.();
  }

  endInput(): void {
    this.ended = true;
    this.wake?.();
  }

  /** Ends the input, without what was entered ahead. */
  leave(): void {
    this.left = true;
    this.queue.length = 0;
    this.endInput();
  }

  /** Removes what the user typed ahead and returns it, oldest first. */
  takeBack(): Message[] {
    const steering = this.activity?.steering.splice(0) ?? [];
    const waiting = this.queue.splice(0);
    this.queue.push(...waiting.filter(({ automatic }) => automatic));
    return [...steering.map((typed) => ({ typed })), ...waiting.filter(({ automatic }) => !automatic)];
  }

  /** The next message that was typed; undefined if stopped first. */
  protected async readTyped(signal: AbortSignal): Promise<Message | undefined> {
    const wake = (): void => this.wake?.();
    const next = (): number => this.queue.findIndex(({ automatic }) => !automatic);
    signal.addEventListener("abort", wake);
    while (next() < 0 && !this.ended && !signal.aborted) await this.change();
    signal.removeEventListener("abort", wake);
    return next() < 0 || signal.aborted ? undefined : this.queue.splice(next(), 1)[0];
  }

  private change(): Promise<void> {
    return new Promise((resolve) => {
      this.wake = resolve;
    });
  }
}
