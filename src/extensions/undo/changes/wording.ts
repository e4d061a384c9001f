// Names and lists of changed paths, for the receipt, /diff and undo's preview.
import { basename, dirname, relative, resolve } from "node:path";
import { count, firstOf, withCommas } from "../../../base/text.js";
import { absolutePath, isInside } from "../../../files/paths.js";
import type { Places } from "../../../files/places.js";
import { ignoredRoots } from "../snapshots/ignored.js";
import { hashIn } from "../snapshots/store.js";
import type { Difference } from "../snapshots/tree.js";
import { type FileChange, groupBy } from "./changes.js";

/** `from` is the path that a renamed file had. */
export type MaybeRename = FileChange & { from?: string };

export const MAX_DIFF_CHARACTERS = 1_000_000;
export const STOPS_HERE = `/diff stops at ${count(MAX_DIFF_CHARACTERS, "character")}`;
/** How many paths a preview or /diff names in one list. */
export const MAX_LISTED = 40;
const MAX_NAME_CHARACTERS = 200;
/** Up to this many deleted or overwritten ignored files are named. One may be a .env; many are a build's leavings. */
export const MAX_NAMED_IGNORED = 3;
const GENERATED_FILE =
  /(\.lock|\.lockb|\.lockfile|[-.]lock\.(json|yaml|hcl)|\.min\.(js|css)|\.(js|css)\.map|\.pb\.go|_pb2\.py)$|^(go\.sum|npm-shrinkwrap\.json|Package\.resolved)$/;

/** Whether the path is in what minicoder keeps about projects, and so is no part of the project itself. */
export function isProjectData({ cwd, projectData }: Places, path: string): boolean {
  return isInside(dirname(projectData), resolve(cwd, path));
}

