// What the library's functions do. The MCP server runs its tasks and its connection test through this too.

import { resolve } from "node:path";
import * as z from "zod";
import { adoptExtension, callback, extensionSchema, toolList } from "../../agent/check-extension.js";
import { type AgentEvent, emptyResult, type TurnResult } from "../../agent/events.js";
import { type FrontEnd, openAgent } from "../../app/open-agent.js";
import { resolveConfig } from "../../app/resolve-config.js";
import { messageOf, UserError } from "../../base/errors.js";
import { FLAG_NAMES, type OptionNames } from "../../base/option-names.js";
import { startDeadline } from "../../base/time.js";
import type { RunOptions } from "../../config/options.js";
import { describeIssues } from "../../files/config-file.js";
import { checkConnection } from "../../model/client/client.js";
import { prepareModel } from "../../model/prepare.js";
import { APIS } from "../../model/types.js";
import { parseMode } from "../../policy/modes.js";
import { ruleTool, splitRules } from "../../policy/rules.js";
import type { Agent, AgentOptions, ConnectionOptions, ConnectionResult, InvokeOptions, InvokeResult } from "./types.js";

export const TASK_DEFAULTS = {
  tools: ["Bash", "Read", "Write", "Edit", "Glob", "Grep"],
  maxTurns: 20,
  timeoutSeconds: 300,
};
const SUMMARY_CHARACTERS = 2000;

// The schemas check the options of callers that have no types.
const name = z.string().min(1);
const commonOptions = z.strictObject({
  cwd: name,
  model: name,
  apiKey: z.string(),
  provider: name,
  api: z.enum(APIS),
  baseUrl: name,
  env: z.object({}).catchall(z.string().optional()),
  until: z.string().trim().min(1),
  maxTurns: z.int().positive(),
  maxBudgetUsd: z.number().positive(),
  contextWindow: z.int().min(1000),
  idleTimeoutSeconds: z.number().positive(),
  permissionMode: z.string(),
  allowedTools: z.union([z.string(), z.array(z.string())], "expected a list or a comma-separated string"),
  systemPrompt: z.string(),
  resume: name,
  forkSession: z.boolean(),
  addDirs: z.array(name),
  trust: z.boolean(),
  checkpoints: z.boolean(),
  sandbox: z.boolean(),
  network: z.union([z.enum(["ask", "open"]), z.literal(false)], 'expected "ask", "open" or false'),
  onEvent: callback,
});
const invokeOptions = commonOptions.extend({
  timeoutSeconds: z.number().positive(),
  signal: z.instanceof(AbortSignal),
});
const agentOptions = commonOptions.extend({
  tools: toolList,
  extensions: z.array(extensionSchema),
  approve: callback,
});

const QUOTED_NAMES = Object.keys(FLAG_NAMES).map((option) => [option, `\`${option}\``]);
const OPTION_NAMES: OptionNames = {
  ...(Object.fromEntries(QUOTED_NAMES) as OptionNames),
  network: '`network: "open"`',
  sandbox: "`sandbox: false`",
  trust: "`trust: true`",
};

export async function invoke(task: string, options: InvokeOptions): Promise<InvokeResult> {
  try {
    return await runTask(task, toRunOptions(invokeOptions, options), options);
  } catch (error) {
    return failedTask(error);
  }
}

export async function createAgent(options: AgentOptions): Promise<Agent> {
  const runOptions = toRunOptions(agentOptions, options);
  const { approve, tools = [], extensions = [] } = options;
  const all = [{ name: "host", tools: [...tools] }, ...extensions];
  const agent = await openAgent(runOptions, {
    ...unattendedHost(options),
    approve: approve && (async (request, signal) => approve(request, signal)),
    extensions: ({ workspace }) => all.map((extension) => adoptExtension(extension, workspace.warn)),
  });

  let isClosed = false;
  return {
    sessionId: agent.session.id,
    async send(prompt: string, { signal }: { signal?: AbortSignal } = {}): Promise<TurnResult> {
      if (isClosed) return failedTurn("The agent is closed. Create another, with `resume`.");
      if (typeof prompt !== "string" || !prompt.trim()) return failedTurn("The prompt is empty.");
      if (signal === undefined || signal instanceof AbortSignal) return agent.send(prompt, signal);
      return failedTurn("`signal` must be an AbortSignal.");
    },
    close(): Promise<void> {
      isClosed = true;
      return agent.close();
    },
  };
}

