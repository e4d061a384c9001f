import { resolve } from "node:path";
import type { Places } from "../../workspace/places.js";
import { IgnoreFiles } from "./ignored.js";
import { SCAN_LIMITS, Scan } from "./scan.js";
import { Pack, storeFolder } from "./store.js";
import { type Entry, entrySchema } from "./tree.js";

/** By path, "." being the work dir. Null: nothing is there. */
export type Snapshot = Record<string, Entry | null>;

const SIZE_CHECK_MS = 5000;

/** Takes one process's snapshots of one work dir, one at a time. */
export class Snapshots {
  private readonly ignoreFiles = new IgnoreFiles();
  private readonly closing = new AbortController();
  /** The last entry for each path, so that what is unchanged is neither read nor stored again. */
  private readonly known = new Map<string, Entry>();
  private checkedAt = 0;
  pack: Pack | undefined;

  constructor(
    private readonly places: Places,
    private readonly limits = SCAN_LIMITS,
  ) {}

  async take(paths: string[]): Promise<Snapshot> {
    const pack = this.currentPack();
    const taken = new Map<string, Entry | null>();
    try {
      // Counting first refuses a huge project before any of it is copied.
      if (paths.includes(".") && !this.known.has(".")) await this.scan(".");
      for (const path of paths) taken.set(path, (await this.scan(path, pack)) ?? null);
      pack.commit();
      const tree = taken.get(".");
      if (tree && tree !== this.known.get(".")) pack.writeLatest(tree);
    } catch (error) {
      pack.rollBack();
      throw error;
    }
    for (const [path, entry] of taken) if (entry) this.known.set(path, entry);
    return Object.fromEntries(taken);
  }

  private scan(path: string, pack?: Pack): Promise<Entry | undefined> {
    const { places, ignoreFiles, limits } = this;
    const store = storeFolder(places.projectData);
    const scan = new Scan({ store, pack, ignoreFiles, limits, home: places.home, signal: this.closing.signal });
    return scan.run(resolve(places.cwd, path), this.known.get(path), path === "." ? ignoreFiles.inherited(places) : []);
  }

  private currentPack(): Pack {
    const pack = this.pack?.exists() ? this.pack : this.open();
    if (Date.now() - this.checkedAt < SIZE_CHECK_MS) return pack;
    this.checkedAt = Date.now();
    return pack.isGenerationFull(this.known.get(".")?.size ?? 0) ? this.open(pack) : pack;
  }

  private open(after?: Pack): Pack {
    const pack = new Pack(this.places, after);
    this.pack?.close();
    this.pack = pack;
    // A snapshot refers only to its own generation, so that older ones can be dropped whole.
    this.known.clear();
    const latest = entrySchema.safeParse(pack.readLatest()).data;
    if (latest) this.known.set(".", latest);
    return pack;
  }

  /** Makes a running `take` fail soon. */
  abort(): void {
    this.closing.abort();
  }

  close(): void {
    this.pack?.close();
    this.pack = undefined;
  }
}
