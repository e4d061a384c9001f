// --worktree: runs a front end in a git worktree of its own, and removes that again if nothing in it changed.

import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { messageOf, UserError } from "../base/errors.js";
import { Secrets } from "../base/secrets.js";
import { inert } from "../base/terminal-text.js";
import { tryLock } from "../files/lock.js";
import { displayPath } from "../files/paths.js";
import { type Env, findPlaces, folderKey } from "../files/places.js";
import { DETACHED, headBranch } from "../git/head.js";
import { addWorktree, locateWorktree, removeIfUnchanged, type Worktree } from "../git/worktree.js";
import { PROVIDERS } from "../model/providers.js";

/** `run` gets the folder to work in: if `dir` is a subfolder of its checkout, the same subfolder of the worktree. */
export async function inWorktree(
  dir: string,
  asked: string | true,
  run: (cwd: string, name: string, checkout: string) => Promise<number>,
): Promise<number> {
  const { cwd, home, projectRoot } = findPlaces(dir, process.env);
  const worktree = await locateWorktree(cwd, asked === true ? randomBytes(3).toString("hex") : asked, envWithoutKeys());
  const lock = tryLock(home, `worktree-${folderKey(worktree.path)}`);
  if (!lock) throw new UserError(`The worktree ${worktree.name} is open in another minicoder. Give another name.`);
  try {
    const made = existsSync(join(worktree.path, ".git")) ? undefined : await addWorktree(worktree, cwd);
    tell(`worktree ${worktree.name}: ${made ? "new, without your uncommitted and ignored files" : "as you left it"}`);
    try {
      return await run(resolve(worktree.path, worktree.subfolder), worktree.name, projectRoot);
    } finally {
      const outcome = Promise.resolve(made && removeIfUnchanged(worktree, made)).then(
        (isRemoved) =>
          isRemoved ? `worktree ${worktree.name}: removed, as nothing in it changed` : whereItIs(worktree),
        (error: unknown) => `${whereItIs(worktree)} (${messageOf(error)})`,
      );
      tell(await outcome);
    }
  } finally {
    lock.release();
  }
}

function whereItIs({ name, path, branch }: Worktree): string {
  const shown = displayPath(process.cwd(), path);
  const now = headBranch(path) ?? branch;
  const moved = now === branch ? "" : ` and is now on ${now === DETACHED ? "no branch" : now}`;
  return `worktree ${name}: the work is in ${shown}, which began on the branch ${branch}${moved}`;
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
