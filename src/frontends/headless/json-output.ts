// --output-format json and stream-json: events and results in the shapes that Claude Code prints and its SDKs parse.

import { randomUUID } from "node:crypto";
import type { Agent } from "../../agent/agent.js";
import { listCommands } from "../../agent/commands.js";
import type { AgentEvent } from "../../agent/events.js";
import { inventoryOf } from "../../agent/extension.js";
import type { JsonObject } from "../../base/json.js";
import { unlessAborted } from "../../base/time.js";
import { VERSION } from "../../base/version.js";
import { resolveModel } from "../../model/models.js";
import type { Usage } from "../../model/types.js";
import { apiUsage, spendByModel, totalSpend } from "../../session/spend.js";
import type { PrintOptions, Prompt } from "./input.js";
import { type Outcome, type Output, writeJson } from "./output.js";

/** The Python SDKs fail on a line over 1 MiB. */
const MAX_RESULT_BYTES = 1_000_000;

/** How far the main agent's turn got. */
interface Progress {
  inTools: boolean;
  /** The stop reason of the turn's last complete reply. */
  stopReason?: string;
}

export function jsonOutput(print: PrintOptions): Output {
  const streaming = print.outputFormat === "stream-json";
  const everything = streaming || print.verbose;
  let kept: JsonObject[] = [];
  let sessionId = "";
  let progress: Progress = { inTools: false };

  function emit(fields: JsonObject | undefined): void {
    if (!fields) return;
    const message = { ...fields, session_id: sessionId, uuid: randomUUID() };
    if (streaming) writeJson(message);
    else if (everything) kept.push(message);
    else kept = [message];
  }

  return {
    async turnStarted(agent: Agent, { content }: Prompt, signal: AbortSignal): Promise<void> {
      sessionId = agent.session.id;
      if (!everything) return;
      // If the tools cannot be listed, the turn fails for the same reason and reports it, so the error is dropped.
      const tools = await unlessAborted(agent.tools(), signal).catch(() => []);
      emit(initMessage(agent, tools));
      if (!print.replayUserMessages) return;
      emit({ type: "user", message: { role: "user", content }, parent_tool_use_id: null, isReplay: true });
    },
    event(event: AgentEvent): void {
      if (!event.parentCallId) {
        if (event.type === "request_started" && event.purpose === "turn") progress = { inTools: false };
        if (event.type === "tool_started") progress.inTools = true;
        if (event.type === "reply" && event.reply.stopReason !== "interrupted") {
          progress.stopReason = event.reply.stopReason;
        }
      }
      if (everything && (event.type !== "stream" || print.includePartialMessages)) emit(eventMessage(event));
    },
    turnEnded(outcome: Outcome, isFailure: boolean, agent?: Agent): void {
      const endedIn = agent?.session.id ?? "";
      // /clear has begun a new session. This message is the last of the old one.
      if (sessionId && endedIn !== sessionId) emit({ type: "conversation_reset", new_conversation_id: endedIn });
      sessionId = endedIn;
      if (everything && outcome.apiFailure) emit(apiErrorMessage(outcome));
      emit({ ...resultMessage(outcome, progress, agent), is_error: isFailure });
      progress = { inTools: false };
    },
    end(): void {
      if (kept.length > 0) writeJson(print.verbose ? kept : kept[0]);
    },
  };
}

function eventMessage(event: AgentEvent): JsonObject | undefined {
  const parent = { parent_tool_use_id: event.parentCallId ?? null };
  switch (event.type) {
    case "stream":
      return { type: "stream_event", ...parent, event: event.event };
    case "reply": {
      const { id, content, stopReason, usage } = event.reply;
      if (content.length === 0) return undefined;
      const stop_reason = stopReason === "interrupted" ? null : stopReason;
      return { ...assistant({ id, model: event.model, content, stop_reason }, usage), ...parent };
    }
    case "tool_finished":
      return { ...toolResultMessage(event), ...parent };
    case "retry":
      return {
        type: "system",
        subtype: "api_retry",
        attempt: event.attempt,
        max_retries: event.maxAttempts,
        retry_delay_ms: event.delayMs,
        error_status: event.status ?? null,
        error: errorKind(event.status),
      };
    case "compacted": {
      if (event.parentCallId) return undefined;
      const compact_metadata = { trigger: event.trigger, pre_tokens: event.tokensBefore };
      return { type: "system", subtype: "compact_boundary", compact_metadata };
    }
    default:
      return undefined;
  }
}

