// Turns the agent's callbacks into Claude Code's hook events, and the hooks' answers into what the agent does.

import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import { type CheckedCall, type LoadedExtension, runAsCheck, type ToolDecision } from "../../agent/extension.js";
import type { JsonObject } from "../../base/json.js";
import { startDeadline, startTimer, type Timer } from "../../base/time.js";
import { findEvent, type HookEvent } from "../../config/hooks.js";
import { withAbsolutePath } from "../../files/paths.js";
import { isInOpening } from "../../session/session.js";
import { type Answer, dispatch, type FiredEvent, type Hook } from "./dispatch.js";

/** How long hooks get to hear that a call was interrupted. */
const AFTER_INTERRUPT_MS = 1500;
/** How long the prompt waits for a person before hooks hear of it. */
const IDLE_MS = 60_000;

/** `hooks` may change later, as skills and subagents bring theirs. */
export function createHooks(hooks: Hook[], agent: Agent): LoadedExtension {
  const { workspace } = agent;
  const hasHook = (event: HookEvent): boolean => hooks.some((hook) => findEvent(hook.event) === event);
  let idle: Timer | undefined;

  const fire = (fired: FiredEvent, context: Context): Promise<Answer[]> => dispatch(hooks, fired, context, workspace);

  /** Does what every event of a running turn shares: added context becomes a note, and any hook can end the turn. */
  async function runHooks(fired: FiredEvent, context: Context): Promise<Answer[]> {
    const answers = await fire(fired, context);
    for (const { additionalContext } of answers) {
      if (additionalContext?.trim()) context.note(additionalContext);
    }
    const stop = joinAnswers(answers, "stop");
    if (stop) agent.turn?.stop(stop);
    return answers;
  }

  function toolEvent(event: HookEvent, call: CheckedCall, more: JsonObject = {}): FiredEvent {
    const { cwd, userHome } = workspace.places;
    // Hooks expect an absolute `file_path`. In an MCP tool's input it need not be a local path, so it is left alone.
    const hasPath = call.access.some((each) => "path" in each);
    const tool_input = hasPath ? withAbsolutePath(call.input, cwd, userHome) : call.input;
    const fields = { tool_name: call.name, tool_input, tool_use_id: call.id, ...more };
    return { event, call, subject: call.name, fields };
  }

  /** Nothing waits for these hooks, and their answers change nothing. */
  function announce(notification_type: string, message: string): void {
    const fields = { notification_type, message, title: "minicoder" };
    void fire({ event: "Notification", subject: notification_type, fields }, agent.context());
  }

  async function needsApproval(call: CheckedCall, { decision, confined }: ToolDecision): Promise<boolean> {
    if (decision === "deny") return false;
    const given = decision === "allow" && confined ? "confined" : decision;
    return (await workspace.policy.judge(call.name, call.access, given)).decision === "ask";
  }

  return {
    name: "hooks",

    async onSessionStart(source, context) {
      const answers = await fire({ event: "SessionStart", subject: source, fields: { source } }, context);
      for (const { block } of answers) if (block) context.notify(block, "warning");
      const stop = joinAnswers(answers, "stop");
      if (stop) agent.turn?.stop(stop);
      const news = answers.filter((answer) => !isInOpening(agent.session, answer.additionalContext?.trim() ?? ""));
      const text = joinAnswers(news, "additionalContext");
      // After a resume or a summary the text becomes a note, which the agent wraps in this tag itself.
      const isNewSession = source === "startup" || source === "clear";
      return text && isNewSession ? `<system-reminder>\n${text}\n</system-reminder>` : text;
    },

    async onPrompt(prompt, context) {
      idle?.cancel();
      const answers = await fire({ event: "UserPromptSubmit", fields: { prompt } }, context);
      const block = joinAnswers(answers, "stop") || joinAnswers(answers, "block");
      if (block) return { block };
      const text = joinAnswers(answers, "additionalContext");
      if (text) context.note(text);
    },

    async beforeTool(call, context) {
      const answers = await runHooks(toolEvent("PreToolUse", call), context);
      if (hasHook("PermissionRequest") && (await needsApproval(call, strictestDecision(answers)))) {
        const input = strictestDecision(answers).input ?? call.input;
        answers.push(...(await runHooks(toolEvent("PermissionRequest", { ...call, input }), context)));
      }
      const decision = strictestDecision(answers);
      if (agent.host.approve && hasHook("Notification") && (await needsApproval(call, decision))) {
        announce("permission_prompt", `minicoder needs your permission to use ${call.name}`);
      }
      return decision;
    },

    async afterTool(call, result, context) {
      const interrupted = context.signal.aborted;
      const fired = result.isError
        ? toolEvent("PostToolUseFailure", call, { error: result.text, is_interrupt: interrupted })
        : toolEvent("PostToolUse", call, { tool_response: result.details?.response ?? result.text });
      const grace = interrupted ? startDeadline(AFTER_INTERRUPT_MS / 1000) : undefined;
      const answers = await runHooks(fired, grace ? { ...context, signal: grace.signal } : context);
      grace?.cancel();
      const objection = joinAnswers(answers, "block");
      if (objection) context.note(`A ${fired.event} hook says of your ${call.name} call:\n${objection}`);
      const output = answers.findLast((answer) => answer.updatedToolOutput != null)?.updatedToolOutput;
      if (output === undefined) return;
      const text = typeof output === "string" ? output : JSON.stringify(output);
      return { ...result, text, images: undefined, details: { ...result.details, response: undefined } };
    },

    async onSubagentStart(context) {
      await runHooks({ event: "SubagentStart", subject: context.subagent, fields: {} }, context);
    },

    onTurnEnd() {
      idle?.cancel();
      if (!agent.host.attended || !hasHook("Notification")) return;
      idle = startTimer(IDLE_MS, () => announce("idle_prompt", "minicoder is waiting for your input"));
    },

    async onStop({ text, resumed }, context) {
      const event = context.subagent ? "SubagentStop" : "Stop";
      if (!hasHook(event)) return;
      const fields = { stop_hook_active: resumed, last_assistant_message: text };
      const run = (): Promise<Answer[]> => runHooks({ event, subject: context.subagent, fields }, context);
      const answers = await runAsCheck(agent.extensions, context, { kind: "external" }, run);
      const objection = joinAnswers(answers, "block");
      if (objection && !joinAnswers(answers, "stop"))
        return { resume: `A ${event} hook sends you back to work:\n${objection}` };
    },

    async onCompact({ trigger, focus }, context) {
      const fields = { trigger, custom_instructions: focus };
      await fire({ event: "PreCompact", subject: trigger, fields }, context);
    },

    async onClose(why, context) {
      idle?.cancel();
      const reason = why === "clear" ? "clear" : "other";
      await fire({ event: "SessionEnd", subject: reason, fields: { reason } }, context);
    },
  };
}

function joinAnswers(answers: Answer[], field: "block" | "stop" | "additionalContext"): string {
  return answers.flatMap((answer) => answer[field]?.trim() || []).join("\n\n");
}

/** Of all hooks that answered, deny wins over ask, and ask over allow. */
function strictestDecision(answers: Answer[]): ToolDecision {
  const block = joinAnswers(answers, "block");
  if (block) return { decision: "deny", reason: block };
  const rewrite = answers.findLast((answer) => answer.updatedInput);
  const input = rewrite?.updatedInput ?? undefined;
  const asking = answers.find((answer) => answer.permissionDecision === "ask");
  if (asking) return { decision: "ask", reason: asking.permissionDecisionReason ?? undefined, input };
  const allowing = answers.filter((answer) => answer.permissionDecision === "allow");
  if (allowing.length === 0) return { input };
  const confined = rewrite?.sandboxed || allowing.every(({ sandboxed }) => sandboxed);
  return { decision: "allow", input, confined };
}
