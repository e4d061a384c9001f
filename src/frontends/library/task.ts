// One task from start to end, and the connection test: what the library and the MCP server have in common.
import type { TurnResult } from "../../agent/events.js";
import type { Runtime } from "../../app/runtime.js";
import { messageOf, UserError } from "../../base/errors.js";
import { startDeadline } from "../../base/time.js";
import type { Host, RunOptions } from "../../config/options.js";
import { loadSettings } from "../../config/settings.js";
import { findPlaces } from "../../files/places.js";
import { checkConnection } from "../../model/client.js";
import { requireKey, resolveModel } from "../../model/models.js";
import { emptyTurn, startUnlessAborted } from "../print/turn.js";
import type { ConnectionResult, InvokeResult } from "./library.js";

export const TASK_DEFAULTS = {
  tools: ["Bash", "Read", "Write", "Edit", "Glob", "Grep"],
  maxTurns: 20,
  timeoutSeconds: 300,
};
const SUMMARY_CHARACTERS = 2000;

/** Resolves once no process of the run is left. */
export async function runTask(
  task: string,
  options: RunOptions,
  onEvent: Host["onEvent"],
  { timeoutSeconds = TASK_DEFAULTS.timeoutSeconds, signal }: { timeoutSeconds?: number; signal?: AbortSignal },
): Promise<InvokeResult> {
  const deadline = startDeadline(timeoutSeconds, signal);
  let runtime: Runtime | undefined;
  let turn: TurnResult;
  try {
    if (typeof task !== "string" || !task.trim()) throw new UserError("The task is empty. Say what to do, as text.");
    const maxTurns = options.maxTurns ?? TASK_DEFAULTS.maxTurns;
    runtime = await startUnlessAborted({ ...options, maxTurns }, { onEvent, headless: true }, deadline.signal);
    turn = await runtime.send(task, deadline.signal);
  } catch (error) {
    turn = emptyTurn({ stop: "error", error: messageOf(error) });
  }
  deadline.cancel();
  await runtime?.close();
  const session = runtime?.services.session;
  const result = { ...resultOf(turn), sessionId: session?.saved ? session.id : undefined };
  if (!deadline.expired || turn.stop === "done") return result;
  const advice =
    runtime && !runtime.services.session.status().unfinished ? "Another run may have held the folder." : "";
  return {
    ...result,
    status: "timeout",
    error: `Timed out after ${timeoutSeconds} s. ${advice && `${advice} `}Allow it more time.`,
  };
}

export function failedTask(error: string): InvokeResult {
  return resultOf(emptyTurn({ stop: "error", error }));
}

function resultOf({ stop, text, costUsd, steps, denials, error }: TurnResult): InvokeResult {
  const summary = text.slice(0, SUMMARY_CHARACTERS).replace(/[\ud800-\udbff]$/, "");
  return { status: stop === "done" ? "success" : "error", summary, text, costUsd, turnCount: steps, denials, error };
}

export async function probeModel(options: RunOptions): Promise<ConnectionResult> {
  let name = options.model ?? "";
  try {
    const { env = process.env, apiKey, baseUrl } = options;
    const untrusted = async (): Promise<boolean> => false;
    const settings = await loadSettings(options, findPlaces(options.cwd, env), untrusted, () => {});
    name ||= env.ANTHROPIC_MODEL || settings.model || "";
    const model = resolveModel({ name, named: settings.models, env, apiKey, baseUrl });
    name = model.id;
    requireKey(model);
    return await checkConnection(model, env, options.names);
  } catch (error) {
    return { ok: false, model: name, latencyMs: 0, error: messageOf(error) };
  }
}
