// One request: its figures, what changed since the previous one, what came back, and what it sent.

import type { JsonObject } from "../../base/json.js";
import { count, withCommas } from "../../base/text.js";
import type { Block } from "../../model/types.js";
import { promptTokens } from "../../session/spend.js";
import { sentBody } from "../data.js";
import type { Agent } from "./agents.js";
import { renderPart } from "./blocks.js";
import { type Call, hasFailed, troubleOf } from "./calls.js";
import { type Child, el, fold, formatBytes, formatDuration, formatSpend } from "./dom.js";
import { TOKEN_KINDS } from "./overview.js";
import { type Change, firstChange, type Part, partOf, sentParts, sizeOf } from "./parts.js";
import type { Step } from "./steps.js";

const MAX_OPEN_PARTS = 8;
const EXCERPT_LEAD = 40;
const EXCERPT_CHARACTERS = 160;
const NEW_MESSAGES = "New or changed messages";

/** The titles of the open layers, which stay as the reader left them from one request to the next. */
const openLayers = new Set(["Reply", "Results", NEW_MESSAGES]);

export function renderDetail(step: Step, agent: Agent): Child[] {
  const sent = step.sent();
  const parts = sentParts(sent);
  const previous = step.previous ? sentParts(step.previous.sent()) : [];
  return [
    ...renderFigures(step),
    renderChange(step, firstChange(previous, parts)),
    el("h3", "What came back"),
    step.failure && el("pre.failed", step.failure.message),
    !step.failure && !step.reply && el("p", "No reply was saved: it is still running, or was cut off."),
    ...renderReply(step, agent),
    renderResults(step, agent),
    renderChanged(step),
    el("h3", "What was sent"),
    ...renderSent(parts, previous, agent),
    renderJson(".raw", "Raw request", "the body as sent", sentBody(sent)),
  ];
}

function renderFigures({ number, request, reply, spend, undone }: Step): Child[] {
  const about = [
    request.params.model,
    request.dialect && request.dialect.api !== "messages" && `${request.dialect.api} format`,
    new Date(request.time).toLocaleTimeString(),
    reply && `took ${formatDuration(Math.max(0, reply.time - request.time))}`,
    spend.costUsd && formatSpend(spend),
    undone && "undone later",
  ];
  const tokens = TOKEN_KINDS.map(([kind, label]) =>
    el(`span.key.${kind}`, `${withCommas(spend.usage[kind])} ${label}`),
  );
  return [
    el("header.legend", el("h2", `Request ${number}`), about.filter(Boolean).join(" · ")),
    promptTokens(spend.usage) > 0 && el("p.legend", ...tokens),
  ];
}

/** Nothing, for a request that only adds to the previous one and was served from the cache. */
function renderChange({ miss, previous }: Step, change: Change | undefined): Child {
  const cause = miss && el("p", el("b.miss", "Cache miss: "), `${miss}.`);
  const earlier = `request ${previous?.number}`;
  if (!change) return cause && el("aside", cause, el("p", `All that ${earlier} said is here unchanged.`));
  const { index, before, after, offset } = change;
  const place = `The first change from ${earlier} is in ${before.path}, after ${count(index, "unchanged block")}.`;
  const was = [el("dt", "was"), renderExcerpt("del", before.json, offset)];
  const now = [el("dt", "now"), after ? renderExcerpt("ins", after.json, offset) : el("dd", "(nothing)")];
  return el("aside", cause, el("p", place), el("dl.fields", ...was, ...now));
}

function renderExcerpt(tag: "del" | "ins", json: string, offset: number): HTMLElement {
  const start = Math.max(0, offset - EXCERPT_LEAD);
  const end = offset + EXCERPT_CHARACTERS;
  const differing = el(tag, json.slice(offset, end));
  return el("dd", el("pre", start > 0 && "…", json.slice(start, offset), differing, end < json.length && "…"));
}

