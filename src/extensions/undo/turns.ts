// Works out what each turn changed from the checkpoints that the recorder left in the session.
import { existsSync } from "node:fs";
import * as z from "zod";
import { messageOf, UserError } from "../../base/errors.js";
import type { Places } from "../../files/places.js";
import { isPrompt, ofType } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { type Difference, differences, entrySchema, isSame } from "./tree.js";

export const CHECKPOINT = "checkpoint";

/** Recorded whenever a call that can change files starts or ends. */
const checkpointSchema = z.object({
  /** By path, "." being the work dir. Null: nothing is there. */
  snapshot: z.array(z.tuple([z.string(), entrySchema.nullable()])),
  /** The paths that running calls may change until the next checkpoint, each with the tool's name, or "" for a file tool. */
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
  /** The branch that is checked out. */
  branch: z.string().optional(),
  /** What other agents' file tools wrote since the last checkpoint. */
  writtenByOthers: z.array(z.string()).optional(),
  /** Why some changes go unseen. */
  problem: z.string().optional(),
});
export type Checkpoint = z.infer<typeof checkpointSchema>;

export interface FileChange extends Difference {
  /** The tool whose command made it, or "" if only file tools did. */
  command: string;
  /** Set if the user saved it between two calls. `before` is then that version, and this is the first change. */
  earlier?: Difference;
}

export interface TurnChanges {
  /** Each folder comes ahead of what is in it. */
  changes: FileChange[];
  /** Changes that a snapshot saw and that are not this agent's. */
  notOurs: (FileChange & { reason: string })[];
  /** Folders that snapshots held until they became large or ignored, each with its last stored state. */
  dropped: FileChange[];
  /** For each path, the id of the checkpoint before the last call that changed it, also if that changed it back. */
  changedFrom: Map<string, number>;
  checkpoints: LoggedCheckpoint[];
  /** Set when HEAD moved. */
  oldCommit?: string;
  /** HEAD named a commit before, and names none now. */
  headIsGone: boolean;
  problems: string[];
}

type LoggedCheckpoint = Checkpoint & { id: number; time: number };

/** The records from the last prompt on, or from the one `turns` back. */
export function lastTurn(chain: readonly LogRecord[], turns = 1): LogRecord[] {
  const prompt = chain.filter(isPrompt).at(-turns);
  return prompt ? chain.slice(chain.lastIndexOf(prompt)) : [];
}

export function checkpointsIn(records: readonly LogRecord[]): LoggedCheckpoint[] {
  return ofType(records, "extension").flatMap(({ name, data, id, time }) => {
    const checkpoint = name === CHECKPOINT ? checkpointSchema.safeParse(data).data : undefined;
    return checkpoint ? [{ ...checkpoint, id, time }] : [];
  });
}

export function changesIn(places: Places, records: readonly LogRecord[]): TurnChanges {
  const checkpoints = checkpointsIn(records);
  const problems = new Set(checkpoints.flatMap(({ problem }) => problem ?? []));
  const merged = new Map<string, FileChange>();
  const changedFrom = new Map<string, number>();
  const notOurs = new Map<string, FileChange & { reason: string }>();
  const dropped: FileChange[] = [];
  for (const [index, start] of checkpoints.entries()) {
    const end = checkpoints[index + 1];
    if (!end) break;
    try {
      for (const change of between(places, start, end)) {
        const { path, before, after } = change;
        const reason = whyNotOurs(change, end);
        if (reason) {
          notOurs.set(path, { ...change, reason });
          continue;
        }
        merged.set(path, merge(merged.get(path), change));
        changedFrom.set(path, start.id);
        if (before?.kind === "folder" && before.content && after?.kind === "folder" && after.skipped)
          dropped.push(change);
      }
    } catch (error) {
      problems.add(messageOf(error));
    }
  }
  const commits = checkpoints.flatMap(({ commit }) => commit ?? []);
  return {
    changes: [...merged.values()].filter(({ before, after }) => !isSame(before, after)).sort(byPath),
    notOurs: [...notOurs.values()].filter(({ path }) => !merged.has(path)),
    dropped,
    changedFrom,
    checkpoints,
    oldCommit: commits[0] === commits.at(-1) ? undefined : commits[0] || "no commit",
    headIsGone: Boolean(commits[0]) && !commits.at(-1),
    problems: [...problems],
  };
}

/** A turn's paths are relative, so they follow a folder that has moved, but must not be applied to another one. */
export function requireSameFolder({ cwd }: Places, records: readonly LogRecord[]): void {
  const other = ofType(records, "status").find((status) => status.cwd !== cwd && existsSync(status.cwd));
  if (other) throw new UserError(`That turn changed files in ${other.cwd}. Resume this session there, and try again.`);
}

function whyNotOurs({ path, after, command }: FileChange, end: LoggedCheckpoint): string | undefined {
  if (command && end.writtenByOthers?.includes(path)) return "another minicoder wrote it";
  const changedAt = after?.ctime ?? 0;
  const isAfterCalls = changedAt > (end.endedAt ?? end.time) + 1;
  // A time in the future only shows that the file system has another clock.
  return isAfterCalls && changedAt <= end.time + 1 ? "it changed while no command ran" : undefined;
}

function between(places: Places, start: Checkpoint, end: Checkpoint): Iterable<FileChange> {
  const found = new Map<string, FileChange>();
  const older = new Map(start.snapshot);
  const newer = new Map(end.snapshot);
  for (const [path, command] of start.watching) {
    if (!older.has(path) || !newer.has(path)) continue;
    const pair = { path, before: older.get(path) ?? undefined, after: newer.get(path) ?? undefined };
    for (const difference of differences(places, pair)) {
      if (!found.has(difference.path)) found.set(difference.path, { ...difference, command });
    }
  }
  return found.values();
}

function merge(first: FileChange | undefined, next: FileChange): FileChange {
  if (!first) return next;
  const bothFolders = first.after?.kind === "folder" && next.before?.kind === "folder";
  if (!bothFolders && !isSame(first.after, next.before)) return { ...next, earlier: first.earlier ?? first };
  return { ...first, after: next.after, command: next.command || first.command };
}

export function byPath(a: Difference, b: Difference): number {
  if (a.path === "." || b.path === ".") return a.path === "." ? -1 : 1;
  return a.path < b.path ? -1 : 1;
}
