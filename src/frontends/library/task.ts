// One task from start to end, and the connection test: what the library and the MCP server have in common.

import type { Agent } from "../../agent/agent.js";
import { emptyResult, type TurnResult } from "../../agent/events.js";
import type { Host } from "../../agent/workspace.js";
import { openAgent } from "../../app/open-agent.js";
import { resolveConfig } from "../../app/resolve-config.js";
import { messageOf, UserError } from "../../base/errors.js";
import { startDeadline } from "../../base/time.js";
import type { RunOptions } from "../../config/options.js";
import { checkConnection } from "../../model/client/client.js";
import { prepareModel } from "../../model/prepare.js";
import type { ConnectionResult, InvokeResult } from "./types.js";

export const TASK_DEFAULTS = {
  tools: ["Bash", "Read", "Write", "Edit", "Glob", "Grep"],
  maxTurns: 20,
  timeoutSeconds: 300,
};
const SUMMARY_CHARACTERS = 2000;

/** Runs one task with a new agent. It resolves only once all of the agent's processes have ended. */
export async function runTask(
  task: string,
  options: RunOptions,
  onEvent: Host["onEvent"],
  { timeoutSeconds = TASK_DEFAULTS.timeoutSeconds, signal }: { timeoutSeconds?: number; signal?: AbortSignal },
): Promise<InvokeResult> {
  const deadline = startDeadline(timeoutSeconds, signal);
  let agent: Agent | undefined;
  let turn: TurnResult;
  try {
    if (typeof task !== "string" || !task.trim()) throw new UserError("The task is empty. Say what to do, as text.");
    const maxTurns = options.maxTurns ?? TASK_DEFAULTS.maxTurns;
    agent = await openAgent({ ...options, maxTurns }, { onEvent, attended: false, locksFolder: true }, deadline.signal);
    turn = await agent.send(task, deadline.signal);
  } catch (error) {
    turn = emptyResult({ stop: "error", error: messageOf(error) });
  }
  deadline.cancel();
  await agent?.close();
  const session = agent?.session;
  const result = { ...resultOf(turn), sessionId: session?.saved ? session.id : undefined };
  if (!deadline.expired || turn.stop === "done") return result;
  const advice = agent && !agent.session.status().unfinished ? "Another run may have held the folder." : "";
  return {
    ...result,
    status: "timeout",
    error: `Timed out after ${timeoutSeconds} s. ${advice && `${advice} `}Allow it more time.`,
  };
}

export function failedTask(error: string): InvokeResult {
  return resultOf(emptyResult({ stop: "error", error }));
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
