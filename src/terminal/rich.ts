// A real terminal: an editor that is always there, with the state of the running work above it.

import { oneLine } from "../base/text.js";
import { monotonicMs } from "../base/time.js";
import { userRows } from "./draft.js";
import { Editor } from "./editor.js";
import { Keyboard } from "./keyboard.js";
import { fullText, joined, type Message, shortened } from "./message.js";
import { EMPTY_FRAME, type Frame, Screen } from "./screen.js";
import { type Asking, Terminal } from "./terminal.js";
import { clip, NARROW, style, visible } from "./text.js";

const FRAME_MS = 25;
const MAX_LIVE_ROWS = 8;
/** A question takes keys only after this much quiet: longer when the user is in the middle of a draft. */
const GUARD_MS = { idle: 300, typing: 1200 };
/** Ctrl-C this soon after a stop was meant for the stop, not to leave. */
const STOP_GRACE_MS = 1000;

/** `editor` is set once the user has stopped typing, so that keys meant for the draft cannot answer. */
type OpenQuestion = { editor?: Editor; answer(message?: Message): void };

export class RichTerminal extends Terminal {
  readonly attended = true;
  readonly rich = true;
  readonly #screen = new Screen();
  #editor = new Editor(this);
  #question: OpenQuestion | undefined;
  #finished = "";
  #releaseScreen: (() => void) | undefined;
  #reading = false;
  #hasWorked = false;
  #handedBackAt = Number.NEGATIVE_INFINITY;
  #lastKeyAt = Number.NEGATIVE_INFINITY;
  #stoppedAt = Number.NEGATIVE_INFINITY;
  #paintedAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor() {
    super();
    const keyboard = new Keyboard({
      onKey: (key, text) => this.#onKey(key, text),
      onPaste: (text, cut) => {
        this.warnedOfLeaving = false;
        // Asked to paste an image, some terminals send an empty paste.
        if (text === "") void this.#pasteImage();
        else this.#focus.paste(text);
        if (cut) this.print(style.yellow("warning: only the first 10 MiB of the paste were kept."));
        this.refresh();
      },
    });
    // An Enter typed before raw mode began arrives as "\n", which would only start a new line in the draft.
    let typedEarly = true;
    setImmediate(() => setImmediate(() => (typedEarly = false)));
    process.stdin.setEncoding("utf8").on("data", (chunk: string) => {
      this.#lastKeyAt = monotonicMs();
      keyboard.feed(typedEarly ? chunk.replaceAll("\n", "\r") : chunk);
    });
    process.stdin.on("end", () => this.endInput()).on("error", () => this.endInput());
    process.stdout.on("resize", () => this.#paint());
    process.on("exit", () => this.close());
    this.#open();
  }

  get width(): number {
    return this.#screen.width;
  }

  print(text: string): void {
    this.write(`${text}\n`);
  }

  write(text: string): void {
    this.#finished += text;
    this.refresh();
  }

  override refresh(): void {
    this.#timer ??= setTimeout(() => this.#paint(), Math.max(0, this.#paintedAt + FRAME_MS - monotonicMs()));
  }

  /** Ctrl-C is meant for a program that has the terminal. Its SIGINT may reach minicoder after that program has ended. */
  override interrupt(): boolean {
    return !this.#active || super.interrupt() || monotonicMs() - this.#handedBackAt < STOP_GRACE_MS;
  }

