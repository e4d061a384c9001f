// The one place where a process starts: with a clean environment, in the sandbox, and under supervision.

import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import type { Options } from "execa";
import { attempt, messageOf, ToolError } from "../base/errors.js";
import { withDeadline } from "../base/time.js";
import { statsOf } from "../files/disk.js";
import { childEnv, SYSTEM_PATH, searchPath } from "../process/environment.js";
import { Keeper } from "../process/keeper.js";
import { INIT_SCRIPT, MARK_SCRIPT, type Supervised, supervise } from "../process/process-tree.js";
import { pausers } from "../process/suspend.js";
import type { Folders } from "../sandbox/confinement/folders.js";
import type { ProcessOptions, SandboxHint, SandboxOptions } from "../sandbox/confinement/types.js";
import { changesTakenBack, watchGit } from "../sandbox/hints.js";
import type { Confinement, Sandbox } from "../sandbox/sandbox.js";

/** How long to go on reading after the end, in case a process that got away holds the output open. */
const DRAIN_MS = 500;

interface LaunchOptions extends ProcessOptions {
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Takes both outputs in order, and leaves the process no input. Without it the caller uses `child`'s streams. */
  onData?(chunk: Buffer): void;
}

export interface Launched extends Supervised {
  child: ChildProcessWithoutNullStreams;
  confinement?: Confinement;
  /** Whether the audit covers the process. */
  isAudited: boolean;
  /** Tells the audit that the process now runs beside the user, as a job. */
  toBackground(): void;
  /** What the audit took back and what the sandbox kept git from doing. Known once `ended` has resolved. */
  hints: SandboxHint[];
}

export class Launcher {
  readonly #options: SandboxOptions;
  readonly #folders: Folders;
  readonly #sandbox: Sandbox;
  readonly #running = new Set<Launched>();
  #keeper?: Keeper;
  #closed = false;

  constructor(options: SandboxOptions, folders: Folders, sandbox: Sandbox) {
    this.#options = options;
    this.#folders = folders;
    this.#sandbox = sandbox;
  }

  async launch([program = "", ...args]: string[], options: LaunchOptions): Promise<Launched> {
    const { sandboxed = true, cwd = this.#options.places.cwd, onData, timeoutMs, signal } = options;
    if (!statsOf(`${cwd}/`)?.isDirectory()) throw new ToolError(`Not run: the work dir ${cwd} no longer exists.`);
    const keeper = this.#startKeeper();
    const mark = keeper.newMark();
    const env = { ...childEnv(this.#options.secrets), ...options.env };
    const [{ execa }, confinement] = await Promise.all([
      import("execa"),
      sandboxed ? this.#sandbox.confine(args, cwd, env, options) : undefined,
    ]);
    const hasNamespace = confinement?.tier === "bubblewrap";
    const leftoverNote = join(this.#folders.temp, `.left-${mark}`);
    const pipe = onData && (await keeper.openPipe());
    // Without a named pipe, stderr is merged into stdout by the shell, which keeps their order.
    const merge = onData && !pipe ? "exec 2>&1; " : "";
    const wrapper = hasNamespace ? [merge + INIT_SCRIPT, "bash", leftoverNote] : [merge + MARK_SCRIPT, "bash", mark];
    // sh starts sooner than bash, but may drop variables with odd names. -p keeps bash from reading BASH_ENV.
    const shWillDo = hasNamespace && Object.keys(confinement.env).every((name) => /^[a-z_]\w*$/i.test(name));
    const shell = shWillDo ? ["/bin/sh", "-c"] : [keeper.bash, "--norc", "-pc"];
    const [file = "", ...words] = [...(confinement?.prefix ?? []), ...shell, ...wrapper];
    words.push(program === "bash" ? keeper.bash : program, ...args);

    const readers: Readable[] = [];
    const { audit, askGit } = this.#sandbox;
    const audited = confinement && !options.unaudited ? audit.begin(confinement, options.isJob) : undefined;
    const checkGit = onData && confinement && watchGit(confinement, this.#options.places, args.join(" "), askGit);
    // What a command changes outside the sandbox is the user's doing, until it becomes a job. The audit must hear of
    // it before the start, or a quick command's change would be blamed on a running job.
    let endUsersTask = (): void => {};
    const usersTask = new Promise<void>((resolve) => (endUsersTask = resolve));
    if (!sandboxed && !options.unaudited && !options.isJob) void audit.asUser(() => usersTask);
    const abandon = (cause: unknown): ToolError => {
      endUsersTask();
      if (audited) audit.end(audited);
      void checkGit?.();
      return new ToolError(`Could not start ${program}: ${cause}`);
    };
    let subprocess: ReturnType<typeof execa<Options>>;
    try {
      if (this.#closed) throw new Error("the agent is closing");
      const output = pipe?.fd ?? "pipe";
      subprocess = execa<Options>(file, words, {
        cwd,
        env: confinement?.env ?? env,
        extendEnv: false,
        detached: true,
        buffer: false,
        reject: false,
        stdio: [onData ? "ignore" : "pipe", output, output, "pipe"] as Options["stdio"],
      });
    } catch (error) {
      throw abandon(messageOf(error));
    } finally {
      if (pipe) readers.push(pipe.read(onData));
    }
    if (subprocess.pid === undefined) throw abandon((await subprocess).originalMessage);
    const child = subprocess as unknown as ChildProcessWithoutNullStreams;
    if (!pipe) readers.push(child.stdout, child.stderr);
    if (!pipe && onData) for (const reader of readers) reader.on("data", onData);
    const drained = Promise.all(readers.map((reader) => new Promise((done) => reader.on("close", done))));

    const tree = supervise(child, { mark: hasNamespace ? undefined : mark, timeoutMs, signal });
    void tree.ended.then(endUsersTask);
    const toBackground = (): void => {
      endUsersTask();
      if (audited) audit.watchJob(audited);
    };
    const hints: SandboxHint[] = [];
    keeper.guard(subprocess.pid, tree.ended);
    const trafficEnded = confinement?.proxy?.serveUntil(tree.ended, onData !== undefined);
    const ended = tree.ended.then(async (ending) => {
      if (audited) audit.end(audited);
      if (audited?.takenBack.size) hints.push(changesTakenBack([...audited.takenBack]));
      await trafficEnded;
      await withDeadline(drained, DRAIN_MS).catch(() => {});
      for (const reader of readers) reader.destroy();
      if (checkGit) hints.push(...(await checkGit()));
      this.#running.delete(launched);
      const noted = hasNamespace && existsSync(leftoverNote);
      if (noted) attempt(() => rmSync(leftoverNote));
      return { ...ending, leftovers: ending.exitCode !== undefined && (noted || ending.leftovers) };
    });
    const stop = async (): Promise<void> => void (await Promise.all([tree.stop(), ended]));
    const launched: Launched = { ...tree, child, confinement, isAudited: !!audited, hints, ended, stop, toBackground };
    this.#running.add(launched);
    return launched;
  }

  #startKeeper(): Keeper {
    if (this.#closed) throw new ToolError("Not run: the agent is closing.");
    if (this.#keeper) return this.#keeper;
    const bash = this.#sandbox.findProgram("bash", SYSTEM_PATH);
    if (!bash) throw new ToolError("Not run: bash is not installed. Install it with the system's package manager.");
    this.#keeper = new Keeper(bash, this.#folders.scratch, searchPath(this.#options.env));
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