function renderReply({ reply }: Step, agent: Agent): Child[] {
  if (!reply) return [];
  const { model, content, stopReason, usage } = reply;
  const isOpen = content.length <= MAX_OPEN_PARTS;
  const blocks = (): Child[] => content.map((block) => renderPart(partOf(block, "assistant"), agent, isOpen));
  const saved = { model, content, stopReason, usage };
  return [
    renderLayer(".reply", "Reply", stopReason, blocks),
    renderJson(".raw-reply", "Raw reply", "in one shape for every format", saved),
  ];
}

/** The results of the request's calls. They come from the log, since the last ones were never sent in a request. */
function renderResults({ calls }: Step, agent: Agent): Child {
  if (calls.length === 0) return undefined;
  // Where a call failed, the others stay closed, so that the eye lands on it.
  const areAllOpen = !calls.some(hasFailed) && calls.length <= MAX_OPEN_PARTS;
  const renderResult = (call: Call): Child => {
    if (!call.result) return undefined;
    const { callId, content, isError } = call.result;
    const block: Block = { type: "tool_result", tool_use_id: callId, content, is_error: isError };
    return renderPart(partOf(block, "user"), agent, areAllOpen || hasFailed(call));
  };
  const troubles = new Set(calls.flatMap((call) => troubleOf(call)?.description ?? []));
  const gist = [...troubles].join("; ") || "ok";
  return renderLayer(".results", "Results", gist, () => calls.map(renderResult));
}

function renderChanged({ calls }: Step): Child {
  const paths = [...new Set(calls.flatMap(({ changed }) => changed))];
  const content = (): Child[] => [el("pre", paths.join("\n"))];
  return paths.length > 0 && renderLayer(".changed", "Changed files", paths.join(", "), content);
}

/** Each layer has a meter of its share. What the previous request already had is folded away. */
function renderSent(parts: Part[], previous: Part[], agent: Agent): Child[] {
  const isMessage = ({ role }: Part): boolean => role === "user" || role === "assistant";
  const messages = parts.filter(isMessage);
  const before = previous.filter(isMessage);
  const unchanged = firstChange(before, messages)?.index ?? before.length;
  const layers = {
    Tools: parts.filter(({ role }) => role === "tools"),
    "System prompt": parts.filter(({ role }) => role === "system"),
    "Unchanged messages": messages.slice(0, unchanged),
    [NEW_MESSAGES]: messages.slice(unchanged),
  };
  const total = sizeOf(parts);
  return Object.entries(layers).map(([title, members]) => {
    if (members.length === 0) return undefined;
    const isShort = members.length <= MAX_OPEN_PARTS;
    const isOpen = ({ role }: Part): boolean => isShort && (role === "user" || role === "system");
    const blocks = (): Child[] => members.map((part) => renderPart(part, agent, isOpen(part)));
    const size = sizeOf(members);
    const meter = Object.assign(el("meter"), { value: size / total, title: "Its share of the request" });
    const gist = `${count(members.length, "block")}, ${formatBytes(size)}`;
    return renderLayer("", title, gist, blocks, meter);
  });
}

function renderJson(classes: string, title: string, gist: string, body: JsonObject): HTMLElement {
  const copy = el("button", "Copy");
  copy.onclick = () =>
    navigator.clipboard.writeText(JSON.stringify(body)).then(
      () => copy.replaceChildren("Copied"),
      () => copy.replaceChildren("The browser refused"),
    );
  const content = (): Child[] => [copy, el("pre", JSON.stringify(body, null, 2))];
  return renderLayer(`.json${classes}`, title, gist, content);
}

function renderLayer(classes: string, title: string, gist: string, content: () => Child[], meter?: Child): HTMLElement {
  const heading = [el("b", title), el("span.outline.gist", gist), meter];
  const layer = fold(`.layer${classes}`, heading, content, openLayers.has(title));
  layer.firstChild?.addEventListener("click", () => {
    if (!openLayers.delete(title)) openLayers.add(title);
  });
  return layer;
}
