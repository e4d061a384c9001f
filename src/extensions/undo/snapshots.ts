import { resolve } from "node:path";
import { attempt } from "../../base/errors.js";
import { monotonicMs } from "../../base/time.js";
import type { Places } from "../../files/places.js";
import { IgnoreFiles } from "./ignored.js";
import { SCAN_LIMITS, Scan } from "./scan.js";
import type { SecondThread } from "./second-thread.js";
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
  #secondThread: SecondThread | undefined;
  pack: Pack | undefined;

  constructor(
    private readonly places: Places,
    private readonly limits = SCAN_LIMITS,
  ) {}

  async take(paths: string[], signal?: AbortSignal): Promise<Checkpoint["snapshot"]> {
    const pack = this.#currentPack();
    const taken = new Map<string, SnapshotEntry | null>();
    try {
      // Counting first refuses a huge project before any of it is copied.
      if (paths.includes(".") && !this.#known.has(".")) await this.#scan(".", undefined, signal);
      for (const path of paths) taken.set(path, (await this.#scan(path, pack, signal)) ?? null);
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

  async #scan(path: string, pack: Pack | undefined, signal?: AbortSignal): Promise<SnapshotEntry | undefined> {
    const { places, limits } = this;
    const secondThread = path === "." ? this.#secondThread : undefined;
    secondThread?.startScan();
    const scan = new Scan({ places, limits, pack, signal, secondThread, ignoreFiles: this.#ignoreFiles });
    const entry = await scan.run(resolve(places.cwd, path), this.#known.get(path));
    if (scan.entries >= limits.threadEntries && !this.#secondThread) {
      const { SecondThread } = await import("./second-thread.js");
      this.#secondThread = attempt(() => new SecondThread());
    }
    return entry;
  }

  close(): void {
    this.#secondThread?.close();
    this.#secondThread = undefined;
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
    this.pack?.close();
    this.pack = pack;
    // A snapshot refers only to its own generation, so that older ones can be dropped whole.
    this.#known.clear();
    const latest = entrySchema.safeParse(pack.readLatest()).data;
    if (latest) this.#known.set(".", latest);
    return pack;
  }
}
