// The one path of every tool call: find, validate, before-tool callbacks, permit, run, after-tool callbacks, cap, record.

import { isBug, messageOf, ToolError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { cutMiddle } from "../../base/text.js";
import { createQueue, monotonicMs, unlessAborted } from "../../base/time.js";
import { absolutePath, realPath } from "../../files/paths.js";
import { fitImages } from "../../images/fit.js";
import type { InputBlock, Reply } from "../../model/types.js";
import { sameTool } from "../../policy/rules.js";
import type { CallStatus } from "../../session/records.js";
import type { Turn } from "../agent.js";
import type { Approval, ToolContext } from "../context.js";
import { NotRun, type Outcome, type ToolCall, type ToolResult } from "../events.js";
import { type CheckedCall, callEach, GRACE_MS, type ToolDecision } from "../extension.js";
import { runSubagent } from "../subagent.js";
import type { Tool } from "../tool.js";
import { labelOf, readInput } from "./tool-input.js";

/** The most calls that run at once. A subagent counts as one, and runs its own calls one by one. */
const MAX_CONCURRENT_CALLS = 4;
const DEFAULT_MAX_CHARACTERS = 10_000;
/** A tool that cuts its own output to the cap needs a little more, to say so. */
const REMARK_CHARACTERS = 1500;
const NOT_RUN = "Interrupted: this call was not run.";
const DECISIONS_BY_STRICTNESS = [undefined, "allow", "ask", "deny"];

/** A valid call on its way to being run. */
interface PreparedCall {
  tool: Tool;
  call: CheckedCall;
  label: string;
  /** What the model must be told of its input. */
  remark?: string;
  context: ToolContext;
}

export function callsOf(reply: Reply): ToolCall[] {
  return reply.content.flatMap((block) =>
    block.type === "tool_use" ? [{ id: block.id, name: block.name, input: block.input }] : [],
  );
}

/** The reply with each call that stands for another replaced by that one. The log keeps what the model wrote. */
export function withRealCalls(reply: Reply, tools: Tool[]): Reply {
  const content = reply.content.map((block) => {
    if (block.type !== "tool_use") return block;
    return { ...block, ...tools.find(({ name }) => name === block.name)?.standsFor?.(block.input) };
  });
  return { ...reply, content };
}

/**
 * Answers every call of a reply, starting them in order. Neighbouring calls of concurrent tools, such as Read, overlap
 * and are logged as they finish. With `skipReason`, none runs.
 */
export async function answerCalls(turn: Turn, reply: Reply, skipReason?: string): Promise<Outcome[]> {
  const tools = await turn.agent.tools();
  const inSlot = createQueue(turn.context.subagent ? 1 : MAX_CONCURRENT_CALLS);
  const outcomes: Promise<Outcome>[] = [];
  for (const call of callsOf(reply)) {
    let tool = tools.find(({ name }) => name === call.name);
    tool ??= tools.find(({ name }) => sameTool(name, call.name));
    const invalidJson = reply.invalidCalls?.[call.id];
    if (!tool?.concurrent) await Promise.all(outcomes);
    outcomes.push(inSlot(() => answerCall(turn, call, tool, { skipReason, invalidJson })));
    if (!tool?.concurrent) await outcomes.at(-1);
  }
  return Promise.all(outcomes);
}

/** Prepares and runs one call. Whatever comes of that becomes its result: masked, capped, announced and recorded. */
async function answerCall(
  turn: Turn,
  call: ToolCall,
  tool: Tool | undefined,
  { skipReason, invalidJson }: { skipReason?: string; invalidJson?: string },
): Promise<Outcome> {
  const { agent } = turn;
  const { secrets } = agent.workspace;
  let label = labelOf(tool, call.input);
  // Half as many characters as the window has tokens is about a seventh of it.
  const windowShare = Math.floor(agent.model.contextWindow / 2);
  const maxCharacters = Math.min(tool?.maxCharacters ?? DEFAULT_MAX_CHARACTERS, windowShare);
  const startedAt = monotonicMs();
  // Look for secrets before the call, which may delete a file of credentials, and after it, as it may make one.
  secrets.refresh(label);
  // Front ends hear of every call, also of one that will not run.
  agent.emit({ type: "tool_started", call, label });

  let result: ToolResult;
  let status: CallStatus;
  try {
    if (turn.signal.aborted) throw new NotRun("skipped", NOT_RUN);
    if (skipReason) throw new NotRun("skipped", skipReason);
    if (invalidJson) {
      throw new NotRun("invalid", `The input was not valid JSON: ${invalidJson}`);
    }
    if (!tool) {
      const names = (await agent.tools()).map(({ name }) => name).join(", ");
      throw new NotRun("invalid", `There is no tool named ${call.name}. The tools are: ${names}.`);
    }
    const prepared = await prepareCall(turn, tool, call, maxCharacters);
    // A hook or the host may have changed what runs.
    label = prepared.label;
    result = await withFittedImages(await runPrepared(turn, prepared), turn.signal);
    if (prepared.remark) result = { ...result, text: `${result.text}\n${prepared.remark}` };
    const failure = turn.signal.aborted ? "interrupted" : "failed";
    status = result.isError ? failure : "ok";
  } catch (error) {
    result = errorResult(turn, call, error, NOT_RUN);
    const failure = turn.signal.aborted ? "skipped" : "failed";
    status = error instanceof NotRun ? error.status : failure;
  }
  secrets.refresh(label);
  result = { ...secrets.hide(result) };
  result.text = cutMiddle(result.text, maxCharacters + REMARK_CHARACTERS).toWellFormed();
  agent.emit({ type: "tool_finished", call, label, result, status });

  const isError = result.isError ?? false;
  const text: InputBlock = { type: "text", text: result.text.trim() ? result.text : "(no output)" };
  // The API takes no image in an error.
  const content = isError ? [text] : [text, ...(result.images ?? [])];
  const details = result.details && { ...result.details, response: undefined };
  const keep = tool?.keepOutput;
  agent.session.append({ type: "result", callId: call.id, content, isError, status, label, details, keep });
  return { call, status, result, durationMs: monotonicMs() - startedAt };
}

/** Validates a call and gets permission for it. Input that a hook or the host changes is validated and judged again. */
async function prepareCall(turn: Turn, tool: Tool, asked: ToolCall, maxCharacters: number): Promise<PreparedCall> {
  const { agent, signal } = turn;
  const { places, policy, secrets, shell } = agent.workspace;
  const context: ToolContext = Object.assign(agent.context(signal), {
    callId: asked.id,
    maxCharacters,
    resolvePath: (path) => realPath(absolutePath(shell.hostPath(path), places.cwd, places.userHome)),
    progress: (text) => agent.emit({ type: "tool_output", callId: asked.id, text: secrets.hide(text) }),
    async permit(access) {
      const call = { ...prepared.call, access: [access] };
      await permitCall(turn, { ...prepared, call });
    },
    spawn: (options) => runSubagent(turn, asked.id, options),
  } satisfies Partial<ToolContext>);

  async function validate(given: JsonObject): Promise<PreparedCall> {
    const origin = { rewritten: given !== asked.input, isUsersTool: agent.catalogue.isUsersTool(tool) };
    const { input, remark } = await readInput(tool, given, origin);
    const refusal = !tool.restoresSecrets && (await secrets.refusalOf(given, signal));
    if (refusal) throw new NotRun("invalid", refusal);
    const access = (await tool.access?.(input, context)) ?? [];
    const call = { id: asked.id, name: tool.name, input, access };
    return { tool, call, label: labelOf(tool, given), remark, context };
  }

  let prepared = await validate(asked.input);
  let strictest: ToolDecision = {};
  const strictness = ({ decision }: ToolDecision): number => DECISIONS_BY_STRICTNESS.indexOf(decision);
  // Not through `callEach`, which skips an extension that fails: a guard that fails must stop the call.
  for (const extension of agent.extensions) {
    const answer = await unlessAborted(extension.beforeTool?.(prepared.call, context), signal, GRACE_MS);
    if (answer?.input) prepared = await validate(answer.input);
    if (answer && strictness(answer) > strictness(strictest)) strictest = answer;
  }
  signal.throwIfAborted();

  const approval = await permitCall(turn, prepared, strictest);
  if (!approval.input) return prepared;
  // The host changed the input as it approved. That needs no second question, but deny rules still hold.
  prepared = await validate(approval.input);
  const verdict = await policy.judge(tool.name, prepared.call.access);
  if (verdict.decision === "deny") await permitCall(turn, prepared, verdict);
  return prepared;
}

/** Has the policy judge a call, and the host where the policy asks. A denial is thrown, and noted in the turn. */
async function permitCall(
  turn: Turn,
  { tool, call, label, context }: PreparedCall,
  callbacks: ToolDecision = {},
): Promise<Approval & { allow: true }> {
  const { host, workspace } = turn.agent;
  const { policy } = workspace;

  if (callbacks.decision === "deny") {
    throw denial(turn, call, callbacks.reason || "A hook denied this call.");
  }
  const isConfinedAllow = callbacks.decision === "allow" && callbacks.confined;
  const verdict = await policy.judge(tool.name, call.access, isConfinedAllow ? "confined" : callbacks.decision);
  if (verdict.decision === "allow") return { allow: true };
  if (verdict.decision === "deny") {
    throw denial(turn, call, `Denied: ${sentence(verdict.reason)}`);
  }

  const callbacksReason = callbacks.decision === "ask" && callbacks.reason;
  const reason = callbacksReason ? `${sentence(callbacksReason)} (${verdict.reason})` : verdict.reason;
  if (!host.approve) {
    throw denial(turn, call, `Denied: ${sentence(reason)} There is nobody to ask. ${sentence(verdict.hint)}`);
  }

  const preview = workspace.secrets.hide(await tool.preview?.(call.input, context));
  const always = verdict.always?.description;
  const request = { callId: call.id, tool: tool.name, input: call.input, label, reason, preview, always };
  const approval = await unlessAborted(host.approve(request, turn.signal), turn.signal);
  turn.signal.throwIfAborted();
  if (!approval.allow) {
    // At the prompt, "n" denies this call alone, and Esc ends the turn too.
    if (approval.interrupt) {
      turn.stop(approval.message || "The call was denied, and the turn stopped.");
    }
    throw denial(turn, call, approval.message || "The user denied this call.");
  }
  if (approval.always && verdict.always) await policy.grant(verdict.always);
  return approval;
}

function denial(turn: Turn, { name, id, input }: ToolCall, reason: string): NotRun {
  turn.denials.push({ tool: name, callId: id, input, reason });
  return new NotRun("denied", reason);
}

/** Runs the tool between the extensions' callbacks. Once it has started, a failure is a result and is not thrown. */
async function runPrepared(turn: Turn, { tool, call, context }: PreparedCall): Promise<ToolResult> {
  const { extensions } = turn.agent;
  await callEach(extensions, context, (extension) => extension.onToolRun?.(call, context));
  const [refusal] = await callEach(extensions, context, (extension) => extension.guardRun?.(call, context));
  if (refusal) throw denial(turn, call, refusal.deny);
  let result: ToolResult;
  try {
    if (turn.signal.aborted) throw new ToolError(NOT_RUN);
    const output = await unlessAborted(tool.run(call.input, context), turn.signal, GRACE_MS);
    result = typeof output === "string" ? { text: output } : output;
    if (typeof result?.text !== "string") {
      throw new TypeError("it returned neither a string nor { text }");
    }
  } catch (error) {
    result = errorResult(turn, call, error, "Interrupted: this call may be partly done.");
  }
  await callEach(extensions, context, async (extension) => {
    const replaced = await extension.afterTool?.(call, result, context);
    if (typeof replaced?.text === "string") result = replaced;
  });
  return result;
}

async function withFittedImages(result: ToolResult, signal: AbortSignal): Promise<ToolResult> {
  if (!result.images?.length) return result;
  const { fitted, remarks } = await fitImages(result.images, signal);
  const remark = result.isError ? "[Its images were left out, since an error can hold none.]" : remarks.join("\n\n");
  const images = fitted.filter((block) => block.type === "image");
  return { ...result, text: remark ? `${result.text}\n${remark}` : result.text, images };
}

function errorResult({ context, signal }: Turn, call: ToolCall, error: unknown, ifInterrupted: string): ToolResult {
  if (signal.aborted && !(error instanceof ToolError)) {
    return { text: ifInterrupted, isError: true };
  }
  if (isBug(error)) {
    context.notify(`The ${call.name} tool has a bug: ${messageOf(error)}`, "warning");
  }
  return { text: messageOf(error), isError: true };
}

function sentence(text: string): string {
  return /[.!?]$/.test(text) ? text : `${text}.`;
}
