// The chart: a column of tokens and of cost for each request, with marks for failures and cache misses.

import type { Usage } from "../../model/types.js";
import { formatTokens, promptTokens, type Total, totalSpend } from "../../session/spend.js";
import { callLabel } from "./calls.js";
import { allTokens, el, formatPrice, formatSpend, prose } from "./dom.js";
import { countFailures, outline, ownSpend, type Step } from "./steps.js";

/** The parts of a column, from the bottom up. */
export const TOKEN_KINDS: [kind: keyof Usage, label: string][] = [
  ["cacheRead", "read from cache"],
  ["cacheWrite", "written to cache"],
  ["input", "uncached"],
  ["output", "output"],
];
/** A short session does not stretch its columns over the whole width. */
const MIN_COLUMNS = 12;

type Series = [className: string, amountOf: (step: Step) => number][];

export interface Chart {
  element: HTMLElement;
  show(step: Step): void;
}

export function createChart(steps: Step[], select: (step: Step) => void): Chart {
  const columns = Math.max(steps.length, MIN_COLUMNS);
  const over = (element: HTMLElement, { number }: Step): HTMLElement => {
    element.style.left = `${((number - 1) / columns) * 100}%`;
    element.style.width = `${100 / columns}%`;
    return element;
  };
  const tokens: Series = TOKEN_KINDS.map(([kind]) => [kind, ({ reply }) => reply?.usage[kind] ?? 0]);
  const isPriced = steps.some(({ reply }) => reply?.costUsd);
  const hasSubagents = steps.some(({ delegated }) => delegated.length > 0);
  const amountOf = (spend: Total): number => (isPriced ? (spend.costUsd ?? 0) : allTokens(spend));
  const cost: Series = [
    ["cost", (step) => amountOf(ownSpend(step))],
    ["delegated", ({ delegated }) => amountOf(totalSpend(delegated))],
  ];
  const costLabel = (top: number): string =>
    `${isPriced ? formatPrice(top) : `${formatTokens(top)} tokens`} a request${hasSubagents ? ", with its subagents" : ""}`;
  const marks = el("div.marks");
  for (const step of steps) {
    if (countFailures([step]) > 0) marks.append(over(el("span.failed"), step));
    if (step.miss) marks.append(over(el("span.miss"), step));
  }
  const cursor = el("div.cursor");
  const readout = el("p.readout");
  const plots = el(
    "div.plots",
    cursor,
    marks,
    plot("tokens", tokens, steps, (top) => `${formatTokens(top)} tokens`),
    (isPriced || hasSubagents) && plot("costs", cost, steps, costLabel),
  );

  let selected: Step | undefined;
  const describe = (step?: Step): void => readout.replaceChildren(...(step ? describeStep(step) : []));
  const stepAt = ({ clientX }: MouseEvent): Step | undefined => {
    const { left, width } = plots.getBoundingClientRect();
    return steps[Math.floor(((clientX - left) / width) * columns)];
  };
  plots.addEventListener("pointermove", (event) => describe(stepAt(event) ?? selected));
  plots.addEventListener("pointerleave", () => describe(selected));
  plots.addEventListener("click", (event) => {
    const step = stepAt(event);
    if (step) select(step);
  });
  const legend = el(
    "p.legend",
    ...TOKEN_KINDS.map(([kind, label]) => el(`span.key.${kind}`, label)),
    hasSubagents && el("span.key.delegated", "subagents"),
    el("span.key.failed", "failure"),
    el("span.key.miss", "cache miss"),
  );
  return {
    element: el("div", el("header.chart-head", readout, legend), plots),
    show(step) {
      selected = step;
      over(cursor, step);
      describe(step);
    },
  };
}

function describeStep(step: Step): HTMLElement[] {
  const { reply, number, delegated, calls } = step;
  const cost = reply?.costUsd === undefined ? [] : [formatPrice(reply.costUsd)];
  const size = reply ? [`${formatTokens(promptTokens(reply.usage))} tokens in`] : [];
  const subagents = delegated.length > 0 ? [`subagents ${formatSpend(totalSpend(delegated))}`] : [];
  const figures = el("span", [`Request ${number}`, ...size, ...cost, ...subagents, ""].join(" · "));
  const [call] = calls;
  return [figures, ...(call ? callLabel(call) : [prose("span.outline", outline(step))])];
}

/** Stacked columns. Each series is one path, so thousands of steps stay quick. */
function plot(name: string, series: Series, steps: Step[], label: (top: number) => string): HTMLElement {
  const columns = Math.max(steps.length, MIN_COLUMNS);
  const totals = steps.map((step) => series.reduce((sum, [, amountOf]) => sum + amountOf(step), 0));
  const top = totals.reduce((highest, total) => Math.max(highest, total), 0);
  const gap = columns > 150 ? 0 : 0.1;
  const floors = steps.map(() => 0);
  const svg = svgElement("svg", { viewBox: `0 0 ${columns} 1`, preserveAspectRatio: "none", role: "img" });
  svg.ariaLabel = `The ${name} of each request, up to ${label(top)}`;
  for (const [className, amountOf] of series) {
    const boxes = steps.map((step, index) => {
      const floor = floors[index] ?? 0;
      const height = amountOf(step) / (top || 1);
      floors[index] = floor + height;
      return `M${index + gap} ${1 - floor}v${-height}h${1 - 2 * gap}v${height}z`;
    });
    svg.append(svgElement("path", { class: className, d: boxes.join("") }));
  }
  return el(`div.plot.${name}`, el("span", top > 0 ? label(top) : "The endpoint reported no usage"), svg);
}

function svgElement(tag: string, attributes: Record<string, string>): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
