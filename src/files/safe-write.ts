import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt, codeOf, messageOf, ToolError } from "../base/errors.js";
import { expectRegularFile, fileError } from "./files.js";
import { startTime } from "./lock.js";
import { openPinned, withPinnedPath } from "./pinned-path.js";

export interface WriteOptions {
  /** Holds a link to the temporary file, or the old content during a write that cannot be atomic. */
  backupDir: string;
  /** The permissions to end with; a read-only file is then replaced too. Default: those it had. */
  mode?: number;
}

/**
 * The file can be changed but not replaced: it is a mount point, is another user's, its folder is read-only, or its
 * attributes cannot be copied.
 */
const CANNOT_REPLACE = ["EBUSY", "EXDEV", "EPERM", "EACCES", "EROFS", "EINVAL", "ENOTSUP"];
const COPY_ATTRIBUTES = process.platform === "darwin" ? ["-p"] : ["--attributes-only", "--preserve=mode,xattr"];
const COPY_TIMEOUT_MS = 10_000;

/**
 * Writes a file whole or not at all, making its folders and keeping its mode, owner, hard links, ACL and
 * extended attributes.
 * `path` must be a real path: a link found on the way was put there after the check, and is refused.
 */
export async function writeFileSafely(path: string, bytes: Uint8Array, options: WriteOptions): Promise<void> {
  try {
    withPinnedPath(path, true, (pinned) => {
      const replaceWith = (mode?: number, old?: fs.Stats): void =>
        withDraft(dirname(path), options.backupDir, (draft) => replace(pinned, draft, bytes, mode, old));
      const old = fs.lstatSync(pinned, { throwIfNoEntry: false });
      if (!old) return replaceWith(options.mode);
      expectRegularFile(old, path);
      if (options.mode === undefined) expectWritable(pinned, old, path);
      // An installed package's other names belong to a package store, which other projects share.
      if (old.nlink > 1 && !/\/(node_modules|site-packages)\//.test(path)) return overwrite(pinned, bytes, options);
      try {
        replaceWith(options.mode ?? old.mode & 0o7777, old);
      } catch (error) {
        if (old.nlink > 1 || !CANNOT_REPLACE.includes(codeOf(error) ?? "")) throw error;
        overwrite(pinned, bytes, options);
      }
    });
  } catch (error) {
    throw fileError(error, "write", path);
  }
}

function expectWritable(pinned: string, stats: fs.Stats, path: string): void {
  // The system lets root write anything, so the bits are checked as well.
  if ((stats.mode & 0o222) === 0)
    throw new ToolError(`${path} is read-only. If it is meant to change, chmod it first.`);
  fs.accessSync(pinned, fs.constants.W_OK);
}

function replace(pinned: string, draft: string, bytes: Uint8Array, mode?: number, old?: fs.Stats): void {
  const temporary = join(dirname(pinned), draft);
  const descriptor = fs.openSync(temporary, "wx", mode === undefined ? 0o666 : 0o600);
  try {
    const made = fs.fstatSync(descriptor);
    if (old && (old.uid !== made.uid || old.gid !== made.gid)) fs.fchownSync(descriptor, old.uid, old.gid);
    // A write in place keeps the attributes too, but needs a file that is writable and in no package store.
    if (old && !copyAttributes(pinned, descriptor) && old.nlink === 1 && old.mode & 0o200) {
      throw Object.assign(new Error("its attributes cannot be copied"), { code: "ENOTSUP" });
    }
    fill(descriptor, bytes);
    if (mode !== undefined) fs.fchmodSync(descriptor, mode);
    // After a power cut, a rename can be on disk without the data. That matters when it replaced something.
    if (old) fs.fsyncSync(descriptor);
    fs.renameSync(temporary, pinned);
  } catch (error) {
    fs.rmSync(temporary, { force: true });
    throw error;
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Node has no call for ACLs and extended attributes. `cp` gets both files as descriptors, which no link can redirect. */
function copyAttributes(pinned: string, draft: number): boolean {
  const source = attempt(() => openPinned(pinned, fs.constants.O_RDONLY));
  if (source === undefined) return false;
  const { status } = spawnSync("/bin/cp", [...COPY_ATTRIBUTES, "/dev/fd/3", "/dev/fd/4"], {
    env: {},
    stdio: ["ignore", "ignore", "ignore", source, draft],
    timeout: COPY_TIMEOUT_MS,
  });
  fs.closeSync(source);
  return status === 0;
}

function overwrite(pinned: string, bytes: Uint8Array, { backupDir, mode }: WriteOptions): void {
  const descriptor = openPinned(pinned, fs.constants.O_RDWR);
  try {
    expectRegularFile(fs.fstatSync(descriptor), basename(pinned));
    const old = fs.readFileSync(descriptor);
    const backup = join(backupDir, `${uniqueName()}-${basename(pinned).slice(-60)}`);
    fs.mkdirSync(backupDir, { recursive: true, mode: 0o700 });
    fs.writeFileSync(backup, old, { flag: "wx", mode: 0o600, flush: true });
    try {
      fill(descriptor, bytes);
      fs.fsyncSync(descriptor);
    } catch (error) {
      restore(descriptor, old, backup);
      throw error;
    }
    fs.rmSync(backup);
    if (mode !== undefined) fs.fchmodSync(descriptor, mode);
  } finally {
    fs.closeSync(descriptor);
  }
}

function restore(descriptor: number, old: Buffer, backup: string): void {
  try {
    fill(descriptor, old);
    fs.fsyncSync(descriptor);
    fs.rmSync(backup);
  } catch (error) {
    throw new ToolError(`The write failed part way (${messageOf(error)}). The old content is in ${backup}.`);
  }
}

/** Truncates last, so that on a full disk the old content still has its room. */
function fill(descriptor: number, bytes: Uint8Array): void {
  for (let done = 0; done < bytes.length; ) done += fs.writeSync(descriptor, bytes, done, bytes.length - done, done);
  fs.ftruncateSync(descriptor, bytes.length);
}

const DRAFT_NAME = /^\.minicoder-(\d+)-\w+\.tmp$/;

export function uniqueName(): string {
  return `${process.pid}-${Math.random().toString(36).slice(2)}`;
}

/** Calls `use` with the name for a temporary file in `folder`, which must be gone when it returns. */
export function withDraft(folder: string, backupDir: string, use: (name: string) => void): void {
  const name = `.minicoder-${uniqueName()}.tmp`;
  // The link in `backupDir` lets a later start remove the file after a kill. The write can go on without it.
  attempt(() => {
    fs.mkdirSync(backupDir, { recursive: true, mode: 0o700 });
    fs.symlinkSync(join(folder, name), join(backupDir, name));
  });
  try {
    use(name);
  } finally {
    attempt(() => fs.unlinkSync(join(backupDir, name)));
  }
}

/** Removes the temporary files that killed processes left in the middle of a write. */
export function removeDeadDrafts(backupDir: string): void {
  for (const name of attempt(() => fs.readdirSync(backupDir)) ?? []) {
    const owner = DRAFT_NAME.exec(name)?.[1];
    if (!owner || startTime(Number(owner)) !== undefined) continue;
    const draft = attempt(() => fs.readlinkSync(join(backupDir, name)));
    if (draft && basename(draft) === name) attempt(() => fs.unlinkSync(draft));
    attempt(() => fs.unlinkSync(join(backupDir, name)));
  }
}
