// Joins piped input to the prompt. A silent pipe may belong to a slow command or to a parent that will never write,
// so how long its first byte is awaited depends on who holds the other end.
import { fstatSync, lstatSync, readdirSync, readlinkSync } from "node:fs";
import { UserError } from "../../base/errors.js";
import { startTimer } from "../../base/time.js";

const MAX_BYTES = 10 * 1024 * 1024;
const PIPELINE_WAIT_MS = 3000;
/** A parent with something to say has written it while Node was starting. */
const PARENT_WAIT_MS = 10;
const WAY_IN = 'To wait for slow input, pipe the prompt too: { echo "PROMPT"; COMMAND; } | minicoder -p';

export async function readPrompt(argument: string | undefined, warn: (text: string) => void): Promise<string> {
  const piped = await readStdin(Boolean(argument?.trim()), warn);
  const prompt = [argument ?? "", piped].filter((part) => part.trim()).join("\n\n");
  if (!prompt) throw new UserError('There is no prompt. Give one, as in minicoder -p "fix the tests", or pipe it in.');
  return prompt;
}

async function readStdin(optional: boolean, warn: (text: string) => void): Promise<string> {
  const stats = fstatSync(0);
  if (!stats.isFile() && !stats.isFIFO() && !stats.isSocket()) return "";
  if (optional && !stats.isFile()) {
    const pipeline = stats.isFIFO() && !parentWritesStdin();
    if (!(await hasInputWithin(pipeline ? PIPELINE_WAIT_MS : PARENT_WAIT_MS))) {
      if (pipeline) warn(`Nothing came on stdin in ${PIPELINE_WAIT_MS / 1000} s; going on without it. ${WAY_IN}`);
      else process.stdin.once("data", () => warn(`Input came on stdin after the start and was not used. ${WAY_IN}`));
      return "";
    }
  }
  return readToEnd(warn);
}

function hasInputWithin(ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const settle = (ready: boolean): void => {
      timer.cancel();
      process.stdin.off("readable", onReadable);
      resolve(ready);
    };
    const onReadable = (): void => settle(true);
    const timer = startTimer(ms, () => settle(false));
    process.stdin.on("readable", onReadable).on("error", () => {});
  });
}

function readToEnd(warn: (text: string) => void): Promise<string> {
  const reminder = startTimer(PIPELINE_WAIT_MS, () => warn("Still reading stdin; the task starts when it ends."));
  const chunks: Buffer[] = [];
  let size = 0;
  return new Promise<string>((resolve, reject) => {
    const finish = (): void => resolve(Buffer.concat(chunks).toString("utf8"));
    if (process.stdin.readableEnded) return finish();
    process.stdin.on("end", finish).on("error", reject);
    process.stdin.on("data", (chunk: Buffer) => {
      chunks.push(chunk);
      size += chunk.length;
      if (size <= MAX_BYTES) return;
      process.stdin.destroy();
      reject(new UserError("The piped input is larger than 10 MiB. Save it to a file and name that in the prompt."));
    });
  }).finally(reminder.cancel);
}

/** A shell hands a pipe's writing end to the command before us; a program that starts us keeps it. Linux only. */
function parentWritesStdin(): boolean {
  try {
    const pipe = readlinkSync("/proc/self/fd/0");
    const folder = `/proc/${process.ppid}/fd`;
    return readdirSync(folder).some((fd) => writesTo(`${folder}/${fd}`, pipe));
  } catch {
    return false;
  }
}

function writesTo(descriptor: string, pipe: string): boolean {
  try {
    return readlinkSync(descriptor) === pipe && (lstatSync(descriptor).mode & 0o200) !== 0;
  } catch {
    return false; // It was closed meanwhile.
  }
}
