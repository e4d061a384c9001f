import type { Usage } from "../../model/types.js";
import { formatTokens, promptTokens } from "../../session/spend.js";
import { el, formatPrice } from "./dom.js";
import { outline } from "./list.js";
import type { Step } from "./steps.js";

/** From the bottom of a column up. */
export const TOKEN_KINDS: [kind: keyof Usage, label: string][] = [
  ["cacheRead", "read from cache"],
  ["cacheWrite", "written to cache"],
  ["input", "uncached"],
  ["output", "output"],
];
/** A short session does not stretch its columns over the whole width. */
const MIN_COLUMNS = 12;

type Series = [className: string, amountOf: (step: Step) => number][];

export function createChart(
  steps: Step[],
  select: (step: Step) => void,
): { element: HTMLElement; show(step: Step): void } {
  const columns = Math.max(steps.length, MIN_COLUMNS);
  const over = (element: HTMLElement, { number }: Step): HTMLElement => {
    element.style.left = `${((number - 1) / columns) * 100}%`;
    element.style.width = `${100 / columns}%`;
    return element;
  };
  const tokens: Series = TOKEN_KINDS.map(([kind]) => [kind, ({ reply }) => reply?.usage[kind] ?? 0]);
  const cost: Series = [["cost", ({ reply }) => reply?.costUsd ?? 0]];
  const cursor = el("div.cursor");
  const readout = el("p.readout");
  const plots = el(
    "div.plots",
    cursor,
    el("div.marks", ...steps.map((step) => step.miss && over(el("span", "▾"), step))),
    plot("tokens", tokens, steps, columns, (top) => `${formatTokens(top)} tokens`),
    steps.some(({ reply }) => reply?.costUsd) &&
      plot("costs", cost, steps, columns, (top) => `${formatPrice(top)} a request`),
  );

  let selected: Step | undefined;
  const describe = (step?: Step): void => readout.replaceChildren(step ? describeStep(step) : "");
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
  const keys = [...TOKEN_KINDS, ["miss", "cache miss"]].map(([kind, label]) => el(`span.key.${kind}`, label));
  return {
    element: el("section.chart.card", el("header.chart-head", readout, el("p.legend", ...keys)), plots),
    show(step) {
      selected = step;
      over(cursor, step);
      describe(step);
    },
  };
}

function describeStep(step: Step): string {
  const { reply, number } = step;
  const cost = reply?.costUsd === undefined ? [] : [formatPrice(reply.costUsd)];
  const size = reply ? [`${formatTokens(promptTokens(reply.usage))} tokens in`] : [];
  return [`Request ${number}`, ...size, ...cost, outline(step)].join(" · ");
}

/** Stacked columns. Each series is one path, so thousands of steps stay quick. */
function plot(
  name: string,
  series: Series,
  steps: Step[],
  columns: number,
  label: (top: number) => string,
): HTMLElement {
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
