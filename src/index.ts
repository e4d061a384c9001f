export type { Approval, ApprovalRequest, Context, ToolContext } from "./agent/context.js";
export type { AgentEvent, Denial, TurnResult } from "./agent/events.js";
export type { Command, Extension } from "./agent/extension.js";
export { defineTool, type Tool, type ToolResult } from "./agent/tool.js";
export {
  type Agent,
  type AgentOptions,
  type ConnectionOptions,
  type ConnectionResult,
  createAgent,
  type InvokeOptions,
  type InvokeResult,
  invoke,
  testConnection,
} from "./frontends/library/library.js";
export type { Access, PermissionMode } from "./policy/types.js";
