// The session file: one JSON record a line, only ever appended to.
import { closeSync, fdatasyncSync, fstatSync, mkdirSync, openSync, readFileSync, readSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, UserError } from "../base/errors.js";
import { FORMAT_VERSION, isRecord, type LogRecord } from "./records.js";

const NEWLINE = 0x0a;

/** Skips what cannot be read, such as the half line that a kill leaves. */
export function readLog(path: string): { records: LogRecord[]; damagedLines: number } {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (error) {
    throw new UserError(`Cannot read the session ${path}: ${messageOf(error)}. Check the file's permissions.`);
  }
  const records: LogRecord[] = [];
  let damagedLines = 0;
  for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
    end = bytes.indexOf(NEWLINE, start);
    if (end === -1) end = bytes.length;
    const record = parseRecord(bytes.toString("utf8", start, end));
    if (record?.type === "header" && record.version > FORMAT_VERSION) {
      throw new UserError(`${path} was written by a newer minicoder (format ${record.version}). Update to open it.`);
    }
    if (record && record.id > (records.at(-1)?.id ?? 0)) records.push(record);
    else if (end > start) damagedLines++;
  }
  return { records, damagedLines };
}

export function parseRecord(line: string): LogRecord | undefined {
  try {
    const value: unknown = JSON.parse(line.trimStart());
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** What cannot be written waits in memory and goes out with the next record, so a full disk loses nothing if it clears. */
export class LogWriter {
  #fd: number | undefined;
  #unwritten: Buffer[] = [];
  #failing = false;

  constructor(
    private readonly path: string,
    private readonly warn: (text: string) => void,
  ) {}

  add(record: LogRecord): void {
    this.#unwritten.push(Buffer.from(`${JSON.stringify(record)}\n`));
  }

  /** Synchronous, so that a record is on disk before the next step starts. `durable` also survives a power cut. */
  flush(durable = false): void {
    try {
      this.#fd ??= this.#open();
      for (let line = this.#unwritten[0]; line; line = this.#unwritten[0]) {
        // A full disk gives a short count before it gives an error.
        const written = writeSync(this.#fd, line);
        if (written === line.length) this.#unwritten.shift();
        else this.#unwritten[0] = line.subarray(written);
      }
      if (durable) fdatasyncSync(this.#fd);
      this.#failing = false;
    } catch (error) {
      if (this.#failing) return;
      this.#failing = true;
      this.warn(
        `Cannot save the session to ${this.path} (${messageOf(error)}). The conversation goes on, and all of it ` +
          "is saved once that folder can be written to. MINICODER_HOME chooses another folder.",
      );
    }
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #open(): number {
    mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
    const fd = openSync(this.path, "a+", 0o600);
    const { size } = fstatSync(fd);
    const last = Buffer.of(NEWLINE);
    if (size > 0) readSync(fd, last, 0, 1, size - 1);
    if (last[0] !== NEWLINE) this.#unwritten.unshift(Buffer.of(NEWLINE));
    return fd;
  }
}