  override bell(): void {
    // Someone who has just left a pager or an editor is at the screen.
    if (monotonicMs() - this.#handedBackAt > STOP_GRACE_MS) this.write("\x07");
  }

  override async handOver<T>(work: () => Promise<T>): Promise<T> {
    this.close();
    try {
      return await work();
    } finally {
      this.#handedBackAt = this.#stoppedAt = monotonicMs();
      this.#screen.startRow();
      this.#open();
    }
  }

  override async read(): Promise<Message | undefined> {
    this.#reading = true;
    const message = await super.read();
    this.#reading = false;
    if (!message) return undefined;
    const text = message.literal ? shortened(message.typed) : message.typed;
    this.print(userRows(text, this.width, message.automatic ? style.dim("note> ") : undefined));
    return message;
  }

  async ask(prompt: string, signal: AbortSignal, { hint, isRequest }: Asking): Promise<Message | undefined> {
    if (signal.aborted) return undefined;
    const askedAt = monotonicMs();
    const label = style.bold.yellow(prompt);
    let quietTicks = 0;
    const guard = setInterval(() => {
      const needed = this.#editor.draft.text === "" ? GUARD_MS.idle : GUARD_MS.typing;
      const isQuiet = monotonicMs() >= Math.max(askedAt + GUARD_MS.idle, this.#lastKeyAt + needed);
      quietTicks = this.#active && isQuiet ? quietTicks + 1 : 0;
      // Two quiet ticks are needed: after a busy spell, the timer fires before pending keys are read.
      if (quietTicks < 2 || !this.#question) return;
      clearInterval(guard);
      // Only a request may come from the history, which could also hold a "yes".
      this.#question.editor = new Editor({ prompt: label, hooks: isRequest && this.hooks });
      if (hint) this.print(hint);
      this.refresh();
    }, FRAME_MS);
    this.refresh();
    return new Promise((resolve) => {
      const dismiss = (): void => answer();
      const answer = (message?: Message): void => {
        clearInterval(guard);
        signal.removeEventListener("abort", dismiss);
        const typed = this.#question?.editor?.draft.text;
        // A request is shown at the prompt, when it is read.
        if (typed !== undefined) this.print(userRows(isRequest?.(typed) ? "" : typed, this.width, label));
        this.#question = undefined;
        resolve(message);
      };
      signal.addEventListener("abort", dismiss);
      this.#question = { answer };
    });
  }

  restore(message: Message): void {
    const { draft } = this.#editor;
    draft.cursor = 0;
    // Into a draft that has text, the message is pasted unfolded, since their paste labels could collide.
    if (draft.text === "" && !message.literal) draft.load(message);
    else draft.paste(fullText(message));
    if (draft.cursor < draft.text.length) draft.insert("\n");
    draft.cursor = draft.text.length;
    this.refresh();
  }

  override offer(text: string): void {
    this.#editor.offer = text;
  }

  close(): void {
    if (!this.#active) return;
    this.#screen.paint(this.#finished, EMPTY_FRAME);
    this.#finished = "";
    this.#releaseScreen?.();
    this.#releaseScreen = undefined;
    process.stdin.setRawMode(false).pause();
  }

  protected override get isDrafting(): boolean {
    return this.#editor.draft.text !== "" || this.#editor.searching || !this.#active;
  }

  #open(): void {
    process.stdin.setRawMode(true).resume();
    this.#releaseScreen = this.#screen.takeOver((text) => this.print(text));
    this.wakeReader();
    this.#paint();
  }

  /** False while another program has the terminal, and after `close`. */
  get #active(): boolean {
    return this.#releaseScreen !== undefined;
  }

  get #focus(): Editor {
    return this.#question?.editor ?? this.#editor;
  }

  #onKey(key: string, text: string | undefined): void {
    const focus = this.#focus;
    if (key !== "ctrl-c") this.warnedOfLeaving = false;
    const isHandled = !focus.searching && this.#handleControlKey(key);
    if (!isHandled && focus.press(key, text, this.width)) this.#submit();
    this.wakeReader();
    this.refresh();
  }

