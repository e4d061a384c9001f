// Where a path that would later run unconfined cannot be protected, the user hears when it changes. Git's configs get
// more than a warning, in git-guard.ts.
import { createHash } from "node:crypto";
import { readdirSync, readlinkSync, type Stats } from "node:fs";
import { join } from "node:path";
import { attempt } from "../base/errors.js";
import { gitPaths, smallText } from "../files/git-paths.js";
import { displayPath } from "../files/paths.js";
import type { ShellOptions } from "../shell/types.js";
import { type Confinement, unheldRules } from "./confinement.js";
import type { GitGuard } from "./git-guard.js";
import { nameSome, type Obstacle } from "./hints.js";
import { isSolid, type Rule, rightsOf, statsOf } from "./layout.js";

const MAX_FILES_PER_PATH = 2000;
const MAX_COMPARED_BYTES = 64 * 1024;

type Snapshot = Map<string, string>;

export class Watcher {
  /** So that a command and the jobs beside it do not each warn of the same change. */
  readonly #told: Snapshot = new Map();
  /** By path: the content that a file had with a given stamp. */
  readonly #digests = new Map<string, { stamp: string; digest: string }>();
  readonly #toldExposed = new Set<string>();

  constructor(
    private readonly options: ShellOptions,
    private readonly gitGuard: GitGuard,
  ) {}

  /** Notes the state of what the confinement cannot protect. Each call of the result reports what has changed there. */
  watch(confinement: Confinement): () => Obstacle[] {
    const unheld = unheldRules(confinement);
    this.#warnOfExposed(unheld);
    const guarded = new Set([...confinement.walls.protected, ...(confinement.walls.nested ?? [])]);
    const fixed = unheld.map(({ path }) => path).filter((path) => guarded.has(path));
    const rightAt = rightsOf(confinement.rules);
    const paths = (): string[] => {
      const { repositories, files } = this.gitGuard;
      const { gitDirs } = repositories;
      const ofGit = [...gitPaths(this.options.places).protected, ...gitDirs.map((dir) => join(dir, "hooks"))];
      return [...fixed, ...ofGit.filter((path) => rightAt(path) === "write")].filter((path) => !files.has(path));
    };
    const before = paths();
    let known = this.#snapshot(before);
    return () => {
      const now = this.#snapshot([...new Set([...before, ...paths()])]);
      const names = this.#changes(known, now);
      known = now;
      if (names.length === 0) return [];
      const list = nameSome(names);
      const danger = "such files can run code outside the sandbox";
      this.options.warn(`${list} appeared or changed while a command ran. Have a look: ${danger}.`);
      return [{ hint: `The user was told that ${list} changed, because ${danger}.` }];
    };
  }

  #warnOfExposed(unheld: Rule[]): void {
    const { places, warn } = this.options;
    const exposed = unheld.filter(
      (rule) => rule.right === "none" && isSolid(rule) && !this.#toldExposed.has(rule.path),
    );
    if (exposed.length === 0) return;
    for (const { path } of exposed) this.#toldExposed.add(path);
    const names = nameSome(exposed.map(({ path }) => displayPath(places.cwd, path)));
    warn(`Commands can read ${names}: Landlock cannot hide anything in a folder that they write to.`);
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

  #snapshot(roots: string[]): Snapshot {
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
          states.set(path, this.#stateOf(path, stats));
        }
      }
    }
    return states;
  }

  /** Small files count by their content, since tools such as husky write the same hooks again and again. */
  #stateOf(path: string, { ino, size, ctimeMs, mode }: Stats): string {
    const stamp = `${ino} ${size} ${ctimeMs}`;
    if (size > MAX_COMPARED_BYTES) return stamp;
    const known = this.#digests.get(path);
    const digest = known?.stamp === stamp ? known.digest : createHash("sha256").update(smallText(path)).digest("hex");
    this.#digests.set(path, { stamp, digest });
    return `${mode} ${size} ${digest}`;
  }
}
