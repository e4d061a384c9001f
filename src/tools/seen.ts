// What the model has seen of each file. It lives in the session, so it holds after a resume and goes back with undo.
import * as z from "zod";
import type { Context } from "../agent/context.js";
import { fingerprint } from "../base/hash.js";

export interface FileView {
  path: string;
  /** Of the whole file. */
  hash: string;
  /** The characters that were shown, when that was not all of them. */
  range?: [from: number, to: number];
}

const viewSchema = z.object({
  path: z.string(),
  hash: z.string(),
  range: z.tuple([z.number(), z.number()]).optional(),
});

export function recordSeen(context: Context, path: string, bytes: Buffer, range?: FileView["range"]): void {
  context.record("seen", { path, hash: fingerprint(bytes), range } satisfies FileView);
}

/** Oldest first; those of one file if `path` is given. */
export function fileViews(context: Context, path?: string): FileView[] {
  const records = context.records("seen").filter((data) => !path || Object(data).path === path);
  return records.flatMap((data) => viewSchema.safeParse(data).data ?? []);
}

/** How much `all` the fileViews of a file cover, now that it holds `bytes`, which are `length` characters. */
export function howMuchSeen(
  all: FileView[],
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
