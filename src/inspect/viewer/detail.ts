// One request: its facts, why the cache missed, what came of it, and what it sent.

import type { JsonObject } from "../../base/json.js";
import { count, withCommas } from "../../base/text.js";
import type { Block } from "../../model/types.js";
import { promptTokens, totalSpend } from "../../session/spend.js";
import { sentBody, sentPrompt } from "../data.js";
import { injectedKind, type Origins, renderPart } from "./blocks.js";
import { hasFailed, troubleOf } from "./calls.js";
import { TOKEN_KINDS } from "./chart.js";
import { button, type Child, el, fold, formatBytes, formatDuration, formatPrice, formatSpend } from "./dom.js";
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
    const heading = layerHeading(`.${name}`, title, gist + (added > 0 ? `, ${added} new` : ""), size);
    const isOpen = name === "messages" || (name === "context" && added > 0);
    return fold(".layer", name, heading, () => renderLayer(name, parts, fresh, origins), isOpen);
  });
  return [
    ...facts(step),
    step.miss && renderMiss(step.miss, change),
    el("h3", "What came back"),
    renderReply(step, origins),
    renderResults(step, origins),
    renderChanged(step),
    renderRawReply(step),
    el("h3", "What was sent"),
    bar,
    ...folds,
    renderRaw("raw", "Raw request", "the body as sent", sentBody(sent)),
  ];
}

function facts({ number, request, reply, delegated, undone }: Step): Child[] {
  const about = [
    request.params.model,
    request.dialect && request.dialect.api !== "messages" && `${request.dialect.api} format`,
    new Date(request.time).toLocaleTimeString(),
    reply && `took ${formatDuration(Math.max(0, reply.time - request.time))}`,
    reply?.costUsd !== undefined && formatPrice(reply.costUsd),
    delegated.length > 0 && `its subagents: ${formatSpend(totalSpend(delegated))}`,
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
function renderLayer(layer: string, parts: Part[], fresh: Set<Part>, origins: Origins): Child[] {
  if (layer === "tools") return parts.map((part) => renderPart(part, origins, false));
  const firstFresh = parts.findIndex((part) => fresh.has(part));
  const old = firstFresh === -1 ? parts : parts.slice(0, Math.max(firstFresh, parts.length - MAX_LISTED_PARTS));
  const changed = old.filter((part) => fresh.has(part)).length;
  const rest = parts.slice(old.length);
  const isOpen = (part: Part): boolean => rest.length <= MAX_OPEN_PARTS && fresh.has(part) && part.role !== "assistant";
  const closed = (): Child[] => old.map((part) => renderPart(part, origins, parts.length === 1));
  const gist = `${count(old.length, "earlier block")}, ${changed > 0 ? `${changed} new or changed` : "unchanged"}`;
  const heading = [el("span.outline", gist), el("span.size", formatBytes(sizeOf(old)))];
  const foldsOld = old.length > (rest.length > 0 ? 2 : MAX_OPEN_PARTS);
  return [
    ...(foldsOld ? [fold(".earlier", `earlier ${layer}`, heading, closed)] : closed()),
    ...rest.map((part) => renderPart(part, origins, isOpen(part))),
  ];
}

/** A reply or its results as parts. Each path names the request, so that no two requests share a fold's state. */
function outcomeParts({ log, number }: Step, name: string, role: "user" | "assistant", content: Block[]): Part[] {
  const parts = partsOf({ messages: [{ role, content }] });
  return parts.map((part, index) => ({ ...part, path: `${name} ${log}/${number}, block ${index + 1}` }));
}

function renderReply(step: Step, origins: Origins): HTMLElement {
  const { reply, failure } = step;
  const parts = outcomeParts(step, "reply", "assistant", reply?.content ?? []);
  const content = (): Child[] => [
    failure && el("pre.prose.failure", failure.message),
    ...parts.map((part) => renderPart(part, origins, parts.length <= MAX_OPEN_PARTS)),
  ];
  const ending = reply?.stopReason ?? (failure ? "the request failed" : "none was saved: still running, or cut off");
  return fold(".layer.reply", "reply", layerHeading(".output", "Reply", ending, sizeOf(parts)), content, true);
}

/** The results of the request's calls. They come from the log, since the last ones were never sent in a request. */
function renderResults(step: Step, origins: Origins): Child {
  const answered = step.calls.flatMap((call) => (call.result ? [{ call, result: call.result }] : []));
  if (answered.length === 0) return undefined;
  const blocks = answered.map(({ result: { callId, content, isError } }): Block => {
    return { type: "tool_result", tool_use_id: callId, content, is_error: isError };
  });
  const parts = outcomeParts(step, "results", "user", blocks);
  const failed = answered.map(({ call }) => hasFailed(call));
  const troubles = new Set(step.calls.flatMap((call) => troubleOf(call)?.description ?? []));
  const heading = layerHeading(".tools", "Results", [...troubles].join("; ") || "ok", sizeOf(parts));
  heading[1]?.classList.toggle("failure", failed.includes(true));
  // Where a call failed, the others stay closed, so that the eye lands on it.
  const isOpen = (index: number): boolean =>
    failed.includes(true) ? failed[index] === true : parts.length <= MAX_OPEN_PARTS;
  const content = (): Child[] => parts.map((part, index) => renderPart(part, origins, isOpen(index)));
  return fold(".layer.results", "results", heading, content, true);
}

function renderChanged({ calls }: Step): Child {
  const paths = [...new Set(calls.flatMap(({ changed }) => changed ?? []))];
  const heading = [el("span.key", "Changed files"), el("span.outline", paths.join(", "))];
  return paths.length > 0 && fold(".layer.changed", "changed", heading, () => [el("pre", paths.join("\n"))]);
}

function renderRawReply({ reply }: Step): Child {
  if (!reply) return undefined;
  const { model, content, stopReason, usage } = reply;
  const gist = "as saved, in one shape for every format";
  return renderRaw("raw-reply", "Raw reply", gist, { model, content, stopReason, usage });
}

function renderRaw(name: string, title: string, gist: string, body: JsonObject): HTMLElement {
  const json = JSON.stringify(body);
  const copy = button(".copy", copyJson, "Copy");
  function copyJson(): void {
    navigator.clipboard.writeText(json).then(
      () => copy.replaceChildren("Copied"),
      () => copy.replaceChildren("The browser refused"),
    );
  }
  const content = (): Child[] => [copy, el("pre", JSON.stringify(body, null, 2))];
  return fold(`.layer.json.${name}`, name, layerHeading("", title, gist, byteLength(json)), content);
}

function layerHeading(colourClass: string, title: string, gist: string, bytes: number): HTMLElement[] {
  return [el(`span.key${colourClass}`, title), el("span.outline", gist), el("span.size", formatBytes(bytes))];
}
