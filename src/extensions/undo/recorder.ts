// Takes a snapshot on each side of every call that can change files. What differs between the two is the agent's
// doing; what differs between calls is the user's.

import { existsSync, lstatSync } from "node:fs";
import { dirname } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { ToolContext } from "../../agent/context.js";
import type { CheckedCall } from "../../agent/extension.js";
import { messageOf } from "../../base/errors.js";
import { startTimer, type Timer } from "../../base/time.js";
import { headBranch, headCommit } from "../../files/git-head.js";
import { displayPath, isInside } from "../../files/paths.js";
import type { OtherAgents } from "./other-agents.js";
import { TooLargeError } from "./scan.js";
import { Snapshots } from "./snapshots.js";
import { lastHeartbeat } from "./store.js";
import { CHECKPOINT, type Checkpoint, checkpointsIn, lastTurn } from "./turns.js";
import { isProjectData } from "./wording.js";

const HEARTBEAT_MS = 100;
const SLOW_MS = 1500;
/** The snapshot after a command waits this long, so that the next request leaves first. */
const REQUEST_HEAD_START_MS = 50;

interface RunningCall {
  watching: Checkpoint["watching"];
  /** Set if it can change files other than those it names: the jobs that were there before it. */
  earlierJobs?: Set<object>;
}

export class Recorder {
  readonly #snapshots: Snapshots;
  readonly #calls = new Map<object, RunningCall>();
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
  /** Why the work dir as a whole is not snapshotted. Files that a tool names still are. */
  #refusal: string | undefined;
  #isWarm = false;
  #isFailing = false;

  constructor(
    private readonly agent: Agent,
    private readonly enabled: boolean,
    private readonly otherAgents: OtherAgents,
  ) {
    const { cwd, userHome } = agent.workspace.places;
    this.#snapshots = new Snapshots(agent.workspace.places);
    if (isInside(cwd, userHome)) this.#refusal = "the work dir holds your home folder";
  }

