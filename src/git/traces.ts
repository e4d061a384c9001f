// Git often exits with 0 after the sandbox has stopped half of its work, and `-q` or a pipe hides its complaint. These
// functions find such cases by their traces on disk. Each is called before a command, and its result after it.
import { watch } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../base/errors.js";
import { smallText, stampOf, statsOf } from "../files/disk.js";
import { mentionsGit } from "./commands.js";
import { gitDirOf } from "./paths.js";
import type { AskGit } from "./query.js";

/** `$2` is HEAD's reflog and `$3` the first new byte in it. A commit or a reset leaves the files as they are. */
const CHANGED_BY_MOVE = `cd "$1" && move=$(tail -c "+$3" "$2" | grep -Ev '\t(commit|reset)') &&
git diff --name-only --no-renames -z "\${move%% *}" HEAD --`;
const NOT_AS_IN_HEAD = `cd "$1" && shift &&
git --literal-pathspecs --no-optional-locks status --porcelain --no-renames -uall -z -- "$@"`;
const MAX_CHECKED_FILES = 200;
const INSTALLS = /\b(husky|p?npm|yarn|bun)\b/;
const HAS_HUSKY = /^\s*hooksPath = .*\.husky(\/_)?$/im;

/**
 * Git writes `config.lock` and renames it over the config. So where the lock came and went, and the read-only config
 * is the old one, a write was refused. Gives those configs, and whether every write would have left them as they are.
 */
export function watchConfigWrites(
  readOnly: string[],
  command: string,
  askGit: AskGit,
): () => Promise<{ path: string; isNeedless: boolean }[]> {
  const configs = readOnly.filter((path) => path.endsWith("/config"));
  const checks = configs.map((path) => {
    const stamp = stampOf(statsOf(path));
    const countNeedless = watchNeedlessWrites(path, command, askGit);
    let lockEvents = 0;
    const onChange = (event: string, name: string | null): void => {
      if (event === "rename" && name === "config.lock") lockEvents++;
    };
    const watcher = attempt(() => watch(dirname(path), { persistent: false }, onChange).on("error", () => {}));
    return () => {
      watcher?.close();
      const isRefused = lockEvents > 0 && stampOf(statsOf(path)) === stamp;
      return isRefused ? [{ path, isNeedless: lockEvents <= 2 * countNeedless() }] : [];
    };
  });
  return async () => {
    // Node can learn of the command's end before it has read the events. A whole poll for them lies between two immediates.
    await new Promise(setImmediate);
    await new Promise(setImmediate);
    return checks.flatMap((check) => check());
  };
}

/**
 * Counts the writes that change nothing. husky sets its key again at every install, and git rewrites the config for
 * each branch that it deletes, also for one that has no section there.
 */
function watchNeedlessWrites(configPath: string, command: string, askGit: AskGit): () => number {
  const mayDelete = mentionsGit(command, "branch") && / (-[a-z]*d|--delete)/i.test(command);
  const args = ["--git-dir", dirname(configPath), "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"];
  const listBranches = (): string[] => (mayDelete && askGit("/", args)?.match(/.+/g)) || [];
  const before = listBranches();
  return () => {
    const config = smallText(configPath);
    const after = new Set(listBranches());
    const hasSection = (name: string): boolean => config.includes(`[branch "${Buffer.from(name, "latin1")}"]`);
    const deleted = before.filter((name) => !after.has(name) && !hasSection(name));
    return deleted.length + (INSTALLS.test(command) && HAS_HUSKY.test(config) ? 1 : 0);
  };
}

/**
 * Gives the read-only files that a switch, merge or rebase should have changed and has not. `runConfined` gives a
 * program's output. It must use the sandbox, because the command may have left git something to run.
 */
export function watchHeadMoves(
  root: string,
  isReadOnly: (path: string) => boolean,
  runConfined: (argv: string[]) => Promise<string>,
): () => Promise<string[]> {
  const list = async (script: string, ...args: string[]): Promise<string[]> =>
    (await runConfined(["/bin/sh", "-c", script, "sh", root, ...args])).split("\0").filter(Boolean);
  const reflog = join(gitDirOf(root), "logs/HEAD");
  const sizeBefore = statsOf(reflog)?.size ?? 0;
  return async () => {
    if ((statsOf(reflog)?.size ?? 0) <= sizeBefore) return [];
    const changed = await list(CHANGED_BY_MOVE, reflog, String(sizeBefore + 1));
    const readOnly = changed.filter((name) => isReadOnly(join(root, name))).slice(0, MAX_CHECKED_FILES);
    if (readOnly.length === 0) return [];
    return (await list(NOT_AS_IN_HEAD, ...readOnly)).map((line) => join(root, line.slice("XY ".length)));
  };
}