  /** Handles the keys that do more than edit the draft, such as Esc and Ctrl-Z. False for any other key. */
  #handleControlKey(key: string): boolean {
    const empty = this.#focus.draft.text === "";
    const stops = key === "escape" || key === "ctrl-c";
    const takesBack = stops || (key === "up" && empty);
    if (stops && (this.activity || this.#question)) {
      this.#stoppedAt = monotonicMs();
      this.activity?.stop();
      this.#question?.answer();
    } else if (takesBack && !this.#question?.editor && this.#waiting().length > 0) {
      this.restore(joined(this.takeBack()));
    } else if (key === "ctrl-c" && !empty) {
      this.hooks?.history.add(this.#editor.draft.message);
      this.#editor = new Editor(this);
    } else if (key === "ctrl-c") {
      if (monotonicMs() - this.#stoppedAt > STOP_GRACE_MS && !this.warnOfLeaving()) this.endInput();
    } else if (key === "ctrl-d" && empty) {
      if (this.#question) this.#question.answer();
      else if (!this.activity) this.endInput();
    } else if (key === "ctrl-l") this.#screen.clear();
    else if (key === "ctrl-z") this.#suspend();
    else if (key === "ctrl-g") void this.#editElsewhere();
    else if (key === "ctrl-v") void this.#pasteImage();
    // Shift-Tab is ignored at a question, which hides the prompt that would show the new mode.
    else if (key === "shift-tab" && this.#question) return true;
    else return this.hooks?.onKey(key) ?? false;
    return true;
  }

  #submit(): void {
    const { message } = this.#focus.draft;
    if (message.typed.trim() === "") return;
    if (this.#question?.editor) {
      if (this.activity?.runIfImmediate(message, true)) this.#focus.draft.load({ typed: "" });
      else this.#question.answer(message);
      return;
    }
    this.#editor = new Editor(this);
    if (this.#question && /^(y(es)?|no?|a(lways)?)$/i.test(message.typed.trim())) {
      this.print(style.yellow("  too early to count; answer again"));
      return;
    }
    this.hooks?.history.add(message);
    if (this.activity?.runIfImmediate(message, false)) return;
    if (this.activity?.canSteer(message)) this.activity.steering.push(fullText(message));
    else this.enqueue(message);
  }

  #suspend(): void {
    this.close();
    // Signal the process group, as Ctrl-Z does outside raw mode. We are stopped before the timer fires.
    process.kill(0, "SIGTSTP");
    setTimeout(() => setImmediate(() => this.#open()), 50);
  }

  async #editElsewhere(): Promise<void> {
    const { draft } = this.#focus;
    await this.handOver(async () => {
      const edited = await this.hooks?.editElsewhere(fullText(draft.message));
      if (edited === undefined) return;
      draft.load({ typed: "" });
      draft.paste(edited);
    });
  }

  async #pasteImage(): Promise<void> {
    const path = await this.hooks?.pasteImage();
    if (path) this.#focus.draft.pasteImage(path);
    this.refresh();
  }

  #waiting(): string[] {
    const queued = this.#reading ? [] : this.queue;
    return [...(this.activity?.steering ?? []), ...queued.map(({ typed }) => typed)];
  }

  #paint(): void {
    if (this.#active) {
      // The frame is built first, since previewing streamed Markdown can add to the finished lines.
      const frame = this.#liveFrame();
      this.#screen.paint(this.#finished, frame);
      this.#screen.setTitle(`${this.#state()} · ${visible(oneLine(this.hooks?.folder ?? "minicoder", 60))}`);
      this.#finished = "";
      this.#paintedAt = monotonicMs();
    }
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #state(): "asking" | "working" | "done" | "ready" {
    this.#hasWorked ||= this.activity !== undefined;
    if (this.#question) return "asking";
    if (this.activity) return "working";
    return this.#hasWorked ? "done" : "ready";
  }

  /** The rows that are repainted: the status, and below it the draft or the answer to a question. */
  #liveFrame(): Frame {
    const maxRows = Math.max(1, Math.min(MAX_LIVE_ROWS, this.height - 1));
    const status = this.#statusRows();
    // An empty "you>" just under a question would invite an answer that cannot count yet.
    const editor = this.#question && !this.#editor.draft.text ? this.#question.editor : this.#focus;
    const input = editor?.frame(this.width, Math.max(1, maxRows - Math.min(2, status.length))) ?? EMPTY_FRAME;
    const above = status.slice(Math.max(0, status.length - (maxRows - input.rows.length)));
    const rows = [...above.map((row) => clip(row, this.width)), ...input.rows];
    return { rows, cursorRow: above.length + input.cursorRow, beforeCursor: input.beforeCursor };
  }

  #statusRows(): string[] {
    const { activity, width } = this;
    const short = (text: string): string => visible(oneLine(text, width));
    const draft = this.#editor.draft.text;
    const rows = this.#question ? [] : (activity?.rows() ?? []);
    if (draft && this.#question?.editor) rows.push(style.dim(`  your draft is kept: ${short(draft)}`));
    else if (draft && this.#question) rows.push(style.yellow("  a question waits until you stop typing"));
    if (this.#waiting().length > 0) {
      const when = activity?.steering.length ? "sent after this step" : "runs next";
      const hint = width < NARROW ? "" : `  (${when}; Up edits)`;
      const queued = `  ${style.cyan("queued:")} ${short(this.#waiting().join(" · "))}`;
      rows.push(clip(queued, width - 1 - hint.length) + style.dim(hint));
    }
    const held = this.#reading && this.isDrafting && this.automatic.find(({ isStale }) => !isStale?.());
    if (held) rows.push(style.dim(`  waits until your draft is sent or cleared: ${short(held.typed)}`));
    return rows;
  }
}
