import { closeSync, readSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import type { Extension } from "../../agent/extension.js";
import { defineTool } from "../../agent/tool.js";
import type { Workspace } from "../../agent/workspace.js";
import { ToolError } from "../../base/errors.js";
import { plainText } from "../../base/terminal-text.js";
import { startStopwatch } from "../../base/time.js";
import { openFile } from "../../files/files.js";
import { describeEnding } from "../../shell/outcome.js";
import type { Job } from "../../shell/types.js";
import { findJob } from "../../tools/task-stop.js";

const DEFAULT_WAIT_MS = 30_000;
const MAX_WAIT_MS = 600_000;
const POLL_MS = 100;
const CHUNK_BYTES = 1024 * 1024;
const KEPT_CHARACTERS = 64 * 1024;

export function createTaskOutput({ shell }: Workspace): Extension {
  const logs = new WeakMap<Job, LogReader>();
  const tool = defineTool({
    name: "TaskOutput",
    description: "Wait for a background job to end, and get what it has printed since you last asked.",
    input: z.object({
      task_id: z.string(),
      until: z.string().min(1).max(1000).optional().describe("Stop waiting when the new output holds this plain text"),
      block: z.boolean().default(true).describe("False: do not wait"),
      timeout: z.number().min(0).max(MAX_WAIT_MS).default(DEFAULT_WAIT_MS).describe("Milliseconds"),
    }),
    label: ({ task_id, until }) => (until ? `${task_id} until ${until}` : task_id),
    async run({ task_id, until, block, timeout }, { signal, maxCharacters }) {
      const job = findJob(shell, task_id);
      const log = logs.get(job) ?? new LogReader(job.logPath);
      logs.set(job, log);

      const waitedMs = startStopwatch();
      let found = log.catchUp(until);
      while (!found && !job.ending && block && waitedMs() < timeout) {
        await sleep(POLL_MS, undefined, { signal });
        found = log.catchUp(until);
      }
      const waited = block && !found ? ` after a wait of ${timeout / 1000} s` : "";
      const summary = job.ending ? describeEnding(job.ending) : `still running${waited}`;
      const awaited = until ? `, ${found ? "printed" : "has not printed"} ${JSON.stringify(until)}` : "";
      const { output, spillPath } = shell.cap(log.take(), maxCharacters);
      const whole = spillPath ? `\n[Those lines are in ${spillPath} and the whole output is in ${job.logPath}]` : "";
      const text = `(${summary}${awaited})\n${output || "No new output."}${whole}`;
      return { text, details: { summary } };
    },
  });
  return { name: "task-output", tools: [tool] };
}

/** Follows a growing file in flat memory, keeping only the end of what has not been taken. */
class LogReader {
  readonly #decoder = new TextDecoder();
  readonly #path: string;
  #position = 0;
  #fresh = "";

  constructor(path: string) {
    this.#path = path;
  }

  /** Reads what was added, and says whether the output that has not been taken holds `wanted`. */
  catchUp(wanted?: string): boolean {
    const file = openFile(this.#path);
    if (!file) throw new ToolError(`The job's log ${this.#path} is gone.`);
    try {
      let found = false;
      do {
        const chunk = Buffer.alloc(Math.max(0, Math.min(CHUNK_BYTES, file.size - this.#position)));
        readSync(file.descriptor, chunk, 0, chunk.length, this.#position);
        this.#position += chunk.length;
        const text = this.#fresh + this.#decoder.decode(chunk, { stream: true });
        found ||= wanted !== undefined && (text.includes(wanted) || plainText(text).includes(wanted));
        this.#fresh = text.slice(-KEPT_CHARACTERS);
      } while (this.#position < file.size);
      return found;
    } finally {
      closeSync(file.descriptor);
    }
  }

  take(): string {
    const text = plainText(this.#fresh).trimEnd();
    this.#fresh = "";
    return text;
  }
}
