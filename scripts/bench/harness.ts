// What every part of the benchmark needs: timed runs against the fake API, and a way to report.
import { type StdioOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { RequestBody } from "../../src/model/types.js";
import { type Arrival, type FakeApi, startFakeApi } from "../../test/support/fake-api.js";
import { builtCommand, childEnv, type Place } from "../command.js";

const RUN_DEADLINE_MS = 15 * 60_000;

export interface Figure {
  name: string;
  value: string;
  target?: string;
  met?: boolean;
}

export interface Bench {
  /** Repetitions of each timed run. */
  runs: number;
  /** Removed at the end. */
  temp: string;
  report(figure: Figure): void;
}

/** minicoder or a peer: how to start it for one task, and how to call its tools. */
export interface Agent {
  name: string;
  /** A peer sends fields that the strict fake API does not know. */
  strict: boolean;
  launch(place: Place, url: string): { argv: string[]; env?: Record<string, string> };
  read(path: string): [string, object];
  write(path: string, content: string): [string, object];
  bash(command: string): [string, object];
}

export const CLAUDE_TOOLS: Pick<Agent, "read" | "write" | "bash"> = {
  read: (file_path) => ["Read", { file_path }],
  write: (file_path, content) => ["Write", { file_path, content }],
  bash: (command) => ["Bash", { command }],
};

export function minicoder(...flags: string[]): Agent {
  const argv = [process.execPath, builtCommand(), "-p", "go", ...flags];
  return { name: "minicoder", strict: true, launch: () => ({ argv }), ...CLAUDE_TOOLS };
}

export function procText(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "utf8");
  } catch {
    return "";
  }
}

export const megabytesIn = (text: string, field: string): number =>
  Number(new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(text)?.[1] ?? 0) / 1024;

export interface Run {
  startedAt: number;
  ms: number;
  /** The peak resident memory, if it was watched. Watching costs time, so timed runs leave it off. */
  megabytes: number;
  stdout: string;
}

export interface RunOptions {
  env?: Record<string, string>;
  /** Typed on stdin. */
  input?: string;
  watchMemory?: boolean;
  /** Called with each look at the memory. */
  onSample?(pid: number): void;
}

/** Runs a program to its end, and throws unless it succeeds. */
export async function runProgram([program, ...args]: string[], place: Place, options: RunOptions = {}): Promise<Run> {
  const env = { ...childEnv(place.home, ""), TMPDIR: dirname(place.home), ...options.env };
  const run = { startedAt: performance.now(), ms: 0, megabytes: 0, stdout: "" };
  const stdio: StdioOptions = [options.input ? "pipe" : "ignore", "pipe", "pipe"];
  const child = spawn(program, args, { cwd: place.cwd, env, stdio, timeout: RUN_DEADLINE_MS });
  child.stdin?.end(options.input);
  let stderr = "";
  child.stdout?.on("data", (text) => (run.stdout += text));
  child.stderr?.on("data", (text) => (stderr = (stderr + text).slice(-2000)));
  child.on("exit", () => (run.ms = performance.now() - run.startedAt));
  function sample(): void {
    run.megabytes = Math.max(run.megabytes, megabytesIn(procText(`${child.pid}/status`), "VmHWM"));
    options.onSample?.(Number(child.pid));
  }
  const watcher = options.watchMemory ? setInterval(sample, options.onSample ? 20 : 1) : undefined;
  const [status] = await once(child, "close").finally(() => clearInterval(watcher));
  if (status !== 0)
    throw new Error(`${program} ${args.join(" ")} failed (${status}):\n${stderr}${run.stdout.slice(-500)}`);
  if (options.watchMemory && !run.megabytes) throw new Error("Measuring memory needs Linux's /proc.");
  return run;
}

export interface Task extends Run {
  firstRequest: { bytes: number; afterMs: number };
  /** For each scripted reply: the time from its first byte to the next request, and the results in that request. */
  steps: { ms: number; results: { text: string; isError: boolean }[] }[];
}

