// What a snapshot of a git folder means: its refs, and each checkout's HEAD and staged files. Git keeps one state in many
// forms (`gc` packs refs, `status` rewrites the index), so undo compares states and not files.
import { createHash } from "node:crypto";
import { basename, dirname, resolve } from "node:path";
import { attempt } from "../../../base/errors.js";
import { isInside } from "../../../files/paths.js";
import { AGENT_WORKTREES, type Places } from "../../../files/places.js";
import { reftableRefs } from "../../../git/head.js";
import { OBJECT_NAME } from "../snapshots/scan.js";
import { hashIn, hashOf, readContent } from "../snapshots/store.js";
import { type Difference, differences, entryIn, listingOf, type SnapshotEntry } from "../snapshots/tree.js";

/**
 * Keys are paths in the git folder. A ref or a `HEAD` has a commit's id or "ref: NAME". An `index`, the stash's log and a
 * `reftable` have a hash. Beside each `HEAD` is a `commit`, which has the id that it leads to.
 */
export type GitState = Map<string, string>;

export const STASH_LOG = "logs/refs/stash";

/** The start of the keys of each checkout: "" for the main one, "worktrees/NAME/" for a linked worktree. */
export function checkoutsOf(state: GitState): string[] {
  return [...state.keys()].flatMap((key) => /^(worktrees\/[^/]+\/|)HEAD$/.exec(key)?.[1] ?? []);
}

export const branchOf = (head: string | undefined): string | undefined => /^ref: (.+)/.exec(head ?? "")?.[1];

export function commitOf(state: GitState, checkout: string): string | undefined {
  const head = state.get(`${checkout}HEAD`);
  const branch = branchOf(head);
  return branch ? state.get(branch) : head;
}

/** Reads git folders from snapshots. It keeps what it has read, so it should last for one receipt or one rewind. */
export class GitReader {
  readonly #places: Places;
  readonly #workRoots: string[];
  readonly #texts = new Map<string, string>();
  readonly #indexHashes = new Map<string, string>();

  constructor(places: Places, workRoots: string[]) {
    this.#places = places;
    this.#workRoots = workRoots;
  }

