// What minicoder's home folder holds, and the pruning of what can be made again. Sessions and memory are never touched.
import { existsSync, renameSync, statSync, writeFileSync } from "node:fs";
import { chmod, lstat, readdir, rm, rmdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { attempt } from "../base/errors.js";
import { formatSize } from "../base/text.js";
import { smallText } from "./disk.js";
import { mainCheckout, type Places, repositoryData } from "./places.js";

const DAY_MS = 24 * 60 * 60 * 1000;
const MAX_IDLE_DAYS = 30;
/** A project that is gone may only have moved, and its turns can then still be undone. */
const MAX_GONE_DAYS = 7;
/** In a project's data: it holds the work dir's path, and its time is that of the last use. */
const WORK_DIR_FILE = "workdir";
/** The names that `folderKey` gives. MINICODER_HOME may be a folder whose `projects` also holds the user's own. */
const PROJECT_DATA_NAME = /^[\w-]*-[0-9a-f]{12,16}$/;
const PRUNED = ["cache", "overlays", "checkpoints"];
/** A folder is renamed before it is removed, so that a run that ends first leaves no half of a cache in use. */
const TRASH = "trash-";
const LABELS = new Map(
  Object.entries({
    sessions: "sessions",
    memory: "memory",
    cache: "package caches",
    overlays: "package caches",
    checkpoints: "snapshots for /undo",
    output: "command output",
  }),
);

const namesIn = (folder: string): Promise<string[]> => readdir(folder).catch(() => []);

/** Notes that this project is in use, and prunes the others. What `signal` cuts short, a later run finishes. */
export async function pruneHome(places: Places, signal: AbortSignal): Promise<void> {
  const { home, cwd, projectData } = places;
  attempt(() => writeFileSync(join(repositoryData(places), WORK_DIR_FILE), mainCheckout(places), { mode: 0o600 }));
  attempt(() => writeFileSync(join(projectData, WORK_DIR_FILE), cwd, { mode: 0o600 }));
  for (const name of await namesIn(join(home, "projects"))) {
    const project = join(home, "projects", name);
    if (signal.aborted) return;
    if (project === projectData || !PROJECT_DATA_NAME.test(name)) continue;
    if (!attempt(() => isAbandoned(project))) continue;
    for (const part of await namesIn(project)) {
      const isPruned = PRUNED.includes(part);
      const trash = join(project, isPruned ? `${TRASH}${part}-${Date.now()}` : part);
      if (isPruned) attempt(() => renameSync(join(project, part), trash));
      if (isPruned || part.startsWith(TRASH)) await remove(trash, signal).catch(() => {});
    }
  }
}

function isAbandoned(project: string): boolean {
  // Release 0.1.0 wrote no work dir file, and left its traces in the others.
  const traces = [WORK_DIR_FILE, "checkpoints/v1", "cache", "output", "history.jsonl"];
  const times = traces.map((name) => statSync(join(project, name), { throwIfNoEntry: false })?.mtimeMs ?? 0);
  const idleDays = (Date.now() - Math.max(...times)) / DAY_MS;
  if (idleDays <= MAX_GONE_DAYS) return false;
  const workDir = smallText(join(project, WORK_DIR_FILE));
  return idleDays > MAX_IDLE_DAYS || (workDir !== "" && !existsSync(workDir));
}

/** A recursive `rm` cannot be stopped, and fails on the read-only folders of Go's module cache. */
async function remove(path: string, signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  if (!(await lstat(path)).isDirectory()) return rm(path);
  await chmod(path, 0o700);
  await Promise.all((await readdir(path)).map((name) => remove(join(path, name), signal)));
  await rmdir(path);
}

/** The size of each kind of data, summed over all projects, the largest first. No line if the folder is empty. */
export async function describeHome(home: string): Promise<string[]> {
  const sizes = new Map<string, number>();
  async function add(path: string): Promise<void> {
    const label = LABELS.get(basename(path)) ?? "other";
    sizes.set(label, (await sizeOf(path)) + (sizes.get(label) ?? 0));
  }
  for (const name of await namesIn(home)) {
    if (name !== "projects") await add(join(home, name));
  }
  for (const project of await namesIn(join(home, "projects"))) {
    for (const part of await namesIn(join(home, "projects", project))) {
      await add(join(home, "projects", project, part));
    }
  }
  const largestFirst = [...sizes].filter(([, bytes]) => bytes > 0).sort((a, b) => b[1] - a[1]);
  return largestFirst.map(([label, bytes]) => `${formatSize(bytes).padStart(10)}  ${label}`);
}

async function sizeOf(path: string): Promise<number> {
  const stats = await lstat(path).catch(() => undefined);
  if (!stats?.isDirectory()) return stats?.size ?? 0;
  let bytes = 0;
  for (const name of await namesIn(path)) bytes += await sizeOf(join(path, name));
  return bytes;
}
