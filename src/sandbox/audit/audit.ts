// Git's configs and hooks and the agents' settings later run outside the sandbox. A sandbox cannot forbid a new one, and
// Landlock protects none in the work dir. So the audit compares them with a copy from before, and takes back what a
// sandboxed process could have written. It runs whenever one starts or ends, so those running now are the only candidates.
import { basename, dirname, join } from "node:path";
import { attempt } from "../../base/errors.js";
import { nameSome } from "../../base/text.js";
import { statsOf } from "../../files/disk.js";
import { displayPath } from "../../files/paths.js";
import { uniqueName } from "../../files/safe-write.js";
import { cleanConfig } from "../../git/config.js";
import { CONFIG_FILES } from "../../git/paths.js";
import type { AskGit } from "../../git/query.js";
import { Repositories } from "../../git/repositories.js";
import type { Folders } from "../confinement/folders.js";
import { canWrite, inodeOf, type Layout } from "../confinement/layout.js";
import type { SandboxOptions } from "../confinement/types.js";
import { type Copies, copyFiles, type FileCopy, isSameFile, putBack } from "./file-copies.js";

const JOB_AUDIT_MS = 2000;
const DANGER = "can run code outside the sandbox";

export interface AuditedProcess {
  layout: Layout;
  isJob: boolean;
  /** The protected paths that the process can write all the same. */
  exposed: Set<string>;
  /** The changes of this process that were taken back. */
  takenBack: Set<string>;
  timer?: NodeJS.Timeout;
}

/** A protected file or folder at one moment. */
interface Snapshot {
  path: string;
  /** The name and the parent folder's inode, which stay the same when a repository is moved. */
  id: string;
  inode: string;
  files: Copies;
}

/** What to do with a change that either a job or the user made. "trust" is for after Ctrl-Z, when nothing else ran. */
type IfUnclear = "ask" | "take back" | "trust";

interface Change {
  name: string;
  /** For people: the file, or the keys in it. */
  label: string;
  /** What to put in the file's place. */
  wanted?: FileCopy;
}

export class Audit {
  readonly repositories: Repositories;
  /** The folders in which to look for repositories. */
  roots: string[] = [];
  readonly #options: SandboxOptions;
  readonly #askGit: AskGit;
  readonly #folders: Folders;
  /** The configs and hook folders of all repositories that were found. */
  #gitPaths = new Set<string>();
  /** The latest snapshots: by id, and by path for when the folder has been replaced. */
  readonly #snapshots = new Map<string, Snapshot>();
  readonly #running = new Set<AuditedProcess>();
  /** By path: the changes about which the user is being asked. */
  readonly #questions = new Map<string, { before?: Snapshot; jobs: AuditedProcess[]; open: AbortController }>();
  #usersTasks = 0;

  constructor(options: SandboxOptions, askGit: AskGit, folders: Folders) {
    this.#options = options;
    this.#askGit = askGit;
    this.#folders = folders;
    this.repositories = new Repositories(options.places, askGit);
  }

  /** Call it just before the process starts, and `end` once its whole tree has ended. */
  begin(layout: Layout, isJob = false): AuditedProcess {
    const audited = { layout, isJob, exposed: exposedPaths(layout, isJob), takenBack: new Set<string>() };
    for (const path of audited.exposed) this.#check(path, "ask");
    this.#running.add(audited);
    if (isJob) this.watchJob(audited);
    return audited;
  }

