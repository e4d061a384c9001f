// The list of requests with its filter: one agent's, or the matches among every agent's.

import { count, oneLine } from "../../base/text.js";
import { textOf } from "../../model/content.js";
import type { Block } from "../../model/types.js";
import { totalSpend } from "../../session/spend.js";
import type { Agents } from "./agents.js";
import { type Call, callLabel, hasFailed, troubleOf, troubleTag } from "./calls.js";
import { button, type Child, el, formatSpend, prose } from "./dom.js";
import { countFailures, outline, ownSpend, type Step } from "./steps.js";

/** After this many calls, a row lists only those that went wrong or started a subagent. */
const MAX_CALL_LINES = 6;
const MIN_LIST_PIXELS = 200;
const SCOPES = { all: "All", failures: "Failures", misses: "Cache misses", costliest: "Costliest" };
export type Scope = keyof typeof SCOPES;
const EXCERPT_LEAD = 16;
const EXCERPT_CHARACTERS = 120;

interface Match {
  step: Step;
  /** The request's calls that match the filter. */
  calls: Call[];
  /** The line in which the filter's words were found, if the row does not show them anyway. */
  excerpt?: string;
}

interface List {
  element: HTMLElement;
  input: HTMLInputElement;
  /** The requests that are listed under the current filter, in order. */
  steps(): Step[];
  show(step: Step): void;
  setScope(scope: Scope): void;
  focus(): void;
}

export function createList(agents: Agents, select: (step: Step) => void): List {
  const nav = el("nav");
  nav.ariaLabel = "Requests";
  const status = el("p.quiet.found");
  status.role = "status";
  const input = document.createElement("input");
  Object.assign(input, { type: "search", dir: "auto", placeholder: "Filter calls and results", ariaLabel: "Filter" });
  input.addEventListener("input", () => refilter());
  const scopes = Object.keys(SCOPES) as Scope[];
  const scopeButtons = scopes.map((name) => button("", () => setScope(name), SCOPES[name]));
  let scope: Scope = "all";
  let rows = new Map<Step, HTMLElement>();
  let selected: Step | undefined;
  /** The list is one stop for the Tab key, and the arrows move within it. */
  let tabStop: HTMLElement | undefined;
  const isFiltered = (): boolean => scope !== "all" || input.value.trim() !== "";

  function render(): void {
    const matches: Match[] = isFiltered()
      ? findMatches(agents, scope, input.value)
      : (agents.all[selected?.log ?? 0]?.steps ?? []).map((step) => ({ step, calls: step.calls }));
    rows = new Map();
    nav.replaceChildren();
    for (const [index, match] of matches.entries()) {
      const { step } = match;
      const namesAgent = isFiltered() && agents.all.length > 1 && step.log !== matches[index - 1]?.step.log;
      if (namesAgent) nav.append(el("h3.agent", prose("span.outline", agents.all[step.log]?.name ?? "")));
      if (!isFiltered() && step.prompt) {
        nav.append(el(step.log > 0 ? "h3.task" : "h3.you", prose("span", oneLine(step.prompt, 120))));
      }
      const row = button(`.row${step.undone ? ".undone" : ""}`, () => select(step), ...rowContent(match, agents));
      row.tabIndex = -1;
      rows.set(step, nav.appendChild(row));
    }
    status.replaceChildren(isFiltered() ? `${matches.length} of ${count(agents.steps.length, "request")}` : "");
    for (const [index, element] of scopeButtons.entries()) element.ariaPressed = String(scopes[index] === scope);
  }

  function markSelected(): void {
    tabStop?.removeAttribute("aria-current");
    tabStop?.setAttribute("tabindex", "-1");
    const current = selected && rows.get(selected);
    tabStop = current ?? rows.values().next().value;
    if (!tabStop) return;
    tabStop.tabIndex = 0;
    if (current) current.ariaCurrent = "true";
    // Not scrollIntoView, which would move the whole page too.
    const top = tabStop.offsetTop;
    const onScreen = Math.max(MIN_LIST_PIXELS, innerHeight - nav.getBoundingClientRect().top);
    const room = Math.max(0, Math.min(nav.clientHeight, onScreen) - tabStop.offsetHeight);
    if (top < nav.scrollTop || top > nav.scrollTop + room) nav.scrollTop = top - room / 2;
  }

  function refilter(): void {
    render();
    const [first] = rows.keys();
    if (first && isFiltered()) select(first);
    else markSelected();
  }

  function setScope(name: Scope): void {
    scope = name;
    refilter();
  }

  const controls = el("search", input, el("p.scopes", ...scopeButtons), status);
  return {
    element: el("section.list.card", controls, nav),
    input,
    steps: () => [...rows.keys()],
    setScope,
    focus: () => tabStop?.focus({ preventScroll: true }),
    show(step) {
      selected = step;
      if (!rows.has(step) && !isFiltered()) render();
      markSelected();
    },
  };
}

