// Print mode: takes prompts from an argument, a pipe or a host program, and runs them in order.
import type { AgentEvent } from "../../agent/events.js";
import type { Extension } from "../../agent/extension.js";
import type { Services } from "../../agent/services.js";
import type { Runtime } from "../../app/runtime.js";
import { messageOf } from "../../base/errors.js";
import { startDeadline } from "../../base/time.js";
import type { Host, RunOptions } from "../../config/options.js";
import type { JsonObject } from "../../model/types.js";
import { runPrompt } from "./commands.js";
import { Inbox } from "./inbox.js";
import { isFailure, type Outcome, type Output, tell, tellTrouble, textOutput, warn } from "./output.js";
import { readPrompt } from "./stdin.js";
import { emptyTurn, startUnlessAborted, unlessAborted } from "./turn.js";

export interface PrintOptions {
  prompt?: string;
  inputFormat: "text" | "stream-json";
  outputFormat: "text" | "json" | "stream-json";
  verbose: boolean;
  partialMessages: boolean;
  replayUserMessages: boolean;
  jsonSchema?: string;
  timeoutSeconds?: number;
  /** The host answers questions about tool calls on the control channel. */
  hostApproves: boolean;
  /** The host may switch to bypassPermissions. */
  allowBypass: boolean;
  /** No prompt runs before the host's `initialize` request. */
  awaitInitialize: boolean;
}

/** What an input format says about the agent to start. */
export interface Setup {
  options: RunOptions;
  jsonSchema?: string | JsonObject;
  host?: Pick<Host, "approve" | "answersInApproval" | "extensions">;
  onStarted?(runtime: Runtime): void;
}

const TIMED_OUT = 124;
/** What a shell reports for a program that SIGPIPE ended. */
const READER_GONE = 141;

export async function runHeadless(options: RunOptions, print: PrintOptions, shutdown: AbortSignal): Promise<number> {
  const readerGone = new AbortController();
  process.stdout.on("error", () => readerGone.abort());
  process.stderr.on("error", () => {});
  const deadline = startDeadline(print.timeoutSeconds, AbortSignal.any([shutdown, readerGone.signal]));
  const { signal } = deadline;
  const output = print.outputFormat === "text" ? textOutput() : (await import("./json-output.js")).jsonOutput(print);
  const inbox = new Inbox();
  let runtime: Runtime | undefined;
  let status = 0;

  function report(outcome: Outcome): void {
    if (readerGone.signal.aborted) {
      status = READER_GONE;
      return;
    }
    const timedOut = deadline.expired && outcome.stop !== "done";
    const error = timedOut ? `Timed out after ${print.timeoutSeconds} s. Raise --timeout.` : outcome.error;
    output.turnEnded({ ...outcome, error }, runtime);
    if (outcome.stop !== "done")
      tell(`${outcome.stop === "blocked" ? "blocked" : "error"}: ${error ?? "Interrupted."}`);
    status = timedOut ? TIMED_OUT : Number(isFailure(outcome));
  }

  try {
    const setup = await unlessAborted(openInput(options, print, inbox), signal);
    const schema = setup.jsonSchema ?? print.jsonSchema;
    const structured =
      schema === undefined ? undefined : await (await import("./structured-output.js")).structuredOutput(schema);
    runtime = await startUnlessAborted(setup.options, createHost(setup, output, inbox, structured), signal);
    setup.onStarted?.(runtime);
    for (let next = await inbox.next(signal); next; next = await inbox.next(signal)) {
      const turn = AbortSignal.any([signal, next.interruption.signal]);
      await output.turnStarted?.(runtime, next.prompt, turn);
      const result = await runPrompt(runtime, next.prompt, turn);
      report(structured?.conclude(result) ?? result);
      if (signal.aborted && result.stop !== "done") break;
    }
  } catch (error) {
    if (!shutdown.aborted)
      report(emptyTurn({ stop: signal.aborted ? "interrupted" : "error", error: messageOf(error) }));
  }
  deadline.cancel();
  output.end?.();
  await runtime?.close();
  return status;
}

/** Starts filling the inbox. Text is read while the agent starts; a host program must first say how to start it. */
async function openInput(options: RunOptions, print: PrintOptions, inbox: Inbox): Promise<Setup> {
  if (print.inputFormat === "stream-json")
    return (await import("../control/control.js")).connectHost(options, print, inbox);
  readPrompt(print.prompt, warn)
    .then((prompt) => inbox.add(prompt))
    .then(
      () => inbox.end(),
      (fault: unknown) => inbox.end(fault),
    );
  return { options };
}

function createHost({ host }: Setup, output: Output, inbox: Inbox, extension?: Extension): Host {
  return {
    ...host,
    headless: true,
    onEvent(event: AgentEvent): void {
      tellTrouble(event);
      output.event(event);
    },
    onPrompt: (prompt: string) => inbox.add(prompt),
    async extensions(services: Services): Promise<Extension[]> {
      return [...((await host?.extensions?.(services)) ?? []), ...(extension ? [extension] : [])];
    },
  };
}
