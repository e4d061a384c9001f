// Takes a snapshot on each side of every call that can change files, and of every rewind.

import { existsSync, lstatSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Agent } from "../../../agent/agent.js";
import type { Context } from "../../../agent/context.js";
import type { CheckedCall } from "../../../agent/extension.js";
import { messageOf, UserError } from "../../../base/errors.js";
import { startTimer, type Timer } from "../../../base/time.js";
import { displayPath, isInside } from "../../../files/paths.js";
import { headBranch } from "../../../git/head.js";
import { gitPaths } from "../../../git/paths.js";
import { CHECKPOINT, type Checkpoint, checkpointsIn, isNamed, REWIND } from "../changes/history.js";
import { isProjectData } from "../changes/wording.js";
import { type SnapshotRequest, Snapshots, type TakenSnapshot } from "../snapshots/snapshots.js";
import { lastHeartbeat } from "../snapshots/store.js";
import { createLookUp, type Snapshot } from "../snapshots/tree.js";
import type { OtherAgents } from "./other-agents.js";
import { UnheldPaths } from "./unheld.js";

const HEARTBEAT_MS = 100;
const FIRST_PROGRESS_MS = 2000;
const PROGRESS_MS = 10_000;
/** The snapshot after a command waits this long, so that the next request leaves first. */
const REQUEST_HEAD_START_MS = 50;

export interface RecorderOptions {
  enabled: boolean;
  /** The setting `sandbox.allowWrite`. */
  allowWrite: string[];
}

interface RunningCall {
  watching: Checkpoint["watching"];
  /** Set if it can change files other than those it names: the jobs that were there before it. */
  earlierJobs?: Set<object>;
}

export class Recorder {
  /** Folders outside the work dir that the user has opened to commands without undo. */
  readonly openFolders: string[];
  readonly #agent: Agent;
  readonly #enabled: boolean;
  readonly #otherAgents: OtherAgents;
  readonly #snapshots: Snapshots;
  readonly #unheldPaths: UnheldPaths;
  readonly #calls = new Map<object, RunningCall>();
  /** The folders that commands may write to, as checkpoints name them. */
  readonly #roots = new Set<string>(["."]);
  #queue: Promise<void> = Promise.resolve();
  /** What the last checkpoint began to watch. */
  #watching: Checkpoint["watching"] = [];
  /** When the last running call ended, until a checkpoint has recorded that. */
  #endedAt: number | undefined;
  /** The snapshot after a command, which is taken while the model answers. */
  #overlapped: { timer: Timer; stopper: AbortController } | undefined;
  /** How many of the other agents' writes came before the last snapshot began. */
  #theirEarlierWrites = 0;
  #heartbeat: NodeJS.Timeout | undefined;
  /** What the last snapshot of the roots could not hold. */
  #unheld = new Map<string, string>();
  /** Those of them that this turn's commands made, and that hold nothing of the user's. */
  readonly #madeThisTurn = new Set<string>();
  #isWarm = false;
  #isFailing = false;

  constructor(agent: Agent, { enabled, allowWrite }: RecorderOptions, otherAgents: OtherAgents) {
    const { places, policy } = agent.workspace;
    const allowed = allowWrite.map((path) => policy.roots.locate(path));
    this.#agent = agent;
    this.#enabled = enabled;
    this.#otherAgents = otherAgents;
    this.#snapshots = new Snapshots(places);
    this.#unheldPaths = new UnheldPaths(agent, allowed);
    this.openFolders = allowed.filter((path) => !isInside(places.cwd, path));
  }

