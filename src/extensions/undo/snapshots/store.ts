// Where snapshots keep their bytes. docs/formats.md describes the format.
// Each process appends to a pack of its own and nothing is rewritten, so no lock is needed and a kill damages nothing.
import { createHash, randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../../../base/errors.js";
import { MIB } from "../../../files/files.js";
import type { Places } from "../../../files/places.js";
import { uniqueName } from "../../../files/safe-write.js";

const MAX_PACKS = 1000;
/** A larger file is stored as a file of its own, so that it is never in memory as a whole. */
export const MAX_PACKED_BYTES = 8 * MIB;
const EXPIRED = "the checkpoint has expired or is damaged";

/** "generation/file:offset:length:hash". */
export const REFERENCE = /^\d+\/(files\/|objects\/)?[\w-]+:\d+:\d+:[\w-]+$/;

const storeFolder = (projectData: string): string => join(projectData, "checkpoints", "v1");
export const hashOf = (bytes: Buffer | string): string =>
  createHash("sha256").update(bytes).digest("base64url").slice(0, 22);
export const hashIn = (reference: string): string => reference.slice(reference.lastIndexOf(":") + 1);
export const lengthIn = (reference: string): number => Number(reference.split(":")[2]);

async function hashOfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of fs.createReadStream(path)) hash.update(chunk);
  return hash.digest("base64url").slice(0, 22);
}

/** The file in the store that holds the content. After a project has moved, it is in the store of the old path. */
export function locateContent({ projectData }: Places, reference: string): string {
  const [name = "", offset, length] = reference.split(":");
  function holdsIt(path: string): boolean {
    const spareBytes = (attempt(() => fs.statSync(path))?.size ?? -1) - Number(offset) - Number(length);
    return hasOwnFile(reference) ? spareBytes === 0 : spareBytes >= 0;
  }
  const own = join(storeFolder(projectData), name);
  if (holdsIt(own)) return own;
  const projects = dirname(projectData);
  const others = attempt(() => fs.readdirSync(projects)) ?? [];
  const found = others.map((other) => join(storeFolder(join(projects, other)), name)).find(holdsIt);
  if (!found) throw new Error(EXPIRED);
  return found;
}

