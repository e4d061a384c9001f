// Carries out one plan: runs the command with its fault, resumes each session, and collects the evidence.
import assert from "node:assert";
import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statfsSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt } from "../../src/base/errors.js";
import type { Api, RequestBody } from "../../src/model/types.js";
import { type FakeApi, startFakeApi } from "../../test/support/fake-api.js";
import { builtCommand, childEnv, newPlace, type Place } from "../command.js";
import type { Plan, Task } from "./plan.js";

const PROCESS_DEADLINE_MS = 120_000;
const SETTLE_MS = 3000;
const RESUME = "resume now";
const MAKE_HISTORY = `git init -qb main && git config user.name soak && git config user.email soak@example.invalid &&
  git add . && git commit -qm start && for n in $(seq 12); do git branch old$n $(git commit-tree -m $n HEAD^{tree}); done`;
const GIT_STATE = "git fsck --no-dangling --no-progress; git for-each-ref; git symbolic-ref HEAD; git ls-files -s";

export interface Ending {
  code: number | null;
  /** By the soak, as planned. */
  killed: boolean;
  output: string;
}

export type Results = Map<string, { text: string; isError: boolean }>;

export interface Worker {
  task: Task;
  api: FakeApi;
  ending?: Ending;
  /** The results that reached the API before the fault, and those in the request after the resume. */
  finished: Results;
  resumed?: Results;
  /** The output of the process that resumed the session, if it had a file. */
  resumeOutput?: string;
  /** Open descriptors after each round of the task. */
  descriptors: number[];
}

export interface Evidence {
  plan: Plan;
  workers: Worker[];
  /** Of the processes besides the workers. */
  others: Ending[];
  /** The type of the last record that a killed process wrote. */
  killedAfter?: string;
  diskStayedFull: boolean;
  /** The project after the fault, and after the resume and the undo. */
  files: Map<string, string>;
  undone: Map<string, string>;
  /** What git says of the repository at the start, and after the undo. */
  git?: { first: string; undone: string };
  survivors: string[];
  locks: string[];
}

/** How long each kind of step has been taking, so that kills spread evenly over it on any machine. */
const usualMs = new Map<string, number>();

export class Run {
  readonly #place: Place;
  readonly #killed = new Set<ChildProcess>();
  readonly #others: Promise<Ending>[] = [];
  readonly #ballast: string;

  /** `saboteur` is a script that each process loads first. */
  constructor(
    private readonly plan: Plan,
    private readonly format: Api,
    private readonly root: string,
    private readonly saboteur?: string,
  ) {
    this.#place = newPlace(root, plan.files);
    this.#ballast = join(root, "ballast");
    mkdirSync(join(root, "tmp"));
  }

