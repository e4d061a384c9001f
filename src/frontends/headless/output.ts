// What print mode writes. Stdout carries only the answer or JSON; everything for a person goes to stderr.

import type { Agent } from "../../agent/agent.js";
import type { AgentEvent, TurnResult } from "../../agent/events.js";
import type { JsonObject } from "../../base/json.js";
import { inert } from "../../base/terminal-text.js";
import { count, oneLine, unicodeEscape } from "../../base/text.js";
import { formatCost } from "../../session/spend.js";
import { tellingLines } from "../../shell/failure-lines.js";
import { shortEnding, succeeded } from "../../shell/outcome.js";
import { contentLines, printedLines, SUCCESS_TAIL_LINES } from "../shared/results.js";
import { tell } from "../shared/stderr.js";
import type { Prompt } from "./input.js";

/** A call that takes longer than this gets a line before it ends. */
const SLOW_CALL_MS = 3000;

export interface Outcome extends TurnResult {
  structuredOutput?: JsonObject;
  /** The turn ended with no answer that fits --json-schema. */
  schemaUnmet?: boolean;
  /** The `origin` that the host program sent with the prompt, which the result repeats. */
  origin?: JsonObject;
}

/** One output format. */
export interface Output {
  turnStarted?(agent: Agent, prompt: Prompt, signal: AbortSignal): Promise<void>;
  event(event: AgentEvent): void;
  /** `agent` is undefined when the run failed before the agent could start. */
  turnEnded(outcome: Outcome, isFailure: boolean, agent?: Agent): void;
  end?(): void;
}

/** One line of JSON. What a terminal or a line splitter would act on is escaped, beyond what JSON requires. */
export function writeJson(value: unknown): void {
  const line = JSON.stringify(value).replace(/[\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, unicodeEscape);
  process.stdout.write(`${line}\n`);
}

export function textOutput(): Output {
  // A reply's text is held until it is clear whether it is the answer or a remark on the way.
  let held = "";
  const reminders = new Map<string, NodeJS.Timeout>();
  const release = (): void => {
    if (held.trim()) tell(held.trim());
    held = "";
  };
  return {
    event(event: AgentEvent): void {
      if (event.type === "reply" && !event.parentCallId) {
        release();
        held = event.reply.content.map((block) => (block.type === "text" ? block.text : "")).join("");
      } else if (event.type === "tool_started") {
        release();
        reminders.set(event.call.id, setTimeout(tell, SLOW_CALL_MS, `${callLine(event)}  running…`));
      } else if (event.type === "tool_finished") {
        clearTimeout(reminders.get(event.call.id));
        reminders.delete(event.call.id);
        tell(resultLines(event).join("\n"));
      } else if (event.type === "compacted" || (event.type === "notice" && event.level === "info")) {
        tell(`  ${event.text}`);
      }
    },
    turnEnded(outcome: Outcome): void {
      if (outcome.stop !== "done") release();
      else if (outcome.text) process.stdout.write(inert(outcome.text).replace(/\n?$/, "\n"));
      held = "";
      for (const line of outcome.receipt) tell(`  ${line}`);
      if (outcome.steps === 0) return;
      const seconds = (outcome.durationMs / 1000).toFixed(1);
      tell(`  ${seconds}s · ${count(outcome.steps, "step")} · ${formatCost(outcome)}`);
    },
  };
}

function callLine({ call, label, parentCallId }: Extract<AgentEvent, { label: string }>): string {
  return `${parentCallId ? "    " : "  "}${call.name.toLowerCase()} ${oneLine(label, 200)}`.trimEnd();
}

function resultLines(event: Extract<AgentEvent, { type: "tool_finished" }>): string[] {
  const { text, isError, details: { summary = "", command } = {} } = event.result;
  const indented = (lines: string[]): string[] => lines.map((line) => `      ${oneLine(line, 400)}`);
  // The error of any tool but Bash, a denial included, is short, so it is shown whole.
  if (!command && isError) return [`${callLine(event)}  FAILED ${summary}`.trimEnd(), ...indented([text])];
  if (!command) return [`${callLine(event)}  ${summary}`.trimEnd()];

  const lines = printedLines(text, command).filter((line) => line.trim() !== "");
  if (succeeded(command)) {
    const tail = contentLines(lines, command).slice(-SUCCESS_TAIL_LINES);
    return [callLine(event), ...indented(tail)];
  }
  const { blocked, ...unblocked } = command;
  const cause = tellingLines(lines, 3);
  if (blocked) cause.push(`the sandbox blocked: ${blocked}`);
  const verdict = blocked === undefined ? "FAILED" : "BLOCKED";
  return [`${callLine(event)}  ${verdict} ${shortEnding(unblocked)}`, ...indented(cause)];
}
