// A tool as the log holds it. Each wire adds what its vendors need.

import * as z from "zod";
import type { JsonObject } from "../../base/json.js";
import type { ToolSchema } from "../../model/types.js";
import type { Tool } from "../tool.js";

/** A cache: each request and each call needs the JSON Schema of a zod schema. */
const inputSchemas = new WeakMap<z.ZodType, JsonObject>();

export function toolSchema(tool: Tool): ToolSchema {
  return { name: tool.name, description: tool.description, input_schema: acceptable(inputSchemaOf(tool)) };
}

/** The schemas that go with each request. Deferred tools are among them only if no tool is left to stand for them. */
export function sentSchemas(tools: Tool[]): ToolSchema[] {
  const canDefer = tools.some(({ standsFor }) => standsFor);
  return tools.filter(({ deferred }) => !(deferred && canDefer)).map(toolSchema);
}

/** The APIs refuse a union at the top, and odd names of fields. Those parts are put into words instead. */
function acceptable(schema: JsonObject): JsonObject {
  const { oneOf, anyOf, allOf, ...rest } = schema;
  const branches = [oneOf, anyOf, allOf].flatMap((list) => (Array.isArray(list) ? list : []));
  const fields = [...branches, rest].flatMap((part) => Object.entries(Object(part?.properties)));
  const named = fields.filter(([name]) => /^[\w.-]{1,64}$/.test(name));
  if (branches.length === 0 && named.length === fields.length) {
    return { ...rest, type: "object" };
  }
  const hasOddNames = named.length < fields.length;
  const description = `The input must also satisfy ${JSON.stringify(hasOddNames ? schema : { oneOf, anyOf, allOf })}`;
  return { ...(hasOddNames ? {} : rest), type: "object", properties: Object.fromEntries(named), description };
}

export function inputSchemaOf({ input, jsonSchema }: Tool): JsonObject {
  if (jsonSchema) return jsonSchema;
  const schema = inputSchemas.get(input) ?? jsonSchemaOf(input);
  inputSchemas.set(input, schema);
  return schema;
}

function jsonSchemaOf(input: z.ZodType): JsonObject {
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
