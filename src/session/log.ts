// The session file: one JSON record a line, only ever appended to.

import { closeSync, fdatasyncSync, fstatSync, mkdirSync, openSync, readSync, statSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import { attempt, messageOf, UserError } from "../base/errors.js";
import { imagesOf, leaveImagesOnDisk } from "./images.js";
import { FORMAT_VERSION, type LogRecord, parseRecord } from "./records.js";

const NEWLINE = 0x0a;
const CHUNK_BYTES = 1024 * 1024;

/** Skips what cannot be read, such as the half line that a kill leaves. */
export function readLog(path: string): { records: LogRecord[]; damagedLines: number } {
  const records: LogRecord[] = [];
  let damagedLines = 0;
  let start = 0;
  for (const line of linesOf(path)) {
    const record = parseRecord(line.toString());
    if (record?.type === "header" && record.version > FORMAT_VERSION) {
      throw new UserError(`${path} was written by a newer minicoder (format ${record.version}). Update to open it.`);
    }
    if (record && record.id > (records.at(-1)?.id ?? 0)) {
      leaveImagesOnDisk(record, line, path, start);
      records.push(record);
    } else if (line.length > 0) damagedLines++;
    start += line.length + 1;
  }
  return { records, damagedLines };
}

/** Reads line by line, because a log with many images is too large to hold whole. */
function* linesOf(path: string): Generator<Buffer> {
  let fd: number | undefined;
  try {
    fd = openSync(path, "r");
    const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
    let begun: Buffer[] = [];
    for (let size = readSync(fd, chunk); size > 0; size = readSync(fd, chunk)) {
      let rest = chunk.subarray(0, size);
      for (let end = rest.indexOf(NEWLINE); end !== -1; end = rest.indexOf(NEWLINE)) {
        yield begun.length > 0 ? Buffer.concat([...begun, rest.subarray(0, end)]) : rest.subarray(0, end);
        begun = [];
        rest = rest.subarray(end + 1);
      }
      begun.push(Buffer.from(rest));
    }
    yield Buffer.concat(begun);
  } catch (error) {
    throw new UserError(`Cannot read the session ${path}: ${messageOf(error)}. Check the file's permissions.`);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** What cannot be written waits in memory and goes out with the next record, so a full disk loses nothing if it clears. */
export class LogWriter {
  readonly #path: string;
  readonly #warn: (text: string) => void;
  #fd: number | undefined;
  #unwritten: LogRecord[] = [];
  /** The line of the first of those, and how much of it is in the file. */
  #line: Buffer | undefined;
  #written = 0;
  #failing = false;

  constructor(path: string, warn: (text: string) => void) {
    this.#path = path;
    this.#warn = warn;
  }

  add(record: LogRecord): void {
    this.#unwritten.push(record);
  }

  /** Synchronous, so that a record is on disk before the next step starts. `durable` also survives a power cut. */
  flush(durable = false): void {
    try {
      this.#fd ??= this.#open();
      for (let record = this.#unwritten[0]; record; record = this.#unwritten[0]) {
        this.#write(this.#fd, record);
        this.#unwritten.shift();
      }
      if (durable) fdatasyncSync(this.#fd);
      this.#failing = false;
    } catch (error) {
      if (this.#failing) return;
      this.#failing = true;
      this.#warn(
        `Cannot save the session to ${this.#path} (${messageOf(error)}). The conversation goes on, and all of it ` +
          "is saved once that folder can be written to. MINICODER_HOME chooses another folder.",
      );
    }
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #write(fd: number, record: LogRecord): void {
    this.#line ??= Buffer.from(`${JSON.stringify(record)}\n`);
    const line = this.#line;
    // A full disk gives a short count before it gives an error.
    while (this.#written < line.length) this.#written += writeSync(fd, line, this.#written);
    this.#line = undefined;
    this.#written = 0;
    if (imagesOf(record).length === 0) return;
    const { ino, size } = fstatSync(fd);
    // A file that was deleted or moved while open could not give its images back.
    if (attempt(() => statSync(this.#path).ino) === ino) {
      leaveImagesOnDisk(record, line, this.#path, size - line.length);
    }
  }

  #open(): number {
    mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
    const fd = openSync(this.#path, "a+", 0o600);
    try {
      const { size } = fstatSync(fd);
      const last = Buffer.of(NEWLINE);
      if (size > 0) readSync(fd, last, 0, 1, size - 1);
      if (last[0] !== NEWLINE) writeSync(fd, "\n");
      return fd;
    } catch (error) {
      closeSync(fd);
      throw error;
    }
  }
}
