// The git repositories that commands can reach, and which of them are the user's own.
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../../base/errors.js";
import { entriesOf, real, stampOf, statsOf } from "../../files/disk.js";
import type { Places } from "../../files/places.js";
import { gitDirOf, relatedGitDirs } from "../../git/paths.js";
import type { AskGit } from "../../git/query.js";

const MAX_WALKED_FOLDERS = 5000;
const UNWALKED = new Set([".git", "node_modules"]);
/** Each costs every command some mounts. */
const MAX_PROTECTED = 50;
/** In an index: the mode of an entry that is a repository, and the mark of entries that are kept in another file. */
const INDEX_MARKS = ["\0\0\xe0\0", "link\0"];

export class Repositories {
  /** The folders that hold a `.git`, the nearest first, and whether each is the user's own. */
  readonly #checkouts = new Map<string, boolean | undefined>();
  readonly #bare = new Set<string>();
  /** Past the walk's bound. They stay so while anything runs, or a repository of the user's there could pass for new. */
  readonly #beyondBound = new Set<string>();
  /** What a folder or an index named when it had that stamp. */
  readonly #listed = new Map<string, { stamp: string; paths: string[] }>();

  constructor(
    private readonly places: Places,
    private readonly askGit: AskGit,
  ) {
    this.#checkouts.set(places.projectRoot, false);
  }

  /** The git folders of the project, of what a walk of `roots` finds, and of all that `git status` in those would enter. */
  findGitDirs(roots: string[], isAnythingRunning: boolean): string[] {
    if (!isAnythingRunning) this.#beyondBound.clear();
    const queue = new Set(roots);
    for (const dir of queue) {
      for (const subfolder of this.#list(dir, () => this.#subfolders(dir))) {
        const fits = queue.size < MAX_WALKED_FOLDERS && !this.#beyondBound.has(subfolder);
        (fits ? queue : this.#beyondBound).add(subfolder);
      }
    }
    const gitDirs = [...this.#bare];
    // The loop also visits the checkouts that it adds.
    for (const [checkout, isUsers] of this.#checkouts) {
      const gitDir = real(gitDirOf(checkout));
      if (!statsOf(gitDir)?.isDirectory()) {
        this.#checkouts.set(checkout, undefined);
        continue;
      }
      gitDirs.push(gitDir);
      this.#checkouts.set(checkout, isUsers ?? (!isAnythingRunning && !this.#isInIgnoredFolder(checkout)));
      const index = real(join(gitDir, "index"));
      for (const path of this.#list(index, () => this.#indexed(checkout, index))) this.#add(path);
    }
    return [...new Set(gitDirs.flatMap(relatedGitDirs))];
  }

  /**
   * The roots of the user's other repositories. Commands must stay free to remove one that they made, and a build
   * tool's clone in an ignored folder. What `rm -r` has left of one no longer counts.
   */
  usersOwn(): string[] {
    const isWhole = (root: string): boolean => root !== this.places.projectRoot && !!statsOf(join(root, ".git/HEAD"));
    return [...this.#checkouts]
      .flatMap(([root, isUsers]) => (isUsers && isWhole(root) ? root : []))
      .slice(0, MAX_PROTECTED);
  }

  #add(checkout: string): void {
    if (!this.#checkouts.has(checkout)) this.#checkouts.set(checkout, undefined);
  }

  #isInIgnoredFolder(checkout: string): boolean {
    const parent = dirname(checkout);
    if (parent === this.places.projectRoot || !statsOf(join(checkout, ".git/HEAD"))) return false;
    return this.askGit(parent, ["check-ignore", "--no-index", "."]) !== undefined;
  }

  /** Only a folder or an index that has changed is read again. */
  #list(path: string, read: () => string[]): string[] {
    const stamp = stampOf(statsOf(path));
    const known = this.#listed.get(path);
    if (known?.stamp === stamp) return known.paths;
    const paths = read();
    this.#listed.set(path, { stamp, paths });
    return paths;
  }

  /** Also notes whether the folder is a repository. */
  #subfolders(dir: string): string[] {
    const entries = entriesOf(dir);
    // In any letter case, which is all one to a Mac's disk.
    const names = new Set(entries.map(({ name }) => name.toLowerCase()));
    if (names.has(".git")) this.#add(dir);
    const isBare = names.has("head") && (names.has("commondir") || (names.has("objects") && names.has("refs")));
    if (isBare) this.#bare.add(dir);
    else this.#bare.delete(dir);
    return entries
      .filter((entry) => entry.isDirectory() && !UNWALKED.has(entry.name) && !(isBare && entry.name === "objects"))
      .map(({ name }) => join(dir, name));
  }

  /** The repositories that the checkout's index names. Most name none, which a search of its bytes shows sooner than git. */
  #indexed(checkout: string, index: string): string[] {
    if (!statsOf(index)?.isFile()) return [];
    const bytes = attempt(() => readFileSync(index));
    if (bytes && !INDEX_MARKS.some((mark) => bytes.includes(mark, 0, "latin1"))) return [];
    const entries = this.askGit(checkout, ["ls-files", "--stage", "-z"]) ?? "";
    return [...entries.matchAll(/(?:^|\0)160000 [^\t]*\t([^\0]+)/g)].map(([, name = ""]) =>
      real(join(checkout, Buffer.from(name, "latin1").toString())),
    );
  }
}
