// Works out what each turn changed from the marks that the recorder left in the session.
import * as z from "zod";
import type { Services } from "../../agent/services.js";
import type { LogRecord } from "../../session/records.js";
import { messageOf } from "../../workspace/errors.js";
import { storeFolder } from "./store.js";
import { type Difference, differences, type Entry, entrySchema, isSame } from "./tree.js";

export const MARK = "checkpoint";

/** Recorded whenever a call that can change files starts or ends. */
export const markSchema = z.object({
  snapshot: z.record(z.string(), entrySchema.nullable()),
  /** The paths that running calls may change until the next mark, each with the tool's name, or "" for a file tool. */
  watching: z.array(z.tuple([z.string(), z.string()])),
  /** When the calls ended. What changed later, before the snapshot reached it, is the user's doing. */
  endedAt: z.number().optional(),
  /** The pack whose time shows how long this process lived. */
  pack: z
    .string()
    .regex(/^\d+\/\w+$/)
    .optional(),
  commit: z.string().optional(),
  /** Why some changes go unseen. */
  problem: z.string().optional(),
});
export type Mark = z.infer<typeof markSchema>;

export interface Change extends Difference {
  by: string;
  /** When the last call that changed it began. */
  since: number;
  /** The user saved it between two calls, and `before` is that version. */
  savedMeanwhile?: boolean;
}

export interface Changes {
  /** Each folder comes ahead of what is in it. */
  changes: Change[];
  /** Paths that changed just after the calls had ended, or after the process was killed. */
  late: string[];
  /** The work dir as the last command left it. */
  tree?: Entry;
  /** Set when HEAD moved. */
  oldCommit?: string;
  problems: string[];
}

/** The records of each turn, its prompt first. */
export function turnsOf(chain: readonly LogRecord[]): LogRecord[][] {
  const turns: LogRecord[][] = [];
  for (const record of chain) {
    if (record.type === "user" && record.kind === "prompt") turns.push([]);
    turns.at(-1)?.push(record);
  }
  return turns;
}

export const lastTurn = ({ session }: Services): LogRecord[] => turnsOf(session.chain()).at(-1) ?? [];

export function recorded<T>(
  records: readonly LogRecord[],
  name: string,
  schema: z.ZodType<T>,
): (T & { time: number })[] {
  return records.flatMap((record) => {
    const data = record.type === "extension" && record.name === name ? schema.safeParse(record.data).data : undefined;
    return data ? [{ ...data, time: record.time }] : [];
  });
}

export function changesIn({ places }: Services, records: readonly LogRecord[]): Changes {
  const marks = recorded(records, MARK, markSchema);
  const problems = new Set(marks.flatMap(({ problem }) => problem ?? []));
  const merged = new Map<string, Change>();
  const late = new Set<string>();
  for (const [index, end] of marks.entries()) {
    const start = marks[index - 1];
    if (!start) continue;
    try {
      for (const change of between(storeFolder(places.projectData), start, end)) {
        // A time in the future only shows that the file system has another clock.
        const changedAt = change.after?.ctime ?? 0;
        if (changedAt > (end.endedAt ?? end.time) + 1 && changedAt <= end.time + 1) late.add(change.path);
        else merged.set(change.path, merge(merged.get(change.path), change));
      }
    } catch (error) {
      problems.add(messageOf(error));
    }
  }
  const commits = marks.flatMap(({ commit }) => commit ?? []);
  return {
    changes: [...merged.values()].filter(({ before, after }) => !isSame(before, after)).sort(byPath),
    late: [...late].filter((path) => !merged.has(path)),
    tree: marks.findLast(({ snapshot }) => snapshot["."])?.snapshot["."] ?? undefined,
    oldCommit: commits[0] === commits.at(-1) ? undefined : commits[0]?.slice(0, 12),
    problems: [...problems],
  };
}

function between(store: string, start: Mark & { time: number }, end: Mark): Change[] {
  const found = new Map<string, Change>();
  for (const [path, by] of start.watching) {
    if (!Object.hasOwn(start.snapshot, path) || !Object.hasOwn(end.snapshot, path)) continue;
    const pair = { path, before: start.snapshot[path] ?? undefined, after: end.snapshot[path] ?? undefined };
    for (const difference of differences(store, pair)) {
      if (!found.has(difference.path)) found.set(difference.path, { ...difference, by, since: start.time });
    }
  }
  return [...found.values()];
}

function merge(earlier: Change | undefined, later: Change): Change {
  if (!earlier) return later;
  if (!isSame(earlier.after, later.before) && later.before?.kind !== "folder")
    return { ...later, savedMeanwhile: true };
  return { ...earlier, after: later.after, since: later.since, by: later.by || earlier.by };
}

const byPath = (a: Change, b: Change): number => (a.path === "." || (b.path !== "." && a.path < b.path) ? -1 : 1);
