// What surrounds an agent: the project and the machine on one side, the front end on the other.
import type { OptionNames } from "../base/option-names.js";
import type { Secrets } from "../base/secrets.js";
import type { Env, Places } from "../files/places.js";
import type { Policy } from "../policy/policy.js";
import type { Shell } from "../shell/shell.js";
import type { Approval, ApprovalRequest, Question } from "./context.js";
import type { AgentEvent } from "./events.js";

/** What an agent shares with its subagents. The file tools need only this and their `ToolContext`. */
export interface Workspace {
  readonly places: Places;
  /** The environment, keys included. */
  readonly env: Env;
  /** What advice calls each option: a flag in the command, a field in the library. */
  readonly names: OptionNames;
  readonly secrets: Secrets;
  readonly policy: Policy;
  readonly shell: Shell;
  warn(text: string): void;
  /**
   * Names a key, field or event in `source`, a file's path or a flag, that has no effect. Call it while loading, so that
   * `doctor` lists it. A restriction must never be merely ignored: enforce it, or do not run what it guards.
   */
  ignored(source: string, what: string): void;
  /**
   * Whether the user trusts something in the project that would run code or loosen the policy. `lines` say what
   * it would do; they are shown, and the answer holds until they change. A refusal is warned about.
   */
  trust(file: string, lines: string[]): Promise<boolean>;
}

/** A front end: how it hears from the agent, and answers it. */
export interface Host {
  /** The prompts are a person's own, not text that a program passes on. */
  attended: boolean;
  /** Turns wait for those of other processes in the same folder. */
  locksFolder: boolean;
  onEvent(event: AgentEvent): void;
  /** Without it, a call that needs approval is denied. */
  approve?(request: ApprovalRequest, signal: AbortSignal): Promise<Approval>;
  ask?(question: Question, signal: AbortSignal): Promise<string | undefined>;
  /**
   * An extension wants a new turn. Without this callback, the turn runs once the agent is idle. A prompt that has to
   * wait can be dropped if `isStale` says so by then.
   */
  onPrompt?(prompt: string, isStale?: () => boolean): void;
}
