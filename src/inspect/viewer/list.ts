import { oneLine } from "../../base/text.js";
import type { ToolUseBlock } from "../../model/types.js";
import { textOf } from "../../session/chain.js";
import { formatTokens, promptTokens } from "../../session/spend.js";
import { button, el } from "./dom.js";
import type { Step } from "./steps.js";

export function createList(
  steps: Step[],
  select: (step: Step) => void,
): { element: HTMLElement; show(step: Step): void } {
  const element = el("nav.card");
  element.ariaLabel = "Requests";
  const rows = steps.map((step) => {
    if (step.prompt) element.append(el("h3", oneLine(step.prompt, 120)));
    const row = button(
      `.row${step.undone ? ".undone" : ""}`,
      () => select(step),
      el("span.number", String(step.number)),
      el("span.outline", outline(step)),
      step.miss && el("span.tag.miss", "miss"),
      step.failure && el("span.tag.failed", "failed"),
      step.reply && el("span.size", formatTokens(promptTokens(step.reply.usage))),
    );
    return element.appendChild(row);
  });
  let current: HTMLElement | undefined;
  return {
    element,
    show(step) {
      current?.removeAttribute("aria-current");
      current = rows[step.number - 1];
      if (!current) return;
      current.ariaCurrent = "true";
      // Not scrollIntoView, which would move the whole page too.
      const top = current.offsetTop;
      const room = element.clientHeight - current.offsetHeight;
      if (top < element.scrollTop || top > element.scrollTop + room) element.scrollTop = top - room / 2;
    },
  };
}

/** What came of a request, in a few words. */
export function outline({ request, reply, failure }: Step): string {
  if (request.purpose !== "turn") return request.purpose === "summary" ? "Summary of the history" : "Web search";
  if (!reply) return failure ? oneLine(failure.message, 80) : "No reply was saved";
  const [call, ...more] = reply.content.filter((block) => block.type === "tool_use");
  if (!call) return oneLine(textOf(reply.content), 80) || reply.stopReason;
  return `${call.name} ${mainArgument(call)}${more.length > 0 ? ` and ${more.length} more` : ""}`;
}

export function mainArgument({ input }: ToolUseBlock): string {
  const value = [input.file_path, input.command, ...Object.values(input)].find((one) => typeof one === "string");
  return oneLine(value ?? "", 80);
}
