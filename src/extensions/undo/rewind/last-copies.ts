// A command can move, split or pack what no snapshot holds: `gzip dump.sql`, `tar cf data.tar data && rm -r data`.
// That happens only where the user has let commands write, and what the commands then wrote may be the only copy.
import { lstatSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { attempt } from "../../../base/errors.js";
import type { Places } from "../../../files/places.js";
import type { Changes, FileChange } from "../changes/changes.js";
import { REWIND } from "../changes/history.js";
import { shownPath } from "../changes/wording.js";
import { ignoredRoots, isGeneratedName, isRegenerated } from "../snapshots/ignored.js";
import { SCAN_LIMITS } from "../snapshots/scan.js";
import { childPath, type Difference, listingOf, type SkipCode, type SnapshotEntry } from "../snapshots/tree.js";

/** File times come from a coarser clock than the session's. */
const CLOCK_SLACK_MS = 20;
const NO_DATA: (SkipCode | undefined)[] = [undefined, "generated", "special"];

/**
 * Why what commands wrote may be the only copy of something, or undefined if the store has all that they changed.
 * `openFolders` are those that commands may write to and that no snapshot covers.
 */
export function findLoss(places: Places, changes: Changes, openFolders: string[]): string | undefined {
  const { checkpoints, problems, histories } = changes;
  const firstCommand = checkpoints.find(({ watching }) => watching.some(([, tool]) => tool && tool !== REWIND));
  if (!firstCommand) return undefined;
  if (problems.length > 0) return "it may hold the only copy of something that no snapshot saw";

  const unheld = firstCommand.snapshot.flatMap(([path, entry]) => (entry ? unheldFolders(places, path, entry) : []));
  const since = firstCommand.time - CLOCK_SLACK_MS;
  const lost: Difference | undefined =
    [...histories.values()].flat().find(({ before, after }) => before && [before, after].some(isUnheld)) ??
    [...unheld, ...openFolders.map((path) => ({ path: `${path}/` }))].find(({ path }) =>
      hasChangedSince(resolve(places.cwd, path), since),
    );
  if (lost) return `it may hold the only copy of data from ${shownPath(places, lost)}`;
  // A file tool may have made the file earlier in the turn, so its age is measured from the first call of any kind.
  const moved = findMovedIn(places, changes, (checkpoints[0] ?? firstCommand).time - CLOCK_SLACK_MS);
  return moved && `${shownPath(places, moved)} was moved here from a place that has no snapshot`;
}

const isUnheld = (entry?: SnapshotEntry): boolean => !NO_DATA.includes(entry?.skipped) && !entry?.earlier;

function unheldFolders(places: Places, path: string, entry: SnapshotEntry): Difference[] {
  if (entry.kind !== "folder" || entry.repository || path.endsWith(".git")) return [];
  if (entry.skipped) return isUnheld(entry) ? [{ path, before: entry }] : [];
  const listing = attempt(() => listingOf(places, entry)) ?? [];
  return [...listing].flatMap(([name, child]) => unheldFolders(places, childPath(path, name), child));
}

/** Removing a file, or changing one, moves a ctime that nothing can set back. So no snapshot is needed to see it. */
function hasChangedSince(folder: string, since: number): boolean {
  const paths = [folder];
  for (const path of paths) {
    const stats = attempt(() => lstatSync(path));
    if (paths.length > SCAN_LIMITS.entries || (stats && stats.ctimeMs >= since)) return true;
    const names = (stats?.isDirectory() && attempt(() => readdirSync(path))) || [];
    for (const name of names) if (name !== ".git" && !isGeneratedName(name)) paths.push(join(path, name));
  }
  return false;
}

/** A file that is older than the turn, has no other name, and was in no snapshot under any. */
function findMovedIn(places: Places, { all, net }: Changes, since: number): FileChange | undefined {
  const known = new Set(all.map(({ before }) => before?.inode));
  const ignoredRootOf = ignoredRoots(places);
  return net.find(({ path, command, after }) => {
    if (!command || after?.kind !== "file" || after.links || known.has(after.inode)) return false;
    const root = ignoredRootOf(path, false);
    if (root && isRegenerated(resolve(places.cwd, root))) return false;
    const stats = attempt(() => lstatSync(resolve(places.cwd, path)));
    return stats?.ino === after.inode && stats.birthtimeMs > 0 && stats.birthtimeMs < since;
  });
}
