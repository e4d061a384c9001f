// Keeps from the user's own git the keys that would make it run a program. The sandbox protects the configs that exist,
// but it cannot forbid a new one, and Landlock protects none. So this notices each change at once, and finds out whether
// a sandboxed process could have made it.
import { type FSWatcher, watch } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../base/errors.js";
import { withDeadline } from "../base/time.js";
import { real } from "../files/disk.js";
import { includedBy, userConfigs } from "../files/git-paths.js";
import type { ShellOptions } from "../shell/types.js";
import type { AskGit } from "./ask-git.js";
import { accessTo, type Confinement } from "./confinement.js";
import { GitChanges } from "./git-changes.js";
import { stampOf } from "./git-config.js";
import { keysRemoved, type Obstacle } from "./hints.js";
import { statsOf } from "./layout.js";
import { Repositories } from "./repositories.js";
import { CLOCK_STEP_MS, RepositorySearch } from "./repository-search.js";

const GUARDED_NAMES = ["config", "config.worktree", "commondir"];
const WATCHED_NAMES = [...GUARDED_NAMES, "index", ".git"];
const MAX_WATCHED_FOLDERS = 200;
/** The pause between two searches grows with the age of the newest process, and is many times what a search takes. */
const PAUSE = { minMs: 20, maxMs: 2000, ofAge: 0.25, ofSearch: 20 };
/** How long the first command, and the agent's end, wait for the search of a large tree. */
const SEARCH_WAIT_MS = 2000;
/** A process could keep a key in sight by writing it again and again. So it is stopped after this many removals. */
const MAX_ROUNDS = 20;
const MAX_REMEMBERED_PROCESSES = 20;

/** A sandboxed process. Its times are the wall clock's, as those of files are. */
interface Suspect {
  confinement: Confinement;
  stop(): void;
  startedAt: number;
  endedAt?: number;
  /** The files whose mount it has lost. That happens when the user's git replaces one. */
  lostMounts: Set<string>;
  removed: Set<string>;
  wasStopped?: boolean;
}

export class GitGuard {
  readonly repositories: Repositories;
  /** Each file that tells git what to run, as of the latest check: its stamp, and the inode of its folder. */
  readonly files = new Map<string, { stamp: string; folder?: number }>();
  readonly #search: RepositorySearch;
  readonly #changes: GitChanges;
  readonly #watchers = new Map<string, FSWatcher | undefined>();
  #running: Suspect[] = [];
  /** The search of a large tree can come upon a repository after its maker has ended. */
  #ended: Suspect[] = [];
  #runningOutside = 0;
  /** Checks that removed something, since a process last started. */
  #rounds = 0;
  #firstSearch?: Promise<void>;
  #timer?: NodeJS.Timeout;

