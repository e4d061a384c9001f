// Tells the model when the sandbox is the likely cause of a failure, and what would help.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { displayPath } from "../files/paths.js";
import type { RunResult } from "../shell/results.js";
import type { ShellOptions } from "../shell/types.js";
import type { Confinement } from "./sandbox.js";

/** A pipe into `tail` hides the exit code, so these count without one. */
const UNMISTAKABLE = /: (Read-only file system|Device or resource busy|Permission denied)$|\b(EROFS|EACCES): /m;
const HIDDEN_FROM_GIT = /^error: .*: (can only add regular files|unsupported file type)/m;
const NOT_EXECUTABLE = 126;
const READ_ONLY = /Read-only file system|EROFS/i;
const PROTECTED = /Device or resource busy|EBUSY|(could not|unable to) (write|lock) .*config/i;
const DENIED = /Permission denied|Operation not permitted|EACCES|EPERM/i;
const MISSING = /No such file|ENOENT|not found|not exist/i;
const OFFLINE = /resolve|name resolution|EAI_AGAIN|ENOTFOUND|unreachable|ENETUNREACH|connect|fetch failed|dial /i;
const HOST_SERVICE =
  /\.sock\b|\.s\.PGSQL|Docker daemon|publickey|Bad owner or permissions|Host key verification|authentication agent|could not read Username|gh auth login|locate credentials|failed to sign|no new privileges|^sudo: |connect to bus|open display/im;

export function sandboxHint(
  command: string,
  result: Pick<RunResult, "output" | "exitCode">,
  confinement: Confinement,
  options: ShellOptions,
): string | undefined {
  // A run outside the sandbox would expose the file that a rule hides.
  if (HIDDEN_FROM_GIT.test(result.output)) {
    return "A Read deny rule hides that file, so git cannot add it and shows it as changed. Stage the other files by name.";
  }
  const cause = likelyCause(command, result, confinement, options);
  return (
    cause &&
    `The sandbox is the likely cause: ${cause} If the command is needed, ask the user to approve one run outside it by calling Bash again with dangerouslyDisableSandbox.`
  );
}

function likelyCause(
  command: string,
  { output, exitCode }: Pick<RunResult, "output" | "exitCode">,
  { tier, rules, walls, temp }: Confinement,
  { places, network }: ShellOptions,
): string | undefined {
  if (exitCode === 0 && !UNMISTAKABLE.test(output)) return undefined;
  const text = `${command}\n${output}`.replace(/(~|\$HOME|\$\{HOME\})(?=\/)/g, () => places.userHome);
  const isNamed = (path: string): boolean => text.includes(displayPath(places.cwd, path));
  const named = (right: string): string | undefined =>
    rules.find((rule) => rule.right === right && rule.stats && isNamed(rule.path))?.path;
  const refused =
    READ_ONLY.test(output) || (tier !== "bubblewrap" && exitCode !== NOT_EXECUTABLE && DENIED.test(output));

  if (HOST_SERVICE.test(output)) {
    return "it hides credentials and the host's sockets. The user's setting sandbox.excludedCommands runs chosen commands outside it.";
  }
  const locked = named("read");
  if (PROTECTED.test(output) || (refused && locked && walls.protected.includes(locked))) {
    return "git's config and hooks, agent settings and the folders that hold them cannot be changed or moved (`git -c NAME=VALUE` works). The user's setting sandbox.excludedCommands runs chosen commands outside it.";
  }
  const secret = named("none");
  // Paths into the private caches pass through minicoder's own folder.
  if (secret && secret !== places.home && (DENIED.test(output) || MISSING.test(output))) {
    return `it hides ${secret}. The user's setting sandbox.allowRead shows a path, unless a Read deny rule covers it.`;
  }
  if (refused) {
    return walls.writable.includes(places.cwd)
      ? "commands can write only to the work dir and $TMPDIR. The user's setting sandbox.allowWrite adds a folder."
      : "in plan mode the work dir is read-only, and only $TMPDIR can be written.";
  }
  if (!network && OFFLINE.test(output)) return "the network is cut (--no-network, or the setting sandbox.network).";
  const unseen = (command.match(/(?<![\w.])\/tmp\/[\w.@+-]+/g) ?? []).find(
    (path) => existsSync(path) && !existsSync(join(temp, path.slice("/tmp".length))),
  );
  if (tier === "bubblewrap" && unseen && MISSING.test(output)) {
    return `commands have a /tmp of their own, without ${unseen}. The user's setting sandbox.allowRead shows it.`;
  }
  return undefined;
}
