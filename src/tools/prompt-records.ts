// What is recorded about a prompt's attachments comes before the prompt in the log, so an undo leaves it there.
import type { Context } from "../agent/context.js";
import type { Services } from "../agent/services.js";
import { isPrompt } from "../session/chain.js";

const PREFIX = "prompt:";

/** A context whose records hold only as long as the next prompt does. */
export function forNextPrompt(context: Context): Context {
  return { ...context, record: (name, data) => context.record(PREFIX + name, data) };
}

/** `context.records`, with those of the prompts that still stand. */
export function standingRecords(name: string, context: Context, { session }: Services): unknown[] {
  if (context.subagent) return context.records(name);
  const standing: unknown[] = [];
  let waiting: unknown[] = [];
  for (const record of session.chain()) {
    if (record.type === "extension" && record.name === name) standing.push(record.data);
    if (record.type === "extension" && record.name === PREFIX + name) waiting.push(record.data);
    if (isPrompt(record)) standing.push(...waiting.splice(0));
    if (record.type === "head") waiting = [];
  }
  return [...standing, ...waiting];
}
