// A draft with history, search and completion around it.
import { oneLine } from "../base/text.js";
import { Draft } from "./draft.js";
import { fullText, type Message } from "./message.js";
import type { Frame } from "./screen.js";
import type { Completions, EditorHooks } from "./terminal.js";
import { clip, padded, style, visible, widthOf } from "./text.js";

export class Editor {
  readonly draft = new Draft();
  /** A suggestion that Tab puts into the empty draft, such as the request that /undo took back. Typing hides it. */
  offer: string | undefined;
  /** While the user looks through history: how far back, and what they were typing before. */
  #recall: { back: number; typing: Message; query?: string; missed?: boolean } | undefined;
  /** What Tab found, and which of it the draft holds now. */
  #menu: (Completions & { chosen: number }) | undefined;

  constructor(readonly owner: { prompt: string; hooks?: EditorHooks }) {}

  get searching(): boolean {
    return this.#recall?.query !== undefined;
  }

  /** Handles a key that edits. True when it is the Enter that sends the draft. */
  press(key: string, text: string | undefined, width: number): boolean {
    const { draft } = this;
    if (this.searching && this.#search(key, text)) return false;
    if (key !== "tab") this.#menu = undefined;
    if (text !== undefined) draft.insert(text);
    else if (this.offer && draft.text === "" && ["tab", "right", "end"].includes(key)) draft.paste(this.offer);
    else if (key === "return" && !draft.before.endsWith("\\")) return true;
    else if (key === "return") draft.replace(draft.cursor - 1, draft.cursor, "\n");
    else if (key === "enter" || key === "alt-return" || key === "alt-enter") draft.insert("\n");
    else if (key === "up" || key === "ctrl-p") this.#step(-1, width);
    else if (key === "down" || key === "ctrl-n") this.#step(1, width);
    else if (key === "ctrl-r") this.#recall = { back: 0, typing: draft.message, query: "" };
    else if (key === "tab") this.#complete();
    else draft.edit(key);
    return false;
  }

  paste(text: string): void {
    this.#menu = undefined;
    if (this.searching) this.#search("", text.slice(0, 200));
    else this.draft.paste(text);
  }

  /** The draft, as many rows of it as fit around the cursor, and below it what could complete it. */
  frame(width: number, maxRows: number): Frame {
    const label = `${this.#recall?.missed ? "no match" : "search"} "${visible(this.#recall?.query ?? "")}"> `;
    const prompt = this.searching ? style.yellow(clip(label, Math.floor(width / 2))) : this.owner.prompt;
    const { rows, cursorRow, beforeCursor } = this.draft.layout(prompt, width);
    const first = Math.max(0, Math.min(cursorRow - Math.floor(maxRows / 2), rows.length - maxRows));
    const shown = rows.slice(first, first + maxRows);
    if (this.offer && this.draft.text === "" && !this.searching) {
      const hint = "  (Tab edits)";
      const text = clip(visible(oneLine(this.offer, width)), Math.max(1, width - 1 - widthOf(prompt + hint)));
      return { rows: [prompt + style.dim(text + hint)], cursorRow, beforeCursor };
    }
    const menu = this.#menuRows(width, maxRows - shown.length);
    return { rows: [...shown, ...menu], cursorRow: cursorRow - first, beforeCursor };
  }

  /** Up and Down move within the draft, and past its edge through the history. */
  #step(rows: 1 | -1, width: number): void {
    if (this.draft.moveRow(rows, this.owner.prompt, width)) return;
    const entries = this.owner.hooks?.history.entries() ?? [];
    this.#recall ??= { back: 0, typing: this.draft.message };
    const back = this.#recall.back - rows;
    if (back < 0 || back > entries.length) return;
    if (this.#recall.back === 0) this.#recall.typing = this.draft.message;
    this.#recall.back = back;
    this.draft.load(entries[entries.length - back] ?? this.#recall.typing);
  }

  /** Handles a key during a Ctrl-R search. False for a key that ends the search and must still be handled. */
  #search(key: string, text: string | undefined): boolean {
    const recall = this.#recall;
    if (recall?.query === undefined) return false;
    if (key === "escape" || key === "ctrl-c" || key === "ctrl-g") {
      this.draft.load(recall.typing);
      this.#recall = undefined;
      return true;
    }
    if (text === undefined && key !== "backspace" && key !== "ctrl-r") {
      recall.query = undefined;
      return key === "tab";
    }
    recall.query = key === "backspace" ? [...recall.query].slice(0, -1).join("") : recall.query + (text ?? "");
    const wanted = recall.query.toLowerCase();
    const entries = this.owner.hooks?.history.entries() ?? [];
    const candidates = key === "ctrl-r" ? entries.slice(0, entries.length - recall.back) : entries;
    const found = candidates.findLastIndex((entry) => fullText(entry).toLowerCase().includes(wanted));
    recall.missed = found < 0;
    if (entries[found]) {
      recall.back = entries.length - found;
      this.draft.load(entries[found]);
    }
    return true;
  }

  /** The first Tab adds what all candidates share; each further one takes the next. */
  #complete(): void {
    const { draft } = this;
    const opening = !this.#menu;
    const menu = this.#menu ?? { start: 0, items: [], ...this.owner.hooks?.complete(draft.before, true), chosen: -1 };
    const values = menu.items.map(({ value }) => value);
    const typed = draft.before.slice(menu.start);
    if (values.length === 0) return;
    if (!opening) menu.chosen = (menu.chosen + 1) % values.length;
    const shared = values.reduce(sharedStart);
    const value = values[menu.chosen] ?? (values.length === 1 || shared.startsWith(typed) ? shared : typed);
    draft.replace(menu.start, draft.cursor, values.length === 1 && !value.endsWith("/") ? `${value} ` : value);
    this.#menu = values.length > 1 ? menu : undefined;
  }

  #menuRows(width: number, maxRows: number): string[] {
    const typingOwn = !this.#recall?.back && !this.searching && this.draft.cursor === this.draft.text.length;
    const menu = this.#menu ?? (typingOwn ? this.owner.hooks?.complete(this.draft.before, false) : undefined);
    const items = menu?.items ?? [];
    const chosen = this.#menu?.chosen ?? -1;
    const room = items.length > maxRows ? maxRows - 1 : maxRows;
    if (items.length === 0 || room < 1) return [];
    const first = Math.max(0, chosen - room + 1);
    const shown = items.slice(first, first + room);
    const column = Math.max(...shown.map(({ value }) => widthOf(value)));
    const rows = shown.map(({ value, note = "" }, index) => {
      const name = padded(visible(value), column);
      return `     ${first + index === chosen ? style.inverse(name) : name}  ${style.dim(visible(note))}`;
    });
    if (items.length > room) rows.push(style.dim(`     ${items.length - room} more; Tab goes through them`));
    return rows.map((row) => clip(row, width - 1));
  }
}

function sharedStart(first: string, second: string): string {
  const characters = [...first];
  while (!second.startsWith(characters.join(""))) characters.pop();
  return characters.join("");
}
