// A key that a tool comes across, in a .env file for instance, must reach neither the model nor the log.

import { ToolError } from "../base/errors.js";
import type { JsonObject } from "../model/types.js";
import { CLEARED_INPUT } from "../session/request.js";
import type { ToolResult } from "./tool.js";

function markerOf(key: string): string {
  return `[a key of ${key.length} characters, hidden by minicoder]`;
}

export function hideKeys(text: string, keys: string[]): string {
  return keys.reduce((rest, key) => rest.replaceAll(key, markerOf(key)), text);
}

export function withoutKeys(result: ToolResult, keys: string[]): ToolResult {
  const hide = (_: string, value: unknown): unknown => (typeof value === "string" ? hideKeys(value, keys) : value);
  const details: ToolResult["details"] = result.details && JSON.parse(JSON.stringify(result.details, hide));
  return { ...result, text: hideKeys(result.text, keys), details };
}

/** A file that is written back from what the model saw would lose the key, or all that compaction cleared. */
export function refuseMarkers(input: JsonObject, keys: string[]): void {
  const texts = Object.values(input).filter((value) => typeof value === "string");
  const marker = keys.map(markerOf).find((marker) => texts.some((text) => text.includes(marker)));
  if (marker) throw new ToolError(`Not run: ${marker} is not the real text. Use Edit on the text around it.`);
  const cleared = texts.find((text) => CLEARED_INPUT.test(text));
  if (cleared) throw new ToolError(`Not run: ${cleared} only stands for text in an old call. Give the real text.`);
}
