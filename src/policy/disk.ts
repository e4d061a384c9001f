// Looks at the disk where a missing or closed path is no error.
import { type Dirent, lstatSync, readdirSync } from "node:fs";
import { codeOf } from "../workspace/errors.js";
import { realPath } from "../workspace/paths.js";

/** `realPath`, but a loop of links leads nowhere else. */
export function real(path: string): string {
  try {
    return realPath(path);
  } catch {
    return path;
  }
}

/** Empty when the folder is missing or cannot be listed. */
export function entriesOf(dir: string): Dirent[] {
  try {
    return readdirSync(dir, { withFileTypes: true });
  } catch {
    return [];
  }
}

/** Unlike `existsSync`, true for a dangling link and in a closed folder, so that reading it reports the fault. */
export function isPresent(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
  } catch (error) {
    return codeOf(error) !== "ENOTDIR";
  }
}
