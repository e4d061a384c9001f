// One part of a request, as a person would want to read it.

import { oneLine } from "../../base/text.js";
import type { Block, JsonObject } from "../../model/types.js";
import type { LogRecord } from "../../session/records.js";
import { type Child, el, fold, formatBytes } from "./dom.js";
import { mainArgument } from "./list.js";
import { byteLength, type Part } from "./parts.js";

/** What the log knows about blocks that a request does not say. */
export interface Origins {
  /** By text: "context", "note" or "summary", for what minicoder added in the user's role. */
  injected: Map<string, string>;
  /** By call id: the tool and its main argument. */
  calls: Map<string, string>;
  /** By call id: the page address of the subagent that it started. */
  subagents: Map<string, string>;
}

export function originsOf(records: LogRecord[], subagents: Origins["subagents"]): Origins {
  const origins: Origins = { injected: new Map(), calls: new Map(), subagents };
  for (const record of records) {
    if (record.type === "compaction" && record.summary) origins.injected.set(record.summary, "summary");
    if (record.type !== "user" && record.type !== "reply") continue;
    for (const block of record.content) {
      if (block.type === "tool_use") origins.calls.set(block.id, `${block.name} ${mainArgument(block)}`);
      const isInjected = record.type === "user" && (record.kind === "context" || record.kind === "note");
      if (isInjected && block.type === "text") origins.injected.set(block.text, record.kind);
    }
  }
  return origins;
}

export function injectedKind(part: Part, origins: Origins): string | undefined {
  return part.role === "user" && part.value.type === "text" ? origins.injected.get(part.value.text) : undefined;
}

export function renderPart(part: Part, origins: Origins, open: boolean): HTMLElement {
  const [kind, gist] = headline(part, origins);
  const heading = [
    el("span.kind", kind),
    el("span.outline", gist),
    Boolean(part.value.cache_control) && el("span.tag.marker", "cache marker"),
    el("span.size", formatBytes(byteLength(part.json))),
  ];
  const content = (): Child[] =>
    part.role === "tools" ? fields({ ...part.value, name: undefined }) : blockContent(part.value, origins);
  const element = fold(`.part.is-${kind}`, heading, content, open);
  if (part.path) element.firstElementChild?.setAttribute("title", part.path);
  return element;
}

function headline(part: Part, origins: Origins): [kind: string, gist: string] {
  if (part.role === "tools") return ["tool", part.value.name];
  const block = part.value;
  switch (block.type) {
    case "text":
      return [injectedKind(part, origins) ?? part.role, oneLine(block.text, 140)];
    case "image":
      return ["image", block.source.media_type];
    case "tool_use":
      return ["call", `${block.name} ${mainArgument(block)}`];
    case "tool_result":
      return [block.is_error ? "error" : "result", origins.calls.get(block.tool_use_id) ?? ""];
    case "thinking":
      return ["thinking", oneLine(block.thinking, 140)];
    default:
      return [block.type === "redacted_thinking" ? "thinking" : "server", block.type];
  }
}

function blockContent(block: Block, origins: Origins): Child[] {
  switch (block.type) {
    case "text":
      return [el("pre.prose", block.text)];
    case "thinking":
      return [el("pre.prose", block.thinking || "The API sent a signature and no text.")];
    case "image": {
      if (!block.source.data)
        return [el("pre.prose", "This page holds only the newest images. --json gives them all.")];
      const src = `data:${block.source.media_type};base64,${block.source.data}`;
      return [Object.assign(el("img"), { src, alt: "An image that was sent to the model" })];
    }
    case "tool_use": {
      const href = origins.subagents.get(block.id);
      return [...fields(block.input), href && Object.assign(el("a", "See the subagent's requests"), { href })];
    }
    case "tool_result":
      if (typeof block.content === "string") return [el("pre", block.content)];
      return block.content.flatMap((inner) => blockContent(inner, origins));
    default:
      return fields({ ...block });
  }
}

/** Strings are shown as the text that they are, not as escaped JSON. */
function fields(values: JsonObject): Child[] {
  const rows = Object.entries(values).flatMap(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    return value === undefined ? [] : [el("dt", name), el("dd", el("pre", text))];
  });
  return [el("dl", ...rows)];
}
