// What the model has seen of each file. It lives in the session, so it holds after a resume and goes back with undo.
import * as z from "zod";
import type { Context } from "../agent/context.js";
import { fingerprint } from "../base/hash.js";

const viewSchema = z.object({
  path: z.string(),
  /** The hash of the whole file. */
  hash: z.string(),
  /** The characters that were shown, from and to, when that was not all of them. */
  range: z.tuple([z.number(), z.number()]).optional(),
});
type FileView = z.infer<typeof viewSchema>;

export function recordSeen(context: Context, path: string, bytes: Buffer, range?: FileView["range"]): void {
  context.record("seen", { path, hash: fingerprint(bytes), range } satisfies FileView);
}

/** Oldest first; those of one file if `path` is given. */
export function fileViews(context: Context, path?: string): FileView[] {
  const records = context.records("seen").filter((data) => !path || Object(data).path === path);
  return records.flatMap((data) => viewSchema.safeParse(data).data ?? []);
}

/** How much of a file its `views` cover. The file now holds `bytes`, which are `length` characters. */
export function howMuchSeen(
  views: FileView[],
  bytes: Buffer,
  length: number,
): "all" | "part" | "an older version" | "nothing" {
  if (views.length === 0) return "nothing";
  const current = fingerprint(bytes);
  const ranges = views.filter(({ hash }) => hash === current).map(({ range }) => range ?? ([0, length] as const));
  if (ranges.length === 0) return "an older version";
  let reached = 0;
  for (const [from, to] of ranges.sort((a, b) => a[0] - b[0])) if (from <= reached) reached = Math.max(reached, to);
  return reached >= length ? "all" : "part";
}
