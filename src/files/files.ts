import { closeSync, constants, fstatSync, lstatSync, readFileSync, type Stats } from "node:fs";
import { getSystemErrorMap } from "node:util";
import { codeOf, ToolError } from "../base/errors.js";
import { count } from "../base/text.js";
import { decodeText } from "./encoding.js";
import { openPinned, withPinnedPath } from "./pinned-path.js";
import { withPlainEndings } from "./splice.js";

export const MIB = 1024 * 1024;

export interface OpenFile {
  descriptor: number;
  size: number;
}

const CAUSES: Record<string, string> = {
  ENOTDIR: "a part of that path is a file, not a folder",
  ELOOP: "it became a symbolic link after it was checked",
  ERR_INVALID_ARG_VALUE: "a path cannot hold a NUL character",
};

/** Opens the regular file at a real path for reading, or gives undefined if nothing is there. The caller closes it. */
export function openFile(path: string): OpenFile | undefined {
  try {
    return withPinnedPath(path, false, (pinned) => {
      // Checked before opening too, since opening a device can have effects.
      expectRegularFile(lstatSync(pinned), path);
      const descriptor = openPinned(pinned, constants.O_RDONLY);
      const stats = fstatSync(descriptor);
      if (!stats.isFile()) closeSync(descriptor);
      expectRegularFile(stats, path);
      return { descriptor, size: stats.size };
    });
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw fileError(error, "open", path);
  }
}

/** The whole file at a real path, or undefined if nothing is there. */
export function readBytes(path: string, maxBytes: number): Buffer | undefined {
  const file = openFile(path);
  if (!file) return undefined;
  try {
    if (file.size <= maxBytes) return readFileSync(file.descriptor);
    throw new ToolError(
      `${path} has ${count(file.size, "byte")}, over the ${maxBytes / MIB} MiB limit. Use a command.`,
    );
  } finally {
    closeSync(file.descriptor);
  }
}

export function expectRegularFile(stats: Stats, path: string): void {
  if (stats.isFile()) return;
  if (stats.isDirectory()) throw new ToolError(`${path} is a directory, not a file.`);
  if (stats.isFIFO()) throw new ToolError(`${path} is a named pipe, not a file.`);
  if (stats.isSocket()) throw new ToolError(`${path} is a socket, not a file.`);
  throw new ToolError(`${path} is a ${stats.isSymbolicLink() ? "symbolic link" : "device"}, not a file.`);
}

/** A system error in plain words, about `path` rather than the temporary or pinned name that the call used. */
export function fileError(error: unknown, action: string, path: string): unknown {
  const code = codeOf(error);
  if (!code) return error;
  const cause = CAUSES[code] ?? [...getSystemErrorMap().values()].find(([name]) => name === code)?.[1] ?? code;
  return Object.assign(new ToolError(`Cannot ${action} ${path}: ${cause}.`), { code });
}

/** The text at a real path, in any encoding, with "\n" line endings; undefined if nothing is there. */
export function readText(path: string, maxBytes: number): string | undefined {
  const bytes = readBytes(path, maxBytes);
  const file = bytes && decodeText(bytes);
  if (bytes && !file) throw new ToolError(`${path} is not a text file.`);
  return file && withPlainEndings(file.text).toWellFormed();
}
