// What the model has seen of each file. It lives in the session, so it holds after a resume and goes back with undo.
import * as z from "zod";
import type { Context } from "../agent/context.js";
import { fingerprint } from "../workspace/fingerprint.js";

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
export function sightings(context: Context, path?: string): Sighting[] {
  const records = context.records("seen").filter((data) => path === undefined || Object(data).path === path);
  if (records.length === 0) return [];
  const range = z.tuple([z.number(), z.number()]).optional();
  const schema = z.object({ path: z.string(), hash: z.string(), range });
  return records.flatMap((data) => schema.safeParse(data).data ?? []);
}

/** How much the model has seen of a file that now holds `bytes`, which are `length` characters. */
export function howMuchSeen(
  context: Context,
  path: string,
  bytes: Buffer,
  length: number,
): "all" | "part" | "an older version" | "nothing" {
  const all = sightings(context, path);
  if (all.length === 0) return "nothing";
  const current = fingerprint(bytes);
  const ranges = all.filter(({ hash }) => hash === current).map(({ range }) => range ?? ([0, length] as const));
  if (ranges.length === 0) return "an older version";
  let reached = 0;
  for (const [from, to] of ranges.sort((a, b) => a[0] - b[0])) if (from <= reached) reached = Math.max(reached, to);
  return reached >= length ? "all" : "part";
}
