// One walk over the disk. It never follows a link, and reads only what changed since the previous snapshot.
import { closeSync, constants, lstatSync, readdirSync, readlinkSync, readSync, type Stats } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { attempt, codeOf } from "../../base/errors.js";
import { withCommas } from "../../base/text.js";
import { startStopwatch } from "../../base/time.js";
import { MIB } from "../../files/files.js";
import { openPinned } from "../../files/pinned-path.js";
import type { Places } from "../../files/places.js";
import {
  hasMarker,
  type IgnoreFiles,
  type IgnoreRules,
  isIgnoredFolder,
  isRegenerated,
  isSmallFolder,
} from "./ignored.js";
import type { SecondThread } from "./second-thread.js";
import { hashIn, hashOf, type Pack } from "./store.js";
import { type Listing, listingOf, type SnapshotEntry, storeListing } from "./tree.js";

export const SCAN_LIMITS = {
  entries: 200_000,
  fileBytes: 8 * MIB,
  /** For a file that a tool is about to write. */
  namedFileBytes: 64 * MIB,
  /** Past half of this, only small files are added. */
  totalBytes: 512 * MIB,
  smallFileBytes: 128 * 1024,
  /** An ignored folder is covered up to both of these. */
  ignoredEntries: 200,
  ignoredBytes: 8 * MIB,
  /** Files that are not read by then wait for the next snapshot. */
  readingMs: 20_000,
  totalMs: 30_000,
  /** From this many entries on, a second thread shares the work. */
  threadEntries: 10_000,
  /** How much more than the project a generation of the store may hold. */
  growthBytes: 256 * MIB,
};
/** How long a scan may hold the event loop. */
const SLICE_MS = 4;
/** Reading the clock for each unchanged file would slow a scan down. */
const ENTRIES_PER_CLOCK_CHECK = 64;
// These reasons are stored in snapshots and compared later, so their wording is part of the format.
export const NOT_REGULAR = "it is not a regular file";
export const IGNORED = "it is a large ignored folder";
export const IN_REPOSITORY = "repositories are left alone";

export class TooLargeError extends Error {}

interface ScanOptions {
  places: Places;
  /** Without one the scan only counts. */
  pack?: Pack;
  ignoreFiles: IgnoreFiles;
  limits: typeof SCAN_LIMITS;
  signal?: AbortSignal;
  secondThread?: SecondThread;
}

export function entryFor(stats: Stats, more?: Partial<SnapshotEntry>): SnapshotEntry {
  const kind = stats.isFile() ? "file" : stats.isDirectory() ? "folder" : stats.isSymbolicLink() ? "link" : "other";
  const { size, mtimeMs: mtime, ctimeMs: ctime, ino: inode } = stats;
  const links = kind === "file" && stats.nlink > 1 ? stats.nlink : undefined;
  return { kind, mode: stats.mode & 0o7777, size, mtime, ctime, inode, links, ...more };
}

/** A file's bytes or a link's target. */
export function bytesAt(path: string, stats: Stats): Buffer {
  if (stats.isSymbolicLink()) return readlinkSync(path, "buffer");
  const descriptor = openPinned(path, constants.O_RDONLY);
  try {
    const bytes = Buffer.allocUnsafe(stats.size);
    return bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, 0));
  } finally {
    closeSync(descriptor);
  }
}

