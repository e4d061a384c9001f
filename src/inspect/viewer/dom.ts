export type Child = Node | string | false | undefined;

/** `el("p.note", ...)`. Strings become text nodes, so nothing from a conversation is ever read as markup. */
export function el(selector: string, ...children: Child[]): HTMLElement {
  const [tag = "div", ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children) if (child) element.append(child);
  return element;
}

export function button(selector: string, onClick: () => void, ...children: Child[]): HTMLElement {
  const element = el(`button${selector}`, ...children);
  element.addEventListener("click", onClick);
  return element;
}

/** The content is built when it is first opened, so a long history costs nothing until then. */
export function fold(selector: string, heading: Child[], content: () => Child[], open = false): HTMLElement {
  const details = el(`details${selector}`, el("summary", ...heading));
  const fill = (): void => {
    if (details.childElementCount === 1) details.append(el("div", ...content()));
  };
  details.addEventListener("toggle", fill);
  details.toggleAttribute("open", open);
  if (open) fill();
  return details;
}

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

/** One step costs a fraction of a cent, so this shows more digits than the terminal does. */
export function formatPrice(dollars: number): string {
  return `$${dollars >= 1 || dollars === 0 ? dollars.toFixed(2) : dollars.toPrecision(2)}`;
}
