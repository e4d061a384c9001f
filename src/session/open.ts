// The ways in which a session begins.

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../base/errors.js";
import { FLAG_NAMES, type OptionNames } from "../base/option-names.js";
import type { Secrets } from "../base/secrets.js";
import { count } from "../base/text.js";
import type { Lock } from "../files/lock.js";
import { readLog } from "./log.js";
import { FORMAT_VERSION, type LogRecord } from "./records.js";
import { Session } from "./session.js";
import { findSession, listSessions, lockSession, type SessionInfo, sessionPath, subagentFolder } from "./store.js";

export interface Store {
  home: string;
  cwd: string;
  persist: boolean;
  names?: OptionNames;
  secrets?: Secrets;
  warn(text: string): void;
}

export interface SessionChoice {
  /** An id, the start of one, a name or a number from the list. */
  resume?: string;
  /** Takes the latest session of this folder, if there is one. */
  continue?: boolean;
  forkSession?: boolean;
  sessionId?: string;
  sessionName?: string;
}

export interface OpenedSession {
  session: Session;
  source: "startup" | "clear" | "resume" | "fork";
}

export function openSession(store: Store, choice: SessionChoice): OpenedSession {
  const opened = openChosen(store, choice);
  if (choice.sessionName) opened.session.rename(choice.sessionName);
  return opened;
}

function openChosen(store: Store, choice: SessionChoice): OpenedSession {
  const latest = choice.continue ? listSessions(store.home, store.cwd)[0] : undefined;
  const earlier = choice.resume ? findSession(store, choice.resume) : latest;
  if (!earlier) return { session: newSession(store, choice.sessionId), source: "startup" };
  if (choice.forkSession)
    return { session: forkSession(store, readRecords(store, earlier.path), choice.sessionId), source: "fork" };
  return { session: resumeSession(store, earlier), source: "resume" };
}

export function newSession(store: Store, id: string = randomUUID()): Session {
  const path = sessionPath(store.home, id);
  if (existsSync(path)) throw new UserError(`Session ${id} exists already. Continue it with --resume ${id}.`);
  const lock = lockIfKept(store, id);
  const session = new Session({ ...store, id, path, lock });
  session.append({ type: "header", version: FORMAT_VERSION, sessionId: id, cwd: store.cwd });
  return session;
}

export function resumeSession(store: Store, { id, path }: SessionInfo): Session {
  const lock = lockIfKept(store, id);
  try {
    const session = new Session({ ...store, id, path, lock, records: readRecords(store, path) });
    if (session.head === 0) session.append({ type: "header", version: FORMAT_VERSION, sessionId: id, cwd: store.cwd });
    return session;
  } catch (error) {
    lock?.release();
    throw error;
  }
}

function lockIfKept({ home, persist, names = FLAG_NAMES }: Store, id: string): Lock | undefined {
  return persist ? lockSession(home, id, `Close it there, or work on a copy with ${names.forkSession}.`) : undefined;
}

export function forkSession(store: Store, records: readonly LogRecord[], id?: string): Session {
  const session = newSession(store, id);
  session.adopt(records.filter((record) => record.id > 1));
  session.setStatus({ name: undefined });
  return session;
}

export function subagentSession(store: Store, parent: Session, subagent: { type: string; callId: string }): Session {
  const id = randomUUID();
  const session = new Session({ ...store, id, path: join(subagentFolder(parent.path), `${id}.jsonl`) });
  session.append({ type: "header", version: FORMAT_VERSION, sessionId: id, cwd: store.cwd, subagent });
  return session;
}

function readRecords(store: Store, path: string): LogRecord[] {
  const { records, damagedLines } = readLog(path);
  if (damagedLines > 0) store.warn(`Skipped ${count(damagedLines, "damaged line")} in ${path}; the rest has loaded.`);
  return records;
}
