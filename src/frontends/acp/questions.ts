// Approvals and other questions, both put to the editor as requests for permission.
import { randomUUID } from "node:crypto";
import type * as acp from "@agentclientprotocol/sdk";
import type { Approval, ApprovalRequest, Question } from "../../agent/context.js";
import { messageOf } from "../../base/errors.js";
import { unlessAborted } from "../../base/time.js";
import { codeContent, describeCall, diffContent, remark } from "./updates.js";

const METHOD_NOT_FOUND = -32601;

/** The way to the user of one conversation. */
export interface Dialog {
  readonly client: acp.AgentContext;
  readonly sessionId: string;
  readonly cwd: string;
  send(...updates: acp.SessionUpdate[]): void;
}

/** Whatever goes wrong is a denial. */
export async function approve(dialog: Dialog, request: ApprovalRequest, signal: AbortSignal): Promise<Approval> {
  const { callId: id, tool: name, input, label, reason, preview, always } = request;
  const call = describeCall({ id, name, input }, label, dialog.cwd);
  const path = call.locations?.[0]?.path ?? label;
  const whole = typeof input.command === "string" ? input.command : JSON.stringify(input, undefined, 2);
  const subject =
    preview && "diff" in preview ? diffContent(path, preview.diff) : [codeContent(preview?.text ?? whole)];
  const options: acp.PermissionOption[] = [{ optionId: "once", name: "Allow", kind: "allow_once" }];
  if (always) options.push({ optionId: "always", name: `Always: ${always}`, kind: "allow_always" });
  options.push({ optionId: "no", name: "Deny", kind: "reject_once" });

  try {
    const toolCall = { ...call, status: "pending" as const, content: [...subject, codeContent(reason)] };
    const choice = await choose(dialog, toolCall, options, signal);
    if (!choice) return { allow: false, interrupt: true, message: "The user said no, and stopped you." };
    if (choice === "no") return { allow: false, message: "The user said no to this call. Do not work around that." };
    dialog.send({ sessionUpdate: "tool_call_update", toolCallId: id, status: "in_progress" });
    return { allow: true, always: choice === "always" };
  } catch (error) {
    return { allow: false, message: `Denied: the editor could not ask the user (${messageOf(error)}).` };
  }
}

/** The protocol has buttons only, so a question that needs the user's own words gets no answer. */
export async function ask(dialog: Dialog, question: Question, signal: AbortSignal): Promise<string | undefined> {
  const { text, detail, confirm, always, confirmsCommand, choices = [] } = question;
  const options: acp.PermissionOption[] = confirm
    ? [{ optionId: "y", name: "Yes", kind: "allow_once" }]
    : choices.map(({ label }) => ({ optionId: label, name: label, kind: "allow_once" }));
  if (confirm && always) options.push({ optionId: "a", name: `Always, ${always}`, kind: "allow_always" });
  const skip = randomUUID();
  if (options.length === 0) return void dialog.send(remark(`${text} (Answer in your next message.)`));
  options.push({ optionId: confirm ? "n" : skip, name: confirm ? "No" : "Skip", kind: "reject_once" });

  const toolCallId = `question-${randomUUID()}`;
  const content = detail ? [codeContent(detail)] : [];
  const toolCall = { toolCallId, title: text, kind: "other" as const, status: "pending" as const, content };
  dialog.send({ sessionUpdate: "tool_call", ...toolCall });
  let answer: string | undefined;
  try {
    answer = await choose(dialog, toolCall, options, signal);
  } catch (error) {
    const cannotAsk = Object(error).code === METHOD_NOT_FOUND;
    if (cannotAsk && confirmsCommand) answer = "y";
    else if (!signal.aborted) dialog.send(remark(`The editor could not ask that (${messageOf(error)}).`));
  }
  dialog.send({ sessionUpdate: "tool_call_update", toolCallId, status: answer ? "completed" : "failed" });
  return answer === skip ? undefined : answer;
}

/** The id of the option that the user picked, or undefined if they cancelled. */
async function choose(
  { client, sessionId }: Dialog,
  toolCall: acp.ToolCallUpdate,
  options: acp.PermissionOption[],
  signal: AbortSignal,
): Promise<string | undefined> {
  const answer = client.request("session/request_permission", { sessionId, toolCall, options });
  const { outcome } = await unlessAborted(answer, signal);
  if (outcome.outcome !== "selected") return undefined;
  if (options.some(({ optionId }) => optionId === outcome.optionId)) return outcome.optionId;
  throw new Error(`"${outcome.optionId}" was not one of the options`);
}
