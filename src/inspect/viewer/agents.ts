// The session that the page holds: the main agent, its subagents, and how their requests hang together.

import { lastOfType, statusOf } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import type { PageData } from "../data.js";
import type { Call } from "./calls.js";
import { allTokens } from "./dom.js";
import { type Step, stepsOf } from "./steps.js";

export interface Agent {
  log: number;
  name: string;
  steps: Step[];
  /** Its tool calls, by id. */
  calls: Map<string, Call>;
  /** The main agent's call that started it. */
  startedBy?: Call;
}

export const page: PageData = JSON.parse(document.getElementById("data")?.textContent ?? "");
const [mainRecords = [], ...otherLogs] = page.logs;
const main = agentOf(mainRecords, 0);
for (const [callId, paths] of Object.entries(page.changedFiles)) main.calls.get(callId)?.changed.push(...paths);

/** The main agent comes first. */
export const agents = [main, ...otherLogs.map((records, index) => agentOf(records, index + 1, main))];

const inOrder = main.steps.flatMap((step) => [step, ...subagentSteps(step)]);
/** Every request. A subagent's follow the one that started it, or come last if a damaged log has lost that call. */
export const allSteps = [...new Set([...inOrder, ...agents.flatMap(({ steps }) => steps)])];

/** The requests that used tokens, the costliest first. Without prices, tokens decide. */
export const stepsByCost = allSteps
  .filter(({ spend }) => allTokens(spend) > 0)
  .sort(({ spend: a }, { spend: b }) => (b.costUsd ?? 0) - (a.costUsd ?? 0) || allTokens(b) - allTokens(a));

export function subagentOf(call: Call): Agent | undefined {
  return agents.find(({ startedBy }) => startedBy === call);
}

export function subagentSteps({ calls }: Step): Step[] {
  return calls.flatMap((call) => subagentOf(call)?.steps ?? []);
}

function agentOf(records: LogRecord[], log: number, parent?: Agent): Agent {
  const steps = stepsOf(records, log);
  const calls = new Map(steps.flatMap((step) => step.calls).map((call) => [call.block.id, call]));
  const { type = "Subagent", callId = "" } = lastOfType(records, "header")?.subagent ?? {};
  const startedBy = parent?.calls.get(callId);
  const name = parent ? `${type}: ${startedBy?.label ?? statusOf(records).title}` : "Main agent";
  return { log, name, steps, calls, startedBy };
}