/** A path in the project's data reads as FOLDER:NAME. */
export function shownPath(places: Places, change: Difference, maxCharacters = MAX_NAME_CHARACTERS): string {
  const { path } = change;
  const name = isProjectData(places, path)
    ? relative(dirname(places.projectData), resolve(places.cwd, path)).replace(/^[^/]+\/([^/]+)\//, "$1:")
    : path;
  const whole = isFolder(change) ? `${name}/` : name;
  const half = maxCharacters / 2;
  const cut = whole.length > maxCharacters ? `${whole.slice(0, half - 1)}…${whole.slice(-half)}` : whole;
  const shown = cut.toWellFormed();
  return /\p{Cc}/u.test(shown) ? JSON.stringify(shown) : shown;
}

export const isFolder = ({ before, after }: Difference): boolean => (after ?? before)?.kind === "folder";

export function letterOf({ before, after }: Difference): "A" | "M" | "D" {
  if (!before) return "A";
  return after ? "M" : "D";
}

export const hasGeneratedName = ({ path }: Difference): boolean => GENERATED_FILE.test(basename(path));

/** Leaves out each folder that only comes or goes with what is in it. */
export function withoutParents<T extends Difference>(changes: T[]): T[] {
  const parents = new Set(changes.map(({ path }) => dirname(path)));
  return changes.filter((change) => letterOf(change) === "M" || !parents.has(change.path));
}

/** A file that went and one that came with the same bytes are one rename. */
export function pairRenames(net: FileChange[]): MaybeRename[] {
  const keyOf = ({ before, after }: Difference): string => {
    const entry = before && after ? undefined : (before ?? after);
    return entry?.content && entry.kind !== "folder" && entry.size > 0 ? hashIn(entry.content) : "";
  };
  const gone = groupBy(net.filter((change) => !change.after && keyOf(change)).reverse(), keyOf);
  const paired = new Set<string>();
  const items = net.map((change): MaybeRename => {
    const from = change.before ? undefined : gone.get(keyOf(change))?.pop()?.path;
    if (from) paired.add(from);
    return { ...change, from };
  });
  // A folder that a rename emptied was not deleted in any sense that matters.
  const emptied = new Set([...paired].map(dirname));
  for (const { path, after } of items.toReversed()) if (!after && emptied.has(path)) emptied.add(dirname(path));
  return items.filter(({ path, after }) => after || !(paired.has(path) || emptied.has(path)));
}

/** "+12" and "-3". */
export function lineCounts(diff: { added?: number; removed?: number } | undefined): string[] {
  const added = diff?.added ? [`+${withCommas(diff.added)}`] : [];
  return diff?.removed ? [...added, `-${withCommas(diff.removed)}`] : added;
}

/** Parts the work from what commands did to ignored files. Those come grouped by their outermost ignored path. */
export function splitIgnored<T extends Difference & { command?: string }>(
  places: Places,
  changes: T[],
): { work: T[]; ignored: Map<string, T[]> } {
  const ignoredRootOf = ignoredRoots(places);
  const rooted = withoutParents(changes).map((change) => ({
    change,
    root: change.command === "" ? undefined : ignoredRootOf(change.path, isFolder(change)),
  }));
  const deleted = rooted.filter(({ change, root }) => root === change.path && !change.after);
  if (deleted.length <= MAX_NAMED_IGNORED) for (const item of deleted) item.root = undefined;
  const work: T[] = [];
  const ignored = new Map<string, T[]>();
  for (const { change, root } of rooted) {
    if (root && !ignored.has(root)) ignored.set(root, []);
    (ignored.get(root ?? "") ?? work).push(change);
  }
  return { work, ignored };
}

/** "39 ignored files". A large folder counts as one, since no snapshot lists what is in it. */
export function countIgnored(changes: Difference[]): string[] {
  const folders = changes.filter((change) => isFolder(change) && (change.after ?? change.before)?.skipped).length;
  const files = changes.length - folders;
  const deleted = changes.filter((change) => !change.after && !isFolder(change)).length;
  const ofFiles =
    count(files, folders > 0 ? "file" : "ignored file") + (deleted > 0 ? ` (${withCommas(deleted)} deleted)` : "");
  const parts = [...(folders > 0 ? [count(folders, "ignored folder")] : []), ...(files > 0 ? [ofFiles] : [])];
  return parts.length > 0 ? [parts.join(" and ")] : [];
}

/** One line on what a rewind does to the files. */
export function describeSteps(places: Places, steps: Difference[]): string[] {
  const { work, ignored } = splitIgnored(places, steps);
  const verbOf = ({ after }: Difference): string => (after ? "restore" : "remove");
  const named = work.map((step) => `${verbOf(step)} ${shownPath(places, step)}`);
  const items = firstOf(named, MAX_LISTED);
  for (const verb of ["restore", "remove"]) {
    const groups = [...ignored]
      .map(([root, group]) => ({ root, group: group.filter((step) => verbOf(step) === verb) }))
      .filter(({ group }) => group.length > 0);
    const names = groups.map(({ root, group: [first, ...more] }) =>
      first && more.length === 0
        ? shownPath(places, first)
        : `${count(more.length + 1, "file")} in ${shownPath(places, { path: `${root}/` })}`,
    );
    const total = count(groups.flatMap(({ group }) => group).length, "ignored file");
    items.push(...(names.length > MAX_NAMED_IGNORED ? [total] : names).map((name) => `${verb} ${name}`));
  }
  return items.length > 0 ? [items.join(" · ")] : [];
}

/** Gives a function that tells whether a change is to the typed path, or to something in that folder. */
export function createPathMatcher(places: Places, typed: string): (change: Difference) => boolean {
  const spellings = [typed, typed.replace(/^@?(["']?)(.*)\1$/, "$2")];
  const wanted = spellings.map((each) => absolutePath(each, places.cwd, places.userHome));
  return (change) => {
    const path = resolve(places.cwd, change.path);
    const isSkipped = (change.after ?? change.before)?.skipped !== undefined;
    const isMeant = (each: string): boolean => isInside(each, path) || (isSkipped && isInside(path, each));
    return wanted.some(isMeant) || spellings.includes(shownPath(places, change));
  };
}
