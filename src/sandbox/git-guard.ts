// Keeps from the user's own git the keys that would make it run a program. The sandbox protects the configs that exist,
// but it cannot forbid a new one, and Landlock protects none. From those the keys are removed as they appear.
import { type FSWatcher, rmSync, watch } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../base/errors.js";
import { monotonicMs } from "../base/time.js";
import { real } from "../files/disk.js";
import { includedBy, userConfigs } from "../files/git-paths.js";
import { displayPath } from "../files/paths.js";
import type { ShellOptions } from "../shell/types.js";
import { accessTo, type Confinement } from "./confinement.js";
import { type ConfigState, KeyJudge, readConfig, replaceConfig, type Sorted, stampOf } from "./git-config.js";
import { keysRemoved, nameSome, type Obstacle } from "./hints.js";
import { statsOf } from "./layout.js";
import { CLOCK_STEP_MS, type ReadingGit, Repositories } from "./repositories.js";

const GUARDED_NAMES = ["config", "config.worktree", "commondir"];
const WATCHED_NAMES = [...GUARDED_NAMES, "index", ".git"];
const MAX_WATCHED_FOLDERS = 200;
/** The pause between two searches grows with the age of the newest process, and is many times what a search takes. */
const PAUSE = { minMs: 20, maxMs: 2000, ofAge: 0.25, ofSearch: 20 };
/** A process could keep a key in sight by writing it again and again. So it is stopped after this many removals. */
const MAX_ROUNDS = 20;
/** How often a config is read again that changes while it is being judged. */
const MAX_READS = 5;

/** A sandboxed process that is running. */
interface Suspect {
  confinement: Confinement;
  stop(): void;
  startedAt: number;
  /** The mounted files that have changed from outside. Git replaces a file, and that takes the mount away. */
  loosened: Set<string>;
  removed: Set<string>;
  rounds: number;
}

export class GitGuard {
  readonly repositories: Repositories;
  /** As of the latest check. */
  gitDirs: string[] = [];
  /** The stamp of each file that tells git what to run, as of the latest check. */
  readonly stamps = new Map<string, string>();
  readonly #judge: KeyJudge;
  readonly #suspects = new Set<Suspect>();
  readonly #watchers = new Map<string, FSWatcher | undefined>();
  #roots: string[] = [];
  #firstStart = Number.POSITIVE_INFINITY;
  #runningOutside = 0;
  #searchMs = 0;
  #timer?: NodeJS.Timeout;

  constructor(
    private readonly options: ShellOptions,
    git: ReadingGit,
  ) {
    this.repositories = new Repositories(options.places.projectRoot, git);
    this.#judge = new KeyJudge(git);
  }

  /** Call it before a process is confined. What has changed while none was running is the user's doing. */
  prepare(roots: string[]): void {
    this.#roots = roots;
    this.#search();
    this.#firstStart = Math.min(this.#firstStart, Date.now() - CLOCK_STEP_MS);
  }

  /** Guards until the result is called, once the process has ended. */
  guard(confinement: Confinement, stop: () => void): () => Obstacle[] {
    const suspect: Suspect = {
      confinement,
      stop,
      startedAt: monotonicMs(),
      loosened: new Set(),
      removed: new Set(),
      rounds: 0,
    };
    this.#suspects.add(suspect);
    this.#keepWatch();
    return () => {
      this.#search();
      this.#suspects.delete(suspect);
      this.#keepWatch();
      return suspect.removed.size > 0 ? [keysRemoved([...suspect.removed], suspect.rounds >= MAX_ROUNDS)] : [];
    };
  }

