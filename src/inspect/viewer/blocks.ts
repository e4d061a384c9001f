// One part of a request or a reply, as a person would want to read it.

import type { JsonObject } from "../../base/json.js";
import { oneLine } from "../../base/text.js";
import type { Block } from "../../model/types.js";
import { type Agent, page, subagentOf } from "./agents.js";
import { type Call, callLine } from "./calls.js";
import { type Child, el, fold, formatBytes, link, prose } from "./dom.js";
import { type Part, sizeOf } from "./parts.js";

/** The kind of each text that minicoder added in the user's role. The log tells them apart, and a request does not. */
const injectedKinds = new Map<string, string>();
for (const record of page.logs.flat()) {
  if (record.type === "compaction" && record.summary) injectedKinds.set(record.summary, "summary");
  if (record.type !== "user" || (record.kind !== "context" && record.kind !== "note")) continue;
  for (const block of record.content) if (block.type === "text") injectedKinds.set(block.text, record.kind);
}

export function renderPart(part: Part, { calls }: Agent, isOpen: boolean): HTMLElement {
  const { value } = part;
  const call = part.role === "tools" ? undefined : calls.get(callIdOf(part.value));
  const [kind, gist] = headline(part);
  const heading = [
    el("span.kind", kind),
    ...(call ? callLine(call) : [prose("span.outline", oneLine(gist, 140))]),
    Boolean(value.cache_control) && el("span.tag.marker", "cache marker"),
    el("span.size", formatBytes(sizeOf([part]))),
  ];
  const content = (): Child[] => (part.role === "tools" ? [fields({ ...value })] : blockContent(part.value, call));
  return fold(`.part.is-${kind}`, heading, content, isOpen);
}

function callIdOf(block: Block): string {
  if (block.type === "tool_use") return block.id;
  return block.type === "tool_result" ? block.tool_use_id : "";
}

function headline({ role, value }: Part): [kind: string, gist: string] {
  if (role === "tools") return ["tool", value.name];
  if (value.type === "text") return [(role === "user" && injectedKinds.get(value.text)) || role, value.text];
  if (value.type === "image") return ["image", value.source.media_type];
  if (value.type === "tool_use") return ["call", value.name];
  if (value.type === "tool_result") return [value.is_error ? "error" : "result", ""];
  if (value.type === "thinking") return ["thinking", value.thinking];
  return [value.type === "redacted_thinking" ? "thinking" : "server", value.type];
}

function blockContent(block: Block, call?: Call): Child[] {
  switch (block.type) {
    case "text":
      return [el("pre", block.text)];
    case "thinking":
      return [el("pre", block.thinking || "The API sent a signature and no text.")];
    case "image": {
      if (!block.source.data) return [el("p", "This page holds only the newest images. --json gives them all.")];
      const src = `data:${block.source.media_type};base64,${block.source.data}`;
      return [Object.assign(el("img"), { src, alt: "An image that was sent to the model" })];
    }
    case "tool_use": {
      const subagent = call && subagentOf(call);
      return [fields(block.input), subagent && link(`#${subagent.log}/1`, "See the subagent's requests")];
    }
    case "tool_result":
      if (typeof block.content === "string") return [el("pre", block.content)];
      return block.content.flatMap((inner) => blockContent(inner));
    default:
      return [fields({ ...block })];
  }
}

/** Strings are shown as the text that they are, not as escaped JSON. */
function fields(values: JsonObject): HTMLElement {
  const rows = Object.entries(values).flatMap(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    return [el("dt", name), el("dd", el("pre", text))];
  });
  return el("dl.fields", ...rows);
}
