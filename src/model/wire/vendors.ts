// What particular vendors need, in whichever format they are reached.

import { isObject, type JsonObject } from "../../base/json.js";
import type { ModelRequest } from "../types.js";

/** Behind a gateway or a bare address, only the model's name says whose rules apply. */
const VENDOR_NAMES = {
  deepseek: /^deepseek/i,
  moonshot: /^kimi/i,
  gemini: /^(models\/|google\/)?gemini/i,
  mistral: /^(mistralai\/)?(mi|dev|code|magi|mini)stral/i,
};

export function vendorOf({ dialect, params }: ModelRequest): string | undefined {
  return dialect.provider ?? Object.entries(VENDOR_NAMES).find(([, name]) => name.test(params.model))?.[0];
}

/** For the vendors that refuse a reply without thinking: what stands in where there was none, or another model's. */
export function thinkingStandIn(request: ModelRequest): string | undefined {
  const vendor = vendorOf(request);
  if (vendor === "moonshot") return " ";
  return vendor === "deepseek" ? "" : undefined;
}

/**
 * llama-server turns schemas into a grammar. It refuses the whole request over a pattern that it cannot turn, and
 * silently goes without the grammar over a large bound. Each call is still checked against all of its schema.
 * OpenAI and Gemini refuse an array without `items`.
 */
export function schemaFor({ dialect }: ModelRequest, schema: unknown): JsonObject {
  if (!dialect.otherVendor) return schema as JsonObject;
  const isDropped = (key: string, value: unknown): boolean =>
    /^(pattern|maxLength|maxItems)$/.test(key) && typeof value !== "object";
  const withItems = (value: unknown): unknown =>
    isObject(value) && [value.type].flat().includes("array") ? { ...value, items: value.items ?? {} } : value;
  return JSON.parse(JSON.stringify(schema, (key, value) => (isDropped(key, value) ? undefined : withItems(value))));
}
