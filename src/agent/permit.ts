import { ToolError } from "../base/errors.js";
import type { Access } from "../policy/types.js";
import { withGrace } from "./callbacks.js";
import type { Approval, ToolContext } from "./context.js";
import type { ToolDecision } from "./extension.js";
import type { Tool, ToolCall } from "./tool.js";
import type { Turn } from "./turn.js";

export interface Attempt {
  tool: Tool;
  call: ToolCall;
  label: string;
  access: Access[];
  context: ToolContext;
}

/** Has the policy judge a call, and the user where it asks. A refusal is thrown as the call's result. */
export async function permit(
  turn: Turn,
  attempt: Attempt,
  hook: ToolDecision = {},
): Promise<Approval & { allow: true }> {
  const { tool, call, label, access, context } = attempt;
  const { policy, approve } = turn.conversation;
  const refusal = (reason: string): ToolError => {
    turn.denials.push({ tool: tool.name, callId: call.id, input: call.input, reason });
    return new ToolError(reason);
  };

  if (hook.decision === "deny") throw refusal(hook.reason || "A hook denied this call.");
  const verdict = await policy.judge(
    tool.name,
    access,
    hook.decision === "allow" && hook.confined ? "confined" : hook.decision,
  );
  if (verdict.decision === "allow") return { allow: true };
  if (verdict.decision === "deny") throw refusal(`Denied: ${sentence(verdict.reason)}`);
  const reason =
    hook.decision === "ask" && hook.reason ? `${sentence(hook.reason)} (${verdict.reason})` : verdict.reason;
  if (!approve) throw refusal(`Denied: ${sentence(reason)} There is nobody to ask. ${sentence(verdict.hint)}`);

  const preview = await tool.preview?.(call.input, context);
  const always = verdict.always?.description;
  const request = { callId: call.id, tool: tool.name, input: call.input, label, reason, preview, always };
  const approval = await withGrace(approve(request, turn.signal), turn.signal, 0);
  turn.signal.throwIfAborted();
  if (!approval.allow) {
    if (approval.interrupt) turn.stop(approval.message || "The call was denied, and the turn stopped.");
    throw refusal(approval.message || "The user denied this call.");
  }
  if (approval.always && verdict.always) await policy.grant(verdict.always);
  return approval;
}

function sentence(text: string): string {
  return /[.!?]$/.test(text) ? text : `${text}.`;
}
