// Builds the page's elements, and formats its figures.

import { formatTokens, promptTokens, type Total } from "../../session/spend.js";

export type Child = Node | string | false | undefined;

/** `el("p.note", ...)`. Strings become text nodes, so nothing from a conversation is ever read as markup. */
export function el(selector: string, ...children: Child[]): HTMLElement {
  const [tag = "div", ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children) if (child) element.append(child);
  return element;
}

export function link(href: string, ...children: Child[]): HTMLElement {
  return Object.assign(el("a", ...children), { href });
}

/** An element for text in any language. Its first letter decides whether it runs from the left or the right. */
export function prose(selector: string, text: string): HTMLElement {
  return Object.assign(el(selector, text), { dir: "auto" });
}

/** The content is built when it is first opened, so a long history costs nothing until then. */
export function fold(classes: string, heading: Child[], content: () => Child[], isOpen: boolean): HTMLElement {
  const details = el(`details${classes}`, el("summary", el("span.line", ...heading)));
  const fill = (): void => {
    if (details.childElementCount === 1) details.append(el("div", ...content()));
  };
  details.addEventListener("toggle", fill);
  if (details.toggleAttribute("open", isOpen)) fill();
  return details;
}

/** Exact to a tenth, since the page compares blocks that differ by a few bytes. */
export function formatBytes(bytes: number): string {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 999_950 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export function formatDuration(milliseconds: number): string {
  if (milliseconds < 1000) return `${milliseconds} ms`;
  if (milliseconds < 90_000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return milliseconds < 5_400_000
    ? `${Math.round(milliseconds / 60_000)} min`
    : `${Math.round(milliseconds / 3_600_000)} h`;
}

export function allTokens({ usage }: Total): number {
  return promptTokens(usage) + usage.output;
}

/** Dollars, or tokens where the price is unknown. A step costs a fraction of a cent, so small sums get more digits. */
export function formatSpend(spend: Total): string {
  const dollars = spend.costUsd;
  if (!dollars) return formatTokens(allTokens(spend));
  return `$${dollars >= 1 ? dollars.toFixed(2) : dollars.toPrecision(2)}`;
}
