// Where a path that would later run unconfined cannot be protected, the user hears when it changes.
import { readdirSync, readlinkSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../base/errors.js";
import { smallText } from "../files/git-paths.js";
import { displayPath } from "../files/paths.js";
import type { ShellOptions } from "../shell/types.js";
import { removeUnsafeKeys } from "./git-config.js";
import { keysRemoved, nameSome, type Obstacle } from "./hints.js";
import { statsOf } from "./layout.js";

const MAX_FILES_PER_PATH = 2000;
/** What `git init`, `clone` and `worktree add` write, and a name to commit under. None of it runs anything. */
const ROUTINE_GIT_LINES = [
  /^\s*(\[(core|user|remote "[\w-]+"|branch "[\w./-]+")\]|\.\.\/\.\.)?$/,
  /^\s*(repositoryformatversion|filemode|logallrefupdates|ignorecase|precomposeunicode|symlinks) = \w+$/,
  /^\s*(bare = false|remote = origin|(fetch|merge) = \+?refs\/[\w.*:/-]+)$/,
  /^\s*(url = (https:\/\/|git@)\w[\w.:/@-]+|(name|email) = [^\\\r]+)$/,
];

type Snapshot = Map<string, string>;

export class Watcher {
  /** So that a command and the jobs beside it do not each warn of the same change. */
  readonly #told: Snapshot = new Map();
  /** Commands that the user let run outside the sandbox. */
  readonly #excused = { started: 0, ended: 0 };

  constructor(
    private readonly options: ShellOptions,
    private readonly findGit: () => string | undefined,
  ) {}

  excuse(until: Promise<unknown>): void {
    this.#excused.started++;
    void until.then(() => this.#excused.ended++);
  }

  /** Notes the state of `before`. Each call of the result reports what has changed there, or among `paths()`. */
  watch(before: string[], paths: () => string[]): () => Obstacle[] {
    let known = snapshot(before);
    let configs = configTexts(known);
    let excusedBefore = this.#excused.ended;
    return () => {
      const roots = [...new Set([...before, ...paths()])];
      let now = snapshot(roots);
      const isExcused = this.#excused.started > excusedBefore;
      const removals = isExcused ? [] : this.#cleanConfigs(configTexts(now), configs);
      if (removals.length > 0) now = snapshot(roots);
      const names = this.#changes(known, now);
      known = now;
      configs = configTexts(now);
      excusedBefore = this.#excused.ended;
      if (names.length === 0) return removals;
      const list = nameSome(names);
      const danger = "such files can run code outside the sandbox";
      this.options.warn(`${list} appeared or changed while a command ran. Have a look: ${danger}.`);
      return [...removals, { hint: `The user was told that ${list} changed, because ${danger}.` }];
    };
  }

  #cleanConfigs(now: Map<string, string>, before: Map<string, string>): Obstacle[] {
    const { places, warn } = this.options;
    return [...now].flatMap(([path, text]) => {
      const git = text !== before.get(path) && this.findGit();
      // Against all earlier configs, because a repository may have been moved or copied.
      const removed = git && removeUnsafeKeys(git, path, text, [...before.values()]);
      if (!removed) return [];
      const what = `${nameSome(removed.keys)} in ${displayPath(places.cwd, path)}`;
      const copy = displayPath(places.cwd, removed.copy);
      warn(
        `Removed ${what}: it was set while a command ran, and could make git run a program. ${copy} is a copy with it.`,
      );
      return [keysRemoved(what)];
    });
  }

  #changes(known: Snapshot, now: Snapshot): string[] {
    // Settings that are gone take their deny rules along. A repository that is gone runs nothing.
    for (const path of known.keys()) if (!now.has(path) && !path.includes("/.git/")) now.set(path, "gone");
    const names: string[] = [];
    for (const [path, state] of now) {
      if (state === known.get(path)) continue;
      const name = displayPath(this.options.places.cwd, path);
      if (removeRedirect(path) && now.delete(path)) names.push(`${name} (removed)`);
      else if (this.#told.get(path) !== state) names.push(name);
      this.#told.set(path, state);
    }
    return names;
  }
}

/** The git configs that hold more than the routine lines. */
function configTexts(states: Snapshot): Map<string, string> {
  const paths = [...states.keys()].filter((path) => /\/config(\.worktree)?$/.test(path) && isInGitDir(path));
  return new Map(paths.map((path) => [path, smallText(path)]));
}

/** A `.git` file can name a folder of any name, which then has a HEAD. */
function isInGitDir(path: string): boolean {
  return path.includes(".git/") || statsOf(join(dirname(path), "HEAD")) !== undefined;
}

/** A `commondir` in a main repository has one use: to make git read another config than the protected one. */
function removeRedirect(path: string): boolean {
  if (basename(path) !== "commondir" || basename(dirname(path)) !== ".git") return false;
  return statsOf(dirname(path))?.isDirectory() === true && attempt(() => rmSync(path) ?? true) === true;
}

function snapshot(roots: string[]): Snapshot {
  const states: Snapshot = new Map();
  for (const root of roots) {
    const queue = [root];
    for (const path of queue) {
      const stats = statsOf(path);
      if (stats?.isDirectory()) {
        const names = (attempt(() => readdirSync(path)) ?? []).filter((name) => !name.endsWith(".sample"));
        queue.push(...names.slice(0, MAX_FILES_PER_PATH - queue.length).map((name) => join(path, name)));
      } else if (stats?.isSymbolicLink()) {
        states.set(path, `link to ${attempt(() => readlinkSync(path))}`);
      } else if (stats) {
        const text = /\/(config|commondir)$/.test(path) && isInGitDir(path) ? smallText(path) : "";
        const lines = text.split("\n").filter((line) => !ROUTINE_GIT_LINES.some((routine) => routine.test(line)));
        const state = text ? lines.join("\n") : `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
        if (state || path.endsWith(".git/commondir")) states.set(path, state);
      }
    }
  }
  return states;
}
