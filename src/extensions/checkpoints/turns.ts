// Works out what each turn changed from the marks that the recorder left in the session.
import * as z from "zod";
import { messageOf } from "../../base/errors.js";
import type { Places } from "../../files/places.js";
import { isPrompt, ofType } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { type Difference, differences, type Entry, entrySchema, isSame } from "./tree.js";

export const MARK = "checkpoint";

/** Recorded whenever a call that can change files starts or ends. */
const markSchema = z.object({
  /** By path, "." being the work dir. Null: nothing is there. */
  snapshot: z.array(z.tuple([z.string(), entrySchema.nullable()])),
  /** The paths that running calls may change until the next mark, each with the tool's name, or "" for a file tool. */
  watching: z.array(z.tuple([z.string(), z.string()])),
  /** When the calls ended. What changed later, before the snapshot reached it, is the user's doing. */
  endedAt: z.number().optional(),
  /** The pack whose time shows how long this process lived. */
  pack: z
    .string()
    .regex(/^\d+\/\w+$/)
    .optional(),
  /** The start of the commit that HEAD names, or "". */
  commit: z.string().optional(),
  /** Why some changes go unseen. */
  problem: z.string().optional(),
});
export type Mark = z.infer<typeof markSchema>;

export interface Change extends Difference {
  by: string;
  /** The id of the mark that began the first call that changed it. */
  firstMark: number;
  /** Set if the user saved it between two calls. `before` is then that version, and this is the first. */
  earlier?: Difference;
}

export interface Changes {
  /** Each folder comes ahead of what is in it. */
  changes: Change[];
  /** Paths that changed just after the calls had ended, or after the process was killed. */
  late: string[];
  /** For each path, the id of the mark that began the last call that changed it, also if that call changed it back. */
  changedFrom: Map<string, number>;
  /** The work dir as the last command left it. */
  tree?: Entry;
  /** Set when HEAD moved. */
  oldCommit?: string;
  /** HEAD named a commit before, and names none now. */
  headIsGone: boolean;
  problems: string[];
}

/** The records from the last prompt on. */
export function lastTurn(chain: readonly LogRecord[]): LogRecord[] {
  const start = chain.findLastIndex(isPrompt);
  return start === -1 ? [] : chain.slice(start);
}

export function marksIn(records: readonly LogRecord[]): (Mark & { id: number; time: number })[] {
  return ofType(records, "extension").flatMap(({ name, data, id, time }) => {
    const mark = name === MARK ? markSchema.safeParse(data).data : undefined;
    return mark ? [{ ...mark, id, time }] : [];
  });
}

export function changesIn(places: Places, records: readonly LogRecord[]): Changes {
  const marks = marksIn(records);
  const problems = new Set(marks.flatMap(({ problem }) => problem ?? []));
  const merged = new Map<string, Change>();
  const changedFrom = new Map<string, number>();
  const late = new Set<string>();
  for (const [index, start] of marks.entries()) {
    const end = marks[index + 1];
    if (!end) break;
    try {
      for (const change of between(places, start, end)) {
        // A time in the future only shows that the file system has another clock.
        const changedAt = change.after?.ctime ?? 0;
        if (changedAt > (end.endedAt ?? end.time) + 1 && changedAt <= end.time + 1) late.add(change.path);
        else {
          merged.set(change.path, merge(merged.get(change.path), change));
          changedFrom.set(change.path, start.id);
        }
      }
    } catch (error) {
      problems.add(messageOf(error));
    }
  }
  const commits = marks.flatMap(({ commit }) => commit ?? []);
  return {
    changes: [...merged.values()].filter(({ before, after }) => !isSame(before, after)).sort(byPath),
    late: [...late].filter((path) => !merged.has(path)),
    changedFrom,
    tree: new Map(marks.flatMap(({ snapshot }) => snapshot)).get(".") ?? undefined,
    oldCommit: commits[0] === commits.at(-1) ? undefined : commits[0] || "no commit",
    headIsGone: Boolean(commits[0]) && !commits.at(-1),
    problems: [...problems],
  };
}

function between(places: Places, start: Mark & { id: number }, end: Mark): Iterable<Change> {
  const found = new Map<string, Change>();
  const older = new Map(start.snapshot);
  const newer = new Map(end.snapshot);
  for (const [path, by] of start.watching) {
    if (!older.has(path) || !newer.has(path)) continue;
    const pair = { path, before: older.get(path) ?? undefined, after: newer.get(path) ?? undefined };
    for (const difference of differences(places, pair)) {
      if (!found.has(difference.path)) found.set(difference.path, { ...difference, by, firstMark: start.id });
    }
  }
  return found.values();
}

function merge(first: Change | undefined, next: Change): Change {
  if (!first) return next;
  const bothFolders = first.after?.kind === "folder" && next.before?.kind === "folder";
  if (!bothFolders && !isSame(first.after, next.before)) return { ...next, earlier: first.earlier ?? first };
  return { ...first, after: next.after, by: next.by || first.by };
}

const byPath = (a: Change, b: Change): number => (a.path === "." || (b.path !== "." && a.path < b.path) ? -1 : 1);
