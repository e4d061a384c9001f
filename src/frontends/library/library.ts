// Checks what callers of the library pass, and turns it into run options.

import { resolve } from "node:path";
import * as z from "zod";
import { adoptExtension, callback, extensionSchema, toolList } from "../../agent/check-extension.js";
import { type AgentEvent, emptyResult, type TurnResult } from "../../agent/events.js";
import type { Tool } from "../../agent/tool.js";
import type { Host } from "../../agent/workspace.js";
import { openAgent } from "../../app/open-agent.js";
import { messageOf, UserError } from "../../base/errors.js";
import { FLAG_NAMES, type OptionNames } from "../../base/option-names.js";
import type { RunOptions } from "../../config/options.js";
import { describeIssues } from "../../files/config-file.js";
import { APIS } from "../../model/types.js";
import { parseMode } from "../../policy/modes.js";
import { ruleTool, splitRules } from "../../policy/rules.js";
import { failedTask, probeModel, runTask, TASK_DEFAULTS } from "./task.js";
import type { Agent, AgentOptions, ConnectionOptions, ConnectionResult, InvokeOptions, InvokeResult } from "./types.js";

const name = z.string().min(1);
const connection = z.object({
  cwd: name,
  model: name,
  apiKey: z.string(),
  provider: name,
  api: z.enum(APIS),
  baseUrl: name,
  env: z.object({}).catchall(z.string().optional()),
});
const common = connection.extend({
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
const invokeSchema = common.extend({ timeoutSeconds: z.number().positive(), signal: z.instanceof(AbortSignal) });
const agentSchema = common.extend({
  tools: toolList,
  extensions: z.array(extensionSchema),
  approve: callback,
});

const OPTION_NAMES: OptionNames = {
  ...(Object.fromEntries(Object.keys(FLAG_NAMES).map((option) => [option, `\`${option}\``])) as OptionNames),
  network: '`network: "open"`',
  sandbox: "`sandbox: false`",
  trust: "`trust: true`",
};

/** A misspelt option is an error: it could be the one that was meant to limit the run. */
function check(schema: z.ZodObject, options: unknown): void {
  const { error } = schema.partial().strict().safeParse(options);
  if (error) throw new UserError(`Invalid options: ${describeIssues(error)}.`);
}

function connectionOptions({ cwd = ".", model, provider, api, apiKey, baseUrl, env }: ConnectionOptions): RunOptions {
  return { cwd: resolve(cwd), model, provider, api, apiKey, baseUrl, env, names: OPTION_NAMES };
}

/** The options have been checked, so those with the name and type of a run option pass through. */
function runOptions(options: InvokeOptions): RunOptions {
  const { allowedTools, addDirs = [] } = options;
  const permissionMode = parseMode(options.permissionMode ?? "auto");
  const rules = allowedTools === undefined ? undefined : [allowedTools].flat().flatMap(splitRules);
  return {
    ...options,
    ...connectionOptions(options),
    permissionMode,
    tools: rules?.map((rule) => ruleTool(rule).replace(/__\*$/, "")) ?? TASK_DEFAULTS.tools,
    onlyNamedTools: true,
    // In auto mode a rule for all of Bash would add one thing only: commands where no sandbox works.
    allowedTools: rules?.filter((rule) => permissionMode !== "auto" || !/^bash$/i.test(rule)),
    addDirs: addDirs.map((dir) => resolve(dir)),
  };
}

function listenerOf(options: InvokeOptions): Host["onEvent"] {
  // The async function turns a throw and a rejection alike into one that is dropped.
  const deliver = async (event: AgentEvent): Promise<void> => options.onEvent?.(event);
  return (event) => void deliver(event).catch(() => {});
}

export async function invoke(task: string, options: InvokeOptions): Promise<InvokeResult> {
  try {
    check(invokeSchema, options);
    const { timeoutSeconds, signal } = options;
    return await runTask(task, runOptions(options), listenerOf(options), { timeoutSeconds, signal });
  } catch (error) {
    return failedTask(messageOf(error));
  }
}

export async function createAgent(options: AgentOptions): Promise<Agent> {
  check(agentSchema, options);
  const { approve, extensions = [] } = options;
  const tools: Tool[] = [...(options.tools ?? [])];
  const agent = await openAgent(runOptions(options), {
    attended: false,
    locksFolder: true,
    onEvent: listenerOf(options),
    approve: approve && (async (request, signal) => approve(request, signal)),
    extensions: ({ workspace }) => [
      adoptExtension({ name: "host", tools }, workspace.warn),
      ...extensions.map((each) => adoptExtension(each, workspace.warn)),
    ],
  });
  let closed: Promise<void> | undefined;
  return {
    sessionId: agent.session.id,
    async send(prompt: string, { signal }: { signal?: AbortSignal } = {}): Promise<TurnResult> {
      if (closed) return emptyResult({ stop: "error", error: "The agent is closed. Create another, with `resume`." });
      if (typeof prompt !== "string" || !prompt.trim())
        return emptyResult({ stop: "error", error: "The prompt is empty." });
      if (signal !== undefined && !(signal instanceof AbortSignal))
        return emptyResult({ stop: "error", error: "`signal` must be an AbortSignal." });
      return agent.send(prompt, signal);
    },
    close(): Promise<void> {
      closed ??= agent.close();
      return closed;
    },
  };
}

export async function testConnection(options: ConnectionOptions): Promise<ConnectionResult> {
  try {
    // It takes the options of `invoke` too, so that one object serves both.
    check(invokeSchema, options);
    return await probeModel(connectionOptions(options));
  } catch (error) {
    return { ok: false, model: "", latencyMs: 0, error: messageOf(error) };
  }
}
