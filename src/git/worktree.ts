// Makes, inspects and removes the git worktree that --worktree names.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { execa } from "execa";
import { attempt, codeOf, UserError } from "../base/errors.js";
import { entriesOf } from "../files/disk.js";
import { realPath } from "../files/paths.js";
import { type Env, WORKTREES } from "../files/places.js";

const NAME = /^\w[\w-]*(\.[\w-]+)*$/;
const MAX_NAME_CHARACTERS = 64;
const SUBMODULE_MODE = "160000";

export interface Worktree {
  name: string;
  path: string;
  branch: string;
  /** The main checkout. */
  repository: string;
  /** Where the run started, relative to the root of its checkout. */
  subfolder: string;
  git(cwd: string, ...args: string[]): Promise<string>;
}

/** What this run made, and may therefore remove. */
export interface Made {
  commit: string;
  gitDir: string;
  isNewBranch: boolean;
}

export async function locateWorktree(cwd: string, name: string, env: Env): Promise<Worktree> {
  const git: Worktree["git"] = (folder, ...args) => runGit(folder, args, env);
  if (!NAME.test(name) || name.length > MAX_NAME_CHARACTERS) {
    const rule = `Use up to ${MAX_NAME_CHARACTERS} letters, digits, dots, - and _`;
    throw new UserError(`"${name}" cannot name a worktree. ${rule}, and put a folder before --worktree.`);
  }
  if (!existsSync(cwd)) throw new UserError(`There is no folder ${cwd}. --worktree needs a git repository.`);
  // Seen from another worktree, a name must mean the same one. The main checkout holds the common .git folder.
  const commonDir = resolve(cwd, await git(cwd, "rev-parse", "--git-common-dir"));
  const repository = commonDir.endsWith("/.git") ? dirname(commonDir) : await git(cwd, "rev-parse", "--show-toplevel");
  const subfolder = await git(cwd, "rev-parse", "--show-prefix");
  return {
    name,
    path: realPath(join(repository, WORKTREES, name)),
    branch: `worktree-${name}`,
    repository,
    subfolder,
    git,
  };
}

export async function addWorktree({ path, branch, repository, git }: Worktree, cwd: string): Promise<Made> {
  const exists = (ref: string): Promise<boolean> => git(cwd, "rev-parse", "--verify", ref).then(Boolean, () => false);
  if (!(await exists("HEAD"))) throw new UserError("--worktree starts from a commit, and there is none. Commit first.");
  mkdirSync(dirname(path), { recursive: true });
  // This .gitignore ignores itself too, so `git status` stays as it was and no file of the user's is edited.
  attempt(() => writeFileSync(join(dirname(path), ".gitignore"), "*\n", { flag: "wx" }));
  // git still has a worktree on its list whose folder was deleted by hand.
  if (!existsSync(path)) await git(repository, "worktree", "remove", path).catch(() => {});
  const isNewBranch = !(await exists(`refs/heads/${branch}`));
  await git(cwd, "worktree", "add", "--quiet", ...(isNewBranch ? ["-b", branch, path] : [path, branch]));
  const commit = await git(path, "rev-parse", "HEAD");
  return { commit, gitDir: await git(path, "rev-parse", "--absolute-git-dir"), isNewBranch };
}

/** False if the worktree holds any work, and is therefore kept. */
export async function removeIfUnchanged(worktree: Worktree, made: Made): Promise<boolean> {
  const { path, branch, repository, git } = worktree;
  if (await hasChanged(worktree, made)) return false;
  await git(repository, "worktree", "remove", path);
  if (made.isNewBranch) await git(repository, "branch", "-D", branch);
  return true;
}

/** An ignored file counts, since it may be the only copy of something. */
async function hasChanged({ path, branch, git }: Worktree, { commit, gitDir }: Made): Promise<boolean> {
  // Git runs outside the sandbox here, so it must not follow a .git file, or enter a repository, that a command may have written.
  const inside = (...args: string[]): Promise<string> => git(path, `--git-dir=${gitDir}`, "--work-tree=.", ...args);
  const commits = await inside("rev-parse", "HEAD", `refs/heads/${branch}`);
  if (commits !== `${commit}\n${commit}`) return true;
  // A commit that HEAD has moved away from is named only in the worktree's reflog, which removal would delete.
  const visited = await inside("rev-list", "--walk-reflogs", "HEAD");
  if (visited.split("\n").some((each) => each && each !== commit)) return true;
  const index = await inside("ls-files", "-z", "-v", "--stage");
  if (index.split("\0").some((entry) => hidesWork(path, entry))) return true;
  const everything = ["--ignored", "--untracked-files=normal", "--ignore-submodules=dirty"];
  return (await inside("status", "--porcelain", ...everything)) !== "";
}

/** `git status` overlooks files in a submodule that is not checked out, and those marked as unchanged or skipped. */
function hidesWork(root: string, indexEntry: string): boolean {
  const [, tag, mode, name] = /^(\S) (\d+) .+?\t(.+)/s.exec(indexEntry) ?? [];
  if (!name) return false;
  return mode === SUBMODULE_MODE ? entriesOf(join(root, name)).length > 0 : tag !== "H" && existsSync(join(root, name));
}

async function runGit(cwd: string, args: string[], env: Env): Promise<string> {
  const result = await execa("git", args, { cwd, env, extendEnv: false, stdin: "ignore", reject: false });
  if (!result.failed) return result.stdout;
  if (codeOf(result) === "ENOENT") throw new UserError("--worktree needs git. Install it, or start without the flag.");
  throw new UserError(`--worktree needs a working git repository, but git says: ${result.stderr || result.message}`);
}
