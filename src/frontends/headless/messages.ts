// The loop's events and results in the shapes that Claude Code prints and the Agent SDKs parse.

import type { Agent } from "../../agent/agent.js";
import { listCommands } from "../../agent/commands.js";
import type { AgentEvent } from "../../agent/events.js";
import { inventoryOf } from "../../agent/extension.js";
import type { JsonObject } from "../../base/json.js";
import { VERSION } from "../../base/version.js";
import { measureContext } from "../../extensions/commands/usage.js";
import { modelNames, resolveModel } from "../../model/models.js";
import type { Usage } from "../../model/types.js";
import { apiUsage, spendByModel, totalSpend } from "../../session/spend.js";
import { isFailure, type Outcome } from "./output.js";

/** The Python SDKs fail on a line over 1 MiB. */
const MAX_RESULT_BYTES = 1_000_000;

/** How far the main agent's turn got. */
export interface Progress {
  inTools: boolean;
  /** Of its last whole reply. */
  stopReason?: string;
}

export function eventMessage(event: AgentEvent): JsonObject | undefined {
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
  const message = (content: unknown): JsonObject => ({
    type: "user",
    message: { role: "user", content: [{ type: "tool_result", tool_use_id: call.id, content, is_error: isError }] },
  });
  const whole = {
    ...message(images.length > 0 ? [{ type: "text", text }, ...images] : text),
    tool_use_result: details?.response,
  };
  return Buffer.byteLength(JSON.stringify(whole)) <= MAX_RESULT_BYTES ? whole : message(text);
}

export function apiErrorMessage({ apiFailure, error, usage }: Outcome): JsonObject {
  const content = [{ type: "text", text: `API Error: ${error}` }];
  return {
    ...assistant({ id: "synthetic", model: "<synthetic>", content, stop_reason: "stop_sequence" }, usage),
    parent_tool_use_id: null,
    error: errorKind(apiFailure?.status),
  };
}

export function resultMessage(outcome: Outcome, { inTools, stopReason }: Progress, agent?: Agent): JsonObject {
  const records = agent?.session.records ?? [];
  const current = agent?.model;
  const modelUsage = spendByModel(records).map(({ model: name, usage, costUsd }) => {
    const model = current?.id === name ? current : resolveModel({ name, named: {}, env: {} });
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
    is_error: isFailure(outcome),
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
  const success = (result: string, terminal_reason: string): JsonObject => ({
    subtype: "success",
    result,
    terminal_reason,
  });
  const failure = (subtype: string, terminal_reason?: string): JsonObject => ({
    subtype,
    errors: [error],
    terminal_reason,
  });
  if (stop === "done") return { ...success(text, "completed"), structured_output: structuredOutput };
  if (stop === "blocked") return success(error, "completed");
  if (stop === "max_turns") return failure("error_max_turns", "max_turns");
  if (stop === "budget") return failure("error_max_budget_usd", "budget_exhausted");
  if (stop === "interrupted") return failure("error_during_execution", inTools ? "aborted_tools" : "aborted_streaming");
  if (apiFailure)
    return { ...success(`API Error: ${error}`, "api_error"), api_error_status: apiFailure.status ?? null };
  if (outcome.schemaUnmet) return failure("error_max_structured_output_retries", "structured_output_retry_exhausted");
  return failure("error_during_execution");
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

export function initMessage(agent: Agent, tools: string[]): JsonObject {
  const { model, extensions } = agent;
  const { places, policy } = agent.workspace;
  return {
    type: "system",
    subtype: "init",
    cwd: places.cwd,
    model: model.id,
    permissionMode: policy.mode === "manual" ? "default" : policy.mode,
    tools,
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

export async function contextUsageResponse(agent: Agent): Promise<JsonObject> {
  const { used, parts } = await measureContext(agent);
  const { id, contextWindow } = agent.model;
  return {
    categories: parts.map((part) => ({ ...part, color: "inactive" })),
    totalTokens: used,
    maxTokens: contextWindow,
    rawMaxTokens: contextWindow,
    percentage: Math.round((100 * used) / contextWindow),
    model: id,
    isAutoCompactEnabled: agent.settings.autoCompact,
    // The SDKs' types require these lists. Their tokens are counted in the categories.
    memoryFiles: [],
    mcpTools: [],
    agents: [],
    gridRows: [],
  };
}

export function initializeResponse(agent: Agent): JsonObject {
  return {
    commands: listCommands(agent).map(({ name, description, argumentHint = "" }) => ({
      name,
      description,
      argumentHint,
    })),
    agents: inventoryOf(agent.extensions, "agents"),
    models: modelNames().map((name) => ({ value: name, displayName: name, description: "" })),
    account: {},
    output_style: "default",
    available_output_styles: ["default"],
    // The agent does not start when it cannot use one of these.
    mcp_servers_applied: true,
    settings_applied: true,
    plugins_applied: true,
    hooks_applied: true,
    hook_on_failure_supported: true,
  };
}
