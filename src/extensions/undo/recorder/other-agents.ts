// The minicoders that are running, so that one's /undo leaves what another's file tools wrote during its commands.
// Each has a file in the home folder. It starts with the work dir, and the others append the paths that they write.

import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../../base/errors.js";
import { startTime } from "../../../files/lock.js";
import { isInside } from "../../../files/paths.js";
import { AGENT_WORKTREES, type Places } from "../../../files/places.js";
import { uniqueName } from "../../../files/safe-write.js";

export class OtherAgents {
  readonly #cwd: string;
  readonly #folder: string;
  readonly #ownFile: string;

  constructor(places: Places) {
    this.#cwd = places.cwd;
    this.#folder = join(places.home, "running");
    this.#ownFile = join(this.#folder, `${uniqueName()}.${startTime(process.pid)}`);
  }

  /** Makes this agent known, and gives the process ids of those whose work dirs overlap with its own. */
  join(): number[] {
    const cwd = this.#cwd;
    attempt(() => {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      writeFileSync(this.#ownFile, terminated(cwd), { mode: 0o600 });
    });
    return this.#others().flatMap(({ pid, workDir }) => (covers(workDir, cwd) || covers(cwd, workDir) ? pid : []));
  }

  leave(): void {
    attempt(() => unlinkSync(this.#ownFile));
  }

  announceWrites(paths: string[]): void {
    for (const { file, workDir } of paths.length > 0 ? this.#others() : []) {
      for (const path of paths) if (isInside(workDir, path)) attempt(() => appendFileSync(file, terminated(path)));
    }
  }

  /** Every write that was announced to this agent, oldest first. */
  theirWrites(): string[] {
    return pathsIn(this.#ownFile).slice(1);
  }

  #others(): { file: string; pid: number; workDir: string }[] {
    const names = (existsSync(this.#folder) && attempt(() => readdirSync(this.#folder))) || [];
    return names.flatMap((name) => {
      const file = join(this.#folder, name);
      if (file === this.#ownFile) return [];
      const pid = Number.parseInt(name, 10);
      const isAlive = name.endsWith(`.${startTime(pid)}`);
      if (!isAlive) attempt(() => unlinkSync(file));
      const [workDir] = pathsIn(file);
      return workDir ? { file, pid, workDir } : [];
    });
  }
}

/** Snapshots leave out the worktrees under a work dir, so an agent in one is no neighbour. */
function covers(workDir: string, path: string): boolean {
  return isInside(workDir, path) && !AGENT_WORKTREES.test(path.slice(workDir.length));
}

/** A path can hold any character but NUL. */
const terminated = (path: string): string => `${path}\0`;
const pathsIn = (file: string): string[] => attempt(() => readFileSync(file, "utf8").split("\0").slice(0, -1)) ?? [];
