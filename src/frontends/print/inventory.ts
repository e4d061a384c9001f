// What the agent has loaded, as the `init` message and the answer to `initialize` list it.

import type { Runtime } from "../../app/runtime.js";
import { VERSION } from "../../base/version.js";
import type { Mcp } from "../../extensions/mcp/mcp.js";
import type { Plugins } from "../../extensions/plugins/plugins.js";
import type { Subagents } from "../../extensions/subagents/subagents.js";
import { modelNames } from "../../model/models.js";
import type { JsonObject } from "../../model/types.js";
import { headlessCommands } from "./commands.js";

/** The extensions of this name, with the list that the built-in one keeps. */
function named({ extensions }: Runtime, name: string): Partial<Mcp & Plugins & Subagents>[] {
  return extensions.filter((extension) => extension.name === name);
}

function agents(runtime: Runtime): ReturnType<Subagents["agents"]> {
  return named(runtime, "subagents").at(-1)?.agents?.() ?? [];
}

export function mcpStatus(runtime: Runtime): JsonObject[] {
  return named(runtime, "mcp").flatMap((mcp) => mcp.status?.() ?? []);
}

export function initMessage(runtime: Runtime, tools: string[]): JsonObject {
  const { places, model, policy } = runtime.services;
  return {
    type: "system",
    subtype: "init",
    cwd: places.cwd,
    model: model.id,
    permissionMode: policy.mode === "manual" ? "default" : policy.mode,
    tools,
    mcp_servers: mcpStatus(runtime),
    slash_commands: headlessCommands(runtime).map(({ name }) => name),
    skills: named(runtime, "skills").flatMap(({ commands = [] }) =>
      commands.flatMap(({ name }) => (name === "skills" ? [] : name)),
    ),
    agents: agents(runtime).map(({ name }) => name),
    plugins: named(runtime, "plugins").flatMap((extension) => extension.plugins?.() ?? []),
    apiKeySource: model.key ? model.keySource : "none",
    claude_code_version: VERSION,
    output_style: "default",
  };
}

export function initializeResponse(runtime: Runtime): JsonObject {
  return {
    commands: headlessCommands(runtime).map(({ name, description, argumentHint = "" }) => ({
      name,
      description,
      argumentHint,
    })),
    agents: agents(runtime),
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
