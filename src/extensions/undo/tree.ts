// A snapshot is a tree of entries. Folders that did not change are shared between snapshots.
import * as z from "zod";
import { attempt } from "../../base/errors.js";
import type { Places } from "../../files/places.js";
import { hashIn, hashOf, type Pack, REFERENCE, readContent } from "./store.js";

export const entrySchema = z.object({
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
  /** A skipped folder that tools can make again, such as dependencies or a cache. */
  generated: z.boolean().optional(),
  /** Equal times do not prove it unchanged, so the next snapshot reads it again. */
  recheck: z.boolean().optional(),
});

export type SnapshotEntry = z.infer<typeof entrySchema>;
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

export function listingOf(places: Places, entry: SnapshotEntry | undefined): Listing {
  return new Map(pagesOf(places, entry).flatMap((page) => page.rows()));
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

/** Every path that differs, each folder ahead of what is in it. */
export function* differences(places: Places, pair: Difference): Generator<Difference> {
  const { path, before, after } = pair;
  if (!isSame(before, after)) yield pair;
  if (before?.content === after?.content) return;
  // What a skipped folder holds is unknown, so nothing in it may count as added or deleted.
  if ([before, after].some((entry) => entry?.kind === "folder" && entry.skipped)) return;
  const olderPages = pagesOf(places, before);
  const newerPages = pagesOf(places, after);
  const older = rowsOnlyIn(olderPages, newerPages);
  const newer = rowsOnlyIn(newerPages, olderPages);
  for (const name of new Set([...older.keys(), ...newer.keys()])) {
    yield* differences(places, { path: childPath(path, name), before: older.get(name), after: newer.get(name) });
  }
}

function rowsOnlyIn(pages: Page[], others: Page[]): Listing {
  const shared = new Set(others.map(({ reference }) => hashIn(reference)));
  return new Map(pages.flatMap((page) => (shared.has(hashIn(page.reference)) ? [] : page.rows())));
}

/** The same change, from its other side. */
export function reversed({ path, before, after }: Difference): Difference {
  return { path, before: after, after: before };
}
