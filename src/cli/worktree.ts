// --worktree: runs a front end in a git worktree of its own, and removes that again if nothing in it changed.

import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { messageOf, UserError } from "../base/errors.js";
import { Secrets } from "../base/secrets.js";
import { inert } from "../base/terminal-text.js";
import { count, nameSome } from "../base/text.js";
import type { RunOptions } from "../config/options.js";
import { tryLock } from "../files/lock.js";
import { displayPath } from "../files/paths.js";
import { type Env, findPlaces, folderKey } from "../files/places.js";
import { DETACHED, headBranch } from "../git/head.js";
import {
  addWorktree,
  findWork,
  isComplete,
  listUntracked,
  locateWorktree,
  ownGitDir,
  removeIfUnchanged,
  type Worktree,
} from "../git/worktree.js";
import { PROVIDERS } from "../model/providers.js";
import { shellQuote } from "../policy/rules.js";

/** `run` gets the folder to work in: if `dir` is a subfolder of its checkout, the same subfolder of the worktree. */
export async function inWorktree(
  dir: string,
  asked: string | true,
  run: (options: Pick<RunOptions, "cwd" | "checkout" | "untrackedInCheckout">, name: string) => Promise<number>,
): Promise<number> {
  const { cwd, home } = findPlaces(dir, process.env);
  const worktree = await locateWorktree(cwd, asked === true ? randomBytes(3).toString("hex") : asked, envWithoutKeys());
  const lock = tryLock(home, `worktree-${folderKey(worktree.path)}`);
  if (!lock) throw new UserError(`The worktree ${worktree.name} is open in another minicoder. Give another name.`);
  try {
    const { name, path, subfolder, checkout } = worktree;
    const made = existsSync(join(path, ".git")) ? undefined : await addWorktree(worktree);
    const gitDir = requireUsable(worktree);
    const ignored = made?.copies.size
      ? `with ${count(made.copies.size, "file")} from .worktreeinclude and without your uncommitted changes`
      : "without your uncommitted and ignored files";
    tell(`worktree ${name}: ${made ? `new, ${ignored}` : "as you left it"}`);
    try {
      return await run(
        { cwd: resolve(path, subfolder), checkout, untrackedInCheckout: await listUntracked(worktree) },
        name,
      );
    } finally {
      const leave = async (): Promise<string> =>
        made && (await removeIfUnchanged(worktree, gitDir, made))
          ? "removed, as nothing in it changed"
          : describeWork(worktree, gitDir);
      tell(`worktree ${name}: ${await leave().catch((error) => `kept in ${path} (${messageOf(error)})`)}`);
    }
  } finally {
    lock.release();
  }
}

/** Gives the worktree's git folder. One that is half made is not remade unasked, since someone may have worked in it. */
function requireUsable(worktree: Worktree): string {
  const { name, path, checkout } = worktree;
  const gitDir = ownGitDir(worktree);
  if (gitDir && isComplete(gitDir)) return gitDir;
  const command = gitCommand(
    checkout,
    "worktree",
    ...(gitDir ? ["remove", "-ff"] : ["repair"]),
    shownPath(worktree, path),
  );
  const fault = gitDir
    ? "was cut short while it was being made. Delete it"
    : "has lost its link to the repository. Mend it";
  throw new UserError(`The worktree ${name} ${fault}, or give another name:\n  ${command}`);
}

/** Where the work is, and the commands that bring it into the checkout from the shell that started minicoder. */
async function describeWork(worktree: Worktree, gitDir: string): Promise<string> {
  const { name, path, branch, checkout } = worktree;
  const shown = shownPath(worktree, path);
  const { hasEdits, hasCommits, ignored } = await findWork(worktree, gitDir);
  if (!hasEdits && !hasCommits) return `kept in ${shown}; git sees nothing in it to merge`;
  const now = headBranch(path) ?? branch;
  const moved =
    now === branch ? "" : `, which began on ${branch} and is now on ${now === DETACHED ? "no branch" : now}`;
  const commit = [gitCommand(shown, "add", "-A"), gitCommand(shown, "commit", "-m", `Add the work of ${name}`)];
  const taking = [
    ...(hasEdits ? commit : []),
    gitCommand(checkout, "merge", "--no-edit", now === DETACHED ? `worktrees/${basename(gitDir)}/HEAD` : now),
  ];
  const removal = [
    gitCommand(checkout, "worktree", "remove", shown),
    ...(now === branch ? [gitCommand(checkout, "branch", "-d", branch)] : []),
  ];
  const chain = (commands: string[]): string => `\n  ${commands.join(" &&\n  ")}`;
  const opening = `the work is in ${shown}${moved}. To take it:`;
  if (ignored.length === 0) return opening + chain([...taking, ...removal]);
  // Git deletes ignored files without a question, and one may be the only copy of something.
  const loss = `No merge takes its ignored files (${nameSome(ignored)}). To delete them and the worktree:`;
  return `${opening}${chain(taking)}\n${loss}${chain(removal)}`;
}

/** A path that means the same to the user's shell and to a git that runs in the checkout. */
function shownPath({ checkout }: Worktree, path: string): string {
  return process.cwd() === checkout ? displayPath(checkout, path) : path;
}

function gitCommand(folder: string, ...args: string[]): string {
  return ["git", ...(folder === process.cwd() ? [] : ["-C", folder]), ...args].map(shellQuote).join(" ");
}

/** Git runs the project's hooks before the settings say which provider is in use, so every provider's key is removed. */
function envWithoutKeys(): Env {
  const secrets = new Secrets(process.env);
  for (const { keyVariable } of Object.values(PROVIDERS)) if (keyVariable) secrets.addVariable(keyVariable);
  return secrets.safeEnv;
}

/** Writes to stderr, since a program may be parsing stdout. */
function tell(line: string): void {
  process.stderr.write(`${inert(line)}\n`);
}
