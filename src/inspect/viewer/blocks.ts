// One part of a request, as a person would want to read it.

import type { JsonObject } from "../../base/json.js";
import { oneLine } from "../../base/text.js";
import type { Block } from "../../model/types.js";
import type { LogRecord } from "../../session/records.js";
import type { Agents } from "./agents.js";
import { type Call, callLabel, troubleTag } from "./calls.js";
import { type Child, el, fold, formatBytes, link, prose } from "./dom.js";
import { byteLength, type Part } from "./parts.js";
import type { Step } from "./steps.js";

/** Where blocks came from, which the log records but a request does not. */
export interface Origins {
  /** For each text that minicoder added in the user's role, its kind: "context", "note" or "summary". */
  injected: Map<string, string>;
  /** The tool calls, by id. */
  calls: Map<string, Call>;
  agents: Agents;
}

export function originsOf(records: LogRecord[], steps: Step[], agents: Agents): Origins {
  const injected: Origins["injected"] = new Map();
  for (const record of records) {
    if (record.type === "compaction" && record.summary) injected.set(record.summary, "summary");
    if (record.type !== "user" || (record.kind !== "context" && record.kind !== "note")) continue;
    for (const block of record.content) if (block.type === "text") injected.set(block.text, record.kind);
  }
  const calls = new Map(steps.flatMap((step) => step.calls.map((call) => [call.block.id, call])));
  return { injected, calls, agents };
}

export function injectedKind(part: Part, origins: Origins): string | undefined {
  return part.role === "user" && part.value.type === "text" ? origins.injected.get(part.value.text) : undefined;
}

export function renderPart(part: Part, origins: Origins, open: boolean): HTMLElement {
  const [kind, gist] = headline(part, origins);
  const heading = [
    el("span.kind", kind),
    ...gist,
    Boolean(part.value.cache_control) && el("span.tag.marker", "cache marker"),
    el("span.size", formatBytes(byteLength(part.json))),
  ];
  const content = (): Child[] =>
    part.role === "tools" ? fields({ ...part.value, name: undefined }) : blockContent(part.value, origins);
  const element = fold(`.part.is-${kind}`, part.path, heading, content, open);
  element.firstElementChild?.setAttribute("title", part.path);
  return element;
}

function headline(part: Part, origins: Origins): [kind: string, gist: Child[]] {
  const words = (text: string): Child[] => [prose("span.outline", oneLine(text, 140))];
  if (part.role === "tools") return ["tool", words(part.value.name)];
  const block = part.value;
  switch (block.type) {
    case "text":
      return [injectedKind(part, origins) ?? part.role, words(block.text)];
    case "image":
      return ["image", words(block.source.media_type)];
    case "tool_use": {
      const call = origins.calls.get(block.id);
      return ["call", call ? callLabel(call) : words(block.name)];
    }
    case "tool_result": {
      const call = origins.calls.get(block.tool_use_id);
      return [block.is_error ? "error" : "result", call ? [...callLabel(call), troubleTag(call)] : words("")];
    }
    case "thinking":
      return ["thinking", words(block.thinking)];
    default:
      return [block.type === "redacted_thinking" ? "thinking" : "server", words(block.type)];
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
      const call = origins.calls.get(block.id);
      const subagent = call && origins.agents.startedBy(call);
      return [...fields(block.input), subagent && link(`#${subagent.log}/1`, "See the subagent's requests")];
    }
    case "tool_result":
      if (typeof block.content === "string") return [el("pre", block.content)];
      return block.content.flatMap((inner) =>
        inner.type === "text" ? el("pre", inner.text) : blockContent(inner, origins),
      );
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
