// The page of `minicoder inspect`. The address holds the place, as "#log/request", so links and Back work.

import { count, oneLine, percent, withCommas } from "../../base/text.js";
import { lastOfType, ofType, statusOf } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { formatCost, formatTokens, promptTokens, totalSpend } from "../../session/spend.js";
import type { PageData } from "../data.js";
import { originsOf } from "./blocks.js";
import { createChart } from "./chart.js";
import { renderDetail } from "./detail.js";
import { type Child, el, formatPrice } from "./dom.js";
import { createList } from "./list.js";
import { type Step, stepsOf } from "./steps.js";

interface View {
  log: number;
  steps: Step[];
  show(step: Step): void;
}

const { logs, damagedLines }: PageData = JSON.parse(document.getElementById("data")?.textContent ?? "");
const headers = logs.map((records) => lastOfType(records, "header"));
const subagents = new Map(
  headers.flatMap((header, log) => (header?.subagent ? [[header.subagent.callId, `#${log}/1`]] : [])),
);
const root = document.body.appendChild(el("main"));
let view: View | undefined;
let selected: Step | undefined;

function heading(): HTMLElement {
  const [records = []] = logs;
  const { name, title, cwd } = statusOf(records);
  document.title = `${name ?? title} · minicoder inspect`;
  const started = new Date(records[0]?.time ?? 0).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const damage = damagedLines > 0 && `${count(damagedLines, "unreadable line")} skipped`;
  const about = [cwd, started, headers[0]?.sessionId.slice(0, 8), damage].filter(Boolean).join(" · ");
  return el("div", el("p.brand", "minicoder inspect"), el("h1", name ?? title), el("p.quiet", about));
}

function totals(records: LogRecord[], steps: Step[]): HTMLElement {
  const spend = totalSpend(records);
  const peak = steps.reduce((most, { reply }) => Math.max(most, reply ? promptTokens(reply.usage) : 0), 0);
  const figures: [label: string, value: string][] = [
    ["requests", withCommas(steps.length + ofType(records, "spend").length)],
    spend.costUsd ? ["cost", formatPrice(spend.costUsd)] : ["price unknown", formatCost(spend)],
    ["from cache", percent(spend.usage.cacheRead, promptTokens(spend.usage))],
    ["cache misses", withCommas(steps.filter((step) => step.miss).length)],
    ["peak context", formatTokens(peak)],
  ];
  return el("dl.totals", ...figures.map(([label, value]) => el("div", el("dt", label), el("dd", value))));
}

function agentTabs(current: number): Child {
  const tabs = logs.map((records, log) => {
    const name =
      log === 0
        ? "Main agent"
        : `${headers[log]?.subagent?.type ?? "Subagent"}: ${oneLine(statusOf(records).title, 24)}`;
    const tab = el("a", name, el("span.size", String(ofType(records, "request").length)));
    return Object.assign(tab, {
      href: `#${log}/1`,
      title: statusOf(records).title,
      ariaCurrent: String(log === current),
    });
  });
  return logs.length > 1 && el("p.tabs", ...tabs);
}

function openLog(log: number): View {
  const records = logs[log] ?? [];
  const steps = stepsOf(records);
  const origins = originsOf(records, subagents);
  const chart = createChart(steps, select);
  const list = createList(steps, select);
  list.element.classList.toggle("delegated", log > 0);
  const detail = el("article.card");
  const keys = el(
    "footer.quiet",
    el("kbd", "←"),
    el("kbd", "→"),
    " previous and next request ",
    el("kbd", "m"),
    " next cache miss",
  );
  const body =
    steps.length > 0
      ? [chart.element, el("div.columns", list.element, detail), keys]
      : [el("p", "No request was sent in this session.")];
  root.replaceChildren(el("div.page", el("header.top", heading(), totals(records, steps)), agentTabs(log), ...body));
  return {
    log,
    steps,
    show(step) {
      detail.replaceChildren(el("div", ...renderDetail(step, origins)));
      chart.show(step);
      list.show(step);
    },
  };
}

function select(step: Step | undefined): void {
  if (!step) return;
  // Browsers limit how often the history may change, so the page does not wait for it.
  selected = step;
  view?.show(step);
  history.replaceState(null, "", `#${view?.log}/${step.number}`);
}

function followAddress(): void {
  const [wanted = 0, number = 0] = location.hash.slice(1).split("/").map(Number);
  const log = logs[wanted] ? wanted : 0;
  if (view?.log !== log) view = openLog(log);
  select(view.steps[number - 1] ?? view.steps.at(-1));
}

function onKey(event: KeyboardEvent): void {
  if (!view || !selected || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
  const { steps } = view;
  const { number } = selected;
  if (event.key === "ArrowRight" || event.key === "j") select(steps[number]);
  if (event.key === "ArrowLeft" || event.key === "k") select(steps[number - 2]);
  if (event.key === "m") select([...steps.slice(number), ...steps].find((step) => step.miss));
}

addEventListener("hashchange", followAddress);
addEventListener("keydown", onKey);
followAddress();
