// What /diff shows when the session has changed nothing: git's uncommitted changes in the work dir.

import { resolve } from "node:path";
import type { CommandOutput } from "../../../agent/extension.js";
import type { Workspace } from "../../../agent/workspace.js";
import { UserError } from "../../../base/errors.js";
import { oneLine, unquoted } from "../../../base/text.js";
import { findRepoRoot } from "../../../files/paths.js";
import { confinedGit } from "../../../shell/confined-git.js";
import { lineCounts, MAX_DIFF_CHARACTERS, STOPS_HERE, shownPath } from "./wording.js";

const LIMITS = { timeoutMs: 30_000, maxBytes: MAX_DIFF_CHARACTERS };
/** The user's git config must not change the format, or start a program to make it. */
const DIFF = "diff --relative -M --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/".split(" ");
/** An entry of `--name-status -z`. A rename has its old path first. */
const ENTRY = /(?:R\d*\0([^\0]+)|([A-Z])\d*)\0([^\0]+)\0/g;

/** Undefined if there are none, or git cannot be asked. */
export async function uncommitted(
  { places, policy, shell }: Workspace,
  typed: string,
  signal: AbortSignal,
): Promise<CommandOutput | undefined> {
  const git = findRepoRoot(places.cwd) && (await confinedGit(shell, policy, { ...LIMITS, signal }));
  if (!git) return undefined;
  let isCut = false;
  const ask = async (...args: string[]): Promise<string> => {
    const { stdout, stderr, exitCode, overflowed } = await git(...args);
    if (exitCode !== 0 && !overflowed) {
      throw new UserError(
        `No file has changed in this session, and git failed: ${oneLine(stderr, 300) || "no answer"}`,
      );
    }
    isCut ||= overflowed;
    // Half a line may hold half a secret, which would not be masked.
    return stdout.toString(
      "utf8",
      0,
      overflowed ? stdout.findLastIndex((byte) => byte === 10 || !byte) + 1 : undefined,
    );
  };
  const hasCommit = (await git("rev-parse", "--verify", "HEAD")).exitCode === 0;
  const base = hasCommit ? "HEAD" : (await ask("hash-object", "-t", "tree", "/dev/null")).trim();
  const paths = ["--", `:(literal)${unquoted(typed) || "."}`];
  // The sandbox hides a file that may not be read, so git would take it for emptied and print its old text.
  const isHidden = (path: string): boolean => !policy.canRead(resolve(places.cwd, path));
  const changed = (await ask(...DIFF, "--name-only", "--no-renames", "-z", base, ...paths)).split("\0");
  paths.push(...changed.filter((path) => path && isHidden(path)).map((path) => `:(exclude,literal)${path}`));
  const [statuses, numbers, patch, untracked] = await Promise.all([
    ask(...DIFF, "--name-status", "-z", base, ...paths),
    ask(...DIFF, "--numstat", base, ...paths),
    ask(...DIFF, base, ...paths),
    ask("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory", ...paths),
  ]);
  const shown = (path: string): string => shownPath(places, { path });
  const counts = numbers.split("\n").map((line) => line.split("\t", 2).map(Number));
  const list = [...statuses.matchAll(ENTRY)].map(([, from, letter, path = ""], at) => {
    const [added, removed] = counts[at] ?? [];
    return [from ? `R ${shown(from)} →` : letter, shown(path), ...lineCounts({ added, removed })].join(" ");
  });
  for (const path of untracked.split("\0")) if (path && !isHidden(path)) list.push(`A ${shown(path)} (untracked)`);
  if (list.length === 0) return undefined;
  const text = "these are git's uncommitted changes; the session has recorded none";
  return { diff: `${list.join("\n")}\n\n${patch}`.trimEnd(), text: isCut ? `${STOPS_HERE}\n${text}` : text };
}
