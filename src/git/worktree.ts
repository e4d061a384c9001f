// Makes, inspects and removes the git worktree that --worktree names.
import { cpSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { execa } from "execa";
import { attempt, codeOf, messageOf, UserError } from "../base/errors.js";
import { entriesOf, smallText, stampOf, statsOf } from "../files/disk.js";
import { isInside, realPath } from "../files/paths.js";
import { type Env, WORKTREES } from "../files/places.js";
import { gitDirOf } from "./paths.js";

const NAME = /^\w[\w-]*(\.[\w-]+)*$/;
const MAX_NAME_CHARACTERS = 64;
const SUBMODULE_MODE = "160000";
/** It enters no submodule, whose config a command may have written. */
const STATUS = ["status", "--porcelain", "-z", "--ignore-submodules=dirty"];
const INCLUDE_FILE = ".worktreeinclude";
/** A worktree is locked with this reason until it is complete, so one whose making was killed is known. */
const BEING_MADE = "minicoder is making it";

export interface Worktree {
  name: string;
  path: string;
  branch: string;
  /** The main checkout. */
  repository: string;
  commonDir: string;
  /** The root of the checkout that the user started from. */
  checkout: string;
  /** Where the run started, relative to the root of its checkout. */
  subfolder: string;
  git(cwd: string, args: string[], input?: string): Promise<string>;
}

/** What this run made, and may therefore remove. */
export interface Made {
  commit: string;
  isNewBranch: boolean;
  /** The stamp of each file that .worktreeinclude brought. */
  copies: Map<string, string>;
}

export async function locateWorktree(cwd: string, name: string, env: Env): Promise<Worktree> {
  const git: Worktree["git"] = (folder, args, input) => runGit(folder, args, env, input);
  if (!NAME.test(name) || name.length > MAX_NAME_CHARACTERS) {
    const rule = `Use up to ${MAX_NAME_CHARACTERS} letters, digits, dots, - and _`;
    throw new UserError(`"${name}" cannot name a worktree. ${rule}, and put a folder before --worktree.`);
  }
  if (!existsSync(cwd)) throw new UserError(`There is no folder ${cwd}. --worktree needs a git repository.`);
  const where = await git(cwd, ["rev-parse", "--git-common-dir", "--show-toplevel", "--show-prefix"]).catch((error) => {
    throw new UserError(`--worktree needs a working git repository, but ${messageOf(error)}`);
  });
  const [common = "", top = "", subfolder = ""] = where.split("\n");
  // Seen from another worktree, a name must mean the same one. The main checkout holds the common .git folder.
  const commonDir = resolve(cwd, common);
  const repository = commonDir.endsWith("/.git") ? dirname(commonDir) : top;
  const path = realPath(join(repository, WORKTREES, name));
  const checkout = top === path ? repository : top;
  return { name, path, branch: `worktree-${name}`, repository, commonDir, checkout, subfolder, git };
}

/** It is complete afterwards, or else gone. */
export async function addWorktree(worktree: Worktree): Promise<Made> {
  const { name, path, branch, checkout, git } = worktree;
  const exists = (ref: string): Promise<boolean> =>
    git(checkout, ["rev-parse", "--verify", ref]).then(Boolean, () => false);
  const forceRemoval = (): Promise<string> => git(checkout, ["worktree", "remove", "-ff", path]).catch(() => "");
  if (!(await exists("HEAD"))) throw new UserError("--worktree starts from a commit, and there is none. Commit first.");
  mkdirSync(dirname(path), { recursive: true });
  // This .gitignore ignores itself too, so `git status` stays as it was and no file of the user's is edited.
  attempt(() => writeFileSync(join(dirname(path), ".gitignore"), "*\n", { flag: "wx" }));
  // git still has a worktree on its list whose folder was deleted by hand.
  if (!existsSync(path)) await forceRemoval();
  const isNewBranch = !(await exists(`refs/heads/${branch}`));
  try {
    const target = isNewBranch ? ["-b", branch, path] : [path, branch];
    await git(checkout, ["worktree", "add", "--quiet", "--lock", "--reason", BEING_MADE, ...target]);
    const copies = await copyIncluded(worktree);
    await git(checkout, ["worktree", "unlock", path]);
    return { commit: await git(path, ["rev-parse", "HEAD"]), isNewBranch, copies };
  } catch (error) {
    const wasCheckedOut = existsSync(join(gitDirOf(path), "index"));
    if (existsSync(join(path, ".git"))) await forceRemoval();
    if (isNewBranch) await git(checkout, ["branch", "-D", branch]).catch(() => {});
    const advice = wasCheckedOut ? `\nCheck your post-checkout hook and ${INCLUDE_FILE}.` : "";
    throw new UserError(`The worktree ${name} could not be made: ${messageOf(error)}${advice}`);
  }
}

/** Copies only what the worktree ignores, so that no commit there picks up a file such as .env. */
async function copyIncluded({ path, checkout, git }: Worktree): Promise<Made["copies"]> {
  const copies: Made["copies"] = new Map();
  if (!existsSync(join(checkout, INCLUDE_FILE))) return copies;
  const matching = await git(checkout, ["ls-files", "-z", "--others", "--ignored", `--exclude-from=${INCLUDE_FILE}`]);
  // Git lists a nested repository, such as another worktree, as a folder.
  const files = matching.split("\0").filter((name) => name && !name.endsWith("/") && !name.startsWith(WORKTREES));
  const ignored = await git(path, ["check-ignore", "-z", "--stdin"], files.join("\0"));
  for (const name of ignored.split("\0").filter(Boolean)) {
    cpSync(join(checkout, name), join(path, name), { verbatimSymlinks: true, preserveTimestamps: true });
    copies.set(name, stampOf(statsOf(join(path, name))));
  }
  return copies;
}

/** The untracked and ignored paths of the checkout, those nearest to its root first. A whole folder counts as one. */
export async function listUntracked({ checkout, git }: Worktree): Promise<string[]> {
  const listed = await git(checkout, ["ls-files", "-z", "--others", "--directory", "--no-empty-directory"]);
  const depthOf = (name: string): number => name.slice(0, -1).split("/").length;
  const names = listed.split("\0").filter((name) => name && !name.startsWith(".minicoder/"));
  return names.sort((a, b) => depthOf(a) - depthOf(b));
}

/** The worktree's own git folder. Undefined if its `.git` file leads out of the repository, as after a move. */
export function ownGitDir({ path, commonDir }: Worktree): string | undefined {
  const gitDir = realPath(gitDirOf(path));
  return isInside(realPath(join(commonDir, "worktrees")), gitDir) && existsSync(gitDir) ? gitDir : undefined;
}

/** Git writes the index when it has checked out every file. */
export function isComplete(gitDir: string): boolean {
  return existsSync(join(gitDir, "index")) && smallText(join(gitDir, "locked")).trim() !== BEING_MADE;
}

/** False if the worktree holds any work, and is therefore kept. */
export async function removeIfUnchanged(worktree: Worktree, gitDir: string, made: Made): Promise<boolean> {
  const { path, branch, repository, git } = worktree;
  if (await hasChanged(worktree, gitDir, made)) return false;
  await git(repository, ["worktree", "remove", path]);
  if (made.isNewBranch) await git(repository, ["branch", "-D", branch]);
  return true;
}

/** What the worktree has that the checkout lacks. */
export async function findWork(
  worktree: Worktree,
  gitDir: string,
): Promise<{ hasEdits: boolean; hasCommits: boolean; ignored: string[] }> {
  const inside = gitInside(worktree, gitDir);
  const base = await worktree.git(worktree.checkout, ["rev-parse", "HEAD"]);
  const entries = (await inside(...STATUS, "--ignored", "--untracked-files=normal")).split("\0").filter(Boolean);
  const ignored = entries.filter((entry) => entry.startsWith("!! ")).map((entry) => entry.slice(3));
  return {
    ignored,
    hasEdits: entries.length > ignored.length,
    hasCommits: (await inside("rev-list", "-1", `${base}..HEAD`)) !== "",
  };
}

/** Git runs outside the sandbox here, so it must not follow a .git file that a command may have written. */
function gitInside({ path, git }: Worktree, gitDir: string): (...args: string[]) => Promise<string> {
  return (...args) => git(path, [`--git-dir=${gitDir}`, "--work-tree=.", ...args]);
}

/** An ignored file counts, since it may be the only copy of something, unless it is an untouched copy. */
async function hasChanged(worktree: Worktree, gitDir: string, { commit, copies }: Made): Promise<boolean> {
  const { path, branch } = worktree;
  const inside = gitInside(worktree, gitDir);
  const commits = await inside("rev-parse", "HEAD", `refs/heads/${branch}`);
  if (commits !== `${commit}\n${commit}`) return true;
  // A commit that HEAD has moved away from is named only in the worktree's reflog, which removal would delete.
  const visited = await inside("rev-list", "--walk-reflogs", "HEAD");
  if (visited.split("\n").some((each) => each && each !== commit)) return true;
  const index = await inside("ls-files", "-z", "-v", "--stage");
  if (index.split("\0").some((entry) => hidesWork(path, entry))) return true;
  const entries = (await inside(...STATUS, "--ignored", "--untracked-files=all")).split("\0").filter(Boolean);
  return entries.map((entry) => entry.slice(3)).some((name) => copies.get(name) !== stampOf(statsOf(join(path, name))));
}

/** `git status` overlooks files in a submodule that is not checked out, and those marked as unchanged or skipped. */
function hidesWork(root: string, indexEntry: string): boolean {
  const [, tag, mode, name] = /^(\S) (\d+) .+?\t(.+)/s.exec(indexEntry) ?? [];
  if (!name) return false;
  return mode === SUBMODULE_MODE ? entriesOf(join(root, name)).length > 0 : tag !== "H" && existsSync(join(root, name));
}

async function runGit(cwd: string, args: string[], env: Env, input = ""): Promise<string> {
  const result = await execa("git", args, { cwd, env, extendEnv: false, input, reject: false });
  // check-ignore exits with 1 when it finds nothing.
  if (!result.failed || (args[0] === "check-ignore" && result.exitCode === 1)) return result.stdout;
  if (codeOf(result) === "ENOENT") throw new UserError("git is missing. Install it, or start without the flag.");
  throw new UserError(`git says: ${result.stderr || `exit code ${result.exitCode}`}`);
}