  async evidence(): Promise<Evidence> {
    const { plan } = this;
    const firstGit = plan.usesGit ? this.#runScript(`${MAKE_HISTORY}; ${GIT_STATE}`) : undefined;
    const workers = await Promise.all(plan.tasks.map((task) => this.#work(task)));
    const diskStayedFull = attempt(() => rmSync(this.#ballast) ?? true) ?? false;
    const others = await Promise.all(this.#others);
    const survivors = await this.#survivors();
    const files = filesIn(this.#place.cwd);
    const [first] = workers;
    assert(first);
    const types = this.#log(first).match(/(?<=^\{"type":")(?!extension)\w+/gm);
    const killedAfter = first.ending?.killed ? (types?.at(-1) ?? "nothing") : undefined;
    if (plan.fault === "undo") others.push(await this.#killDuringUndo(first));
    for (const worker of workers) {
      // The first undo takes back the turn that the resume added.
      const lines = [RESUME, ...(workers.length === 1 ? ["/undo", "y", "/undo", "y"] : [])];
      worker.resumed = undefined;
      const saved = this.#log(worker) !== "";
      const { ended } = this.#start(worker, saved ? ["--resume", worker.task.sessionId] : [], lines);
      others.push(await ended);
      if (saved) worker.resumeOutput = (await ended).output;
      await worker.api.close();
    }
    survivors.push(...(await this.#survivors()));
    const locks = attempt(() => readdirSync(join(this.#place.home, ".minicoder/locks"))) ?? [];
    const undone = filesIn(this.#place.cwd);
    const git = firstGit === undefined ? undefined : { first: firstGit, undone: this.#runScript(GIT_STATE) };
    return { plan, workers, others, killedAfter, diskStayedFull, files, undone, git, survivors, locks };
  }

  #runScript(script: string): string {
    const { cwd, home } = this.#place;
    const { stdout, stderr } = spawnSync("sh", ["-c", script], { cwd, env: childEnv(home, ""), encoding: "utf8" });
    return stdout + stderr;
  }

  async #work(task: Task): Promise<Worker> {
    const worker: Worker = {
      task,
      api: await startFakeApi([], { retain: false }),
      finished: new Map(),
      descriptors: [],
    };
    const flags = ["--session-id", task.sessionId, ...(task.piped ? [] : ["-p", "go"])];
    if (this.plan.at === -1) this.#fillDisk();
    const { child, ended } =
      this.plan.fault === "editor" ? this.#startAsEditor(worker) : this.#start(worker, flags, task.piped ? ["go"] : []);
    let current = { index: -2, kind: "", since: 0 };

    const reach = async (index: number): Promise<void> => {
      const [took, usual] = [performance.now() - current.since, usualMs.get(current.kind)];
      usualMs.set(current.kind, usual === undefined ? took : 0.9 * usual + 0.1 * took);
      if (task.steps[index - 1]?.traceIn === "ledger") await countDescriptors(worker, child);
      current = { index, kind: index < 0 ? "start" : (task.steps[index]?.tool ?? "end"), since: performance.now() };
      if (task === this.plan.tasks[0]) this.#strike(worker, child, index, usualMs.get(current.kind) ?? 20);
    };
    const answer = async (body: RequestBody): Promise<object> => {
      const results = resultsIn(body);
      const isResume = JSON.stringify(body.messages.at(-1)).includes(RESUME);
      if (isResume) worker.resumed = results;
      if (isResume || worker.ending) return { text: "resumed", sticky: true };
      worker.finished = results;
      if (results.size > current.index) await reach(results.size);
      const step = task.steps[results.size];
      const reply = step ? { thinking: "next", calls: [[step.tool, step.input, step.id]] } : { text: "done" };
      return { ...reply, ...step?.faults.shift(), sticky: true };
    };
    // Queued twice, so that one is left while the other is being answered.
    worker.api.replies.push(answer, answer);
    await reach(-1);
    worker.ending = await ended;
    return worker;
  }

  #strike(worker: Worker, child: ChildProcess, index: number, stepMs: number): void {
    const { fault, at, fraction, kills, clearsAt } = this.plan;
    if (index === clearsAt) rmSync(this.#ballast, { force: true });
    if (index === at && index >= 0) this.#fillDisk();
    if (index === at && kills) this.#killIn(child, fraction * stepMs);
    if (index === 1 && fault === "concurrent") {
      this.#others.push(this.#start(worker, ["--resume", worker.task.sessionId], [RESUME]).ended);
    }
  }

  #fillDisk(): void {
    if (this.plan.fault !== "disk") return;
    const { bavail, bsize } = statfsSync(this.root);
    attempt(() => writeFileSync(this.#ballast, Buffer.alloc(Math.max(0, bavail * bsize - this.plan.freeBytes))));
  }

  #killIn(child: ChildProcess, ms: number): void {
    setTimeout(() => (this.plan.fault === "editor" ? this.#hangUp(child) : this.#kill(child)), ms);
  }

  #kill(child: ChildProcess): void {
    if (child.kill("SIGKILL")) this.#killed.add(child);
  }

  /** All that an agent notices of a killed editor is that its pipes close. */
  #hangUp(child: ChildProcess): void {
    for (const stream of child.stdio) stream?.destroy();
    this.#killed.add(child);
  }

  #startAsEditor(worker: Worker): { child: ChildProcess; ended: Promise<Ending> } {
    const started = this.#start(worker, ["acp"]);
    const { stdin, stdout } = started.child;
    assert(stdin && stdout);
    const request = (method: string, params: object): boolean =>
      stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: method, method, params })}\n`);
    createInterface({ input: stdout }).on("line", (line) => {
      const { id, result } = JSON.parse(line);
      if (id === "initialize") request("session/new", { cwd: this.#place.cwd, mcpServers: [] });
      if (id !== "session/new") return;
      worker.task.sessionId = result.sessionId;
      request("session/prompt", { sessionId: result.sessionId, prompt: [{ type: "text", text: "go" }] });
    });
    request("initialize", { protocolVersion: 1 });
    return started;
  }

  #killDuringUndo(worker: Worker): Promise<Ending> {
    const { child, ended } = this.#start(worker, ["--resume", worker.task.sessionId], ["/rewind 0", "y"]);
    child.stdout?.on("data", (text) => `${text}`.includes("(y/n)") && this.#killIn(child, this.plan.fraction * 250));
    return ended;
  }

  /** Without `lines`, stdin stays open. */
  #start({ api }: Worker, args: string[], lines?: string[]): { child: ChildProcess; ended: Promise<Ending> } {
    const { cwd, home } = this.#place;
    const env = { ...childEnv(home, api.url), TMPDIR: join(this.root, "tmp") };
    const route =
      this.format === "messages" ? [] : ["--api", this.format, "--base-url", `${api.url}/v1`, "--model", "m"];
    const preload = this.saboteur ? ["--require", this.saboteur] : [];
    const argv = [...preload, builtCommand(), ...args, ...route, ...this.plan.flags];
    const child = spawn(process.execPath, argv, { cwd, env, timeout: PROCESS_DEADLINE_MS, killSignal: "SIGKILL" });
    let output = "";
    for (const stream of [child.stdout, child.stderr])
      stream.setEncoding("utf8").on("data", (text) => (output += text));
    child.stdin.on("error", () => {});
    if (lines) child.stdin.end(lines.map((line) => `${line}\n`).join(""));
    const ended = once(child, "close").then(([code]) => ({
      code,
      // An agent whose editor was killed must leave by itself, and cleanly.
      killed: code === (lines ? null : 0) && this.#killed.has(child),
      output,
    }));
    return { child, ended };
  }

  #log({ task }: Worker): string {
    const path = join(this.#place.home, ".minicoder/sessions", `${task.sessionId}.jsonl`);
    return attempt(() => readFileSync(path, "utf8")) ?? "";
  }

  /** The processes that still have this run's home in their environment. They are ended here. */
  async #survivors(): Promise<string[]> {
    const read = (pid: string, name: string): string =>
      attempt(() => readFileSync(`/proc/${pid}/${name}`, "utf8")) ?? "";
    const find = (): string[] =>
      readdirSync("/proc").filter((pid) => /^\d+$/.test(pid) && read(pid, "environ").includes(this.#place.home));
    const pids = await settled(find, (found) => found.length === 0);
    const commands = pids.map((pid) => read(pid, "cmdline").replaceAll("\0", " ").slice(0, 60));
    for (const pid of pids) attempt(() => process.kill(Number(pid), "SIGKILL"));
    return commands;
  }
}

/** The first good reading, or the last one. */
async function settled<T>(read: () => T, isGood: (value: T) => boolean): Promise<T> {
  for (const deadline = Date.now() + SETTLE_MS; ; await sleep(20)) {
    const value = read();
    if (isGood(value) || Date.now() > deadline) return value;
  }
}

/** It leaves out the sockets of the sandbox's network, which has one for each server that this machine runs just now. */
async function countDescriptors({ descriptors }: Worker, { pid }: ChildProcess): Promise<void> {
  function open(): number {
    const tables = ["tcp", "tcp6", "unix"].map((name) =>
      attempt(() => readFileSync(`/proc/${pid}/net/${name}`, "utf8")),
    );
    const hostWords = new Set(tables.join(" ").split(/\s+/));
    const names = attempt(() => readdirSync(`/proc/${pid}/fd`)) ?? [];
    const inodes = names.map(
      (name) => /^socket:\[(\d+)/.exec(attempt(() => readlinkSync(`/proc/${pid}/fd/${name}`)) ?? "")?.[1],
    );
    return inodes.filter((inode) => !inode || hostWords.has(inode)).length;
  }
  descriptors.push(await settled(open, (amount) => amount <= (descriptors[0] ?? Infinity)));
}

function resultsIn({ messages }: RequestBody): Results {
  const blocks = messages.flatMap(({ content }) => content).filter((block) => block.type === "tool_result");
  return new Map(
    blocks.map((block) => [block.tool_use_id, { text: JSON.stringify(block.content), isError: !!block.is_error }]),
  );
}

function filesIn(folder: string): Map<string, string> {
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
  const files = names.filter((name) => !name.startsWith(".git/") && statSync(join(folder, name)).isFile());
  return new Map(files.map((name) => [name, readFileSync(join(folder, name), "utf8")]));
}
