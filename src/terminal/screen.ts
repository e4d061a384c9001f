// Finished lines are printed once and left to the terminal's scrollback. Only the few rows below them are repainted.
import { oneLine } from "../base/text.js";
import type { Editor } from "./editor.js";
import { style, visible } from "./style.js";
import type { Activity } from "./terminal.js";
import { clip, isSimple, NARROW, widthOf } from "./width.js";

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

const up = (rows: number): string => (rows > 0 ? `\x1b[${rows}A` : "");

export class Screen {
  private shown: Frame | undefined;
  private drawing = "";

  private readonly send: (text: string) => void;

  constructor(private readonly output: NodeJS.WriteStream) {
    this.send = output.write.bind(output);
  }

  get width(): number {
    return Math.max(10, this.output.columns || 80);
  }

  get height(): number {
    return this.output.rows || 24;
  }

  /** Replaces the live area with `finished` and, below that, a new live area. */
  paint(finished: string, frame: Frame): void {
    const drawing = draw(frame);
    if (finished === "" && drawing === this.drawing) return;
    this.send(this.erase() + finished + drawing);
    this.shown = frame;
    this.drawing = drawing;
  }

  clear(): void {
    this.send("\x1b[H\x1b[2J");
    this.forget();
  }

  /**
   * Takes the terminal, and has it mark pastes. What other code writes, such as an extension's console.log, would be
   * erased with the live area, so it goes to `print`. The result gives the terminal back.
   */
  take(print: (text: string) => void): () => void {
    const streams = [this.output, process.stderr].filter(({ isTTY }) => isTTY);
    const divert = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      if (chunk.length > 0) print(Buffer.from(chunk).toString().replace(/\n$/, ""));
      const done = rest.at(-1);
      if (typeof done === "function") done();
      return true;
    };
    for (const stream of streams) stream.write = divert;
    this.send("\x1b[?2004h");
    return () => {
      for (const stream of streams) Reflect.deleteProperty(stream, "write");
      this.send("\x1b[?2004l");
      this.forget();
    };
  }

  private forget(): void {
    this.shown = undefined;
    this.drawing = "";
  }

  private erase(): string {
    // What was typed during the start has been echoed on this row.
    if (!this.shown) return "\r\x1b[K";
    // A terminal that got narrower has folded the rows since they were drawn.
    const { rows, cursorRow, beforeCursor } = this.shown;
    const height = (row: string): number => Math.max(1, Math.ceil(widthOf(row) / this.width));
    const above = rows.slice(0, cursorRow).reduce((sum, row) => sum + height(row), 0);
    return up(above + Math.floor(widthOf(beforeCursor) / this.width)) + ERASE_DOWN;
  }
}

function draw({ rows, cursorRow, beforeCursor }: Frame): string {
  const below = rows.length - 1 - cursorRow;
  // Writing the start of the row again leaves the cursor in the right place, however the terminal measures it.
  const across = isSimple(beforeCursor) && beforeCursor !== "" ? `\x1b[${beforeCursor.length}C` : beforeCursor;
  const move = below === 0 && beforeCursor === rows[cursorRow] ? "" : `${up(below)}\r${across}`;
  return NO_FOLDING + rows.join("\r\n") + move + FOLDING;
}

const MAX_ROWS = 8;

interface LiveState {
  editor: Editor;
  /** It has no editor until it takes keys. */
  question: { editor?: Editor } | undefined;
  activity: Activity | undefined;
  waiting: string[];
  /** An automatic message that waits for the draft. */
  held: string | undefined;
}

export function liveFrame(
  { editor, question, activity, waiting, held }: LiveState,
  width: number,
  height: number,
): Frame {
  const maxRows = Math.max(1, Math.min(MAX_ROWS, height - 1));
  const short = (text: string): string => visible(oneLine(text, width));
  const { text: draft } = editor.draft;
  const status = question ? [] : (activity?.rows() ?? []);
  if (draft && question?.editor) status.push(style.dim(`  your draft is kept: ${short(draft)}`));
  else if (draft && question) status.push(style.yellow("  a question waits until you stop typing"));
  if (waiting.length > 0) {
    const when = activity?.steering.length ? "sent after this step" : "runs next";
    const hint = width < NARROW ? "" : `  (${when}; Up edits)`;
    const queued = `  ${style.cyan("queued:")} ${short(waiting.join(" · "))}`;
    status.push(clip(queued, width - 1 - hint.length) + style.dim(hint));
  }
  if (held) status.push(style.dim(`  waits until your draft is sent or cleared: ${short(held)}`));
  // An empty "you>" just under a question would invite an answer that cannot count yet.
  const focus = question && !draft ? question.editor : (question?.editor ?? editor);
  const input = focus?.frame(width, Math.max(1, maxRows - Math.min(2, status.length))) ?? EMPTY_FRAME;
  const above = status.slice(Math.max(0, status.length - (maxRows - input.rows.length)));
  const rows = [...above.map((row) => clip(row, width)), ...input.rows];
  return { rows, cursorRow: above.length + input.cursorRow, beforeCursor: input.beforeCursor };
}
