// The list of requests: one agent's, or those of every agent that match the filter.

import { count, oneLine } from "../../base/text.js";
import { textOf } from "../../model/content.js";
import { totalSpend } from "../../session/spend.js";
import { agents, allSteps, stepsByCost, subagentSteps } from "./agents.js";
import { type Call, callLine, hasFailed, troubleOf } from "./calls.js";
import { type Child, el, formatSpend, link, prose } from "./dom.js";
import { failuresTag } from "./overview.js";
import { addressOf, countFailures, type Step } from "./steps.js";

const EXCERPT_LEAD = 16;
const MAX_CHARACTERS = 120;

export const SCOPES = {
  All: allSteps,
  Failures: allSteps.filter((step) => countFailures([step]) > 0),
  "Cache misses": allSteps.filter(({ miss }) => miss),
  Costliest: stepsByCost,
};

export interface Row {
  step: Step;
  /** The request's calls that match the filter. */
  calls: Call[];
  /** The line in which the filter's words were found. */
  excerpt?: string;
}

/** Each word must be in one and the same call, or else in the request's prompt, answer or error. */
export function findRows(scope: Step[], query: string): Row[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const hasWords = (text: string): boolean => words.every((word) => text.toLowerCase().includes(word));
  return scope.flatMap((step) => {
    const inScope = scope === SCOPES.Failures ? step.calls.filter(hasFailed) : step.calls;
    const calls = inScope.filter((call) => hasWords(callText(call)));
    const [first] = calls;
    const text = first ? callText(first) : stepText(step);
    if (!hasWords(text)) return [];
    const shown = first ? `${first.block.name} ${first.label}`.toLowerCase() : "";
    const unseen = words.find((word) => !shown.includes(word));
    return [{ step, calls: first ? calls : inScope, excerpt: unseen && lineAround(text, unseen) }];
  });
}

function callText(call: Call): string {
  const { block, label, result, changed } = call;
  const inputs = Object.values(block.input).map((value) => (typeof value === "string" ? value : JSON.stringify(value)));
  const outcome = [textOf(result?.content ?? []), ...changed.map((path) => `changed ${path}`)];
  const trouble = troubleOf(call);
  return [...outcome, ...inputs, block.name, label, trouble?.tag, trouble?.description].join("\n");
}

function stepText({ prompt, reply, failure, miss }: Step): string {
  const said = reply?.content.map((block) => (block.type === "thinking" ? block.thinking : textOf([block]))) ?? [];
  return [...said, prompt, failure?.message, miss].join("\n");
}

function lineAround(text: string, word: string): string {
  const line = text.split("\n").find((one) => one.toLowerCase().includes(word)) ?? "";
  const start = line.toLowerCase().indexOf(word) - EXCERPT_LEAD;
  return oneLine(start > 0 ? `…${line.slice(start)}` : line, MAX_CHARACTERS);
}

/** One agent's rows stand under its prompts, and a filter's under the names of their agents. */
export function renderRows(rows: Row[], isFiltered: boolean): Child[] {
  return rows.flatMap((row, index) => {
    const { log, prompt } = row.step;
    const isNewAgent = agents.length > 1 && log !== rows[index - 1]?.step.log;
    const heading = isFiltered ? isNewAgent && agents[log]?.name : prompt;
    return [heading && prose("h3", oneLine(heading, MAX_CHARACTERS)), renderRow(row)];
  });
}

function renderRow({ step, calls, excerpt }: Row): HTMLElement {
  const { number, reply, failure, miss, spend, undone } = step;
  const isAnswer = calls.length === 0 || !reply?.content.some(({ type }) => type === "tool_use");
  const failed = failure && el("span.tag.failed", "failed");
  const lines = el(
    "span.lines",
    isAnswer && el("span.line", prose("span.outline", outline(step)), failed),
    ...calls.map((call) => el("span.line", ...callLine(call))),
    excerpt && el("span.line.quiet", prose("i.outline", excerpt)),
    subagentsLine(step),
  );
  const row = link(addressOf(step), el("span.size.number", String(number)), lines);
  if (miss) row.append(el("span.tag.miss", "miss"));
  if (reply) row.append(el("span.size", formatSpend(spend)));
  return Object.assign(row, { className: undone ? "row line undone" : "row line", tabIndex: -1 });
}

/** What came of a request without calls, in a few words. */
function outline({ request, reply, failure }: Step): string {
  if (request.purpose === "summary") return "Summary of the history";
  if (request.purpose !== "turn") return "Web search";
  if (!reply) return oneLine(failure?.message ?? "No reply was saved", MAX_CHARACTERS);
  const [firstLine = ""] = textOf(reply.content).trim().split("\n", 1);
  return oneLine(firstLine, MAX_CHARACTERS) || reply.stopReason;
}

function subagentsLine(step: Step): Child {
  const { delegated } = step;
  const failures = failuresTag(subagentSteps(step));
  if (delegated.length === 0 && !failures) return undefined;
  const cost = `subagents: +${formatSpend(totalSpend(delegated))} in ${count(delegated.length, "request")}`;
  return el("span.line.quiet", el("span.outline", cost), failures);
}
