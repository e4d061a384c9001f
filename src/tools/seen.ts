// What the model has seen of each file. It lives in the session, so it holds after a resume and goes back with undo.
import * as z from "zod";
import type { Context } from "../agent/context.js";
import type { Services } from "../agent/services.js";
import { fingerprint } from "../files/fingerprint.js";
import { standingRecords } from "./prompt-records.js";

export interface Sighting {
  path: string;
  /** Of the whole file. */
  hash: string;
  /** The characters that were shown, when that was not all of them. */
  range?: [from: number, to: number];
}

export function recordSeen(context: Context, path: string, bytes: Buffer, range?: Sighting["range"]): void {
  context.record("seen", { path, hash: fingerprint(bytes), range } satisfies Sighting);
}

/** Oldest first; those of one file if `path` is given. */
export function sightings(context: Context, services: Services, path?: string): Sighting[] {
  const records = standingRecords("seen", context, services).filter((data) => !path || Object(data).path === path);
  if (records.length === 0) return [];
  const range = z.tuple([z.number(), z.number()]).optional();
  const schema = z.object({ path: z.string(), hash: z.string(), range });
  return records.flatMap((data) => schema.safeParse(data).data ?? []);
}

/** How much `all` the sightings of a file cover, now that it holds `bytes`, which are `length` characters. */
export function howMuchSeen(
  all: Sighting[],
  bytes: Buffer,
  length: number,
): "all" | "part" | "an older version" | "nothing" {
  if (all.length === 0) return "nothing";
  const current = fingerprint(bytes);
  const ranges = all.filter(({ hash }) => hash === current).map(({ range }) => range ?? ([0, length] as const));
  if (ranges.length === 0) return "an older version";
  let reached = 0;
  for (const [from, to] of ranges.sort((a, b) => a[0] - b[0])) if (from <= reached) reached = Math.max(reached, to);
  return reached >= length ? "all" : "part";
}
