// Finds the git repositories in the folders that commands can write to.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../base/errors.js";
import { monotonicMs } from "../base/time.js";
import { entriesOf, real } from "../files/disk.js";
import { controlFiles, gitDirOf, relatedGitDirs } from "../files/git-paths.js";
import { stampOf } from "./git-config.js";
import { statsOf } from "./layout.js";

const MAX_SEARCH_MS = 100;
const UNSEARCHED = new Set([".git", "node_modules"]);
/** The coarsest clock of a file system. A folder that changed so lately can change again with no new time. */
export const CLOCK_STEP_MS = 2000;
/** Each costs every command some mounts. */
const MAX_PROTECTED = 50;
const GIT_TIMEOUT_MS = 5000;
const MAX_GIT_OUTPUT_BYTES = 256 * 1024 * 1024;
/** In an index: the mode of an entry that is a repository, and the mark of entries that are kept in another file. */
const INDEX_MARKS = ["\0\0\xe0\0", "link\0"];

/** Gives git's output, one character for each byte, or nothing if it failed. */
export type ReadingGit = (cwd: string, args: string[], input?: string) => string | undefined;

/** It runs outside the sandbox on what commands wrote, so only for verbs that start no program under these settings. */
export function readingGit(findGit: () => string | undefined, userHome: string): ReadingGit {
  const env = { HOME: userHome, GIT_ALLOW_PROTOCOL: "none" };
  const settings = ["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", "-c", "safe.directory=*"];
  const limits = { timeout: GIT_TIMEOUT_MS, maxBuffer: MAX_GIT_OUTPUT_BYTES };
  return (cwd, args, input) => {
    const git = findGit();
    const options = { cwd, env, input, encoding: "latin1", stdio: "pipe", ...limits } as const;
    return git && attempt(() => execFileSync(git, [...settings, ...args], options));
  };
}

interface Folder {
  /** Missing while a listing cannot be trusted to be the last with this time. */
  changedAt?: number;
  subfolders: string[];
}

export class Repositories {
  /** The folders that hold a `.git`, the nearest first. */
  readonly #checkouts: Set<string>;
  /** The folders that git takes for a bare repository. It reads their config when it is run inside one. */
  readonly #bare = new Set<string>();
  readonly #folders = new Map<string, Folder>();
  /** By checkout: the repositories that its index names, and the stamp that the index had then. */
  readonly #indexes = new Map<string, { stamp: string; paths: string[] }>();
  /** By checkout: whether it is one that the user works in. */
  readonly #isUsers = new Map<string, boolean>();
  readonly #isIgnored = new Map<string, boolean>();

  constructor(
    private readonly projectRoot: string,
    private readonly git: ReadingGit,
  ) {
    this.#checkouts = new Set([projectRoot]);
  }

  /** Looks through the roots, the nearest folders first. Only a folder that has changed is listed again. */
  search(roots: string[]): void {
    const until = monotonicMs() + MAX_SEARCH_MS;
    const queue = new Set(roots);
    for (const dir of queue) {
      if (monotonicMs() > until && !roots.includes(dir)) return;
      for (const name of this.#list(dir)) queue.add(join(dir, name));
    }
  }

  /**
   * The git folders of all that has been found, and of every repository that `git status` in one of those enters.
   * `isIdle` says that no command can have made what is new.
   */
  gitDirs(isIdle: boolean): string[] {
    // The project's own counts before it exists.
    const found = new Set([real(gitDirOf(this.projectRoot))]);
    for (const checkout of this.#checkouts) {
      const gitDir = real(gitDirOf(checkout));
      if (!statsOf(gitDir)?.isDirectory()) {
        this.#isUsers.delete(checkout);
        if (!statsOf(checkout) && checkout !== this.projectRoot) this.#checkouts.delete(checkout);
        continue;
      }
      if (!this.#isUsers.has(checkout)) this.#isUsers.set(checkout, isIdle && this.#isWorkedIn(checkout));
      found.add(gitDir);
      for (const path of this.#indexed(checkout, join(gitDir, "index"))) this.#checkouts.add(path);
    }
    for (const dir of this.#bare) if (!statsOf(dir)) this.#bare.delete(dir);
    return [...new Set([...found, ...this.#bare].flatMap(relatedGitDirs))];
  }

  /** The configs and hooks of the user's other repositories. One that a command made, it may also move or remove. */
  protectedPaths(): string[] {
    const checkouts = [...this.#isUsers].filter(([, isUsers]) => isUsers).slice(0, MAX_PROTECTED);
    return checkouts.flatMap(([checkout]) => controlFiles(real(gitDirOf(checkout))));
  }

  /** Not a linked worktree, which has no config of its own, nor a clone that a build tool keeps in an ignored folder. */
  #isWorkedIn(checkout: string): boolean {
    if (checkout === this.projectRoot || statsOf(join(gitDirOf(checkout), "commondir"))) return false;
    const parent = dirname(checkout);
    if (parent === this.projectRoot) return true;
    const isIgnored =
      this.#isIgnored.get(parent) ?? this.git(parent, ["check-ignore", "--no-index", "."]) !== undefined;
    this.#isIgnored.set(parent, isIgnored);
    return !isIgnored;
  }

  #list(dir: string): string[] {
    const stats = statsOf(dir);
    if (!stats?.isDirectory()) return [];
    const known = this.#folders.get(dir);
    if (known?.changedAt === stats.ctimeMs) return known.subfolders;

    const entries = entriesOf(dir);
    // In any letter case, which is all one to a Mac's disk.
    const names = new Set(entries.map(({ name }) => name.toLowerCase()));
    if (names.has(".git")) this.#checkouts.add(dir);
    const isBare = names.has("head") && (names.has("commondir") || (names.has("objects") && names.has("refs")));
    if (isBare) this.#bare.add(dir);
    const subfolders = entries
      .filter((entry) => entry.isDirectory() && !UNSEARCHED.has(entry.name) && !(isBare && entry.name === "objects"))
      .map(({ name }) => name);
    const changedAt = Date.now() - stats.ctimeMs > CLOCK_STEP_MS ? stats.ctimeMs : undefined;
    this.#folders.set(dir, { changedAt, subfolders });
    return subfolders;
  }

  /** The repositories that the checkout's index names. They count however far away they lie. */
  #indexed(checkout: string, index: string): string[] {
    const stamp = stampOf(index);
    const known = this.#indexes.get(checkout);
    if (known?.stamp === stamp) return known.paths;
    const entries = stamp && mayNameRepositories(index) ? this.git(checkout, ["ls-files", "--stage", "-z"]) : "";
    const paths = [...(entries ?? "").matchAll(/(?:^|\0)160000 [^\t]*\t([^\0]+)/g)]
      .map(([, name = ""]) => Buffer.from(name, "latin1").toString())
      .map((name) => real(join(checkout, name)));
    this.#indexes.set(checkout, { stamp, paths });
    return paths;
  }
}

/** Most do not, and this is much quicker than asking git. */
function mayNameRepositories(index: string): boolean {
  const bytes = attempt(() => readFileSync(index));
  return !bytes || INDEX_MARKS.some((mark) => bytes.includes(mark, 0, "latin1"));
}
