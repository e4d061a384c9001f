// Reads the arguments of a call as a model really writes them.
import type { JsonObject } from "../../base/json.js";
import { describeIssues } from "../../files/config-file.js";
import { CLEARED_INPUT } from "../../session/omissions.js";
import { NotRun } from "../events.js";
import type { Tool } from "../tool.js";
import { droppedArguments, mendInput } from "./loose-input.js";
import { inputSchemaOf } from "./tool-schema.js";

/** Claude Code's tools take these, and ours do the same work without them. */
const HARMLESS = `description explanation justification activeForm metadata annotations preview prompt allowedPrompts
  planFilePath run_in_background`.split(/\s+/);
const FOLDER_NAMES = /^(cwd|dir|directory|work(ing)?_?dir(ectory)?)$/i;

/**
 * The input as the tool takes it, with any remark for the model. An unknown argument may be what made the call safe, so
 * it stops a built-in tool. A user's own tool, and input that a hook or host has rewritten, run with a remark.
 */
export async function readInput(
  tool: Tool,
  given: JsonObject,
  { rewritten, isUsersTool }: { rewritten: boolean; isUsersTool: boolean },
): Promise<{ input: JsonObject; remark?: string }> {
  const meant = meantInput(tool, given);
  const parsed = await tool.input.safeParseAsync(meant);
  const schema = inputSchemaOf(tool);
  const names = Object.keys(Object(schema.properties));
  const known = names.length > 0 ? `Its arguments are: ${names.join(", ")}.` : "It takes none.";
  if (!parsed.success) {
    const hasOthers = names.length > 0 && Object.keys(meant).some((name) => !names.includes(name));
    const fault = `Invalid input for ${tool.name}: ${describeIssues(parsed.error)}`;
    throw new NotRun("invalid", hasOthers ? `${fault}. ${known}` : fault);
  }
  // A file that is written back from an old call would lose all that compaction cleared.
  const cleared = Object.values(meant).find((value) => typeof value === "string" && CLEARED_INPUT.test(value));
  if (cleared) {
    throw new NotRun("invalid", `Not run: ${cleared} only stands for text in an old call. Give the real text.`);
  }

  const unknown = droppedArguments(meant, parsed.data, schema)
    .filter((path) => isUsersTool || !HARMLESS.includes(path.at(-1) ?? ""))
    .map((path) => path.join("."));
  if (unknown.length === 0) return { input: parsed.data };
  const complaint = `${tool.name} has no argument ${unknown.join(" or ")}`;
  if (rewritten || isUsersTool) {
    return { input: parsed.data, remark: `[${complaint}, so it was ignored.]` };
  }
  const wantsFolder = names.includes("command") && unknown.some((name) => FOLDER_NAMES.test(name));
  const next = wantsFolder
    ? "To run in another folder, start the command with cd FOLDER &&"
    : "Call it again with only those.";
  throw new NotRun("invalid", `Not run: ${complaint}. ${known} ${next}`);
}

/** Input that the tool takes whole stays as it is, since its schema may read it in a way of its own. */
function meantInput(tool: Tool, given: JsonObject): JsonObject {
  const schema = inputSchemaOf(tool);
  const parsed = tool.jsonSchema ? undefined : tryUsersCode(() => tool.input.parse(given));
  return parsed && droppedArguments(given, parsed, schema).length === 0 ? given : mendInput(given, schema);
}

/** The call's main argument, for its line in the terminal. */
export function labelOf(tool: Tool | undefined, given: JsonObject): string {
  const input = tool ? meantInput(tool, given) : given;
  // Invalid input gets its own result; the line shows what there is.
  const label = tryUsersCode(() => tool?.label && String(tool.label(tool.input.parse(input))));
  return label ?? Object.values(input).find((value) => typeof value === "string") ?? "";
}

/** A user's schema or `label` may throw anything, and an asynchronous schema always throws. `readInput` reports faults. */
function tryUsersCode<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
