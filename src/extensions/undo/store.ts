// Where snapshots keep their bytes. docs/undo.md describes the format.
// Each process appends to a pack of its own and nothing is rewritten, so no lock is needed and a kill damages nothing.
import { createHash, randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import type { Places } from "../../files/places.js";

const MAX_PACKS = 1000;
const FLUSH_BYTES = 1024 * 1024;

/** "generation/pack:offset:length:hash". */
export const REFERENCE = /^\d+\/[0-9a-f]+:\d+:\d+:[\w-]+$/;

const storeFolder = (projectData: string): string => join(projectData, "checkpoints", "v1");
export const hashOf = (bytes: Buffer): string => createHash("sha256").update(bytes).digest("base64url").slice(0, 22);
export const hashIn = (reference: string): string => reference.slice(reference.lastIndexOf(":") + 1);

/** Throws if the content is gone or does not match its hash. */
export function readContent({ projectData }: Places, reference: string): Buffer {
  const [pack = "", offset, length, hash] = reference.split(":");
  let descriptor: number | undefined;
  try {
    const own = join(storeFolder(projectData), pack);
    // After a project has moved, its packs are in the store of its old path.
    const path = fs.existsSync(own)
      ? own
      : allStores(projectData)
          .map((store) => join(store, pack))
          .find(fs.existsSync);
    descriptor = fs.openSync(path ?? own, "r");
    const bytes = Buffer.allocUnsafe(Math.min(Number(length), fs.fstatSync(descriptor).size));
    fs.readSync(descriptor, bytes, 0, bytes.length, Number(offset));
    if (hashOf(bytes) === hash) return bytes;
  } catch {
    // Whatever the cause, the content is not to be had.
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
  throw new Error("the checkpoint has expired or is damaged");
}

/** When the process that wrote a pack was last known to be alive. */
export function lastHeartbeat({ projectData }: Places, pack: string): number | undefined {
  return fs.statSync(join(storeFolder(projectData), pack), { throwIfNoEntry: false })?.mtimeMs;
}

export class Pack {
  /** "generation/pack". */
  readonly name: string;
  readonly #folder: string;
  readonly #descriptor: number;
  #pending: Buffer[] = [];
  #size = 0;
  #written = 0;
  #committed = 0;

  /** Joins the newest generation. With `after`, a full one, it starts the next and drops all that are older. */
  constructor({ projectData }: Places, after?: Pack) {
    const store = storeFolder(projectData);
    fs.mkdirSync(store, { recursive: true, mode: 0o700 });
    const existing = fs.readdirSync(store).filter((name) => /^\d+$/.test(name));
    const generation = Math.max(1, ...existing.map(Number), after ? Number.parseInt(after.name, 10) + 1 : 0);
    for (const old of existing.filter((name) => Number(name) < generation - 1)) remove(join(store, old));
    this.#folder = join(store, String(generation));
    fs.mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    this.name = `${generation}/${randomBytes(6).toString("hex")}`;
    this.#descriptor = fs.openSync(join(store, this.name), "wx", 0o600);
    fs.utimesSync(store, new Date(), new Date());
  }

  /** False once its generation has been dropped. */
  exists(): boolean {
    return fs.fstatSync(this.#descriptor).nlink > 0;
  }

  isGenerationFull(maxBytes: number): boolean {
    const names = fs.readdirSync(this.#folder);
    const sizes = names.map((name) => fs.statSync(join(this.#folder, name), { throwIfNoEntry: false })?.size ?? 0);
    return names.length > MAX_PACKS || sizes.reduce((sum, size) => sum + size, 0) > maxBytes;
  }

  /** The reference holds once `commit` has returned. */
  add(bytes: Buffer, hash: string): string {
    const reference = `${this.name}:${this.#size}:${bytes.length}:${hash}`;
    this.#pending.push(bytes);
    this.#size += bytes.length;
    if (this.#size - this.#written > FLUSH_BYTES) this.#flush();
    return reference;
  }

  commit(): void {
    this.#flush();
    this.#committed = this.#size;
  }

  /** Commits, and waits for the disk. */
  sync(): void {
    this.commit();
    fs.fsyncSync(this.#descriptor);
  }

  /** Gives back the space of a snapshot that failed. */
  rollBack(): void {
    this.#pending = [];
    this.#size = this.#written = this.#committed;
    fs.ftruncateSync(this.#descriptor, this.#committed);
  }

  #flush(): void {
    const bytes = Buffer.concat(this.#pending.splice(0));
    // On a full disk a write can come up short without failing.
    for (let done = 0; done < bytes.length; ) {
      done += fs.writeSync(this.#descriptor, bytes, done, bytes.length - done, this.#written + done);
    }
    this.#written = this.#size;
  }

  /** The generation's latest snapshot of the work dir, which spares the next process from reading every file. */
  readLatest(): unknown {
    try {
      return JSON.parse(fs.readFileSync(join(this.#folder, "latest.json"), "utf8"));
    } catch {
      return undefined;
    }
  }

  /** Only a cache: a torn one fails to parse, and costs one full snapshot. */
  writeLatest(value: unknown): void {
    const flags = fs.constants.O_WRONLY | fs.constants.O_CREAT;
    const descriptor = fs.openSync(join(this.#folder, "latest.json"), flags, 0o600);
    try {
      // One write of a fixed size. Truncating or renaming would make some file systems wait for the disk.
      fs.writeSync(descriptor, JSON.stringify(value).padEnd(512));
    } finally {
      fs.closeSync(descriptor);
    }
  }

  heartbeat(): void {
    try {
      fs.futimesSync(this.#descriptor, new Date(), new Date());
    } catch {
      // It runs on a timer, and a disk that has turned read-only must not end the process.
    }
  }

  close(): void {
    fs.closeSync(this.#descriptor);
  }
}

function allStores(projectData: string): string[] {
  const projects = dirname(projectData);
  return fs
    .readdirSync(projects)
    .map((name) => storeFolder(join(projects, name)))
    .filter(fs.existsSync);
}

function remove(folder: string): void {
  fs.rmSync(folder, { recursive: true, force: true, maxRetries: 2 });
}
