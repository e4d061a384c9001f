// What the model and the user hear when the sandbox is in the way, and what would help.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { displayPath, isInside } from "../files/paths.js";
import type { RunResult } from "../shell/results.js";
import type { ShellOptions } from "../shell/types.js";
import type { Confinement } from "./confinement.js";
import { isClosedDevice } from "./devices.js";

/** A pipe into `tail` hides the exit code, so these count without one. */
const UNMISTAKABLE =
  /: (Read-only file system|Device or resource busy|Permission denied|Operation not permitted)$|\b(EROFS|EACCES|EPERM): |\[Errno 30\] /m;
const HIDDEN_FROM_GIT = /^error: .*: (can only add regular files|unsupported file type)/m;
const NOT_EXECUTABLE = 126;
const ACROSS_MOUNTS = /Invalid cross-device link|\bEXDEV\b/;
const READ_ONLY = /Read-only file system|EROFS/i;
const PROTECTED = /Device or resource busy|EBUSY|(could not|unable to) (write|lock) .*config/i;
const DENIED = /Permission denied|Operation not permitted|EACCES|EPERM/i;
const MISSING = /No such file|ENOENT|not found|not exist/i;
const OFFLINE =
  /resolve (host|proxy|address)|name resolution|service not known|dns error|unknown ?host|EAI_AGAIN|ENOTFOUND|unreachable|ENETUNREACH|ECONNREFUSED|(not|n't|to) connect\b|connect(ion)? ?(refused|fail|error)|fetch failed|\bdial /i;
const HOST_SERVICE =
  /\.sock\b|\.s\.PGSQL|Docker daemon|publickey|Bad owner or permissions|Host key verification|authentication agent|could not read Username|gh auth login|locate credentials|failed to sign|no new privileges|^sudo: |connect to bus|open display/im;
const NO_NVM = /\bnvm: (command )?not found/;
const NO_CONDA = /\bconda: (command )?not found|Run 'conda init' before|configured to use 'conda activate'/;
const PYTEST_CACHE = /PytestCacheWarning: (could not create cache|cache could not write)/;
const MAX_NAMED = 5;

const RUN_OUTSIDE = "ask the user to approve one run outside it by calling Bash again with dangerouslyDisableSandbox.";
const EXCLUDE = "The user's setting sandbox.excludedCommands runs chosen commands outside it.";
const NO_START_UP =
  "Commands do not read the user's shell start-up files, and each starts afresh. Begin the command with";

export interface Obstacle {
  /** For the model. */
  hint: string;
  /** For the user, in a few words. Missing where the sandbox is only a guess, or stopped nothing. */
  blocked?: string;
  /** Takes its place where the command or its output matches. */
  unless?: { seen: RegExp; obstacle: Obstacle };
}

/** husky sets its key again at every install. Where the key is already there, being stopped costs it nothing. */
export const HUSKY_AGAIN: Obstacle["unless"] = {
  seen: /(^|[>$&;]|\bnpx) *husky( install)? *$/m,
  obstacle: { hint: "husky could not rewrite git's config, which already has its setting. Nothing is missing." },
};

export function inViewOf(text: string, obstacle: Obstacle): Obstacle {
  return obstacle.unless?.seen.test(text) ? obstacle.unless.obstacle : obstacle;
}

export function nameSome(names: string[]): string {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : "";
  return names.slice(0, MAX_NAMED).join(", ") + more;
}

function likely(cause: string, blocked?: string): Obstacle {
  return { hint: `The sandbox is the likely cause: ${cause} If the command is needed, ${RUN_OUTSIDE}`, blocked };
}

export function configBlocked(configs: string[]): Obstacle {
  const names = nameSome(configs);
  return {
    hint: `The sandbox kept git from writing ${names}. Whatever else the command did stands. If the setting is needed (\`git -c NAME=VALUE\` works without it), take only the step that is missing (after a switch or a rename, \`git branch -u\`), and ${RUN_OUTSIDE} ${EXCLUDE}`,
    blocked: `a change to ${names}`,
  };
}

export function keysRemoved(keys: string[], wasStopped: boolean, othersRun: boolean): Obstacle {
  const names = nameSome(keys);
  const other = othersRun ? " Another command or a job may have set it." : "";
  const stop = wasStopped ? " Since more kept coming, it stopped every command and job that could be the cause." : "";
  return {
    hint: `The sandbox removed ${names}, which is not known to be harmless to the user's own git.${other}${stop} \`git -c NAME=VALUE\` works, and so does any key in a repository under $TMPDIR. If it is needed here, ${RUN_OUTSIDE}`,
    blocked: `setting ${names}`,
  };
}

export function filesLeftBehind(files: string[]): Obstacle {
  const names = nameSome(files);
  return {
    hint: `The work tree is only half switched: the sandbox kept git from updating ${names}. Do not commit them as they are. To finish, use \`git restore --source=HEAD --staged --worktree -- FILES\` (\`rm\` for one that HEAD lacks), and ${RUN_OUTSIDE}`,
    blocked: `git's update of ${names}`,
  };
}

/** Judges by what the command printed. */
export function findObstacle(
  command: string,
  result: Pick<RunResult, "output" | "exitCode">,
  confinement: Confinement | undefined,
  options: ShellOptions,
): Obstacle | undefined {
  const { output, exitCode } = result;
  if (NO_NVM.test(output)) return { hint: `${NO_START_UP} \`. "\${NVM_DIR:-$HOME/.nvm}/nvm.sh" && nvm use &&\`.` };
  if (NO_CONDA.test(output)) {
    const hook = `\`eval "$("\${CONDA_EXE:-conda}" shell.bash hook)" && conda activate NAME &&\``;
    return { hint: `${NO_START_UP} ${hook}, or call the programs in that environment's bin folder.` };
  }
  if (!confinement) return undefined;
  // A run outside the sandbox would expose the file that a rule hides.
  if (HIDDEN_FROM_GIT.test(output)) {
    return {
      hint: "A Read deny rule hides that file, so git cannot add it and shows it as changed. Stage the other files by name.",
      blocked: "a file that a deny rule hides",
    };
  }
  if (PYTEST_CACHE.test(output) && !confinement.walls.writable.includes(options.places.cwd)) {
    return {
      hint: "In plan mode pytest cannot write its cache, which does not change its results. Pass `-p no:cacheprovider`.",
      blocked: "pytest's cache",
    };
  }
  return exitCode === 0 && !UNMISTAKABLE.test(output) ? undefined : likelyCause(command, result, confinement, options);
}

function likelyCause(
  command: string,
  { output, exitCode }: Pick<RunResult, "output" | "exitCode">,
  { tier, rules, walls, temp, pass }: Confinement,
  { places, network, allowList }: ShellOptions,
): Obstacle | undefined {
  const text = `${command}\n${output}`.replace(/(~|\$HOME|\$\{HOME\})(?=\/)/g, () => places.userHome);
  const shown = (path: string): string => displayPath(places.cwd, path);
  // The longest, since ".git/hooks" is also the end of a nested repository's path.
  const named = (right: string): string | undefined =>
    rules.findLast((rule) => rule.right === right && rule.stats && text.includes(shown(rule.path)))?.path;
  const refused =
    READ_ONLY.test(output) || (tier !== "bubblewrap" && exitCode !== NOT_EXECUTABLE && DENIED.test(output));
  const isUnseen = DENIED.test(output) || MISSING.test(output);

  if (HOST_SERVICE.test(output)) return likely(`it hides credentials and the host's sockets. ${EXCLUDE}`);
  if (tier === "bubblewrap" && ACROSS_MOUNTS.test(output)) {
    return {
      hint: "In the sandbox $TMPDIR, and each folder that holds a protected or hidden path, is a mount of its own, so a plain rename cannot cross it. `mv` can; in place of `git mv`, follow it with `git add`.",
      blocked: "a rename across its mounts",
    };
  }
  const locked = named("read");
  const isLocked = refused && locked !== undefined && [...walls.protected, ...(walls.nested ?? [])].includes(locked);
  if (PROTECTED.test(output) || isLocked) {
    return likely(
      `git's config and hooks, agent settings, what deny rules cover and the folders that hold them cannot be changed or moved (\`git -c NAME=VALUE\` works). Whatever else the command did stands, such as deleting the files beside them. ${EXCLUDE}`,
      locked ? `a change to ${shown(locked)}` : "a change to a protected path",
    );
  }
  const secret = named("none");
  // Paths into the private caches pass through minicoder's own folder.
  if (secret && secret !== places.home && isUnseen) {
    const complaints = output.split("\n").filter((line) => DENIED.test(line) || MISSING.test(line));
    const isSure = complaints.some((line) => line.includes(shown(secret)));
    const blocked = isSure ? `reading ${shown(secret)}` : undefined;
    // Only a deny rule hides a file of the project, and a run outside the sandbox would expose it.
    if (isInside(places.projectRoot, secret) && !isInside(places.projectRoot, places.userHome)) {
      return { hint: `A Read deny rule of the user's hides ${shown(secret)}. Do not work around that.`, blocked };
    }
    return likely(
      `it hides ${secret}. The user's setting sandbox.allowRead shows a path, unless a Read deny rule covers it.`,
      blocked,
    );
  }
  const device = text.match(/(?<![\w.])\/dev\/[\w/.-]*\w/g)?.find((path) => isClosedDevice(path, walls.writable));
  if (device && isUnseen) {
    return likely(`it keeps ${device} from commands. The user's setting sandbox.allowWrite opens a device.`, device);
  }
  if (refused && walls.writable.includes(places.cwd)) {
    const cause =
      "commands can write only to the work dir and $TMPDIR. The user's setting sandbox.allowWrite adds a folder.";
    return likely(cause, "a write outside the work dir");
  }
  if (refused) {
    return likely("in plan mode the work dir is read-only, and only $TMPDIR can be written.", "a write in plan mode");
  }
  if (pass && OFFLINE.test(output)) {
    return likely(
      "under the user's host allow-list, only programs that use $HTTPS_PROXY get out (not ssh, nor fetch in Node 20), and a service on the user's machine needs localhost:PORT in their setting sandbox.network.allowedDomains.",
    );
  }
  if (allowList && OFFLINE.test(output))
    return likely("it cannot enforce the host allow-list here, so the network is cut.", "the network");
  if (!network && OFFLINE.test(output))
    return likely("the network is cut (--no-network, or the setting sandbox.network).");
  const unseen = (command.match(/(?<![\w.])\/tmp\/[\w.@+-]+/g) ?? []).find(
    (path) => existsSync(path) && !existsSync(join(temp, path.slice("/tmp".length))),
  );
  if (tier === "bubblewrap" && unseen && MISSING.test(output)) {
    return likely(
      `commands have a /tmp of their own, without ${unseen}. The user's setting sandbox.allowRead shows it.`,
    );
  }
  return undefined;
}
