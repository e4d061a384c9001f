// What an extension is, and how the agent calls its callbacks. Every optional feature is an extension.
import { messageOf, UserError } from "../base/errors.js";
import type { JsonObject } from "../base/json.js";
import { unlessAborted } from "../base/time.js";
import type { Model } from "../model/types.js";
import type { Access } from "../policy/types.js";
import type { Session } from "../session/session.js";
import type { Context, ToolContext } from "./context.js";
import type { Outcome, ToolCall, ToolResult, TurnResult } from "./events.js";
import type { Tool } from "./tool.js";

/** How long a tool or callback gets to finish after the turn is stopped, so that a stop always stops. */
export const GRACE_MS = 2000;
/** How long the callbacks at the end of a turn or a session get, since they must still save their work. */
export const WRAP_UP_MS = 10_000;
/** @internal The name of the call that stands for a check. No tool's name has a space. */
export const CHECK = "a check";

// biome-ignore lint/suspicious/noConfusingVoidType: a callback with nothing to say just ends
type Answer<T> = T | void | Promise<T | void>;

/** What a slash command gives its front end to show or do. */
export interface CommandOutput {
  text?: string;
  /** Rows, the heading first. */
  table?: string[][];
  /** A unified diff of one or more files. */
  diff?: string;
  /** Sent to the model as the user's request. */
  prompt?: string;
  /** Put into the input line. */
  draft?: string;
}

export interface Command {
  /** Without the slash. */
  name: string;
  description: string;
  argumentHint?: string;
  /** What it throws is shown to the user. */
  run(args: string, context: Context): Answer<CommandOutput | string>;
}

export type SessionSource = "startup" | "clear" | "resume" | "fork" | "compact";

export interface ToolDecision {
  /** "allow" skips the question; deny rules and plan mode still win. */
  decision?: "allow" | "ask" | "deny";
  /** @internal The "allow" counts only inside the work dir and the sandbox. */
  confined?: boolean;
  reason?: string;
  /** Replaces the input, which is validated again. */
  input?: JsonObject;
}

/** A valid call, with what it touches. */
export interface CheckedCall extends ToolCall {
  access: Access[];
}

/** Everything optional is one of these. Subagents fire only the three tool callbacks and `onStop`. */
export interface Extension {
  name: string;
  /** A function is called when the list is fixed: before a session's first request and after a compaction. */
  tools?: Tool[] | (() => Promise<Tool[]>);
  commands?: Command[];
  /** Before the first prompt, and after a summary. The text joins a new session's first message; else it is a note. */
  onSessionStart?(source: SessionSource, context: Context): Answer<string>;
  /** Before a prompt is recorded. `block` refuses it, with that reason. */
  onPrompt?(prompt: string, context: Context): Answer<{ block: string }>;
  beforeTool?(call: CheckedCall, context: ToolContext): Answer<ToolDecision>;
  /** The call is permitted and runs next. */
  onToolRun?(call: CheckedCall, context: ToolContext): Answer<never>;
  /** After each call that ran, also one that failed or was stopped. It may replace the result. */
  afterTool?(call: CheckedCall, result: ToolResult, context: ToolContext): Answer<ToolResult>;
  /** Before a summary. The text is kept word for word beside it. */
  onCompact?(event: { trigger: "auto" | "manual"; focus: string }, context: Context): Answer<string>;
  /** The model has finished. `resume` sends it back to work with that text, at most 8 times a turn. */
  onStop?(event: { text: string; resumed: boolean }, context: Context): Answer<{ resume: string }>;
  /** The turn is over, however it ended. The lines join its receipt. */
  onTurnEnd?(result: TurnResult, context: Context): Answer<string[]>;
  /** The session ends: "clear" when another takes its place, "exit" when the agent closes. */
  onClose?(reason: "clear" | "exit", context: Context): Answer<never>;
}

/** A command as built-in extensions and front ends may define it. */
export interface LoadedCommand extends Command {
  /** Other names for it at the prompt, in lower case. */
  aliases?: string[];
  /** It loses to any other command of its name, so that a project's skill cannot stand in for /undo. */
  yields?: boolean;
  /** It can loosen the policy. A program may pass on other people's text as a prompt, so it does not get this one. */
  needsPerson?: boolean;
  /** It only shows something or changes a setting, so at the prompt it runs beside a turn instead of after it. */
  atOnce?: boolean | "without arguments";
  /** Users have commands of their own by this name, so it is there only while no other has the name. */
  replaceable?: boolean;
  /** For a name that no command has yet, as while a server starts: a command that waits for it, if it may still come. */
  lateCommand?(name: string): LoadedCommand | undefined;
}

