import type { Secrets } from "../base/secrets.js";
import type { Lock } from "../files/lock.js";
import { textOf } from "../model/content.js";
import { chainTo, isPrompt, ofType, statusOf } from "./chain.js";
import { LogWriter } from "./log.js";
import { type Entry, FORMAT_VERSION, type LogRecord, type SessionStatus } from "./records.js";

export interface SessionParts {
  id: string;
  path: string;
  cwd: string;
  subagent?: LogRecord<"header">["subagent"];
  /** What the file holds already. */
  records?: LogRecord[];
  /** False keeps it in memory only. */
  persist: boolean;
  lock?: Lock;
  secrets?: Secrets;
  warn(text: string): void;
}

/** One conversation: its records in memory, each written to the log as it is added. */
export class Session {
  readonly id: string;
  readonly path: string;
  readonly persist: boolean;
  #records: LogRecord[];
  #chain: LogRecord[];
  #writer: LogWriter | undefined;
  #lock: Lock | undefined;
  #secrets: Secrets | undefined;
  #saved: boolean;

  constructor({ id, path, cwd, subagent, records = [], persist, lock, secrets, warn }: SessionParts) {
    this.id = id;
    this.path = path;
    this.persist = persist;
    this.#records = records;
    this.#chain = chainTo(records, Infinity);
    this.#writer = persist ? new LogWriter(path, warn) : undefined;
    this.#lock = lock;
    this.#secrets = secrets;
    this.#saved = persist && records.length > 0;
    if (records.length === 0) {
      this.append({ type: "header", version: FORMAT_VERSION, sessionId: id, cwd, subagent });
    }
  }

  /** Every record, also those of turns that were undone. */
  get records(): readonly LogRecord[] {
    return this.#records;
  }

  get head(): number {
    return this.#records.at(-1)?.id ?? 0;
  }

  /** A session gets its file with its first prompt. */
  get saved(): boolean {
    return this.#saved;
  }

  /** The records from the start to the head. */
  chain(): readonly LogRecord[] {
    return this.#chain;
  }

  /** The only way into the log, and so into a request. That is why secrets are masked here. */
  append<Added extends Entry>(entry: Added, parent = this.head): LogRecord<Added["type"]> {
    if (entry.type === "user") this.#secrets?.refresh();
    // The type comes first, so that a list of sessions can find the last status without parsing.
    const first = { type: entry.type, id: this.head + 1, parent, time: Date.now() };
    // A spread would give each record a hidden class of its own, and make every walk over the log several times slower.
    const record = Object.assign(first, this.#secrets?.hide(entry) ?? entry) as unknown as LogRecord<Added["type"]>;
    this.#writer?.add(record);
    const extendsChain = parent === this.head;
    this.#records.push(record);
    if (extendsChain) this.#chain.push(record);
    else this.#chain = chainTo(this.#records, record.id);
    this.#saved ||= this.persist && isPrompt(record);
    if (this.#saved) this.#writer?.flush();
    return record;
  }

  /** Takes over the records of the session that this one is a fork of, ids and all. */
  adopt(records: readonly LogRecord[]): void {
    for (const original of records) {
      const record = this.#secrets?.hide(original) ?? original;
      this.#writer?.add(record);
      this.#records.push(record);
    }
    this.#chain = chainTo(this.#records, Infinity);
  }

  moveHead(id: number): void {
    this.append({ type: "head" }, id);
    this.setStatus({ unfinished: false, untilPassed: undefined });
  }

  status(): SessionStatus {
    return statusOf(this.#records);
  }

  setStatus(change: Partial<SessionStatus>): void {
    this.append({ type: "status", ...this.status(), ...change });
  }

  rename(name: string): void {
    this.setStatus({ name });
  }

  /** Writes a fork's file now, instead of at its first prompt. */
  save(): void {
    this.#saved = this.persist;
    this.sync();
  }

  /** Returns once the log is safely on disk. */
  sync(): void {
    if (this.#saved) this.#writer?.flush(true);
  }

  close(): void {
    if (this.#saved) this.#writer?.flush();
    this.#writer?.close();
    this.#writer = undefined;
    this.#lock?.release();
  }
}

/** Whether the first message holds `text`. That message survives a resume and a summary, so it need not be repeated. */
export function isInOpening(session: Session, text: string): boolean {
  return ofType(session.chain(), "user").some(
    ({ kind, content }) => kind === "context" && textOf(content).includes(text),
  );
}
