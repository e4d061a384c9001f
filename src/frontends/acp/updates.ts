// What an editor is shown: the agent's events, a saved conversation and a command's output, as the protocol's updates.

import { resolve } from "node:path";
import type * as acp from "@agentclientprotocol/sdk";
import type { Agent } from "../../agent/agent.js";
import type { AgentEvent, TurnResult } from "../../agent/events.js";
import type { CommandOutput } from "../../agent/extension.js";
import type { ToolCall } from "../../agent/tool.js";
import { inert, plainText } from "../../base/terminal-text.js";
import { oneLine } from "../../base/text.js";
import { monotonicMs } from "../../base/time.js";
import type { InputBlock } from "../../model/types.js";
import type { LogRecord } from "../../session/records.js";
import { contextTokens } from "../../session/size.js";
import { totalSpend } from "../../session/spend.js";
import { succeeded } from "../../shell/outcome.js";
import { type FinishedCall, finishedCall, transcriptOf } from "../shared/results.js";

/** Each update replaces the output so far, so a running command shows only its end, a few times a second. */
const LIVE_OUTPUT = { characters: 4000, everyMs: 100 };
const KINDS = new Map<string, acp.ToolKind>([
  ["Read", "read"],
  ["Write", "edit"],
  ["Edit", "edit"],
  ["Bash", "execute"],
  ["Glob", "search"],
  ["Grep", "search"],
  ["WebFetch", "fetch"],
  ["WebSearch", "fetch"],
  ["Agent", "think"],
  ["EnterPlanMode", "switch_mode"],
  ["ExitPlanMode", "switch_mode"],
]);

/** Turns the events of one conversation into updates. */
export class EventUpdates {
  /** The stop reason of the main agent's latest reply. */
  lastStopReason: string | undefined;
  readonly #output = new Map<string, { tail: string; shownAt: number }>();
  #isSpeaking = false;

  constructor(readonly cwd: string) {}

  of(event: AgentEvent): acp.SessionUpdate[] {
    switch (event.type) {
      case "text":
      case "thinking":
        // A subagent's words are for its parent, and come back as the result of that call.
        if (event.parentCallId) return [];
        this.#isSpeaking = true;
        return [speech(event)];
      case "reply":
        if (event.parentCallId) return [];
        this.#isSpeaking = false;
        this.lastStopReason = event.reply.stopReason;
        return [];
      case "retry": {
        // Text that the editor was sent cannot be taken back, so the user is told that the reply starts again.
        const voided = this.#isSpeaking && !event.parentCallId ? "The reply broke off here and starts again: " : "";
        this.#isSpeaking = false;
        return [remark(`${voided}${event.reason}; retry ${event.attempt} of ${event.maxAttempts}.`)];
      }
      case "tool_started": {
        const call = describeCall(event.call, event.label, this.cwd);
        return [{ ...call, sessionUpdate: "tool_call", status: "in_progress" }];
      }
      case "tool_output":
        return this.#liveOutput(event.callId, event.text);
      case "tool_finished":
        this.#output.delete(event.call.id);
        return [{ sessionUpdate: "tool_call_update", ...describeFinished(finishedCall(event), this.cwd) }];
      case "notice":
        return [remark(event.level === "warning" ? `Warning: ${event.text}` : event.text)];
      case "compacted":
        return [remark(event.text)];
      default:
        return [];
    }
  }

  #liveOutput(toolCallId: string, text: string): acp.SessionUpdate[] {
    const output = this.#output.get(toolCallId) ?? { tail: "", shownAt: Number.NEGATIVE_INFINITY };
    this.#output.set(toolCallId, output);
    output.tail = (output.tail + text).slice(-LIVE_OUTPUT.characters);
    if (monotonicMs() - output.shownAt < LIVE_OUTPUT.everyMs) return [];
    output.shownAt = monotonicMs();
    return [{ sessionUpdate: "tool_call_update", toolCallId, content: [codeContent(plainText(output.tail))] }];
  }
}

export function replayUpdates(chain: readonly LogRecord[], cwd: string): acp.SessionUpdate[] {
  return transcriptOf(chain).flatMap((entry): acp.SessionUpdate[] => {
    if ("call" in entry) return [{ sessionUpdate: "tool_call", ...describeFinished(entry.call, cwd) }];
    if ("text" in entry) return [speech(entry)];
    return entry.content.map((block) => ({ sessionUpdate: "user_message_chunk", content: contentOf(block) }));
  });
}

