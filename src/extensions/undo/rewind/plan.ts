// Decides what a rewind does to each path that the agent changed, and what it leaves.

import { dirname, resolve } from "node:path";
import type { Agent } from "../../../agent/agent.js";
import type { Context } from "../../../agent/context.js";
import type { Workspace } from "../../../agent/workspace.js";
import { attempt, messageOf } from "../../../base/errors.js";
import { firstOf } from "../../../base/text.js";
import type { Places } from "../../../files/places.js";
import { gitPaths } from "../../../git/paths.js";
import { type Changes, type FileChange, groupBy } from "../changes/changes.js";
import { GitReader } from "../changes/git-state.js";
import { repositoryName } from "../changes/git-wording.js";
import {
  countIgnored,
  describeSteps,
  isFolder,
  MAX_LISTED,
  shownPath,
  splitIgnored,
  withoutParents,
} from "../changes/wording.js";
import type { Recorder } from "../recorder/recorder.js";
import { ignoredRoots, isRegenerated } from "../snapshots/ignored.js";
import { lengthIn, MAX_PACKED_BYTES, readContent } from "../snapshots/store.js";
import {
  createLookUp,
  type Difference,
  differences,
  isSame,
  type Snapshot,
  type SnapshotEntry,
} from "../snapshots/tree.js";
import { planRepository } from "./git-plan.js";
import { findLoss } from "./last-copies.js";
import { mergeLines } from "./merge.js";
import {
  isCutOff,
  pathBeside,
  planSteps,
  restoresAccess,
  type Step,
  type Target,
  type Targets,
  withBytes,
} from "./restore.js";

/** What every rewind works with. */
export interface Rewinder {
  agent: Agent;
  recorder: Recorder;
  context: Context;
}

export interface PlanOptions {
  /** The user has named the paths, so each goes back by itself. */
  isNamed?: boolean;
  /** For /redo: a file that the user has changed since comes back beside their version. */
  keepsBoth?: boolean;
}

export interface Plan {
  steps: Step[];
  /** How many files change, without git's own. */
  files: number;
  actions: string[];
  /** What stays, and why. */
  remarks: string[];
}

/** `present` is a fresh snapshot that tells of every changed path. */
export function planRewind(rewinder: Rewinder, changes: Changes, present: Snapshot, options: PlanOptions): Plan {
  const { workspace } = rewinder.agent;
  const planner = new Planner(workspace, changes, present);
  planner.takeFilesBack(options.keepsBoth);
  if (!options.isNamed) planner.keepDataFoldersWhole();
  planner.keepLastCopies(findLoss(workspace.places, changes, rewinder.recorder.openFolders));
  planner.takeRepositoriesBack();
  return planner.finish();
}

class Planner {
  readonly #workspace: Workspace;
  readonly #places: Places;
  readonly #changes: Changes;
  readonly #presentAt: (path: string) => SnapshotEntry | undefined;
  readonly #targets: Targets = new Map();
  /** Those in git folders. */
  readonly #gitTargets: Targets = new Map();
  readonly #gitActions: string[] = [];
  /** By the path that each is about. */
  readonly #remarks = new Map<string, string>();

  constructor(workspace: Workspace, changes: Changes, present: Snapshot) {
    const { places } = workspace;
    this.#workspace = workspace;
    this.#places = places;
    this.#changes = changes;
    const lookUp = createLookUp(places, present);
    this.#presentAt = (path) => (isCutOff(resolve(places.cwd, path)) ? undefined : (lookUp(path) ?? undefined));
  }

