// Where a project's git data lies, found without running git on files that a command may have written.
import { basename, dirname, join, resolve } from "node:path";
import { entriesOf, foldCase, real, smallText, statsOf } from "../files/disk.js";
import { absolutePath, isInside } from "../files/paths.js";
import type { Places } from "../files/places.js";

const MAX_DEPTH = 6;
export const CONFIG_FILES = ["config", "config.worktree"];

export interface GitPaths {
  /** What a commit writes to. It lies outside the work dir in a linked worktree or a monorepo's subfolder. */
  store?: string;
  /** What git would later run, or take orders from. Some may not exist. */
  protected: string[];
}

export function gitPaths({ cwd, projectRoot, userHome }: Places): GitPaths {
  const dotGit = join(projectRoot, ".git");
  const { gitDir, store } = locate(dotGit);
  const common = store ?? gitDir;
  const configs = [join(common, "config"), ...userConfigs(userHome)];
  const included = includedBy(configs, userHome);
  const hookFolders = [...configs, ...included]
    .flatMap((file) => valuesIn(smallText(file), "hooksPath"))
    .map((path) => absolutePath(path, projectRoot, userHome))
    // husky keeps stubs in .husky/_ that run the scripts one level up.
    .map((path) => (basename(path) === "_" ? dirname(path) : path));
  const named = [common, gitDir, ...submodules(join(common, "modules"))].flatMap(controlFiles);
  const all = [...(gitDir === dotGit ? [] : [dotGit]), ...named, ...included, ...hookFolders];
  return { store, protected: [...new Set(all.flatMap(withTarget))].filter((path) => !isInside(path, cwd)) };
}

export function userConfigs(userHome: string): string[] {
  return [join(userHome, ".gitconfig"), join(userHome, ".config/git/config")];
}

/** The files that these configs include, at any depth and whatever the condition. */
export function includedBy(configs: string[], userHome: string): string[] {
  const found = new Set<string>();
  const visit = (file: string, depth: number): void => {
    for (const name of valuesIn(includeSections(smallText(file)), "path")) {
      const path = absolutePath(name, dirname(file), userHome);
      if (found.has(path) || depth > MAX_DEPTH) continue;
      found.add(path);
      visit(path, depth + 1);
    }
  };
  for (const file of configs) visit(file, 0);
  return [...found];
}

/** The bare repository that holds `path`, or that writing it would complete. `folders` are those above it. */
export function bareRepositoryAround(path: string, folders: string[]): string | undefined {
  const has = (dir: string, name: string): boolean =>
    foldCase(join(dir, name)) === foldCase(path) || kindOf(join(dir, name)) === "other";
  return folders.find((dir) => has(dir, "HEAD") && (has(dir, "config") || has(dir, "commondir")));
}

export function isInGitFolder(path: string): boolean {
  return `${path}/`.includes("/.git/");
}

/** A git folder, the one that it shares its config with, and those of their worktrees and submodules. */
export function relatedGitDirs(gitDir: string): string[] {
  const common = real(commonDirOf(gitDir));
  const own = [...new Set([gitDir, common, ...subfolders(join(common, "worktrees"))])];
  return [...own, ...own.flatMap((dir) => submodules(join(dir, "modules")))];
}

/** In a linked worktree or a submodule, `.git` is a file that names the real folder. */
export function gitDirOf(root: string): string {
  return resolve(root, /^gitdir: (.+)/.exec(smallText(join(root, ".git")))?.[1] ?? ".git");
}

/** The git folder that has the config and the refs. It is `gitDir` itself, except in a linked worktree. */
export function commonDirOf(gitDir: string): string {
  return resolve(gitDir, smallText(join(gitDir, "commondir")).trim());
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
  const config = smallText(join(gitDir, "config"));
  const isSubmodule = valuesIn(config, "worktree").some((path) => resolve(gitDir, path) === root);
  return { gitDir, store: isSubmodule ? gitDir : undefined };
}

function controlFiles(gitDir: string): string[] {
  return ["hooks", ...CONFIG_FILES, "commondir"].map((name) => join(gitDir, name));
}

function submodules(dir: string, depth = 0): string[] {
  if (depth > MAX_DEPTH) return [];
  return subfolders(dir).flatMap((sub) =>
    kindOf(join(sub, "HEAD")) ? [sub, ...submodules(join(sub, "modules"), depth + 1)] : submodules(sub, depth + 1),
  );
}

/** The lines under `[include]` and `[includeIf]`. Other sections may have a `path` that means something else. */
function includeSections(text: string): string {
  const sections = text.matchAll(/^[ \t]*\[include(?:If "[^\n]*")?\](.*(?:\n(?![ \t]*\[).*)*)/gim);
  return [...sections].map(([, lines]) => lines).join("\n");
}

function valuesIn(text: string, key: string): string[] {
  const lines = text.matchAll(new RegExp(`^[ \\t]*${key}[ \\t]*=[ \\t]*"?([^"#;\\n]+)`, "gim"));
  return [...lines].map((match) => (match[1] ?? "").trim());
}

function withTarget(path: string): string[] {
  return kindOf(path) ? [path, real(path)] : [path];
}

function kindOf(path: string): "folder" | "other" | undefined {
  const stats = statsOf(path);
  return stats && (stats.isDirectory() ? "folder" : "other");
}

function subfolders(dir: string): string[] {
  const entries = kindOf(dir) === "folder" ? entriesOf(dir) : [];
  return entries.filter((entry) => entry.isDirectory()).map((entry) => join(dir, entry.name));
}
