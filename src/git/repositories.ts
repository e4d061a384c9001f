// The git repositories that commands can reach, and which of them are the user's own.
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../base/errors.js";
import { entriesOf, real, smallText, stampOf, statsOf } from "../files/disk.js";
import type { Places } from "../files/places.js";
import { CONFIG_FILES, gitDirOf, relatedGitDirs } from "./paths.js";
import type { AskGit } from "./query.js";

const MAX_WALKED_FOLDERS = 5000;
const UNWALKED = new Set([".git", "node_modules"]);
/** Each protected repository costs every command some mounts. */
const MAX_PROTECTED = 50;
/** In an index: the mode of an entry that is a repository, and the mark of entries that are kept in another file. */
const INDEX_MARKS = ["\0\0\xe0\0", "link\0"];

export class Repositories {
  readonly #projectRoot: string;
  readonly #askGit: AskGit;
  /** The folders that hold a `.git`, the nearest first, and whether each is the user's own. */
  readonly #checkouts = new Map<string, boolean | undefined>();
  readonly #bare = new Set<string>();
  /** Folders past the walk's limit. They stay unsearched while anything runs, or a user's repository there would look new. */
  readonly #pastLimit = new Set<string>();
  /** A cache: the subfolders of each folder, and the repositories in each index. */
  readonly #listed = new Map<string, { stamp: string; paths: string[] }>();

  constructor(places: Places, askGit: AskGit) {
    this.#projectRoot = places.projectRoot;
    this.#askGit = askGit;
    this.#checkouts.set(places.projectRoot, false);
  }

  /** The configs and hook folders of the project, of the repositories under `roots`, and of those that their indexes name. */
  findConfigsAndHooks(roots: string[], isAnythingRunning: boolean): string[] {
    if (!isAnythingRunning) this.#pastLimit.clear();
    const queue = new Set(roots);
    for (const dir of queue) {
      for (const subfolder of this.#list(dir, () => this.#subfolders(dir))) {
        const fits = queue.size < MAX_WALKED_FOLDERS && !this.#pastLimit.has(subfolder);
        (fits ? queue : this.#pastLimit).add(subfolder);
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
    return gitDirs.flatMap(relatedGitDirs).flatMap((dir) => [...CONFIG_FILES, "hooks"].map((name) => join(dir, name)));
  }

  /**
   * The roots of the user's other repositories. Commands must stay free to remove one that they made, and a build
   * tool's clone in an ignored folder. What `rm -r` has left of one no longer counts.
   */
  usersOwn(): string[] {
    const isWhole = (root: string): boolean => root !== this.#projectRoot && !!statsOf(join(root, ".git/HEAD"));
    return [...this.#checkouts]
      .flatMap(([root, isUsers]) => (isUsers && isWhole(root) ? root : []))
      .slice(0, MAX_PROTECTED);
  }

  /** `git init` and `git clone` copy the hooks of the user's template into each new repository. */
  isFromUsersTemplate(hook: string, content?: Buffer): boolean {
    const template = this.#askGit("/", ["config", "--path", "init.templateDir"])?.trim();
    return !!template && smallText(join(template, "hooks", hook)) === content?.toString();
  }

  #add(checkout: string): void {
    if (!this.#checkouts.has(checkout)) this.#checkouts.set(checkout, undefined);
  }

  #isInIgnoredFolder(checkout: string): boolean {
    const parent = dirname(checkout);
    if (parent === this.#projectRoot || !statsOf(join(checkout, ".git/HEAD"))) return false;
    return this.#askGit(parent, ["check-ignore", "--no-index", "."]) !== undefined;
  }

  /** Calls `read` only if the folder or index at `path` has changed. */
  #list(path: string, read: () => string[]): string[] {
    const stamp = stampOf(statsOf(path));
    const known = this.#listed.get(path);
    if (known?.stamp === stamp) return known.paths;
    const paths = read();
    this.#listed.set(path, { stamp, paths });
    return paths;
  }

  /** Lists the subfolders to walk, and notes whether `dir` is a repository. */
  #subfolders(dir: string): string[] {
    const entries = entriesOf(dir);
    // Names are compared in lower case, because a Mac's disk ignores case.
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
    const entries = this.#askGit(checkout, ["ls-files", "--stage", "-z"]) ?? "";
    return [...entries.matchAll(/(?:^|\0)160000 [^\t]*\t([^\0]+)/g)].map(([, name = ""]) =>
      real(join(checkout, Buffer.from(name, "latin1").toString())),
    );
  }
}