export const startApi = ({ strict }: Agent): Promise<FakeApi> => startFakeApi([], { strict, retain: false });

/** One headless run in which the model gives `replies` and then says "done". Pass `api` to keep one across runs. */
export async function runTask(
  agent: Agent,
  place: Place,
  replies: object[] = [],
  options: RunOptions & { api?: FakeApi; modelMs?: number; callsMayFail?: boolean } = {},
): Promise<Task> {
  const api = options.api ?? (await startApi(agent));
  const steps: Task["steps"] = [];
  let first: { bytes: number; receivedAt: number } | undefined;
  let sentAt = 0;
  function answer(body: RequestBody, { bytes, receivedAt, response }: Arrival): object {
    // A peer's side requests, such as for a title, offer no tools.
    if (!body.tools?.length) return { text: "done", sticky: true };
    if (first) steps.push({ ms: receivedAt - sentAt, results: api.results(body) });
    first ??= { bytes, receivedAt };
    const { write } = response;
    response.write = (text: string): boolean => {
      response.write = write;
      sentAt = performance.now();
      return response.write(text);
    };
    return { ...(replies[steps.length] ?? { text: "done" }), sticky: true };
  }
  async function slowAnswer(body: RequestBody, arrival: Arrival): Promise<object> {
    await sleep(options.modelMs);
    return answer(body, arrival);
  }
  api.replies.splice(0, Infinity, options.modelMs ? slowAnswer : answer);
  try {
    const { argv, env } = agent.launch(place, api.url);
    const run = await runProgram(argv, place, {
      ...options,
      env: { ANTHROPIC_BASE_URL: api.url, ...env, ...options.env },
    });
    const failed = steps.flatMap(({ results }) => results).find(({ isError }) => isError);
    if (failed && !options.callsMayFail) throw new Error(`A call failed in ${agent.name}: ${failed.text}`);
    if (!first || steps.length !== replies.length || !run.stdout.includes("done")) {
      throw new Error(`${agent.name} stopped after ${steps.length} of ${replies.length} steps: ${run.stdout}`);
    }
    return { ...run, steps, firstRequest: { bytes: first.bytes, afterMs: first.receivedAt - run.startedAt } };
  } finally {
    if (!options.api) await api.close();
  }
}

/** Runs the contenders in turn, so that a change in the machine's load falls on all alike. A first round warms up. */
export async function inTurn<T>(runs: number, contenders: (() => Promise<T>)[]): Promise<T[][]> {
  const samples: T[][] = contenders.map(() => []);
  for (let round = 0; round <= runs; round++) {
    for (const [index, contender] of contenders.entries()) {
      const sample = await contender();
      if (round > 0) samples[index].push(sample);
    }
  }
  return samples;
}

export function timeOfNode(place: Place): () => Promise<number> {
  return async () => (await runProgram([process.execPath, "-e", "0"], place)).ms;
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export function amount(value: number): string {
  return value.toLocaleString("en", { maximumFractionDigits: Math.abs(value) < 100 ? 1 : 0 });
}

/** The median, with the lowest and highest value if they differ. */
export function spread(values: number[], unit: string): string {
  const [low, high] = [Math.min(...values), Math.max(...values)].map(amount);
  return `${amount(median(values))} ${unit}${low === high ? "" : ` (${low}-${high})`}`;
}

/** A figure that is the ratio of two medians. */
export function ratioFigure(name: string, ms: number[], baseMs: number[], base: string, limit?: number): Figure {
  const ratio = median(ms) / median(baseMs);
  const value = `${spread(ms, "ms")}, ${ratio.toFixed(2)}x ${base} (${amount(median(baseMs))} ms)`;
  return limit === undefined ? { name, value } : { name, value, target: `at most ${limit}x`, met: ratio <= limit };
}
