// Takes paths from one side of a turn's changes to the other, and never over anything that changed since.

import { accessSync, chmodSync, constants, mkdirSync, readdirSync, rmdirSync, symlinkSync, unlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { attempt, messageOf, UserError } from "../../base/errors.js";
import { fileError, MIB } from "../../files/files.js";
import { withPinnedPath } from "../../files/pinned-path.js";
import { backupFolder, type Places } from "../../files/places.js";
import { writeFileSafely } from "../../files/safe-write.js";
import { bytesAt, entryFor, IN_REPOSITORY, statsAt } from "./scan.js";
import { hashIn, hashOf, readContent } from "./store.js";
import { childPath, type Difference, isSame, type SnapshotEntry } from "./tree.js";
import { firstOf, shownPath } from "./wording.js";

/** Undo stores a file before it removes or overwrites it, so a larger one stays. */
const MAX_REMOVED_BYTES = 256 * MIB;

export interface RestorePlan<Step extends Difference> {
  /** Each path is as `after` has it, and goes to `before`. Folders come ahead of what is in them. */
  steps: Step[];
  /** Each path that stays as it is, with a line that gives the reason. */
  left: Map<Step, string>;
}

export function planRestore<Step extends Difference>(places: Places, changes: Step[]): RestorePlan<Step> {
  const planned = new Map<string, Step>();
  const left = new Map<Step, string>();
  const leave = (change: Step, verb: string, reason: string): void => {
    left.set(change, `${verb} ${shownPath(places, change)}: ${reason}`);
    planned.delete(change.path);
  };
  const respelled = respelledPaths(places, changes);
  for (const change of changes) {
    const { before, after } = change;
    const path = resolve(places.cwd, change.path);
    const isNow = (entry?: SnapshotEntry): boolean => (respelled.has(change.path) ? !entry : isAt(path, entry));
    try {
      requireRestorable(change);
      if (isNow(before)) continue;
      // A change of kind takes two moves, and an earlier try may have stopped between them.
      const isCleared = before && before.kind !== after?.kind && isNow(undefined);
      if (!isCleared && !isNow(after)) leave(change, "keep", "you changed it afterwards");
      else if (isCutOff(path) && !planned.has(dirname(change.path))) throw new Error("its folder has been replaced");
      else {
        if (before?.content && before.kind !== "folder") readContent(places, before.content);
        if (after?.skipped && !isCleared) accessSync(path, constants.R_OK);
        planned.set(change.path, isCleared ? { ...change, after: undefined } : change);
      }
    } catch (error) {
      leave(change, before ? "cannot restore" : "cannot remove", messageOf(error));
    }
  }
  // Deepest first, since a folder can go only if everything in it does.
  for (const folder of [...planned.values()].filter(removesFolder).reverse()) {
    const names = readdirSync(resolve(places.cwd, folder.path));
    const steps = names.map((name) => planned.get(childPath(folder.path, name)));
    if (steps.some((step) => !step || step.before)) leave(folder, "keep", "it holds other files");
  }
  for (const [path, spelling] of respelled) {
    const step = planned.get(path);
    if (step && !planned.has(spelling)) leave(step, "cannot restore", `${JSON.stringify(spelling)} is in its place`);
  }
  return { steps: [...planned.values()], left };
}

function requireRestorable({ path, before, after }: Difference): void {
  if (path.split("/").includes(".git")) throw new Error(IN_REPOSITORY);
  if (before?.skipped) throw new Error(before.skipped);
  if (after?.skipped && after.kind !== "file") throw new Error(after.skipped);
  if (after?.kind === "file" && after.size > MAX_REMOVED_BYTES) {
    throw new Error(`it is too large to store first (over ${MAX_REMOVED_BYTES / MIB} MiB)`);
  }
}

/**
 * On a disk that ignores case, `button.tsx` still seems to be there after a rename to `Button.tsx`. This gives each
 * changed path that only seems to be there, with the changed path that is.
 */
function respelledPaths({ cwd }: Places, changes: Difference[]): Map<string, string> {
  const folded = (path: string): string => path.normalize().toLowerCase();
  const isListed = (path: string): boolean =>
    path === dirname(path) ||
    (readdirSync(resolve(cwd, dirname(path))).includes(basename(path)) && isListed(dirname(path)));
  const spellings = new Map<string, string[]>();
  for (const { path } of changes) spellings.set(folded(path), [...(spellings.get(folded(path)) ?? []), path]);
  const respelled = new Map<string, string>();
  for (const paths of [...spellings.values()].filter(({ length }) => length > 1)) {
    const found = paths.filter((path) => attempt(() => statsAt(resolve(cwd, path))));
    const listed = found.filter((path) => attempt(() => isListed(path)));
    for (const path of found) if (listed[0] && !listed.includes(path)) respelled.set(path, listed[0]);
  }
  return respelled;
}

/**
 * A free path for a second version of a file: beside it, or in the work dir if its folder has been replaced. `taken` has
 * the paths that are still to be written, and gets this one too.
 */
export function pathBeside(cwd: string, path: string, taken: Set<string>, number = 1): string {
  const folder = isCutOff(resolve(cwd, path)) ? "." : dirname(path);
  const beside = join(folder, `${basename(path).slice(0, 80)}.undone${number > 1 ? `-${number}` : ""}`.toWellFormed());
  if (taken.has(beside) || statsAt(resolve(cwd, beside))) return pathBeside(cwd, path, taken, number + 1);
  taken.add(beside);
  return beside;
}

const removesFolder = ({ before, after }: Difference): boolean => after?.kind === "folder" && before?.kind !== "folder";

/** Whether a link or a file stands where one of its folders belongs. What lies behind a link is somewhere else. */
function isCutOff(path: string): boolean {
  const folder = dirname(path);
  return folder !== path && (isCutOff(folder) || statsAt(folder)?.isDirectory() === false);
}

/** What is at the path now, without its content. */
export function entryAt(path: string): SnapshotEntry | undefined {
  const stats = isCutOff(path) ? undefined : statsAt(path);
  return stats && entryFor(stats);
}

function isAt(path: string, entry: SnapshotEntry | undefined): boolean {
  const stats = isCutOff(path) ? undefined : statsAt(path);
  if (!stats || !entry) return !stats && !entry;
  const now = entryFor(stats);
  if (now.kind !== entry.kind || now.mode !== entry.mode) return false;
  if (now.kind === "folder") return true;
  if (!entry.content) return isSame(now, entry);
  return now.size === entry.size && hashOf(bytesAt(path, stats)) === hashIn(entry.content);
}

/** It throws if a path fails, and `command` can then be run again to finish the work. */
export async function restore(places: Places, steps: Difference[], command: string): Promise<void> {
  const failures = new Map<Difference, string>();
  async function each(order: Difference[], act: (path: string, step: Difference) => unknown): Promise<void> {
    for (const step of order.filter((step) => !failures.has(step))) {
      try {
        await act(resolve(places.cwd, step.path), step);
      } catch (error) {
        failures.set(step, messageOf(fileError(error, "restore", shownPath(places, step))));
      }
    }
  }
  const deepestFirst = steps.toReversed();
  await each(steps, (path, { after }) => after?.kind === "folder" && setMode(path, after.mode | 0o700));
  await each(deepestFirst, (path, step) => step.after && withPinnedPath(path, false, (pinned) => clear(pinned, step)));
  await each(steps, (path, { before }) => before && create(places, path, before));
  await each(deepestFirst, (path, { before }) => before?.kind === "folder" && setMode(path, before.mode));
  const advice = `The other files are done and the conversation is unchanged. Fix the cause and run ${command} again.`;
  if (failures.size > 0) throw new UserError([...firstOf([...failures.values()]), advice].join("\n"));
}

/** Through a descriptor, since a background job could have swapped the folder for a link. */
function setMode(folder: string, mode: number): void {
  withPinnedPath(join(folder, "any"), false, (pinned) => chmodSync(dirname(pinned), mode));
}

/** Removes what is there, unless it can be written over. */
function clear(path: string, step: Difference): void {
  const { before, after } = step;
  if (removesFolder(step)) rmdirSync(path);
  if (after?.kind === "folder") return;
  const stats = statsAt(path);
  // Writing through a hard link that was made since would change the other name's file too.
  const isNewLink = stats && stats.nlink > 1 && (stats.ino !== before?.inode || stats.nlink > (before.links ?? 1));
  if (!stats?.isFile() || before?.kind !== "file" || isNewLink) unlinkSync(path);
  else if (stats.nlink > 1) chmodSync(path, stats.mode | 0o200);
}

async function create(places: Places, path: string, { kind, mode, content = "" }: SnapshotEntry): Promise<void> {
  if (kind === "file") {
    await writeFileSafely(path, readContent(places, content), { backupDir: backupFolder(places), mode });
  } else {
    withPinnedPath(path, true, (pinned) =>
      kind === "link" ? symlinkSync(readContent(places, content), pinned) : mkdirSync(pinned, { recursive: true }),
    );
  }
}
