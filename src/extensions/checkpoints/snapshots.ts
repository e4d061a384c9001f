import { resolve } from "node:path";
import { monotonicMs } from "../../base/time.js";
import type { Places } from "../../files/places.js";
import { IgnoreFiles } from "./ignored.js";
import { SCAN_LIMITS, Scan } from "./scan.js";
import { Pack } from "./store.js";
import { entrySchema, type SnapshotEntry } from "./tree.js";
import type { Checkpoint } from "./turns.js";

const SIZE_CHECK_MS = 5000;

/** Takes one process's snapshots of one work dir, one at a time. */
export class Snapshots {
  readonly #ignoreFiles = new IgnoreFiles();
  /** The last entry for each path, so that what is unchanged is neither read nor stored again. */
  readonly #known = new Map<string, SnapshotEntry>();
  #checkedAt = -Infinity;
  pack: Pack | undefined;

  constructor(
    private readonly places: Places,
    private readonly limits = SCAN_LIMITS,
  ) {}

  async take(paths: string[], signal?: AbortSignal): Promise<Checkpoint["snapshot"]> {
    const { places, limits } = this;
    const scan = (path: string, pack?: Pack): Promise<SnapshotEntry | undefined> =>
      new Scan({ places, limits, pack, signal, ignoreFiles: this.#ignoreFiles }).run(
        resolve(places.cwd, path),
        this.#known.get(path),
      );
    const pack = this.#currentPack();
    const taken = new Map<string, SnapshotEntry | null>();
    try {
      // Counting first refuses a huge project before any of it is copied.
      if (paths.includes(".") && !this.#known.has(".")) await scan(".");
      for (const path of paths) taken.set(path, (await scan(path, pack)) ?? null);
      pack.commit();
      const tree = taken.get(".");
      if (tree && tree !== this.#known.get(".")) pack.writeLatest(tree);
    } catch (error) {
      pack.rollBack();
      throw error;
    }
    for (const [path, entry] of taken) if (entry) this.#known.set(path, entry);
    // The session keeps its records for good. An entry itself would keep its folder's listing in memory with it.
    return [...taken].map(([path, entry]) => [path, entry && { ...entry }]);
  }

  close(): void {
    this.pack?.close();
    this.pack = undefined;
  }

  #currentPack(): Pack {
    const pack = this.pack?.exists() ? this.pack : this.#open();
    if (monotonicMs() - this.#checkedAt < SIZE_CHECK_MS) return pack;
    this.#checkedAt = monotonicMs();
    const room = (this.#known.get(".")?.size ?? 0) + this.limits.growthBytes;
    return pack.isGenerationFull(room) ? this.#open(pack) : pack;
  }

  #open(after?: Pack): Pack {
    const pack = new Pack(this.places, after);
    this.close();
    this.pack = pack;
    // A snapshot refers only to its own generation, so that older ones can be dropped whole.
    this.#known.clear();
    const latest = entrySchema.safeParse(pack.readLatest()).data;
    if (latest) this.#known.set(".", latest);
    return pack;
  }
}
