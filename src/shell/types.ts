import type { Readable, Writable } from "node:stream";
import type { ProcessOptions } from "../sandbox/confinement/types.js";
import type { Ending, RunResult } from "./results.js";

export interface RunOptions extends ProcessOptions {
  timeoutMs: number;
  /** How much of the output to keep. */
  maxCharacters: number;
  onOutput?: (text: string) => void;
}

export interface ExecOptions extends ProcessOptions {
  timeoutMs: number;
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
