export interface PageRequest {
  /** The first line, from 1. */
  offset: number;
  limit: number;
  /** Characters to skip in the first line. */
  charOffset: number;
  maxCharacters: number;
  /** Of a PDF. The lines are those of these pages. */
  pages?: string;
}

/** Cuts one page out of a text that arrives in pieces, and keeps nothing else of it. */
export class Pager {
  readonly lines: string[] = [];
  /** The characters of the text that the page covers. */
  readonly range: [from: number, to: number] = [0, 0];
  /** Where the next page starts, once it is known that there is one. */
  next?: { offset: number; charOffset: number };
  /** The number of the line being read. */
  #line = 1;
  #column = 0;
  #position = 0;
  #room: number;
  readonly #request: PageRequest;

  constructor(request: PageRequest) {
    this.#request = request;
    this.#room = Math.max(2, request.maxCharacters);
  }

  /** The lines met so far. */
  get lineCount(): number {
    return this.#column === 0 ? this.#line - 1 : this.#line;
  }

  /** Line endings must be plain. Once `next` is set, the page is complete. */
  take(piece: string): void {
    for (let at = 0; at < piece.length && !this.next; ) {
      const end = piece.indexOf("\n", at) + 1 || piece.length;
      if (this.#line >= this.#request.offset) this.#keep(piece.slice(at, end));
      const endsLine = piece.charCodeAt(end - 1) === 10;
      this.#position += end - at;
      this.#column = endsLine ? 0 : this.#column + end - at;
      if (endsLine) this.#line++;
      at = end;
    }
  }

  numbered(): string {
    const { offset } = this.#request;
    return this.lines
      .map((line, index) => `${offset + index}→${line}`)
      .join("\n")
      .toWellFormed();
  }

  /** `part` is a line or a piece of one, with its ending if it has one. */
  #keep(part: string): void {
    const { offset, limit, charOffset } = this.#request;
    const index = this.#line - offset;
    const text = part.endsWith("\n") ? part.slice(0, -1) : part;
    const skipped = index === 0 ? Math.min(text.length, Math.max(0, charOffset - this.#column)) : 0;
    const before = this.lines[index] ?? "";
    const fresh = text.slice(skipped);
    if (index === 0 && before === "") this.range.fill(this.#position + skipped);
    // The first line's number is free, so that even the smallest page makes progress.
    if (this.#column === 0 && index > 0) this.#room -= String(this.#line).length + 2;

    if (index < limit && fresh.length <= this.#room) {
      this.#room -= fresh.length;
      this.lines[index] = before + fresh;
      this.range[1] = this.#position + part.length;
    } else if (index > 0) {
      this.lines.length = index;
      this.range[1] = this.#position - this.#column;
      this.next = { offset: this.#line, charOffset: 0 };
    } else {
      // One line fills the page. The cut must not part a surrogate pair.
      const shown = (before + fresh.slice(0, this.#room)).replace(/[\ud800-\udbff]$/, "");
      this.lines[0] = shown;
      this.range[1] = this.range[0] + shown.length;
      this.next = { offset, charOffset: charOffset + shown.length };
    }
  }
}
