// Undo's second rule. A command can move, split or pack what no snapshot holds: `mv data dataset`, `gzip dump.sql`.
// So once a turn has changed anything that undo cannot restore, what its commands wrote may be the only copy.
import { lstatSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { attempt } from "../../base/errors.js";
import { isInside } from "../../files/paths.js";
import type { Places } from "../../files/places.js";
import { ignoredRoots, isGeneratedName, isRegenerated } from "./ignored.js";
import { bytesAt, IGNORED, IN_REPOSITORY, NOT_REGULAR, SCAN_LIMITS } from "./scan.js";
import { readContent } from "./store.js";
import { childPath, type Difference, listingOf, type SnapshotEntry } from "./tree.js";
import type { FileChange, TurnChanges } from "./turns.js";
import { shownPath } from "./wording.js";

/** File times come from a coarser clock than the session's. */
const CLOCK_SLACK_MS = 20;

export interface Loss {
  /** Why files stay, in words that follow "keep NAME: ". */
  reason: string;
  /** The lines that are lost, where the store can tell. Otherwise they could be any. */
  lines?: Set<string>;
}

/** The folders, and the paths that could not be looked at, in which commands can make changes that no snapshot sees. */
export function unwatchedPaths(places: Places, { checkpoints }: TurnChanges, workRoots: string[]): Difference[] {
  const trees = checkpoints.flatMap(({ snapshot }) => new Map(snapshot).get(".") ?? []);
  const found = new Map<string, Difference>();
  const visited = new Set<string>();
  function visit(path: string, entry: SnapshotEntry): void {
    const isUnwatched = entry.kind !== "file" && entry.skipped && ![IN_REPOSITORY, NOT_REGULAR].includes(entry.skipped);
    if (isUnwatched) found.set(path, { path, before: entry });
    if (entry.kind !== "folder" || visited.has(`${entry.content} ${path}`)) return;
    visited.add(`${entry.content} ${path}`);
    const listing = attempt(() => listingOf(places, entry));
    // With its listing lost, the folder counts as a whole.
    if (!listing) found.set(path, { path, before: entry });
    for (const [name, child] of listing ?? []) visit(childPath(path, name), child);
  }
  for (const tree of [trees[0], trees.at(-1)]) if (tree) visit(".", tree);
  const added = trees.length > 0 ? workRoots.filter((root) => !isInside(places.cwd, root)) : [];
  return [...found.values(), ...added.map((root) => ({ path: `${root}/` }))];
}

/** `unrestored` are the changes that undo leaves as they are. */
export function findLoss(
  places: Places,
  found: TurnChanges,
  unrestored: Difference[],
  unwatched: Difference[],
): Loss | undefined {
  const firstCommand = found.checkpoints.find(({ watching }) => watching.some(([, command]) => command));
  if (!firstCommand) return undefined;
  if (found.problems.length > 0) return { reason: "it may hold the only copy of something that no snapshot saw" };
  const since = firstCommand.time - CLOCK_SLACK_MS;
  const onlyCopyOf = (lost: Difference): string => `it may hold the only copy of data from ${shownPath(places, lost)}`;

  // A folder that became unwatched during the turn held nothing before it that the store lacks.
  const known = new Set(found.changes.filter(({ before }) => !before?.skipped).map(({ path }) => path));
  const lost =
    unrestored.find((change) => lacksContent(places, change)) ??
    unwatched.find((folder) => !known.has(folder.path) && mayHaveLostFiles(places, folder, since));
  if (lost) return { reason: onlyCopyOf(lost) };
  // A file tool may have made the file earlier in the turn, so its age is measured from the first call of any kind.
  const turnStart = (found.checkpoints[0] ?? firstCommand).time - CLOCK_SLACK_MS;
  const moved = movedIn(places, found.changes, turnStart);
  if (moved) return { reason: `${shownPath(places, moved)} was moved here from a place that has no snapshot` };

  const missing = unrestored.map((change) => ({ change, lines: linesGoneFrom(places, change) }));
  const first = missing.find(({ lines }) => lines.length > 0);
  return first && { reason: onlyCopyOf(first.change), lines: new Set(missing.flatMap(({ lines }) => lines)) };
}

/** Whether taking a command's change back could take lost data out of the project. */
export function mayHoldLost(places: Places, { before, after }: Difference, { lines: lost }: Loss): boolean {
  if (!before && !lost) return true;
  if (after?.kind !== "file") return false;
  const lines = storedLines(places, after);
  if (!lines) return true;
  const old = new Set(storedLines(places, before));
  // Binary content may be an archive of any lines.
  return lines.some((line) => !old.has(line) && (!lost || lost.has(line) || line.includes("\0")));
}

function lacksContent(places: Places, { before }: Difference): boolean {
  if (before?.skipped) return before.skipped !== NOT_REGULAR && before.skipped !== IGNORED;
  return before?.kind === "file" && !attempt(() => readContent(places, before.content ?? ""));
}

/** Removing a file, or changing one, moves a ctime that nothing can set back. So no snapshot is needed to see it. */
function mayHaveLostFiles({ cwd }: Places, { path, before }: Difference, since: number): boolean {
  const top = resolve(cwd, path);
  if (before?.generated || before?.kind === "other" || (before && isRegenerated(top))) return false;
  const paths = [top];
  for (const next of paths) {
    const stats = attempt(() => lstatSync(next));
    if (next === top && !stats) return true;
    if (paths.length > SCAN_LIMITS.entries || (stats && stats.ctimeMs >= since)) return true;
    const names = (stats?.isDirectory() && attempt(() => readdirSync(next))) || [];
    for (const name of names) if (name !== ".git" && !isGeneratedName(name)) paths.push(join(next, name));
  }
  return false;
}

/** A file that is older than the turn, has no other name, and was in no snapshot under any. */
function movedIn(places: Places, changes: FileChange[], since: number): FileChange | undefined {
  const known = new Set(changes.flatMap(({ before, earlier }) => [before?.inode, earlier?.before?.inode]));
  const ignoredRootOf = ignoredRoots(places);
  return changes.find(({ path, command, after }) => {
    if (!command || after?.kind !== "file" || after.links || known.has(after.inode)) return false;
    const root = ignoredRootOf(path, false);
    if (root && isRegenerated(resolve(places.cwd, root))) return false;
    const stats = attempt(() => lstatSync(resolve(places.cwd, path)));
    return stats?.ino === after.inode && stats.birthtimeMs > 0 && stats.birthtimeMs < since;
  });
}

/** The lines that a file had before the turn and does not have now. */
function linesGoneFrom(places: Places, { path, before }: Difference): string[] {
  const absolute = resolve(places.cwd, path);
  const stats = attempt(() => lstatSync(absolute));
  const bytes = stats?.isFile() && stats.size <= SCAN_LIMITS.fileBytes && attempt(() => bytesAt(absolute, stats));
  const now = new Set(bytes ? linesIn(bytes) : []);
  return storedLines(places, before)?.filter((line) => !now.has(line)) ?? [];
}

function storedLines(places: Places, entry: SnapshotEntry | undefined): string[] | undefined {
  const content = entry?.kind === "file" && entry.content;
  return content ? attempt(() => linesIn(readContent(places, content))) : undefined;
}

const linesIn = (bytes: Buffer): string[] => bytes.toString("latin1").split("\n").filter(Boolean);
