// Runs the hooks that match an event, side by side, and reads what they answer.

import * as z from "zod";
import type { Context } from "../../agent/context.js";
import { type CheckedCall, WRAP_UP_MS } from "../../agent/extension.js";
import type { Workspace } from "../../agent/workspace.js";
import { attempt, messageOf } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { cutMiddle, oneLine } from "../../base/text.js";
import { startTimer } from "../../base/time.js";
import { findEvent, type HookEvent } from "../../config/hooks.js";
import { describeIssues } from "../../files/config-file.js";
import { sameTool } from "../../policy/rules.js";

export const TIMEOUT_SECONDS = 600;
export const MAX_TIMEOUT_SECONDS = 86_400;
export const MAX_TEXT_CHARACTERS = 20_000;

/** A command from settings, or a callback in a host program. */
export interface Hook {
  event: string;
  matcher?: string;
  timeoutSeconds?: number;
  /** Names it in messages. */
  label?: string;
  /** A permission rule that the call must match. */
  rule?: string;
  blocksOnFailure?: boolean;
  /** A project's hook. Commands can change its script, so it runs in the sandbox and can allow only what stays there. */
  sandboxed?: boolean;
  /** From an agent's file: it runs only within subagents of this type. */
  subagent?: string;
  /** Resolves with the JSON that a command would print. */
  run(input: JsonObject, signal: AbortSignal, context: Context): Promise<unknown>;
}

const text = z
  .string()
  .transform((each) => cutMiddle(each, MAX_TEXT_CHARACTERS))
  .nullish();
const outputSchema = z.object({
  continue: z.boolean().nullish(),
  stopReason: text,
  decision: z.enum(["block", "approve", "allow", "deny"]).nullish(),
  reason: text,
  systemMessage: text,
  hookSpecificOutput: z
    .object({
      additionalContext: text,
      permissionDecision: z.enum(["allow", "deny", "ask", "defer"]).nullish(),
      permissionDecisionReason: text,
      updatedInput: z.looseObject({}).nullish(),
      updatedToolOutput: z.unknown().optional(),
      decision: z
        .object({
          behavior: z.enum(["allow", "deny"]),
          updatedInput: z.looseObject({}).nullish(),
          updatedPermissions: z.array(z.unknown()).nullish(),
          message: text,
          interrupt: z.boolean().nullish(),
        })
        .nullish(),
    })
    .nullish(),
});
type Output = z.infer<typeof outputSchema>;

export interface Answer extends NonNullable<Output["hookSpecificOutput"]> {
  sandboxed?: boolean;
  /** The reason, when it blocks. */
  block?: string;
  /** The reason, when it ends the turn. */
  stop?: string;
}

export interface FiredEvent {
  event: HookEvent;
  /** What a matcher tests. Without it every hook of the event runs. */
  subject?: string;
  fields: JsonObject;
  call?: CheckedCall;
}

export async function dispatch(
  hooks: Hook[],
  fired: FiredEvent,
  context: Context,
  workspace: Workspace,
): Promise<Answer[]> {
  const { event, subject, fields, call } = fired;
  const input = {
    session_id: context.sessionId,
    transcript_path: context.logPath,
    cwd: context.cwd,
    hook_event_name: event,
    permission_mode: event.startsWith("Session") ? undefined : context.mode.replace("manual", "default"),
    agent_type: context.subagent,
    agent_id: context.subagent && context.sessionId,
    ...fields,
  };
  const answers = hooks
    .filter((hook) => findEvent(hook.event) === event)
    .filter((hook) => subject === undefined || matches(hook.matcher, subject))
    .filter((hook) => hook.subagent === undefined || hook.subagent === context.subagent)
    .map(async (hook): Promise<Answer[]> => {
      try {
        if (hook.rule) {
          const applies = call && (await workspace.policy.mayMatch(hook.rule, call.name, call.access));
          if (!applies) return [];
        }
        const { data, error } = outputSchema.safeParse((await runInTime(hook, input, context)) ?? {});
        if (error) throw new Error(`its output is not valid (${describeIssues(error)})`);
        if (data.systemMessage) context.notify(data.systemMessage, "warning");
        if (data.hookSpecificOutput?.decision?.updatedPermissions?.length) {
          workspace.ignored(`a ${event} hook`, "updatedPermissions in its answer");
        }
        return [{ ...readOutput(data, event), sandboxed: hook.sandboxed }];
      } catch (error) {
        // At a session's end the signal is a deadline, not the user's stop.
        if (context.signal.aborted && event !== "SessionEnd") return [];
        const name = hook.label ? `\`${oneLine(hook.label, 60)}\`` : "of the host";
        const failure = `The ${event} hook ${name} failed: ${messageOf(error)}`;
        context.notify(failure, "warning");
        return hook.blocksOnFailure ? [{ block: failure }] : [];
      }
    });
  return (await Promise.all(answers)).flat();
}

/** Plain names match whole; anything else is a regular expression that may match anywhere. */
export function matches(matcher: string | undefined, subject: string): boolean {
  if (!matcher?.trim() || matcher.trim() === "*") return true;
  if (/^[\w\s|,-]+$/.test(matcher)) {
    return matcher.split(/[|,]/).some((name) => sameTool(name.trim(), subject));
  }
  return attempt(() => new RegExp(matcher).test(subject)) ?? false;
}

async function runInTime(hook: Hook, input: JsonObject, context: Context): Promise<unknown> {
  const stopped = context.signal;
  stopped.throwIfAborted();
  const most = input.hook_event_name === "SessionEnd" ? WRAP_UP_MS / 1000 : MAX_TIMEOUT_SECONDS;
  const seconds = Math.min(hook.timeoutSeconds ?? TIMEOUT_SECONDS, most);
  // Not `startDeadline`: what a hook leaves running must outlive a stop that comes after its answer.
  const ending = new AbortController();
  const end = (): void => ending.abort();
  const timer = startTimer(seconds * 1000, end);
  stopped.addEventListener("abort", end);
  try {
    return await hook.run(input, ending.signal, context);
  } catch (error) {
    throw ending.signal.aborted ? new Error(`it timed out after ${seconds} s`) : error;
  } finally {
    timer.cancel();
    stopped.removeEventListener("abort", end);
  }
}

/** Whether a hook's JSON holds the agent back. Such an answer counts even from a hook that failed. */
export function restricts(json: unknown): boolean {
  const { data } = outputSchema.safeParse(json);
  const { block, stop, permissionDecision } = readOutput(data ?? {}, "");
  return Boolean(block || stop) || permissionDecision === "ask";
}

/** Each event puts a decision and its reason in different fields. */
function readOutput(output: Output, event: string): Answer {
  const specific = output.hookSpecificOutput ?? {};
  const approves = output.decision === "approve" || output.decision === "allow";
  const permission = specific.permissionDecision ?? specific.decision?.behavior ?? (approves ? "allow" : undefined);
  const blocks = output.decision === "block" || output.decision === "deny" || permission === "deny";
  const stops = output.continue === false || (blocks && specific.decision?.interrupt);
  const reason = specific.permissionDecisionReason || specific.decision?.message || output.reason;
  return {
    ...specific,
    permissionDecision: permission,
    updatedInput: specific.updatedInput ?? specific.decision?.updatedInput,
    block: blocks ? reason?.trim() || `A ${event} hook objected, without a reason.` : undefined,
    stop: stops ? output.stopReason?.trim() || `A ${event} hook stopped the turn.` : undefined,
  };
}
