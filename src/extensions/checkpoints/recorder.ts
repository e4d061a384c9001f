// Takes a snapshot on each side of every call that can change files. What differs between the two is the agent's
// doing; what differs between calls is the user's.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { ToolContext } from "../../agent/context.js";
import type { CheckedCall } from "../../agent/extension.js";
import type { Services } from "../../agent/services.js";
import { messageOf } from "../../workspace/errors.js";
import { displayPath, isInside } from "../../workspace/paths.js";
import { headCommit } from "./git-head.js";
import { TooLargeError } from "./scan.js";
import { type Snapshot, Snapshots } from "./snapshots.js";
import { lastBeat, storeFolder } from "./store.js";
import { lastTurn, MARK, type Mark, markSchema, recorded } from "./turns.js";

const BEAT_MS = 100;
const SLOW_MS = 1500;

interface Step {
  watching: Mark["watching"];
  startedAt: number;
  /** Whether it can change files other than those it names. */
  broad: boolean;
}

export class Recorder {
  private readonly snapshots: Snapshots;
  private readonly steps = new Map<string, Step>();
  private queue: Promise<void> = Promise.resolve();
  private watching: Mark["watching"] = [];
  private heartbeat: NodeJS.Timeout | undefined;
  /** Why the work dir as a whole is not snapshotted. Files that a tool names still are. */
  private refusal: string | undefined;
  private warned = false;

  constructor(
    private readonly services: Services,
    private readonly enabled: boolean,
  ) {
    const { cwd, userHome } = services.places;
    this.snapshots = new Snapshots(services.places);
    if (isInside(cwd, userHome)) this.refusal = "the work dir holds your home folder";
  }

  warmUp(): void {
    this.enqueue(async () => void (await this.take(["."])));
  }

  /** Resolves once the snapshot is safe on disk, or the turn is stopped. */
  async begin(call: CheckedCall, { signal, notify }: ToolContext): Promise<void> {
    const step = this.stepFor(call);
    this.steps.set(call.id, step);
    this.mark();
    if (signal.aborted) return;
    const slow = setTimeout(() => notify("taking a snapshot for /undo (--no-checkpoints skips this)"), SLOW_MS);
    let stop = (): void => {};
    await new Promise<void>((done) => {
      stop = done;
      signal.addEventListener("abort", stop);
      void this.queue.then(done);
    });
    signal.removeEventListener("abort", stop);
    clearTimeout(slow);
  }

  /** After a command the snapshot goes on while the model answers. */
  async end(callId: string): Promise<void> {
    const step = this.steps.get(callId);
    if (!step) return;
    const job = step.broad && this.services.shell.jobs.find((job) => !job.ending && job.startedAt >= step.startedAt);
    // A background job counts as a running command until it or the turn ends.
    if (job) return void job.ended.then(() => this.end(callId));
    this.steps.delete(callId);
    this.mark();
    if (!step.broad) await this.queue;
  }

  idle(): Promise<void> {
    return this.queue;
  }

  /** Takes the turn's last snapshot, also for a turn whose process was killed. */
  async finishTurn(): Promise<void> {
    if (this.steps.size > 0) {
      this.steps.clear();
      this.mark();
    }
    await this.queue;
    const last = lastTurn(this.services).findLast((record) => record.type === "extension" && record.name === MARK);
    const [open] = recorded(last ? [last] : [], MARK, markSchema);
    if (!open?.watching.length) return;
    const diedAt = open.pack && lastBeat(storeFolder(this.services.places.projectData), open.pack);
    this.watching = open.watching;
    this.mark((diedAt || open.time) + 2 * BEAT_MS);
    await this.queue;
  }

  async close(): Promise<void> {
    this.snapshots.abort();
    await this.queue;
    clearInterval(this.heartbeat);
    this.snapshots.close();
  }

  private stepFor({ name, access }: CheckedCall): Step {
    const { cwd, projectData } = this.services.places;
    const written = access.flatMap((item) => (item.kind === "write" ? [item.path] : []));
    const broad = access.some(({ kind }) => kind === "command" || kind === "external");
    const watching: Mark["watching"] = written.map((path) => [displayPath(cwd, firstMissing(path)), ""]);
    const by = name === "Bash" ? "bash" : name;
    if (broad) watching.push([".", by], [join(projectData, "memory"), by]);
    return { watching, broad, startedAt: Date.now() };
  }

  private mark(endedAt = Date.now()): void {
    const { session, places } = this.services;
    const steps = [...this.steps.values()];
    // Named files come first: they may be larger, and their changes are the file tool's.
    const watching = [...new Map(steps.flatMap((step) => step.watching))].sort((a, b) => a[1].length - b[1].length);
    this.enqueue(async () => {
      const paths = [...new Set([...this.watching, ...watching].map(([path]) => path))];
      const commit = paths.includes(".") ? headCommit(places.projectRoot) : undefined;
      const { snapshot, problem } = await this.take(paths);
      const mark: Mark = { snapshot, watching, commit, problem };
      if (watching.length === 0) mark.endedAt = endedAt;
      else mark.pack = this.snapshots.pack?.name;
      session.append({ type: "extension", name: MARK, data: mark });
      this.watching = watching;
      this.keepBeating(watching.length > 0);
    });
  }

  private async take(paths: string[]): Promise<{ snapshot: Snapshot; problem?: string }> {
    if (!this.enabled) return { snapshot: {}, problem: "checkpoints are off" };
    try {
      const refused = this.refusal !== undefined && paths.includes(".");
      const snapshot = await this.snapshots.take(paths.filter((path) => !refused || path !== "."));
      return { snapshot, problem: refused ? this.refusal : undefined };
    } catch (error) {
      if (error instanceof TooLargeError && !this.refusal) {
        this.refusal = `the project is too large to snapshot (${error.message})`;
        this.services.warn(
          `/undo will not cover commands: ${this.refusal}. Start in a subfolder, or add large folders to .gitignore.`,
        );
        return this.take(paths);
      }
      const problem = `a snapshot failed (${messageOf(error)})`;
      if (!this.warned && !(error instanceof Error && error.name === "AbortError")) {
        this.services.warn(
          `/undo may miss changes: ${problem}. Check the space and rights in ${this.services.places.home}.`,
        );
      }
      this.warned = true;
      return { snapshot: {}, problem };
    }
  }

  /** If this process is killed, the pack's time tells the running command's changes from the user's later ones. */
  private keepBeating(on: boolean): void {
    clearInterval(this.heartbeat);
    if (!on) return;
    this.snapshots.pack?.beat();
    this.heartbeat = setInterval(() => this.snapshots.pack?.beat(), BEAT_MS).unref();
  }

  private enqueue(work: () => Promise<void>): void {
    this.queue = this.queue.then(work).catch((error) => this.services.warn(`A checkpoint failed: ${messageOf(error)}`));
  }
}

/** The path, or the outermost folder that writing to it would create. */
function firstMissing(path: string): string {
  return existsSync(dirname(path)) ? path : firstMissing(dirname(path));
}
