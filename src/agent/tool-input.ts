// Reads the arguments of a call as a model really writes them.
import type { Secrets } from "../base/secrets.js";
import { describeIssues } from "../files/config-file.js";
import type { JsonObject } from "../model/types.js";
import { CLEARED_INPUT } from "../session/request.js";
import type { Tool } from "./tool.js";

type Reading = { input: JsonObject; fault?: undefined } | { input?: undefined; fault: string };

/** The input as the tool takes it, or what the model must put right. */
export async function readInput(tool: Tool, given: JsonObject, secrets: Secrets): Promise<Reading> {
  const parsed = await tool.input.safeParseAsync(given);
  if (!parsed.success) return { fault: `Invalid input for ${tool.name}: ${describeIssues(parsed.error)}` };
  const fault = placeholderFault(given, secrets);
  return fault ? { fault } : { input: parsed.data };
}

/** A file that is written back from what the model saw would lose a masked key, or all that compaction cleared. */
function placeholderFault(input: JsonObject, secrets: Secrets): string | undefined {
  for (const text of Object.values(input).filter((value) => typeof value === "string")) {
    const marker = secrets.findMarker(text);
    if (marker) return `Not run: ${marker} is not the real text. Use Edit on the text around it.`;
    if (CLEARED_INPUT.test(text)) return `Not run: ${text} only stands for text in an old call. Give the real text.`;
  }
  return undefined;
}

/** The call's main argument, for its line in the terminal. */
export function labelOf(tool: Tool | undefined, input: JsonObject): string {
  try {
    if (tool?.label) return String(tool.label(tool.input.parse(input)));
  } catch {
    // Invalid input gets its own result; the line shows what there is.
  }
  return Object.values(input).find((value) => typeof value === "string") ?? "";
}
