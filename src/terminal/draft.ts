// The text being typed, and the keys that edit it.
import { type Message, PASTE_LABEL, pasteLabel } from "./message.js";
import type { Frame } from "./screen.js";
import { PROMPT } from "./terminal.js";
import { graphemes, style, visible, widthOf } from "./text.js";

/** Enough UTF-16 code units to hold any one grapheme, such as a joined emoji. */
const LOOK_AROUND = 64;
const MAX_UNDO_STEPS = 100;
const BLANKS: Record<string, string> = { "\n": "", "\t": "    " };

export class Draft {
  text = "";
  cursor = 0;
  #pastes: Record<string, string> = {};
  #killed = "";
  readonly #undoSteps: { text: string; cursor: number }[] = [];

  get before(): string {
    return this.text.slice(0, this.cursor);
  }

  get message(): Message {
    const used = Object.entries(this.#pastes).filter(([label]) => this.text.includes(label));
    return used.length > 0 ? { typed: this.text, pastes: Object.fromEntries(used) } : { typed: this.text };
  }

  load({ typed, pastes }: Message): void {
    this.replace(0, this.text.length, typed);
    this.#pastes = { ...this.#pastes, ...pastes };
  }

  insert(text: string): void {
    this.replace(this.cursor, this.cursor, text);
  }

  /** Inserts text from elsewhere, folded to a label if it is long. */
  paste(text: string): void {
    const label = pasteLabel(text, Object.keys(this.#pastes).length + 1);
    if (label) this.#pastes[label] = text;
    this.insert(label ?? text);
  }

  /** Inserts an image's path, folded to a label. */
  pasteImage(path: string): void {
    const label = `[paste ${Object.keys(this.#pastes).length + 1}: 1 image]`;
    this.#pastes[label] = `'${path}'`;
    this.insert(`${label} `);
  }

  replace(start: number, end: number, text: string): void {
    // Undo takes back a typed word at a time.
    if (start !== end || !/^\S$/u.test(text) || this.#undoSteps.length === 0) {
      this.#undoSteps.push({ text: this.text, cursor: this.cursor });
      if (this.#undoSteps.length > MAX_UNDO_STEPS) this.#undoSteps.shift();
    }
    this.text = this.text.slice(0, start) + text + this.text.slice(end);
    this.cursor = start + text.length;
  }

  /** Applies an editing key. Other keys do nothing. */
  edit(key: string): void {
    const target = this.#target(MOVES[key] ?? DELETES[key]);
    if (key in MOVES) this.cursor = target;
    else if (key in DELETES && target !== this.cursor) {
      const start = Math.min(target, this.cursor);
      const end = Math.max(target, this.cursor);
      if (DELETES[key] !== "lastTyped" && DELETES[key] !== "right") this.#killed = this.text.slice(start, end);
      this.replace(start, end, "");
    } else if (key === "ctrl-y") this.insert(this.#killed);
    else if (key === "undo") Object.assign(this, this.#undoSteps.pop());
  }

  /** Moves the cursor one row on screen. False if there is no such row. */
  moveRow(step: 1 | -1, prompt: string, width: number): boolean {
    const { cursorRow, beforeCursor, places } = this.layout(prompt, width);
    const row = places.filter((place) => place.row === cursorRow + step);
    const place = row.find(({ column }) => column >= widthOf(beforeCursor)) ?? row.at(-1);
    this.cursor = place?.index ?? this.cursor;
    return place !== undefined;
  }

  /** The rows on screen, and each place where the cursor can stand. */
  layout(prompt: string, width: number): Frame & { places: { index: number; row: number; column: number }[] } {
    const margin = " ".repeat(widthOf(prompt) < width / 4 ? widthOf(prompt) : 0);
    const frame = { rows: [] as string[], cursorRow: 0, beforeCursor: "" };
    const places = [];
    let row = prompt;
    let column = widthOf(prompt);
    let index = 0;
    const breakRow = (): void => {
      frame.rows.push(row);
      row = margin;
      column = margin.length;
    };
    for (const word of [...this.text.split(/(?<=\s)/), ""]) {
      const wordWidth = widthOf(word.trimEnd());
      if (column + wordWidth >= width && margin.length + wordWidth < width / 2) breakRow();
      const ending = index === this.text.length;
      for (const character of ending ? [""] : graphemes(word)) {
        const shown = BLANKS[character] ?? visible(character);
        const cells = widthOf(shown);
        // The last column stays free for the cursor, though a space may hang there.
        if (column + Math.max(1, cells) > width - (character.trim() === "" ? 0 : 1)) breakRow();
        if (index <= this.cursor) Object.assign(frame, { cursorRow: frame.rows.length, beforeCursor: row });
        places.push({ index, row: frame.rows.length, column });
        row += shown;
        column += cells;
        index += character.length;
        if (character === "\n") breakRow();
      }
    }
    const marked = (text: string): string => text.replace(PASTE_LABEL, (label) => style.cyan(label));
    return { ...frame, rows: [...frame.rows, row].map(marked), beforeCursor: marked(frame.beforeCursor), places };
  }

  #target(motion: Motion | undefined): number {
    const { before, cursor } = this;
    const target = cursor + (motion ? MOTIONS[motion](before, this.text.slice(cursor)) : 0);
    // A paste's label is one character to the cursor.
    for (const { 0: label, index } of this.text.matchAll(PASTE_LABEL)) {
      if (label in this.#pastes && target > index && target < index + label.length) {
        return target < cursor ? index : index + label.length;
      }
    }
    return target;
  }
}

/**
 * What Backspace takes. In Thai, the Indic scripts, Arabic and Hebrew each mark of a cluster is a keystroke of its own.
 * An emoji goes whole, and so does a letter with accents that Unicode also has as one character.
 */
function lastTyped(before: string): string {
  const cluster = graphemes(before).at(-1) ?? "";
  const isOneSign = /[\p{Emoji}\p{Variation_Selector}]/u.test(cluster) || [...cluster.normalize()].length === 1;
  return isOneSign ? cluster : ([...cluster].at(-1) ?? "");
}

/** Lays out entered text as it looked in the editor, to print it into the scrollback. */
export function userRows(typed: string, width: number, prompt = style.bold.cyan(PROMPT)): string {
  if (width === Number.POSITIVE_INFINITY) return prompt + visible(typed);
  const draft = new Draft();
  draft.insert(typed);
  return draft.layout(prompt, width).rows.join("\n").trimEnd();
}

/** How far each motion takes the cursor, given the text before and after it. A negative distance is to the left. */
const MOTIONS = {
  left: (before) => -(graphemes(before.slice(-LOOK_AROUND)).at(-1)?.length ?? 0),
  lastTyped: (before) => -lastTyped(before.slice(-LOOK_AROUND)).length,
  right: (_, after) => graphemes(after.slice(0, LOOK_AROUND))[0]?.length ?? 0,
  wordLeft: (before) => -matchLength(/[\p{L}\p{M}\p{N}]*[^\p{L}\p{M}\p{N}]*$/u, before.slice(-2000)),
  wordRight: (_, after) => matchLength(/^[^\p{L}\p{M}\p{N}]*[\p{L}\p{M}\p{N}]*/u, after),
  spaceLeft: (before) => -matchLength(/\S*\s*$/, before.slice(-2000)),
  lineStart: (before) => before.lastIndexOf("\n") + 1 - before.length,
  lineEnd: (_, after) => matchLength(/^[^\n]*/, after),
  // At the edge of a line these two take the line break, so that repeating them clears the whole draft.
  killStart: (before) => (before.endsWith("\n") ? -1 : before.lastIndexOf("\n") + 1 - before.length),
  killEnd: (_, after) => matchLength(/^\n|^[^\n]*/, after),
} satisfies Record<string, (before: string, after: string) => number>;
type Motion = keyof typeof MOTIONS;

function matchLength(pattern: RegExp, text: string): number {
  return pattern.exec(text)?.[0].length ?? 0;
}

const MOVES: Record<string, Motion> = {
  left: "left",
  "ctrl-b": "left",
  right: "right",
  "ctrl-f": "right",
  "alt-b": "wordLeft",
  "alt-left": "wordLeft",
  "ctrl-left": "wordLeft",
  "alt-f": "wordRight",
  "alt-right": "wordRight",
  "ctrl-right": "wordRight",
  home: "lineStart",
  "ctrl-a": "lineStart",
  end: "lineEnd",
  "ctrl-e": "lineEnd",
};

const DELETES: Record<string, Motion> = {
  backspace: "lastTyped",
  delete: "right",
  "ctrl-d": "right",
  "alt-backspace": "wordLeft",
  "ctrl-w": "spaceLeft",
  "alt-d": "wordRight",
  "ctrl-u": "killStart",
  "ctrl-k": "killEnd",
};
