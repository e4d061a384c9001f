// A running command can swap a folder for a link after the policy has judged a path. So files are opened through
// their folder's descriptor, which is checked once and cannot be redirected afterwards.
import { closeSync, constants, existsSync, mkdirSync, openSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { codeOf, ToolError } from "../base/errors.js";
import { encode } from "./encoding.js";

/** Linux: a descriptor that only names a place, so the folder need not be readable. */
const O_PATH = 0o10000000;

/** The path as the system takes it. In a name that is not UTF-8, the lone surrogate U+DCxx stands for the byte xx. */
export function rawPath(path: string): string | Buffer {
  return path.isWellFormed() ? path : encode(path, "UTF-8");
}

/** Calls `use` with another name for the real path `path`, one that no link along the way can redirect. */
export function withPinnedPath<T>(path: string, makeFolders: boolean, use: (pinned: string) => T): T {
  const folder = dirname(path);
  if (makeFolders && !existsSync(rawPath(folder))) makeFolder(folder);
  if (process.platform !== "linux" || !existsSync("/proc/self/fd")) {
    // Without /proc, the best to be had is a check at the last moment.
    expectSamePlace(realpathSync.native(folder), folder);
    return use(path);
  }
  const descriptor = openSync(rawPath(folder), O_PATH | constants.O_DIRECTORY);
  try {
    const pinnedFolder = `/proc/self/fd/${descriptor}`;
    expectSamePlace(readlinkSync(pinnedFolder), rawPath(folder).toString());
    return use(join(pinnedFolder, basename(path)));
  } finally {
    closeSync(descriptor);
  }
}

/** Opens a pinned path without following a link at its end, and without waiting on a named pipe. */
export function openPinned(pinned: string, flags: number): number {
  return openSync(rawPath(pinned), flags | constants.O_NOFOLLOW | constants.O_NONBLOCK);
}

function makeFolder(path: string): void {
  try {
    withPinnedPath(path, true, (pinned) => mkdirSync(rawPath(pinned)));
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
  }
}

function expectSamePlace(actual: string, expected: string): void {
  // Some file systems ignore case and how accents are encoded, and answer with a spelling of their own.
  if (actual.normalize().toLowerCase() === expected.normalize().toLowerCase()) return;
  throw new ToolError(`${expected} became a link to another folder after it was checked. Nothing was done; try again.`);
}
