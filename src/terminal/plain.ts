// A pipe, or a terminal that cannot move its cursor: whole lines in, no escape sequences out.

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fullText, MAX_MESSAGE_SIZE, type Message } from "./message.js";
import { type Asking, Terminal } from "./terminal.js";
import { visible } from "./text.js";

/** Lines that reach a terminal this close together were pasted. */
const PASTE_GAP_MS = 25;
const GUARD_MS = 300;
/** A pipe is not read further ahead than this. */
const MAX_QUEUED_LINES = 1000;

export class PlainTerminal extends Terminal {
  readonly attended = process.stdin.isTTY === true;
  readonly rich = false;
  readonly width = process.stdout.columns || Number.POSITIVE_INFINITY;
  readonly #lines = createInterface({ input: process.stdin, terminal: false, crlfDelay: Infinity });
  #midLine = false;
  /** The prompt that waits for a line. It is printed again after any other output. */
  #openPrompt = "";
  #burst: string[] = [];
  #burstTimer: NodeJS.Timeout | undefined;

  constructor() {
    super();
    this.#lines.on("line", (line) => this.#onLine(line));
    this.#lines.on("close", () => {
      this.#endBurst();
      this.endInput();
    });
    this.#lines.on("error", () => this.endInput());
    // node:readline has no limit on a line's length, so the bytes since the last line break are counted here.
    let lineBytes = 0;
    process.stdin.prependListener("data", (chunk: Buffer) => {
      const end = chunk.indexOf("\n");
      if (lineBytes + (end < 0 ? chunk.length : end) > MAX_MESSAGE_SIZE) this.#refuseLine();
      lineBytes = end < 0 ? lineBytes + chunk.length : chunk.length - chunk.lastIndexOf("\n") - 1;
    });
  }

  write(text: string): void {
    if (text === "") return;
    process.stdout.write(text);
    this.#midLine = !text.endsWith("\n");
  }

  print(text: string): void {
    this.write(`${this.#midLine ? "\n" : ""}${text}\n${this.#openPrompt}`);
  }

  override read(): Promise<Message | undefined> {
    return this.#prompted(this.prompt, () => super.read());
  }

  async ask(prompt: string, signal: AbortSignal, { hint }: Asking): Promise<Message | undefined> {
    // A background job can ask while the main prompt waits. A line could be meant for either, so give no answer.
    if (this.#openPrompt) return undefined;
    const earlier = this.attended ? await this.#setAsideTyping() : [];
    if (hint) this.print(hint);
    const answer = await this.#prompted(prompt, () => this.readTyped(signal));
    this.queue.unshift(...earlier);
    return answer;
  }

  restore(message: Message): void {
    this.print(`  not sent: ${visible(fullText(message))}`);
  }

  close(): void {
    clearTimeout(this.#burstTimer);
    this.#lines.close();
    if (this.#midLine) this.write("\n");
  }

  async #prompted(prompt: string, next: () => Promise<Message | undefined>): Promise<Message | undefined> {
    const typedAhead = this.queue.length > 0;
    if (!typedAhead && this.#lines.listenerCount("line") > 0) process.stdin.resume();
    this.write(`${this.#midLine ? "\n" : ""}${prompt}`);
    this.#openPrompt = prompt;
    const message = await next();
    this.#openPrompt = "";
    const echoed = this.attended && process.stdout.isTTY && message && !typedAhead && !message.automatic;
    if (echoed) this.#midLine = false;
    else this.write(`${visible(message?.typed ?? "")}\n`);
    return message;
  }

  #onLine(line: string): void {
    if (this.attended) {
      this.#burst.push(line);
      clearTimeout(this.#burstTimer);
      this.#burstTimer = setTimeout(() => this.#endBurst(), PASTE_GAP_MS);
      return;
    }
    this.enqueue({ typed: line.replace(/^\uFEFF/, "") });
    if (this.queue.length > MAX_QUEUED_LINES) process.stdin.pause();
  }

  #refuseLine(): void {
    this.hasFailed = true;
    this.print("error: a line is longer than 10 MiB, so the input ends before it. Put it in a file and name that.");
    this.#lines.close();
    this.#lines.removeAllListeners("line");
  }

  #endBurst(): void {
    if (this.#burst.length === 0) return;
    const message = { typed: this.#burst.splice(0).join("\n") };
    this.warnedOfLeaving = false;
    if (!this.activity?.runIfImmediate(message, this.#openPrompt !== "")) this.enqueue(message);
  }

  /** Removes typed-ahead lines, so that they cannot answer a question. A half-typed line is printed as not sent. */
  async #setAsideTyping(): Promise<Message[]> {
    // Raw mode makes the terminal give up the line that it is still collecting.
    process.stdin.setRawMode(true);
    await sleep(GUARD_MS);
    process.stdin.setRawMode(false);
    this.#endBurst();
    this.#lines.write("\n");
    const unfinished = this.#burst.splice(0).join("");
    if (unfinished) this.restore({ typed: unfinished });
    return this.queue.splice(0);
  }
}
