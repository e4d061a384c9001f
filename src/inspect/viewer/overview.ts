// The top of the page: the session's totals, a tab for each agent, and a chart of its requests.

import { count, oneLine, percent, withCommas } from "../../base/text.js";
import { lastOfType, ofType, statusOf } from "../../session/chain.js";
import { formatTokens, promptTokens, totalSpend } from "../../session/spend.js";
import { type Agent, allSteps, page } from "./agents.js";
import { allTokens, type Child, el, formatSpend, link, prose } from "./dom.js";
import { addressOf, countFailures, type Step } from "./steps.js";

/** The parts of a column, from the bottom up. */
export const TOKEN_KINDS = [
  ["cacheRead", "read from cache"],
  ["cacheWrite", "written to cache"],
  ["input", "uncached"],
  ["output", "output"],
] as const;

export function renderHeader(): HTMLElement {
  const [records = []] = page.logs;
  const { name, title, cwd } = statusOf(records);
  document.title = `${name ?? title} · minicoder inspect`;
  const ids = page.logs.map((log) => lastOfType(log, "header")?.sessionId);
  // A fork knows what its original's subagents cost, also after their logs are deleted.
  const lost = ofType(records, "spend").filter(({ sessionId }) => !ids.includes(sessionId)).length;
  const about = [
    cwd,
    new Date(records[0]?.time ?? 0).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    ids[0]?.slice(0, 8),
    page.damagedLines > 0 && `${count(page.damagedLines, "unreadable line")} skipped`,
    lost > 0 && `the totals include ${count(lost, "request")} of subagents whose logs were deleted`,
  ];
  const spend = totalSpend(records);
  const peak = Math.max(0, ...allSteps.map((step) => promptTokens(step.spend.usage)));
  const failures = countFailures(allSteps);
  const totals = el(
    "dl.totals",
    figure("requests", withCommas(allSteps.length + lost)),
    figure("failures", failures > 0 ? el("span.failed", withCommas(failures)) : "0"),
    figure(spend.costUsd ? "cost" : "tokens, no price", formatSpend(spend)),
    figure("from cache", percent(spend.usage.cacheRead, promptTokens(spend.usage))),
    figure("cache misses", withCommas(allSteps.filter(({ miss }) => miss).length)),
    figure("peak context", formatTokens(peak)),
  );
  const heading = el("hgroup", prose("h1", name ?? title), el("p.quiet", about.filter(Boolean).join(" · ")));
  return el("header.top", heading, totals);
}

function figure(label: string, value: Child): HTMLElement {
  return el("div", el("dt", label), el("dd", value));
}

export function renderTab({ log, name, steps }: Agent): HTMLElement {
  const spend = totalSpend(steps.flatMap(({ reply }) => reply ?? []));
  const cost = el("span.size", formatSpend(spend));
  const tab = link(`#${log}`, el("bdi", oneLine(name, 36)), cost, failuresTag(steps));
  return Object.assign(tab, { title: name, className: "line card" });
}

export function failuresTag(steps: Step[]): Child {
  const failures = countFailures(steps);
  return failures > 0 && el("span.tag.failed", `${failures} failed`);
}

export function renderChart(steps: Step[]): HTMLElement[] {
  const top = Math.max(0, ...steps.map(({ spend }) => allTokens(spend)));
  const legend = el(
    "p.legend",
    el("span.outline", top > 0 ? `Tokens by request, up to ${formatTokens(top)}` : "The endpoint reported no usage"),
    ...TOKEN_KINDS.map(([kind, label]) => el(`span.key.${kind}`, label)),
    el("span", el("b.failed", "●"), " failure"),
    el("span", el("b.miss", "▼"), " cache miss"),
  );
  return [legend, el("div.plot", ...steps.map((step) => renderColumn(step, top || 1)))];
}

function renderColumn(step: Step, top: number): HTMLElement {
  const { number, spend, miss } = step;
  const column = link(addressOf(step));
  for (const [kind] of TOKEN_KINDS) {
    column.appendChild(el(`span.${kind}`)).style.height = `${(spend.usage[kind] / top) * 100}%`;
  }
  if (miss) column.append(el("b.miss", "▼"));
  if (countFailures([step]) > 0) column.append(el("b.failed", "●"));
  return Object.assign(column, { title: `Request ${number}: ${formatSpend(spend)}`, tabIndex: -1 });
}
