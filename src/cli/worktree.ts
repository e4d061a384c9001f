// --worktree: runs a front end in a git worktree of its own, and removes that again if nothing in it changed.

import { randomBytes } from "node:crypto";
import { cpSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { execa } from "execa";
import { attempt, codeOf, messageOf, UserError } from "../base/errors.js";
import { Secrets } from "../base/secrets.js";
import { count, nameSome } from "../base/text.js";
import type { RunOptions } from "../config/options.js";
import { entriesOf, smallText, stampOf, statsOf } from "../files/disk.js";
import { tryLock } from "../files/lock.js";
import { displayPath, isInside, realPath } from "../files/paths.js";
import { findPlaces, folderKey, WORKTREES } from "../files/places.js";
import { tell } from "../frontends/shared/stderr.js";
import { DETACHED, headBranch } from "../git/head.js";
import { gitDirOf } from "../git/paths.js";
import { PROVIDERS } from "../model/providers.js";
import { shellQuote } from "../policy/rules.js";

const NAME = /^\w[\w-]*(\.[\w-]+)*$/;
const MAX_NAME_CHARACTERS = 64;
const SUBMODULE_MODE = "160000";
/** It enters no submodule, whose config a command may have written. */
const STATUS = ["status", "--porcelain", "-z", "--ignored", "--ignore-submodules=dirty"];
const INCLUDE_FILE = ".worktreeinclude";
/** A worktree is locked with this reason until it is complete, so one whose making was killed is known. */
const BEING_MADE = "minicoder is making it";

interface Worktree {
  name: string;
  path: string;
  branch: string;
  commonDir: string;
  /** The root of the checkout that the user started from. */
  checkout: string;
  /** Where the run started, relative to the root of its checkout. */
  subfolder: string;
}

/** What this run made, and may therefore remove. */
interface Made {
  commit: string;
  isNewBranch: boolean;
  /** The stamp of each file that .worktreeinclude brought. */
  copies: Map<string, string>;
}

/** `run` gets the folder to work in: if `dir` is a subfolder of its checkout, the same subfolder of the worktree. */
export async function inWorktree(
  dir: string,
  asked: string | true,
  run: (options: Pick<RunOptions, "cwd" | "checkout" | "untrackedInCheckout">, name: string) => Promise<number>,
): Promise<number> {
  const { cwd, home } = findPlaces(dir, process.env);
  const worktree = await locateWorktree(cwd, asked === true ? randomBytes(3).toString("hex") : asked);
  const { name, path, subfolder, checkout } = worktree;

  const lock = tryLock(home, `worktree-${folderKey(path)}`);
  if (!lock) throw new UserError(`The worktree ${name} is open in another minicoder. Give another name.`);
  try {
    const made = existsSync(join(path, ".git")) ? undefined : await addWorktree(worktree);
    const gitDir = requireGitDir(worktree);
    const ignored = made?.copies.size
      ? `with ${count(made.copies.size, "file")} from ${INCLUDE_FILE} and without your uncommitted changes`
      : "without your uncommitted and ignored files";
    tell(`worktree ${name}: ${made ? `new, ${ignored}` : "as you left it"}`);
    try {
      const untrackedInCheckout = await listUntracked(checkout);
      return await run({ cwd: resolve(path, subfolder), checkout, untrackedInCheckout }, name);
    } finally {
      const fate = await leave(worktree, gitDir, made).catch((error) => `kept in ${path} (${messageOf(error)})`);
      tell(`worktree ${name}: ${fate}`);
    }
  } finally {
    lock.release();
  }
}

async function locateWorktree(cwd: string, name: string): Promise<Worktree> {
  if (!NAME.test(name) || name.length > MAX_NAME_CHARACTERS) {
    const rule = `Use up to ${MAX_NAME_CHARACTERS} letters, digits, dots, - and _`;
    throw new UserError(`"${name}" cannot name a worktree. ${rule}, and put a folder before --worktree.`);
  }
  if (!existsSync(cwd)) throw new UserError(`There is no folder ${cwd}. --worktree needs a git repository.`);

  const query = ["rev-parse", "--git-common-dir", "--show-toplevel", "--show-prefix"];
  const where = await git(cwd, query).catch((error) => {
    throw new UserError(`--worktree needs a working git repository, but ${messageOf(error)}`);
  });
  const [common = "", top = "", subfolder = ""] = where.split("\n");
  // Seen from another worktree, a name must mean the same one. The main checkout holds the common .git folder.
  const commonDir = resolve(cwd, common);
  const repository = commonDir.endsWith("/.git") ? dirname(commonDir) : top;
  const path = realPath(join(repository, WORKTREES, name));
  const checkout = top === path ? repository : top;
  return { name, path, branch: `worktree-${name}`, commonDir, checkout, subfolder };
}

/** It is complete afterwards, or else gone. */
async function addWorktree({ name, path, branch, checkout }: Worktree): Promise<Made> {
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
    const copies = await copyIncluded(checkout, path);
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
async function copyIncluded(checkout: string, path: string): Promise<Made["copies"]> {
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
async function listUntracked(checkout: string): Promise<string[]> {
  const listed = await git(checkout, ["ls-files", "-z", "--others", "--directory", "--no-empty-directory"]);
  const depthOf = (name: string): number => name.slice(0, -1).split("/").length;
  const names = listed.split("\0").filter((name) => name && !name.startsWith(".minicoder/"));
  return names.sort((a, b) => depthOf(a) - depthOf(b));
}

/** Gives the worktree's git folder. One that is half made is not remade unasked, since someone may have worked in it. */
function requireGitDir({ name, path, checkout, commonDir }: Worktree): string {
  function refuse(fault: string, ...remedy: string[]): never {
    const command = gitCommand(checkout, "worktree", ...remedy, shownPath(checkout, path));
    throw new UserError(`The worktree ${name} ${fault}, or give another name:\n  ${command}`);
  }
  const gitDir = realPath(gitDirOf(path));
  // After a move, the .git file leads out of the repository.
  const isLinked = isInside(realPath(join(commonDir, "worktrees")), gitDir) && existsSync(gitDir);
  if (!isLinked) refuse("has lost its link to the repository. Mend it", "repair");
  // Git writes the index when it has checked out every file.
  const isComplete = existsSync(join(gitDir, "index")) && smallText(join(gitDir, "locked")).trim() !== BEING_MADE;
  if (!isComplete) refuse("was cut short while it was being made. Delete it", "remove", "-ff");
  return gitDir;
}

/** Says what became of the worktree. */
async function leave(worktree: Worktree, gitDir: string, made: Made | undefined): Promise<string> {
  const { path, branch, checkout } = worktree;
  if (!made || (await hasChanged(worktree, gitDir, made))) return describeWork(worktree, gitDir);
  await git(checkout, ["worktree", "remove", path]);
  if (made.isNewBranch) await git(checkout, ["branch", "-D", branch]);
  return "removed, as nothing in it changed";
}

/** An ignored file counts, since it may be the only copy of something, unless it is an untouched copy. */
async function hasChanged({ path, branch }: Worktree, gitDir: string, { commit, copies }: Made): Promise<boolean> {
  const inside = gitInside(path, gitDir);
  const commits = await inside("rev-parse", "HEAD", `refs/heads/${branch}`);
  if (commits !== `${commit}\n${commit}`) return true;
  // A commit that HEAD has moved away from is named only in the worktree's reflog, which removal would delete.
  const visited = await inside("rev-list", "--walk-reflogs", "HEAD");
  if (visited.split("\n").some((each) => each && each !== commit)) return true;
  const index = await inside("ls-files", "-z", "-v", "--stage");
  if (index.split("\0").some((entry) => hidesWork(path, entry))) return true;
  const entries = (await inside(...STATUS, "--untracked-files=all")).split("\0").filter(Boolean);
  const names = entries.map((entry) => entry.slice(3));
  return names.some((name) => copies.get(name) !== stampOf(statsOf(join(path, name))));
}

/** `git status` overlooks files in a submodule that is not checked out, and those marked as unchanged or skipped. */
function hidesWork(root: string, indexEntry: string): boolean {
  const [, tag, mode, name] = /^(\S) (\d+) .+?\t(.+)/s.exec(indexEntry) ?? [];
  if (!name) return false;
  const path = join(root, name);
  if (mode === SUBMODULE_MODE) return entriesOf(path).length > 0;
  return tag !== "H" && existsSync(path);
}

/** Where the work is, and the commands that bring it into the checkout from the shell that started minicoder. */
async function describeWork({ name, path, branch, checkout }: Worktree, gitDir: string): Promise<string> {
  const inside = gitInside(path, gitDir);
  const shown = shownPath(checkout, path);
  const entries = (await inside(...STATUS, "--untracked-files=normal")).split("\0").filter(Boolean);
  const ignored = entries.filter((entry) => entry.startsWith("!! ")).map((entry) => entry.slice(3));
  const hasEdits = entries.length > ignored.length;
  const base = await git(checkout, ["rev-parse", "HEAD"]);
  const hasCommits = (await inside("rev-list", "-1", `${base}..HEAD`)) !== "";
  if (!hasEdits && !hasCommits) return `kept in ${shown}; git sees nothing in it to merge`;

  const now = headBranch(path) ?? branch;
  const isDetached = now === DETACHED;
  const commit = [gitCommand(shown, "add", "-A"), gitCommand(shown, "commit", "-m", `Add the work of ${name}`)];
  const taking = hasEdits ? commit : [];
  const tip = isDetached ? `worktrees/${basename(gitDir)}/HEAD` : now;
  taking.push(gitCommand(checkout, "merge", "--no-edit", tip));
  const removal = [gitCommand(checkout, "worktree", "remove", shown)];
  let place = shown;
  if (now === branch) removal.push(gitCommand(checkout, "branch", "-d", branch));
  else place += `, which began on ${branch} and is now on ${isDetached ? "no branch" : now}`;

  const chain = (commands: string[]): string => `\n  ${commands.join(" &&\n  ")}`;
  const opening = `the work is in ${place}. To take it:`;
  if (ignored.length === 0) return opening + chain([...taking, ...removal]);
  // Git deletes ignored files without a question, and one may be the only copy of something.
  const loss = `No merge takes its ignored files (${nameSome(ignored)}). To delete them and the worktree:`;
  return `${opening}${chain(taking)}\n${loss}${chain(removal)}`;
}

/** A path that means the same to the user's shell and to a git that runs in the checkout. */
function shownPath(checkout: string, path: string): string {
  return process.cwd() === checkout ? displayPath(checkout, path) : path;
}

function gitCommand(folder: string, ...args: string[]): string {
  return ["git", ...(folder === process.cwd() ? [] : ["-C", folder]), ...args].map(shellQuote).join(" ");
}

/** Git runs outside the sandbox here, so it must not follow a .git file that a command may have written. */
function gitInside(path: string, gitDir: string): (...args: string[]) => Promise<string> {
  return (...args) => git(path, [`--git-dir=${gitDir}`, "--work-tree=.", ...args]);
}

async function git(cwd: string, args: string[], input = ""): Promise<string> {
  // Git runs the project's hooks before the settings say which provider is in use, so every provider's key is removed.
  const secrets = new Secrets(process.env);
  for (const { keyVariable } of Object.values(PROVIDERS)) {
    if (keyVariable) secrets.addVariable(keyVariable);
  }
  const result = await execa("git", args, { cwd, env: secrets.safeEnv, extendEnv: false, input, reject: false });
  // check-ignore exits with 1 when it finds nothing.
  if (!result.failed || (args[0] === "check-ignore" && result.exitCode === 1)) return result.stdout;
  if (codeOf(result) === "ENOENT") throw new UserError("git is missing. Install it, or start without the flag.");
  throw new UserError(`git says: ${result.stderr || `exit code ${result.exitCode}`}`);
}
