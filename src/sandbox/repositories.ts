// The git repositories that commands can reach, and which of them are the user's own.
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../base/errors.js";
import { real } from "../files/disk.js";
import { gitDirOf, gitPaths, relatedGitDirs } from "../files/git-paths.js";
import type { Places } from "../files/places.js";
import type { AskGit } from "./ask-git.js";
import { stampOf } from "./git-config.js";
import { statsOf } from "./layout.js";

/** Each costs every command some mounts. */
const MAX_PROTECTED = 50;
/** In an index: the mode of an entry that is a repository, and the mark of entries that are kept in another file. */
const INDEX_MARKS = ["\0\0\xe0\0", "link\0"];

export class Repositories {
  /** The folders that hold a `.git`, the nearest first. */
  readonly checkouts: Set<string>;
  readonly bare = new Set<string>();
  /** The git folders of all these, as of the latest `update`. */
  gitDirs: string[] = [];
  /** By checkout: the repositories that its index names, and the stamp that the index had then. */
  readonly #indexes = new Map<string, { stamp: string; paths: string[] }>();
  /** By checkout, as decided when it was first seen. */
  readonly #deservesProtection = new Map<string, boolean>();
  readonly #isIgnored = new Map<string, boolean>();

  constructor(
    private readonly places: Places,
    private readonly askGit: AskGit,
    private readonly mayBeFromCommand: (path: string) => boolean,
  ) {
    this.checkouts = new Set([places.projectRoot]);
  }

  /** Forgets what is gone, and adds every repository that `git status` in a known one would enter. */
  update(): void {
    const { projectRoot } = this.places;
    // The project's own counts before it exists.
    const found = new Set([real(gitDirOf(projectRoot))]);
    // The loop also visits the checkouts that it adds.
    for (const checkout of this.checkouts) {
      const gitDir = real(gitDirOf(checkout));
      if (!statsOf(gitDir)?.isDirectory()) {
        this.#deservesProtection.delete(checkout);
        if (!statsOf(checkout) && checkout !== projectRoot) this.checkouts.delete(checkout);
        continue;
      }
      found.add(gitDir);
      if (!this.#deservesProtection.has(checkout)) this.#deservesProtection.set(checkout, this.#isUsers(checkout));
      for (const path of this.#indexed(checkout, join(gitDir, "index"))) this.checkouts.add(path);
    }
    for (const dir of this.bare) if (!statsOf(dir)) this.bare.delete(dir);
    this.gitDirs = [...new Set([...found, ...this.bare].flatMap(relatedGitDirs))];
  }

  /** What git would run or obey in the user's other repositories. What `rm -r` has left of one no longer counts. */
  protectedPaths(): string[] {
    const checkouts = [...this.#deservesProtection]
      .filter(([checkout, deserves]) => deserves && statsOf(join(checkout, ".git/HEAD")))
      .slice(0, MAX_PROTECTED);
    return [...new Set(checkouts.flatMap(([projectRoot]) => gitPaths({ ...this.places, projectRoot }).protected))];
  }

  /** Commands must stay free to remove a repository that they made, and a build tool's clone in an ignored folder. */
  #isUsers(checkout: string): boolean {
    const config = join(checkout, ".git/config");
    if (checkout === this.places.projectRoot || !statsOf(config) || this.mayBeFromCommand(config)) return false;
    const parent = dirname(checkout);
    if (parent === this.places.projectRoot) return true;
    if (!this.#isIgnored.has(parent)) {
      this.#isIgnored.set(parent, this.askGit(parent, ["check-ignore", "--no-index", "."]) !== undefined);
    }
    return !this.#isIgnored.get(parent);
  }

  /** The repositories that the checkout's index names. They count however far away they lie. */
  #indexed(checkout: string, index: string): string[] {
    const stamp = stampOf(index);
    const known = this.#indexes.get(checkout);
    if (known?.stamp === stamp) return known.paths;
    const entries = stamp && mayNameRepositories(index) ? this.askGit(checkout, ["ls-files", "--stage", "-z"]) : "";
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
