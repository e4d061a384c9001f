import type { OptionNames } from "../base/option-names.js";
import type { Env } from "../files/places.js";
import type { Model, RequestParams } from "../model/types.js";
import type { Policy } from "../policy/policy.js";
import type { Spend } from "../session/records.js";
import type { Session } from "../session/session.js";
import type { Approval, ApprovalRequest, Context, ToolContext } from "./context.js";
import type { AgentEvent, Denial, StopReason } from "./events.js";
import type { Extension } from "./extension.js";
import type { Tool } from "./tool.js";

/** What lasts from one turn to the next, for the main agent or for a subagent. setup/ makes it. */
export interface Conversation {
  readonly session: Session;
  readonly extensions: readonly Extension[];
  readonly policy: Policy;
  readonly env: Env;
  readonly names: OptionNames;
  readonly model: Model;
  /** The values of the API keys, which tools' results must not pass on. */
  readonly keys: string[];
  readonly params: RequestParams;
  readonly systemPrompt: string;
  readonly maxSteps: number;
  readonly autoCompact: boolean;
  readonly idleTimeoutMs: number;
  /** Shared with subagents. */
  readonly budget: { limitUsd?: number; spentUsd: number };
  /** Notes and typed text that wait for the next request. */
  readonly notes: string[];
  readonly steering: string[];
  /** The same list every time, until `reloadTools`. */
  tools(): Promise<Tool[]>;
  reloadTools(): void;
  emit(event: AgentEvent): void;
  approve?(request: ApprovalRequest, signal: AbortSignal): Promise<Approval>;
  onSpend?(spend: Spend): void;
  context(signal: AbortSignal): Context;
  /** The parts of a tool's context that reach beyond the loop. */
  toolHelpers(turn: Turn, callId: string): Pick<ToolContext, "resolvePath" | "spawn">;
}

/** One prompt and all that follows from it. */
export interface Turn {
  readonly conversation: Conversation;
  readonly context: Context;
  readonly signal: AbortSignal;
  /** Ends the turn as an interrupt does. */
  stop(reason: string): void;
  readonly denials: Denial[];
  /** How often each call has failed since the last one that worked. */
  readonly failures: Map<string, number>;
  steps: number;
  text: string;
  apiDurationMs: number;
  /** Summaries in a row that did not relieve the window. */
  futileSummaries: number;
}

/** Thrown to end a turn early, with a reason for the user. */
export class TurnStop extends Error {
  constructor(
    readonly stop: StopReason,
    message: string,
  ) {
    super(message);
  }
}

export function newTurn(conversation: Conversation, ...signals: (AbortSignal | undefined)[]): Turn {
  const stopper = new AbortController();
  const signal = AbortSignal.any([stopper.signal, ...signals.filter((other) => other !== undefined)]);
  return {
    conversation,
    context: conversation.context(signal),
    signal,
    stop: (reason) => stopper.abort(new TurnStop("interrupted", reason)),
    denials: [],
    failures: new Map(),
    steps: 0,
    text: "",
    apiDurationMs: 0,
    futileSummaries: 0,
  };
}
