// pnpm, Bun and uv install a package's files as hard links to their store, so `>>` to one would change every project.
// No sandbox can tell such a file from another, so before a command runs each is replaced by a copy of its own.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { oneLine } from "../base/text.js";
import { entriesOf, statsOf } from "../files/disk.js";
import type { SandboxOptions } from "../sandbox/confinement/types.js";
import type { ExecOptions, ExecResult } from "./types.js";

const TIMEOUT_MS = 300_000;
const MAX_SUBFOLDERS = 200;
/** Larger files stay linked. They are compiled libraries, which nobody edits and which can come to gigabytes. */
const MAX_FILE_KB = 20_000;
/** `perl -i` writes a new file, byte for byte and with the same mode, and renames it over the old one. */
const REPLACE_BY_COPY = ["env", "-i", "PATH=/usr/bin:/bin", "perl", "-pi", "-e", "BEGIN { $/ = \\65536 }"];

type Exec = (argv: string[], options: ExecOptions) => Promise<ExecResult>;

export class HardLinks {
  /** For each folder of installed packages: its time of change when it was last searched. */
  readonly #searched = new Map<string, string>();

  /** Does nothing unless something has been installed since the last call. `exec` runs a program as the command will run. */
  async replaceByCopies({ places: { cwd }, policy, warn }: SandboxOptions, exec: Exec): Promise<void> {
    const subfolders = entriesOf(cwd).flatMap((entry) => (entry.isDirectory() ? join(cwd, entry.name) : []));
    const installed = [cwd, ...subfolders.slice(0, MAX_SUBFOLDERS)].flatMap(packageFolders);
    const changed = installed.filter((folder) => this.#searched.get(folder) !== changeTimes(folder));
    if (changed.length === 0 || policy.mode === "plan") return;
    const filter = ["-type", "f", "-links", "+1", "-size", `-${MAX_FILE_KB}k`];
    const argv = ["find", ...changed, ...filter, "-exec", ...REPLACE_BY_COPY, "{}", "+"];
    const { exitCode, interrupted, stderr } = await exec(argv, { timeoutMs: TIMEOUT_MS, unaudited: true });
    if (interrupted) return;
    for (const folder of changed) this.#searched.set(folder, changeTimes(folder));
    const fault = exitCode === undefined ? "it took too long" : oneLine(stderr, 200);
    if (fault) warn(`Some installed packages may still be hard links to a store that other projects use: ${fault}`);
  }
}

function packageFolders(project: string): string[] {
  const has = (name: string): boolean => existsSync(join(project, name));
  const isLinked = has("node_modules") && ["node_modules/.modules.yaml", "bun.lock", "bun.lockb"].some(has);
  const pythons = has(".venv") ? entriesOf(join(project, ".venv/lib")) : [];
  const folders = [
    ...(isLinked ? ["node_modules"] : []),
    ...pythons.map(({ name }) => `.venv/lib/${name}/site-packages`),
  ];
  return folders.filter(has).map((name) => join(project, name));
}

function changeTimes(folder: string): string {
  return [folder, join(folder, ".modules.yaml")].map((path) => statsOf(path)?.ctimeMs).join();
}
