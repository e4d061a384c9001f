// The page of `minicoder inspect`. Its rows, columns and tabs are links to "#log/request", so Back works.

import { count } from "../../base/text.js";
import { agents, allSteps, stepsByCost } from "./agents.js";
import { renderDetail } from "./detail.js";
import { el } from "./dom.js";
import { findRows, renderRows, SCOPES } from "./list.js";
import { renderChart, renderHeader, renderTab } from "./overview.js";
import { addressOf, type Step } from "./steps.js";

const KEYS = "j and k: next and previous request · f: next failure · m: next cache miss · c: costliest · /: filter";

const chart = el("section.chart.card");
const nav = Object.assign(el("nav"), { ariaLabel: "Requests" });
const found = el("output.quiet.found");
const detail = el("article.card");
const input = document.createElement("input");
Object.assign(input, { type: "search", dir: "auto", placeholder: "Filter calls and results", ariaLabel: "Filter" });
let scope = allSteps;
let listed: Step[] = [];
let selected: Step | undefined;

function isFiltered(): boolean {
  return scope !== allSteps || input.value.trim() !== "";
}

function renderList(log: number): void {
  const rows = findRows(isFiltered() ? scope : (agents[log]?.steps ?? []), input.value);
  listed = rows.map(({ step }) => step);
  nav.replaceChildren(el("div", ...renderRows(rows, isFiltered())));
  found.textContent = isFiltered() ? `${rows.length} of ${count(allSteps.length, "request")}` : "";
}

function applyFilter(): void {
  renderList(selected?.log ?? 0);
  select(isFiltered() ? listed[0] : selected);
}

function clearFilter(log: number): void {
  input.value = "";
  scope = allSteps;
  const allRadio = filter.querySelector<HTMLInputElement>("[type=radio]");
  if (allRadio) allRadio.checked = true;
  renderList(log);
}

function renderScope([name, steps]: [string, Step[]]): HTMLElement {
  const radio = Object.assign(el("input"), { type: "radio", name: "scope", checked: steps === scope });
  radio.oninput = () => {
    scope = steps;
  };
  return el("label", radio, name);
}

function select(step: Step | undefined): void {
  const agent = step && agents[step.log];
  if (!agent) return;
  if (step.log !== selected?.log) {
    chart.replaceChildren(...renderChart(agent.steps));
    if (!isFiltered()) renderList(step.log);
  }
  selected = step;
  detail.replaceChildren(el("div", ...renderDetail(step, agent)));
  detail.scrollTop = 0;
  markLinks(step);
  // This comes last: browsers limit how often the history may change, and the page must update regardless.
  history.replaceState(null, "", addressOf(step));
}

/** Only the current row takes the Tab key. The arrows move within the list. */
function markLinks(step: Step): void {
  for (const link of document.querySelectorAll("[aria-current]")) link.ariaCurrent = null;
  const links = document.querySelectorAll(`[href="${addressOf(step)}"], .tabs [href="#${step.log}"]`);
  for (const link of links) link.ariaCurrent = "true";
  nav.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
  currentRow()?.setAttribute("tabindex", "0");
  currentRow()?.scrollIntoView({ block: "nearest" });
}

function currentRow(): HTMLElement | null {
  return nav.querySelector("[aria-current]");
}

function followAddress(): void {
  const [log = 0, number = 0] = location.hash.slice(1).split("/").map(Number);
  const steps = (agents[log] ?? agents[0])?.steps ?? [];
  select(steps[number - 1] ?? steps.at(-1));
}

/** The request that a key leads to. The keys that also scroll count only inside the list. */
function stepForKey(key: string, isInList: boolean, current: Step): Step | undefined {
  const row = listed.indexOf(current);
  const nextOf = (steps: Step[]): Step | undefined =>
    steps.find((step) => allSteps.indexOf(step) > allSteps.indexOf(current)) ?? steps[0];
  if (key === "ArrowRight" || key === "j" || (isInList && key === "ArrowDown")) return listed[row + 1] ?? current;
  if (key === "ArrowLeft" || key === "k" || (isInList && key === "ArrowUp")) return listed[row - 1] ?? current;
  if (isInList && key === "Home") return listed[0];
  if (isInList && key === "End") return listed.at(-1);
  if (key === "f") return nextOf(SCOPES.Failures);
  if (key === "m") return nextOf(SCOPES["Cache misses"]);
  return key === "c" ? stepsByCost[0] : undefined;
}

function onKey(event: KeyboardEvent): void {
  const { key, target } = event;
  if (!selected || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target === input) {
    if (key !== "Enter" && key !== "ArrowDown") return;
    currentRow()?.focus();
  } else if (key === "/") {
    input.focus();
    input.select();
  } else {
    const step = event.shiftKey ? undefined : stepForKey(key, nav.contains(document.activeElement), selected);
    if (!step) return;
    if (isFiltered() && !listed.includes(step)) clearFilter(step.log);
    select(step);
    currentRow()?.focus();
    const goal = key === "f" ? "pre.failed, .results .part:has(.tag.failed)" : "h2";
    detail.querySelector(goal)?.scrollIntoView({ block: "nearest" });
  }
  event.preventDefault();
}

const filter = el("search", input, ...Object.entries(SCOPES).map(renderScope), found);
const columns = el("main", el("section.list.card", filter, nav), detail);
document.body.append(renderHeader());
if (agents.length > 1) document.body.append(el("p.tabs", ...agents.map(renderTab)));
if (allSteps.length > 0) document.body.append(chart, columns, el("footer.quiet", KEYS));
else document.body.append(el("p", "No request was sent in this session."));
filter.addEventListener("input", applyFilter);
addEventListener("hashchange", followAddress);
addEventListener("keydown", onKey);
followAddress();