  /** Notes a command that the user lets run outside, so that what it does to a config is left alone. */
  excuse(until: Promise<unknown>): void {
    this.#runningOutside++;
    void until.then(() => {
      if (this.#suspects.size > 0) this.#search();
      this.#runningOutside--;
    });
  }

  /** The kernel tells at once of a change in a known repository. A new one has to be searched for. */
  #keepWatch(): void {
    this.#watchFolders();
    clearTimeout(this.#timer);
    const newest = [...this.#suspects].at(-1);
    if (!newest) return;
    const byAge = Math.min((monotonicMs() - newest.startedAt) * PAUSE.ofAge, PAUSE.maxMs);
    const pauseMs = Math.max(PAUSE.minMs, byAge, this.#searchMs * PAUSE.ofSearch);
    this.#timer = setTimeout(() => {
      this.#search();
      this.#keepWatch();
    }, pauseMs).unref();
  }

  #watchFolders(): void {
    const gitDirs = this.#suspects.size > 0 ? this.gitDirs.slice(0, MAX_WATCHED_FOLDERS) : [];
    // While the project has no repository, its folder tells when it gets one.
    const wanted = new Set(gitDirs.map((dir) => (statsOf(dir) ? dir : dirname(dir))));
    for (const [dir, watcher] of this.#watchers) if (!wanted.has(dir) && this.#watchers.delete(dir)) watcher?.close();
    const onChange = (_: string, name: string | null): void => {
      if (name && WATCHED_NAMES.includes(name)) this.#check();
    };
    for (const dir of wanted) {
      if (this.#watchers.has(dir)) continue;
      const watcher = attempt(() => watch(dir, { persistent: false }, onChange).on("error", () => {}));
      this.#watchers.set(dir, watcher);
    }
  }

  #search(): void {
    const startedAt = monotonicMs();
    this.repositories.search(this.#roots);
    this.#searchMs = monotonicMs() - startedAt;
    this.#check();
  }

  #check(): void {
    const { userHome } = this.options.places;
    this.gitDirs = this.repositories.gitDirs(this.#suspects.size === 0);
    this.#watchFolders();
    const own = this.gitDirs.flatMap((dir) => GUARDED_NAMES.map((name) => join(dir, name)));
    const users = userConfigs(userHome);
    const others = [...users, ...includedBy([...own, ...users], userHome)].map(real);
    const culprits = new Set([...own, ...others].flatMap((path) => this.#checkFile(path) ?? []));
    for (const culprit of culprits) if (++culprit.rounds === MAX_ROUNDS) culprit.stop();
  }

  /** Gives the process on whose account something was removed. */
  #checkFile(path: string): Suspect | undefined {
    const before = this.stamps.get(path);
    const stamp = stampOf(path);
    this.stamps.set(path, stamp);
    if (stamp === before || !stamp) return undefined;

    // A search that ran out of time may come late upon a repository that was always there.
    const isOld = before === undefined && (statsOf(real(path))?.ctimeMs ?? 0) < this.#firstStart;
    const suspects = isOld ? [] : [...this.#suspects];
    const culprit = suspects.findLast((each) => accessTo(each.confinement, path) === "open" || each.loosened.has(path));
    const loosened = suspects.filter((each) => accessTo(each.confinement, path) === "mounted");
    for (const each of loosened) each.loosened.add(path);

    const isBlamed = culprit !== undefined && this.#runningOutside === 0;
    if (basename(path) === "commondir") return isBlamed && this.#removeRedirect(path, culprit) ? culprit : undefined;
    if (isBlamed) return this.#removeKeys(path, culprit) ? culprit : undefined;
    const config = readConfig(path);
    if (culprit || loosened.length > 0) this.#warnOfKeys(path, this.#judge.sort(config).unsafeKeys);
    this.#judge.trust(config);
    this.stamps.set(path, config.stamp);
    return undefined;
  }

  /** Outside a worktree's folder, a `commondir` has one use: to make git read another config than the protected one. */
  #removeRedirect(path: string, culprit: Suspect): boolean {
    if (basename(dirname(dirname(path))) === "worktrees" || !attempt(() => rmSync(path) ?? true)) return false;
    const name = displayPath(this.options.places.cwd, path);
    this.options.warn(`Removed ${name}: it appeared while a command ran, and would make git read another config.`);
    culprit.removed.add(name);
    return true;
  }

  #removeKeys(path: string, culprit: Suspect): boolean {
    const { places, warn } = this.options;
    let config: ConfigState;
    let sorted: Sorted;
    let reads = 0;
    do {
      config = readConfig(path);
      sorted = this.#judge.sort(config);
      this.stamps.set(path, config.stamp);
      if (sorted.unsafeKeys.length === 0) return false;
    } while (stampOf(path) !== config.stamp && ++reads < MAX_READS);

    const copy = sorted.rest !== undefined && replaceConfig(path, config, sorted.rest);
    if (!copy) {
      this.#warnOfKeys(path, sorted.unsafeKeys);
      return true;
    }
    const what = `${nameSome(sorted.unsafeKeys)} in ${displayPath(places.cwd, path)}`;
    const reason = "it was set while a command ran, and could make git run a program";
    warn(`Removed ${what}: ${reason}. ${displayPath(places.cwd, copy)} is a copy with it.`);
    culprit.removed.add(what);
    return true;
  }

  #warnOfKeys(path: string, keys: string[]): void {
    if (keys.length === 0) return;
    const what = `${nameSome(keys)} in ${displayPath(this.options.places.cwd, path)}`;
    this.options.warn(
      `${what} was set while a command ran. Unless that was you, have a look: git may run what it names.`,
    );
  }
}
