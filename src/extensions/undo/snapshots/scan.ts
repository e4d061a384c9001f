// One walk over a folder. It never follows a link, and reads only what changed since the previous snapshot.

import { isUtf8 } from "node:buffer";
import { accessSync, closeSync, constants, lstatSync, readdirSync, readlinkSync, readSync, type Stats } from "node:fs";
import { basename } from "node:path";
import { setImmediate } from "node:timers/promises";
import { attempt, codeOf } from "../../../base/errors.js";
import { formatSize, withCommas } from "../../../base/text.js";
import { startStopwatch } from "../../../base/time.js";
import { MIB } from "../../../files/files.js";
import { openPinned, rawPath } from "../../../files/pinned-path.js";
import { AGENT_WORKTREES, type Places } from "../../../files/places.js";
import {
  hasMarker,
  type IgnoreFiles,
  type IgnoreRules,
  isBuildName,
  isGeneratedName,
  isIgnoredFolder,
} from "./ignored.js";
import { hashIn, hashOf, lengthIn, MAX_PACKED_BYTES, type Pack } from "./store.js";
import { type Listing, listingOf, rememberListing, type SkipCode, type SnapshotEntry, storeListing } from "./tree.js";

export const SCAN_LIMITS = {
  /** The budget of each scanned folder. Once it is held, small files may take it to twice as much. */
  entries: 200_000,
  bytes: 2048 * MIB,
  largeFileBytes: MAX_PACKED_BYTES,
  /** A folder that tools make again is held up to both of these. */
  generatedEntries: 200,
  generatedBytes: 8 * MIB,
  countingMs: 30_000,
  /** How much more than twice the project a generation of the store may hold. */
  growthBytes: 256 * MIB,
};
/** How long a scan may hold the event loop. */
const SLICE_MS = 4;
/** Reading the clock for each unchanged file would slow a scan down. */
const ENTRIES_PER_CLOCK_CHECK = 64;
/** The files of git and git-lfs that are named after their content. */
export const OBJECT_NAME = /^(pack-)?[0-9a-f]{38,}(\.\w+)?$/;

export class TooLargeError extends Error {}

/** "data" is an ignored folder. It and a repository are held whole or not at all. */
type Zone = "source" | "data" | "repository" | "objects";

interface ScanOptions {
  places: Places;
  /** Without one the scan only counts the source's small files, and throws if they pass the budget. */
  pack?: Pack;
  ignoreFiles: IgnoreFiles;
  limits: typeof SCAN_LIMITS;
  /** Folders that belong to minicoder or to another scan. */
  excluded: ReadonlySet<string>;
  /** The large files that this turn has copied, and does not copy again. */
  copiedThisTurn: ReadonlySet<string>;
  /** A held folder that has come to look generated is dropped only then, so that a turn cannot hide its changes. */
  isBetweenTurns: boolean;
  signal?: AbortSignal;
}

export function entryFor(stats: Stats, more?: Partial<SnapshotEntry>): SnapshotEntry {
  const kind = stats.isFile() ? "file" : stats.isDirectory() ? "folder" : stats.isSymbolicLink() ? "link" : "other";
  const { size, mtimeMs: mtime, ctimeMs: ctime, ino: inode } = stats;
  const links = kind === "file" && stats.nlink > 1 ? stats.nlink : undefined;
  return { kind, mode: stats.mode & 0o7777, size, mtime, ctime, inode, links, ...more };
}

