// The whole session: the main agent, its subagents, and how their requests hang together.

import { lastOfType, ofType, statusOf } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { type Total, totalSpend } from "../../session/spend.js";
import type { Call } from "./calls.js";
import { allTokens } from "./dom.js";
import { ownSpend, type Step, stepsOf } from "./steps.js";

export interface Agent {
  log: number;
  name: string;
  records: LogRecord[];
  steps: Step[];
  /** The tokens and cost of this agent's own requests. */
  spend: Total;
}

export interface Agents {
  /** The main agent comes first. */
  all: Agent[];
  /** Every request. A subagent's follow the one that started it. */
  steps: Step[];
  /** The requests that used tokens, the costliest first. Without prices, tokens decide. */
  byCost: Step[];
  startedBy(call: Call): Agent | undefined;
}

export function agentsOf(logs: LogRecord[][]): Agents {
  const [mainRecords = [], ...others] = logs;
  const main = agentOf(mainRecords, 0, "Main agent");
  const labels = new Map(main.steps.flatMap(({ calls }) => calls.map(({ block, label }) => [block.id, label])));
  const byCall = new Map<string, Agent>();
  const subagents = others.map((records, index) => {
    const { type = "Subagent", callId = "" } = lastOfType(records, "header")?.subagent ?? {};
    const agent = agentOf(records, index + 1, `${type}: ${labels.get(callId) ?? statusOf(records).title}`);
    byCall.set(callId, agent);
    return agent;
  });
  const all = [main, ...subagents];
  const startedBy = ({ block }: Call): Agent | undefined => byCall.get(block.id);
  const inOrder = main.steps.flatMap((step) => [step, ...step.calls.flatMap((call) => startedBy(call)?.steps ?? [])]);
  // A damaged log may have lost the call that started a subagent.
  const steps = [...new Set([...inOrder, ...subagents.flatMap((agent) => agent.steps)])];
  const byCost = steps
    .map((step) => ({ step, spend: ownSpend(step) }))
    .filter(({ spend }) => allTokens(spend) > 0)
    .sort((a, b) => (b.spend.costUsd ?? 0) - (a.spend.costUsd ?? 0) || allTokens(b.spend) - allTokens(a.spend))
    .map(({ step }) => step);
  return { all, steps, byCost, startedBy };
}

function agentOf(records: LogRecord[], log: number, name: string): Agent {
  return { log, name, records, steps: stepsOf(records, log), spend: totalSpend(ofType(records, "reply")) };
}