/** Throws if the content is gone or does not match its hash. */
export function readContent(places: Places, reference: string): Buffer {
  const descriptor = fs.openSync(locateContent(places, reference), "r");
  try {
    const bytes = Buffer.allocUnsafe(lengthIn(reference));
    fs.readSync(descriptor, bytes, 0, bytes.length, Number(reference.split(":")[1]));
    if (hashOf(bytes) !== hashIn(reference)) throw new Error(EXPIRED);
    return bytes;
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Whether the content is a whole file in the store, and not a part of a pack. */
export const hasOwnFile = (reference: string): boolean => /^\d+\/(files|objects)\//.test(reference);

/** `locateContent` for a large file, which throws if the file does not match its hash. */
export async function locateVerified(places: Places, reference: string): Promise<string> {
  const path = locateContent(places, reference);
  if ((await hashOfFile(path)) !== hashIn(reference)) throw new Error(EXPIRED);
  return path;
}

/** When the process that wrote a pack was last known to be alive. */
export function lastHeartbeat({ projectData }: Places, pack: string): number | undefined {
  return fs.statSync(join(storeFolder(projectData), pack), { throwIfNoEntry: false })?.mtimeMs;
}

export class Pack {
  /** "generation/pack". */
  readonly name: string;
  /** Hard links work only within one device. */
  readonly device: number;
  readonly #folder: string;
  readonly #descriptor: number;
  #size = 0;
  #committed = 0;

  /** Joins the newest generation. With `after`, a full one, it starts the next and drops all that are older. */
  constructor({ projectData }: Places, after?: Pack) {
    const store = storeFolder(projectData);
    fs.mkdirSync(store, { recursive: true, mode: 0o700 });
    const existing = fs.readdirSync(store).filter((name) => /^\d+$/.test(name));
    const generation = Math.max(1, ...existing.map(Number), after ? Number.parseInt(after.name, 10) + 1 : 0);
    for (const old of existing.filter((name) => Number(name) < generation - 1)) {
      fs.rmSync(join(store, old), { recursive: true, force: true, maxRetries: 2 });
    }
    this.#folder = join(store, String(generation));
    for (const part of ["files", "objects"]) fs.mkdirSync(join(this.#folder, part), { recursive: true, mode: 0o700 });
    this.name = `${generation}/${randomBytes(6).toString("hex")}`;
    this.#descriptor = fs.openSync(join(store, this.name), "ax", 0o600);
    this.device = fs.fstatSync(this.#descriptor).dev;
    fs.utimesSync(store, new Date(), new Date());
  }

  /** False once its generation has been dropped. */
  exists(): boolean {
    return fs.fstatSync(this.#descriptor).nlink > 0;
  }

  /** A git object that its repository still has takes no room of its own, and small ones are not counted at all. */
  isGenerationFull(maxBytes: number): boolean {
    const [packs = [], files = []] = [this.#folder, join(this.#folder, "files")].map((folder) =>
      fs.readdirSync(folder).map((name) => fs.statSync(join(folder, name), { throwIfNoEntry: false })),
    );
    const sizes = [...packs, ...files].map((stats) => (stats?.isFile() && stats.nlink === 1 ? stats.size : 0));
    return packs.length > MAX_PACKS || sizes.reduce((sum, size) => sum + size, 0) > maxBytes;
  }

  freeBytes(): number {
    const { bavail, bsize } = fs.statfsSync(this.#folder);
    return bavail * bsize;
  }

  /** Stores a large file, as a clone where the file system can. The copy is hashed, since the original may change. */
  async addLargeFile(path: fs.PathLike): Promise<string> {
    const draft = join(this.#folder, "files", `${uniqueName()}.tmp`);
    try {
      await fs.promises.copyFile(path, draft, fs.constants.COPYFILE_FICLONE);
      fs.chmodSync(draft, 0o600);
      const hash = await hashOfFile(draft);
      const { size } = fs.statSync(draft);
      fs.renameSync(draft, join(this.#folder, "files", hash));
      return `${basename(this.#folder)}/files/${hash}:0:${size}:${hash}`;
    } finally {
      fs.rmSync(draft, { force: true });
    }
  }

  /** Git never changes an object's file, so a hard link keeps it at no cost. Undefined if no link can be made. */
  linkObject(path: string, { ino, size }: fs.Stats): string | undefined {
    const key = hashOf(`${basename(path)} ${ino} ${size}`);
    const name = `${size > MAX_PACKED_BYTES ? "files" : "objects"}/${key}`;
    const link = join(this.#folder, name);
    attempt(() => fs.linkSync(path, link));
    const isLinked = fs.lstatSync(link, { throwIfNoEntry: false })?.ino === ino;
    return isLinked ? `${basename(this.#folder)}/${name}:0:${size}:${key}` : undefined;
  }

  /** The reference holds once `commit` has been called. */
  add(bytes: Buffer, hash: string): string {
    const reference = `${this.name}:${this.#size}:${bytes.length}:${hash}`;
    fs.writeFileSync(this.#descriptor, bytes);
    this.#size += bytes.length;
    return reference;
  }

  commit(): void {
    this.#committed = this.#size;
  }

  /** Waits for the disk. */
  sync(): void {
    fs.fsyncSync(this.#descriptor);
  }

  /** Gives back the space of a snapshot that failed. */
  rollBack(): void {
    fs.ftruncateSync(this.#descriptor, this.#committed);
    this.#size = this.#committed;
  }

  /** The generation's latest snapshot of each folder, which spares the next process from reading every file. */
  readLatest(): unknown {
    return attempt((): unknown => JSON.parse(fs.readFileSync(join(this.#folder, "roots.json"), "utf8")));
  }

  /** Only a cache: a torn one fails to parse, and costs one full snapshot. */
  writeLatest(value: unknown): void {
    const flags = fs.constants.O_WRONLY | fs.constants.O_CREAT;
    const descriptor = fs.openSync(join(this.#folder, "roots.json"), flags, 0o600);
    try {
      // Padded to cover the old text. Truncating or renaming would make some file systems wait for the disk.
      fs.writeSync(descriptor, JSON.stringify(value).padEnd(fs.fstatSync(descriptor).size));
    } finally {
      fs.closeSync(descriptor);
    }
  }

  /** It runs on a timer, so a disk that has turned read-only must not make it throw. */
  heartbeat(): void {
    attempt(() => fs.futimesSync(this.#descriptor, new Date(), new Date()));
  }

  close(): void {
    fs.closeSync(this.#descriptor);
  }
}
