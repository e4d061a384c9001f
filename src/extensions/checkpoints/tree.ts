// A snapshot is a tree of entries. Folders that did not change are shared between snapshots.
import * as z from "zod";
import type { Places } from "../../files/places.js";
import { hashIn, REFERENCE, readContent } from "./store.js";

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
  /** Equal times do not prove it unchanged, so the next snapshot reads it again. */
  recheck: z.boolean().optional(),
});

export type Entry = z.infer<typeof entrySchema>;
export type Listing = ReadonlyMap<string, Entry>;

/** An absent entry means that nothing was at the path. */
export interface Difference {
  /** Relative to the work dir, or absolute outside it. */
  path: string;
  before?: Entry;
  after?: Entry;
}

const listingSchema = z.array(z.tuple([z.string().regex(/^(?!\.\.?$)[^/]+$/), entrySchema]));
const EMPTY: Listing = new Map();

/** Spares reading a listing from the store while its folder's entry is in use. */
export const knownListings = new WeakMap<Entry, Listing>();

export function listingOf(places: Places, entry: Entry | undefined): Listing {
  if (entry?.kind !== "folder" || !entry.content) return EMPTY;
  let listing = knownListings.get(entry);
  if (!listing) {
    listing = new Map(listingSchema.parse(JSON.parse(readContent(places, entry.content).toString())));
    knownListings.set(entry, listing);
  }
  return listing;
}

/** Whether two entries are alike, leaving aside what is in a folder. */
export function isSame(a: Entry | undefined, b: Entry | undefined): boolean {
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
  const older = listingOf(places, before);
  const newer = listingOf(places, after);
  for (const name of new Set([...older.keys(), ...newer.keys()])) {
    yield* differences(places, { path: childPath(path, name), before: older.get(name), after: newer.get(name) });
  }
}
