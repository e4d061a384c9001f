// Runs the decoders of images and PDFs in a child process, one job at a time. A thread's limits would not cover
// buffers or WebAssembly memory, and a process that ends gives all of its memory back.
import { fork } from "node:child_process";
import { join } from "node:path";
import { ToolError } from "../base/errors.js";
import { resolvePackage } from "../base/import-module.js";
import { createQueue, startDeadline, unlessAborted } from "../base/time.js";
import type { Answer, Decoders, Job } from "./worker.js";

const MAX_SECONDS = 60;
/** WebAssembly's trap handler reserves 10 GiB of addresses, which `ulimit -v` refuses. The flag came in Node 20.15. */
const FLAGS = ["--disable-wasm-trap-handler"].filter((flag) => process.allowedNodeEnvironmentFlags.has(flag));
/** `execPath` may be Electron. Each of glibc's arenas, one for a thread, would reserve 64 MiB of addresses. */
const ENV = { ELECTRON_RUN_AS_NODE: "1", MALLOC_ARENA_MAX: "1" };

const oneAtATime = createQueue();

/** The decoder passed a limit or died, so it said nothing of the file. */
export class DecoderStopped extends Error {}

export function decode<Name extends keyof Decoders>(
  name: Name,
  args: Parameters<Decoders[Name]>,
  signal: AbortSignal,
): Promise<Awaited<ReturnType<Decoders[Name]>>> {
  const result = oneAtATime(() => runWorker({ name, args }, signal));
  return unlessAborted(result as Promise<Awaited<ReturnType<Decoders[Name]>>>, signal);
}

async function runWorker(job: Job, signal: AbortSignal): Promise<unknown> {
  signal.throwIfAborted();
  // The command's bundle has no modules of its own to start, so it uses the library's too.
  const path = join(resolvePackage("minicoder/package.json"), "../dist/lib/images/worker.js");
  const child = fork(path, {
    cwd: "/",
    env: ENV,
    execArgv: FLAGS,
    serialization: "advanced",
    stdio: ["ignore", "ignore", "ignore", "ipc"],
    // The terminal's Ctrl-C is minicoder's to answer.
    detached: true,
  });
  const deadline = startDeadline(MAX_SECONDS, signal);
  try {
    const answer = await new Promise<Answer>((resolve) => {
      deadline.signal.addEventListener("abort", () => resolve({ stopped: `took over the limit of ${MAX_SECONDS} s` }));
      child.on("message", resolve).on("error", ({ message }) => resolve({ stopped: `could not start (${message})` }));
      child.on("close", (code, cause) => resolve({ stopped: `ended with ${cause ?? code}, maybe for lack of memory` }));
      // A worker that dies before it has read the job is reported by "close".
      child.send(job, () => {});
    });
    if ("stopped" in answer) throw new DecoderStopped(`decoding it ${answer.stopped}`);
    if ("refusal" in answer) throw new ToolError(answer.refusal);
    return answer.value;
  } finally {
    deadline.cancel();
    child.kill("SIGKILL");
  }
}
