// The process that decode.ts starts for one job. A second thread decodes, so that the first is free to watch the
// memory and to notice that minicoder is gone.
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { codeOf, ToolError } from "../base/errors.js";
import type { readPdf } from "./pdf.js";
import type { shrinkFile } from "./shrink.js";

export interface Decoders {
  readPdf: typeof readPdf;
  shrinkFile: typeof shrinkFile;
}
export interface Job {
  name: keyof Decoders;
  args: unknown[];
}
export type Answer = { value: unknown } | { refusal: string } | { stopped: string };

const MODULES = { readPdf: "./pdf.js", shrinkFile: "./shrink.js" };
const MAX_MEMORY_MIB = 1024;
const MAX_HEAP_MIB = 256;
const WATCH_MS = 20;

function superviseJob(job: Job): void {
  const end = (): void => void process.kill(process.pid, "SIGKILL");
  const send = (answer: Answer): void => void process.send?.(answer);
  const resourceLimits = { maxOldGenerationSizeMb: MAX_HEAP_MIB, codeRangeSizeMb: 32 };
  const thread = new Worker(new URL(import.meta.url), { workerData: job, resourceLimits });
  thread.on("message", send).on("error", (error) => {
    const isHeapFull = codeOf(error) === "ERR_WORKER_OUT_OF_MEMORY";
    send({ stopped: isHeapFull ? `passed the limit of ${MAX_HEAP_MIB} MiB of heap` : `failed (${error.message})` });
  });
  setInterval(() => {
    if (!process.connected) end();
    if (process.memoryUsage.rss() < MAX_MEMORY_MIB * 2 ** 20) return;
    process.send?.({ stopped: `passed the limit of ${MAX_MEMORY_MIB} MiB of memory` } satisfies Answer, end);
  }, WATCH_MS);
}

async function runJob({ name, args }: Job): Promise<Answer> {
  try {
    const decoders = await import(MODULES[name]);
    return { value: await decoders[name](...args) };
  } catch (error) {
    if (error instanceof ToolError) return { refusal: error.message };
    throw error;
  }
}

if (isMainThread) process.once("message", superviseJob);
else parentPort?.postMessage(await runJob(workerData));
