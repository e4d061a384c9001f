// One attempt at a task, in a project and home of its own, and the verdict on it.
import { randomUUID } from "node:crypto";
import { execa } from "execa";
import * as z from "zod";
import { oneLine } from "../../src/base/text.js";
import { startFakeApi } from "../../test/support/fake-api.js";
import { builtCommand, childEnv, type Place, writeTree } from "../command.js";
import type { Call, Task } from "./tasks.js";

const HELPERS = `import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { pathToFileURL } from "node:url";
const read = (path) => fs.readFileSync(path, "utf8");
const load = (path) => import(new URL(path, pathToFileURL("./")));
const node = (args, input = "") =>
  execFileSync(process.execPath, args, { input, encoding: "utf8", stdio: "pipe", timeout: 20_000 });
`;

const tokens = z.number().default(0);
const Result = z.object({
  is_error: z.boolean(),
  result: z.string().optional(),
  errors: z.array(z.string()).optional(),
  terminal_reason: z.string().optional(),
  num_turns: z.number(),
  duration_ms: z.number(),
  total_cost_usd: z.number(),
  usage: z.object({
    input_tokens: tokens,
    cache_read_input_tokens: tokens,
    cache_creation_input_tokens: tokens,
    output_tokens: tokens,
  }),
});
type Result = z.infer<typeof Result>;
const GoodResult = z.object({
  message: z.object({ content: z.tuple([z.object({ type: z.literal("tool_result"), is_error: z.literal(false) })]) }),
});

/** The model under test. */
export interface Subject {
  flags: string[];
  env: NodeJS.ProcessEnv;
  settings: object;
}

export interface Attempt {
  steps: number;
  /** The calls that ran without an error. */
  calls: number;
  input: number;
  output: number;
  /** 0 when the price is unknown. */
  costUsd: number;
  seconds: number;
  /** Why the agent stopped, unless the model finished. */
  stopped?: string;
  /** The endpoint failed before the first reply, so the attempt says nothing about the model. */
  neverBegan: boolean;
}

async function minicoder(
  { cwd, home }: Place,
  prompt: string,
  { flags, env }: Omit<Subject, "settings">,
): Promise<Result & { calls: number }> {
  // The stream shows each call. It also changes the default mode, so the usual one is named.
  const headless = ["--output-format", "stream-json", "--permission-mode", "auto", "--no-checkpoints"];
  const args = [builtCommand(), "-p", prompt, ...headless, ...flags];
  const { stdout, stderr } = await execa(process.execPath, args, {
    cwd,
    env: { ...childEnv(home, ""), ANTHROPIC_API_KEY: "", ...env },
    extendEnv: false,
    stdin: "ignore",
    lines: true,
    reject: false,
  });
  const messages = stdout.map((line): unknown => JSON.parse(line));
  const result = Result.safeParse(messages.at(-1));
  if (!result.success) throw new Error(`minicoder gave no result: ${stderr.join("\n")}`);
  return { ...result.data, calls: messages.filter((message) => GoodResult.safeParse(message).success).length };
}

export async function attempt(task: Task, place: Place, subject: Subject, memory: boolean): Promise<Attempt> {
  writeTree(place.home, { ".minicoder/settings.json": JSON.stringify({ ...subject.settings, memory }) });
  if (memory) await minicoder(place, `/remember ${task.memory}`, subject);
  const { usage, ...result } = await minicoder(place, task.prompt, subject);
  return {
    steps: result.num_turns,
    calls: result.calls,
    input: usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
    output: usage.output_tokens,
    costUsd: result.total_cost_usd,
    seconds: result.duration_ms / 1000,
    stopped: result.is_error ? (result.errors?.[0] ?? result.result) : undefined,
    neverBegan: result.is_error && result.num_turns === 0 && !result.terminal_reason?.startsWith("aborted"),
  };
}

/** Runs calls with minicoder's own tools, and returns the text of their results. */
export async function runCalls(place: Place, calls: Call[], flags: string[]): Promise<string[]> {
  const api = await startFakeApi([{ calls }]);
  try {
    const { errors, result } = await minicoder(place, "go", { flags, env: { ANTHROPIC_BASE_URL: api.url } });
    if (api.requests.length < 2) throw new Error(errors?.[0] ?? result);
    return api.results().map(({ text }) => text);
  } finally {
    await api.close();
  }
}

/** What is wrong with the work, if anything. A check runs the model's code, so it runs in minicoder's sandbox. */
export async function judge(task: Task, place: Place, flags: string[]): Promise<string | undefined> {
  // An exit status would not do: the code under test could call process.exit(0).
  const passed = randomUUID();
  const source = `${HELPERS}${task.check}\nconsole.log("${passed}");\nprocess.exit();`;
  const command = `node --input-type=module <<'END'\n${source}\nEND`;
  const [output = ""] = await runCalls(place, [["Bash", { command }]], flags);
  if (output.split("\n").includes(passed)) return undefined;
  return oneLine(/^\w*Error\b.*/m.exec(output)?.[0] ?? output, 200);
}
