import type { Env, Places } from "../files/places.js";
import type { Model, Prompt, Reply } from "../model/types.js";
import type { Policy } from "../policy/policy.js";
import type { Session } from "../session/session.js";
import type { Shell } from "../shell/types.js";

/** The agent's own parts, which setup/ hands to the built-in tools and extensions as it makes them. */
export interface Services {
  readonly places: Places;
  /** The environment, keys included. */
  readonly env: Env;
  readonly policy: Policy;
  readonly shell: Shell;
  /** The main agent's current session and model. */
  readonly session: Session;
  readonly model: Model;
  warn(text: string): void;
  /**
   * Whether the user trusts something in the project that would run code or loosen the policy. `lines` say what
   * it would do; they are shown, and the answer holds until they change. A refusal is warned about.
   */
  trust(file: string, lines: string[]): Promise<boolean>;
  /** Reads every extension's tools again before the next request. */
  reloadTools(): void;
  /** Stops the running turn, with a reason for the user. */
  stopTurn(reason: string): void;
  /** One request beside the conversation. It is logged and counts toward the budget. */
  search(prompt: Prompt, signal: AbortSignal): Promise<Reply>;
}
