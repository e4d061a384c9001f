// Shows the agent's events: finished lines for the scrollback, and rows for the live area.

import { stripVTControlCharacters } from "node:util";
import type { Approval, ApprovalRequest } from "../../agent/context.js";
import type { AgentEvent } from "../../agent/events.js";
import { messageOf } from "../../base/errors.js";
import { createInertFilter, inert, plainText } from "../../base/terminal-text.js";
import { count, oneLine } from "../../base/text.js";
import { monotonicMs } from "../../base/time.js";
import { textOf } from "../../model/content.js";
import type { Session } from "../../session/session.js";
import { userRows } from "../../terminal/draft.js";
import { shortened } from "../../terminal/message.js";
import type { Terminal } from "../../terminal/terminal.js";
import { clip, NARROW, style, wrap } from "../../terminal/text.js";
import { type FinishedCall, finishedCall, transcriptOf } from "../shared/results.js";
import { callLine, callRows } from "./render/call.js";
import { duration, remark } from "./render/lines.js";
import { Markdown } from "./render/markdown.js";

const TAIL = { rows: 5, characters: 4000 };
/** A command that has run for this long may be a server, so the status offers Ctrl-B to background it. */
const SLOW_COMMAND_MS = 3000;
/** On a resume, only the end of a long turn is shown. */
const MAX_RESUMED_STEPS = 12;
const DOING = { turn: "waiting for the model", summary: "summarising", search: "searching" };

interface Speech {
  kind: "text" | "thinking";
  filter(chunk?: string): string;
  /** Absent on a plain terminal, which prints the model's Markdown as it comes. */
  markdown?: Markdown;
}

interface RunningCall {
  name: string;
  label: string;
  startedAt: number;
  tail: string;
  /** The line of this Agent call was printed before it ended, as a heading for its subagent's calls. */
  announced?: boolean;
  /** The approval question showed this call's diff, so its result does not repeat that. */
  previewed?: boolean;
  /** The user refused this call, so its result does not show the reason. */
  refused?: boolean;
}

export class View {
  readonly #running = new Map<string, RunningCall>();
  inTurn = false;
  /** The user stopped the turn, so its last line says only "stopped". */
  stoppedByUser = false;
  #speech: Speech | undefined;
  /** The last thing printed was the model's text or a tool call. */
  #needsGap = false;
  #doing = "working";
  #retry: { text: string; at: number } | undefined;

  constructor(
    readonly terminal: Terminal,
    /** The session's calls, which /out shows by number. */
    public calls: FinishedCall[] = [],
  ) {}

  print(text: string): void {
    this.terminal.print(text);
    if (!this.#speech) this.#needsGap = false;
  }

  leaveGap(): void {
    if (this.#needsGap) this.print("");
  }

  remark(text: string, paint: (text: string) => string = String): void {
    this.print(paint(remark(text, this.terminal.width)));
  }

  trouble(kind: "error" | "warning", text: string): void {
    const rows = `${kind}: ${inert(text)}`.split("\n").flatMap((line) => wrap(line, this.terminal.width, "  "));
    const colour = kind === "error" ? style.red : style.yellow;
    this.print(rows.join("\n").replace(`${kind}:`, colour.bold(`${kind}:`)));
  }

  /** Gives the result of `work`, or shows the error that it throws and gives undefined. */
  async showingErrors<T>(work: () => T | Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      this.trouble("error", messageOf(error));
      return undefined;
    }
  }

  user(text: string): void {
    this.print(userRows(shortened(text), this.terminal.width));
  }

  #showCall(call: FinishedCall, number: number, withDiff = true, indent = ""): void {
    const rows = callRows(call, number, this.terminal.width - indent.length, withDiff);
    this.print(rows.map((row) => indent + row).join("\n"));
    this.#needsGap = true;
  }

