// Walks the folders that commands can write to, in search of git repositories. A small tree is done at once; a large one
// is finished in the background, so that no command waits for it.
import { join } from "node:path";
import { withCommas } from "../base/text.js";
import { monotonicMs } from "../base/time.js";
import { entriesOf } from "../files/disk.js";
import { statsOf } from "./layout.js";

const SLICE_MS = 15;
const MAX_FOLDERS = 100_000;
const UNSEARCHED = new Set([".git", "node_modules"]);
/** The coarsest clock of a file system. A folder that changed so lately can change again with no new time. */
export const CLOCK_STEP_MS = 2000;

export interface Finds {
  /** A folder that holds a `.git`. */
  checkout(dir: string): void;
  /** A folder that git takes for a bare repository. It reads that one's config when it is run inside. */
  bare(dir: string): void;
  /** A walk in the background has ended. */
  walked(): void;
  warn(text: string): void;
}

interface Listing {
  /** Missing while the listing cannot be trusted to be the last with this time. */
  changedAt?: number;
  subfolders: string[];
}

export class RepositorySearch {
  roots: string[] = [];
  /** The time that the latest whole walk took. */
  costMs = 0;
  /** Resolves when no walk is due any more. */
  background?: Promise<void>;
  readonly #listings = new Map<string, Listing>();
  #isDue = false;
  #isClosed = false;
  #toldOfLimit = false;

  constructor(private readonly finds: Finds) {}

  /** Looks through the nearest folders now, and through all of them soon. */
  run(): void {
    if (this.#walk().next().done) return;
    this.#isDue = true;
    this.background ??= this.#walkInBackground();
  }

  close(): void {
    this.#isClosed = true;
  }

  async #walkInBackground(): Promise<void> {
    while (this.#isDue && !this.#isClosed) {
      this.#isDue = false;
      const walk = this.#walk();
      do await new Promise(setImmediate);
      while (!this.#isClosed && !walk.next().done);
      this.finds.walked();
    }
    this.background = undefined;
  }

  /** The nearest folders first. It pauses after each slice of time. */
  *#walk(): Generator<void> {
    const queue = new Set(this.roots);
    let spentMs = 0;
    let sliceStart = monotonicMs();
    for (const dir of queue) {
      const subfolders = this.#list(dir);
      if (queue.size + subfolders.length > MAX_FOLDERS) this.#warnOfLimit();
      else for (const name of subfolders) queue.add(join(dir, name));
      if (monotonicMs() - sliceStart < SLICE_MS) continue;
      spentMs += monotonicMs() - sliceStart;
      yield;
      sliceStart = monotonicMs();
    }
    this.costMs = spentMs + monotonicMs() - sliceStart;
  }

  /** Only a folder that has changed is read again. */
  #list(dir: string): string[] {
    const stats = statsOf(dir);
    if (!stats?.isDirectory()) return [];
    const known = this.#listings.get(dir);
    if (known?.changedAt === stats.ctimeMs) return known.subfolders;

    const entries = entriesOf(dir);
    // In any letter case, which is all one to a Mac's disk.
    const names = new Set(entries.map(({ name }) => name.toLowerCase()));
    if (names.has(".git")) this.finds.checkout(dir);
    const isBare = names.has("head") && (names.has("commondir") || (names.has("objects") && names.has("refs")));
    if (isBare) this.finds.bare(dir);
    const subfolders = entries
      .filter((entry) => entry.isDirectory() && !UNSEARCHED.has(entry.name) && !(isBare && entry.name === "objects"))
      .map(({ name }) => name);
    const changedAt = Date.now() - stats.ctimeMs > CLOCK_STEP_MS ? stats.ctimeMs : undefined;
    this.#listings.set(dir, { changedAt, subfolders });
    return subfolders;
  }

  #warnOfLimit(): void {
    if (this.#toldOfLimit) return;
    this.#toldOfLimit = true;
    this.finds.warn(
      `Only the nearest ${withCommas(MAX_FOLDERS)} folders are searched for git repositories, so commands can change the config of one that lies deeper. Start in a smaller folder.`,
    );
  }
}