/** The updates that end a turn: its receipt, and how full the context window is. */
export function turnEndUpdates({ receipt }: TurnResult, { session, model }: Agent): acp.SessionUpdate[] {
  const { costUsd } = totalSpend(session.records);
  const usage: acp.SessionUpdate = {
    sessionUpdate: "usage_update",
    used: contextTokens(session.chain()),
    size: model.contextWindow,
    cost: costUsd === undefined ? undefined : { amount: costUsd, currency: "USD" },
  };
  return receipt.length > 0 ? [paragraph(fenced(receipt.join("\n"))), usage] : [usage];
}

export function commandOutput({ table, diff, text, draft }: CommandOutput): acp.SessionUpdate[] {
  const updates: acp.SessionUpdate[] = [];
  if (table?.[0]) {
    const cellOf = (value: unknown): string => escapeMarkdown(String(value).replace(/\s+/g, " "));
    const rows = table.map((cells) => cells.map(cellOf));
    const rule = table[0].map(() => "---");
    const lines = rows.toSpliced(1, 0, rule).map((cells) => `| ${cells.join(" | ")} |`);
    updates.push(paragraph(lines.join("\n")));
  }
  if (diff) updates.push(paragraph(fenced(diff, "diff")));
  if (text) updates.push(paragraph(fenced(text)));
  if (draft) updates.push(remark("To send it again:"), paragraph(fenced(draft)));
  return updates;
}

export function describeCall({ id, name, input }: ToolCall, label: string, cwd: string): acp.ToolCall {
  const kind = KINDS.get(name) ?? "other";
  const path = input.file_path ?? input.path;
  const line = kind === "read" && Number.isInteger(input.offset) ? Math.max(1, Number(input.offset)) : undefined;
  return {
    toolCallId: id,
    title: inert(oneLine(`${name} ${label}`, 200)),
    kind,
    locations: kind !== "other" && typeof path === "string" ? [{ path: resolve(cwd, path), line }] : [],
    rawInput: input,
  };
}

function describeFinished(call: FinishedCall, cwd: string): acp.ToolCall {
  const { changed, diff, command } = call.details ?? {};
  const status = call.status === "ok" && (!command || succeeded(command)) ? "completed" : "failed";
  const content = changed && diff ? diffContent(changed, diff) : [codeContent(call.text)];
  return { ...describeCall(call, call.label, cwd), status, content };
}

/** The protocol wants the old and the new text. Each hunk of a unified diff gives a piece of both. */
export function diffContent(path: string, diff: string): acp.ToolCallContent[] {
  return diff.split(/^(?=@@ )/m).flatMap((hunk): acp.ToolCallContent[] => {
    const [header = "", ...lines] = hunk.split("\n");
    const side = (marks: RegExp): string =>
      lines.map((line) => (marks.test(line) ? `${line.slice(1)}\n` : "")).join("");
    const oldText = header.startsWith("@@ -0,0 ") ? null : side(/^[ -]/);
    // A diff that was cut ends with a line that says so.
    const remarks = lines.filter((line) => /^[^ +\\-]/.test(line));
    return [{ type: "diff", path, oldText, newText: side(/^[ +]/) }, ...remarks.map(codeContent)];
  });
}

export function codeContent(text: string): acp.ToolCallContent {
  return { type: "content", content: { type: "text", text: fenced(text) } };
}

/** A line from minicoder itself, set apart from the model's words. */
export function remark(text: string): acp.SessionUpdate {
  return paragraph(escapeMarkdown(text).replace(/^/gm, "> "));
}

function paragraph(markdown: string): acp.SessionUpdate {
  return speech({ type: "text", text: `\n\n${markdown}\n\n` });
}

function speech({ type, text }: { type: "text" | "thinking"; text: string }): acp.SessionUpdate {
  const sessionUpdate = type === "text" ? "agent_message_chunk" : "agent_thought_chunk";
  return { sessionUpdate, content: { type: "text", text } };
}

function contentOf(block: InputBlock): acp.ContentBlock {
  if (block.type === "text") return { type: "text", text: block.text };
  return { type: "image", mimeType: block.source.media_type, data: block.source.data };
}

/** Editors render Markdown, so text from a file or a command goes in a fence that it cannot close. */
function fenced(text: string, language = ""): string {
  const longestRun = (text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 2);
  const fence = "`".repeat(longestRun + 1);
  return `${fence}${language}\n${inert(text).trimEnd().toWellFormed()}\n${fence}`;
}

function escapeMarkdown(text: string): string {
  return inert(text).replace(/[\\`*_[\]<>|#~&]/g, "\\$&");
}
