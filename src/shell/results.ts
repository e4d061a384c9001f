// How a command ended and what it printed. These types are public; the rest of the shell's are not.
/** A stage that failed in a pipe whose last stage succeeded. Stages count from 1. */
export interface FailedStage {
  stage: number;
  exitCode: number;
}

export interface Ending {
  /** Undefined when minicoder ended it. */
  exitCode?: number;
  timedOut: boolean;
  interrupted: boolean;
  /** A failure inside a pipe, which the exit code does not show. */
  failedStage?: FailedStage;
}

export interface Excerpt {
  /** Plain text, cut to its start, its end and the failures between. A command's has both streams in order. */
  output: string;
  /** Holds the whole output, when it was cut. */
  spillPath?: string;
  /** What the reader should know: a killed background process, a full spill file, the sandbox as a likely cause. */
  remarks: string[];
}

export interface RunResult extends Ending, Excerpt {
  durationMs: number;
  /** What the sandbox blocked, in a few words for the user. The command may still have exited with 0. */
  blocked?: string;
  /** A path that the failed command names, and that exists among the user's hidden files. */
  hiddenPath?: string;
}