  /** Only the first snapshot is slow. It belongs to no call, so it can be stopped, and the user may save during it. */
  warmUp(signal: AbortSignal): void {
    this.#enqueue(async () => {
      if (!this.#isWarm) await this.#take(["."], signal);
      this.#isWarm ||= !signal.aborted;
    });
  }

  /** Resolves once the snapshot is in the store, or the turn is stopped. */
  async begin(call: CheckedCall, { signal, notify }: ToolContext): Promise<void> {
    const running = this.#describe(call);
    const slow = startTimer(SLOW_MS, () => notify("Taking a snapshot for /undo; --no-checkpoints skips this."));
    // One snapshot serves as the end of the last command and the start of this call.
    this.#overlapped?.timer.cancel();
    if (running.earlierJobs) {
      this.#overlapped?.stopper.abort();
      this.warmUp(signal);
    }
    await this.#queue;
    if (!signal.aborted) {
      this.#calls.set(call, running);
      await this.#checkpoint();
    }
    slow.cancel();
  }

  async end(call: object): Promise<void> {
    const earlierJobs = this.#calls.get(call)?.earlierJobs;
    const job = earlierJobs && this.agent.workspace.shell.jobs.find((job) => !job.ending && !earlierJobs.has(job));
    // A background job counts as a running command until it or the turn ends.
    if (job) return void job.ended.then(() => this.end(call));
    if (!this.#calls.delete(call)) return;
    if (this.#calls.size === 0) this.#endedAt = Date.now();
    if (!earlierJobs) return this.#checkpoint();
    const stopper = new AbortController();
    this.#overlapped?.timer.cancel();
    this.#overlapped = { stopper, timer: startTimer(REQUEST_HEAD_START_MS, () => this.#checkpoint(stopper.signal)) };
  }

  /** Records what `work` does to the paths as a file tool's change, so that /undo can take it back. */
  async recordWrites(paths: string[], work: () => Promise<void>): Promise<void> {
    this.#calls.set(work, { watching: this.#watchingFor(paths) });
    await this.#checkpoint();
    await work().finally(() => this.end(work));
  }

  /** Resolves once the session has the changes of every call that has ended. */
  async flush(): Promise<void> {
    await this.#queue;
    if (this.#calls.size > 0 || this.#watching.length === 0) return;
    this.#overlapped?.timer.cancel();
    await this.#checkpoint();
  }

  /** Takes the turn's last snapshot. */
  finishTurn(): Promise<void> {
    if (this.#calls.size > 0) this.#endedAt = Date.now();
    this.#calls.clear();
    return this.flush();
  }

  /** Takes the last snapshot of a turn whose process was killed. */
  async catchUp(): Promise<void> {
    const { session } = this.agent;
    const { places } = this.agent.workspace;
    await this.flush();
    const open = checkpointsIn(lastTurn(session.chain())).at(-1);
    if (!open?.watching.length || this.#calls.size > 0) return;
    // Another folder's files are not what that turn left.
    this.#watching = session.status().cwd === places.cwd ? open.watching : [];
    this.#endedAt = ((open.pack && lastHeartbeat(places, open.pack)) || open.time) + 2 * HEARTBEAT_MS;
    await this.#checkpoint();
  }

  async close(): Promise<void> {
    this.#overlapped?.timer.cancel();
    await this.#queue;
    clearInterval(this.#heartbeat);
    this.#snapshots.close();
  }

  #describe({ name, access }: CheckedCall): RunningCall {
    const { places, policy, shell } = this.agent.workspace;
    // Of minicoder's own writable folders, those in the project's data last. The others go when the agent does.
    const lasting = policy.roots.scratch.filter((root) => isProjectData(places, root));
    const temporary = policy.roots.scratch.filter((root) => !lasting.includes(root));
    const isKept = (path: string): boolean => !temporary.some((root) => isInside(root, path));
    const written = access.flatMap((item) => (item.kind === "write" && isKept(item.path) ? [item.path] : []));
    const watching = this.#watchingFor(written);
    const runs = access.some(({ kind }) => kind === "command" || kind === "external");
    if (!runs && !written.some(hasOtherNames)) return { watching };
    const tool = name === "Bash" ? "bash" : name;
    for (const root of [places.cwd, ...lasting]) watching.push([displayPath(places.cwd, root), runs ? tool : ""]);
    return { watching, earlierJobs: new Set(shell.jobs) };
  }

  #watchingFor(written: string[]): Checkpoint["watching"] {
    return written.map((path) => [displayPath(this.agent.workspace.places.cwd, firstMissing(path)), ""]);
  }

  /** If `signal` fires, nothing is recorded, and the next checkpoint stands in for this one. */
  #checkpoint(signal?: AbortSignal): Promise<void> {
    const { session } = this.agent;
    const { cwd, projectRoot } = this.agent.workspace.places;
    return this.#enqueue(async () => {
      const running = new Map([...this.#calls.values()].flatMap((call) => call.watching));
      // Named files come first: they may be larger, and their changes are the file tool's.
      const watching = [...running].sort((a, b) => a[1].length - b[1].length);
      const paths = [...new Set([...this.#watching, ...watching].map(([path]) => path))];
      const endedAt = this.#endedAt;
      const commit = paths.includes(".") ? headCommit(projectRoot) : undefined;
      const theirEarlierWrites = this.otherAgents.theirWrites().length;
      const taken = await this.#take(paths, signal);
      if (signal?.aborted) return;

      const checkpoint: Checkpoint = { ...taken, watching, endedAt, commit, branch: headBranch(projectRoot) };
      const theirs = new Set(this.otherAgents.theirWrites().slice(this.#theirEarlierWrites));
      if (theirs.size > 0) checkpoint.writtenByOthers = [...theirs].map((path) => displayPath(cwd, path));
      this.#theirEarlierWrites = theirEarlierWrites;
      this.#watching = watching;
      if (this.#endedAt === endedAt) this.#endedAt = undefined;
      clearInterval(this.#heartbeat);
      if (watching.length > 0) checkpoint.pack = this.#startHeartbeat();
      session.append({ type: "extension", name: CHECKPOINT, data: checkpoint });
    });
  }

  /** If this process is killed, its pack's time tells the running command's changes from the user's later ones. */
  #startHeartbeat(): string | undefined {
    const beat = (): void => this.#snapshots.pack?.heartbeat();
    beat();
    this.#heartbeat = setInterval(beat, HEARTBEAT_MS).unref();
    return this.#snapshots.pack?.name;
  }

  async #take(paths: string[], signal?: AbortSignal): Promise<Pick<Checkpoint, "snapshot" | "problem">> {
    if (!this.enabled) return { snapshot: [], problem: "checkpoints are off" };
    const { warn, places } = this.agent.workspace;
    const problem = paths.includes(".") ? this.#refusal : undefined;
    try {
      const snapshot = await this.#snapshots.take(problem ? paths.filter((path) => path !== ".") : paths, signal);
      this.#isFailing = false;
      return { snapshot, problem };
    } catch (error) {
      if (signal?.aborted) return { snapshot: [] };
      if (error instanceof TooLargeError && !this.#refusal) {
        this.#refusal = `the project is too large to snapshot (${error.message})`;
        warn(`/undo will not cover commands: ${this.#refusal}. Start in a subfolder, or add to .gitignore.`);
        return this.#take(paths, signal);
      }
      const failure = `a snapshot failed (${messageOf(error)})`;
      if (!this.#isFailing) warn(`/undo may miss changes: ${failure}. Check the space and rights in ${places.home}.`);
      this.#isFailing = true;
      return { snapshot: [], problem: failure };
    }
  }

  #enqueue(work: () => Promise<void>): Promise<void> {
    const warn = (error: unknown): void => this.agent.workspace.warn(`A checkpoint failed: ${messageOf(error)}`);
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
