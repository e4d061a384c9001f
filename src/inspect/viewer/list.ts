// The list of requests with its filter: one agent's, or the matches among every agent's.

import { count, oneLine } from "../../base/text.js";
import { textOf } from "../../model/content.js";
import { totalSpend } from "../../session/spend.js";
import type { Agents } from "./agents.js";
import { type Call, callLabel, troubleOf, troubleTag } from "./calls.js";
import { button, type Child, el, formatSpend, prose } from "./dom.js";
import { findMatches, type Match, SCOPES, type Scope } from "./filter.js";
import { countFailures, ownSpend, type Step } from "./steps.js";

/** Beyond these, a row lists only the calls that went wrong or started a subagent. */
const MAX_CALL_LINES = 6;
const MIN_LIST_PIXELS = 200;

interface List {
  element: HTMLElement;
  input: HTMLInputElement;
  /** Those that have a row, in order. */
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
  const scopes = (Object.keys(SCOPES) as Scope[]).map((name) => ({
    name,
    element: button("", () => setScope(name), SCOPES[name]),
  }));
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
    for (const { name, element } of scopes) element.ariaPressed = String(name === scope);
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

  const controls = el("search", input, el("p.scopes", ...scopes.map(({ element }) => element)), status);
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
  const failure = step.failure && el("span.tag.failed", "failed");
  const lines = el(
    "span.lines",
    listed.length === 0 && el("span.line", prose("span.outline", outline(step)), failure),
    ...listed.flatMap((call) => [el("span.line", ...callLabel(call), troubleTag(call)), subagentLine(call, agents)]),
    excerpt && el("span.line.quiet.excerpt", prose("span.outline", excerpt)),
    unlisted > 0 && el("span.line.quiet", `and ${count(unlisted, "other call")}`),
    hasLostSubagents(step, agents) && el("span.line.quiet", `subagents: +${formatSpend(totalSpend(step.delegated))}`),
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

function hasLostSubagents({ delegated, calls }: Step, agents: Agents): boolean {
  return delegated.length > 0 && !calls.some(agents.startedBy);
}

/** What came of a request without calls, in a few words. */
export function outline({ request, reply, failure }: Step): string {
  if (request.purpose !== "turn") return request.purpose === "summary" ? "Summary of the history" : "Web search";
  if (!reply) return failure ? oneLine(failure.message, 120) : "No reply was saved";
  const [firstLine = ""] = textOf(reply.content).trim().split("\n", 1);
  return oneLine(firstLine, 120) || reply.stopReason;
}
