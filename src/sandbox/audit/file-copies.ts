// Keeps a copy of a file or folder in memory, and puts its files back without destroying what took their place.
import {
  chmodSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  type Stats,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../../base/errors.js";
import { stampOf, statsOf } from "../../files/disk.js";
import { withPinnedPath } from "../../files/pinned-path.js";
import { uniqueName } from "../../files/safe-write.js";

/** The most that is copied of one folder. Each entry counts as at least `entryBytes`, which bounds their number too. */
const BUDGET = { bytes: 64 * 1024 * 1024, entryBytes: 16 * 1024 };
const WORKTREES = /\/\.(claude|minicoder)\/worktrees$/;
/** Files that are not audited, because nothing runs or loads a file with such a name. */
const INERT = /\.(sample|set-aside)$/;

export interface FileCopy {
  stamp: string;
  mode: number;
  isLink?: boolean;
  /** A file's bytes or a link's target. Missing for what is too large or cannot be read. */
  content?: Buffer;
}

/** By path below the root. The root itself, where it is a file or is past the budget, is "". */
export type Copies = Map<string, FileCopy>;

export function copyFiles(root: string, known?: Copies): Copies {
  const copies: Copies = new Map();
  const queue = [""];
  let bytes = 0;
  for (const name of queue) {
    const path = join(root, name);
    const stats = statsOf(path);
    if (!stats || (stats.isDirectory() ? WORKTREES : INERT).test(path)) continue;
    bytes += Math.max(stats.size, BUDGET.entryBytes);
    if (bytes > BUDGET.bytes) return new Map([["", { stamp: stampOf(statsOf(root)), mode: 0 }]]);
    const children = stats.isDirectory() ? attempt(() => readdirSync(path)) : undefined;
    for (const child of children ?? []) queue.push(join(name, child));
    const old = known?.get(name);
    if (!children) copies.set(name, old?.stamp === stampOf(stats) ? old : copyFile(path, stats));
  }
  return copies;
}

function copyFile(path: string, stats: Stats): FileCopy {
  const isLink = stats.isSymbolicLink();
  const read = (): Buffer => (isLink ? readlinkSync(path, "buffer") : readFileSync(path));
  return {
    stamp: stampOf(stats),
    mode: stats.mode,
    isLink,
    content: isLink || stats.isFile() ? attempt(read) : undefined,
  };
}

/** Compares by content, since tools such as husky write the same hooks again and again. */
export function isSameFile(a?: FileCopy, b?: FileCopy): boolean {
  if (!a || !b) return false;
  return a.stamp === b.stamp || (a.mode === b.mode && !!a.content && !!b.content && a.content.equals(b.content));
}

/**
 * Moves what is at `path` to `setAside`, and writes `copy` in its place. Gives where it went, if anything was there. The
 * path is pinned, because a command may have turned a folder above it into a link to one that is not the project's.
 */
export function putBack(path: string, copy: FileCopy | undefined, setAside: string): string | undefined {
  return withPinnedPath(path, copy !== undefined, (pinned) => {
    const { mode } = statSync(dirname(pinned));
    if ((mode & 0o200) === 0) chmodSync(dirname(pinned), mode | 0o200);
    const suffix = `.${uniqueName()}.set-aside`;
    const isThere = statsOf(pinned) !== undefined;
    // A rename within the folder needs no free space, so it works on a full disk too.
    if (isThere) renameSync(pinned, pinned + suffix);
    if (copy?.content && copy.isLink) symlinkSync(copy.content, pinned);
    else if (copy?.content) writeFileSync(pinned, copy.content, { flag: "wx", mode: copy.mode });
    if (!isThere) return undefined;
    return attempt(() => move(pinned + suffix, setAside)) ?? path + suffix;
  });
}

function move(from: string, to: string): string {
  mkdirSync(dirname(to), { recursive: true, mode: 0o700 });
  cpSync(from, to, { recursive: true, verbatimSymlinks: true });
  rmSync(from, { recursive: true });
  return to;
}
