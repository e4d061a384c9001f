// Takes paths from one side of a turn's changes to the other, and never over anything that changed since.

import { chmodSync, mkdirSync, readdirSync, rmdirSync, symlinkSync, unlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { messageOf } from "../../base/errors.js";
import { fileError } from "../../files/files.js";
import { withPinnedPath } from "../../files/pinned-path.js";
import type { Places } from "../../files/places.js";
import { backupFolder } from "../../files/places.js";
import { writeFileSafely } from "../../files/safe-write.js";
import { shownPath } from "./receipt.js";
import { bytesAt, entryFor, IN_REPOSITORY, statsAt } from "./scan.js";
import { hashIn, hashOf, readContent } from "./store.js";
import { childPath, type Difference, type Entry } from "./tree.js";

interface Plan {
  /** Each path is as `after` has it, and goes to `before`. Folders come ahead of what is in them. */
  steps: Difference[];
  /** A line for each path that stays as it is, with the reason. */
  left: string[];
}

export function planRestore(places: Places, changes: Difference[]): Plan {
  const planned = new Map<string, Difference>();
  const left: string[] = [];
  const leave = (change: Difference, verb: string, reason: string): void => {
    left.push(`${verb} ${shownPath(places, change)}: ${reason}`);
    planned.delete(change.path);
  };
  for (const change of changes) {
    const { before, after } = change;
    const path = resolve(places.cwd, change.path);
    try {
      const skipped = change.path.split("/").includes(".git") ? IN_REPOSITORY : (before?.skipped ?? after?.skipped);
      if (skipped) throw new Error(skipped);
      if (isAt(path, before)) continue;
      // A change of kind takes two moves, and an earlier try may have stopped between them.
      const isCleared = before && before.kind !== after?.kind && isAt(path, undefined);
      if (!isCleared && !isAt(path, after)) leave(change, "keep", "you changed it afterwards");
      else if (isCutOff(path) && !planned.has(dirname(change.path))) throw new Error("its folder has been replaced");
      else {
        if (before?.content && before.kind !== "folder") readContent(places, before.content);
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
  return { steps: [...planned.values()], left };
}

const removesFolder = ({ before, after }: Difference): boolean => after?.kind === "folder" && before?.kind !== "folder";

/** Whether a link or a file stands where one of its folders belongs. What lies behind a link is somewhere else. */
function isCutOff(path: string): boolean {
  const folder = dirname(path);
  return folder !== path && (isCutOff(folder) || statsAt(folder)?.isDirectory() === false);
}

function isAt(path: string, entry: Entry | undefined): boolean {
  const stats = isCutOff(path) ? undefined : statsAt(path);
  if (!stats || !entry) return !stats && !entry;
  const { kind, mode, size } = entryFor(stats);
  if (kind !== entry.kind || mode !== entry.mode) return false;
  return kind === "folder" || (size === entry.size && hashOf(bytesAt(path, stats)) === hashIn(entry.content ?? ""));
}

/** Gives a line for each path that failed. If it is cut short, running it again finishes the work. */
export async function restore(places: Places, steps: Difference[]): Promise<string[]> {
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
  return [...failures.values()];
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

async function create(places: Places, path: string, { kind, mode, content = "" }: Entry): Promise<void> {
  if (kind === "file") {
    await writeFileSafely(path, readContent(places, content), { backupDir: backupFolder(places), mode });
  } else {
    withPinnedPath(path, true, (pinned) =>
      kind === "link" ? symlinkSync(readContent(places, content), pinned) : mkdirSync(pinned, { recursive: true }),
    );
  }
}