  /** Shows the last turns of a saved conversation as they looked when they happened. */
  replay(session: Session, turns: number, maxSteps = Infinity): void {
    const all = transcriptOf(session.chain());
    const entries = all.filter(({ type }) => type !== "thinking" && type !== "unanswered call");
    const [first] = entries.filter(({ type }) => type === "prompt").slice(-turns);
    if (!first) return;
    const steps = entries.slice(entries.indexOf(first) + 1);
    const hidden = Math.max(0, steps.length - maxSteps);
    for (const entry of [first, ...steps.slice(hidden)]) {
      if (entry.type === "prompt") this.print("");
      if ("content" in entry) this.user(textOf(entry.content));
      else if ("text" in entry) this.#speak("text", entry.text);
      else {
        const known = this.calls.findIndex(({ id }) => id === entry.call.id) + 1;
        this.#showCall(entry.call, known || this.calls.push(entry.call));
      }
      this.#endSpeech();
      if (entry === first && hidden > 0) this.remark(`(${count(hidden, "step")} hidden; /history)`, style.dim);
    }
  }

  showResumed(session: Session): void {
    // /out reaches every call of the session, also those that are not shown again.
    this.calls = transcriptOf(session.records).flatMap((entry) => (entry.type === "call" ? entry.call : []));
    const { name, title, turns, unfinished } = session.status();
    const hidden = turns > 1 ? ` · ${count(turns - 1, "earlier turn")} hidden (/history)` : "";
    this.remark(`resumed "${name ?? title}"${hidden}`, style.dim);
    this.replay(session, 1, MAX_RESUMED_STEPS);
    if (unfinished) this.remark("that turn was cut short; nothing in it is run again unless you ask", style.yellow);
  }

  onEvent(event: AgentEvent): void {
    if (event.type === "stream") return;
    this.#retry = undefined;
    if (event.type === "tool_started") {
      const { call, label } = event;
      this.#running.set(call.id, { name: call.name, label, startedAt: monotonicMs(), tail: "" });
    } else if (event.type === "tool_output") {
      const call = this.#running.get(event.callId);
      if (call) call.tail = (call.tail + event.text).slice(-TAIL.characters);
    } else if (event.type === "tool_finished") this.#onFinished(event);
    else if (event.type === "retry") this.#onRetry(event);
    else if (event.type === "notice" && event.level === "warning") this.trouble("warning", event.text);
    else if (event.type === "notice" || event.type === "compacted") this.remark(event.text, style.dim);
    else if (!event.parentCallId) this.#onProgress(event);
    this.terminal.refresh();
  }

  /** A call's time counts from the answer to its approval question. */
  onAnswer({ callId, preview }: ApprovalRequest, { allow }: Approval): void {
    const call = this.#running.get(callId);
    if (call) Object.assign(call, { refused: !allow, previewed: preview !== undefined, startedAt: monotonicMs() });
  }

