// The page of `minicoder inspect`. The address holds the place, as "#log/request", so links and Back work.

import type { PageData } from "../data.js";
import { agentsOf } from "./agents.js";
import { type Origins, originsOf } from "./blocks.js";
import { type Chart, createChart } from "./chart.js";
import { renderDetail } from "./detail.js";
import { el } from "./dom.js";
import { renderHeader, renderTabs } from "./header.js";
import { createList } from "./list.js";
import { countFailures, type Step } from "./steps.js";

const KEY_HINTS: [key: string, meaning: string][] = [
  ["← →", "previous and next request"],
  ["f", "next failure"],
  ["m", "next cache miss"],
  ["c", "costliest request"],
  ["/", "filter"],
];

const {
  logs,
  damagedLines,
  changedFiles = {},
}: PageData = JSON.parse(document.getElementById("data")?.textContent ?? "");
const agents = agentsOf(logs);
const changedByCall = new Map(Object.entries(changedFiles));
for (const call of agents.steps.flatMap(({ calls }) => calls)) call.changed = changedByCall.get(call.block.id);
const list = createList(agents, select);
const tabs = renderTabs(agents);
const chartCard = el("section.chart.card");
const detail = el("article.card");
let view: { log: number; chart: Chart; origins: Origins } | undefined;
let selected: Step | undefined;

function openLog(log: number): NonNullable<typeof view> {
  const { steps = [], records = [] } = agents.all[log] ?? {};
  const chart = createChart(steps, select);
  chartCard.replaceChildren(chart.element);
  for (const [index, tab] of tabs.entries()) tab.ariaCurrent = String(index === log);
  return { log, chart, origins: originsOf(records, steps, agents) };
}

function select(step: Step | undefined): void {
  if (!step) return;
  if (view?.log !== step.log) view = openLog(step.log);
  selected = step;
  detail.replaceChildren(el("div", ...renderDetail(step, view.origins)));
  view.chart.show(step);
  list.show(step);
  // This comes last: browsers limit how often the history may change, and the page must update regardless.
  history.replaceState(null, "", `#${step.log}/${step.number}`);
}

function followAddress(): void {
  const [log = 0, number = 0] = location.hash.slice(1).split("/").map(Number);
  const steps = (agents.all[log] ?? agents.all[0])?.steps ?? [];
  select(steps[number - 1] ?? steps.at(-1));
}

/** The request that a key leads to. The keys that also scroll the page count only inside the list. */
function stepForKey(key: string, isInList: boolean, current: Step): Step | undefined {
  const listed = list.steps();
  const row = listed.indexOf(current);
  const after = agents.steps.indexOf(current) + 1;
  const onwards = [...agents.steps.slice(after), ...agents.steps.slice(0, after)];
  if (key === "ArrowRight" || key === "j" || (isInList && key === "ArrowDown")) return listed[row + 1] ?? current;
  if (key === "ArrowLeft" || key === "k" || (isInList && key === "ArrowUp")) return listed[row - 1] ?? current;
  if (isInList && key === "Home") return listed[0];
  if (isInList && key === "End") return listed.at(-1);
  if (key === "f") return onwards.find((step) => countFailures([step]) > 0);
  if (key === "m") return onwards.find((step) => step.miss);
  return key === "c" ? agents.byCost[0] : undefined;
}

/** Scrolls the page as little as it takes to show the start of the request, or of the part that a key led to. */
function reveal(part: Element): void {
  const { height } = part.getBoundingClientRect();
  const lowest = innerHeight - Math.min(height, innerHeight / 2);
  if (detail.getBoundingClientRect().top < 0) detail.scrollIntoView();
  scrollBy(0, Math.max(0, part.getBoundingClientRect().top - lowest));
}

function onKey(event: KeyboardEvent): void {
  const { key, target } = event;
  if (!selected || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target === list.input) {
    if (key !== "Enter" && key !== "ArrowDown") return;
    list.focus();
  } else if (key === "/") {
    list.input.focus();
    list.input.select();
  } else {
    const isInList = target instanceof Element && target.matches(".row");
    const step = event.shiftKey ? undefined : stepForKey(key, isInList, selected);
    if (!step) return;
    select(step);
    list.focus();
    reveal(key === "f" ? (detail.querySelector(".results, pre.failure") ?? detail) : detail);
  }
  event.preventDefault();
}

const hints = KEY_HINTS.map(([key, meaning]) => el("span", el("kbd", key), ` ${meaning}`));
const body =
  agents.steps.length > 0
    ? [chartCard, el("div.columns", list.element, detail), el("footer.quiet", ...hints)]
    : [el("p", "No request was sent in this session.")];
const header = renderHeader(agents, damagedLines, list.setScope);
document.body.append(el("main.page", header, tabs.length > 1 && el("p.tabs", ...tabs), ...body));
addEventListener("hashchange", followAddress);
addEventListener("keydown", onKey);
followAddress();
