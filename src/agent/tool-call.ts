// The one path of every call: find, validate, before-tool callbacks, permit, run, after-tool callbacks, cap.

import { messageOf, ToolError } from "../base/errors.js";
import { cutMiddle } from "../base/text.js";
import { describeIssues } from "../files/config-file.js";
import type { JsonObject } from "../model/types.js";
import { sameTool } from "../policy/rules.js";
import { fire, withGrace } from "./callbacks.js";
import type { ToolContext } from "./context.js";
import type { CheckedCall, ToolDecision } from "./extension.js";
import { hideKeys, refuseMarkers, withoutKeys } from "./hidden-keys.js";
import { type Attempt, permit } from "./permit.js";
import type { Tool, ToolCall, ToolResult } from "./tool.js";
import type { Turn } from "./turn.js";

const DEFAULT_MAX_CHARACTERS = 10_000;
/** A tool that cuts its own output to the cap needs a little more, to say so. */
const REMARK_CHARACTERS = 1500;
const STRICTNESS = [undefined, "allow", "ask", "deny"];

export interface Outcome {
  call: ToolCall;
  label: string;
  result: ToolResult;
  keep?: boolean;
}

export function findTool(tools: Tool[], name: string): Tool | undefined {
  return tools.find((tool) => tool.name === name) ?? tools.find((tool) => sameTool(tool.name, name));
}

/** Always gives a result, whatever goes wrong. With a `refusal`, that is the result and nothing runs. */
export async function runCall(turn: Turn, tools: Tool[], call: ToolCall, refusal?: string): Promise<Outcome> {
  const { emit, model, keys } = turn.conversation;
  const tool = findTool(tools, call.name);
  const label = labelOf(tool, call.input);
  // Half as many characters as the window has tokens is about a seventh of it.
  const maxCharacters = Math.min(tool?.maxCharacters ?? DEFAULT_MAX_CHARACTERS, Math.floor(model.contextWindow / 2));
  emit({ type: "tool_started", call, label });
  let result: ToolResult;
  try {
    turn.signal.throwIfAborted();
    if (refusal) throw new ToolError(refusal);
    if (!tool)
      throw new ToolError(
        `There is no tool named ${call.name}. The tools are: ${tools.map((t) => t.name).join(", ")}.`,
      );
    result = await runPermitted(turn, await admit(turn, tool, { ...call, name: tool.name }, maxCharacters));
  } catch (error) {
    const stopped = turn.signal.aborted && !(error instanceof ToolError);
    result = stopped ? { text: "Interrupted: this call was not run.", isError: true } : failure(turn, call, error);
  }
  result = withoutKeys(result, keys);
  result.text = cutMiddle(result.text, maxCharacters + REMARK_CHARACTERS).toWellFormed();
  emit({ type: "tool_finished", call, label, result });
  return { call, label, result, keep: tool?.keepOutput };
}

/** Everything before the run. Whoever changes the input, it is validated and judged again. */
async function admit(turn: Turn, tool: Tool, asked: ToolCall, maxCharacters: number): Promise<Attempt> {
  const { conversation, signal } = turn;
  const context: ToolContext = {
    ...turn.context,
    ...conversation.toolHelpers(turn, asked.id),
    get mode() {
      return conversation.policy.mode;
    },
    callId: asked.id,
    maxCharacters,
    progress: (text) =>
      conversation.emit({ type: "tool_output", callId: asked.id, text: hideKeys(text, conversation.keys) }),
    permit: async (access) => void (await permit(turn, { ...attempt, access: [access] })),
  };
  const check = async (input: JsonObject): Promise<Attempt> => {
    const parsed = await tool.input.safeParseAsync(input);
    if (!parsed.success) throw new ToolError(`Invalid input for ${tool.name}: ${describeIssues(parsed.error)}`);
    refuseMarkers(input, conversation.keys);
    const access = (await tool.access?.(parsed.data, context)) ?? [];
    return { tool, call: { ...asked, input: parsed.data }, label: labelOf(tool, input), access, context };
  };

  let attempt = await check(asked.input);
  let strictest: ToolDecision = {};
  // Not through `fire`: a guard that fails must stop the call.
  for (const extension of conversation.extensions) {
    const answer = await withGrace(extension.beforeTool?.(checked(attempt), context), signal);
    if (answer?.input) attempt = await check(answer.input);
    if (answer && STRICTNESS.indexOf(answer.decision) > STRICTNESS.indexOf(strictest.decision)) strictest = answer;
  }
  signal.throwIfAborted();
  const { input } = await permit(turn, attempt, strictest);
  if (!input) return attempt;
  attempt = await check(input);
  const verdict = await conversation.policy.judge(tool.name, attempt.access);
  if (verdict.decision === "deny") await permit(turn, attempt, verdict);
  return attempt;
}

async function runPermitted(turn: Turn, attempt: Attempt): Promise<ToolResult> {
  const { tool, context } = attempt;
  const { extensions } = turn.conversation;
  const call = checked(attempt);
  await fire(extensions, context, (extension) => extension.onToolRun?.(call, context));
  let result: ToolResult;
  try {
    turn.signal.throwIfAborted();
    const output = await withGrace(tool.run(call.input, context), turn.signal);
    result = typeof output === "string" ? { text: output } : output;
    if (typeof result?.text !== "string") throw new TypeError("it returned neither a string nor { text }");
  } catch (error) {
    const stopped = turn.signal.aborted && !(error instanceof ToolError);
    result = stopped
      ? { text: "Interrupted: this call may be partly done.", isError: true }
      : failure(turn, call, error);
  }
  await fire(extensions, context, async (extension) => {
    const replaced = await extension.afterTool?.(call, result, context);
    if (typeof replaced?.text === "string") result = replaced;
  });
  return result;
}

function checked({ call, access }: Attempt): CheckedCall {
  return { ...call, access };
}

function labelOf(tool: Tool | undefined, input: JsonObject): string {
  try {
    if (tool?.label) return String(tool.label(tool.input.parse(input)));
  } catch {
    // Invalid input gets its own result; the line shows what there is.
  }
  return Object.values(input).find((value) => typeof value === "string") ?? "";
}

function failure(turn: Turn, call: ToolCall, error: unknown): ToolResult {
  const isBug = [TypeError, RangeError, ReferenceError].some((kind) => error instanceof kind && !("code" in error));
  if (isBug) turn.context.notify(`The ${call.name} tool has a bug: ${messageOf(error)}`, "warning");
  return { text: messageOf(error), isError: true };
}
