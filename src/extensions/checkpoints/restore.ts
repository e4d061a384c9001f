// Takes paths from one side of a turn's changes to the other, and never over anything that changed since.
import { chmodSync, mkdirSync, readdirSync, rmdirSync, type Stats, symlinkSync, unlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { messageOf, ToolError } from "../../workspace/errors.js";
import { realPath } from "../../workspace/paths.js";
import type { Places } from "../../workspace/places.js";
import { writeFileSafely } from "../../workspace/safe-write.js";
import { shownPath } from "./receipt.js";
import { bytesAt, entryFor, statsAt } from "./scan.js";
import { hashIn, hashOf, readContent, storeFolder } from "./store.js";
import { childPath, type Difference, type Entry } from "./tree.js";

export interface Plan {
  /** Each path is as `after` has it, and goes to `before`. Folders come ahead of what is in them. */
  steps: Difference[];
  /** A line for each path that stays as it is, with the reason. */
  left: string[];
}

export function planRestore(places: Places, changes: Difference[]): Plan {
  const steps: Difference[] = [];
  const left: string[] = [];
  const leaving = new Set<string>();
  // Deepest first, since a folder can go only if everything in it does.
  for (const change of changes.toReversed()) {
    const { before, after } = change;
    const path = resolve(places.cwd, change.path);
    const name = shownPath(places, change);
    try {
      const skipped = before?.skipped ?? after?.skipped;
      if (skipped) throw new Error(skipped);
      if (isAt(path, before)) continue;
      if (!isAt(path, after)) left.push(`keep ${name}: you changed it afterwards`);
      else if (
        removesFolder(change) &&
        !readdirSync(path).every((inner) => leaving.has(childPath(change.path, inner)))
      ) {
        left.push(`keep ${name}: it holds other files`);
      } else {
        if (before?.content && before.kind !== "folder") readContent(storeFolder(places.projectData), before.content);
        steps.push(change);
        if (!before) leaving.add(change.path);
      }
    } catch (error) {
      left.push(`cannot ${before ? "restore" : "remove"} ${name}: ${messageOf(error)}`);
    }
  }
  return { steps: steps.reverse(), left: left.reverse() };
}

const removesFolder = ({ before, after }: Difference): boolean => after?.kind === "folder" && before?.kind !== "folder";

/** A path behind a link is somewhere else, so it counts as missing and is never written. */
const isDirect = (path: string): boolean => realPath(dirname(path)) === dirname(path);

function isAt(path: string, entry: Entry | undefined): boolean {
  const stats = directStats(path);
  if (!stats || !entry) return !stats && !entry;
  const { kind, mode, size } = entryFor(stats);
  if (kind !== entry.kind || mode !== entry.mode) return false;
  return kind === "folder" || (size === entry.size && hashOf(bytesAt(path, stats)) === hashIn(entry.content ?? ""));
}

function directStats(path: string): Stats | undefined {
  try {
    return isDirect(path) ? statsAt(path) : undefined;
  } catch (error) {
    if (error instanceof ToolError) return undefined; // A loop of links.
    throw error;
  }
}

/** Gives a line for each path that failed. If it is cut short, running it again finishes the work. */
export async function restore(places: Places, steps: Difference[]): Promise<string[]> {
  const failures = new Map<Difference, string>();
  async function each(order: Difference[], act: (path: string, step: Difference) => unknown): Promise<void> {
    for (const step of order.filter((step) => !failures.has(step))) {
      try {
        await act(resolve(places.cwd, step.path), step);
      } catch (error) {
        failures.set(step, `could not restore ${shownPath(places, step)}: ${messageOf(error)}`);
      }
    }
  }
  const deepestFirst = steps.toReversed();
  await each(steps, (path, { after }) => after?.kind === "folder" && chmodSync(path, after.mode | 0o700));
  await each(deepestFirst, clear);
  await each(steps, (path, { before }) => before && create(places, path, before));
  await each(deepestFirst, (path, { before }) => before?.kind === "folder" && chmodSync(path, before.mode));
  return [...failures.values()];
}

/** Removes what is there, unless it can be written over. */
function clear(path: string, step: Difference): void {
  const { before, after } = step;
  if (removesFolder(step)) rmdirSync(path);
  if (!after || after.kind === "folder") return;
  const stats = statsAt(path);
  // Writing through a hard link that the turn made would change the other name's file too.
  const isNewLink = stats && stats.nlink > 1 && stats.ino !== before?.inode;
  if (after.kind === "link" || before?.kind !== "file" || isNewLink) unlinkSync(path);
}

async function create({ projectData }: Places, path: string, { kind, mode, content = "" }: Entry): Promise<void> {
  if (!isDirect(path)) throw new Error("a folder above it is now a link");
  mkdirSync(kind === "folder" ? path : dirname(path), { recursive: true });
  if (kind === "folder") return;
  const bytes = readContent(storeFolder(projectData), content);
  if (kind === "link") return symlinkSync(bytes, path);
  const stats = statsAt(path);
  if (stats && !(stats.mode & 0o200)) chmodSync(path, stats.mode | 0o200);
  await writeFileSafely(path, bytes, { backupDir: join(projectData, "backups"), mode });
  chmodSync(path, mode);
}
