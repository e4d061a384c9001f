// The requests of one log, each with what came of it.

import { textOf } from "../../model/content.js";
import type { ModelRequest } from "../../model/types.js";
import { chainTo, isPrompt, statusOf } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { modelRequest } from "../../session/request.js";
import { type Total, totalSpend } from "../../session/spend.js";
import { type Call, callOf, hasFailed } from "./calls.js";

export interface Step {
  /** The index of its log: 0 for the main agent's. */
  log: number;
  /** From 1. */
  number: number;
  request: LogRecord<"request">;
  reply?: LogRecord<"reply">;
  failure?: LogRecord<"failure">;
  calls: Call[];
  /** The requests of the subagents that its calls started. */
  delegated: LogRecord<"spend">[];
  /** The last request before it that was answered, in the same conversation. A summary or a search has none. */
  previous?: Step;
  /** What the log says has happened since `previous` that may change a request's start. */
  upsets: string[];
  /** What the user asked, if this is the first request since. */
  prompt?: string;
  /** Why the cache served less than it could have. */
  miss?: string;
  /** It was undone, so the conversation no longer has it. */
  undone: boolean;
  /** Built on each call, since all of a long session's requests would not fit in memory. */
  sent(): ModelRequest;
}

export function stepsOf(records: LogRecord[], log: number): Step[] {
  const steps = new Map<number, Step>();
  const live = new Set(chainTo(records, Infinity));
  const { cwd } = statusOf(records);
  const upsets = new Set<string>();
  let answered: Step | undefined;
  let prompt: string | undefined;
  for (const record of records) {
    const upset = upsetOf(record);
    if (upset && answered) upsets.add(upset);
    if (isPrompt(record)) prompt = textOf(record.content.slice(0, 1)) || "(an image)";
    if (record.type === "request") {
      steps.set(record.id, {
        log,
        number: steps.size + 1,
        request: record,
        calls: [],
        delegated: [],
        previous: record.own ? undefined : answered,
        upsets: [...upsets],
        prompt,
        undone: !live.has(record),
        sent: () => modelRequest(record, chainTo(records, record.parent)),
      });
      prompt = undefined;
    }
    if (record.type === "spend") answered?.delegated.push(record);
    if (record.type === "result") {
      const call = answered?.calls.find(({ block }) => block.id === record.callId);
      if (call) call.result = record;
    }
    const step = "request" in record && steps.get(record.request);
    if (step && record.type === "failure") step.failure = record;
    if (step && record.type === "reply") {
      step.reply = record;
      step.calls = record.content.flatMap((block) => (block.type === "tool_use" ? [callOf(block, cwd)] : []));
      if (step.request.own) continue;
      answered = step;
      upsets.clear();
    }
  }
  return [...steps.values()];
}

function upsetOf(record: LogRecord): string | undefined {
  if (record.type === "prefix") return record.reason;
  if (record.type === "head") return "a turn was undone or redone";
  if (record.type === "compaction") return record.summary ? "the history was summarised" : "old output was cleared";
  return undefined;
}

/** Without its subagents'. */
export function ownSpend({ reply }: Step): Total {
  return totalSpend(reply ? [reply] : []);
}

/** The requests and the calls that failed. */
export function countFailures(steps: Step[]): number {
  return steps.reduce((sum, { failure, calls }) => sum + (failure ? 1 : calls.filter(hasFailed).length), 0);
}

export function addressOf({ log, number }: Step): string {
  return `#${log}/${number}`;
}
