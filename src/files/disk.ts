// Looks at the disk where a missing or closed path is no error.
import { type Dirent, lstatSync, readdirSync, statSync } from "node:fs";
import { attempt, codeOf } from "../base/errors.js";
import { realPath } from "./paths.js";

/** `realPath`, but a loop of links leads nowhere else. */
export function real(path: string): string {
  return attempt(() => realPath(path)) ?? path;
}

/** `real` for a relative path under a real one. It is much quicker for a missing path, as it throws nothing. */
export function realUnder(base: string, path: string): string {
  const [first = "", ...rest] = path.split("/");
  const entry = `${base === "/" ? "" : base}/${first}`;
  const stats = attempt(() => lstatSync(entry, { throwIfNoEntry: false }));
  if (stats?.isDirectory() && rest.length > 0) return realUnder(entry, rest.join("/"));
  const whole = [entry, ...rest].join("/");
  return stats?.isSymbolicLink() ? real(whole) : whole;
}

export function isFile(path: string): boolean {
  return attempt(() => statSync(path, { throwIfNoEntry: false })?.isFile()) ?? false;
}

/** Empty when the folder is missing or cannot be listed. */
export function entriesOf(dir: string): Dirent[] {
  return attempt(() => readdirSync(dir, { withFileTypes: true })) ?? [];
}

/** Unlike `existsSync`, true for a dangling link and in a closed folder, so that reading it reports the fault. */
export function isPresent(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
  } catch (error) {
    return codeOf(error) !== "ENOTDIR";
  }
}

/** The folders that hold an absolute path, from the nearest up to "/". */
export function foldersAbove(path: string): string[] {
  const folders: string[] = [];
  for (let end = path.lastIndexOf("/"); end > 0; end = path.lastIndexOf("/", end - 1)) folders.push(path.slice(0, end));
  return path === "/" ? [] : [...folders, "/"];
}

/**
 * One spelling for all that the usual macOS disk takes for the same name. A real path has the disk's own spelling only
 * as far as it exists, so a ban must compare these.
 */
export function foldCase(path: string): string {
  return process.platform === "darwin" ? path.normalize().toLowerCase() : path;
}
