// Git's configs and hooks and the agents' settings later run outside the sandbox. A sandbox cannot forbid a new one, and
// Landlock protects none in the work dir. So the audit compares them with a copy from before, and takes back what a
// sandboxed process could have written. It runs whenever one starts or ends, so those running now are the only candidates.
import { basename, dirname, join } from "node:path";
import { attempt } from "../../base/errors.js";
import { smallText, statsOf } from "../../files/disk.js";
import { displayPath } from "../../files/paths.js";
import { uniqueName } from "../../files/safe-write.js";
import { cleanConfig } from "../../git/config.js";
import type { AskGit } from "../../git/query.js";
import type { Folders } from "../../process/folders.js";
import type { ShellOptions } from "../../process/types.js";
import { type Confinement, canWrite, exposedPaths } from "../confinement.js";
import { nameSome } from "../hints.js";
import { inodeOf } from "../tiers/layout.js";
import { type Copies, copyFiles, type FileCopy, isSameFile, putBack } from "./file-copies.js";
import { Repositories } from "./repositories.js";

const CONFIGS = ["config", "config.worktree"];
const DANGER = "can run code outside the sandbox";

export interface AuditedProcess {
  confinement: Confinement;
  isJob: boolean;
  /** The protected paths that its sandbox cannot keep from it. */
  exposed: Set<string>;
  /** What was taken back on its account. */
  takenBack: Set<string>;
}

/** A protected file or folder at one moment. */
interface Snapshot {
  path: string;
  /** Its name and its folder's inode, so that a repository can be moved. */
  id: string;
  inode: string;
  files: Copies;
}

/** What becomes of a change that a job or the user may have made. "trust" also holds for commands, while they are paused. */
type Doubt = "ask" | "take back" | "trust";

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
  #gitPaths = new Set<string>();
  /** By id, and by path for when the folder has been replaced. */
  readonly #snapshots = new Map<string, Snapshot>();
  readonly #running = new Set<AuditedProcess>();
  /** By path: the changes about which the user is being asked. */
  readonly #questions = new Map<string, { before?: Snapshot; jobs: AuditedProcess[]; open: AbortController }>();
  #usersTasks = 0;

  constructor(
    private readonly options: ShellOptions,
    private readonly askGit: AskGit,
    private readonly folders: Folders,
  ) {
    this.repositories = new Repositories(options.places, askGit);
  }

  /** Call it just before the process starts, and `end` once its whole tree has ended. */
  begin(confinement: Confinement, isJob = false): AuditedProcess {
    const audited = { confinement, isJob, exposed: exposedPaths(confinement, isJob), takenBack: new Set<string>() };
    for (const path of audited.exposed) this.#check(path, "ask");
    this.#running.add(audited);
    return audited;
  }

  end(audited: AuditedProcess): void {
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

  run(doubt: Doubt = "ask"): void {
    const gitDirs = this.repositories.findGitDirs(this.roots, this.#running.size > 0);
    this.#gitPaths = new Set(gitDirs.flatMap((dir) => [...CONFIGS, "hooks"].map((name) => join(dir, name))));
    const exposed = [...this.#running].flatMap((each) => [...each.exposed]);
    for (const path of new Set([...this.#gitPaths, ...exposed])) this.#check(path, doubt);
  }

  /** Leaves nothing for which the user has not vouched: at all, or that `job` could have written. */
  settle(job?: AuditedProcess): void {
    this.run(job && !job.isJob ? "ask" : "take back");
    for (const [path, { jobs }] of this.#questions) if (!job || jobs.includes(job)) this.#answer(path, false);
  }

  #check(path: string, doubt: Doubt): void {
    const [before, now] = this.#snapshot(path);
    const isUnchanged = (name: string): boolean => isSameFile(before?.files.get(name), now.files.get(name));
    if (doubt === "trust" || namesIn(before, now).every(isUnchanged)) return;
    const inode = before?.id === now.id ? before.inode : "";
    const writers = [...this.#running].filter(
      ({ exposed, confinement }) =>
        (this.#gitPaths.has(path) || exposed.has(path)) && canWrite(confinement, path, inode),
    );
    const commands = writers.filter(({ isJob }) => !isJob);
    if (commands.length === 0 && (writers.length === 0 || this.#usersTasks > 0)) return;
    if (commands.length === 0 && doubt === "ask" && this.options.ask) this.#ask(before, now, writers);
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
      const label = displayPath(this.options.places.cwd, join(now.path, name));
      // What went with its folder, as in a deleted repository, is for undo to bring back.
      if (isSameFile(old, file) || (!file && before?.id !== now.id)) return [];
      if (!old && basename(now.path) === "hooks" && this.#isUsersTemplate(name, file)) return [];
      const isConfig = this.#gitPaths.has(now.path) && CONFIGS.includes(basename(now.path)) && !name;
      const draft = join(this.folders.scratch, "config");
      const cleaned =
        isConfig && file?.content && !file.isLink && cleanConfig(this.askGit, old?.content, file.content, draft);
      if (!cleaned) return { name, label, wanted: old };
      const wanted = cleaned.content ? { ...file, stamp: "", content: cleaned.content } : old;
      return cleaned.keys.length === 0 ? [] : { name, label: `${nameSome(cleaned.keys)} in ${label}`, wanted };
    });
  }

  /** `git init` and `git clone` copy the hooks of the user's template into each new repository. */
  #isUsersTemplate(hook: string, file?: FileCopy): boolean {
    const template = this.askGit("/", ["config", "--path", "init.templateDir"])?.trim();
    return !!template && smallText(join(template, "hooks", hook)) === file?.content?.toString();
  }

  /** A job and the user cannot be told apart. The change stays while the question is open and the job runs. */
  #ask(previous: Snapshot | undefined, now: Snapshot, jobs: AuditedProcess[]): void {
    const earlier = this.#questions.get(now.path);
    const before = earlier ? earlier.before : previous;
    earlier?.open.abort();
    this.#questions.delete(now.path);
    const labels = this.#changes(before, now).map(({ label }) => label);
    if (labels.length === 0) return;
    const open = new AbortController();
    this.#questions.set(now.path, { before, jobs, open });
    const detail = `${nameSome(labels)} changed while a background job ran.\nThat ${DANGER}, so it is set aside unless it is yours.`;
    void this.options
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
    const { places, warn } = this.options;
    const shelf = join(places.projectData, "set-aside", uniqueName());
    const [done, failed, kept]: [string[], string[], string[]] = [[], [], []];
    for (const { name, label, wanted } of this.#changes(before, now)) {
      const path = join(now.path, name);
      // With no copy to put back, setting a file aside would leave the user without it.
      const hasCopy = [wanted, before?.files.get("")].every((copy) => !copy || copy.content);
      const result =
        hasCopy && attempt(() => ({ at: putBack(path, wanted, join(shelf, displayPath(places.cwd, path))) }));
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

/** Sorted, so that a link in the place of a folder goes before that folder's files come back. */
function namesIn(before: Snapshot | undefined, now: Snapshot): string[] {
  return [...new Set([...(before?.files.keys() ?? []), ...now.files.keys()])].sort();
}
