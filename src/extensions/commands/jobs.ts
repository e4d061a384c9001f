import type { Agent } from "../../agent/agent.js";
import type { Command, Extension } from "../../agent/extension.js";
import type { Workspace } from "../../agent/workspace.js";
import { UserError } from "../../base/errors.js";
import { oneLine } from "../../base/text.js";
import type { Job } from "../../shell/types.js";
import { describeEnding } from "../../tools/bash.js";
import { findJob, stopJob } from "../../tools/task-stop.js";

const USAGE = "/jobs ID shows a job's log file; /jobs stop ID or /jobs stop all stops jobs.";

export function createJobs({ workspace }: Agent): Extension {
  return { name: "jobs", commands: [jobsCommand(workspace)], onCompact: () => runningJobs(workspace) };
}

function jobsCommand({ shell }: Workspace): Command {
  return {
    name: "jobs",
    argumentHint: "[stop] [ID]",
    description: "list the background jobs, or stop one",
    async run(args, context) {
      const [first, id, ...rest] = args.split(/\s+/).filter(Boolean);
      if (!first) {
        if (shell.jobs.length === 0) return "No background jobs.";
        const rows = shell.jobs.map((job) => [job.id, stateOf(job), oneLine(job.command, 60)]);
        return { table: [["id", "state", "command"], ...rows], text: USAGE };
      }
      if (first !== "stop" && !id) return findJob(shell, first).logPath;
      if (first !== "stop" || !id || rest.length > 0) throw new UserError(USAGE);
      const jobs = id === "all" ? shell.jobs.filter(({ ending }) => !ending) : [findJob(shell, id)];
      for (const job of jobs) if (!job.ending) context.note(`The user stopped background job ${job.id}.`);
      return (await Promise.all(jobs.map(stopJob))).join("\n") || "No job is running.";
    },
  };
}

/** For the model, beside a summary. */
function runningJobs({ shell }: Workspace): string {
  const running = shell.jobs.filter(({ ending }) => !ending);
  return running.map((job) => `Still running: ${job.id} (${oneLine(job.command, 200)}), log ${job.logPath}`).join("\n");
}

function stateOf({ ending, startedAt }: Job): string {
  if (ending) return ending.interrupted ? "stopped" : describeEnding(ending);
  const seconds = Math.round((Date.now() - startedAt) / 1000);
  return `running for ${seconds < 120 ? `${seconds}s` : `${Math.round(seconds / 60)}m`}`;
}
