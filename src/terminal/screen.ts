// Finished lines are printed once and left to the terminal's scrollback. Only the few rows below them are repainted.
import { heightOf, widthOf } from "./text.js";

/** The live area. No row may be wider than the terminal. */
export interface Frame {
  rows: string[];
  cursorRow: number;
  /** The part of the cursor's row that lies left of it. */
  beforeCursor: string;
}

export const EMPTY_FRAME: Frame = { rows: [""], cursorRow: 0, beforeCursor: "" };

/** Erases downwards from the second column: from the top left corner, tmux would save the screen to its scrollback. */
const ERASE_DOWN = "\r\x1b[K\x1b[C\x1b[J\r";
// While a row is drawn the terminal must not fold it, even if it measures some character as wider than we do.
const NO_FOLDING = "\x1b[?7l";
const FOLDING = "\x1b[?7h";
const SAVE_TITLE = "\x1b[22;2t";
/** The title is emptied first, for terminals that cannot restore one. */
const RESTORE_TITLE = "\x1b]2;\x1b\\\x1b[23;2t";

const up = (rows: number): string => (rows > 0 ? `\x1b[${rows}A` : "");

export class Screen {
  #shown: Frame | undefined;
  #drawing = "";
  #title = "";
  readonly #send = process.stdout.write.bind(process.stdout);

  get width(): number {
    return Math.max(10, process.stdout.columns || 80);
  }

  /** Replaces the live area with `finished` and, below that, a new live area. */
  paint(finished: string, frame: Frame): void {
    const drawing = draw(frame);
    if (finished === "" && drawing === this.#drawing) return;
    this.#send(this.#erase() + finished + drawing);
    this.#shown = frame;
    this.#drawing = drawing;
  }

  /** `title` must hold no control character. */
  setTitle(title: string): void {
    if (title !== this.#title) this.#send(`\x1b]2;${title}\x1b\\`);
    this.#title = title;
  }

  /** Goes to a new row unless the cursor starts one: a row's worth of spaces wraps only from further right. */
  startRow(): void {
    this.#send(`${" ".repeat(this.width)}\r`);
  }

  clear(): void {
    this.#send("\x1b[H\x1b[2J");
    this.#forget();
  }

  /**
   * Takes the terminal and its title, and turns on bracketed paste. Other output, such as an extension's console.log,
   * would be erased with the live area, so it is diverted to `print`. The returned function undoes all this.
   */
  takeOver(print: (text: string) => void): () => void {
    const streams = [process.stdout, process.stderr].filter(({ isTTY }) => isTTY);
    const divert = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      if (chunk.length > 0) print(Buffer.from(chunk).toString().replace(/\n$/, ""));
      const done = rest.at(-1);
      if (typeof done === "function") done();
      return true;
    };
    for (const stream of streams) stream.write = divert;
    this.#send(`\x1b[?2004h${SAVE_TITLE}`);
    return () => {
      for (const stream of streams) Reflect.deleteProperty(stream, "write");
      this.#send(`${RESTORE_TITLE}\x1b[?2004l`);
      this.#title = "";
      this.#forget();
    };
  }

  #forget(): void {
    this.#shown = undefined;
    this.#drawing = "";
  }

  #erase(): string {
    // Before the first frame, only this row is cleared: it holds the echo of keys typed during start-up.
    if (!this.#shown) return "\r\x1b[K";
    // If the window got narrower, the terminal has wrapped the rows since, so their height is measured again.
    const { rows, cursorRow, beforeCursor } = this.#shown;
    const above = heightOf(rows.slice(0, cursorRow), this.width);
    return up(above + Math.floor(widthOf(beforeCursor) / this.width)) + ERASE_DOWN;
  }
}

function draw({ rows, cursorRow, beforeCursor }: Frame): string {
  // Writing the start of the row again leaves the cursor in the right place, however the terminal measures it.
  const toCursor = `${up(rows.length - 1 - cursorRow)}\r${beforeCursor}`;
  return NO_FOLDING + rows.join("\r\n") + toCursor + FOLDING;
}