  takeFilesBack(keepsBoth = false): void {
    for (const [path, history] of this.#changes.histories) {
      const [first] = history;
      if (!first || first.repository) continue;
      const present = this.#presentAt(path);
      const { target, blockedBy, isMerged } = walkBack(this.#places, history, present);
      const name = shownPath(this.#places, first);
      const hasMoved = !isSame(target, present);
      if (hasMoved) this.#targets.set(path, target);
      if (blockedBy) {
        const line = hasMoved
          ? `${name} goes back only to what you saved by hand`
          : `keep ${name}: you changed it afterwards`;
        const copy = keepsBoth && blockedBy.before?.kind === "file" && this.#keepBeside(path, blockedBy.before);
        this.#remarks.set(path, copy ? `${line}; the undone version comes back as ${copy}` : line);
      } else if (isMerged && hasMoved) this.#remarks.set(path, `${name} keeps your own edits`);
      else if (first.before?.earlier && hasMoved) {
        this.#remarks.set(path, `${name} kept changing, so it goes back to its copy from earlier in that turn`);
      }
    }
  }

  /** A running database may own an ignored folder, and half of its files would be no database at all. */
  keepDataFoldersWhole(): void {
    const places = this.#places;
    const ignoredRootOf = ignoredRoots(places);
    const byCommands = this.#changes.net.filter(({ command }) => command);
    for (const [root, group] of groupBy(byCommands, (change) => ignoredRootOf(change.path, isFolder(change)) ?? "")) {
      const present = root ? this.#presentAt(root) : undefined;
      if (present?.kind !== "folder" || isRegenerated(resolve(places.cwd, root))) continue;
      const earliest = group.reduce((a, b) => (b.start.id < a.start.id ? b : a)).start;
      const wanted = attempt(() => createLookUp(places, earliest.snapshot)(root));
      if (wanted === undefined) continue;
      const pair = { path: root, before: present, after: wanted ?? undefined };
      const goesBack = ({ path, before, after }: Difference): boolean => {
        const { repository, skipped } = before ?? after ?? {};
        if (repository || skipped) return true;
        return this.#targets.has(path) && (!!after?.earlier || isSame(this.#targets.get(path), after));
      };
      const isGitFolder = ({ before, after }: Difference): boolean => Boolean((before ?? after)?.repository);
      if ([...differences(places, pair, isGitFolder)].every(goesBack)) continue;
      for (const { path } of group) {
        this.#targets.delete(path);
        this.#remarks.delete(path);
      }
      const name = shownPath(places, { path: `${root}/` });
      this.#remarks.set(root, `keep ${name} whole: it changed afterwards. /undo ${name} takes back what it can`);
    }
  }

  /** What commands added stays. What they changed goes back, and its present version stays beside it. */
  keepLastCopies(loss: string | undefined): void {
    if (!loss) return;
    const atRisk = this.#changes.net.filter(({ path, command }) => command && this.#targets.has(path));
    const added = atRisk.filter(({ path }) => !this.#targets.get(path));
    const paths = new Set(added.map(({ path }) => path));
    for (const path of paths) this.#targets.delete(path);
    const outermost = added.filter(({ path }) => !paths.has(dirname(path)));
    const { work, ignored } = splitIgnored(this.#places, outermost);
    const names = [...listPaths(this.#places, work), ...countIgnored([...ignored.values()].flat())];
    if (names.length > 0) this.#remarks.set(outermost[0]?.path ?? "", `keep ${names.join(", ")}: ${loss}`);
    for (const { path } of atRisk.filter(({ path }) => !paths.has(path))) {
      const present = this.#presentAt(path);
      if (present?.kind !== "file" || !present.content) continue;
      const copy = this.#keepBeside(path, present);
      this.#remarks.set(path, `keep the present ${shownPath(this.#places, { path })} as ${copy}: ${loss}`);
    }
  }

  takeRepositoriesBack(): void {
    const { places, policy } = this.#workspace;
    const git = new GitReader(places, policy.roots.work);
    const inRepositories = this.#changes.all.filter(({ repository }) => repository);
    for (const [path, changes] of groupBy(inRepositories, ({ repository = "" }) => repository)) {
      const name = repositoryName(path, gitPaths(places).store);
      const targets: Targets = new Map();
      const edited: string[] = [];
      for (const file of new Set(changes.map((change) => change.path))) {
        const history = this.#changes.histories.get(file) ?? [];
        const { target, blockedBy } = walkBack(places, history, this.#presentAt(file));
        if (history.length > 0) targets.set(file, target);
        // Logs and caches that the user's own git has since written to are no news.
        if (blockedBy && /^\/(config$|hooks\/)/.test(file.slice(path.length))) edited.push(file);
      }
      try {
        const calls = changes.filter((change) => change.path === path);
        const repository = { places, git, path, folder: this.#presentAt(path) };
        const { actions, remarks, isKept } = planRepository(repository, calls, targets);
        for (const [file, target] of targets) this.#gitTargets.set(file, target);
        if (actions.length > 0) this.#gitActions.push(`${name}: ${actions.join(" · ")}`);
        if (remarks.length > 0)
          this.#remarks.set(path, `${isKept ? `keep ${name} as it is` : name}: ${remarks.join("; ")}`);
        for (const file of isKept ? [] : edited) this.#remarks.set(file, `keep ${file}: you changed it afterwards`);
      } catch (error) {
        this.#remarks.set(path, `cannot restore ${name}: ${messageOf(error)}`);
      }
    }
  }

  finish(): Plan {
    const places = this.#places;
    const { steps, refused } = planSteps(places, new Map([...this.#targets, ...this.#gitTargets]), this.#presentAt);
    // A folder that stays only for the sake of a path in it needs no line of its own.
    const staying = [...this.#remarks.keys(), ...[...refused.keys(), ...this.#changes.notOurs].map(({ path }) => path)];
    const explained = new Set(staying.map(dirname));
    for (const [step, reason] of refused) {
      const isQuiet = !step.after && isFolder(step) && (explained.has(step.path) || this.#gitTargets.has(step.path));
      if (isQuiet || step.before?.skipped === "generated" || step.after?.skipped === "generated") continue;
      this.#remarks.set(step.path, `cannot ${step.after ? "restore" : "remove"} ${shownPath(places, step)}: ${reason}`);
    }
    for (const step of steps.filter(restoresAccess)) {
      this.#remarks.set(step.path, `${shownPath(places, step)} cannot be read, so only its permissions go back`);
    }
    const generated = [...refused.keys()].filter(({ before, after }) => (after ?? before)?.skipped === "generated");
    const names = listPaths(places, generated);
    const work = steps.filter(({ path }) => !this.#gitTargets.has(path));
    return {
      steps,
      files: withoutParents(work).length,
      actions: [...describeSteps(places, work), ...this.#gitActions],
      remarks: [
        ...this.#remarks.values(),
        ...this.#changes.notOurs.map((change) => `keep ${shownPath(places, change)}: ${change.reason}`),
        ...(names.length > 0 ? [`leave ${names.join(" ")}: run the install or the build again if needed`] : []),
      ],
    };
  }

  /** Gives the copy's name. */
  #keepBeside(path: string, version: SnapshotEntry): string {
    const copy = pathBeside(this.#places.cwd, path, this.#targets);
    this.#targets.set(copy, version);
    return shownPath(this.#places, { path: copy });
  }
}

function listPaths(places: Places, changes: Difference[]): string[] {
  const names = changes.map((change) => shownPath(places, change));
  return firstOf(names, MAX_LISTED);
}

/** Reverses a path's changes, the newest first, until one meets an edit of the user's that it cannot keep. */
function walkBack(
  places: Places,
  history: FileChange[],
  present: SnapshotEntry | undefined,
): { target?: Target; blockedBy?: FileChange; isMerged?: boolean } {
  let target: Target | undefined = present;
  let isMerged = false;
  for (const change of history.toReversed()) {
    const { before, after } = change;
    if (isSame(target, before)) continue;
    // A change of kind takes two moves, and a rewind that was killed may have stopped between them.
    const isCleared = !target && before && after && before.kind !== after.kind;
    const areFolders = target?.kind === "folder" && after?.kind === "folder" && (target.skipped || after.skipped);
    if (isSame(target, after) || isCleared || areFolders) {
      target = before;
      continue;
    }
    const merged = attempt(() => mergeFile(places, change, target));
    if (!merged) return { target: withEarlierCopy(target), blockedBy: change };
    target = merged;
    isMerged = true;
  }
  return { target: withEarlierCopy(target), isMerged };
}

function withEarlierCopy(entry: Target | undefined): Target | undefined {
  return entry?.earlier
    ? { ...entry, skipped: undefined, content: entry.earlier, size: lengthIn(entry.earlier) }
    : entry;
}

/** The user's version without the agent's change. */
function mergeFile(places: Places, { before, after }: FileChange, users: Target | undefined): Target | undefined {
  const [base, ours, theirs] = [after, users, before].map((entry: Target | undefined) => {
    if (entry?.kind !== "file" || !entry.content || entry.size > MAX_PACKED_BYTES) return undefined;
    return entry.bytes ?? readContent(places, entry.content);
  });
  if (!base || !ours || !theirs || !users || !before) return undefined;
  const bytes = base.equals(ours) ? theirs : base.equals(theirs) ? ours : mergeLines(base, ours, theirs);
  return bytes && withBytes({ ...users, mode: users.mode === after?.mode ? before.mode : users.mode }, bytes);
}
