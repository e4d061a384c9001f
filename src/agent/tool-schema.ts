// A tool as the API sees it.
import * as z from "zod";
import type { ToolSchema } from "../model/types.js";
import type { Tool } from "./tool.js";

const inputSchemas = new WeakMap<Tool, object>();

export function toolSchema(tool: Tool, streamsInput: boolean): ToolSchema {
  const input_schema = tool.jsonSchema ?? inputSchemas.get(tool) ?? jsonSchemaOf(tool.input);
  inputSchemas.set(tool, input_schema);
  // Without eager streaming a long Write is silent until it is complete.
  return {
    name: tool.name,
    description: tool.description,
    input_schema,
    ...(streamsInput && { eager_input_streaming: true }),
  };
}

function jsonSchemaOf(input: z.ZodType): object {
  const { $schema: _, ...schema } = z.toJSONSchema(input, {
    io: "input",
    unrepresentable: "any",
    override({ jsonSchema }) {
      // zod bounds every integer by 2^53, which only costs tokens.
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    },
  });
  return schema;
}
