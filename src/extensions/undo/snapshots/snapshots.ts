import { closeSync, fstatSync, openSync } from "node:fs";
import { resolve } from "node:path";
import * as z from "zod";
import { attempt } from "../../../base/errors.js";
import { count, formatSize } from "../../../base/text.js";
import { isInside } from "../../../files/paths.js";
import type { Places } from "../../../files/places.js";
import { IgnoreFiles } from "./ignored.js";
import { SCAN_LIMITS, Scan, statsAt, TooLargeError } from "./scan.js";
import { Pack } from "./store.js";
import { entrySchema, type Snapshot, type SnapshotEntry } from "./tree.js";

/** The share of the free disk that the budget may take. */
const DISK_SHARE = 0.1;
const latestSchema = z.array(z.tuple([z.string(), entrySchema]));

export interface SnapshotRequest {
  /** The folders that commands may write to. Each has a budget, and is left out of the others. */
  roots: string[];
  /** Paths that a file tool names. */
  named?: string[];
  /** Absolute paths of folders to leave out. */
  excluded?: string[];
  /** The snapshot goes into the session. Only then does its copy of a large file count as the turn's. */
  isRecorded?: boolean;
  signal?: AbortSignal;
}

export interface TakenSnapshot {
  snapshot: Snapshot;
  /** What does not fit the budget, by absolute path, with its size in words. A root may be among them. */
  unheld: Map<string, string>;
  /** The large files that it copied. */
  copied: string[];
}

/** Takes one process's snapshots of one work dir, one at a time. */
export class Snapshots {
  pack: Pack | undefined;
  readonly #places: Places;
  readonly #limits: typeof SCAN_LIMITS;
  readonly #ignoreFiles = new IgnoreFiles();
  /** The last entry for each root, so that what is unchanged is neither read nor stored again. */
  #known = new Map<string, SnapshotEntry>();
  /** The roots that were too large, which are not counted again. */
  readonly #refused = new Map<string, string>();
  readonly #copiedThisTurn = new Set<string>();
  #isBetweenTurns = true;
  #workDirDescriptor: number | undefined;
  #running: Scan | undefined;

  constructor(places: Places, limits = SCAN_LIMITS) {
    this.#places = places;
    this.#limits = limits;
  }

  /** Until the next recorded snapshot, large files are copied again, and the store may drop its oldest generation. */
  endTurn(): void {
    this.#copiedThisTurn.clear();
    this.#isBetweenTurns = true;
  }

  /** How far the running snapshot has come. */
  describeProgress(): string {
    return `${count(this.#running?.entries ?? 0, "file")}, ${formatSize(this.#running?.bytes ?? 0)}`;
  }

  async take(request: SnapshotRequest): Promise<TakenSnapshot> {
    const { roots, named = [], isRecorded } = request;
    this.#requireUnmovedWorkDir();
    const pack = this.#currentPack();
    const taken: TakenSnapshot = { snapshot: [], unheld: new Map(), copied: [] };
    try {
      for (const path of new Set([...named, ...roots])) await this.#scan(path, pack, request, taken);
      pack.commit();
    } catch (error) {
      pack.rollBack();
      throw error;
    }
    if (isRecorded) for (const path of taken.copied) this.#copiedThisTurn.add(path);
    if (isRecorded) this.#isBetweenTurns = false;
    const news = taken.snapshot.filter(([path, entry]) => roots.includes(path) && entry !== this.#known.get(path));
    for (const [path, entry] of news) if (entry) this.#known.set(path, entry);
    if (news.length > 0) pack.writeLatest([...this.#known]);
    return taken;
  }

  /** Adds the path to `taken`: to its snapshot or, if the path is too large as a whole, to what is not held. */
  async #scan(path: string, pack: Pack, request: SnapshotRequest, taken: TakenSnapshot): Promise<void> {
    const places = this.#places;
    const absolute = resolve(places.cwd, path);
    const isRoot = request.roots.includes(path);
    const refusal = isInside(absolute, places.userHome) ? "it holds your home folder" : this.#refused.get(path);
    if (refusal) return void taken.unheld.set(absolute, refusal);
    const previous = this.#known.get(path);
    const bytes = Math.min(this.#limits.bytes, (previous?.size ?? 0) + pack.freeBytes() * DISK_SHARE);
    const otherRoots = request.roots.map((root) => resolve(places.cwd, root));
    const options = {
      places,
      limits: { ...this.#limits, bytes },
      ignoreFiles: this.#ignoreFiles,
      excluded: new Set([places.home, ...otherRoots, ...(request.excluded ?? [])]),
      copiedThisTurn: isRoot ? this.#copiedThisTurn : new Set<string>(),
      isBetweenTurns: this.#isBetweenTurns,
      signal: request.signal,
    };
    try {
      // Counting first refuses a huge folder before any of it is copied.
      this.#running = new Scan(options);
      if (isRoot && !previous) await this.#running.run(absolute, undefined);
      this.#running = new Scan({ ...options, pack });
      taken.snapshot.push([path, (await this.#running.run(absolute, previous)) ?? null]);
      for (const [inner, size] of this.#running.unheld) taken.unheld.set(inner, size);
      taken.copied.push(...this.#running.copied);
    } catch (error) {
      if (!(error instanceof TooLargeError)) throw error;
      this.#refused.set(path, error.message);
      taken.unheld.set(absolute, error.message);
    }
  }

  /** A work dir that was renamed would look as if all of it had been deleted. A deleted one has no links left. */
  #requireUnmovedWorkDir(): void {
    const { cwd } = this.#places;
    this.#workDirDescriptor ??= attempt(() => openSync(cwd, "r"));
    if (this.#workDirDescriptor === undefined) return;
    const { ino, nlink } = fstatSync(this.#workDirDescriptor);
    const present = statsAt(cwd);
    if (present?.ino === ino) return;
    if (present) this.#closeWorkDir();
    if (nlink > 0) throw new Error(`${cwd} has been moved`);
  }

  #closeWorkDir(): void {
    if (this.#workDirDescriptor !== undefined) closeSync(this.#workDirDescriptor);
    this.#workDirDescriptor = undefined;
  }

  close(): void {
    this.#closeWorkDir();
    this.pack?.close();
    this.pack = undefined;
  }

  #currentPack(): Pack {
    const pack = this.pack?.exists() ? this.pack : this.#openPack();
    if (!this.#isBetweenTurns) return pack;
    const held = [...this.#known.values()].reduce((sum, { size }) => sum + size, 0);
    return pack.isGenerationFull(2 * held + this.#limits.growthBytes) ? this.#openPack(pack) : pack;
  }

  #openPack(after?: Pack): Pack {
    const pack = new Pack(this.#places, after);
    this.pack?.close();
    this.pack = pack;
    // A snapshot refers only to its own generation, so that older ones can be dropped whole.
    this.#known = new Map(latestSchema.safeParse(pack.readLatest()).data);
    return pack;
  }
}
