// The public API. The agent loads on first use, so that an extension can import `defineTool` for free.
import type {
  Agent,
  AgentOptions,
  ConnectionOptions,
  ConnectionResult,
  InvokeOptions,
  InvokeResult,
} from "./frontends/library/types.js";

export type { Approval, ApprovalRequest, Context, ToolContext } from "./agent/context.js";
export type { AgentEvent, ChangedFile, Denial, TurnResult, UntilVerdict } from "./agent/events.js";
export type { Command, Extension } from "./agent/extension.js";
export type { Tool, ToolResult } from "./agent/tool.js";
export { defineTool } from "./agent/tool.js";
export type { Access, PermissionMode } from "./policy/types.js";
export type { Agent, AgentOptions, ConnectionOptions, ConnectionResult, InvokeOptions, InvokeResult };

/** Runs one task to its end. It never rejects. */
export async function invoke(task: string, options: InvokeOptions = {}): Promise<InvokeResult> {
  return (await import("./frontends/library/library.js")).invoke(task, options);
}

/** Starts a conversation. It rejects when the options, the settings or the key cannot be used. */
export async function createAgent(options: AgentOptions = {}): Promise<Agent> {
  return (await import("./frontends/library/library.js")).createAgent(options);
}

/** Sends one small request to the model. It never rejects. */
export async function testConnection(options: ConnectionOptions = {}): Promise<ConnectionResult> {
  return (await import("./frontends/library/library.js")).testConnection(options);
}
