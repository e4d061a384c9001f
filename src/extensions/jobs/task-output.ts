import { createReadStream } from "node:fs";
import { StringDecoder } from "node:string_decoder";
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
const KEPT_CHARACTERS = 64 * 1024;

/** How far a job's log has been read, and the end of the text that the model has not been given yet. */
interface Reading {
  position: number;
  decoder: StringDecoder;
  fresh: string;
}

export function createTaskOutput({ shell }: Workspace): Extension {
  const readings = new WeakMap<Job, Reading>();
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
      const reading = readings.get(job) ?? { position: 0, decoder: new StringDecoder(), fresh: "" };
      readings.set(job, reading);

      const waitedMs = startStopwatch();
      // Taken before each read, so that an ending never comes without the last output.
      let { ending } = job;
      let found = await catchUp(job, reading, until);
      while (!found && !ending && block && waitedMs() < timeout) {
        await sleep(POLL_MS, undefined, { signal });
        ending = job.ending;
        found = await catchUp(job, reading, until);
      }
      const waited = block && !found ? ` after a wait of ${timeout / 1000} s` : "";
      const summary = ending ? describeEnding(ending) : `still running${waited}`;
      const awaited = until ? `, ${found ? "printed" : "has not printed"} ${JSON.stringify(until)}` : "";
      const { output, spillPath } = shell.cap(plainText(reading.fresh).trimEnd(), maxCharacters);
      reading.fresh = "";
      const whole = spillPath ? `\n[Those lines are in ${spillPath} and the whole output is in ${job.logPath}]` : "";
      const text = `(${summary}${awaited})\n${output || "No new output."}${whole}`;
      return { text, details: { summary } };
    },
  });
  return { name: "task-output", tools: [tool] };
}

/** Reads what the log has gained, in flat memory, and says whether the fresh text came to hold `wanted`. */
async function catchUp({ logPath }: Job, reading: Reading, wanted?: string): Promise<boolean> {
  const file = openFile(logPath);
  if (!file) throw new ToolError(`The job's log ${logPath} is gone.`);
  const holds = (text: string): boolean =>
    wanted !== undefined && (text.includes(wanted) || plainText(text).includes(wanted));
  let found = holds(reading.fresh);
  for await (const chunk of createReadStream(logPath, { fd: file.descriptor, start: reading.position })) {
    const text = reading.fresh + reading.decoder.write(chunk);
    found ||= holds(text);
    reading.position += chunk.length;
    reading.fresh = text.slice(-KEPT_CHARACTERS);
  }
  return found;
}
