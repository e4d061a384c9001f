// The headless front end (-p): takes prompts from an argument, a pipe or a host program, and runs them in order.

import type { Agent } from "../../agent/agent.js";
import { listCommands, readSlashLine } from "../../agent/commands.js";
import { type AgentEvent, emptyResult, type TurnResult } from "../../agent/events.js";
import type { CommandOutput } from "../../agent/extension.js";
import { type FrontEnd, openAgent } from "../../app/open-agent.js";
import { messageOf } from "../../base/errors.js";
import { startDeadline, unlessAborted } from "../../base/time.js";
import type { RunOptions } from "../../config/options.js";
import { textOf } from "../../model/content.js";
import type { InputBlock } from "../../model/types.js";
import { attachments, mentions } from "../shared/mentions.js";
import { tell, tellTrouble } from "../shared/stderr.js";
import { Inbox, type UserPrompt } from "./inbox.js";
import type { PrintOptions, Setup } from "./options.js";
import { type Outcome, textOutput } from "./output.js";
import { lateInput, readPrompt, requireAllInputRead } from "./stdin.js";

const TIMED_OUT = 124;
/** What a shell reports for a program that SIGPIPE ended. */
const READER_GONE = 141;

export async function runPrint(options: RunOptions, print: PrintOptions, shutdown: AbortSignal): Promise<number> {
  const readerGone = new AbortController();
  process.stdout.on("error", () => readerGone.abort());
  process.stderr.on("error", () => {});
  const deadline = startDeadline(print.timeoutSeconds, AbortSignal.any([shutdown, readerGone.signal]));
  const { signal } = deadline;
  const output = print.outputFormat === "text" ? textOutput() : (await import("./json-output.js")).jsonOutput(print);
  const inbox = new Inbox();
  let agent: Agent | undefined;
  let status = 0;
  let isSdk: Setup["isSdk"];

  function report(outcome: Outcome): void {
    if (readerGone.signal.aborted) {
      status = READER_GONE;
      return;
    }
    const timedOut = deadline.expired && outcome.stop !== "done";
    const error = timedOut ? `Timed out after ${print.timeoutSeconds} s. Raise --timeout.` : outcome.error;
    // To an SDK a prompt that a hook refused is no failure, as in Claude Code: its own hook did its job.
    const isFailure = outcome.stop !== "done" && !(isSdk?.() && outcome.stop === "blocked");
    output.turnEnded({ ...outcome, error }, isFailure, agent);
    if (outcome.stop !== "done")
      tell(`${outcome.stop === "blocked" ? "blocked" : "error"}: ${error ?? "Interrupted."}`);
    if (isFailure) status = timedOut ? TIMED_OUT : 1;
    else if (isSdk?.()) status = 0;
  }

  try {
    const setup = await unlessAborted(openInput(options, print, inbox), signal);
    isSdk = setup.isSdk;
    const schema = setup.jsonSchema ?? print.jsonSchema;
    const structured =
      schema === undefined ? undefined : await (await import("./structured-output.js")).structuredOutput(schema);
    const host: FrontEnd = {
      ...setup.host,
      attended: false,
      locksFolder: true,
      onEvent(event: AgentEvent): void {
        tellTrouble(event);
        output.event(event);
      },
      onPrompt: (prompt) => inbox.add(prompt),
      extensions: async (opened) => ((await setup.host?.extensions?.(opened)) ?? []).concat(structured ?? []),
    };
    agent = await openAgent(setup.options, host, signal);
    setup.onStarted?.(agent);
    for (let next = await inbox.next(signal); next; next = await inbox.next(signal)) {
      const turn = AbortSignal.any([signal, next.interruption.signal]);
      await output.turnStarted?.(agent, next.prompt, turn);
      const result = await runPrompt(agent, next.prompt, argumentIn(next.prompt, print), turn);
      if (result.stop === "done") await requireAllInputRead();
      report({ ...(structured?.conclude(result) ?? result), origin: next.origin });
      if (signal.aborted && result.stop !== "done") break;
    }
  } catch (error) {
    if (!shutdown.aborted)
      report(emptyResult({ stop: signal.aborted ? "interrupted" : "error", error: messageOf(error) }));
  }
  deadline.cancel();
  output.end?.();
  await agent?.close();
  return status;
}

/** The part of a prompt that was the argument. Only there does `@path` attach: piped text may be anyone's. */
function argumentIn(prompt: UserPrompt, { prompt: argument = "", inputFormat }: PrintOptions): string {
  return inputFormat === "text" && typeof prompt === "string" && prompt.startsWith(argument) ? argument : "";
}

/** A prompt that starts with the name of a command or skill runs that. Any other "/word" goes to the model. */
async function runPrompt(agent: Agent, prompt: UserPrompt, argument: string, signal: AbortSignal): Promise<TurnResult> {
  const blocks: InputBlock[] = typeof prompt === "string" ? [{ type: "text", text: prompt }] : prompt;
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
    return emptyResult({ stop: signal.aborted ? "interrupted" : "error", error: messageOf(error) });
  }
}

/** Starts filling the inbox. Text is read while the agent starts; a host program must first say how to start it. */
async function openInput(options: RunOptions, print: PrintOptions, inbox: Inbox): Promise<Setup> {
  if (print.inputFormat === "stream-json") return (await import("./control.js")).connectHost(options, print, inbox);
  readPrompt(print.prompt)
    .then((prompt) => inbox.add(prompt))
    .then(inbox.end, inbox.end);
  return { options, host: { extensions: (agent) => [lateInput(agent)] } };
}
