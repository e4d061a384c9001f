// Joins piped input to the prompt. A shell's pipe is read to its end, however slow the command before it is. A program
// that starts minicoder may leave stdin open and never write, so its input is taken when it comes.

import { once } from "node:events";
import { fstatSync, lstatSync, readlinkSync } from "node:fs";
import type { Agent } from "../../agent/agent.js";
import type { Extension } from "../../agent/extension.js";
import { attempt, messageOf, UserError } from "../../base/errors.js";
import { startDeadline, startTimer } from "../../base/time.js";
import { entriesOf, smallText } from "../../files/disk.js";
import { decodeText } from "../../files/encoding.js";
import { tell } from "../shared/stderr.js";
import type { Inbox, PrintOptions, Setup } from "./input.js";

const MAX_BYTES = 10 * 1024 * 1024;
const REMINDER_MS = 3000;
/** A parent program that sends input has written it while Node was starting, so the wait for it is brief. */
const PARENT_WAIT_MS = 10;

/** The task has started without waiting for stdin. */
let isStdinPending = false;

/** The text is read while the agent starts. */
export function connectStdin(options: PrintOptions, argument: string, inbox: Inbox): Setup {
  readPrompt(argument)
    .then((content) => inbox.add({ content, argument }))
    .then(inbox.end, inbox.end);
  return { options, extensions: (agent) => [lateInput(agent)] };
}

async function readPrompt(argument: string): Promise<string> {
  const piped = await readStdin(argument.trim() !== "");
  const prompt = [argument, piped].filter((part) => part.trim()).join("\n\n");
  if (!prompt) throw new UserError('There is no prompt. Give one, as in minicoder -p "fix the tests", or pipe it in.');
  return prompt;
}

/** Gives the model what a parent program wrote after the start, before the turn can end. */
function lateInput(agent: Agent): Extension {
  return {
    name: "late-input",
    async onStop(_event, { subagent }) {
      if (subagent || !(await hasUnreadInput())) return undefined;
      const text = await readToEnd().catch((error: unknown) => agent.turn?.stop(messageOf(error), "error"));
      if (!text?.trim()) return undefined;
      agent.pending.steering.push(text);
      return { resume: "The piped input of the user's request came late. Do the request with it, and answer anew." };
    },
  };
}

/** For a turn that ended without a stop of the model, as with the answer for --json-schema. */
export async function requireAllInputRead(): Promise<void> {
  const advice = "Send the prompt on stdin too, and minicoder waits for all of it.";
  if (await hasUnreadInput()) throw new UserError(`Input came on stdin too late to be used. ${advice}`);
}

async function hasUnreadInput(): Promise<boolean> {
  // Input that came together with the model's reply is read later in the same turn of the event loop.
  await new Promise(setImmediate);
  return isStdinPending && process.stdin.readableLength > 0;
}

async function readStdin(optional: boolean): Promise<string> {
  const stats = fstatSync(0);
  if (!stats.isFile() && !stats.isFIFO() && !stats.isSocket()) return "";
  if (!optional) return readToEnd();
  const mayStaySilent = stats.isSocket() || (stats.isFIFO() && ancestorWritesStdin(process.ppid));
  isStdinPending = mayStaySilent && !(await hasInputWithin(PARENT_WAIT_MS));
  return isStdinPending ? "" : readToEnd();
}

function hasInputWithin(ms: number): Promise<boolean> {
  const { signal, cancel } = startDeadline(ms / 1000);
  process.stdin.on("error", () => {});
  const arrival = once(process.stdin, "readable", { signal }).finally(cancel);
  return arrival.then(() => true).catch(() => false);
}

async function readToEnd(): Promise<string> {
  const reminder = startTimer(REMINDER_MS, () => tell("  waiting for stdin to end; with no input, add < /dev/null"));
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin.on("error", reminder.cancel)) {
    size += chunk.length;
    if (size > MAX_BYTES) break;
    chunks.push(chunk);
  }
  reminder.cancel();
  const bytes = Buffer.concat(chunks);
  if (size <= MAX_BYTES) return decodeText(bytes)?.text ?? bytes.toString();
  throw new UserError("The piped input is larger than 10 MiB. Save it to a file and name that in the prompt.");
}

/**
 * A shell hands a pipe's writing end to the command before us. A program that starts us keeps it, also when it does so
 * through `sh -c` or `npx`. Linux only.
 */
function ancestorWritesStdin(pid: number): boolean {
  const pipe = attempt(() => readlinkSync("/proc/self/fd/0"));
  const folder = `/proc/${pid}/fd`;
  function writesPipe(link: string): boolean {
    // The link of a descriptor has the write bit when the descriptor is open for writing.
    return readlinkSync(link) === pipe && (lstatSync(link).mode & 0o200) !== 0;
  }
  if (entriesOf(folder).some(({ name }) => attempt(() => writesPipe(`${folder}/${name}`)))) return true;
  const status = smallText(`/proc/${pid}/status`);
  const parent = Number(/^PPid:\s*(\d+)/m.exec(status)?.[1]);
  return parent > 0 && ancestorWritesStdin(parent);
}
