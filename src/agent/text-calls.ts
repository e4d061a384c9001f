// Notices a tool call that a model wrote as text. It is only ever a reason to ask again: the text may be a quotation.
import { sameTool } from "../policy/rules.js";
import type { Tool } from "./tool.js";

/** A tool's name where the common chat templates put it: in JSON, in an XML-like tag, or after Mistral's marker. */
const NAMED_TOOL =
  /["'](?:name|tool|function)["']\s{0,9}:\s{0,9}["']([\w-]+)|<(?:function=|invoke name="|tool_call>\s{0,9})([\w-]+)|\[TOOL_CALLS\]([\w-]+)/g;
/** What a call's own syntax ends with. */
const ENDS_IN_CALL = /(\}\s{0,9}\]?|<\/[\w:]+>)\s{0,9}(```)?$/;

/** "attempt" when the reply ends with the call, as if waiting for its result; "mention" when prose follows it. */
export function findTextCall(text: string, tools: Tool[]): "attempt" | "mention" | undefined {
  const namesTool = Array.from(text.matchAll(NAMED_TOOL), (match) => match[1] ?? match[2] ?? match[3] ?? "").some(
    (name) => tools.some((tool) => sameTool(tool.name, name)),
  );
  if (!namesTool) return undefined;
  return ENDS_IN_CALL.test(text.trimEnd().slice(-100)) ? "attempt" : "mention";
}
