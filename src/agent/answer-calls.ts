// Answers all the calls of one reply, in order.
import type { InputBlock, Reply } from "../model/types.js";
import type { Tool, ToolCall, ToolResult } from "./tool.js";
import { findTool, type Outcome, runCall } from "./tool-call.js";
import { type Turn, TurnStop } from "./turn.js";

const WARN_AT_FAILURES = 3;
const STOP_AT_FAILURES = 6;

export function callsOf(reply: Reply): ToolCall[] {
  return reply.content.flatMap((block) =>
    block.type === "tool_use" ? [{ id: block.id, name: block.name, input: block.input }] : [],
  );
}

/** With a `refusal`, none of them runs. */
export async function answerCalls(turn: Turn, reply: Reply, refusal?: string): Promise<ToolResult[]> {
  const tools = await turn.conversation.tools();
  const outcomes: Outcome[] = [];
  for (const batch of batches(callsOf(reply), tools)) {
    const running = batch.map(async (call) => {
      const invalid = reply.invalidCalls?.[call.id];
      const outcome = await runCall(
        turn,
        tools,
        call,
        refusal ?? (invalid && `The input was not valid JSON: ${invalid}`),
      );
      record(turn, outcome);
      return outcome;
    });
    outcomes.push(...(await Promise.all(running)));
  }
  if (!refusal && !turn.signal.aborted) countFailures(turn, outcomes);
  return outcomes.map((outcome) => outcome.result);
}

/** Neighbouring calls of concurrent tools share a batch; every other call is alone in one. */
function batches(calls: ToolCall[], tools: Tool[]): ToolCall[][] {
  const overlaps = (call: ToolCall | undefined): boolean => Boolean(call && findTool(tools, call.name)?.concurrent);
  const all: ToolCall[][] = [];
  for (const call of calls) {
    const last = all.at(-1);
    if (last && overlaps(last[0]) && overlaps(call)) last.push(call);
    else all.push([call]);
  }
  return all;
}

function record({ conversation }: Turn, { call, label, result, keep }: Outcome): void {
  const isError = result.isError ?? false;
  const text: InputBlock = { type: "text", text: result.text.trim() ? result.text : "(no output)" };
  // The API takes no image in an error.
  const content = isError ? [text] : [text, ...(result.images ?? [])];
  const details = result.details && { ...result.details, response: undefined };
  conversation.session.append({ type: "result", callId: call.id, content, isError, label, details, keep });
}

function countFailures({ failures, context }: Turn, outcomes: Outcome[]): void {
  if (outcomes.some(({ result }) => !result.isError && result.details?.changed)) failures.clear();
  const failed = new Map(
    outcomes.flatMap(({ call, result }) =>
      result.isError ? [[JSON.stringify([call.name, call.input]), call.name]] : [],
    ),
  );
  if (failed.size === 0) failures.clear();
  for (const [key, name] of failed) {
    const times = (failures.get(key) ?? 0) + 1;
    failures.set(key, times);
    if (times === WARN_AT_FAILURES) {
      context.note(
        `The same ${name} call has now failed ${times} times. Do not repeat it: try another way, or tell the user.`,
      );
    }
    if (times >= STOP_AT_FAILURES) {
      throw new TurnStop(
        "error",
        `Stopped: the model repeated the same failing ${name} call ${times} times. Tell it what to try instead.`,
      );
    }
  }
}
