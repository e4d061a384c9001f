// The folder of saved sessions: finding, searching and deleting them without reading more than is needed.

import { closeSync, createReadStream, fstatSync, openSync, readdirSync, readSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { attempt, UserError } from "../base/errors.js";
import { isFolder } from "../files/disk.js";
import { isLocked, type Lock, tryLock } from "../files/lock.js";
import type { Places } from "../files/places.js";
import { textOf } from "../model/content.js";
import { statusOf } from "./chain.js";
import { readLog } from "./log.js";
import { parseRecord, type SessionStatus } from "./records.js";

export interface SessionInfo extends SessionStatus {
  id: string;
  path: string;
  /** Milliseconds since 1970. */
  updatedAt: number;
}

const SUFFIX = ".jsonl";
const STATUS_START = '\n{"type":"status"';
const MAX_STATUS_BYTES = 16 * 1024;

export function sessionPath(home: string, id: string): string {
  return join(home, "sessions", id + SUFFIX);
}

export function subagentFolder(path: string): string {
  return path.slice(0, -SUFFIX.length);
}

export function subagentLogs(path: string): string[] {
  return logsIn(subagentFolder(path));
}

function logsIn(dir: string): string[] {
  const names = isFolder(dir) ? readdirSync(dir) : [];
  return names.filter((name) => name.endsWith(SUFFIX)).map((name) => join(dir, name));
}

/** Newest first; only those of `cwd` when it is given. */
export function listSessions(home: string, cwd?: string): SessionInfo[] {
  return logsIn(join(home, "sessions"))
    .flatMap((path) => readInfo(path) ?? [])
    .filter((session) => cwd === undefined || session.cwd === cwd)
    .sort((a, b) => b.updatedAt - a.updatedAt);
}

/** Undefined for a file that cannot be read, which must not hide the other sessions. */
function readInfo(path: string): SessionInfo | undefined {
  const fd = attempt(() => openSync(path, "r"));
  if (fd === undefined) return undefined;
  const stats = fstatSync(fd);
  const status = attempt(() => lastStatus(fd, stats.size) ?? statusOf(readLog(path).records));
  closeSync(fd);
  return status && { ...status, id: basename(path, SUFFIX), path, updatedAt: stats.mtimeMs };
}

/** Finds the last status record by reading backwards, in growing pieces that overlap by a record's length. */
function lastStatus(fd: number, size: number): SessionStatus | undefined {
  for (let end = size, step = 2048; end > 0; end -= step, step = Math.min(step * 8, 4 * 1024 * 1024)) {
    const start = Math.max(0, end - step);
    const buffer = Buffer.allocUnsafe(Math.min(size, end + MAX_STATUS_BYTES) - start);
    const piece = buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, start));
    for (let at = piece.lastIndexOf(STATUS_START); at >= 0; at = piece.subarray(0, at).lastIndexOf(STATUS_START)) {
      const record = parseRecord(piece.toString("utf8", at + 1, piece.indexOf("\n", at + 1)));
      if (record?.type === "status") return record;
    }
  }
  return undefined;
}

/** The sessions in which the name, a request or an answer holds the word, in any letter case. */
export async function searchSessions(sessions: SessionInfo[], word: string): Promise<SessionInfo[]> {
  const found: SessionInfo[] = [];
  const wanted = word.toLowerCase();
  for (const session of sessions) {
    const inTitle = `${session.name ?? ""}\n${session.title}`.toLowerCase().includes(wanted);
    if (inTitle || (await mentions(session.path, wanted))) found.push(session);
  }
  return found;
}

async function mentions(path: string, word: string): Promise<boolean> {
  const input = createReadStream(path, { highWaterMark: 1024 * 1024 });
  const escaped = JSON.stringify(word).slice(1, -1);
  try {
    for await (const line of createInterface({ input })) {
      if (!/^\{"type":"(user|reply)"/.test(line) || !line.toLowerCase().includes(escaped)) {
        continue;
      }
      const record = parseRecord(line);
      const spoken = record?.type === "reply" || (record?.type === "user" && /prompt|steer/.test(record.kind));
      if (spoken && textOf(record.content).toLowerCase().includes(word)) return true;
    }
    return false;
  } finally {
    input.destroy();
  }
}

/** By a number from this folder's list, an id, a name or the start of an id. */
export function findSession({ home, cwd }: Pick<Places, "home" | "cwd">, reference: string): SessionInfo {
  const exact = /^[\w-]+$/.test(reference) && readInfo(sessionPath(home, reference));
  if (exact) return exact;
  const all = listSessions(home);
  const here = all.filter((session) => session.cwd === cwd);
  const isNamed = (session: SessionInfo): boolean => session.name?.toLowerCase() === reference.toLowerCase();
  const isNumber = /^\d+$/.test(reference);
  // A short number that is not in the list is a typo, not the start of some other folder's id.
  const mayBeId = reference.length >= (isNumber ? 4 : 1);
  const matches = [
    here.filter((_, index) => isNumber && index + 1 === Number(reference)),
    here.filter(isNamed),
    all.filter(isNamed),
    all.filter((session) => mayBeId && session.id.startsWith(reference)),
  ].find((sessions) => sessions.length > 0);
  if (!matches?.[0]) {
    throw new UserError(`No session matches "${reference}". /list all shows the saved ones.`);
  }
  if (matches.length === 1) return matches[0];
  const ids = matches.slice(0, 5).map((session) => session.id.slice(0, 8));
  throw new UserError(`Several sessions match "${reference}". Give one of their ids: ${ids.join(", ")}.`);
}

export function lockSession(home: string, id: string, advice: string): Lock {
  const lock = tryLock(home, lockKey(id));
  if (!lock) {
    throw new UserError(`Session ${id.slice(0, 8)} is open in another minicoder. ${advice}`);
  }
  return lock;
}

export function isSessionOpen(home: string, id: string): boolean {
  return isLocked(home, lockKey(id));
}

function lockKey(id: string): string {
  return `session-${id.replaceAll(".", "_")}`;
}

export function deleteSession(home: string, id: string): void {
  const lock = lockSession(home, id, "Close it there first.");
  try {
    rmSync(subagentFolder(sessionPath(home, id)), { recursive: true, force: true });
    rmSync(sessionPath(home, id), { force: true });
  } finally {
    lock.release();
  }
}
