// What the agent has loaded, as the `init` message and the answer to `initialize` list it.

import type { Agent } from "../../agent/agent.js";
import { listCommands } from "../../agent/commands.js";
import { inventoryOf } from "../../agent/extension.js";
import { VERSION } from "../../base/version.js";
import { modelNames } from "../../model/models.js";
import type { JsonObject } from "../../model/types.js";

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
