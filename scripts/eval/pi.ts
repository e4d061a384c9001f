// One attempt at a task by pi, to set its score beside minicoder's. pi has no sandbox: the model's commands run unconfined.
import { resolve } from "node:path";
import { execa } from "execa";
import * as z from "zod";
import { childEnv, type Place, writeTree } from "../command.js";
import type { Attempt } from "./run.js";
import type { Task } from "./tasks.js";

export interface PiOptions {
  /** The path of pi's command. */
  pi: string;
  model: string;
  baseUrl: string;
  contextWindow?: number;
  maxTokens?: number;
  maxTurns: number;
  timeout: number;
}

const TurnEnd = z.object({
  type: z.literal("turn_end"),
  message: z.object({
    errorMessage: z.string().optional(),
    usage: z.object({ input: z.number(), cacheRead: z.number(), cacheWrite: z.number(), output: z.number() }),
  }),
  toolResults: z.array(z.object({ isError: z.boolean() })),
});

export async function attemptWithPi(task: Task, { cwd, home }: Place, options: PiOptions): Promise<Attempt> {
  const { model, baseUrl, contextWindow, maxTokens, maxTurns, timeout } = options;
  const local = {
    baseUrl,
    api: "anthropic-messages",
    apiKey: "made-up",
    models: [{ id: model, contextWindow, maxTokens }],
  };
  writeTree(home, { ".pi/agent/models.json": JSON.stringify({ providers: { local } }) });
  const pi = execa(resolve(options.pi), ["--model", `local/${model}`, "--mode", "json", task.prompt], {
    cwd,
    env: { ...childEnv(home, ""), PI_OFFLINE: "1" },
    extendEnv: false,
    stdin: "ignore",
    timeout: timeout * 1000,
    reject: false,
  });

  const made: Attempt = { steps: 0, calls: 0, input: 0, output: 0, costUsd: 0, seconds: 0, neverBegan: false };
  for await (const line of pi) {
    const { data: turn } = TurnEnd.safeParse(JSON.parse(line));
    if (!turn || made.steps === maxTurns) continue;
    const { usage, errorMessage } = turn.message;
    made.steps++;
    made.calls += turn.toolResults.filter(({ isError }) => !isError).length;
    made.input += usage.input + usage.cacheRead + usage.cacheWrite;
    made.output += usage.output;
    made.stopped = errorMessage;
    // pi has no limit of its own.
    if (made.steps === maxTurns && turn.toolResults.length > 0) {
      made.stopped = `Reached the limit of ${maxTurns} turns.`;
      pi.kill();
    }
  }
  const { durationMs, timedOut, stderr, shortMessage } = await pi;
  return {
    ...made,
    seconds: durationMs / 1000,
    stopped: timedOut ? `Timed out after ${timeout} s.` : (made.stopped ?? (stderr || shortMessage)),
    neverBegan: made.input === 0 && !timedOut,
  };
}
