// Decides what an undo does to each path that the turns changed, and what it leaves.
import { basename, dirname, resolve } from "node:path";
import type { Agent } from "../../agent/agent.js";
import { attempt } from "../../base/errors.js";
import type { Places } from "../../files/places.js";
import type { LogRecord } from "../../session/records.js";
import { findLoss, mayHoldLost } from "./losses.js";
import { stepsOf, undoRecords } from "./removed.js";
import { entryAt, pathBeside, planRestore } from "./restore.js";
import { type Difference, differences, type SnapshotEntry } from "./tree.js";
import { byPath, checkpointsIn, type FileChange, type TurnChanges } from "./turns.js";
import { countIgnored, firstOf, shownPath, splitIgnored } from "./wording.js";

export interface UndoPlan {
  steps: FileChange[];
  /** For a file that is restored although it may hold lost data, the path at which its present version stays. */
  copies: Map<string, string>;
  /** What stays, and why. */
  remarks: string[];
}

export function planUndo(
  { workspace: { places }, session }: Agent,
  found: TurnChanges,
  unwatched: Difference[],
): UndoPlan {
  const all = withStoredBytes(places, withDroppedFolders(places, found), session.records);
  const repositories = repositoriesToKeep(all);
  const changes = all.filter(({ path }) => !isUnder(path, repositories));
  const remarks = [...repositories].map(
    ([path, reason]) => `keep ${shownPath(places, { path: `${path}/` })}: ${reason}`,
  );
  const copies = new Map<string, string>();
  let plan = planRestore(places, changes);

  const unrestored = [
    ...[...plan.left.keys()].filter(({ command }) => command),
    ...all.filter(({ path }) => isUnder(path, repositories)),
    ...all.flatMap(({ earlier }) => earlier ?? []),
    ...found.notOurs,
  ];
  const loss = findLoss(places, { ...found, changes: [...found.changes, ...all] }, unrestored, unwatched);
  if (loss) {
    const atRisk = plan.steps.filter((step) => step.command && mayHoldLost(places, step, loss));
    const kept = new Set(atRisk.filter(({ before }) => !before));
    if (kept.size > 0) remarks.unshift(`keep ${listOf(places, [...kept])}: ${loss.reason}`);
    plan = planRestore(
      places,
      changes.filter((change) => !kept.has(change)),
    );
    const planned = new Set(plan.steps);
    const taken = new Set(plan.steps.map(({ path }) => path));
    for (const step of atRisk.filter((step) => planned.has(step))) {
      const copy = pathBeside(places.cwd, step.path, taken);
      copies.set(step.path, copy);
      remarks.push(
        `keep the present ${shownPath(places, step)} as ${shownPath(places, { path: copy })}: ${loss.reason}`,
      );
    }
  }
  // A folder that stays only for the sake of a path in it needs no line of its own.
  const stepPaths = new Set(plan.steps.map(({ path }) => path));
  const explained = new Set(
    [...all.filter(({ path }) => !stepPaths.has(path)), ...found.notOurs].map(({ path }) => dirname(path)),
  );
  for (const [change, line] of plan.left) if (change.before || !explained.has(change.path)) remarks.push(line);
  return { steps: plan.steps, copies, remarks };
}

/** Names a new folder in the place of all that is in it. */
function listOf(places: Places, changes: FileChange[]): string {
  const paths = new Set(changes.map(({ path }) => path));
  const { work, ignored } = splitIgnored(
    places,
    changes.filter(({ path }) => !paths.has(dirname(path))),
  );
  const names = firstOf(work.map((change) => shownPath(places, change)));
  return [...names, ...countIgnored([...ignored.values()].flat())].join(", ");
}

function isUnder(path: string, folders: Map<string, string>): boolean {
  return folders.has(path) || (dirname(path) !== path && isUnder(dirname(path), folders));
}

/** Undo never touches a `.git`, so a nested repository that was cloned or moved stays whole. Gives each with a reason. */
function repositoriesToKeep(changes: FileChange[]): Map<string, string> {
  const roots = new Set(changes.filter(({ path }) => basename(path) === ".git").map(({ path }) => dirname(path)));
  const folders = changes.filter(({ path }) => roots.has(path));
  const kept = new Map<string, string>();
  for (const { path, before, after } of folders) {
    if (before || !after) continue;
    kept.set(path, "it is a repository, and its files stay with their .git");
    const origin = folders.find(
      (old) => !old.after && old.before?.inode === after.inode && old.before.mtime === after.mtime,
    );
    if (origin) kept.set(origin.path, "it was moved with its .git, so it is not made again; move it back yourself");
  }
  return kept;
}

/** No later snapshot shows what became of the files in a dropped folder, so they are compared with the disk. */
function withDroppedFolders(places: Places, { changes, dropped, checkpoints }: TurnChanges): FileChange[] {
  const all = new Map(changes.map((change) => [change.path, change]));
  const endedAt = (checkpoints.at(-1)?.time ?? 0) + 1;
  for (const folder of dropped) {
    for (const { path, before } of attempt(() => [...differences(places, { ...folder, after: undefined })]) ?? []) {
      const now = attempt(() => entryAt(resolve(places.cwd, path)));
      const isUntouched = before?.kind === "folder" ? now?.kind === "folder" : now?.ctime === before?.ctime;
      const change = all.get(path) ?? { path, before, command: folder.command };
      if (path === folder.path && isUntouched && change.before?.content) all.delete(path);
      if (isUntouched) continue;
      // What changed after the turn is the user's, and the plan keeps whatever is not as `after` has it.
      all.set(path, { ...change, after: now && now.ctime > endedAt ? before : now });
    }
  }
  return [...all.values()].sort(byPath);
}

/** A file that was too large for a command's snapshot is in the store if a file tool or an undo has handled it. */
function withStoredBytes(places: Places, changes: FileChange[], records: readonly LogRecord[]): FileChange[] {
  const isLacking = (entry?: SnapshotEntry): entry is SnapshotEntry => entry?.kind === "file" && !entry.content;
  if (!changes.some(({ before, after }) => isLacking(before) || isLacking(after))) return changes;
  const named = checkpointsIn(records).flatMap(({ snapshot }) => snapshot.map(([, entry]) => entry));
  const removed = undoRecords(records).flatMap((record) => attempt(() => stepsOf(places, record)) ?? []);
  const versionOf = ({ inode, size, mtime, ctime }: SnapshotEntry): string => [inode, size, mtime, ctime].join();
  const stored = new Map<string, SnapshotEntry>();
  for (const entry of [...named, ...removed.map(({ after }) => after)])
    if (entry?.content) stored.set(versionOf(entry), entry);
  const filled = (entry?: SnapshotEntry): SnapshotEntry | undefined =>
    (isLacking(entry) && stored.get(versionOf(entry))) || entry;
  return changes.map((change) => ({ ...change, before: filled(change.before), after: filled(change.after) }));
}
