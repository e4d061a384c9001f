// The ways in which a session begins.

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../base/errors.js";
import { FLAG_NAMES, type OptionNames } from "../base/option-names.js";
import { count } from "../base/text.js";
import type { Lock } from "../files/lock.js";
import { readLog } from "./log.js";
import type { LogRecord } from "./records.js";
import { Session, type SessionParts } from "./session.js";
import { findSession, listSessions, lockSession, type SessionInfo, sessionPath, subagentFolder } from "./store.js";

export interface Store extends Pick<SessionParts, "cwd" | "persist" | "secrets" | "warn"> {
  home: string;
  names?: OptionNames;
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
  if (!choice.forkSession) {
    return { session: resumeSession(store, earlier), source: "resume" };
  }
  const records = readRecords(store, earlier.path);
  return { session: forkSession(store, records, choice.sessionId), source: "fork" };
}

export function newSession(store: Store, id: string = randomUUID()): Session {
  const path = sessionPath(store.home, id);
  if (existsSync(path)) {
    throw new UserError(`Session ${id} exists already. Continue it with --resume ${id}.`);
  }
  return new Session({ ...store, id, path, lock: lockIfKept(store, id) });
}

export function resumeSession(store: Store, { id, path }: SessionInfo): Session {
  const lock = lockIfKept(store, id);
  try {
    return new Session({ ...store, id, path, lock, records: readRecords(store, path) });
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

export function subagentSession(store: Store, parent: Session, subagent: SessionParts["subagent"]): Session {
  const id = randomUUID();
  return new Session({ ...store, id, path: join(subagentFolder(parent.path), `${id}.jsonl`), subagent });
}

function readRecords(store: Store, path: string): LogRecord[] {
  const { records, damagedLines } = readLog(path);
  if (damagedLines > 0) {
    store.warn(`Skipped ${count(damagedLines, "damaged line")} in ${path}; the rest has loaded.`);
  }
  return records;
}
