// What the encoders of OpenAI's two formats share.

import type { JsonObject } from "../../base/json.js";
import { objectOf, stringOf } from "../../base/json.js";
import { textOf } from "../content.js";
import type { Block, ImageBlock, InputBlock, ModelRequest, ToolResultBlock } from "../types.js";
import { schemaFor } from "./vendors.js";

interface FunctionSchema {
  name: string;
  description: string;
  parameters: JsonObject;
}

/** Anthropic's server tools have no schema, and no counterpart here. */
export function functionsOf(request: ModelRequest): FunctionSchema[] {
  return (request.prompt.tools ?? [])
    .filter((tool) => tool.input_schema)
    .map(({ name, description, input_schema }) => {
      const schema = schemaFor(request, input_schema);
      // OpenAI refuses an object's schema without `properties`.
      return {
        name,
        description: stringOf(description),
        parameters: { ...schema, properties: schema.properties ?? {} },
      };
    });
}

export function effortOf({ params }: ModelRequest): string | undefined {
  return stringOf(objectOf(params.output_config).effort) || undefined;
}

export function isInput(block: Block): block is InputBlock {
  return block.type === "text" || isAttachment(block);
}

export function isAttachment(block: Block): block is ImageBlock {
  return block.type === "image";
}

export function dataUrl({ source }: ImageBlock): string {
  return `data:${source.media_type};base64,${source.data}`;
}

/** Neither format has a flag for a failed call, and some servers refuse an empty result. */
export function resultText({ content, is_error }: ToolResultBlock): string {
  const text = (typeof content === "string" ? content : textOf(content)) || "(no text)";
  return is_error ? `Error: ${text}` : text;
}

export function resultAttachments({ content }: ToolResultBlock): InputBlock[] {
  return typeof content === "string" ? [] : content.filter(isAttachment);
}

/** Nine letters or digits, always the same for one id, so that each request extends the one before. */
export function shortId(id: string): string {
  let hash = 0xcbf29ce484222325n;
  for (let at = 0; at < id.length; at++) hash = BigInt.asUintN(64, (hash ^ BigInt(id.charCodeAt(at))) * 0x100000001b3n);
  return hash.toString(36).padStart(9, "0").slice(-9);
}
