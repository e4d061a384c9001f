// Print mode: takes prompts from an argument, a pipe or a host program, and runs them in order.
import type { Host, RunOptions } from "../setup/options.js";
import type { Runtime } from "../setup/runtime.js";
import { messageOf } from "../workspace/errors.js";
import { runPrompt } from "./commands.js";
import { Inbox } from "./inbox.js";
import { type Outcome, type Output, tell, tellTrouble, textOutput, warn } from "./output.js";
import { readPrompt } from "./stdin.js";
import { emptyTurn, startDeadline, startUnlessAborted, unlessAborted } from "./turn.js";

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

const TIMED_OUT = 124;

export async function runHeadless(options: RunOptions, print: PrintOptions, shutdown: AbortSignal): Promise<number> {
  const deadline = startDeadline(print.timeoutSeconds, shutdown);
  const { signal } = deadline;
  process.stdout.on("error", () => {});
  process.stderr.on("error", () => {});
  const output: Output = textOutput();
  const inbox = new Inbox();
  const host: Host = {
    headless: true,
    onEvent(event) {
      tellTrouble(event);
      output.event(event);
    },
    onPrompt: (prompt) => inbox.add(prompt),
  };
  let runtime: Runtime | undefined;
  let status = 0;

  function report(outcome: Outcome): void {
    const timedOut = deadline.expired && outcome.stop !== "done";
    const error = timedOut ? `Timed out after ${print.timeoutSeconds} s. Raise --timeout.` : outcome.error;
    output.turnEnded({ ...outcome, error }, runtime);
    if (outcome.stop !== "done") tell(`error: ${error ?? "Interrupted."}`);
    status = timedOut ? TIMED_OUT : Number(outcome.stop !== "done" && outcome.stop !== "blocked");
  }

  try {
    const reading = readPrompt(print.prompt, warn);
    reading.catch(() => {});
    runtime = await startUnlessAborted(options, host, signal);
    inbox.add(await unlessAborted(reading, signal));
    inbox.end();
    for (let prompt = await inbox.next(signal); prompt; prompt = await inbox.next(signal)) {
      report(await runPrompt(runtime, prompt, signal));
    }
  } catch (error) {
    report(emptyTurn({ stop: signal.aborted ? "interrupted" : "error", error: messageOf(error) }));
  }
  deadline.cancel();
  await runtime?.close();
  return status;
}
