// The folders that commands get from minicoder, each made on first use.
import { accessSync, constants, mkdirSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { attempt, ToolError } from "../../base/errors.js";
import { entriesOf } from "../../files/disk.js";
import { realPath } from "../../files/paths.js";
import { repositoryData } from "../../files/places.js";
import type { SandboxOptions } from "./types.js";

const OUTPUT_MAX_AGE_MS = 3 * 24 * 60 * 60 * 1000;
const OUTPUT_MAX_BYTES = 1024 ** 3;
/** Only files with this prefix are pruned, since the user's own files may lie in MINICODER_HOME/projects too. */
const OUTPUT_PREFIX = "minicoder-";

export class Folders {
  readonly #options: SandboxOptions;
  #madeScratch?: string;
  #madeData?: string;

  constructor(options: SandboxOptions) {
    this.#options = options;
    options.policy.addRoot("read", join(options.places.projectData, "output"));
  }

  /** A folder that only minicoder writes to, and that is removed when the agent ends. */
  get scratch(): string {
    if (!this.#madeScratch) {
      const make = (parent?: string): string | undefined =>
        parent ? attempt(() => realPath(mkdtempSync(join(parent, "minicoder-")))) : undefined;
      const { TMPDIR } = this.#options.env;
      // On macOS $TMPDIR is so long that a socket under it would pass the limit of 104 bytes.
      const scratch = process.platform === "darwin" ? (make("/tmp") ?? make(TMPDIR)) : (make(TMPDIR) ?? make("/tmp"));
      if (!scratch) throw new ToolError("Cannot make a temp folder. Set TMPDIR to a writable folder with free space.");
      this.#madeScratch = scratch;
      this.#options.policy.addRoot("write", join(scratch, "tmp"));
    }
    return this.#madeScratch;
  }

  /** The commands' $TMPDIR. It is made again if a cleaner removed it during a long session. */
  get temp(): string {
    return ensure(join(this.scratch, "tmp"));
  }

  /** The package caches that commands write in place of the user's. A repository's subfolders and worktrees share them. */
  get cache(): string {
    const { places } = this.#options;
    return join(this.#data === places.projectData ? repositoryData(places) : this.#data, "cache");
  }

  /** The folder for long output and job logs. They outlast the agent, for a resumed session. */
  get output(): string {
    return join(this.#data, "output");
  }

  get #data(): string {
    if (!this.#madeData) {
      const { projectData } = this.#options.places;
      const usable = attempt(() => accessSync(ensure(projectData), constants.W_OK) ?? true);
      this.#madeData = usable ? projectData : this.scratch;
      if (!usable) this.#options.policy.addRoot("read", this.output);
      ensure(this.output);
    }
    return this.#madeData;
  }

  newOutputPath(): string {
    pruneOutput(join(this.#options.places.home, "projects"));
    return join(ensure(this.output), `${OUTPUT_PREFIX}${Math.random().toString(36).slice(2, 10)}.txt`);
  }

  remove(): void {
    const scratch = this.#madeScratch;
    if (scratch) attempt(() => rmSync(scratch, { recursive: true, force: true }));
  }
}

function ensure(dir: string): string {
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  return dir;
}

function pruneOutput(projects: string): void {
  const list = (dir: string): string[] => entriesOf(dir).map(({ name }) => join(dir, name));
  const newestFirst = list(projects)
    .flatMap((project) => list(join(project, "output")))
    .filter((path) => basename(path).startsWith(OUTPUT_PREFIX))
    .flatMap((path) => attempt(() => ({ path, stats: statSync(path) })) ?? [])
    .sort((a, b) => b.stats.mtimeMs - a.stats.mtimeMs);
  let bytes = 0;
  for (const { path, stats } of newestFirst) {
    bytes += stats.size;
    if (bytes > OUTPUT_MAX_BYTES || Date.now() - stats.mtimeMs > OUTPUT_MAX_AGE_MS) attempt(() => rmSync(path));
  }
}