  /** Only the first snapshot is slow. It belongs to no call, so it can be stopped, and the user may save during it. */
  warmUp(signal: AbortSignal): void {
    this.#enqueue(async () => {
      if (!this.#isWarm) await this.#take({ roots: await this.#findRoots(), signal });
      this.#isWarm ||= !signal.aborted;
    });
  }

  /** Resolves once the snapshot is in the store, or the turn is stopped. It gives the reason if the call must not run. */
  async begin(call: CheckedCall, context: Context): Promise<string | undefined> {
    const { signal } = context;
    const running = await this.#describe(call);
    const start = async (): Promise<void> => {
      await this.#queue;
      if (signal.aborted) return;
      this.#calls.set(call, running);
      await this.#checkpoint();
    };
    // One snapshot serves as the end of the last command and the start of this call.
    this.#overlapped?.timer.cancel();
    if (running.earlierJobs) {
      this.#overlapped?.stopper.abort();
      this.warmUp(signal);
    }
    await this.#showingProgress(context, start());
    if (signal.aborted || !call.access.some(({ kind }) => kind === "command")) return undefined;

    const roots = this.#absoluteRoots();
    const findClosed = (): Map<string, string> =>
      this.#unheldPaths.findClosed(new Map([...this.#unheld].filter(([path]) => !this.#madeThisTurn.has(path))), roots);
    if (this.#unheldPaths.needsQuestion(findClosed())) {
      // What the user saves while the question is up is theirs.
      await this.#endCall(call);
      await this.#unheldPaths.ask(findClosed(), context);
      await start();
    }
    const refusal = await this.#unheldPaths.protect(findClosed(), roots, context);
    if (refusal) await this.#endCall(call);
    return refusal;
  }

  async end(call: object): Promise<void> {
    const earlierJobs = this.#calls.get(call)?.earlierJobs;
    const job = earlierJobs && this.#agent.workspace.shell.jobs.find((job) => !job.ending && !earlierJobs.has(job));
    // A background job counts as a running command until it or the turn ends.
    if (job) return void job.ended.then(() => this.end(call));
    if (!earlierJobs) return this.#endCall(call);
    this.#removeCall(call);
    const stopper = new AbortController();
    this.#overlapped?.timer.cancel();
    this.#overlapped = { stopper, timer: startTimer(REQUEST_HEAD_START_MS, () => this.#checkpoint(stopper.signal)) };
  }

  /** A fresh snapshot that tells of each of the paths. It is not recorded. */
  async look(paths: string[], context?: Context): Promise<Snapshot> {
    if (paths.length === 0) return [];
    const { places } = this.#agent.workspace;
    const take = async (): Promise<Snapshot> => {
      await this.#queue;
      const request = { roots: await this.#findRoots(), excluded: this.#temporaryFolders(), signal: context?.signal };
      const { snapshot } = await this.#snapshots.take(request);
      const lookUp = createLookUp(places, snapshot);
      const unknown = new Set(paths.filter((path) => lookUp(path) === undefined));
      const named = [...unknown].filter((path) => path === "." || !unknown.has(dirname(path)));
      return [...snapshot, ...(await this.#snapshots.take({ ...request, roots: [], named })).snapshot];
    };
    return (context ? this.#showingProgress(context, take()) : take()).catch((error) => {
      throw this.#cannotStore(messageOf(error));
    });
  }

  /** Runs `work` between two checkpoints. The first, which it gets, is on the disk before it starts. */
  async recordRewind<T>(paths: string[], work: (present: Snapshot) => Promise<T>): Promise<T> {
    if (paths.length === 0) return work([]);
    const watched = await this.look(paths);
    this.#calls.set(work, { watching: watched.map(([path]) => [path, REWIND]) });
    try {
      const { snapshot = [], problem = "the checkpoint failed" } = (await this.#checkpoint()) ?? {};
      if (snapshot.length < watched.length) throw this.#cannotStore(problem);
      this.#snapshots.pack?.sync();
      this.#agent.session.sync();
      return await work(snapshot);
    } finally {
      await this.finishTurn();
    }
  }

  /** Resolves once the session has the changes of every call that has ended. */
  async flush(): Promise<void> {
    await this.#queue;
    if (this.#calls.size > 0 || this.#watching.length === 0) return;
    this.#overlapped?.timer.cancel();
    await this.#checkpoint();
  }

  /** Takes the turn's last snapshot. */
  async finishTurn(): Promise<void> {
    if (this.#calls.size > 0) this.#endedAt = Date.now();
    this.#calls.clear();
    await this.flush();
    this.#snapshots.endTurn();
    this.#madeThisTurn.clear();
  }

  /** Takes the last snapshot of a turn or a rewind whose process was killed. */
  async catchUp(): Promise<void> {
    const { session, workspace } = this.#agent;
    await this.flush();
    const last = session.records.findLast((record) => isNamed(record, CHECKPOINT));
    const [open] = checkpointsIn(last ? [last] : []);
    if (!open?.watching.length || this.#calls.size > 0) return;
    await this.#findRoots();
    // Another folder's files are not what that turn left.
    this.#watching = session.status().cwd === workspace.places.cwd ? open.watching : [];
    this.#endedAt = ((open.pack && lastHeartbeat(workspace.places, open.pack)) || open.time) + 2 * HEARTBEAT_MS;
    await this.#checkpoint();
    this.#snapshots.endTurn();
  }

  async close(): Promise<void> {
    this.#overlapped?.timer.cancel();
    await this.#queue;
    clearInterval(this.#heartbeat);
    this.#snapshots.close();
  }

  #cannotStore(cause: string): UserError {
    const advice = `Check the space and rights in ${this.#agent.workspace.places.home}.`;
    return new UserError(`Nothing was undone, because the files could not be stored first (${cause}). ${advice}`);
  }

  async #showingProgress<T>({ notify }: Context, work: Promise<T>): Promise<T> {
    const show = (): void => notify(`taking a snapshot for /undo: ${this.#snapshots.describeProgress()} so far`);
    const timers = [setTimeout(show, FIRST_PROGRESS_MS), setInterval(show, PROGRESS_MS)];
    return work.finally(() => timers.forEach(clearTimeout));
  }

  /** Of minicoder's own writable folders, those in the project's data last. The others go when the agent does. */
  #temporaryFolders(): string[] {
    const { places, policy } = this.#agent.workspace;
    return policy.roots.scratch.filter((root) => !isProjectData(places, root));
  }

  /** The work dir, added folders, the memory, and the git folder where that lies above or beside the work dir. */
  async #findRoots(): Promise<string[]> {
    const { places, policy } = this.#agent.workspace;
    const { writable } = await policy.sandboxPaths(0);
    const leftOut = [places.cwd, ...this.openFolders, ...this.#temporaryFolders()];
    const candidates = [policy.roots.work, policy.roots.scratch, writable, gitPaths(places).store ?? []];
    for (const root of candidates.flat()) {
      const isCovered = leftOut.some((folder) => isInside(folder, root)) && !isProjectData(places, root);
      if (!isCovered) this.#roots.add(displayPath(places.cwd, root));
    }
    return [...this.#roots];
  }

  #absoluteRoots(): string[] {
    return [...this.#roots].map((root) => resolve(this.#agent.workspace.places.cwd, root));
  }

  async #describe({ name, access }: CheckedCall): Promise<RunningCall> {
    const { places, shell } = this.#agent.workspace;
    const isKept = (path: string): boolean => !this.#temporaryFolders().some((root) => isInside(root, path));
    const written = access.flatMap((item) => (item.kind === "write" && isKept(item.path) ? [item.path] : []));
    const watching: Checkpoint["watching"] = written.map((path) => [displayPath(places.cwd, firstMissing(path)), ""]);
    const runs = access.some(({ kind }) => kind === "command" || kind === "external");
    if (!runs && !written.some(hasOtherNames)) return { watching };
    const tool = name === "Bash" ? "bash" : name;
    for (const root of await this.#findRoots()) watching.push([root, runs ? tool : ""]);
    return { watching, earlierJobs: new Set(shell.jobs) };
  }

  #removeCall(call: object): boolean {
    const wasRunning = this.#calls.delete(call);
    if (wasRunning && this.#calls.size === 0) this.#endedAt = Date.now();
    return wasRunning;
  }

  async #endCall(call: object): Promise<void> {
    if (this.#removeCall(call)) await this.#checkpoint();
  }

  /** If `signal` fires, nothing is recorded, and the next checkpoint stands in for this one. */
  async #checkpoint(signal?: AbortSignal): Promise<Checkpoint | undefined> {
    const { session, workspace } = this.#agent;
    const { cwd, projectRoot } = workspace.places;
    let checkpoint: Checkpoint | undefined;
    await this.#enqueue(async () => {
      const running = new Map([...this.#calls.values()].flatMap((call) => call.watching));
      // Named files come first, since their changes are the file tool's.
      const watching = [...running].sort((a, b) => a[1].length - b[1].length);
      const watched = new Map([...this.#watching, ...watching]);
      const roots = [...watched.keys()].filter((path) => this.#roots.has(path));
      const named = [...watched.keys()].filter((path) => !this.#roots.has(path));
      const endedAt = this.#endedAt;
      const theirEarlierWrites = this.#otherAgents.theirWrites().length;
      const isRewind = [...watched.values()].includes(REWIND);
      const taken = await this.#take({ roots, named, signal, isRecorded: true }, isRewind);
      if (signal?.aborted) return;

      checkpoint = { ...taken, watching, endedAt, branch: headBranch(projectRoot) };
      const theirs = new Set(this.#otherAgents.theirWrites().slice(this.#theirEarlierWrites));
      if (theirs.size > 0) checkpoint.writtenByOthers = [...theirs].map((path) => displayPath(cwd, path));
      this.#theirEarlierWrites = theirEarlierWrites;
      this.#watching = watching;
      if (this.#endedAt === endedAt) this.#endedAt = undefined;
      clearInterval(this.#heartbeat);
      if (watching.length > 0) checkpoint.pack = this.#startHeartbeat();
      // The session keeps its records for good. An entry itself would keep its folder's listing in memory with it.
      const snapshot = taken.snapshot.map(([path, entry]) => [path, entry && { ...entry }]);
      session.append({ type: "extension", name: CHECKPOINT, data: { ...checkpoint, snapshot } });
    });
    return checkpoint;
  }

  /** If this process is killed, its pack's time tells the running command's changes from the user's later ones. */
  #startHeartbeat(): string | undefined {
    const beat = (): void => this.#snapshots.pack?.heartbeat();
    beat();
    this.#heartbeat = setInterval(beat, HEARTBEAT_MS).unref();
    return this.#snapshots.pack?.name;
  }

  /** A rewind stores what it replaces even where checkpoints are off. */
  async #take(request: SnapshotRequest, isRewind = false): Promise<Pick<Checkpoint, "snapshot" | "problem">> {
    if (!this.#enabled && !isRewind) return { snapshot: [], problem: "checkpoints are off" };
    const { warn, places, policy } = this.#agent.workspace;
    const roots = request.roots.map((root) => resolve(places.cwd, root));
    let taken: Omit<TakenSnapshot, "copied">;
    let failure: string | undefined;
    try {
      taken = await this.#snapshots.take({ ...request, excluded: this.#temporaryFolders() });
    } catch (error) {
      if (request.signal?.aborted) return { snapshot: [] };
      failure = `a snapshot failed: ${messageOf(error)}`;
      if (!this.#isFailing) warn(`Undo may miss changes, as ${failure}. Its store is in ${places.home}.`);
      taken = { snapshot: [], unheld: new Map(roots.map((root) => [root, failure ?? ""])) };
    }
    this.#isFailing = failure !== undefined;
    if (roots.length === 0) return { snapshot: taken.snapshot, problem: failure };

    const isAfterCommand = this.#watching.some(([, tool]) => tool);
    for (const path of isAfterCommand ? taken.unheld.keys() : []) {
      if (!this.#unheld.has(path) && !roots.includes(path)) this.#madeThisTurn.add(path);
    }
    this.#unheld = taken.unheld;
    // Nothing is missed in a folder that commands cannot change, unless one was running when it ceased to fit.
    const closed = this.#unheldPaths.findClosed(taken.unheld, roots);
    const isReadOnly = (root: string): boolean =>
      isAfterCommand ? policy.readOnlyPaths.includes(root) : closed.has(root);
    const missed = roots.find((root) => taken.unheld.has(root) && !isReadOnly(root));
    const problem = failure ?? (missed && `undo cannot hold ${missed} (${taken.unheld.get(missed)})`);
    return { snapshot: taken.snapshot, problem };
  }

  #enqueue(work: () => Promise<void>): Promise<void> {
    const warn = (error: unknown): void => this.#agent.workspace.warn(`A checkpoint failed: ${messageOf(error)}`);
    this.#queue = this.#queue.then(work).catch(warn);
    return this.#queue;
  }
}

/** Writing to a hard link changes its other names too. */
const hasOtherNames = (path: string): boolean =>
  existsSync(path) && lstatSync(path).isFile() && lstatSync(path).nlink > 1;

/** The path, or the outermost folder that writing to it would create. */
function firstMissing(path: string): string {
  return existsSync(dirname(path)) ? path : firstMissing(dirname(path));
}
