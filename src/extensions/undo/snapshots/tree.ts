// A snapshot is a tree of entries. Folders that did not change are shared between snapshots.
import { basename, dirname } from "node:path";
import * as z from "zod";
import { attempt } from "../../../base/errors.js";
import type { Places } from "../../../files/places.js";
import { hashIn, hashOf, type Pack, REFERENCE, readContent } from "./store.js";

/** Why an entry has no content: the stored code, and its words for the user. */
export const SKIP_REASONS = {
  generated: "tools can make it again",
  "too-large": "it is too large to snapshot",
  "too-many": "it has too many files to snapshot",
  changing: "it kept changing during the turn",
  unreadable: "it could not be read",
  special: "it is not a regular file",
  "long-path": "its path is too long",
  "old-release": "the release that ran the turn did not store it",
};
export type SkipCode = keyof typeof SKIP_REASONS;

const storedEntrySchema = z.object({
  kind: z.enum(["file", "link", "folder", "other"]),
  mode: z.number(),
  /** For a folder, the bytes stored under it. */
  size: z.number(),
  mtime: z.number(),
  ctime: z.number(),
  inode: z.number(),
  /** How many names a file has, if more than one. */
  links: z.number().optional(),
  /** Where the store has a file's bytes, a link's target or a folder's listing. */
  content: z.string().regex(REFERENCE).optional(),
  /** Why there is no content. */
  skipped: z.string().optional(),
  /** A folder that tools can make again, such as dependencies or a cache. */
  generated: z.boolean().optional(),
  /** A folder that holds git's own data, such as `.git`. */
  repository: z.boolean().optional(),
  /** A git object. Its content is a hard link, and its hash is not that of its bytes. */
  linked: z.boolean().optional(),
  /** For a large file that keeps changing, the content of the copy that was made earlier in the turn. */
  earlier: z.string().regex(REFERENCE).optional(),
  /** Equal times do not prove it unchanged, so the next snapshot reads it again. */
  recheck: z.boolean().optional(),
});

export type SnapshotEntry = Omit<z.infer<typeof storedEntrySchema>, "skipped"> & { skipped?: SkipCode };

/** Releases up to f329b71 stored an English sentence in the place of the code. */
export const entrySchema = storedEntrySchema.transform((entry): SnapshotEntry => {
  const { skipped, generated } = entry;
  if (skipped === undefined || skipped in SKIP_REASONS) return entry as SnapshotEntry;
  if (skipped === SKIP_REASONS.special) return { ...entry, skipped: "special" };
  return { ...entry, skipped: generated ? "generated" : "old-release" };
});

export type Listing = ReadonlyMap<string, SnapshotEntry>;

/** An absent entry means that nothing was at the path. */
export interface Difference {
  /** Relative to the work dir, or absolute outside it. */
  path: string;
  before?: SnapshotEntry;
  after?: SnapshotEntry;
}

type Row = [name: string, entry: SnapshotEntry];

/** A part of a folder's listing. A large listing has many, so that a change to one file stores only one anew. */
interface Page {
  reference: string;
  rows(): Row[];
}

const AVERAGE_PAGE_ROWS = 128;
const rowsSchema = z.array(z.tuple([z.string().regex(/^(?!\.\.?$)[^/]+$/), entrySchema]));
const pagedSchema = z.object({ pages: z.array(z.string().regex(REFERENCE)) });

function pagesOf(places: Places, entry: SnapshotEntry | undefined): Page[] {
  if (entry?.kind !== "folder" || !entry.content) return [];
  const read = (reference: string): unknown => JSON.parse(readContent(places, reference).toString());
  const json = read(entry.content);
  if (Array.isArray(json)) return [{ reference: entry.content, rows: () => rowsSchema.parse(json) }];
  return pagedSchema
    .parse(json)
    .pages.map((reference) => ({ reference, rows: () => rowsSchema.parse(read(reference)) }));
}

/** Listings stay in memory for as long as their folders' entries are in use. */
const knownListings = new WeakMap<SnapshotEntry, Listing>();

export function listingOf(places: Places, entry: SnapshotEntry | undefined): Listing {
  const listing = (entry && knownListings.get(entry)) ?? new Map(pagesOf(places, entry).flatMap((page) => page.rows()));
  if (entry) knownListings.set(entry, listing);
  return listing;
}

export function rememberListing(entry: SnapshotEntry, listing: Listing): SnapshotEntry {
  knownListings.set(entry, listing);
  return entry;
}

/** The entry at a relative path under a folder. */
export function entryIn(places: Places, folder: SnapshotEntry | undefined, path: string): SnapshotEntry | undefined {
  return path.split("/").reduce((entry, name) => listingOf(places, entry).get(name), folder);
}

