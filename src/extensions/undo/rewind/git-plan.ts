// Takes a repository back. HEAD, the index and the refs that the agent moved go back together or not at all.

import { basename } from "node:path";
import { firstOf } from "../../../base/text.js";
import type { Places } from "../../../files/places.js";
import { type FileChange, joinChanges } from "../changes/changes.js";
import { checkoutsOf, commitOf, type GitReader, type GitState } from "../changes/git-state.js";
import { describeGitSteps, isNamedRef, movedKeys, refName, shortId } from "../changes/git-wording.js";
import { MAX_LISTED } from "../changes/wording.js";
import { childPath, type Difference, differences, entryIn, isSame, type SnapshotEntry } from "../snapshots/tree.js";
import { type Targets, withBytes } from "./restore.js";

/** The files that hold the state. They follow its keys, and not their own history. */
const STATE_FILE = /^(packed-refs$|logs\/refs\/stash$|(worktrees\/[^/]+\/)?(HEAD$|index$|reftable\/))/;
/** What the preview names besides the state. */
const NAMED_PARTS = { config: /^config$/, hooks: /^hooks\//, objects: /^objects\// };
const CHECKOUT_KEYS = ["HEAD", "commit", "index"];

interface Repository {
  places: Places;
  git: GitReader;
  path: string;
  /** Its folder as it is now. */
  folder: SnapshotEntry | undefined;
}

/** One call's change to a repository. `folder` is the git folder before it. */
interface GitChange {
  folder: SnapshotEntry | undefined;
  before: GitState;
  after: GitState;
}

export interface GitPlan {
  actions: string[];
  remarks: string[];
  /** Nothing but objects goes back. */
  isKept: boolean;
}

/**
 * `targets` has the repository's other files, such as its config and its logs, as their own histories want them. This
 * takes out those that must stay, and adds the files of the state and the objects.
 */
export function planRepository(repository: Repository, calls: FileChange[], targets: Targets): GitPlan {
  const { places, git, path, folder } = repository;
  const present = git.stateOf(folder);
  const changes = calls.map(({ before, after }) => ({
    folder: before,
    before: git.stateOf(before),
    after: git.stateOf(after),
  }));
  const wasMade = !changes[0]?.folder;
  const isOthers = wasMade ? (): boolean => false : git.findOthersPaths(path, folder, present);
  const moved = [...new Set(changes.flatMap(({ before, after }) => movedKeys(before, after)))];
  const { wanted, sources, conflict } = walkBack(present, changes, moved, isOthers);
  const isKept = conflict !== undefined || (wasMade && wanted.size > 0);

  for (const [target, entry] of targets) {
    const name = target.slice(path.length + 1);
    const isRef = name.startsWith("refs/") && (entry ?? entryIn(places, folder, name))?.kind === "file";
    const isLock = name.endsWith(".lock");
    const isLeft = isLock ? entry !== undefined : isRef || STATE_FILE.test(name) || isOthers(name);
    if (isKept || (isLeft && name)) targets.delete(target);
  }
  if (wasMade && !isKept) {
    for (const each of differences(places, { path, before: folder })) targets.set(each.path, undefined);
  } else {
    addObjects(repository, calls, changes, targets);
    if (!isKept) addState(repository, movedKeys(present, wanted), sources, targets);
  }

  const first = changes[0]?.before ?? present;
  const wasAt = (refs: string[]): string[] =>
    firstOf(
      refs.filter((ref) => isNamedRef(ref) && first.has(ref) && first.get(ref) !== present.get(ref)),
      MAX_LISTED,
    ).map((ref) => `${refName(ref)} was at ${shortId(first.get(ref))}`);
  if (isKept) {
    const reason = `you changed ${nameOfKey(conflict ?? [...wanted.keys()][0] ?? "HEAD")} afterwards`;
    return { actions: [], remarks: [[reason, ...wasAt(moved)].join("; ")], isKept };
  }
  const elsewhere = wasAt(moved.filter((key) => key.startsWith("refs/heads/") && isOthers(key)));
  const remarks = elsewhere.map((line) => `${line}, but another worktree has it checked out`);
  const changesAny = (pattern: RegExp): boolean =>
    [...targets].some(([target, entry]) => {
      const name = target.slice(path.length + 1);
      return pattern.test(name) && !isSame(entry, entryIn(places, folder, name));
    });
  const parts = present.has("HEAD") && wanted.has("HEAD") ? Object.entries(NAMED_PARTS) : [];
  const restored = parts.flatMap(([name, pattern]) => (changesAny(pattern) ? `restore its ${name}` : []));
  return { actions: [...describeGitSteps(present, wanted), ...restored], remarks, isKept };
}

function nameOfKey(key: string): string {
  if (key.endsWith("stash")) return "the stash";
  if (key.startsWith("refs/")) return refName(key);
  return { index: "what is staged", reftable: "the refs" }[basename(key)] ?? "HEAD";
}

/** `sources` has the change from whose start each key takes its value. `conflict` is a key that the user has moved. */
function walkBack(
  present: GitState,
  changes: GitChange[],
  moved: string[],
  isOthers: (key: string) => boolean,
): { wanted: GitState; sources: Map<string, GitChange>; conflict?: string } {
  const wanted = new Map(present);
  const sources = new Map<string, GitChange>();
  const conflicts: string[] = [];
  const ours = moved.filter((key) => !isOthers(key));
  // Tables that were only compacted or fetched into stay. Otherwise they go back whole, with every branch in them.
  const hasTables = present.has("reftable") || ours.includes("reftable");
  if (hasTables && ours.every((key) => key.endsWith("reftable"))) return { wanted, sources };
  if (hasTables) conflicts.push(...moved.filter((key) => key.startsWith("refs/heads/") && isOthers(key)));
  for (const key of ours) {
    const steps = changes.map((source) => ({ source, before: source.before.get(key), after: source.after.get(key) }));
    for (const { source, before, after } of joinChanges(steps, Object.is).reverse()) {
      if (wanted.get(key) !== after && wanted.get(key) !== before) conflicts.push(key);
      if (before === undefined) wanted.delete(key);
      else wanted.set(key, before);
      sources.set(key, source);
    }
  }
  for (const checkout of checkoutsOf(wanted).filter((each) => !isOthers(`${each}HEAD`))) {
    // The three count as one. An index that went back alone would stage the reverse of the user's later commit.
    const keys = CHECKOUT_KEYS.map((key) => checkout + key);
    const agree = (a?: GitState, b?: GitState): boolean => keys.every((key) => a?.get(key) === b?.get(key));
    let state = present;
    for (const { before, after } of joinChanges(changes, agree).reverse()) {
      conflicts.push(...keys.filter((key) => state.get(key) !== after.get(key) && state.get(key) !== before.get(key)));
      state = before;
    }
    if (commitOf(wanted, checkout) !== wanted.get(`${checkout}commit`)) conflicts.push(`${checkout}HEAD`);
  }
  return { wanted, sources, conflict: conflicts[0] };
}

/** Gives each key the form that it had: a ref that was packed is packed again. */
function addState(repository: Repository, keys: string[], sources: Map<string, GitChange>, targets: Targets): void {
  const { places, git, path, folder } = repository;
  const packed = git.packedRefs(folder);
  const packedBefore = new Map([...new Set(sources.values())].map((each) => [each, git.packedRefs(each.folder)]));
  let packedSource: GitChange | undefined;
  for (const key of keys) {
    const source = sources.get(key);
    const pair = { path: key, before: entryIn(places, folder, key), after: entryIn(places, source?.folder, key) };
    // A folder in a ref's place belongs to other refs, as refs/heads/a does to refs/heads/a/b.
    if (key.startsWith("refs/") && pair.before?.kind === "folder") pair.before = undefined;
    if (key.startsWith("refs/") && pair.after?.kind === "folder") targets.set(childPath(path, key), pair.after);
    else for (const each of differences(places, pair)) targets.set(childPath(path, each.path), each.after);

    const lines = source && packedBefore.get(source)?.get(key);
    if (lines === packed.get(key)) continue;
    packedSource = source;
    if (lines) packed.set(key, lines);
    else packed.delete(key);
  }
  if (!packedSource) return;
  const template =
    packedSource.folder && entryIn(places, packedSource.folder, "packed-refs") ? packedSource.folder : folder;
  const header = /^#.*\n/.exec(git.textAt(template, "packed-refs"))?.[0] ?? "";
  const nameIn = (lines: string): string => lines.slice(lines.indexOf(" "));
  const text = header + [...packed.values()].sort((a, b) => (nameIn(a) < nameIn(b) ? -1 : 1)).join("");
  const entry = entryIn(places, template, "packed-refs");
  targets.set(childPath(path, "packed-refs"), entry && withBytes(entry, Buffer.from(text, "latin1")));
}

/** No object is ever removed. Those that an earlier state needs come back, also if it was the user's `gc` that took them. */
function addObjects(repository: Repository, calls: FileChange[], changes: GitChange[], targets: Targets): void {
  const { places, path, folder } = repository;
  const changedObjects = (...sides: (SnapshotEntry | undefined)[]): Difference[] => {
    const [before, after] = sides.map((side) => entryIn(places, side, "objects"));
    return [...differences(places, { path: childPath(path, "objects"), before, after })].filter((each) => each.before);
  };
  for (const [index, call] of [...calls.entries()].reverse()) {
    const change = changes[index];
    const hasMoved = change && movedKeys(change.before, change.after).length > 0;
    const byCall = new Set(changedObjects(call.before, call.after).map((each) => each.path));
    if (!hasMoved && byCall.size === 0) continue;
    for (const { path: object, before, after } of changedObjects(call.before, folder)) {
      // Git rewrites lists such as the commit graph, so one that is still there goes back only if the call changed it.
      if (!after || before?.linked || byCall.has(object)) targets.set(object, before);
    }
  }
}
