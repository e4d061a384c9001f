// Splits what the terminal sends into pastes and keys. node:readline decodes the keys.
import { EventEmitter } from "node:events";
import { emitKeypressEvents, type Interface, type Key } from "node:readline";
import { MAX_MESSAGE_SIZE } from "./message.js";

const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";
/** Input that follows this closely continues an escape sequence, or a paste that the terminal does not mark. */
const GAP_MS = 50;
/** A marked paste whose end is lost is taken as it is after this much silence. */
const PASTE_SILENCE_MS = 3000;
const MAX_TYPED_AT_ONCE = 1000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: text that holds other control keys was typed, not pasted
const UNMARKED_PASTE = /^[^\0-\x08\x0b\x0c\x0e-\x1f\x7f]*$/;
/** Shift-Enter and Ctrl-Enter, as terminals that tell them from Enter report them. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are key sequences
const MODIFIED_ENTER = /\x1b\[(?:13;\d+u|27;\d+;13~)/g;

interface KeyboardListener {
  /** `name` is like "ctrl-a", "alt-left" or "return"; `text` is set when the key types something. */
  onKey(name: string, text?: string): void;
  /** `cut` says that the paste was longer than MAX_MESSAGE_SIZE, and its end was dropped. */
  onPaste(text: string, cut: boolean): void;
}

/** `tail` may be the start of the end marker. `marked` is false where the terminal has no bracketed paste. */
type Paste = { text: string; tail: string; marked: boolean };

function modifierOf({ name, ctrl, meta, shift }: Key): string {
  if (name === "escape") return "";
  if (ctrl) return "ctrl-";
  if (meta) return "alt-";
  // With any other key, Shift shows in the text or means nothing.
  return shift && name === "tab" ? "shift-" : "";
}

export class Keyboard {
  readonly #decoder = new EventEmitter();
  #paste: Paste | undefined;
  /** Input that may be the start of a paste marker, held back until more arrives or it proves a lone Esc. */
  #held = "";
  #timer: NodeJS.Timeout | undefined;

  readonly #listener: KeyboardListener;

  constructor(listener: KeyboardListener) {
    this.#listener = listener;
    emitKeypressEvents(this.#decoder as NodeJS.ReadableStream, { escapeCodeTimeout: 0 } as unknown as Interface);
    this.#decoder.on("keypress", (text: string | undefined, key: Key) => {
      const modifier = modifierOf(key);
      const types = text !== undefined && modifier === "" && text >= " " && text !== "\x7f";
      listener.onKey(modifier + (key.name ?? ""), types ? text : undefined);
    });
  }

  feed(chunk: string): void {
    clearTimeout(this.#timer);
    let rest = this.#held + chunk;
    this.#held = "";
    while (rest !== "") rest = this.#paste ? this.#continuePaste(this.#paste, rest) : this.#readKeys(rest);
    const wait = this.#paste?.marked ? PASTE_SILENCE_MS : GAP_MS;
    // The timer's handler waits for setImmediate, so that input which arrived meanwhile is read first.
    if (this.#paste || this.#held) this.#timer = setTimeout(() => this.#afterSilence(this.#timer), wait).unref();
  }

  #afterSilence(timer: NodeJS.Timeout | undefined): void {
    setImmediate(() => {
      if (timer !== this.#timer) return;
      const held = this.#held;
      this.#held = "";
      if (held === "\x1b") this.#listener.onKey("escape");
      this.#endPaste();
    });
  }

  #readKeys(input: string): string {
    const start = input.indexOf(PASTE_START);
    const fasterThanTyping = /\r\n?[^\n]/.test(input) || input.length > MAX_TYPED_AT_ONCE;
    if (start < 0 && fasterThanTyping && UNMARKED_PASTE.test(input)) {
      this.#paste = { text: "", tail: "", marked: false };
      return input;
    }
    let keys = start < 0 ? input : input.slice(0, start);
    const lastEscape = keys.lastIndexOf("\x1b");
    if (start < 0 && lastEscape >= 0 && PASTE_START.startsWith(keys.slice(lastEscape))) {
      this.#held = keys.slice(lastEscape);
      keys = keys.slice(0, lastEscape);
    }
    if (keys !== "") this.#decoder.emit("data", keys.replace(MODIFIED_ENTER, "\n"));
    if (start < 0) return "";
    this.#paste = { text: "", tail: "", marked: true };
    return input.slice(start + PASTE_START.length);
  }

  #continuePaste(paste: Paste, input: string): string {
    const recent = paste.tail + input;
    const end = recent.indexOf(PASTE_END);
    const upTo = end >= 0 ? end : Math.max(0, recent.length - PASTE_END.length);
    if (paste.text.length <= MAX_MESSAGE_SIZE) paste.text += recent.slice(0, upTo);
    paste.tail = end >= 0 ? "" : recent.slice(upTo);
    if (end < 0) return "";
    this.#endPaste();
    return recent.slice(end + PASTE_END.length);
  }

  #endPaste(): void {
    if (!this.#paste) return;
    const text = this.#paste.text + this.#paste.tail;
    this.#paste = undefined;
    const kept = text.slice(0, MAX_MESSAGE_SIZE).toWellFormed();
    this.#listener.onPaste(kept.replace(/\r\n?/g, "\n"), text.length > MAX_MESSAGE_SIZE);
  }
}
