// One request: its facts, why the cache missed, its layers, its reply and its raw JSON.

import { count, withCommas } from "../../base/text.js";
import type { JsonObject } from "../../model/types.js";
import { promptTokens } from "../../session/spend.js";
import { sentBody, sentPrompt } from "../sent.js";
import { injectedKind, type Origins, renderPart } from "./blocks.js";
import { TOKEN_KINDS } from "./chart.js";
import { button, type Child, el, fold, formatBytes, formatDuration, formatPrice } from "./dom.js";
import { byteLength, type Change, firstChange, type Part, partsOf, sizeOf } from "./parts.js";
import type { Step } from "./steps.js";

const LAYERS = { tools: "Tools", system: "System prompt", context: "Injected context", messages: "Messages" };
const MAX_OPEN_PARTS = 8;
const MAX_LISTED_PARTS = 12;
const EXCERPT_CHARACTERS = 160;

export function renderDetail(step: Step, origins: Origins): Child[] {
  const sent = step.sent();
  const parts = partsOf(sentPrompt(sent));
  const previous = step.previous ? partsOf(sentPrompt(step.previous.sent())) : [];
  const change = firstChange(previous, parts);
  const moved = new Set(change && previous.slice(change.index).map(({ json }) => json));
  const fresh = new Set(parts.slice(change?.index ?? previous.length).filter(({ json }) => !moved.has(json)));
  const layerOf = (part: Part): string => {
    if (part.role === "tools" || part.role === "system") return part.role;
    return injectedKind(part, origins) ? "context" : "messages";
  };
  const layers = Object.entries(LAYERS)
    .map(([name, title]) => ({ name, title, parts: parts.filter((part) => layerOf(part) === name) }))
    .filter((layer) => layer.parts.length > 0);

  const bar = el("div.bar");
  const folds = layers.map(({ name, title, parts }) => {
    const size = sizeOf(parts);
    bar.appendChild(el(`span.${name}`)).style.flexGrow = String(size);
    const added = step.previous ? parts.filter((part) => fresh.has(part)).length : 0;
    const gist =
      name === "tools"
        ? parts.map(({ value }) => ("name" in value ? value.name : "")).join(", ")
        : count(parts.length, "block");
    const heading = [
      el(`span.key.${name}`, title),
      el("span.outline", gist + (added > 0 ? `, ${added} new` : "")),
      el("span.size", formatBytes(size)),
    ];
    const isOpen = name === "messages" || (name === "context" && added > 0);
    return fold(".layer", heading, () => renderLayer(parts, fresh, origins), isOpen);
  });
  return [
    ...facts(step),
    step.miss && renderMiss(step.miss, change),
    bar,
    ...folds,
    renderReply(step, origins),
    renderRaw(sentBody(sent)),
  ];
}

function facts({ number, request, reply, undone }: Step): Child[] {
  const about = [
    request.params.model,
    request.dialect && request.dialect.api !== "messages" && `${request.dialect.api} format`,
    new Date(request.time).toLocaleTimeString(),
    reply && `took ${formatDuration(Math.max(0, reply.time - request.time))}`,
    reply?.costUsd !== undefined && formatPrice(reply.costUsd),
    undone && "undone later",
  ];
  const usage = reply && promptTokens(reply.usage) > 0 ? reply.usage : undefined;
  const tokens = TOKEN_KINDS.map(
    ([kind, label]) => usage && el(`span.key.${kind}`, el("strong", withCommas(usage[kind])), label),
  );
  return [
    el("header", el("h2", `Request ${number}`), el("p.quiet", about.filter(Boolean).join(" · "))),
    el("p.legend", ...tokens),
  ];
}

function renderMiss(cause: string, change: Change | undefined): HTMLElement {
  const heading = el("p", el("b", "Cache miss: "), `${cause}.`);
  if (!change) return el("aside", heading, el("p", "All that the previous request said is here unchanged."));
  const { before, after } = change;
  const offset = wordStart(before.json, change.offset);
  const excerpt = (tag: string, json: string): HTMLElement => {
    const start = Math.max(0, offset - EXCERPT_CHARACTERS / 4);
    const end = offset + EXCERPT_CHARACTERS;
    const differing = el(tag, json.slice(offset, end));
    return el("dd", el("pre", start > 0 && "…", json.slice(start, offset), differing, end < json.length && "…"));
  };
  return el(
    "aside",
    heading,
    el("p", "The first change is in ", el("code", before.path), `, after ${count(change.index, "unchanged block")}.`),
    el("dl", el("dt", "was"), excerpt("del", before.json), el("dt", "now"), excerpt("ins", after?.json ?? "(nothing)")),
  );
}

function wordStart(text: string, index: number): number {
  return index - (/\w*$/.exec(text.slice(Math.max(0, index - 20), index))?.[0].length ?? 0);
}

/** What the previous request already had is folded away, so the eye lands on what is new. */
function renderLayer(parts: Part[], fresh: Set<Part>, origins: Origins): Child[] {
  const firstFresh = parts.findIndex((part) => fresh.has(part));
  const old = firstFresh === -1 ? parts : parts.slice(0, Math.max(firstFresh, parts.length - MAX_LISTED_PARTS));
  const changed = old.filter((part) => fresh.has(part)).length;
  const rest = parts.slice(old.length);
  const isOpen = (part: Part): boolean => rest.length <= MAX_OPEN_PARTS && fresh.has(part) && part.role !== "assistant";
  const closed = (): Child[] => old.map((part) => renderPart(part, origins, parts.length === 1));
  const heading = [
    el(
      "span.outline",
      `${count(old.length, "earlier block")}, ${changed > 0 ? `${changed} new or changed` : "unchanged"}`,
    ),
    el("span.size", formatBytes(sizeOf(old))),
  ];
  return [
    ...(old.length > (rest.length > 0 ? 2 : MAX_OPEN_PARTS) ? [fold(".earlier", heading, closed)] : closed()),
    ...rest.map((part) => renderPart(part, origins, isOpen(part))),
  ];
}

function renderReply({ reply, failure }: Step, origins: Origins): HTMLElement {
  const parts = partsOf({ messages: [{ role: "assistant", content: reply?.content ?? [] }] });
  const content = (): Child[] => [
    failure && el("pre.prose.failure", failure.message),
    ...parts.map((part) => renderPart({ ...part, path: "" }, origins, parts.length <= MAX_OPEN_PARTS)),
  ];
  const ending = reply?.stopReason ?? (failure ? "the request failed" : "none was saved: still running, or cut off");
  const heading = [
    el("span.key.output", "Reply"),
    el("span.outline", ending),
    el("span.size", formatBytes(sizeOf(parts))),
  ];
  return fold(".layer.reply", heading, content, true);
}

function renderRaw(body: JsonObject): HTMLElement {
  const json = JSON.stringify(body);
  const heading = [
    el("span.key", "Raw JSON"),
    el("span.outline", "the body as sent"),
    el("span.size", formatBytes(byteLength(json))),
  ];
  return fold(".layer.raw", heading, () => {
    const copy = button(
      ".copy",
      () => {
        navigator.clipboard.writeText(json).then(
          () => copy.replaceChildren("Copied"),
          () => copy.replaceChildren("The browser refused"),
        );
      },
      "Copy",
    );
    return [copy, el("pre", JSON.stringify(body, null, 2))];
  });
}
