// Joins piped input to the prompt. A silent pipe may belong to a slow command or to a parent that will never write,
// so how long its first byte is awaited depends on who holds the other end.

import { once } from "node:events";
import { fstatSync, lstatSync, readlinkSync } from "node:fs";
import { attempt, UserError } from "../../base/errors.js";
import { startDeadline, startTimer } from "../../base/time.js";
import { entriesOf } from "../../files/disk.js";
import { warn } from "../shared/stderr.js";

const MAX_BYTES = 10 * 1024 * 1024;
const PIPELINE_WAIT_MS = 3000;
/** A parent program that sends input has written it while Node was starting, so the wait for it is brief. */
const PARENT_WAIT_MS = 10;
const SLOW_INPUT_ADVICE = 'To wait for slow input, pipe the prompt too: { echo "PROMPT"; COMMAND; } | minicoder -p';

export async function readPrompt(argument: string | undefined): Promise<string> {
  const piped = await readStdin(Boolean(argument?.trim()));
  const prompt = [argument ?? "", piped].filter((part) => part.trim()).join("\n\n");
  if (!prompt) throw new UserError('There is no prompt. Give one, as in minicoder -p "fix the tests", or pipe it in.');
  return prompt;
}

async function readStdin(optional: boolean): Promise<string> {
  const stats = fstatSync(0);
  if (!stats.isFile() && !stats.isFIFO() && !stats.isSocket()) return "";
  if (optional && !stats.isFile()) {
    const pipeline = stats.isFIFO() && !parentWritesStdin();
    if (!(await hasInputWithin(pipeline ? PIPELINE_WAIT_MS : PARENT_WAIT_MS))) {
      if (pipeline)
        warn(`Nothing came on stdin in ${PIPELINE_WAIT_MS / 1000} s; going on without it. ${SLOW_INPUT_ADVICE}`);
      else
        process.stdin.once("data", () =>
          warn(`Input came on stdin after the start and was not used. ${SLOW_INPUT_ADVICE}`),
        );
      return "";
    }
  }
  return readToEnd();
}

function hasInputWithin(ms: number): Promise<boolean> {
  const { signal, cancel } = startDeadline(ms / 1000);
  process.stdin.on("error", () => {});
  const arrival = once(process.stdin, "readable", { signal }).finally(cancel);
  return arrival.then(() => true).catch(() => false);
}

async function readToEnd(): Promise<string> {
  const reminder = startTimer(PIPELINE_WAIT_MS, () => warn("Still reading stdin; the task starts when it ends."));
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin.on("error", reminder.cancel)) {
    size += chunk.length;
    if (size > MAX_BYTES) break;
    chunks.push(chunk);
  }
  reminder.cancel();
  if (size <= MAX_BYTES) return Buffer.concat(chunks).toString("utf8");
  throw new UserError("The piped input is larger than 10 MiB. Save it to a file and name that in the prompt.");
}

/** A shell hands a pipe's writing end to the command before us; a program that starts us keeps it. Linux only. */
function parentWritesStdin(): boolean {
  const pipe = attempt(() => readlinkSync("/proc/self/fd/0"));
  const folder = `/proc/${process.ppid}/fd`;
  // The link of a descriptor has the write bit when the descriptor is open for writing.
  const writesPipe = (link: string): boolean => readlinkSync(link) === pipe && (lstatSync(link).mode & 0o200) !== 0;
  return entriesOf(folder).some(({ name }) => attempt(() => writesPipe(`${folder}/${name}`)));
}
