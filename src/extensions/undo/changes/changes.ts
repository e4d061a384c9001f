// Works out what the agent changed from the checkpoints in the session. What differs between the two sides of a call is
// the agent's doing; what differs between calls is the user's.
import { basename } from "node:path";
import { messageOf } from "../../../base/errors.js";
import type { Places } from "../../../files/places.js";
import type { LogRecord } from "../../../session/records.js";
import { byPath, childPairs, type Difference, differences, isRepository, isSame } from "../snapshots/tree.js";
import { checkpointsIn, type LoggedCheckpoint } from "./history.js";

export interface FileChange extends Difference {
  /** The tool whose command made it, or "" for a file tool. */
  command: string;
  /** The checkpoint that has `before`. */
  start: LoggedCheckpoint;
  /** The path of the git folder that it is, or lies in. */
  repository?: string;
}

export interface Changes {
  /** Oldest first. A git folder is here as a whole, and also file by file, but for its objects. */
  all: FileChange[];
  /** For each path, its changes, joined where the user did nothing between two. Paths that ended as they began are absent. */
  histories: Map<string, FileChange[]>;
  /** Each history as one change, without git's own files. A folder comes ahead of what is in it. */
  net: FileChange[];
  /** Changes that a snapshot saw and that are not this agent's. */
  notOurs: (FileChange & { reason: string })[];
  checkpoints: LoggedCheckpoint[];
  problems: string[];
}

export function changesIn(places: Places, records: readonly LogRecord[]): Changes {
  const checkpoints = checkpointsIn(records);
  const problems = new Set(checkpoints.flatMap(({ problem }) => problem ?? []));
  const all: FileChange[] = [];
  const notOurs = new Map<string, FileChange & { reason: string }>();
  for (const [index, start] of checkpoints.entries()) {
    const end = checkpoints[index + 1];
    if (!end) break;
    try {
      for (const [change, ...inner] of changesBetween(places, start, end)) {
        const reason = whyNotOurs(change, inner, end);
        if (reason) notOurs.set(change.path, { ...change, reason });
        else for (const each of [change, ...inner]) all.push(each);
      }
    } catch (error) {
      problems.add(messageOf(error));
    }
  }
  return summarise(all, { notOurs: [...notOurs.values()], checkpoints, problems: [...problems] });
}

/** Only the changes to some paths. */
export function filterChanges(changes: Changes, isWanted: (change: FileChange) => boolean): Changes {
  return summarise(changes.all.filter(isWanted), { ...changes, notOurs: changes.notOurs.filter(isWanted) });
}

function summarise(all: FileChange[], rest: Pick<Changes, "notOurs" | "checkpoints" | "problems">): Changes {
  const histories = new Map<string, FileChange[]>();
  const net: FileChange[] = [];
  for (const [path, changes] of groupBy(all, (change) => change.path)) {
    const history = joinChanges(changes, (a, b) => isSame(a, b));
    const [first, last] = [history[0], history.at(-1)];
    if (!first || !last) continue;
    histories.set(path, history);
    const command = changes.findLast((change) => change.command)?.command ?? "";
    if (!first.repository && !isSame(first.before, last.after)) net.push({ ...first, after: last.after, command });
  }
  const notOurs = rest.notOurs.filter(({ path }) => !histories.has(path));
  return { ...rest, all, histories, net: net.sort(byPath), notOurs };
}

/** Joins each change to the one before it if it starts where that ended, and drops those that cancel out. */
export function joinChanges<Value, Change extends { before?: Value; after?: Value }>(
  changes: (Change & { before?: Value; after?: Value })[],
  isEqual: (a: Value | undefined, b: Value | undefined) => boolean,
): Change[] {
  const joined: Change[] = [];
  for (const change of changes.filter(({ before, after }) => !isEqual(before, after))) {
    const last = joined.at(-1);
    if (!last || !isEqual(last.after, change.before)) joined.push(change);
    else if (isEqual(last.before, change.after)) joined.pop();
    else joined[joined.length - 1] = { ...last, after: change.after };
  }
  return joined;
}

export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/** Each change, followed for a git folder by the changes in it. */
function changesBetween(
  places: Places,
  start: LoggedCheckpoint,
  end: LoggedCheckpoint,
): Iterable<[FileChange, ...FileChange[]]> {
  const found = new Map<string, [FileChange, ...FileChange[]]>();
  const older = new Map(start.snapshot);
  const newer = new Map(end.snapshot);
  for (const [path, command] of start.watching) {
    if (!older.has(path) || !newer.has(path)) continue;
    const pair = { path, before: older.get(path) ?? undefined, after: newer.get(path) ?? undefined };
    for (const difference of differences(places, pair, isRepository)) {
      if (!found.has(difference.path)) found.set(difference.path, expand(places, { ...difference, command, start }));
    }
  }
  return found.values();
}

function expand(places: Places, change: FileChange): [FileChange, ...FileChange[]] {
  if (!isRepository(change)) return [change];
  const own = { ...change, repository: change.path };
  const inner = childPairs(places, change)
    .filter(({ path }) => basename(path) !== "objects")
    .flatMap((child) => [...differences(places, child, isRepository)])
    .flatMap((difference) => expand(places, { ...own, ...difference }));
  return [own, ...inner];
}

function whyNotOurs(change: FileChange, inner: FileChange[], end: LoggedCheckpoint): string | undefined {
  if (change.command && end.writtenByOthers?.includes(change.path)) return "another minicoder wrote it";
  // An editor's `git status` rewrites the index at any moment, so only the refs show whose change it is.
  const isRef = ({ path, after }: FileChange): boolean => after?.kind === "file" && /\/(refs\/|HEAD$)/.test(path);
  const witnesses = change.repository ? inner.filter(isRef) : [change];
  const isAfterCalls = ({ after }: FileChange): boolean => {
    const changedAt = after?.ctime ?? 0;
    // A time in the future only shows that the file system has another clock.
    return changedAt > (end.endedAt ?? end.time) + 1 && changedAt <= end.time + 1;
  };
  return witnesses.some(isAfterCalls) ? "it changed while no command ran" : undefined;
}
