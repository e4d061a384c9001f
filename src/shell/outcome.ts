// How a command ended, in words. The model, the screen and the receipt all get them from here.
import type { Ending, FailedStage, RunResult } from "./results.js";

/** What a call's `details.command` holds. */
export type CommandDetails = Pick<RunResult, "exitCode" | "durationMs" | "spillPath" | "failedStage" | "blocked"> & {
  printedLines?: number;
  /** Someone stopped it. Otherwise a command without an exit code ran out of time. */
  interrupted?: boolean;
};

export function commandDetails(result: RunResult): CommandDetails {
  const { exitCode, durationMs, spillPath, failedStage, blocked, interrupted, output } = result;
  const details = { exitCode, durationMs, spillPath, failedStage, blocked, interrupted: interrupted || undefined };
  if (blocked === undefined) return details;
  const printed = output.replace(/\n$/, "");
  return { ...details, printedLines: printed === "" ? 0 : printed.split("\n").length };
}

/** A result's text for the user, who is told what was blocked in fewer words than the model. */
export function withoutAdvice(text: string, { printedLines }: CommandDetails): string {
  return printedLines === undefined ? text : text.split("\n", 1 + printedLines).join("\n");
}

/** Every stage succeeded, and the sandbox blocked nothing. */
export function succeeded({ exitCode, failedStage, blocked }: CommandDetails): boolean {
  return exitCode === 0 && !failedStage && blocked === undefined;
}

export function describeEnding({ exitCode, timedOut, interrupted, failedStage }: Ending): string {
  if (timedOut) return "timed out";
  if (interrupted) return "interrupted";
  if (!failedStage) return `exit code ${exitCode}`;
  const link = exitCode === 0 ? "but" : "and";
  return `exit code ${exitCode}, ${link} stage ${failedStage.stage} of a pipe failed with exit code ${failedStage.exitCode}`;
}

/** A command's result as the model reads it. */
export function describeRun(result: RunResult): string {
  const lines = [`(${describeEnding(result)})`, result.output.replace(/\n$/, ""), ...result.remarks];
  return lines.filter(Boolean).join("\n");
}

/** What the session keeps of a command that ran outside any call. */
export interface LoggedRun {
  /** What ran it: "until", or a job's id. */
  name: string;
  command: string;
  text: string;
  ending: CommandDetails;
}

export function loggedRun(name: string, command: string, result: RunResult): LoggedRun {
  return { name, command, text: describeRun(result), ending: { ...commandDetails(result), spillPath: undefined } };
}

/** For a line on the screen or in the receipt: "exit 1", "exit 1 in stage 1 of a pipe". */
export function shortEnding({ exitCode, failedStage, blocked }: Omit<CommandDetails, "durationMs">): string {
  if (exitCode === undefined) return "stopped";
  const exit = exitCode === 0 && failedStage ? stageExit(failedStage) : `exit ${exitCode}`;
  return blocked === undefined ? exit : `${exit}, blocked by the sandbox`;
}

function stageExit({ stage, exitCode }: FailedStage): string {
  return `exit ${exitCode} in stage ${stage} of a pipe`;
}
