import type { Extension } from "../agent/extension.js";
import type { Tool } from "../agent/tool.js";

/** An extension whose tools are known at once, so that setup can pick among them. */
export type ToolSet = Extension & { tools: Tool[] };
