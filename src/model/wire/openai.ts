// What the encoders of OpenAI's two formats share.

import { type JsonObject, objectOf, stringOf } from "../../base/json.js";
import { textOf } from "../content.js";
import type { Block, ImageBlock, InputBlock, ModelRequest, ToolResultBlock } from "../types.js";
import { schemaFor } from "./vendors.js";

/** Anthropic's server tools have no schema, and no counterpart here. */
export function functionsOf(request: ModelRequest): { name: string; description: string; parameters: JsonObject }[] {
  const tools = request.prompt.tools?.filter((tool) => tool.input_schema) ?? [];
  return tools.map(({ name, description, input_schema }) => {
    const schema = schemaFor(request, input_schema);
    // OpenAI refuses an object's schema without `properties`.
    const parameters = { ...schema, properties: schema.properties ?? {} };
    return { name, description: stringOf(description), parameters };
  });
}

export function effortOf({ params }: ModelRequest): string | undefined {
  return stringOf(objectOf(params.output_config).effort) || undefined;
}

export function isInput(block: Block): block is InputBlock {
  return block.type === "text" || block.type === "image";
}

export function dataUrl({ source }: ImageBlock): string {
  return `data:${source.media_type};base64,${source.data}`;
}

/** Neither format has a flag for a failed call, and some servers refuse an empty result. */
export function resultText({ content, is_error }: ToolResultBlock): string {
  const text = (typeof content === "string" ? content : textOf(content)) || "(no text)";
  return is_error ? `Error: ${text}` : text;
}

export function resultImages({ content }: ToolResultBlock): ImageBlock[] {
  return typeof content === "string" ? [] : content.filter((block) => block.type === "image");
}

/** Nine letters or digits, always the same for one id, so that each request extends the one before. */
export function shortId(id: string): string {
  let hash = 0xcbf29ce484222325n;
  for (let at = 0; at < id.length; at++) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(id.charCodeAt(at))) * 0x100000001b3n);
  }
  return hash.toString(36).padStart(9, "0").slice(-9);
}