  /** A job may run for hours, so it is audited on a timer too. */
  watchJob(audited: AuditedProcess): void {
    audited.isJob = true;
    if (this.#running.has(audited)) audited.timer ??= setInterval(() => this.run(), JOB_AUDIT_MS).unref();
  }

  end(audited: AuditedProcess): void {
    clearInterval(audited.timer);
    this.settle(audited);
    this.#running.delete(audited);
  }

  /** No job is blamed for what changes during `task`: an edit that the user approved, or a program outside the sandbox. */
  async asUser<T>(task: () => Promise<T>): Promise<T> {
    if (this.#running.size > 0) this.run();
    this.#usersTasks++;
    try {
      return await task();
    } finally {
      if (this.#running.size > 0) this.run();
      this.#usersTasks--;
    }
  }

  run(ifUnclear: IfUnclear = "ask"): void {
    this.#gitPaths = new Set(this.repositories.findConfigsAndHooks(this.roots, this.#running.size > 0));
    const exposed = [...this.#running].flatMap((each) => [...each.exposed]);
    for (const path of new Set([...this.#gitPaths, ...exposed])) this.#check(path, ifUnclear);
  }

  /** Takes back each change that the user has not claimed. With `job`, only open questions about that job are closed. */
  settle(job?: AuditedProcess): void {
    this.run(job && !job.isJob ? "ask" : "take back");
    for (const [path, { jobs }] of this.#questions) if (!job || jobs.includes(job)) this.#answer(path, false);
  }

  #check(path: string, ifUnclear: IfUnclear): void {
    const [before, now] = this.#snapshot(path);
    const isUnchanged = (name: string): boolean => isSameFile(before?.files.get(name), now.files.get(name));
    if (ifUnclear === "trust" || namesIn(before, now).every(isUnchanged)) return;
    const inode = before?.id === now.id ? before.inode : "";
    const writers = [...this.#running].filter(
      ({ exposed, layout }) => (this.#gitPaths.has(path) || exposed.has(path)) && canWrite(layout, path, inode),
    );
    const commands = writers.filter(({ isJob }) => !isJob);
    if (commands.length === 0 && (writers.length === 0 || this.#usersTasks > 0)) return;
    if (commands.length === 0 && ifUnclear === "ask" && this.#options.ask) this.#ask(before, now, writers);
    else this.#takeBack(before, now, commands.length > 0 ? commands : writers);
  }

  /** The previous snapshot, and the new one that replaces it. */
  #snapshot(path: string): [Snapshot | undefined, Snapshot] {
    const id = `${inodeOf(statsOf(dirname(path)))} ${basename(path)}`;
    const before = (statsOf(dirname(path)) && this.#snapshots.get(id)) || this.#snapshots.get(path);
    const now = { path, id, inode: inodeOf(statsOf(path)), files: copyFiles(path, before?.files) };
    this.#snapshots.set(id, now).set(path, now);
    return [before, now];
  }

  #changes(before: Snapshot | undefined, now: Snapshot): Change[] {
    return namesIn(before, now).flatMap((name): Change | [] => {
      const [old, file] = [before?.files.get(name), now.files.get(name)];
      const label = displayPath(this.#options.places.cwd, join(now.path, name));
      // What went with its folder, as in a deleted repository, is for undo to bring back.
      if (isSameFile(old, file) || (!file && before?.id !== now.id)) return [];
      const isNewHook = !old && basename(now.path) === "hooks";
      if (isNewHook && this.repositories.isFromUsersTemplate(name, file?.content)) return [];
      const isConfig = this.#gitPaths.has(now.path) && CONFIG_FILES.includes(basename(now.path)) && !name;
      const draft = join(this.#folders.scratch, "config");
      const cleaned =
        isConfig && file?.content && !file.isLink && cleanConfig(this.#askGit, old?.content, file.content, draft);
      if (!cleaned) return { name, label, wanted: old };
      const wanted = cleaned.content ? { ...file, stamp: "", content: cleaned.content } : old;
      return cleaned.keys.length === 0 ? [] : { name, label: `${nameSome(cleaned.keys)} in ${label}`, wanted };
    });
  }

  /** Asks whether the user or a job made the change. The change stays while the question is open and the job runs. */
  #ask(previous: Snapshot | undefined, now: Snapshot, jobs: AuditedProcess[]): void {
    const earlier = this.#questions.get(now.path);
    const before = earlier ? earlier.before : previous;
    earlier?.open.abort();
    this.#questions.delete(now.path);
    const labels = this.#changes(before, now).map(({ label }) => label);
    if (labels.length === 0) return;
    const open = new AbortController();
    this.#questions.set(now.path, { before, jobs, open });
    const risk = `That ${DANGER}, so it is set aside unless it is yours.`;
    const detail = `${nameSome(labels)} changed while a background job ran.\n${risk}`;
    void this.#options
      .ask?.({ text: "did you make this change?", detail, confirm: true, skippable: true }, open.signal)
      .catch(() => undefined)
      .then((answer) => open.signal.aborted || this.#answer(now.path, answer === "y"));
  }

  #answer(path: string, isUsers: boolean): void {
    const question = this.#questions.get(path);
    this.#questions.delete(path);
    question?.open.abort();
    if (question && !isUsers) this.#takeBack(question.before, this.#snapshot(path)[1], question.jobs);
  }

  #takeBack(before: Snapshot | undefined, now: Snapshot, writers: AuditedProcess[]): void {
    const { places, warn } = this.#options;
    const setAside = join(places.projectData, "set-aside", uniqueName());
    const [done, failed, kept]: [string[], string[], string[]] = [[], [], []];
    for (const { name, label, wanted } of this.#changes(before, now)) {
      const path = join(now.path, name);
      // With no copy to put back, setting a file aside would leave the user without it.
      const hasCopy = [wanted, before?.files.get("")].every((copy) => !copy || copy.content);
      const result =
        hasCopy && attempt(() => ({ at: putBack(path, wanted, join(setAside, displayPath(places.cwd, path))) }));
      (result ? done : failed).push(label);
      if (!result) continue;
      if (result.at) kept.push(displayPath(places.cwd, result.at));
      if (wanted) now.files.set(name, wanted);
      else now.files.delete(name);
    }
    for (const { takenBack } of writers) for (const label of done) takenBack.add(label);
    const cause = `changed while a command or job ran, and ${DANGER}`;
    const where = kept.length > 0 ? ` If the change was yours, copy it from ${nameSome(kept)}` : "";
    if (done.length > 0) warn(`Took back ${nameSome(done)}: it ${cause}.${where}`);
    if (failed.length > 0) warn(`Have a look at ${nameSome(failed)}: it ${cause}, but could not be put back.`);
  }
}

/** The protected paths that the tier leaves open. A job also outlives the bind mount of a file that the user replaces. */
function exposedPaths({ paths, rules, unenforced, tier }: Layout, isJob: boolean): Set<string> {
  const guarded = new Set([...paths.protected, ...(paths.nested ?? [])]);
  const mounted = isJob && tier === "bubblewrap" ? rules.filter(({ stats }) => stats?.isFile()) : [];
  return new Set([...unenforced, ...mounted].map(({ path }) => path).filter((path) => guarded.has(path)));
}

/** The files of both snapshots, sorted: a link that replaced a folder must go before that folder's files come back. */
function namesIn(before: Snapshot | undefined, now: Snapshot): string[] {
  return [...new Set([...(before?.files.keys() ?? []), ...now.files.keys()])].sort();
}
