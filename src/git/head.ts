// What a repository's HEAD names. It is read from the files, since git would cost two more processes for each command.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../base/errors.js";
import { smallText } from "../files/disk.js";
import { commonDirOf, gitDirOf } from "./paths.js";

const MAX_REFS_BYTES = 16 * 1024 * 1024;
const SYMBOLIC = "ref: ";
/** Stands for the branch when HEAD is detached. Git lets no branch have this name. */
export const DETACHED = "HEAD";

/** Undefined outside a repository. */
export function headBranch(root: string): string | undefined {
  const head = readRef(gitDirOf(root), "HEAD");
  if (/^[0-9a-f]{40}/.test(head ?? "")) return DETACHED;
  return /^ref: refs\/heads\/([^\s.]\S{0,200})/.exec(head ?? "")?.[1];
}

/** The start of the commit's id, or "" if there is none. */
export function headCommit(root: string): string {
  const gitDir = gitDirOf(root);
  let value = readRef(gitDir, "HEAD");
  if (value?.startsWith(SYMBOLIC)) {
    value = readRef(commonDirOf(gitDir), value.slice(SYMBOLIC.length));
  }
  return /^[0-9a-f]{40}/.exec(value ?? "")?.[0].slice(0, 12) ?? "";
}

/** A commit's id, or "ref: NAME". */
function readRef(gitDir: string, ref: string): string | undefined {
  const tables = smallText(join(gitDir, "reftable/tables.list")).split("\n").filter(Boolean);
  if (tables.length > 0) {
    for (const table of tables.reverse()) {
      const value = attempt(() => new Map(reftableRefs(bytesOf(join(gitDir, "reftable", table)))).get(ref));
      if (value !== undefined) return value;
    }
    return undefined;
  }
  const loose = smallText(join(gitDir, ref)).trim();
  if (loose) return loose;
  const packed = attempt(() => bytesOf(join(gitDir, "packed-refs")).toString().split("\n"));
  return packed?.find((line) => line.endsWith(` ${ref}`));
}

/** Only a regular file is read: a named pipe would block for ever. */
function bytesOf(path: string): Buffer {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats?.isFile() && stats.size <= MAX_REFS_BYTES ? readFileSync(path) : Buffer.alloc(0);
}

/** Each ref of one table with its value, which is "" if the table deletes it. Git's reftable(5) describes the format. */
export function* reftableRefs(table: Buffer): Generator<[name: string, value: string]> {
  const hasLongHeader = table[4] === 2;
  const idBytes = hasLongHeader && table.toString("latin1", 24, 28) === "s256" ? 32 : 20;
  let at = hasLongHeader ? 28 : 24;
  function take(length: number): Buffer {
    at += length;
    return table.subarray(at - length, at);
  }
  function varint(high = -1): number {
    const byte = take(1).readUInt8();
    const value = (high + 1) * 128 + (byte & 127);
    return byte & 128 ? varint(value) : value;
  }

  // The first block counts the file's header as its own.
  for (let blockStart = 0; take(1).toString() === "r"; blockStart = at) {
    const blockEnd = blockStart + take(3).readUIntBE(0, 3);
    const recordsEnd = blockEnd - 2 - 3 * table.readUInt16BE(blockEnd - 2);
    let name = Buffer.alloc(0);
    while (at < recordsEnd) {
      const shared = name.subarray(0, varint());
      const lengthAndType = varint();
      name = Buffer.concat([shared, take(lengthAndType >>> 3)]);
      varint(); // The number of the update that wrote the record.
      // Types 0 to 2 hold that many ids, and type 3 another ref's name.
      const type = lengthAndType & 7;
      const value = type === 3 ? SYMBOLIC + take(varint()).toString() : take(type * idBytes).toString("hex");
      yield [name.toString(), value];
    }
    at = Math.max(at, blockEnd);
    while (table[at] === 0) at++;
  }
}