  /** The file's bytes as Latin-1, or "". */
  textAt(folder: SnapshotEntry | undefined, path: string): string {
    const entry = entryIn(this.#places, folder, path);
    if (entry?.kind !== "file" || !entry.content) return "";
    const text = this.#texts.get(entry.content) ?? readContent(this.#places, entry.content).toString("latin1");
    this.#texts.set(entry.content, text);
    return text;
  }

  stateOf(folder: SnapshotEntry | undefined): GitState {
    const state: GitState = new Map();
    const set = (key: string, value: string | undefined): unknown =>
      value ? state.set(key, value) : state.delete(key);
    for (const [name, lines] of this.packedRefs(folder)) set(name, lines.split(" ")[0]);
    for (const name of this.#filesUnder(folder, "refs")) set(name, this.textAt(folder, name).trim());
    const stashLog = this.textAt(folder, STASH_LOG);
    set(STASH_LOG, stashLog && hashOf(stashLog));
    const worktrees = [...listingOf(this.#places, entryIn(this.#places, folder, "worktrees")).keys()];
    for (const checkout of ["", ...worktrees.map((name) => `worktrees/${name}/`)]) {
      set(`${checkout}HEAD`, this.textAt(folder, `${checkout}HEAD`).trim());
      set(`${checkout}index`, this.#hashOfStaged(folder, `${checkout}index`));
      const tables = this.textAt(folder, `${checkout}reftable/tables.list`).split("\n").filter(Boolean);
      set(`${checkout}reftable`, tables.join());
      for (const table of tables) {
        const bytes = Buffer.from(this.textAt(folder, `${checkout}reftable/${table}`), "latin1");
        for (const [name, value] of reftableRefs(bytes)) {
          if (name === "HEAD") set(checkout + name, value);
          else if (!checkout && name.startsWith("refs/")) set(name, value);
        }
      }
      set(`${checkout}commit`, commitOf(state, checkout));
    }
    return state;
  }

  /** For each ref in `packed-refs`, its line there, with the line of the commit that a tag leads to. */
  packedRefs(folder: SnapshotEntry | undefined): Map<string, string> {
    const refs = this.textAt(folder, "packed-refs").matchAll(/^[0-9a-f]+ (.+)\n(\^.*\n)?/gm);
    return new Map([...refs].map(([lines, name = ""]) => [Buffer.from(name, "latin1").toString(), lines]));
  }

  /**
   * Gives a function that tells of a path in the git folder whether it is not the agent's to take back: a worktree that
   * lies elsewhere, the branch that it has checked out, and what was fetched. Only what exists in `folder` counts.
   */
  findOthersPaths(gitDir: string, folder: SnapshotEntry | undefined, state: GitState): (path: string) => boolean {
    const { cwd, projectRoot } = this.#places;
    const absolute = resolve(cwd, gitDir);
    const isOurs = (checkout: string): boolean => {
      if (!checkout && basename(absolute) !== ".git") return true;
      const pointer = Buffer.from(this.textAt(folder, `${checkout}gitdir`), "latin1").toString();
      const worktree = dirname(checkout ? resolve(absolute, checkout, pointer.trim()) : absolute);
      const holdsIt = (root: string): boolean =>
        isInside(root, worktree) && !AGENT_WORKTREES.test(worktree.slice(root.length));
      return worktree === projectRoot || this.#workRoots.some(holdsIt);
    };
    const others = checkoutsOf(state).filter((checkout) => !isOurs(checkout));
    const branches = others.map((checkout) => branchOf(state.get(`${checkout}HEAD`)));
    return (path) => {
      const ref = path.replace(/^logs\//, "");
      if (ref.startsWith("refs/")) return branches.includes(ref) || (ref.startsWith("refs/remotes/") && state.has(ref));
      // Without this list, the fetched refs of a shallow clone would seem to lack their parents.
      if (path === "shallow") return entryIn(this.#places, folder, path) !== undefined;
      if (/^(packed-refs|config|hooks|info|lfs|modules|refs|worktrees$|logs$)/.test(path)) return false;
      return others.includes(/^worktrees\/[^/]+\//.exec(`${path}/`)?.[0] ?? "");
    };
  }

  /** Those of `config` and `hooks` that differ between the two sides of a git folder. */
  changedSettings(change: Difference): string[] {
    return ["config", "hooks"].filter((name) => this.#differencesAt(change, name).length > 0);
  }

  /** None counts as lost if another came, since `gc` packs objects into new files. */
  countLostObjects(change: Difference): number {
    const files = this.#differencesAt(change, "objects").filter(({ path }) => OBJECT_NAME.test(basename(path)));
    return files.some(({ before }) => !before) ? 0 : files.filter(({ after }) => !after).length;
  }

  #differencesAt(change: Difference, path: string): Difference[] {
    const [before, after] = [change.before, change.after].map((folder) => entryIn(this.#places, folder, path));
    return [...differences(this.#places, { path, before, after })];
  }

  #filesUnder(folder: SnapshotEntry | undefined, path: string): string[] {
    const entry = entryIn(this.#places, folder, path);
    // Git takes neither a lock nor a hidden file for a ref.
    if (entry?.kind === "file") return /\.lock$|\/\.[^/]*$/.test(path) ? [] : [path];
    return [...listingOf(this.#places, entry).keys()].flatMap((name) => this.#filesUnder(folder, `${path}/${name}`));
  }

  #hashOfStaged(folder: SnapshotEntry | undefined, path: string): string | undefined {
    const entry = entryIn(this.#places, folder, path);
    const content = entry?.content ?? entry?.earlier;
    if (entry?.kind !== "file" || !content) return undefined;
    if (!this.#indexHashes.has(content)) {
      const idBytes = /objectformat\s*=\s*sha256/i.test(this.textAt(folder, "config")) ? 32 : 20;
      const index = readContent(this.#places, content);
      this.#indexHashes.set(content, attempt(() => hashOfIndexEntries(index, idBytes)) ?? hashIn(content));
    }
    return this.#indexHashes.get(content);
  }
}

/** Leaves out the cached file times and the extensions, and gives "" for no entries. See gitformat-index(5). */
function hashOfIndexEntries(index: Buffer, idBytes: number): string {
  const checksum = index.subarray(-idBytes);
  const actual = createHash(idBytes === 20 ? "sha1" : "sha256")
    .update(index.subarray(0, -idBytes))
    .digest();
  // With `index.skipHash`, git writes zeros in its place.
  if (checksum.some(Boolean) && !checksum.equals(actual)) throw new Error("the index is damaged");
  const version = index.readUInt32BE(4);
  const entries: string[] = [];
  let at = 12;
  for (let left = index.readUInt32BE(8); left > 0; left--) {
    const flagsAt = at + 40 + idBytes;
    let nameAt = flagsAt + (index.readUInt16BE(flagsAt) & 0x4000 ? 4 : 2);
    // In version 4 a name starts with a number of variable length, which may be 0.
    if (version === 4) while (index.readUInt8(nameAt++) & 0x80);
    const end = index.indexOf(0, nameAt);
    if (end === -1) throw new Error("the index is cut short");
    entries.push(index.toString("latin1", at + 24, at + 28), index.toString("latin1", at + 40, end));
    at = version === 4 ? end + 1 : at + Math.ceil((end + 1 - at) / 8) * 8;
  }
  return entries.length > 0 ? hashOf(entries.join("\0")) : "";
}