export async function testConnection(options: ConnectionOptions): Promise<ConnectionResult> {
  try {
    // It takes the options of `invoke` too, so that one object serves both.
    return await probeModel(toRunOptions(invokeOptions, options));
  } catch (error) {
    return { ok: false, model: "", latencyMs: 0, error: messageOf(error) };
  }
}

/** Options with the name and type of a run option pass through. A misspelt one is an error: it could be a limit. */
function toRunOptions(schema: z.ZodObject, options: InvokeOptions): RunOptions {
  const { error } = schema.partial().safeParse(options);
  if (error) throw new UserError(`Invalid options: ${describeIssues(error)}.`);
  const { cwd = ".", allowedTools, addDirs = [] } = options;
  const permissionMode = parseMode(options.permissionMode ?? "auto");
  const rules = allowedTools === undefined ? undefined : [allowedTools].flat().flatMap(splitRules);
  return {
    ...options,
    cwd: resolve(cwd),
    names: OPTION_NAMES,
    permissionMode,
    tools: rules?.map((rule) => ruleTool(rule).replace(/__\*$/, "")) ?? TASK_DEFAULTS.tools,
    onlyNamedTools: true,
    // In auto mode a rule for all of Bash would add one thing only: commands where no sandbox works.
    allowedTools: rules?.filter((rule) => permissionMode !== "auto" || !/^bash$/i.test(rule)),
    addDirs: addDirs.map((dir) => resolve(dir)),
  };
}

function unattendedHost(options: InvokeOptions): FrontEnd {
  // The async function turns a throw and a rejection alike into one that is dropped.
  const deliver = async (event: AgentEvent): Promise<void> => options.onEvent?.(event);
  return { attended: false, locksFolder: true, onEvent: (event) => void deliver(event).catch(() => {}) };
}

/** Runs one task with a new agent. It resolves only once all of the agent's processes have ended. */
export async function runTask(
  task: string,
  options: RunOptions,
  caller: Pick<InvokeOptions, "onEvent" | "timeoutSeconds" | "signal">,
): Promise<InvokeResult> {
  if (typeof task !== "string" || !task.trim()) return failedTask("The task is empty. Say what to do, as text.");
  const { timeoutSeconds = TASK_DEFAULTS.timeoutSeconds } = caller;
  const maxTurns = options.maxTurns ?? TASK_DEFAULTS.maxTurns;
  const deadline = startDeadline(timeoutSeconds, caller.signal);

  let result: InvokeResult;
  try {
    const agent = await openAgent({ ...options, maxTurns }, unattendedHost(caller), deadline.signal);
    const turn = await agent.send(task, deadline.signal);
    deadline.cancel();
    await agent.close();
    result = { ...resultOf(turn), sessionId: agent.session.saved ? agent.session.id : undefined };
  } catch (error) {
    deadline.cancel();
    result = failedTask(error);
  }
  if (!deadline.expired || result.status === "success") return result;
  return {
    ...result,
    status: "timeout",
    error: `Timed out after ${timeoutSeconds} s, counting any wait for the folder. Allow it more time.`,
  };
}

export function failedTask(cause: unknown): InvokeResult {
  return resultOf(failedTurn(messageOf(cause)));
}

function failedTurn(error: string): TurnResult {
  return emptyResult({ stop: "error", error });
}

function resultOf({ stop, text, costUsd, steps, denials, error, changedFiles, until }: TurnResult): InvokeResult {
  const summary = text.slice(0, SUMMARY_CHARACTERS).replace(/[\ud800-\udbff]$/, "");
  const status = stop === "done" ? "success" : "error";
  return { status, summary, text, costUsd, turnCount: steps, denials, changedFiles, until, error };
}

export async function probeModel(options: RunOptions): Promise<ConnectionResult> {
  let name = options.model ?? "";
  try {
    const config = await resolveConfig(options, { warn() {} });
    const model = config.agent.chooseModel();
    if (!model.nameAssumed) name = model.id;
    await prepareModel(model, config.agent.chooseModel, config);
    return config.secrets.hide(await checkConnection(model, config.env, options.names));
  } catch (error) {
    return { ok: false, model: name, latencyMs: 0, error: messageOf(error) };
  }
}