  constructor(
    private readonly options: ShellOptions,
    askGit: AskGit,
    newCopyPath: () => string,
  ) {
    this.#changes = new GitChanges(options, askGit, newCopyPath);
    this.repositories = new Repositories(options.places, askGit, (path) => this.#runningWhenMade(path).length > 0);
    this.#search = new RepositorySearch({
      checkout: (dir) => this.repositories.checkouts.add(dir),
      bare: (dir) => this.repositories.bare.add(dir),
      walked: () => this.#check(),
      warn: options.warn,
    });
  }

  /** Call it before a process is confined. What has changed while none was running is the user's doing. */
  async prepare(roots: string[]): Promise<void> {
    this.#search.roots = roots;
    this.#searchAndCheck();
    this.#firstSearch ??= this.#awaitSearch();
    await this.#firstSearch;
  }

  /** Guards until the result is called, once the process has ended. */
  guard(confinement: Confinement, stop: () => void): () => Obstacle[] {
    const suspect: Suspect = { confinement, stop, startedAt: Date.now(), lostMounts: new Set(), removed: new Set() };
    this.#running.push(suspect);
    this.#rounds = 0;
    this.#keepWatch();
    return () => {
      this.#searchAndCheck();
      suspect.endedAt = Date.now();
      this.#running = this.#running.filter((each) => each !== suspect);
      this.#ended = [...this.#ended, suspect].slice(-MAX_REMEMBERED_PROCESSES);
      this.#keepWatch();
      const { removed, wasStopped = false } = suspect;
      return removed.size > 0 ? [keysRemoved([...removed], wasStopped, this.#running.length > 0)] : [];
    };
  }

  /** Notes a command that the user lets run outside the sandbox, so that what it does to a config is left alone. */
  allowChangesUntil(ended: Promise<unknown>): void {
    this.#runningOutside++;
    void ended.then(() => {
      if (this.#running.length > 0) this.#searchAndCheck();
      this.#runningOutside--;
    });
  }

  async close(): Promise<void> {
    await this.#awaitSearch();
    this.#search.close();
  }

  async #awaitSearch(): Promise<void> {
    const { background } = this.#search;
    if (background) await withDeadline(background, SEARCH_WAIT_MS).catch(() => {});
  }

  /** The kernel tells at once of a change in a known repository. A new one has to be searched for. */
  #keepWatch(): void {
    this.#watchFolders();
    clearTimeout(this.#timer);
    const newest = this.#running.at(-1);
    if (!newest) return;
    const byAge = Math.min((Date.now() - newest.startedAt) * PAUSE.ofAge, PAUSE.maxMs);
    const pauseMs = Math.max(PAUSE.minMs, byAge, this.#search.costMs * PAUSE.ofSearch);
    this.#timer = setTimeout(() => {
      if (!this.#search.background) this.#searchAndCheck();
      this.#keepWatch();
    }, pauseMs).unref();
  }

  #watchFolders(): void {
    const gitDirs = this.#running.length > 0 ? this.repositories.gitDirs.slice(0, MAX_WATCHED_FOLDERS) : [];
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

  #searchAndCheck(): void {
    this.#search.run();
    this.#check();
  }

  #check(): void {
    const { userHome } = this.options.places;
    this.repositories.update();
    this.#watchFolders();
    const own = new Set(this.repositories.gitDirs.flatMap((dir) => GUARDED_NAMES.map((name) => join(dir, name))));
    const blamed: Suspect[] = [];
    // The walk follows the user's own includes alone. One that a command has added could name any file of the project.
    includedBy([...own, ...userConfigs(userHome)], userHome, (named) => {
      const path = own.has(named) ? named : real(named);
      blamed.push(...this.#checkFile(path));
      return this.#changes.usersText(path);
    });
    if (blamed.length === 0 || ++this.#rounds < MAX_ROUNDS) return;
    // Nothing tells which of several it was.
    for (const suspect of new Set(blamed)) {
      suspect.wasStopped = true;
      suspect.stop();
    }
  }

  /** Gives the processes on whose account something was removed. */
  #checkFile(path: string): Suspect[] {
    const before = this.files.get(path);
    const stamp = stampOf(path);
    if (stamp === before?.stamp) return [];
    const folder = statsOf(dirname(path))?.ino;
    this.files.set(path, { stamp, folder });

    const suspects = before ? this.#running : this.#runningWhenMade(path);
    const mounted = suspects.filter(({ confinement }) => accessTo(confinement, path) === "mounted");
    // A mount moves along with its folder, and ends with its file.
    const isUnmounted = before && (before.folder !== folder || !stamp);
    if (isUnmounted) for (const { lostMounts } of mounted) lostMounts.add(path);
    if (!stamp) return [];

    const writers = suspects.filter((each) => accessTo(each.confinement, path) === "open" || each.lostMounts.has(path));
    for (const { lostMounts } of mounted) lostMounts.add(path);

    if (writers.length === 0 || this.#runningOutside > 0) {
      this.#changes.accept(path, writers.length + mounted.length > 0);
      return [];
    }
    const removed = this.#changes.takeBack(path);
    if (!removed) return [];
    for (const writer of writers) writer.removed.add(removed);
    return writers;
  }

  /** For a file that we see for the first time. */
  #runningWhenMade(path: string): Suspect[] {
    const time = statsOf(real(path))?.ctimeMs ?? 0;
    const ranThen = ({ startedAt, endedAt = Infinity }: Suspect): boolean =>
      startedAt - CLOCK_STEP_MS <= time && time <= endedAt;
    return [...this.#ended, ...this.#running].filter(ranThen);
  }
}
