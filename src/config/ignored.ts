// What the user's files ask for and minicoder does not do. `doctor` lists it, and a start counts it when it has changed.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../base/errors.js";
import { count, oneLine } from "../base/text.js";
import { displayPath } from "../files/paths.js";
import type { Places } from "../files/places.js";

const MAX_LINE_CHARACTERS = 300;

export class IgnoredList {
  readonly #places: Places;
  readonly #warn: (text: string) => void;
  readonly #lines = new Set<string>();
  #announced = false;

  constructor(places: Places, warn: (text: string) => void) {
    this.#places = places;
    this.#warn = warn;
  }

  /** An entry that turns up after start-up is shown at once, because `doctor` would not list it. */
  readonly add = (source: string, what: string): void => {
    const name = source.startsWith("/") ? displayPath(this.#places.cwd, source) : source;
    const line = `${name}: ${oneLine(what, MAX_LINE_CHARACTERS)}`;
    if (this.#announced && !this.#lines.has(line)) this.#warn(`No effect: ${line}`);
    this.#lines.add(line);
  };

  get lines(): string[] {
    return [...this.#lines].sort();
  }

  /** Called at the end of start-up. Says how many things are ignored, unless the list is the same as last time here. */
  announce(inform: (text: string) => void): void {
    this.#announced = true;
    if (this.#lines.size === 0) return;
    const { projectData } = this.#places;
    const record = join(projectData, "ignored");
    const text = this.lines.join("\n");
    if (attempt(() => readFileSync(record, "utf8")) === text) return;
    inform(`minicoder ignores ${count(this.#lines.size, "thing")} in your set-up. Run minicoder doctor for the list.`);
    attempt(() => {
      mkdirSync(projectData, { recursive: true, mode: 0o700 });
      writeFileSync(record, text, { mode: 0o600 });
    });
  }
}
