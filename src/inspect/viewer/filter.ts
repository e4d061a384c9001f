// Finds requests and calls among those of every agent.

import { oneLine } from "../../base/text.js";
import { textOf } from "../../model/content.js";
import type { Block } from "../../model/types.js";
import type { Agents } from "./agents.js";
import { type Call, hasFailed, troubleOf } from "./calls.js";
import type { Step } from "./steps.js";

export const SCOPES = { all: "All", failures: "Failures", misses: "Cache misses", costliest: "Costliest" };
export type Scope = keyof typeof SCOPES;
const EXCERPT_LEAD = 16;
const EXCERPT_CHARACTERS = 120;

export interface Match {
  step: Step;
  /** Those of its calls that match. */
  calls: Call[];
  /** Where the words were found. */
  excerpt?: string;
}

/** Each word must be in one and the same call, or else in the request's prompt, answer or error. */
export function findMatches(agents: Agents, scope: Scope, query: string): Match[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const hasWords = (text: string): boolean => {
    const lowerCase = text.toLowerCase();
    return words.every((word) => lowerCase.includes(word));
  };
  return (scope === "costliest" ? agents.byCost : agents.steps).flatMap((step) => {
    if (scope === "misses" && !step.miss) return [];
    const inScope = scope === "failures" ? step.calls.filter(hasFailed) : step.calls;
    if (scope === "failures" && !step.failure && inScope.length === 0) return [];
    const calls = inScope.filter((call) => hasWords(callText(call)));
    const [first] = calls;
    if (first) return [{ step, calls, excerpt: excerptOf(callText(first), words, headline(first)) }];
    const text = stepText(step);
    return hasWords(text) ? [{ step, calls: inScope, excerpt: excerptOf(text, words, "") }] : [];
  });
}

function headline(call: Call): string {
  return `${call.block.name} ${call.label} ${troubleOf(call)?.tag ?? ""}`;
}

function callText(call: Call): string {
  const inputs = Object.values(call.block.input).map((value) =>
    typeof value === "string" ? value : JSON.stringify(value),
  );
  return [textOf(call.result?.content ?? []), ...inputs, headline(call), troubleOf(call)?.description].join("\n");
}

function stepText({ prompt, reply, failure, miss }: Step): string {
  const said = (block: Block): string => (block.type === "thinking" ? block.thinking : textOf([block]));
  return [...(reply?.content.map(said) ?? []), prompt, failure?.message, miss].join("\n");
}

/** The line around the first word that the row does not show anyway. */
function excerptOf(text: string, words: string[], shown: string): string | undefined {
  const word = words.find((one) => !shown.toLowerCase().includes(one));
  if (!word) return undefined;
  const at = text.toLowerCase().indexOf(word);
  const lineStart = text.lastIndexOf("\n", at) + 1;
  const start = Math.max(lineStart, at - EXCERPT_LEAD);
  const [line = ""] = text.slice(start, start + EXCERPT_CHARACTERS).split("\n");
  return (start > lineStart ? "…" : "") + oneLine(line, EXCERPT_CHARACTERS);
}
