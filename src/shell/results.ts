// How a command ended and what it printed. These types are public; the rest of the shell's are not.
export interface Ending {
  /** Undefined when minicoder ended it. */
  exitCode?: number;
  timedOut: boolean;
  interrupted: boolean;
}

export interface Excerpt {
  /** Plain text, cut to start and end. A command's has both streams in order. */
  output: string;
  /** Holds the whole output, when it was cut. */
  spillPath?: string;
  /** What the reader should know: a killed background process, a full spill file, the sandbox as a likely cause. */
  remarks: string[];
}

export interface RunResult extends Ending, Excerpt {
  durationMs: number;
}
