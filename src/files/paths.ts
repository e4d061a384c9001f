import { existsSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { attempt, codeOf, ToolError } from "../base/errors.js";

const MAX_LINK_HOPS = 40;

/** Where an absolute path really leads, also when its end is missing or is a dangling link. */
export function realPath(path: string, hops = 0): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (codeOf(error) === "ELOOP" || hops > MAX_LINK_HOPS) throw new ToolError(`${path} is a loop of symbolic links.`);
    if (dirname(path) === path) return path;
  }
  const parent = realPath(dirname(path), hops);
  const entry = join(parent, basename(path));
  const target = attempt(() => readlinkSync(entry));
  if (target === undefined) return entry;
  // Not `resolve`: it would fold ".." before the links ahead of it are followed.
  return realPath(target.startsWith("/") ? target : `${parent}/${target}`, hops + 1);
}

/** Whether `path` is `root` or lies under it. Both must be real paths. */
export function isInside(root: string, path: string): boolean {
  return path === root || path.startsWith(root === "/" ? "/" : `${root}/`);
}

export function isInsideAny(roots: readonly string[], path: string): boolean {
  return roots.some((root) => isInside(root, path));
}

/** An absolute path from one that may be relative or start with "~". */
export function absolutePath(path: string, base: string, userHome: string): string {
  return resolve(base, path === "~" || path.startsWith("~/") ? userHome + path.slice(1) : path);
}

/** Relative to `cwd` when it lies inside, else absolute. */
export function displayPath(cwd: string, path: string): string {
  return isInside(cwd, path) ? relative(cwd, path) || "." : path;
}

export function findRepoRoot(dir: string): string | undefined {
  if (existsSync(join(dir, ".git"))) return dir;
  return dirname(dir) === dir ? undefined : findRepoRoot(dirname(dir));
}

/** A call's input as Claude Code shows it to hooks and hosts, whose guards expect an absolute `file_path`. */
export function withAbsolutePath(input: Record<string, unknown>, cwd: string, userHome: string): typeof input {
  const { file_path } = input;
  return typeof file_path === "string" ? { ...input, file_path: absolutePath(file_path, cwd, userHome) } : input;
}

export function homePath(path: string, userHome: string): string {
  return `${path}/`.startsWith(`${userHome}/`) ? `~${path.slice(userHome.length)}` : path;
}
