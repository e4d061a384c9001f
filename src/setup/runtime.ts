import type { Context } from "../agent/context.js";
import type { TurnResult } from "../agent/events.js";
import type { Command, CommandOutput, Extension } from "../agent/extension.js";
import type { Services } from "../agent/services.js";
import type { InputBlock } from "../model/types.js";
import type { PermissionMode } from "../policy/types.js";
import type { Host, RunOptions } from "./options.js";

/** One wired agent, as the front ends drive it. */
export interface Runtime {
  readonly services: Services;
  readonly context: Context;
  readonly extensions: readonly Extension[];
  /** Of the extensions, and /model /mode /permissions /cost /context /compact /jobs. */
  readonly commands: readonly Command[];
  /** Runs one turn, after any that is running. It never rejects. */
  send(prompt: string | InputBlock[], signal?: AbortSignal): Promise<TurnResult>;
  /** Runs one of `commands`. It rejects with a `UserError`. */
  runCommand(command: Command, args: string, signal?: AbortSignal): Promise<CommandOutput>;
  /** Text typed during a turn, delivered before the next request. The front end may take back what still waits. */
  readonly steering: string[];
  /** The names of the tools that the next request will offer. */
  toolNames(): Promise<string[]>;
  /** The size of the next request, and the window, in tokens. */
  contextUse(): { tokens: number; window: number };
  /** Undefined goes back to the model that the run started with. */
  setModel(name: string | undefined): void;
  setMode(mode: PermissionMode): void;
  newSession(): Promise<void>;
  /** By id, the start of one, a name or a number from the list. */
  resume(reference: string): Promise<void>;
  close(): Promise<void>;
}

export declare function startRuntime(options: RunOptions, host: Host): Promise<Runtime>;