/** What the extensions have loaded, for the start-up line and the Agent SDKs. */
export interface Inventory {
  instructionFiles: string[];
  skills: string[];
  agents: { name: string; description: string }[];
  plugins: { name: string; path: string }[];
  mcpServers: { name: string; status: string }[];
}

/** A piece of text, and how a terminal shows it. */
export interface Highlight {
  text: string;
  style: "green" | "yellow" | "red" | "dim";
}

/** @internal One reply of the model, once its calls have been answered. */
export interface Step {
  text: string;
  outcomes: Outcome[];
  /** No further reply fits within --max-turns. */
  isLast: boolean;
  model: Model;
  tools: Tool[];
  session: Session;
}

/** @internal Ends the turn with an error, or has the model reply once more although it made no call. */
export type StepAdvice = { error: string } | { retry: "plain" | "with a call" };
/** @internal */
export type StepWatcher = (step: Step) => StepAdvice | undefined;

/** @internal An extension as the agent holds it. The further callbacks are for built-in extensions only. */
export interface LoadedExtension extends Extension {
  commands?: LoadedCommand[];
  /** It is a user's own code, from a file or from a program that uses the library. */
  fromUser?: boolean;
  /** Its tools are offered whatever --tools says. Deny rules still hide them. */
  alwaysOffered?: boolean;
  /** The text of a skill that a subagent starts with. Undefined if there is no such skill for the model. */
  skillText?(name: string, context: Context): Promise<string | undefined>;
  /** Before a subagent's first request. The context is the subagent's. */
  onSubagentStart?(context: Context): Answer<never>;
  /** At the start of each turn, a subagent's too. What it returns is called after each whole reply of that turn. */
  watchSteps?(context: Context): StepWatcher;
  inventory?(): Partial<Inventory>;
  /** The last step before a permitted call runs, after every `onToolRun`. `deny` stops the call, with that reason. */
  guardRun?(call: CheckedCall, context: Context): Answer<{ deny: string }>;
  /** A check that `guardRun` let through has ended. A call of the model's ends in `afterTool` instead. */
  afterCheck?(call: CheckedCall): Answer<never>;
  /** A rewind has dealt with these paths, and the model will be told of them. */
  onRewind?(paths: string[]): void;
  /** True if the agent is known to have changed no file since the record of that id. */
  areFilesUnchanged?(since: number): Promise<boolean>;
  /** Its fields of the turn's result, once `onTurnEnd` has run. */
  reportTurn?(): Partial<TurnResult>;
  /** What stands out in the lines that it last added to a receipt. */
  receiptHighlights?(): Highlight[];
}

/** @internal */
export function inventoryOf<Kind extends keyof Inventory>(
  extensions: readonly LoadedExtension[],
  kind: Kind,
): Inventory[Kind][number][] {
  return extensions.flatMap((extension): Inventory[Kind][number][] => extension.inventory?.()[kind] ?? []);
}

/** @internal Calls each extension in order and collects the answers. One that fails is reported and skipped. */
export async function callEach<T>(
  extensions: readonly LoadedExtension[],
  context: Context,
  callback: (extension: LoadedExtension) => Answer<T>,
  graceMs = GRACE_MS,
): Promise<NonNullable<T>[]> {
  const answers: NonNullable<T>[] = [];
  for (const extension of extensions) {
    try {
      const answer = await unlessAborted(callback(extension), context.signal, graceMs);
      if (answer) answers.push(answer);
    } catch (error) {
      if (context.signal.aborted) continue;
      context.notify(`The ${extension.name} extension failed: ${messageOf(error)}`, "warning");
    }
  }
  return answers;
}

/**
 * @internal Runs the user's check or Stop hook as a call that undo covers. It is no call of the model's, but it runs code
 * that the model may have written, as `npm test` does.
 */
export async function runAsCheck<T>(
  extensions: readonly LoadedExtension[],
  context: Context,
  access: Access,
  work: () => Promise<T>,
): Promise<T> {
  const call: CheckedCall = { id: CHECK, name: CHECK, input: {}, access: [access] };
  const [refusal] = await callEach(extensions, context, (extension) => extension.guardRun?.(call, context));
  if (refusal) throw new UserError(refusal.deny);
  return work().finally(() => callEach(extensions, context, (extension) => extension.afterCheck?.(call)));
}
