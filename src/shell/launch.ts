// The one place where a process starts: with a clean environment, in the sandbox, and under supervision.

import { type ChildProcessWithoutNullStreams, type StdioOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { attempt, messageOf, ToolError } from "../base/errors.js";
import { withDeadline } from "../base/time.js";
import { statsOf } from "../files/disk.js";
import { childEnv, SYSTEM_PATH, searchPath } from "../process/environment.js";
import { Keeper } from "../process/keeper.js";
import { INIT_SCRIPT, MARK_SCRIPT, type Supervised, supervise } from "../process/process-tree.js";
import { pausers } from "../process/suspend.js";
import type { ProcessOptions, SandboxHint, SandboxOptions } from "../sandbox/confinement/types.js";
import { changesTakenBack, explainFailure, watchGit } from "../sandbox/hints.js";
import type { Confinement, Sandbox } from "../sandbox/sandbox.js";

/** How long to go on reading after the end, in case a process that got away holds the output open. */
const DRAIN_MS = 500;

/** What the audit, the proxy and git's traces know of one process. */
interface Watch {
  isAudited: boolean;
  /** The process now runs beside the user, as a job. Resolves once its open questions are answered or withdrawn. */
  toBackground(signal?: AbortSignal): Promise<void>;
  /** Call it once the whole tree has ended. */
  end(): Promise<void>;
  /** After `end`: where the sandbox was in the command's way. */
  explain(output: string, hasFailed: boolean): SandboxHint[];
}

export interface Launched extends Supervised, Omit<Watch, "end"> {
  child: ChildProcessWithoutNullStreams;
}

export class Launcher {
  readonly #options: SandboxOptions;
  readonly #sandbox: Sandbox;
  readonly #running = new Set<Launched>();
  #keeper?: Keeper;
  #closed = false;

  constructor(options: SandboxOptions, sandbox: Sandbox) {
    this.#options = options;
    this.#sandbox = sandbox;
  }

  /** `onData` takes both outputs in order, and leaves the process no input. Without it, use `child`'s streams. */
  async launch(argv: string[], options: ProcessOptions, onData?: (chunk: Buffer) => void): Promise<Launched> {
    const { sandboxed = true, cwd = this.#options.places.cwd, timeoutMs, signal } = options;
    if (!statsOf(`${cwd}/`)?.isDirectory()) throw new ToolError(`Not run: the work dir ${cwd} no longer exists.`);
    const keeper = this.#startKeeper();
    const mark = keeper.newMark();
    const env = { ...childEnv(this.#options.secrets), ...options.env };
    const confinement = sandboxed ? await this.#sandbox.confine(argv, cwd, env, options) : undefined;
    const hasNamespace = confinement?.tier === "bubblewrap";
    const leftoverNote = join(this.#sandbox.folders.temp, `.left-${mark}`);
    const pipe = onData && (await keeper.openPipe());
    // Without a named pipe, stderr is merged into stdout by the shell, which keeps their order.
    const merge = onData && !pipe ? "exec 2>&1; " : "";
    const [script, argument] = hasNamespace ? [INIT_SCRIPT, leftoverNote] : [MARK_SCRIPT, mark];
    // sh starts sooner than bash, but may drop variables with odd names. -p keeps bash from reading BASH_ENV.
    const shWillDo = hasNamespace && Object.keys(confinement.env).every((name) => /^[a-z_]\w*$/i.test(name));
    const shell = shWillDo ? ["/bin/sh", "-c"] : [keeper.bash, "--norc", "-pc"];
    const [file = "", ...words] = [...(confinement?.prefix ?? []), ...shell, merge + script, "bash", argument];
    words.push(...(argv[0] === "bash" ? argv.with(0, keeper.bash) : argv));

    const watch = confinement ? this.#watchConfined(confinement, options) : this.#watchUnconfined(options);
    const readers: Readable[] = [];
    let child: ChildProcessWithoutNullStreams;
    try {
      if (this.#closed) throw new Error("the agent is closing");
      const output = pipe?.fd ?? "pipe";
      const stdio: StdioOptions = [onData ? "ignore" : "pipe", output, output, "pipe"];
      child = spawn(file, words, {
        cwd,
        env: confinement?.env ?? env,
        detached: true,
        stdio,
      }) as typeof child;
      // Node reports some failures to start only by an event, which makes `once` throw.
      if (child.pid === undefined) await once(child, "spawn");
    } catch (error) {
      void watch.end();
      throw new ToolError(`Could not start ${argv[0]}: ${messageOf(error)}`);
    } finally {
      if (pipe) readers.push(pipe.read(onData));
    }
    // A process may end without reading its input.
    for (const stream of child.stdio) stream?.on("error", () => {});
    if (!pipe) readers.push(child.stdout, child.stderr);
    if (!pipe && onData) for (const reader of readers) reader.on("data", onData);
    const drained = Promise.all(readers.map((reader) => new Promise((done) => reader.on("close", done))));

    const tree = supervise(child, { mark: hasNamespace ? undefined : mark, timeoutMs, signal });
    keeper.guard(child.pid as number, tree.ended);
    const served = confinement?.proxy?.serveUntil(tree.ended);
    const ended = tree.ended.then(async (ending) => {
      await Promise.all([watch.end(), served]);
      await withDeadline(drained, DRAIN_MS).catch(() => {});
      for (const reader of readers) reader.destroy();
      this.#running.delete(launched);
      const noted = hasNamespace && existsSync(leftoverNote);
      if (noted) attempt(() => rmSync(leftoverNote));
      return { ...ending, leftovers: ending.exitCode !== undefined && (noted || ending.leftovers) };
    });
    const stop = async (): Promise<void> => void (await Promise.all([tree.stop(), ended]));
    const launched: Launched = { ...tree, ...watch, child, ended, stop };
    this.#running.add(launched);
    return launched;
  }

  #watchConfined(confinement: Confinement, { command, unaudited, isJob }: ProcessOptions): Watch {
    const { audit, askGit } = this.#sandbox;
    const { proxy } = confinement;
    const audited = unaudited ? undefined : audit.begin(confinement, isJob);
    const checkGit = command ? watchGit(confinement, this.#options.places, command, askGit) : undefined;
    const traces: SandboxHint[] = [];
    return {
      isAudited: !unaudited,
      toBackground: async (signal) => {
        if (audited) audit.watchJob(audited);
        await proxy?.traffic.toBackground(signal);
        await proxy?.publishServers();
      },
      end: async () => {
        if (audited) audit.end(audited);
        if (audited?.takenBack.size) traces.push(changesTakenBack([...audited.takenBack]));
        if (checkGit) traces.push(...(await checkGit()));
      },
      explain: (output, hasFailed) => {
        const known = [...traces, ...(proxy?.traffic.hints(hasFailed) ?? [])];
        if (!hasFailed) return known;
        return known.concat(explainFailure(command ?? "", output, confinement, this.#options, known));
      },
    };
  }

  /**
   * What a command changes outside the sandbox is the user's doing, until it becomes a job. The audit must hear of it
   * before the start, or a quick command's change would be blamed on a running job.
   */
  #watchUnconfined({ sandboxed, unaudited, isJob }: ProcessOptions): Watch {
    let endUsersTask = (): void => {};
    const usersTask = new Promise<void>((resolve) => (endUsersTask = resolve));
    if (sandboxed === false && !unaudited && !isJob) void this.#sandbox.audit.asUser(() => usersTask);
    const end = async (): Promise<void> => endUsersTask();
    return { isAudited: false, toBackground: end, end, explain: () => [] };
  }

  #startKeeper(): Keeper {
    if (this.#closed) throw new ToolError("Not run: the agent is closing.");
    if (this.#keeper) return this.#keeper;
    const bash = this.#sandbox.findProgram("bash", SYSTEM_PATH);
    if (!bash) throw new ToolError("Not run: bash is not installed. Install it with the system's package manager.");
    this.#keeper = new Keeper(bash, this.#sandbox.folders.scratch, searchPath(this.#options.env));
    pausers.add(this.#pause);
    return this.#keeper;
  }

  /** For Ctrl-Z. The audit first takes back what commands planted, and what changes during the pause is the user's. */
  readonly #pause = (): (() => void) => {
    const { audit } = this.#sandbox;
    const resumers = [...this.#running].flatMap(({ isAudited, pause }) => (isAudited ? pause() : []));
    if (resumers.length === 0) return () => {};
    audit.settle();
    return () => {
      audit.run("trust");
      for (const resume of resumers) resume();
    };
  };

  async close(): Promise<void> {
    this.#closed = true;
    pausers.delete(this.#pause);
    await Promise.all([...this.#running].map(({ stop }) => stop()));
    await this.#keeper?.close();
  }
}
