// A request as a flat list, in the order in which the cache reads it.

import { commonPrefixLength } from "../../base/text.js";
import type { Block, Prompt, ToolSchema } from "../../model/types.js";

export type Part = {
  /** Where it is in the body: "messages[2].content[0]". */
  path: string;
  /** The part as JSON, without its cache marker, which moves with each request and is no change of content. */
  json: string;
} & ({ role: "tools"; value: ToolSchema } | { role: "system" | "user" | "assistant"; value: Block });

export interface Change {
  /** How many parts both requests start with. */
  index: number;
  before: Part;
  after?: Part;
  /** The first character of their JSON that differs. */
  offset: number;
}

export function partsOf({ tools = [], system = [], messages }: Prompt): Part[] {
  const blocks = (list: Block[], role: "system" | "user" | "assistant", path: string): Part[] =>
    list.map((value, index) => {
      return { role, value, path: `${path}[${index}]`, json: JSON.stringify({ ...value, cache_control: undefined }) };
    });
  return [
    ...tools.map(
      (value, index): Part => ({ role: "tools", value, path: `tools[${index}]`, json: JSON.stringify(value) }),
    ),
    ...blocks(system, "system", "system"),
    ...messages.flatMap(({ role, content }, index) => blocks(content, role, `messages[${index}].content`)),
  ];
}

/** Where two requests first differ. Undefined when `current` only adds to the end of `previous`. */
export function firstChange(previous: Part[], current: Part[]): Change | undefined {
  const index = previous.findIndex(({ json, path }, at) => json !== current[at]?.json || path !== current[at].path);
  const before = previous[index];
  const after = current[index];
  return before && { index, before, after, offset: commonPrefixLength(before.json, after?.json ?? "") };
}

export function byteLength(text: string): number {
  return new TextEncoder().encode(text).length;
}

export function sizeOf(parts: Part[]): number {
  return parts.reduce((sum, part) => sum + byteLength(part.json), 0);
}
