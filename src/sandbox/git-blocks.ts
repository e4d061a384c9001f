// Git often exits with 0 after the sandbox has stopped half of its work, and `-q` or a pipe hides its complaint. So these
// two cases are found by their traces on disk.
import { type FSWatcher, watch } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../base/errors.js";
import { smallText, statsOf } from "../files/disk.js";
import { displayPath } from "../files/paths.js";
import type { Places } from "../files/places.js";
import { gitDirOf } from "../git/paths.js";
import { runBriefly } from "../process/process-tree.js";
import type { Confinement } from "./confinement.js";
import { EXCLUDE, nameSome, RUN_OUTSIDE, type SandboxHint } from "./hints.js";
import { rightsOf } from "./tiers/layout.js";

/** `$2` is HEAD's reflog and `$3` the first new byte in it. A commit or a reset leaves the files as they are. */
const CHANGED_BY_MOVE = `cd "$1" && move=$(tail -c "+$3" "$2" | grep -Ev '\t(commit|reset)') &&
git diff --name-only --no-renames -z "\${move%% *}" HEAD --`;
const NOT_AS_IN_HEAD = `cd "$1" && shift &&
git --literal-pathspecs --no-optional-locks status --porcelain --no-renames -uall -z -- "$@"`;
const MAX_CHECKED_FILES = 200;
const INSTALLS = /\b(husky|p?npm|yarn|bun)\b/;
const HAS_HUSKY = /^\s*hooksPath = .*\.husky(\/_)?$/im;
const HUSKY_AGAIN = {
  hint: "One write to git's config was stopped. If that was husky's, nothing is missing: its key is set.",
};

/** Call the result once, when the command has ended. */
export function watchGit(confinement: Confinement, places: Places, command: string): () => Promise<SandboxHint[]> {
  const triedConfig = watchConfigs(confinement);
  const reflog = join(gitDirOf(places.projectRoot), "logs/HEAD");
  const sizeBefore = statsOf(reflog)?.size ?? 0;
  return async () => {
    const hasMoved = (statsOf(reflog)?.size ?? 0) > sizeBefore;
    const left = hasMoved ? await leftBehind(confinement, places.projectRoot, reflog, sizeBefore) : [];
    const names = (paths: string[]): string => nameSome(paths.map((path) => displayPath(places.cwd, path)));
    const { configs, writes } = await triedConfig();
    // husky sets its key again at every install. Where the key is already there, being stopped costs it nothing.
    const isHusky = writes === 1 && INSTALLS.test(command) && configs.every((path) => HAS_HUSKY.test(smallText(path)));
    return [
      ...(left.length > 0 ? [filesLeftBehind(names(left))] : []),
      ...(configs.length > 0 ? [isHusky ? HUSKY_AGAIN : configBlocked(names(configs))] : []),
    ];
  };
}

function configBlocked(names: string): SandboxHint {
  return {
    hint: `The sandbox kept git from writing ${names}. Whatever else the command did stands. If the setting is needed (\`git -c NAME=VALUE\` works without it), take only the step that is missing (after a switch or a rename, \`git branch -u\`), and ${RUN_OUTSIDE} ${EXCLUDE}`,
    blocked: `a change to ${names}`,
  };
}

function filesLeftBehind(names: string): SandboxHint {
  return {
    hint: `The work tree is only half switched: the sandbox kept git from updating ${names}. Do not commit them as they are. To finish, use \`git restore --source=HEAD --staged --worktree -- FILES\` (\`rm\` for one that HEAD lacks), and ${RUN_OUTSIDE}`,
    blocked: `git's update of ${names}`,
  };
}

/** Git writes `config.lock` and renames it. Where the lock was seen and the config is the old one, that was stopped. */
function watchConfigs({ tier, rules }: Confinement): () => Promise<{ configs: string[]; writes: number }> {
  const configs = rules.filter(({ path, right, stats }) => right === "read" && stats && basename(path) === "config");
  const locked = new Set<string>();
  let lockEvents = 0;
  const watchers = (tier === "landlock" ? [] : configs).flatMap(({ path }): FSWatcher[] => {
    const onChange = (event: string, name: string | null): void => {
      if (name !== "config.lock") return;
      locked.add(path);
      if (event === "rename") lockEvents++;
    };
    const watcher = attempt(() => watch(dirname(path), { persistent: false }, onChange).on("error", () => {}));
    return watcher ? [watcher] : [];
  });
  return async () => {
    // The last events may arrive in the same round of the event loop as the command's end.
    await new Promise(setImmediate);
    for (const watcher of watchers) watcher.close();
    const stopped = configs.filter(({ path, stats }) => locked.has(path) && statsOf(path)?.ctimeMs === stats?.ctimeMs);
    // A lock comes and goes for each write.
    return { configs: stopped.map(({ path }) => path), writes: Math.ceil(lockEvents / 2) };
  };
}

/** The read-only files that a switch, merge or rebase should have changed and has not. */
async function leftBehind(confinement: Confinement, root: string, reflog: string, offset: number): Promise<string[]> {
  // In the sandbox, because the command may have left git something to run.
  async function list(script: string, ...args: string[]): Promise<string[]> {
    const argv = [...confinement.prefix, "/bin/sh", "-c", script, "sh", root, ...args];
    return (await runBriefly(argv, confinement.env)).stdout.split("\0").filter(Boolean);
  }
  const rightAt = rightsOf(confinement.rules);
  const changed = await list(CHANGED_BY_MOVE, reflog, String(offset + 1));
  const readOnly = changed.filter((name) => rightAt(join(root, name)) === "read").slice(0, MAX_CHECKED_FILES);
  if (readOnly.length === 0) return [];
  return (await list(NOT_AS_IN_HEAD, ...readOnly)).map((line) => join(root, line.slice("XY ".length)));
}