/** A file's bytes or a link's target. */
function bytesAt(path: string, stats: Stats): Buffer {
  if (stats.isSymbolicLink()) return readlinkSync(rawPath(path), "buffer");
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
    return lstatSync(rawPath(path), { throwIfNoEntry: false });
  } catch (error) {
    if (codeOf(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

/** The names in a folder, as `rawPath` takes them. Node itself puts U+FFFD for bytes that are not UTF-8. */
export function namesIn(folder: string, names = readdirSync(rawPath(folder))): string[] {
  if (!names.some((name) => name.includes("\uFFFD"))) return names;
  const escapeBytes = (name: Buffer): string =>
    String.fromCharCode(...[...name].map((byte) => (byte < 0x80 ? byte : 0xdc00 + byte)));
  return readdirSync(rawPath(folder), "buffer").map((name) => (isUtf8(name) ? name.toString() : escapeBytes(name)));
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
function placeholder(skipped: SkipCode): SnapshotEntry {
  return { kind: "other", mode: 0, size: 0, mtime: 0, ctime: 0, inode: 0, skipped };
}
const LONG_PATH = placeholder("long-path");
/** What a scan that only counts gives for every path. */
const COUNTED = placeholder("too-large");

const heldBytes = (entry: SnapshotEntry | undefined): number => (entry?.content && !entry.linked ? entry.size : 0);

export class Scan {
  /** What did not fit the budget, by absolute path, with its size in words. */
  readonly unheld = new Map<string, string>();
  /** The large files that it copied. */
  readonly copied: string[] = [];
  /** How many entries it has come across. */
  entries = 0;
  /** The bytes held under the scanned folder, counting the one that is being copied. */
  bytes = 0;
  readonly #options: ScanOptions;
  readonly #elapsedMs = startStopwatch();
  #sliceEnd = SLICE_MS;
  #checkClockIn = 0;

  constructor(options: ScanOptions) {
    this.#options = options;
  }

  async run(path: string, previous: SnapshotEntry | undefined): Promise<SnapshotEntry | undefined> {
    const { places, ignoreFiles } = this.#options;
    const stats = statsAt(path);
    if (!stats) return undefined;
    this.bytes = heldBytes(previous);
    if (!stats.isDirectory()) return this.#scanFile(path, stats, previous, "source");
    return this.#scanFolder(path, stats, previous, path === places.cwd ? ignoreFiles.inherited(places) : [], "top");
  }

  /** Also for a link. */
  async #scanFile(path: string, stats: Stats, previous: SnapshotEntry | undefined, zone: Zone): Promise<SnapshotEntry> {
    const { pack, limits, copiedThisTurn } = this.#options;
    if (!stats.isFile() && !stats.isSymbolicLink()) return placeholder("special");
    const isLarge = stats.size > limits.largeFileBytes;
    if (!pack) {
      this.bytes += isLarge ? 0 : stats.size;
      if (this.bytes > limits.bytes) throw new TooLargeError(`over ${formatSize(limits.bytes)}`);
      return COUNTED;
    }
    this.#checkClockIn = 0;
    const isObject = zone === "objects" && stats.isFile() && OBJECT_NAME.test(basename(path));
    const link = isObject && pack.linkObject(path, stats);
    // A new link moves the file's ctime.
    if (link) return entryFor(statsAt(path) ?? stats, { content: link, linked: true });

    const total = this.bytes + stats.size - heldBytes(previous);
    if (total > (isLarge ? 1 : 2) * limits.bytes) {
      this.unheld.set(path, formatSize(stats.size));
      return entryFor(stats, { skipped: "too-large", recheck: true });
    }
    if (isLarge && copiedThisTurn.has(path)) {
      return entryFor(stats, { skipped: "changing", earlier: previous?.content ?? previous?.earlier, recheck: true });
    }
    const recheck = recheckIfRecent(stats);
    let bytes: Buffer | undefined;
    try {
      if (isLarge) accessSync(rawPath(path), constants.R_OK);
      else bytes = bytesAt(path, stats);
    } catch (error) {
      return entryFor(stats, { skipped: "unreadable", recheck: codeOf(error) !== "EACCES" });
    }
    this.bytes = total;
    if (!bytes) {
      const content = await pack.addLargeFile(rawPath(path));
      if (!previous?.content || hashIn(previous.content) !== hashIn(content)) this.copied.push(path);
      return entryFor(stats, { content, size: lengthIn(content), recheck });
    }
    const hash = hashOf(bytes);
    const isStored = previous?.content && hashIn(previous.content) === hash;
    return entryFor(stats, { content: isStored ? previous.content : pack.add(bytes, hash), recheck });
  }

  async #scanFolder(
    path: string,
    stats: Stats,
    previous: SnapshotEntry | undefined,
    rules: IgnoreRules,
    outer: Zone | "top",
  ): Promise<SnapshotEntry> {
    const { places, pack, ignoreFiles } = this.#options;
    const untouched = isUntouched(previous, stats);
    const recheck = recheckIfRecent(stats);
    // Undefined also when the store has lost it. Everything under the folder is then read again.
    const older =
      previous?.kind === "folder" && previous.content ? attempt(() => listingOf(places, previous)) : undefined;
    const leftOut = (skipped: SkipCode, size = 0): SnapshotEntry =>
      untouched && previous.skipped === skipped ? previous : entryFor(stats, { size, skipped, recheck });
    let names: string[];
    try {
      // A folder's own times move whenever a name in it comes or goes.
      names = namesIn(path, untouched && older ? [...older.keys()] : undefined);
      // Fails for a folder that can be listed but not entered.
      if (!untouched || !older) lstatSync(rawPath(`${path}/.`));
    } catch {
      return leftOut("unreadable");
    }
    // A folder of loose git objects needs no look at each file, since those only come and go.
    if (outer === "objects" && untouched && older && basename(path).length === 2 && OBJECT_NAME.test(names[0] ?? "")) {
      return previous;
    }

    const { zone, generated, repository } = classifyFolder(path, names, previous, rules, outer);
    const wasHeld = older !== undefined;
    const wasSkipped = untouched && previous.skipped !== undefined ? previous : undefined;
    if (generated && (!wasHeld || previous?.generated || this.#options.isBetweenTurns)) {
      if (wasSkipped?.skipped === "generated" || !(await this.#isSmallFolder(path))) return leftOut("generated");
    } else if (zone !== "source" && (outer === "source" || outer === "top") && !wasHeld) {
      if (!pack) return COUNTED;
      const misfit = await this.#findMisfit(path, stats, repository, wasSkipped);
      if (misfit) return leftOut(misfit.skipped, misfit.size);
    }

    const inner = zone === "source" && names.includes(".gitignore") ? ignoreFiles.extend(rules, path) : rules;
    const changed = await this.#scanChildren(path, names, older, inner, zone);
    if (!pack) return COUNTED;
    if (older && changed.size === 0 && untouched) return previous;

    const listing = new Map<string, SnapshotEntry>();
    let size = 0;
    for (const name of names) {
      const entry = changed.has(name) ? changed.get(name) : older?.get(name);
      if (entry) listing.set(name, entry);
      size += heldBytes(entry);
    }
    const content = storeListing(places, pack, listing, older && previous);
    const flags = { generated: (generated && (!wasHeld || previous?.generated)) || undefined, repository };
    return rememberListing(entryFor(stats, { size, content, recheck, ...flags }), listing);
  }

  /** The entries that are not what they were. This loop runs once for every file, so it does little else. */
  async #scanChildren(
    folder: string,
    names: string[],
    older: Listing | undefined,
    rules: IgnoreRules,
    zone: Zone,
  ): Promise<Map<string, SnapshotEntry | undefined>> {
    const { pack, limits, excluded } = this.#options;
    const changed = new Map<string, SnapshotEntry | undefined>();
    if (zone !== "objects") this.entries += names.length;
    if (this.entries > (pack ? 2 : 1) * limits.entries) {
      throw new TooLargeError(`over ${withCommas(limits.entries)} files`);
    }
    for (const name of names) {
      if (this.#checkClockIn-- <= 0 && this.#isSliceOver()) await this.#pause();
      const previous = older?.get(name);
      const path = `${folder}/${name}`;
      let stats: Stats | undefined;
      let entry: SnapshotEntry | undefined;
      try {
        stats = statsAt(path);
      } catch (error) {
        if (codeOf(error) !== "ENAMETOOLONG") throw error;
        entry = LONG_PATH;
      }
      if (stats && !stats.isDirectory()) {
        entry = isUntouched(previous, stats) ? previous : await this.#scanFile(path, stats, previous, zone);
      } else if (stats && !excluded.has(path) && !(name === "worktrees" && AGENT_WORKTREES.test(path.slice(-21)))) {
        entry = await this.#scanFolder(path, stats, previous, rules, zone);
      }
      if (entry !== previous) changed.set(name, entry);
    }
    return changed;
  }

  async #isSmallFolder(path: string): Promise<boolean> {
    const { generatedEntries, generatedBytes } = this.#options.limits;
    const { entries, bytes } = await this.#measureFolder(path, generatedEntries, () => false);
    return entries <= generatedEntries && bytes <= generatedBytes;
  }

  /** Undefined if the budget has room for the whole folder. `known` is an earlier verdict that still stands. */
  async #findMisfit(
    path: string,
    stats: Stats,
    isRepository: boolean | undefined,
    known: SnapshotEntry | undefined,
  ): Promise<{ skipped: SkipCode; size: number } | undefined> {
    const { pack, limits } = this.#options;
    const maxEntries = Math.max(0, limits.entries - this.entries);
    const room = limits.bytes - this.bytes;
    const linksObjects = isRepository && stats.dev === pack?.device;
    const isFree = (name: string): boolean => isGeneratedName(name) || (Boolean(linksObjects) && name === "objects");
    let measured = { entries: known?.skipped === "too-many" ? Infinity : 0, bytes: known?.size ?? 0 };
    const fits = (): boolean => measured.entries <= maxEntries && measured.bytes <= Math.max(0, room);
    if (fits()) measured = await this.#measureFolder(path, maxEntries, isFree);
    if (fits()) return undefined;
    const isTooMany = measured.entries > maxEntries;
    this.unheld.set(path, isTooMany ? `over ${withCommas(maxEntries)} files` : formatSize(measured.bytes));
    return { skipped: isTooMany ? "too-many" : "too-large", size: measured.bytes };
  }

  /** It stops once it has passed `maxEntries`, and does not enter folders whose name `isFree`. */
  async #measureFolder(
    path: string,
    maxEntries: number,
    isFree: (name: string) => boolean,
  ): Promise<{ entries: number; bytes: number }> {
    const measured = { entries: 0, bytes: 0 };
    const folders = [path];
    for (const folder of folders) {
      const names = attempt(() => namesIn(folder)) ?? [];
      measured.entries += names.length;
      if (measured.entries > maxEntries) break;
      for (const name of names) {
        if (this.#checkClockIn-- <= 0 && this.#isSliceOver()) await this.#pause();
        const stats = attempt(() => statsAt(`${folder}/${name}`));
        if (!stats?.isDirectory()) measured.bytes += stats?.size ?? 0;
        else if (!isFree(name)) folders.push(`${folder}/${name}`);
      }
    }
    return measured;
  }

  #isSliceOver(): boolean {
    this.#checkClockIn = ENTRIES_PER_CLOCK_CHECK;
    return this.#elapsedMs() > this.#sliceEnd;
  }

  async #pause(): Promise<void> {
    const { pack, limits, signal } = this.#options;
    await setImmediate();
    signal?.throwIfAborted();
    if (!pack && this.#elapsedMs() > limits.countingMs) {
      throw new TooLargeError(`listing its files takes over ${limits.countingMs / 1000} s`);
    }
    this.#sliceEnd = this.#elapsedMs() + SLICE_MS;
  }
}

function classifyFolder(
  path: string,
  names: string[],
  previous: SnapshotEntry | undefined,
  rules: IgnoreRules,
  outer: Zone | "top",
): { zone: Zone; generated?: boolean; repository?: true } {
  const name = basename(path);
  // A repository that a command has half deleted is still one.
  const isBare = names.includes("HEAD") && names.includes("objects") && names.includes("refs");
  if (name === ".git" || isBare || previous?.repository) return { zone: "repository", repository: true };
  if (outer === "top") return { zone: "source" };
  if (outer === "objects" || outer === "repository") return { zone: name === "objects" ? "objects" : outer };
  const isIgnored = outer === "source" && isIgnoredFolder(rules, path);
  const generated = isGeneratedName(name) || hasMarker(names) || (isIgnored && isBuildName(name));
  return { zone: isIgnored ? "data" : outer, generated };
}
