import * as z from "zod";
import { defineTool, type Tool } from "../agent/tool.js";
import type { Workspace } from "../agent/workspace.js";
import { ToolError } from "../base/errors.js";
import { describeEnding } from "../shell/outcome.js";
import type { Shell } from "../shell/shell.js";
import type { Job } from "../shell/types.js";

export function createTaskStopTool({ shell }: Workspace): Tool {
  return defineTool({
    name: "TaskStop",
    description: "Stop a background job.",
    input: z.object({ task_id: z.string() }),
    run: ({ task_id }) => stopJob(findJob(shell, task_id)),
  });
}

/** By its id, or the number in it. */
export function findJob(shell: Shell, id: string): Job {
  const job = shell.jobs.find((job) => job.id === id || job.id === `job${id}`);
  if (job) return job;
  const running = shell.runningJobs().map((job) => job.id);
  const others = running.length > 0 ? `Running: ${running.join(", ")}.` : "None is running; jobs end with the agent.";
  throw new ToolError(`There is no background job "${id}". ${others}`);
}

export async function stopJob(job: Job): Promise<string> {
  if (job.ending) return `${job.id} had already ended (${describeEnding(job.ending)}).`;
  await job.stop();
  return `Stopped ${job.id}.`;
}
