// --worktree: runs a front end in a git worktree of its own, and removes that again if nothing in it changed.

import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { execa } from "execa";
import { attempt, codeOf, messageOf, UserError } from "../base/errors.js";
import { Secrets } from "../base/secrets.js";
import { inert } from "../base/terminal-text.js";
import { entriesOf } from "../files/disk.js";
import { tryLock } from "../files/lock.js";
import { displayPath, realPath } from "../files/paths.js";
import { type Env, findPlaces, folderKey, WORKTREES } from "../files/places.js";
import { DETACHED, headBranch } from "../git/head.js";
import { PROVIDERS } from "../model/providers.js";

const NAME = /^\w[\w-]*(\.[\w-]+)*$/;
const MAX_NAME_CHARACTERS = 64;
const SUBMODULE_MODE = "160000";

interface Worktree {
  name: string;
  path: string;
  branch: string;
  /** The main checkout. */
  repository: string;
}

/** What this run made, and may therefore remove. */
interface Made {
  commit: string;
  gitDir: string;
  isNewBranch: boolean;
}

/** `run` gets the folder to work in: the one that is to the worktree what `dir` is to its own checkout. */
export async function inWorktree(
  dir: string,
  asked: string | true,
  run: (cwd: string, name: string, checkout: string) => Promise<number>,
): Promise<number> {
  const { cwd, home, projectRoot } = findPlaces(dir, process.env);
  const worktree = await locate(cwd, asked === true ? randomBytes(3).toString("hex") : asked);
  const subfolder = await git(cwd, "rev-parse", "--show-prefix");
  const lock = tryLock(home, `worktree-${folderKey(worktree.path)}`);
  if (!lock) throw new UserError(`The worktree ${worktree.name} is open in another minicoder. Give another name.`);
  try {
    const made = existsSync(join(worktree.path, ".git")) ? undefined : await make(worktree, cwd);
    tell(`worktree ${worktree.name}: ${made ? "new, without your uncommitted and ignored files" : "as you left it"}`);
    try {
      return await run(resolve(worktree.path, subfolder), worktree.name, projectRoot);
    } finally {
      tell(await leave(worktree, made).catch((error) => `${whereItIs(worktree)} (${messageOf(error)})`));
    }
  } finally {
    lock.release();
  }
}

async function locate(cwd: string, name: string): Promise<Worktree> {
  if (!NAME.test(name) || name.length > MAX_NAME_CHARACTERS) {
    const rule = `Use up to ${MAX_NAME_CHARACTERS} letters, digits, dots, - and _`;
    throw new UserError(`"${name}" cannot name a worktree. ${rule}, and put a folder before --worktree.`);
  }
  if (!existsSync(cwd)) throw new UserError(`There is no folder ${cwd}. --worktree needs a git repository.`);
  // Seen from another worktree, a name must mean the same one. The main checkout holds the common .git folder.
  const commonDir = resolve(cwd, await git(cwd, "rev-parse", "--git-common-dir"));
  const repository = commonDir.endsWith("/.git") ? dirname(commonDir) : await git(cwd, "rev-parse", "--show-toplevel");
  return { name, path: realPath(join(repository, WORKTREES, name)), branch: `worktree-${name}`, repository };
}

async function make({ path, branch, repository }: Worktree, cwd: string): Promise<Made> {
  const exists = (ref: string): Promise<boolean> => git(cwd, "rev-parse", "--verify", ref).then(Boolean, () => false);
  if (!(await exists("HEAD"))) throw new UserError("--worktree starts from a commit, and there is none. Commit first.");
  mkdirSync(dirname(path), { recursive: true });
  // This file ignores itself too, so `git status` stays as it was and no file of the user's is edited.
  attempt(() => writeFileSync(join(dirname(path), ".gitignore"), "*\n", { flag: "wx" }));
  // git still has a worktree on its list whose folder was deleted by hand.
  if (!existsSync(path)) await git(repository, "worktree", "remove", path).catch(() => {});
  const isNewBranch = !(await exists(`refs/heads/${branch}`));
  await git(cwd, "worktree", "add", "--quiet", ...(isNewBranch ? ["-b", branch, path] : [path, branch]));
  const commit = await git(path, "rev-parse", "HEAD");
  return { commit, gitDir: await git(path, "rev-parse", "--absolute-git-dir"), isNewBranch };
}

/** Gives the line that says what became of the worktree. */
async function leave(worktree: Worktree, made: Made | undefined): Promise<string> {
  const { name, path, branch, repository } = worktree;
  if (!made || (await hasChanged(worktree, made))) return whereItIs(worktree);
  await git(repository, "worktree", "remove", path);
  if (made.isNewBranch) await git(repository, "branch", "-D", branch);
  return `worktree ${name}: removed, as nothing in it changed`;
}

/** An ignored file counts, since it may be the only copy of something. */
async function hasChanged({ path, branch }: Worktree, { commit, gitDir }: Made): Promise<boolean> {
  // This git is unconfined, so it must not follow a .git file, or enter a repository, that a command may have written.
  const inside = (...args: string[]): Promise<string> => git(path, `--git-dir=${gitDir}`, "--work-tree=.", ...args);
  const commits = await inside("rev-parse", "HEAD", `refs/heads/${branch}`);
  if (commits !== `${commit}\n${commit}`) return true;
  // Only the worktree's own log still names a commit that HEAD has left.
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

function whereItIs({ name, path, branch }: Worktree): string {
  const shown = displayPath(process.cwd(), path);
  const now = headBranch(path) ?? branch;
  const moved = now === branch ? "" : ` and is now on ${now === DETACHED ? "no branch" : now}`;
  return `worktree ${name}: the work is in ${shown}, which began on the branch ${branch}${moved}`;
}

/** Git runs the project's hooks, and no settings have said yet which provider's key is ours. So they get none. */
function envWithoutKeys(): Env {
  const secrets = new Secrets(process.env);
  for (const { keyVariable } of Object.values(PROVIDERS)) if (keyVariable) secrets.addVariable(keyVariable);
  return secrets.safeEnv;
}

async function git(cwd: string, ...args: string[]): Promise<string> {
  const env = envWithoutKeys();
  const result = await execa("git", args, { cwd, env, extendEnv: false, stdin: "ignore", reject: false });
  if (!result.failed) return result.stdout;
  if (codeOf(result) === "ENOENT") throw new UserError("--worktree needs git. Install it, or start without the flag.");
  throw new UserError(`--worktree needs a working git repository, but git says: ${result.stderr || result.message}`);
}

/** Stdout may be a program's. */
function tell(line: string): void {
  process.stderr.write(`${inert(line)}\n`);
}
