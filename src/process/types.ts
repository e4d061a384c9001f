import type { Readable, Writable } from "node:stream";
import type { OptionNames } from "../base/option-names.js";
import type { Secrets } from "../base/secrets.js";
import type { Env, Places } from "../files/places.js";
import type { Policy } from "../policy/policy.js";
import type { SandboxPaths } from "../policy/types.js";
import type { Ending, RunResult } from "./results.js";

/** Gives "y", "n", "a" for always, or nothing if the question was withdrawn or passed over. */
type Ask = (
  question: { text: string; detail: string; confirm: true; always?: string; skippable: boolean },
  signal: AbortSignal,
) => Promise<string | undefined>;

export interface ShellOptions {
  places: Places;
  env: Env;
  secrets: Secrets;
  policy: Pick<
    Policy,
    "answers" | "sandboxPaths" | "addRoot" | "mode" | "hosts" | "judgeHost" | "hostPorts" | "addRules"
  >;
  sandbox: boolean;
  /** Commands have the host's whole network. */
  network: boolean;
  /** Commands reach only the hosts that the policy allows, and those to which a person says yes. */
  allowList?: {
    ask?: Ask;
    names: OptionNames;
  };
  /** Missing where nobody is there to answer. */
  ask?: Ask;
  warn(text: string): void;
}

export interface SandboxStatus {
  /** "off" is the user's choice; "none" means that no sandbox works here. */
  tier: "bubblewrap" | "landlock" | "seatbelt" | "none" | "off";
  /** For the start-up line: "bubblewrap", "Landlock (partial)". */
  label: string;
  /** Why a stronger tier is not in use, and the fix. */
  problem?: string;
}

export interface ProcessOptions {
  /** Default true. */
  sandboxed?: boolean;
  /** Added to the agent's environment, which never holds its keys. */
  env?: Record<string, string>;
  /** Changes what the sandbox enforces, for this process alone. */
  adjustSandboxPaths?: (walls: SandboxPaths) => SandboxPaths;
  /** What it changes is not audited: for a program of ours that only reads, or one that lives as long as the agent. */
  unwatched?: boolean;
  /** A program of ours that needs no host. It gets no way out under an allow-list, which saves starting the proxy. */
  offline?: boolean;
  /** It runs beside the user, so git's folders are read-only for it where the tier can do that. */
  isJob?: boolean;
  /** Default: the work dir. */
  cwd?: string;
}

export interface RunOptions extends ProcessOptions {
  timeoutMs: number;
  signal?: AbortSignal;
  /** How much of the output to keep. */
  maxCharacters: number;
  onOutput?: (text: string) => void;
}

export interface ExecOptions extends ProcessOptions {
  timeoutMs: number;
  signal?: AbortSignal;
  input?: string | Buffer;
  /** Per stream; past it the program is ended and `overflowed` is set. Default 16 MiB. */
  maxBytes?: number;
}

export interface ExecResult extends Ending {
  stdout: Buffer;
  stderr: string;
  overflowed: boolean;
}

/** A program that keeps running, such as an MCP server. */
export interface Child {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  ended: Promise<Ending>;
  /** Ends its whole process tree. */
  stop(): Promise<void>;
}

export interface Job {
  id: string;
  command: string;
  logPath: string;
  /** By `monotonicMs`. */
  startedAt: number;
  /** Set once it has ended. */
  ending?: Ending;
  /** Its output is an excerpt of the log. */
  ended: Promise<RunResult>;
  /** An excerpt of what it has printed so far. */
  output(): string;
  stop(): Promise<void>;
}
