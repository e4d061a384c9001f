// The ways to run something: a command, a background job, a program with exact output, a server.
import { rmSync, writeFileSync } from "node:fs";
import type { Readable } from "node:stream";
import { attempt, ToolError } from "../base/errors.js";
import { monotonicMs, withDeadline } from "../base/time.js";
import type { NetworkMode, ProcessOptions, SandboxOptions, SandboxStatus } from "../sandbox/confinement/types.js";
import { networkMode } from "../sandbox/confinement/types.js";
import { Sandbox } from "../sandbox/sandbox.js";
import { HardLinks } from "./hard-links.js";
import { type Launched, Launcher } from "./launch.js";
import { Capture } from "./output.js";
import { watchPipes, withoutPrefix } from "./pipes.js";
import type { Excerpt, RunResult } from "./results.js";
import type { Child, ExecOptions, ExecResult, Job, RunOptions } from "./types.js";

const MAX_RUNNING_JOBS = 16;
const JOB_EXCERPT_CHARACTERS = 2000;
/** How a job's start is awaited. A server prints in bursts, so it counts as started after one wait with no new output. */
const JOB_START = { waitMs: 400, maxWaits: 5 };
const DEFAULT_MAX_BYTES = 16 * 1024 * 1024;
/** Linux refuses an argument of 128 KiB. */
const MAX_ARGUMENT_BYTES = 100_000;
const LEFTOVERS = "The processes that it left running were killed. To keep one running, use run_in_background.";

interface Started extends Launched {
  result: Promise<RunResult>;
  startedAt: number;
}

/** Starts every process of one agent. None outlives `close`, or the agent's own death. */
export class Shell {
  readonly jobs: Job[] = [];
  readonly #options: SandboxOptions;
  readonly #sandbox: Sandbox;
  readonly #launcher: Launcher;
  readonly #hardLinks = new HardLinks();
  readonly #addedEnv: Record<string, string> = {};
  /** Turns the model's running command into a job. Set only while one runs. */
  #moveForeground?: () => boolean;

  constructor(options: SandboxOptions) {
    this.#options = options;
    this.#sandbox = new Sandbox(options);
    this.#launcher = new Launcher(options, this.#sandbox);
  }

  /** False if the user has turned the sandbox off. */
  get wantsSandbox(): boolean {
    return this.#options.sandbox;
  }

