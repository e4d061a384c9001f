// Questions about a list of records.

import { oneLine } from "../base/text.js";
import { textOf } from "../model/content.js";
import type { HeldModel } from "../model/types.js";
import type { Entry, LogRecord, SessionStatus } from "./records.js";
import { totalSpend } from "./spend.js";

/** The records that lead to `head`, oldest first. Where a parent was lost, the record before it stands in. */
export function chainTo(records: readonly LogRecord[], head: number): LogRecord[] {
  const chain: LogRecord[] = [];
  let wanted = head;
  for (let index = records.length - 1; index >= 0; index--) {
    const record = records[index];
    if (!record || record.id > wanted) continue;
    chain.push(record);
    wanted = record.parent;
  }
  return chain.reverse();
}

export function ofType<Type extends Entry["type"]>(records: readonly LogRecord[], type: Type): LogRecord<Type>[] {
  return records.filter((record): record is LogRecord<Type> => record.type === type);
}

export function lastOfType<Type extends Entry["type"]>(
  records: readonly LogRecord[],
  type: Type,
): LogRecord<Type> | undefined {
  return records.findLast((record): record is LogRecord<Type> => record.type === type);
}

export function isPrompt(record: LogRecord): record is LogRecord<"user"> {
  return record.type === "user" && record.kind === "prompt";
}

/** A reply that is part of the conversation, unlike a summary or a search. */
export function isReply(record: LogRecord): record is LogRecord<"reply"> & { aside?: false } {
  return record.type === "reply" && !record.aside;
}

/** The model and endpoint that a session goes back to. */
export function heldModel(records: readonly LogRecord[]): HeldModel {
  const last = lastOfType(records, "status");
  return { name: last?.model, origin: last?.origin, endpoint: lastOfType(records, "prefix")?.endpoint };
}

export function statusOf(records: readonly LogRecord[]): SessionStatus {
  const last = lastOfType(records, "status");
  const prompts = chainTo(records, Infinity).filter(isPrompt);
  const first = prompts[0] ?? records.find(isPrompt);
  return {
    cwd: last?.cwd ?? lastOfType(records, "header")?.cwd ?? "",
    title: oneLine(textOf(first?.content.slice(0, 1) ?? []), 80),
    name: last?.name,
    model: last?.model,
    origin: last?.origin,
    turns: prompts.length,
    costUsd: totalSpend(records).costUsd,
    unfinished: last?.unfinished ?? false,
    untilPassed: last?.untilPassed,
  };
}

/** Names the record of a command that failed outside any call: a background job, or the check of --until. */
export const FAILED_RUN = "failed-run";

/** Starts the name of a record that belongs to the next prompt, so that undoing that prompt drops the record too. */
export const FOR_NEXT_PROMPT = "prompt:";

/** What extensions recorded under `name`, oldest first, without what belongs to a prompt that was undone. */
export function recordedData(chain: readonly LogRecord[], name: string): unknown[] {
  const inForce: unknown[] = [];
  let waiting: unknown[] = [];
  for (const record of chain) {
    if (record.type === "extension" && record.name === name) inForce.push(record.data);
    if (record.type === "extension" && record.name === FOR_NEXT_PROMPT + name) {
      waiting.push(record.data);
    }
    if (isPrompt(record)) inForce.push(...waiting.splice(0));
    if (record.type === "head") waiting = [];
  }
  return [...inForce, ...waiting];
}

/** The name of the parent's record of a file that a subagent changed, whose own calls are in another log. */
export const SUBAGENT_CHANGE = "changed by a subagent";

/** What the file tools changed, for this agent and for its subagents. */
export function changedPaths(chain: readonly LogRecord[]): Set<string> {
  const own = ofType(chain, "result").flatMap((result) => result.details?.changed ?? []);
  return new Set([...own, ...recordedData(chain, SUBAGENT_CHANGE).filter((path) => typeof path === "string")]);
}