function toolResultMessage({ call, result }: Extract<AgentEvent, { type: "tool_finished" }>): JsonObject {
  const { text, images = [], isError = false, details } = result;
  function messageWith(content: unknown): JsonObject {
    const block = { type: "tool_result", tool_use_id: call.id, content, is_error: isError };
    return { type: "user", message: { role: "user", content: [block] } };
  }
  const content = images.length > 0 ? [{ type: "text", text }, ...images] : text;
  const whole = { ...messageWith(content), tool_use_result: details?.response };
  return Buffer.byteLength(JSON.stringify(whole)) <= MAX_RESULT_BYTES ? whole : messageWith(text);
}

function apiErrorMessage({ apiFailure, error, usage }: Outcome): JsonObject {
  const content = [{ type: "text", text: `API Error: ${error}` }];
  return {
    ...assistant({ id: "synthetic", model: "<synthetic>", content, stop_reason: "stop_sequence" }, usage),
    parent_tool_use_id: null,
    error: errorKind(apiFailure?.status),
  };
}

function resultMessage(outcome: Outcome, { inTools, stopReason }: Progress, agent?: Agent): JsonObject {
  const records = agent?.session.records ?? [];
  const modelUsage = spendByModel(records).map(({ model: name, usage, costUsd }) => {
    const model = agent?.model.id === name ? agent.model : resolveModel({ name, named: {}, env: {} });
    const figures = {
      inputTokens: usage.input,
      outputTokens: usage.output,
      cacheReadInputTokens: usage.cacheRead,
      cacheCreationInputTokens: usage.cacheWrite,
      webSearchRequests: 0,
      costUSD: costUsd ?? 0,
      contextWindow: model.contextWindow,
      maxOutputTokens: model.maxTokens,
    };
    return [name, figures];
  });
  return {
    type: "result",
    ...ending(outcome, inTools),
    origin: outcome.origin,
    num_turns: outcome.steps,
    duration_ms: Math.round(outcome.durationMs),
    duration_api_ms: Math.round(outcome.apiDurationMs),
    stop_reason: stopReason ?? null,
    total_cost_usd: totalSpend(records).costUsd ?? 0,
    usage: apiUsage(outcome.usage),
    modelUsage: Object.fromEntries(modelUsage),
    permission_denials: outcome.denials.map(({ tool, callId, input }) => ({
      tool_name: tool,
      tool_use_id: callId,
      tool_input: input,
    })),
    changed_files: outcome.changedFiles,
    until: outcome.until,
  };
}

function ending(outcome: Outcome, inTools: boolean): JsonObject {
  const { stop, text, error = "Interrupted.", apiFailure, structuredOutput } = outcome;
  const success = { subtype: "success", terminal_reason: "completed" };
  const failure = { subtype: "error_during_execution", errors: [error] };
  switch (stop) {
    case "done":
      return { ...success, result: text, structured_output: structuredOutput };
    case "blocked":
      return { ...success, result: error };
    case "max_turns":
      return { ...failure, subtype: "error_max_turns", terminal_reason: "max_turns" };
    case "budget":
      return { ...failure, subtype: "error_max_budget_usd", terminal_reason: "budget_exhausted" };
    case "interrupted":
      return { ...failure, terminal_reason: inTools ? "aborted_tools" : "aborted_streaming" };
  }
  if (apiFailure) {
    const api_error_status = apiFailure.status ?? null;
    return { ...success, result: `API Error: ${error}`, terminal_reason: "api_error", api_error_status };
  }
  if (!outcome.schemaUnmet) return failure;
  const subtype = "error_max_structured_output_retries";
  return { ...failure, subtype, terminal_reason: "structured_output_retry_exhausted" };
}

function assistant(fields: JsonObject, usage: Usage): JsonObject {
  const message = { type: "message", role: "assistant", ...fields, stop_sequence: null, usage: apiUsage(usage) };
  return { type: "assistant", message };
}

function errorKind(status = 0): string {
  if (status === 401 || status === 403) return "authentication_failed";
  if (status === 429) return "rate_limit";
  if (status >= 500) return "server_error";
  return status >= 400 ? "invalid_request" : "unknown";
}

function initMessage(agent: Agent, tools: { name: string }[]): JsonObject {
  const { model, extensions } = agent;
  const { places, policy } = agent.workspace;
  return {
    type: "system",
    subtype: "init",
    cwd: places.cwd,
    model: model.id,
    permissionMode: policy.mode === "manual" ? "default" : policy.mode,
    tools: tools.map(({ name }) => name),
    mcp_servers: inventoryOf(extensions, "mcpServers"),
    slash_commands: listCommands(agent).map(({ name }) => name),
    skills: inventoryOf(extensions, "skills"),
    agents: inventoryOf(extensions, "agents").map(({ name }) => name),
    plugins: inventoryOf(extensions, "plugins"),
    apiKeySource: model.key ? model.keySource : "none",
    claude_code_version: VERSION,
    output_style: "default",
  };
}
