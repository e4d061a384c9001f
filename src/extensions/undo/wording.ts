// Names and lists of changed paths, for the receipt, /diff and undo's preview.
import { basename, dirname, relative, resolve } from "node:path";
import { count, withCommas } from "../../base/text.js";
import { isInside } from "../../files/paths.js";
import type { Places } from "../../files/places.js";
import { ignoredRoots } from "./ignored.js";
import type { Difference } from "./tree.js";

const MAX_NAMED = 40;
const MAX_NAME_CHARACTERS = 200;
/** Up to this many deleted ignored files are named. One may be a .env; many are a build's leavings. */
const MAX_NAMED_IGNORED = 3;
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
  const shown =
    whole.length > maxCharacters ? `${whole.slice(0, half - 1)}…${whole.slice(-half)}`.toWellFormed() : whole;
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

export function firstOf(items: string[], max = MAX_NAMED): string[] {
  return items.length > max ? [...items.slice(0, max), `and ${withCommas(items.length - max)} more`] : items;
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
  if (folders === 0) return files > 0 ? [count(files, "ignored file")] : [];
  return [count(folders, "ignored folder") + (files > 0 ? ` and ${count(files, "file")}` : "")];
}

/** One line on what an undo or a redo does to the files. */
export function describeSteps(places: Places, steps: Difference[]): string[] {
  const { work, ignored } = splitIgnored(places, steps);
  const named = work.map((step) => `${step.before ? "restore" : "remove"} ${shownPath(places, step)}`);
  const items = [...firstOf(named), ...countIgnored([...ignored.values()].flat())];
  return items.length > 0 ? [items.join(" · ")] : [];
}

export function headGone(oldCommit: string): string {
  return `HEAD moved from ${oldCommit} to no commit: if .git was deleted or damaged, /undo cannot repair it`;
}