export function statsAt(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if (codeOf(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

function isUntouched(entry: SnapshotEntry | undefined, stats: Stats): entry is SnapshotEntry {
  if (!entry || entry.recheck || entry.ctime !== stats.ctimeMs || entry.mtime !== stats.mtimeMs) return false;
  return entry.inode === stats.ino && (entry.kind === "folder" || entry.size === stats.size);
}

/** A second change within one tick of the file system's clock would leave the times as they are. */
function recheckIfRecent({ ctimeMs }: Stats): true | undefined {
  return Math.abs(Date.now() - ctimeMs) < (ctimeMs % 1000 === 0 ? 2500 : 25) || undefined;
}

/** An entry that stays the same for as long as the path exists. */
function placeholder(kind: SnapshotEntry["kind"], skipped: string): SnapshotEntry {
  return { kind, mode: 0, size: 0, mtime: 0, ctime: 0, inode: 0, skipped };
}
const REPOSITORY = placeholder("folder", IN_REPOSITORY);
const BAD_NAME = placeholder("other", "its name is not UTF-8");
const LONG_PATH = placeholder("other", "its path is too long");

/** The listings of the latest snapshot, for as long as their folders' entries are in use. */
const knownListings = new WeakMap<SnapshotEntry, Listing>();

export class Scan {
  readonly #elapsedMs = startStopwatch();
  #sliceEnd = SLICE_MS;
  #checkClockIn = 0;
  /** How many it has come across. */
  entries = 0;
  #storedBytes = 0;

  constructor(private readonly options: ScanOptions) {}

  async run(path: string, previous: SnapshotEntry | undefined): Promise<SnapshotEntry | undefined> {
    const { places, ignoreFiles, limits } = this.options;
    const stats = statsAt(path);
    if (!stats) return undefined;
    this.#storedBytes = previous?.size ?? 0;
    if (!stats.isDirectory()) return this.#leaf(path, stats, previous, limits.namedFileBytes);
    return this.#folder(path, stats, previous, path === places.cwd ? ignoreFiles.inherited(places) : [], true);
  }

  #leaf(path: string, stats: Stats, previous: SnapshotEntry | undefined, maxBytes: number): SnapshotEntry {
    const { pack, limits } = this.options;
    if (!stats.isFile() && !stats.isSymbolicLink()) return placeholder("other", NOT_REGULAR);
    const room = stats.size > limits.smallFileBytes ? limits.totalBytes / 2 : limits.totalBytes;
    const total = this.#storedBytes + stats.size - (previous?.content ? previous.size : 0);
    if (stats.size > maxBytes || total > room) {
      const limit = stats.size > maxBytes ? `over ${maxBytes / MIB} MiB` : `the project's files pass ${room / MIB} MiB`;
      return entryFor(stats, { skipped: `too large to snapshot (${limit})` });
    }
    this.#checkClockIn = 0;
    if (!pack || this.#elapsedMs() > limits.readingMs) {
      return entryFor(stats, { skipped: "the snapshot ran out of time", recheck: true });
    }
    const recheck = recheckIfRecent(stats);
    let bytes: Buffer;
    try {
      bytes = bytesAt(path, stats);
    } catch (error) {
      return entryFor(stats, { skipped: "it could not be read", recheck: codeOf(error) !== "EACCES" });
    }
    this.#storedBytes = total;
    const hash = hashOf(bytes);
    const isStored = previous?.content && hashIn(previous.content) === hash;
    return entryFor(stats, { content: isStored ? previous.content : pack.add(bytes, hash), recheck });
  }

  async #folder(
    path: string,
    stats: Stats,
    previous: SnapshotEntry | undefined,
    rules: IgnoreRules,
    top = false,
  ): Promise<SnapshotEntry> {
    const { places, pack, limits } = this.options;
    const untouched = isUntouched(previous, stats);
    const recheck = recheckIfRecent(stats);
    const older = this.#readListing(previous);
    const leftOut = (skipped: string, generated?: true): SnapshotEntry =>
      untouched && previous.skipped === skipped ? previous : entryFor(stats, { size: 0, skipped, generated, recheck });
    let names: string[];
    try {
      const ignored = !top && isIgnoredFolder(rules, path);
      if (ignored && untouched && previous.skipped === IGNORED) return previous;
      // A folder's own times move whenever a name in it comes or goes.
      names = untouched && older ? [...older.keys()] : readdirSync(path);
      if ((ignored || (!top && hasMarker(names))) && !isSmallFolder(path, limits)) {
        return leftOut(IGNORED, isRegenerated(path) || undefined);
      }
      // Fails for a folder that can be listed but not entered.
      if (!untouched) lstatSync(`${path}/.`);
    } catch {
      return leftOut("it could not be read");
    }
    const inner = names.includes(".gitignore") ? this.options.ignoreFiles.extend(rules, path) : rules;
    const changed = await this.#children(path, names, older, inner);
    if (older && changed.size === 0 && untouched) return previous;

    const listing = new Map<string, SnapshotEntry>();
    let size = 0;
    for (const name of names) {
      const entry = changed.has(name) ? changed.get(name) : older?.get(name);
      if (entry) listing.set(name, entry);
      if (entry?.content) size += entry.size;
    }
    const content = pack && storeListing(places, pack, listing, older && previous);
    const entry = entryFor(stats, { size, content, recheck });
    knownListings.set(entry, listing);
    return entry;
  }

  /** The entries that are not what they were. This loop runs once for every file, so it does little else. */
  async #children(
    folder: string,
    names: string[],
    older: Listing | undefined,
    rules: IgnoreRules,
  ): Promise<Map<string, SnapshotEntry | undefined>> {
    const { places, limits, secondThread } = this.options;
    const areFilesUnchanged = older && secondThread?.foundUnchanged(folder, older);
    const changed = new Map<string, SnapshotEntry | undefined>();
    this.entries += names.length;
    if (this.entries > limits.entries) throw new TooLargeError(`it has over ${withCommas(limits.entries)} files`);
    for (const name of names) {
      const previous = older?.get(name);
      if (areFilesUnchanged && previous?.kind === "file" && !previous.recheck) continue;
      if (this.#checkClockIn-- <= 0 && this.#isSliceOver()) await this.#pause();
      const path = `${folder}/${name}`;
      let stats: Stats | undefined;
      let entry: SnapshotEntry | undefined;
      try {
        stats = statsAt(path);
      } catch (error) {
        if (codeOf(error) !== "ENAMETOOLONG") throw error;
        entry = LONG_PATH;
      }
      if (!stats) entry ??= name.includes("\uFFFD") ? BAD_NAME : undefined;
      else if (name === ".git") entry = previous ?? REPOSITORY;
      else if (!stats.isDirectory()) {
        entry = isUntouched(previous, stats) ? previous : this.#leaf(path, stats, previous, limits.fileBytes);
      } else if (path !== places.home) entry = await this.#folder(path, stats, previous, rules);
      if (entry !== previous) changed.set(name, entry);
    }
    return changed;
  }

  /** Undefined also when the store has lost it; then everything under the folder is read again. */
  #readListing(entry: SnapshotEntry | undefined): Listing | undefined {
    if (entry?.kind !== "folder" || !entry.content) return undefined;
    const listing = knownListings.get(entry) ?? attempt(() => listingOf(this.options.places, entry));
    if (listing) knownListings.set(entry, listing);
    return listing;
  }

  #isSliceOver(): boolean {
    this.#checkClockIn = ENTRIES_PER_CLOCK_CHECK;
    return this.#elapsedMs() > this.#sliceEnd;
  }

  async #pause(): Promise<void> {
    const { limits, signal } = this.options;
    await setImmediate();
    signal?.throwIfAborted();
    if (this.#elapsedMs() > limits.totalMs) {
      throw new TooLargeError(`listing its files takes over ${limits.totalMs / 1000} s`);
    }
    this.#sliceEnd = this.#elapsedMs() + SLICE_MS;
  }
}
