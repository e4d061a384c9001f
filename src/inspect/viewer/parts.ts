// A request as a flat list, in the order in which the cache reads it.

import { commonPrefixLength } from "../../base/text.js";
import type { Block, ModelRequest, ToolSchema } from "../../model/types.js";
import { messagesPrompt } from "../../model/wire/messages/encode.js";

type BlockRole = "system" | "user" | "assistant";

export type Part = {
  /** Where it is in the body: "messages[2].content[0]". */
  path: string;
  /** The part as JSON, without its cache marker, which moves with each request and is no change of content. */
  json: string;
} & ({ role: "tools"; value: ToolSchema } | { role: BlockRole; value: Block });

export interface Change {
  /** How many parts both requests start with. */
  index: number;
  before: Part;
  after?: Part;
  /** The first character of their JSON that differs. */
  offset: number;
}

export function partOf(value: Block, role: BlockRole, path = ""): Part {
  return { role, value, path, json: JSON.stringify({ ...value, cache_control: undefined }) };
}

/** In formats other than Messages, these are the blocks that the body was made from. */
export function sentParts(request: ModelRequest): Part[] {
  const isMessages = (request.dialect?.api ?? "messages") === "messages";
  const { tools = [], system = [], messages } = isMessages ? messagesPrompt(request) : request.prompt;
  const blocks = (list: Block[], role: BlockRole, path: string): Part[] =>
    list.map((block, index) => partOf(block, role, `${path}[${index}]`));
  return [
    ...tools.map((value, at): Part => ({ role: "tools", value, path: `tools[${at}]`, json: JSON.stringify(value) })),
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

export function sizeOf(parts: Part[]): number {
  return new TextEncoder().encode(parts.map(({ json }) => json).join("")).length;
}