/** Entries by path, "." being the work dir. Null: nothing is there. */
export type Snapshot = [path: string, entry: SnapshotEntry | null][];

/** Gives a function that finds a path's entry in a snapshot: null if nothing is there, undefined if it does not tell. */
export function createLookUp(places: Places, snapshot: Snapshot): (path: string) => SnapshotEntry | null | undefined {
  const named = new Map(snapshot);
  return function lookUp(path: string): SnapshotEntry | null | undefined {
    if (named.has(path) || dirname(path) === path) return named.get(path);
    const folder = lookUp(dirname(path));
    if (folder === undefined || (folder?.kind === "folder" && folder.skipped)) return undefined;
    return listingOf(places, folder ?? undefined).get(basename(path)) ?? null;
  };
}

/** Gives the listing's reference. What the folder's `previous` entry has stored already is not stored again. */
export function storeListing(places: Places, pack: Pack, listing: Listing, previous?: SnapshotEntry): string {
  const isPaged = listing.size > 2 * AVERAGE_PAGE_ROWS;
  const oldPages = (isPaged && attempt(() => pagesOf(places, previous))) || [];
  const stored = new Map(oldPages.map(({ reference }) => [hashIn(reference), reference]));
  if (previous?.content) stored.set(hashIn(previous.content), previous.content);
  function store(value: unknown): string {
    const bytes = Buffer.from(JSON.stringify(value));
    const hash = hashOf(bytes);
    return stored.get(hash) ?? pack.add(bytes, hash);
  }
  if (!isPaged) return store([...listing]);
  const pages: string[] = [];
  const rows: Row[] = [];
  for (const row of listing) {
    rows.push(row);
    if (endsPage(row[0])) pages.push(store(rows.splice(0)));
  }
  return store({ pages: [...pages, store(rows)] });
}

/** It depends on the name alone (by its FNV-1a hash), so a file that comes or goes shifts no other page. */
function endsPage(name: string): boolean {
  let hash = 0x811c9dc5;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x1000193);
  return (hash >>> 8) % AVERAGE_PAGE_ROWS === 0;
}

/** Whether two entries are alike, leaving aside what is in a folder. */
export function isSame(a: SnapshotEntry | undefined, b: SnapshotEntry | undefined): boolean {
  if (!a || !b) return a === b;
  if (a.kind !== b.kind || a.mode !== b.mode) return false;
  if (a.kind === "folder") return a.skipped === b.skipped && (!a.skipped || a.mtime === b.mtime);
  if (a.content && b.content) return hashIn(a.content) === hashIn(b.content);
  return a.size === b.size && a.mtime === b.mtime && a.inode === b.inode;
}

export const childPath = (path: string, name: string): string => (path === "." ? name : `${path}/${name}`);

/** A git folder that could not be read on one side is no more than a folder, since its state there is unknown. */
export const isRepository = ({ before, after }: Difference): boolean =>
  Boolean(before?.repository || after?.repository) && !before?.skipped && !after?.skipped;

/** Every path that differs, each folder ahead of what is in it. A folder for which `stopsAt` holds counts as a whole. */
export function* differences(
  places: Places,
  pair: Difference,
  stopsAt?: (pair: Difference) => boolean,
): Generator<Difference> {
  const isWhole = stopsAt?.(pair);
  const hasSameContent = pair.before?.content === pair.after?.content;
  if (!isSame(pair.before, pair.after) || (isWhole && !hasSameContent)) yield pair;
  if (isWhole || hasSameContent) return;
  for (const child of childPairs(places, pair)) yield* differences(places, child, stopsAt);
}

/** The names in a folder that may differ between its two sides. */
export function childPairs(places: Places, { path, before, after }: Difference): Difference[] {
  // What a skipped folder holds is unknown, so nothing in it may count as added or deleted.
  if ([before, after].some((entry) => entry?.kind === "folder" && entry.skipped)) return [];
  const olderPages = pagesOf(places, before);
  const newerPages = pagesOf(places, after);
  const older = rowsOnlyIn(olderPages, newerPages);
  const newer = rowsOnlyIn(newerPages, olderPages);
  const names = [...new Set([...older.keys(), ...newer.keys()])];
  return names.map((name) => ({ path: childPath(path, name), before: older.get(name), after: newer.get(name) }));
}

function rowsOnlyIn(pages: Page[], others: Page[]): Listing {
  const shared = new Set(others.map(({ reference }) => hashIn(reference)));
  return new Map(pages.flatMap((page) => (shared.has(hashIn(page.reference)) ? [] : page.rows())));
}

/** Sorts each folder ahead of what is in it. */
export function byPath(a: { path: string }, b: { path: string }): number {
  if (a.path === "." || b.path === ".") return a.path === "." ? -1 : 1;
  return a.path < b.path ? -1 : 1;
}
