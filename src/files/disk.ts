// Looks at the disk where a missing or closed path is no error.
import { type Dirent, lstatSync, readdirSync, readFileSync, type Stats, statSync } from "node:fs";
import { attempt, codeOf } from "../base/errors.js";
import { realPath } from "./paths.js";

const MAX_SMALL_TEXT_BYTES = 1024 * 1024;

/** Like `realPath`, but for a loop of links it gives `path` itself instead of throwing. */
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

export function isFolder(path: string): boolean {
  return attempt(() => statSync(path, { throwIfNoEntry: false })?.isDirectory()) ?? false;
}

/** For a symbolic link, the stats of the link itself. Undefined if the path is missing or closed. */
export function statsOf(path: string): Stats | undefined {
  return attempt(() => lstatSync(path, { throwIfNoEntry: false }));
}

/** A text that changes with any write to the file, so a change is noticed without reading it. */
export function stampOf(stats?: Stats): string {
  return `${stats?.ino} ${stats?.size} ${stats?.nlink} ${stats?.ctimeMs}`;
}

/** Empty unless it is a readable regular file of modest size: a named pipe would block for ever. */
export function smallText(path: string): string {
  const stats = attempt(() => statSync(path, { throwIfNoEntry: false }));
  return (stats?.isFile() && stats.size <= MAX_SMALL_TEXT_BYTES && attempt(() => readFileSync(path, "utf8"))) || "";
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
 * The form in which to compare paths on macOS, whose disks ignore case and how accents are encoded. A deny rule needs it:
 * `realPath` corrects the spelling only of the part of a path that exists.
 */
export function foldCase(path: string): string {
  return process.platform === "darwin" ? path.normalize().toLowerCase() : path;
}
