// Where a project's git data lies, found without running git on files that a command may have written.
import { lstatSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { attempt } from "../base/errors.js";
import { entriesOf, real } from "./disk.js";
import { absolutePath, isInside } from "./paths.js";
import type { Places } from "./places.js";

const MAX_CONFIG_BYTES = 1024 * 1024;
const MAX_DEPTH = 6;

export interface GitPaths {
  /** What a commit writes to. It lies outside the work dir in a linked worktree or a monorepo's subfolder. */
  store?: string;
  /** What git would later run, or take orders from. Some may not exist. */
  protected: string[];
  /** The same for other worktrees and nested repositories, which commands must stay free to remove. */
  watched: string[];
}

export function gitPaths({ cwd, projectRoot, userHome }: Places): GitPaths {
  const dotGit = join(projectRoot, ".git");
  const { gitDir, store } = locate(dotGit);
  const common = store ?? gitDir;
  const configs = [join(common, "config"), join(userHome, ".gitconfig"), join(userHome, ".config/git/config")];
  const included = configs.flatMap((file) =>
    values(file, "path").map((path) => absolutePath(path, dirname(file), userHome)),
  );
  const hookFolders = [...configs, ...included]
    .flatMap((file) => values(file, "hooksPath"))
    .map((path) => absolutePath(path, projectRoot, userHome))
    // husky keeps stubs in .husky/_ that run the scripts one level up.
    .map((path) => (basename(path) === "_" ? dirname(path) : path));
  const named = [common, gitDir, ...submodules(join(common, "modules"))].flatMap(controlFiles);
  const all = [...(gitDir === dotGit ? [] : [dotGit]), ...named, ...included, ...hookFolders];
  const checkouts = [cwd, ...subfolders(cwd), ...submoduleCheckouts(projectRoot)];
  const nested = checkouts.filter((dir) => kindOf(`${dir}/.git`)).map((dir) => real(gitDirOf(dir)));
  const others = [...new Set([...subfolders(join(common, "worktrees")), ...nested])].filter((dir) => dir !== gitDir);
  return {
    store,
    protected: [...new Set(all.flatMap(withTarget))].filter((path) => !isInside(path, cwd)),
    watched: others.flatMap((dir) => [dir, ...submodules(join(dir, "modules"))]).flatMap(controlFiles),
  };
}

/** In a linked worktree or a submodule, `.git` is a file that names the real folder. */
export function gitDirOf(root: string): string {
  return resolve(root, /^gitdir: (.+)/.exec(smallText(join(root, ".git")))?.[1] ?? ".git");
}

/** A command could have written a `.git` file, so the folder that it names counts only if it points back. */
function locate(dotGit: string): { gitDir: string; store?: string } {
  const kind = kindOf(dotGit);
  if (kind !== "other") return { gitDir: dotGit, store: kind && dotGit };
  const root = dirname(dotGit);
  const gitDir = real(gitDirOf(root));
  if (isInside(root, gitDir)) return { gitDir };
  const isWorktree = resolve(gitDir, smallText(join(gitDir, "gitdir")).trim()) === dotGit;
  if (isWorktree && basename(dirname(gitDir)) === "worktrees") return { gitDir, store: dirname(dirname(gitDir)) };
  const isSubmodule = values(join(gitDir, "config"), "worktree").some((path) => resolve(gitDir, path) === root);
  return { gitDir, store: isSubmodule ? gitDir : undefined };
}

function controlFiles(gitDir: string): string[] {
  return ["hooks", "config", "config.worktree", "commondir"].map((name) => join(gitDir, name));
}

function submodules(dir: string, depth = 0): string[] {
  if (depth > MAX_DEPTH) return [];
  return subfolders(dir).flatMap((sub) =>
    kindOf(join(sub, "HEAD")) ? [sub, ...submodules(join(sub, "modules"), depth + 1)] : submodules(sub, depth + 1),
  );
}

/** The folders that `.gitmodules` files name. The user's `git status` runs git in each, wherever its `.git` leads. */
function submoduleCheckouts(root: string): Set<string> {
  const found = new Set([root]);
  for (const dir of found) {
    // Real paths, so that a link cannot lead round in a circle.
    const paths = values(join(dir, ".gitmodules"), "path").map((path) => real(resolve(dir, path)));
    for (const path of paths) if (isInside(root, path)) found.add(path);
  }
  return found;
}

function values(configFile: string, key: string): string[] {
  const lines = smallText(configFile).matchAll(new RegExp(`^[ \\t]*${key}[ \\t]*=[ \\t]*"?([^"#;\\n]+)`, "gim"));
  return [...lines].map((match) => (match[1] ?? "").trim());
}

function withTarget(path: string): string[] {
  return kindOf(path) ? [path, real(path)] : [path];
}

function kindOf(path: string): "folder" | "other" | undefined {
  const stats = attempt(() => lstatSync(path, { throwIfNoEntry: false }));
  return stats && (stats.isDirectory() ? "folder" : "other");
}

function subfolders(dir: string): string[] {
  const entries = kindOf(dir) === "folder" ? entriesOf(dir) : [];
  return entries.filter((entry) => entry.isDirectory()).map((entry) => join(dir, entry.name));
}

/** Empty unless it is a readable regular file of modest size: a named pipe would block for ever. */
export function smallText(path: string): string {
  const stats = attempt(() => statSync(path, { throwIfNoEntry: false }));
  return (stats?.isFile() && stats.size <= MAX_CONFIG_BYTES && attempt(() => readFileSync(path, "utf8"))) || "";
}