  #speak(kind: Speech["kind"], text: string): void {
    if (this.#speech?.kind !== kind) {
      this.#endSpeech();
      this.leaveGap();
      this.#needsGap = true;
      const { terminal } = this;
      const print = (row: string): void => terminal.print(kind === "text" ? row : thought(row));
      const width = (): number => terminal.width - (kind === "text" ? 0 : 2);
      const markdown = terminal.rich || kind === "thinking" ? new Markdown(print, width) : undefined;
      this.#speech = { kind, filter: createInertFilter(), markdown };
      if (kind === "thinking" && style.level === 0) markdown?.push("(thinking) ");
    }
    this.#feed(this.#speech, text);
  }

  #endSpeech(): void {
    if (!this.#speech) return;
    this.#feed(this.#speech);
    this.#speech.markdown?.end();
    this.#speech = undefined;
  }

  /** Resets the live state, once a turn or a command has ended. */
  settle(): void {
    this.#endSpeech();
    this.inTurn = false;
    this.stoppedByUser = false;
    this.#running.clear();
    this.#retry = undefined;
    this.#doing = "working";
  }

  liveRows(startedAt: number, stopping: boolean): string[] {
    const { width } = this.terminal;
    const since = (time: number): string => duration(monotonicMs() - time).replace(/\.\d/, "");
    const hint = stopping ? " · stopping" : " · Esc stops";
    const unfinished = this.#speech?.markdown?.preview() ?? [];
    const rows = this.#speech?.kind === "thinking" ? unfinished.map(thought) : unfinished;
    if (this.#retry) {
      const wait = ` in ${Math.max(0, Math.ceil((this.#retry.at - monotonicMs()) / 1000))}s${hint}`;
      return remark(this.#retry.text + wait, width)
        .split("\n")
        .map((row) => style.yellow(row));
    }
    const calls = [...this.#running.values()];
    const last = calls.at(-1);
    if (!last) return [...rows, style.dim(`  ${this.#doing} · ${since(startedAt)}${hint}`)];
    const lines = calls.map((call) => {
      const isSlowCommand = call.name === "Bash" && monotonicMs() - call.startedAt > SLOW_COMMAND_MS;
      const keys = isSlowCommand && !stopping ? ` · Ctrl-B backgrounds${hint}` : hint;
      const state = since(call.startedAt) + (call === last && (width >= NARROW || stopping) ? keys : "");
      return callLine(call.name, call.label, style.dim(state), width);
    });
    const output = inert(plainText(last.tail.toWellFormed())).trimEnd();
    const tail = output.split("\n").filter(Boolean).slice(-TAIL.rows);
    return [...lines, ...tail.map((line) => style.dim(clip(`      ${line}`, width)))];
  }

  #feed({ filter, markdown }: Speech, text?: string): void {
    if (markdown) markdown.push(filter(text));
    else this.terminal.write(filter(text));
  }

  #onProgress(event: AgentEvent): void {
    if (event.type === "text" || event.type === "thinking") {
      this.#doing = event.type === "text" ? "answering" : "thinking";
      if (this.#speech || event.text.trim() !== "") this.#speak(event.type, event.text);
      return;
    }
    this.#endSpeech();
    if (event.type === "request_started") this.#doing = DOING[event.purpose];
    else if (event.type === "reply") this.#doing = "working";
    else if (event.type === "steered") this.user(event.text);
    else if (event.type === "tool_input") {
      this.#doing = `${inert(oneLine(event.name, 40)).toLowerCase()} ${count(event.characters, "char")}`;
    }
  }

  #onRetry({ reason, attempt, maxAttempts, delayMs, parentCallId }: AgentEvent & { type: "retry" }): void {
    if (this.#speech && !parentCallId) {
      this.#endSpeech();
      this.remark("(the reply broke off here and starts again)", style.yellow);
    }
    const text = `${oneLine(reason, 200)}; retry ${attempt}/${maxAttempts}`;
    if (this.terminal.rich) this.#retry = { text, at: monotonicMs() + delayMs };
    else this.remark(`${text} in ${Math.ceil(delayMs / 1000)}s`);
  }

  #onFinished(event: AgentEvent & { type: "tool_finished" }): void {
    const { call, result, parentCallId } = event;
    const parent = this.#running.get(parentCallId ?? "");
    if (parent && !parent.announced) {
      parent.announced = true;
      this.print(callLine(parent.name, parent.label, style.dim("started"), this.terminal.width));
    }
    const { refused, previewed } = this.#running.get(call.id) ?? {};
    // The input and the raw response can be large, and only the description is shown again.
    const details = result.details && { ...result.details, response: undefined };
    const input = { description: call.input.description ?? "" };
    const finished = { ...finishedCall(event), input, details, text: refused ? "" : result.text };
    this.#running.delete(call.id);
    this.#showCall(finished, this.calls.push(finished), !previewed, parentCallId ? "  " : "");
  }
}

function thought(row: string): string {
  return row && style.dim.italic(`  ${stripVTControlCharacters(row)}`);
}
