// Where a path that would later run unconfined cannot be protected, the user hears when it changes. Git's configs get
// more than a warning, in git-guard.ts.
import { readdirSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../base/errors.js";
import { displayPath } from "../files/paths.js";
import type { ShellOptions } from "../shell/types.js";
import { nameSome, type Obstacle } from "./hints.js";
import { statsOf } from "./layout.js";

const MAX_FILES_PER_PATH = 2000;

type Snapshot = Map<string, string>;

export class Watcher {
  /** So that a command and the jobs beside it do not each warn of the same change. */
  readonly #told: Snapshot = new Map();

  constructor(private readonly options: ShellOptions) {}

  /** Notes the state of `paths()`. Each call of the result reports what has changed among them. */
  watch(paths: () => string[]): () => Obstacle[] {
    const before = paths();
    let known = snapshot(before);
    return () => {
      const now = snapshot([...new Set([...before, ...paths()])]);
      const names = this.#changes(known, now);
      known = now;
      if (names.length === 0) return [];
      const list = nameSome(names);
      const danger = "such files can run code outside the sandbox";
      this.options.warn(`${list} appeared or changed while a command ran. Have a look: ${danger}.`);
      return [{ hint: `The user was told that ${list} changed, because ${danger}.` }];
    };
  }

  #changes(known: Snapshot, now: Snapshot): string[] {
    // Settings that are gone take their deny rules along. A repository that is gone runs nothing.
    for (const path of known.keys()) if (!now.has(path) && !path.includes(".git/")) now.set(path, "gone");
    const names: string[] = [];
    for (const [path, state] of now) {
      if (state === known.get(path)) continue;
      if (this.#told.get(path) !== state) names.push(displayPath(this.options.places.cwd, path));
      this.#told.set(path, state);
    }
    return names;
  }
}

function snapshot(roots: string[]): Snapshot {
  const states: Snapshot = new Map();
  for (const root of roots) {
    const queue = [root];
    for (const path of queue) {
      const stats = statsOf(path);
      if (stats?.isDirectory()) {
        const names = (attempt(() => readdirSync(path)) ?? []).filter((name) => !name.endsWith(".sample"));
        queue.push(...names.slice(0, MAX_FILES_PER_PATH - queue.length).map((name) => join(path, name)));
      } else if (stats?.isSymbolicLink()) {
        states.set(path, `link to ${attempt(() => readlinkSync(path))}`);
      } else if (stats) {
        states.set(path, `${stats.ino} ${stats.size} ${stats.ctimeMs}`);
      }
    }
  }
  return states;
}
