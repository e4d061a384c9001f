// The agent's host in an editor: events become session updates, and approvals and questions become permission requests.

import { randomUUID } from "node:crypto";
import type * as acp from "@agentclientprotocol/sdk";
import type { Approval, ApprovalRequest, Question } from "../../agent/context.js";
import type { AgentEvent } from "../../agent/events.js";
import type { Host } from "../../agent/workspace.js";
import { messageOf } from "../../base/errors.js";
import { unlessAborted } from "../../base/time.js";
import { REFUSED, STOPPED } from "../shared/refusals.js";
import { codeContent, describeCall, diffContent, EventUpdates, remark } from "./updates.js";

const METHOD_NOT_FOUND = -32601;

export class EditorHost implements Host {
  readonly attended = true;
  /** An editor has a person behind it, so its turns take no lock on the folder, as at the prompt. */
  readonly locksFolder = false;
  readonly updates: EventUpdates;
  /** An editor shows nothing of a session until the first prompt. Events before that wait in `earlyEvents`. */
  isShown = false;
  readonly earlyEvents: AgentEvent[] = [];
  /** A question, such as whether to trust the project, came up before the editor could show it. */
  missedQuestion = false;
  sessionId = "";
  readonly waitingPrompts: { prompt: string; isStale?: () => boolean }[] = [];

  constructor(
    readonly client: acp.AgentContext,
    readonly cwd: string,
  ) {
    this.updates = new EventUpdates(cwd);
  }

  send(...updates: acp.SessionUpdate[]): void {
    // A failure means that the editor has left, and the server then closes this conversation.
    for (const update of updates) {
      this.client.notify("session/update", { sessionId: this.sessionId, update }).catch(() => {});
    }
  }

  readonly onEvent = (event: AgentEvent): void => {
    if (this.isShown) this.send(...this.updates.of(event));
    else this.earlyEvents.push(event);
  };

  readonly onPrompt = (prompt: string, isStale?: () => boolean): void => {
    this.waitingPrompts.push({ prompt, isStale });
  };

  /** Asks the user to approve a tool call. If the editor fails to ask, the call is denied. */
  readonly approve = async (request: ApprovalRequest, signal: AbortSignal): Promise<Approval> => {
    const { callId: id, tool: name, input, label, reason, preview, always } = request;
    const call = describeCall({ id, name, input }, label, this.cwd);
    const path = call.locations?.[0]?.path ?? label;
    const whole = typeof input.command === "string" ? input.command : JSON.stringify(input, undefined, 2);
    const subject =
      preview && "diff" in preview ? diffContent(path, preview.diff) : [codeContent(preview?.text ?? whole)];
    const options: acp.PermissionOption[] = [{ optionId: "once", name: "Allow", kind: "allow_once" }];
    if (always) options.push({ optionId: "always", name: `Always: ${always}`, kind: "allow_always" });
    options.push({ optionId: "no", name: "Deny", kind: "reject_once" });

    try {
      const toolCall = { ...call, status: "pending" as const, content: [...subject, codeContent(reason)] };
      const choice = await this.#choose(toolCall, options, signal);
      if (!choice) return STOPPED;
      if (choice === "no") return REFUSED;
      this.send({ sessionUpdate: "tool_call_update", toolCallId: id, status: "in_progress" });
      return { allow: true, always: choice === "always" };
    } catch (error) {
      return { allow: false, message: `Denied: the editor could not ask the user (${messageOf(error)}).` };
    }
  };

  /** The protocol has buttons only, so a question that needs the user's own words gets no answer. */
  readonly ask = async (question: Question, signal: AbortSignal): Promise<string | undefined> => {
    this.missedQuestion ||= !this.isShown;
    if (!this.isShown) return undefined;
    const { text, detail, confirm, always, confirmsCommand, choices = [] } = question;
    const options: acp.PermissionOption[] = confirm
      ? [{ optionId: "y", name: "Yes", kind: "allow_once" }]
      : choices.map(({ label }) => ({ optionId: label, name: label, kind: "allow_once" }));
    if (confirm && always) options.push({ optionId: "a", name: `Always, ${always}`, kind: "allow_always" });
    const skip = randomUUID();
    if (options.length === 0) {
      this.send(remark(`${text} (Answer in your next message.)`));
      return undefined;
    }
    options.push({ optionId: confirm ? "n" : skip, name: confirm ? "No" : "Skip", kind: "reject_once" });

    const toolCallId = `question-${randomUUID()}`;
    const content = detail ? [codeContent(detail)] : [];
    const toolCall: acp.ToolCall = { toolCallId, title: text, kind: "other", status: "pending", content };
    this.send({ sessionUpdate: "tool_call", ...toolCall });
    let answer: string | undefined;
    try {
      answer = await this.#choose(toolCall, options, signal);
    } catch (error) {
      const cannotAsk = Object(error).code === METHOD_NOT_FOUND;
      if (cannotAsk && confirmsCommand) answer = "y";
      else if (!signal.aborted) this.send(remark(`The editor could not ask that (${messageOf(error)}).`));
    }
    this.send({ sessionUpdate: "tool_call_update", toolCallId, status: answer ? "completed" : "failed" });
    return answer === skip ? undefined : answer;
  };

  /** The id of the option that the user picked, or undefined if they cancelled. */
  async #choose(
    toolCall: acp.ToolCallUpdate,
    options: acp.PermissionOption[],
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const answer = this.client.request("session/request_permission", { sessionId: this.sessionId, toolCall, options });
    const { outcome } = await unlessAborted(answer, signal);
    if (outcome.outcome !== "selected") return undefined;
    if (options.some(({ optionId }) => optionId === outcome.optionId)) return outcome.optionId;
    throw new Error(`"${outcome.optionId}" was not one of the options`);
  }
}