function rowContent({ step, calls, excerpt }: Match, agents: Agents): Child[] {
  const listed = calls.filter((call, index) => index < MAX_CALL_LINES || troubleOf(call) || agents.startedBy(call));
  const unlisted = step.calls.length - listed.length;
  // A fork knows what its original's subagents cost, also after their logs are deleted.
  const hasLostSubagents = step.delegated.length > 0 && !step.calls.some(agents.startedBy);
  const isAnswer = !step.reply?.content.some(({ type }) => type === "tool_use");
  const failure = step.failure && el("span.tag.failed", "failed");
  const lines = el(
    "span.lines",
    (listed.length === 0 || isAnswer) && el("span.line", prose("span.outline", outline(step)), failure),
    ...listed.flatMap((call) => [el("span.line", ...callLabel(call), troubleTag(call)), subagentLine(call, agents)]),
    excerpt && el("span.line.quiet.excerpt", prose("span.outline", excerpt)),
    unlisted > 0 && el("span.line.quiet", `and ${count(unlisted, "other call")}`),
    hasLostSubagents && el("span.line.quiet", `subagents: +${formatSpend(totalSpend(step.delegated))}`),
  );
  return [
    el("span.number", String(step.number)),
    lines,
    step.miss && el("span.tag.miss", "miss"),
    step.reply && el("span.size", formatSpend(ownSpend(step))),
  ];
}

function subagentLine(call: Call, agents: Agents): Child {
  const subagent = agents.startedBy(call);
  if (!subagent) return undefined;
  const failures = countFailures(subagent.steps);
  return el(
    "span.line.quiet",
    el("span.outline", `+${formatSpend(subagent.spend)} in ${count(subagent.steps.length, "request")}`),
    failures > 0 && el("span.tag.failed", `${failures} failed`),
  );
}

/** Each word must be in one and the same call, or else in the request's prompt, answer or error. */
function findMatches(agents: Agents, scope: Scope, query: string): Match[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const hasWords = (text: string): boolean => {
    const lowerCase = text.toLowerCase();
    return words.every((word) => lowerCase.includes(word));
  };
  return (scope === "costliest" ? agents.byCost : agents.steps).flatMap((step) => {
    if (scope === "misses" && !step.miss) return [];
    const inScope = scope === "failures" ? step.calls.filter(hasFailed) : step.calls;
    if (scope === "failures" && !step.failure && inScope.length === 0) return [];
    const calls = inScope.filter((call) => hasWords(callText(call)));
    const [first] = calls;
    if (first) return [{ step, calls, excerpt: excerptOf(callText(first), words, headline(first)) }];
    const text = stepText(step);
    return hasWords(text) ? [{ step, calls: inScope, excerpt: excerptOf(text, words, "") }] : [];
  });
}

function headline(call: Call): string {
  return `${call.block.name} ${call.label} ${troubleOf(call)?.tag ?? ""}`;
}

function callText(call: Call): string {
  const inputs = Object.values(call.block.input).map((value) =>
    typeof value === "string" ? value : JSON.stringify(value),
  );
  const outcome = [textOf(call.result?.content ?? []), ...(call.changed ?? []).map((path) => `changed ${path}`)];
  return [...outcome, ...inputs, headline(call), troubleOf(call)?.description].join("\n");
}

function stepText({ prompt, reply, failure, miss }: Step): string {
  const said = (block: Block): string => (block.type === "thinking" ? block.thinking : textOf([block]));
  return [...(reply?.content.map(said) ?? []), prompt, failure?.message, miss].join("\n");
}

/** The line of `text` around the first of the filter's words that is not in `shown`. */
function excerptOf(text: string, words: string[], shown: string): string | undefined {
  const word = words.find((one) => !shown.toLowerCase().includes(one));
  if (!word) return undefined;
  const at = text.toLowerCase().indexOf(word);
  const lineStart = text.lastIndexOf("\n", at) + 1;
  const start = Math.max(lineStart, at - EXCERPT_LEAD);
  const [line = ""] = text.slice(start, start + EXCERPT_CHARACTERS).split("\n");
  return (start > lineStart ? "…" : "") + oneLine(line, EXCERPT_CHARACTERS);
}