  get network(): NetworkMode {
    return networkMode(this.#options);
  }

  /** Runs a bash command for the model or the user. */
  async run(command: string, options: RunOptions): Promise<RunResult> {
    return (await this.#start(command, options, this.#capture(options))).result;
  }

  /** As `run`, but gives a job if `moveToBackground` is called before the command ends. */
  async runMovable(command: string, options: RunOptions): Promise<RunResult | Job> {
    const capture = this.#capture(options);
    const started = await this.#start(command, options, capture);
    const moved = new Promise<Job>((resolve) => {
      this.#moveForeground = () => {
        const logPath = this.runningJobs().length < MAX_RUNNING_JOBS && capture.spill();
        if (!logPath || !started.liftLimits()) return false;
        this.#moveForeground = undefined;
        void started.toBackground();
        resolve(this.#addJob(command, started, capture, logPath));
        return true;
      };
    });
    return Promise.race([moved, started.result]).finally(() => (this.#moveForeground = undefined));
  }

  /** Makes a job of the model's running command. False if there is none, or no room for one more job. */
  moveToBackground(): boolean {
    return this.#moveForeground?.() ?? false;
  }

  /** Resolves when the job has printed something and gone quiet, has ended, or has had its short wait. */
  async startJob(command: string, { signal, ...options }: ProcessOptions): Promise<Job> {
    if (this.runningJobs().length >= MAX_RUNNING_JOBS) {
      throw new ToolError(`${MAX_RUNNING_JOBS} background jobs are running, which is the limit. Stop one first.`);
    }
    const capture = this.#capture({ maxCharacters: JOB_EXCERPT_CHARACTERS });
    const logPath = capture.spill();
    if (!logPath) {
      throw new ToolError(`The job was not started: its log cannot be written in ${this.#sandbox.folders.output}.`);
    }
    const started = await this.#start(command, { ...options, isJob: true }, capture).catch((error: unknown) => {
      capture.finish();
      throw error;
    });
    const job = this.#addJob(command, started, capture, logPath);
    for (let waits = 0; waits < JOB_START.maxWaits && !job.ending && !signal?.aborted; waits++) {
      const bytesBefore = capture.bytes;
      await withDeadline(job.ended, JOB_START.waitMs).catch(() => {});
      if (bytesBefore > 0 && capture.bytes === bytesBefore) break;
    }
    await started.toBackground(signal);
    return job;
  }

  runningJobs(): Job[] {
    return this.jobs.filter(({ ending }) => !ending);
  }

  #addJob(command: string, { stop, result, startedAt }: Started, capture: Capture, logPath: string): Job {
    capture.detach(JOB_EXCERPT_CHARACTERS);
    const job: Job = {
      id: `job${this.jobs.length + 1}`,
      command,
      logPath,
      startedAt,
      ended: result.then((ending) => (job.ending = ending)),
      output: () => capture.excerpt().output,
      stop: async () => void (await Promise.all([stop(), job.ended])),
    };
    this.jobs.push(job);
    return job;
  }

  /** Cuts and spills a text as a command's output is. */
  cap(text: string, maxCharacters: number): Excerpt {
    const capture = this.#capture({ maxCharacters });
    capture.write(Buffer.from(text));
    return capture.finish();
  }

  #capture({ maxCharacters, onOutput }: Pick<RunOptions, "maxCharacters" | "onOutput">): Capture {
    const newPath = (): string => this.#sandbox.folders.newOutputPath();
    return new Capture({ secrets: this.#options.secrets, maxCharacters, onOutput, newPath });
  }

  async #start(command: string, options: Partial<RunOptions>, capture: Capture): Promise<Started> {
    if (command.includes("\0")) throw new ToolError("A command cannot hold a NUL character. Use printf '\\0'.");
    await this.#hardLinks.replaceByCopies(this.#options, (argv, limits) => this.exec(argv, { ...options, ...limits }));
    const startedAt = monotonicMs();
    const pipes = watchPipes(command, this.#sandbox.folders);
    // A long command goes into a file beside the spill files, where no other command can replace it.
    const script = Buffer.byteLength(command) > MAX_ARGUMENT_BYTES ? this.#sandbox.folders.newOutputPath() : undefined;
    if (script) writeFileSync(script, pipes.script, { flag: "wx", mode: 0o600 });
    const argv = script ? ["bash", script] : ["bash", "-c", pipes.script];
    const env = { ...this.#addedEnv, ...options.env, ...pipes.env };
    const launched = await this.#launcher.launch(argv, { ...options, env, command }, (chunk) => capture.write(chunk));
    const result = launched.ended.then(async ({ leftovers, ...ending }): Promise<RunResult> => {
      if (script) attempt(() => rmSync(script));
      const { output: printed, spillPath, remarks } = capture.finish();
      const output = withoutPrefix(printed);
      const failedStage = await pipes.failedStage(output);
      // A pipe into `tail` must not hide the sandbox's part in a failure either.
      const hints = launched.explain(output, Boolean(ending.exitCode || failedStage));
      remarks.push(...(leftovers ? [LEFTOVERS] : []), ...hints.map(({ hint }) => hint));
      const blocked = hints.find((hint) => hint.blocked)?.blocked;
      const hiddenPath = hints.find((hint) => hint.hiddenPath)?.hiddenPath;
      const durationMs = Math.round(monotonicMs() - startedAt);
      return { ...ending, failedStage, blocked, hiddenPath, output, spillPath, remarks, durationMs };
    });
    return { ...launched, result, startedAt };
  }

  /** Runs a program to its end and keeps its exact output: git, ripgrep, a hook as `["bash", "-c", text]`. */
  async exec(argv: string[], { input, maxBytes = DEFAULT_MAX_BYTES, ...options }: ExecOptions): Promise<ExecResult> {
    const launched = await this.#launcher.launch(argv, options);
    let overflowed = false;
    const collect = (stream: Readable): Buffer[] => {
      const chunks: Buffer[] = [];
      let room = maxBytes;
      stream.on("data", (chunk: Buffer) => {
        if (room > 0) chunks.push(chunk.subarray(0, room));
        room -= chunk.length;
        overflowed ||= room < 0;
        if (overflowed) void launched.stop();
      });
      return chunks;
    };
    const { child } = launched;
    const stdout = collect(child.stdout);
    const stderr = collect(child.stderr);
    child.stdin.end(input);
    const { exitCode, timedOut, interrupted } = await launched.ended;
    const output = { stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr).toString() };
    return { ...output, exitCode, timedOut, interrupted: interrupted && !overflowed, overflowed };
  }

  async spawn(argv: string[], options: ProcessOptions): Promise<Child> {
    const { child, ended, stop } = await this.#launcher.launch(argv, { ...options, unaudited: true });
    return { stdin: child.stdin, stdout: child.stdout, stderr: child.stderr, ended, stop };
  }

  /** Runs a change to files that the user has allowed, so that the audit does not take it for a job's. */
  asUser<T>(change: () => Promise<T>): Promise<T> {
    return this.#sandbox.audit.asUser(change);
  }

  /** Which sandbox is in use. The first call tries them. */
  sandbox(): Promise<SandboxStatus> {
    return this.#sandbox.status();
  }

  /** Finds a helper program on PATH, never in a folder that commands can write to. */
  findProgram(name: string): string | undefined {
    return this.#sandbox.findProgram(name);
  }

  /** Where a path that commands see (their /tmp) lies for the file tools. */
  hostPath(path: string): string {
    return this.#sandbox.hostPath(path);
  }

  /** The session's temp folder. Commands can write to it, at this same path. */
  tempDir(): string {
    return this.#sandbox.folders.temp;
  }

  /** Adds variables to every later command, as a SessionStart hook may. */
  addEnv(variables: Record<string, string>): void {
    Object.assign(this.#addedEnv, variables);
  }

  async close(): Promise<void> {
    await this.#launcher.close();
    await this.#sandbox.close();
  }
}
