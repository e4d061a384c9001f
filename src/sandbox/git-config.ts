// Where the sandbox cannot protect a git config, what a command adds to it is taken out again unless it is harmless.
import { execFileSync } from "node:child_process";
import { constants, copyFileSync } from "node:fs";
import { attempt } from "../base/errors.js";
import { real } from "../files/disk.js";

/** Tested on "key\nvalue". Git has too many keys that name a program for a list of those to stay complete. */
const HARMLESS = [
  /^(user|author|committer|color|advice|status|log|push|fetch|rebase|commit|tag|index|feature|rerere|extensions)\./,
  /^core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|worktree)\n/,
  /^core\.(autocrlf|eol|safecrlf|quotepath|longpaths|sparsecheckout|sparsecheckoutcone|untrackedcache)\n/,
  /^(init\.defaultbranch|pull\.(rebase|ff)|merge\.(ff|conflictstyle)|(gc|maintenance)\.auto|submodule\.active)\n/,
  // An address such as `ext::program` names a program.
  /^branch\..+\.(remote|pushremote|merge|rebase|description|vscode-merge-base)\n(?![\w+.-]+::)/,
  /^remote\..+\.(url|pushurl|fetch|push|mirror|prune|tagopt|promisor|partialclonefilter|gh-resolved)\n(?![\w+.-]+::)/,
  /^submodule\..+\.(url|active|branch)\n(?![\w+.-]+::)/,
];

/**
 * Removes the entries of `text`, the config at `path`, that are not harmless and stood in none of the `earlier` configs.
 * Gives their keys, and a copy of the file as it was, since it may have been the user who added them.
 */
export function removeUnsafeKeys(
  git: string,
  path: string,
  text: string,
  earlier: string[],
): { keys: string[]; copy: string } | undefined {
  const config = (args: string[], input?: string): string | undefined =>
    attempt(() =>
      execFileSync(git, ["config", ...args], { cwd: "/", env: {}, input, encoding: "utf8", stdio: "pipe" }),
    );
  const entriesIn = (input: string): string[] =>
    config(["--file", "-", "--list", "-z"], input)?.split("\0").filter(Boolean) ?? [];

  const doubtful = entriesIn(text).filter((entry) => !HARMLESS.some((pattern) => pattern.test(entry)));
  if (doubtful.length === 0) return undefined;
  const known = new Set(earlier.flatMap(entriesIn));
  const added = doubtful.filter((entry) => !known.has(entry));
  // Git would follow a link to a config that is not the project's.
  if (added.length === 0 || real(path) !== path) return undefined;
  const copy = `${path}.blocked-${Date.now()}`;
  attempt(() => copyFileSync(path, copy, constants.COPYFILE_EXCL));
  const keys = added.flatMap((entry) => {
    const [key = "", ...value] = entry.split("\n");
    const which = value.length > 0 ? ["--fixed-value", "--", key, value.join("\n")] : ["--", key];
    return config(["--file", path, "--unset-all", ...which]) === undefined ? [] : [key];
  });
  return keys.length > 0 ? { keys, copy } : undefined;
}
