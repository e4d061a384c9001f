// The headless front end (-p): takes prompts from an argument, a pipe or a host program, and runs them in order.

import type { Agent } from "../../agent/agent.js";
import { listCommands, readSlashLine } from "../../agent/commands.js";
import { type AgentEvent, emptyResult, type TurnResult } from "../../agent/events.js";
import type { CommandOutput } from "../../agent/extension.js";
import { type FrontEnd, openAgent } from "../../app/open-agent.js";
import { messageOf } from "../../base/errors.js";
import { startDeadline, unlessAborted } from "../../base/time.js";
import { textOf } from "../../model/content.js";
import type { InputBlock } from "../../model/types.js";
import { attachments, mentions } from "../shared/mentions.js";
import { tell, tellTrouble } from "../shared/stderr.js";
import { Inbox, type PrintOptions, type Prompt } from "./input.js";
import { type Outcome, textOutput } from "./output.js";
import { connectStdin, requireAllInputRead } from "./stdin.js";
import type { StructuredOutput } from "./structured-output.js";

const TIMED_OUT = 124;
/** What a shell reports for a program that SIGPIPE ended. */
const READER_GONE = 141;

export async function runPrint(flags: PrintOptions, argument: string, shutdown: AbortSignal): Promise<number> {
  const readerGone = new AbortController();
  process.stdout.on("error", () => readerGone.abort());
  const deadline = startDeadline(flags.timeout, AbortSignal.any([shutdown, readerGone.signal]));
  const { signal } = deadline;

  const { outputFormat = "text", inputFormat = "text" } = flags;
  const output = outputFormat === "text" ? textOutput() : (await import("./json-output.js")).jsonOutput(flags);
  const connect = inputFormat === "text" ? connectStdin : (await import("./host.js")).connectHost;
  const inbox = new Inbox();
  let agent: Agent | undefined;
  let status = 0;

  function report(outcome: Outcome): void {
    if (readerGone.signal.aborted) {
      status = READER_GONE;
      return;
    }
    const { stop } = outcome;
    const timedOut = deadline.expired && stop !== "done";
    const error = timedOut ? `Timed out after ${flags.timeout} s. Raise --timeout.` : outcome.error;
    // To an SDK a prompt that a hook refused is no failure, as in Claude Code: its own hook did its job.
    const isFailure = stop !== "done" && !(inbox.isFromSdk && stop === "blocked");
    output.turnEnded({ ...outcome, error }, isFailure, agent);
    if (stop !== "done") tell(`${stop === "blocked" ? "blocked" : "error"}: ${error ?? "Interrupted."}`);
    if (isFailure) status = timedOut ? TIMED_OUT : 1;
    else if (inbox.isFromSdk) status = 0;
  }

  try {
    const { options, onStarted, ...setup } = await unlessAborted(connect(flags, argument, inbox), signal);
    let structured: StructuredOutput | undefined;
    if (options.jsonSchema !== undefined) {
      const { structuredOutput } = await import("./structured-output.js");
      structured = await structuredOutput(options.jsonSchema);
    }
    const host: FrontEnd = {
      ...setup,
      attended: false,
      locksFolder: true,
      onEvent(event: AgentEvent): void {
        tellTrouble(event);
        output.event(event);
      },
      onPrompt: (content) => inbox.add({ content }),
      async extensions(opened) {
        const own = (await setup.extensions?.(opened)) ?? [];
        return structured ? [...own, structured] : own;
      },
    };
    agent = await openAgent(options, host, signal);
    onStarted?.(agent);
    for (let prompt = await inbox.next(signal); prompt; prompt = await inbox.next(signal)) {
      const turn = AbortSignal.any([signal, prompt.interruption.signal]);
      await output.turnStarted?.(agent, prompt, turn);
      const result = await runPrompt(agent, prompt, turn);
      if (result.stop === "done") await requireAllInputRead();
      report({ ...(structured?.conclude(result) ?? result), origin: prompt.origin });
      if (signal.aborted && result.stop !== "done") break;
    }
  } catch (error) {
    if (!shutdown.aborted) report(failedTurn(error, signal));
  }
  deadline.cancel();
  output.end?.();
  await agent?.close();
  return status;
}

/** A prompt that starts with the name of a command or skill runs that. Any other "/word" goes to the model. */
async function runPrompt(agent: Agent, { content, argument = "" }: Prompt, signal: AbortSignal): Promise<TurnResult> {
  const blocks: InputBlock[] = typeof content === "string" ? [{ type: "text", text: content }] : content;
  const line = blocks.length === 1 ? readSlashLine(textOf(blocks), listCommands(agent)) : undefined;
  if (!line?.command) {
    const named = mentions(argument, agent.workspace.places);
    const attached = await attachments(named, agent, signal, "warn");
    return agent.send([...blocks, ...attached], signal);
  }
  let shown = "";
  function show({ table, diff, text }: CommandOutput): void {
    shown = [table?.map((row) => row.join("\t")).join("\n"), diff, text].filter(Boolean).join("\n");
  }
  try {
    const result = await agent.runCommand({ command: line.command, args: line.args }, signal, show);
    return result ?? emptyResult({ stop: "done", text: shown });
  } catch (error) {
    return failedTurn(error, signal);
  }
}

function failedTurn(error: unknown, signal: AbortSignal): TurnResult {
  return emptyResult({ stop: signal.aborted ? "interrupted" : "error", error: messageOf(error) });
}
