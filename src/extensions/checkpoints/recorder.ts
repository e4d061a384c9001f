// Takes a snapshot on each side of every call that can change files. What differs between the two is the agent's
// doing; what differs between calls is the user's.

import { existsSync, lstatSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { ToolContext } from "../../agent/context.js";
import type { CheckedCall } from "../../agent/extension.js";
import { messageOf } from "../../base/errors.js";
import { displayPath, isInside } from "../../files/paths.js";
import { headCommit } from "./git-head.js";
import { TooLargeError } from "./scan.js";
import { Snapshots } from "./snapshots.js";
import { lastBeat } from "./store.js";
import { lastTurn, MARK, type Mark, marksIn } from "./turns.js";

const BEAT_MS = 100;
const SLOW_MS = 1500;

interface Step {
  watching: Mark["watching"];
  /** When it began, if it can change files other than those it names. */
  broadSince?: number;
}

export class Recorder {
  readonly #snapshots: Snapshots;
  readonly #steps = new Map<CheckedCall, Step>();
  #queue: Promise<void> = Promise.resolve();
  #watching: Mark["watching"] = [];
  #heartbeat: NodeJS.Timeout | undefined;
  /** Why the work dir as a whole is not snapshotted. Files that a tool names still are. */
  #refusal: string | undefined;
  #isWarm = false;
  #isFailing = false;

  constructor(
    private readonly agent: Agent,
    private readonly enabled: boolean,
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
    const step = this.#stepFor(call);
    const slow = setTimeout(() => notify("Taking a snapshot for /undo; --no-checkpoints skips this."), SLOW_MS);
    if (step.broadSince) this.warmUp(signal);
    await this.#queue;
    if (!signal.aborted) {
      this.#steps.set(call, step);
      await this.#mark();
    }
    clearTimeout(slow);
  }

  async end(call: CheckedCall): Promise<void> {
    const since = this.#steps.get(call)?.broadSince;
    const job = since && this.agent.workspace.shell.jobs.find(({ ending, startedAt }) => !ending && startedAt >= since);
    // A background job counts as a running command until it or the turn ends.
    if (job) return void job.ended.then(() => this.end(call));
    if (!this.#steps.delete(call)) return;
    const marked = this.#mark();
    // After a command, the snapshot goes on while the model answers.
    if (!since) await marked;
  }

  idle(): Promise<void> {
    return this.#queue;
  }

  /** Takes the turn's last snapshot, also for a turn whose process was killed. */
  async finishTurn(): Promise<void> {
    const { session } = this.agent;
    const { places } = this.agent.workspace;
    if (this.#steps.size > 0) {
      this.#steps.clear();
      void this.#mark();
    }
    await this.#queue;
    const open = marksIn(lastTurn(session.chain())).at(-1);
    if (!open?.watching.length) return;
    // Another folder's files are not what that turn left.
    this.#watching = session.status().cwd === places.cwd ? open.watching : [];
    await this.#mark(((open.pack && lastBeat(places, open.pack)) || open.time) + 2 * BEAT_MS);
  }

  async close(): Promise<void> {
    await this.#queue;
    clearInterval(this.#heartbeat);
    this.#snapshots.close();
  }

  #stepFor({ name, access }: CheckedCall): Step {
    const { cwd, projectData } = this.agent.workspace.places;
    // Temporary files are no part of the work, and go when the agent does.
    const temp = this.agent.workspace.policy.roots.scratch.filter((root) => !isInside(projectData, root));
    const isKept = (path: string): boolean => !temp.some((root) => isInside(root, path));
    const written = access.flatMap((item) => (item.kind === "write" && isKept(item.path) ? [item.path] : []));
    const watching: Mark["watching"] = written.map((path) => [displayPath(cwd, firstMissing(path)), ""]);
    const runs = access.some(({ kind }) => kind === "command" || kind === "external");
    if (!runs && !written.some(hasOtherNames)) return { watching };
    const by = !runs ? "" : name === "Bash" ? "bash" : name;
    watching.push([".", by], [displayPath(cwd, join(projectData, "memory")), by]);
    return { watching, broadSince: Date.now() };
  }

  #mark(endedAt = Date.now()): Promise<void> {
    const { session } = this.agent;
    const { places } = this.agent.workspace;
    const running = new Map([...this.#steps.values()].flatMap((step) => step.watching));
    // Named files come first: they may be larger, and their changes are the file tool's.
    const watching = [...running].sort((a, b) => a[1].length - b[1].length);
    return this.#enqueue(async () => {
      const paths = [...new Set([...this.#watching, ...watching].map(([path]) => path))];
      const commit = paths.includes(".") ? headCommit(places.projectRoot) : undefined;
      const mark: Mark = { ...(await this.#take(paths)), watching, commit };
      this.#watching = watching;
      clearInterval(this.#heartbeat);
      if (watching.length === 0) mark.endedAt = endedAt;
      else mark.pack = this.#startHeartbeat();
      session.append({ type: "extension", name: MARK, data: mark });
    });
  }

  /** If this process is killed, its pack's time tells the running command's changes from the user's later ones. */
  #startHeartbeat(): string | undefined {
    const beat = (): void => this.#snapshots.pack?.beat();
    beat();
    this.#heartbeat = setInterval(beat, BEAT_MS).unref();
    return this.#snapshots.pack?.name;
  }

  async #take(paths: string[], signal?: AbortSignal): Promise<Pick<Mark, "snapshot" | "problem">> {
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
