import type * as z from "zod";
import type { JsonObject } from "../base/json.js";
import type { Access } from "../policy/types.js";
import type { ToolContext } from "./context.js";
import type { ToolCall, ToolResult } from "./events.js";

export type { ToolCall, ToolResult };

export interface Tool<Input = JsonObject> {
  name: string;
  description: string;
  /** Validates each call, and gives the model its schema. */
  input: z.ZodType<Input>;
  /** Sent in place of the schema made from `input`. */
  jsonSchema?: JsonObject;
  /** Neighbouring calls of such tools may overlap. */
  concurrent?: boolean;
  /** Compaction never clears its input or output. */
  keepOutput?: boolean;
  /** It puts secrets back in place of their markers. Any other tool's call that holds a marker is refused. */
  restoresSecrets?: boolean;
  /** Subagents are not offered it. */
  mainAgentOnly?: boolean;
  /** @internal The model may call it, but is not sent its schema. Another tool tells of it and `standsFor` it. */
  deferred?: boolean;
  /** @internal The call of another tool that this input asks for. Rules, hooks, approvals and events then see that call. */
  standsFor?(input: JsonObject): Omit<ToolCall, "id"> | undefined;
  /** The cap on its output with a large context window. Default 10,000. */
  maxCharacters?: number;
  /** The call's main argument, for its line in the terminal. */
  label?(input: Input): string;
  /** What the call touches, for the policy to judge. Without it the call runs unless a rule names the tool. */
  access?(input: Input, context: ToolContext): Access[] | Promise<Access[]>;
  /** What to show with a question about the call. */
  preview?(input: Input, context: ToolContext): Promise<{ diff: string } | { text: string }>;
  /** What it throws goes to the model as an error result. */
  run(input: Input, context: ToolContext): ToolResult | string | Promise<ToolResult | string>;
}

/** Infers the type of a tool's input from its schema. */
export function defineTool<Input extends JsonObject>(tool: Tool<Input>): Tool {
  return tool;
}
