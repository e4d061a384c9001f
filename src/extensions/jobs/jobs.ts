// Background jobs after their start: telling the model of them, waking it when one ends, and /jobs.
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { Extension, LoadedCommand } from "../../agent/extension.js";
import type { Workspace } from "../../agent/workspace.js";
import { UserError } from "../../base/errors.js";
import { oneLine } from "../../base/text.js";
import { monotonicMs } from "../../base/time.js";
import { FAILED_RUN } from "../../session/chain.js";
import { describeEnding, describeRun, loggedRun, succeeded } from "../../shell/outcome.js";
import type { RunResult } from "../../shell/results.js";
import type { Job } from "../../shell/types.js";
import { findJob, stopJob } from "../../tools/task-stop.js";

const USAGE = "/jobs ID shows the end of a job's log; /jobs stop ID or /jobs stop all stops jobs.";
const SHOWN_LINES = 20;
const WAKE_PROMPT = "A background job has ended. Go on if that calls for more work; otherwise say how it went.";
/** In a row, with no prompt from the user between. */
const MAX_WAKES = 3;

export function createJobs(agent: Agent): Extension {
  const { workspace, host, pending } = agent;
  let latestNote = "";
  /** The model finished its last turn. After Esc or an error, only the user starts the next one. */
  let isResting = false;
  let wakes = 0;

  function tellOfEnd({ id, command }: Job, result: RunResult, context: Context): void {
    // Whoever stops a job says so.
    if (result.interrupted) return;
    latestNote = `Background job ${id} (${oneLine(command, 80)}) has ended: ${describeRun(result)}`;
    context.note(latestNote);
    if (!succeeded(result)) agent.context().record(FAILED_RUN, loggedRun(id, command, result));
    // The subagent that started the job may have returned by now.
    if (context.subagent) agent.context().note(latestNote);
    context.notify(`${id} has ended, ${describeEnding(result)}: ${oneLine(command, 60)}`);
    wake();
  }

  /** A program gets no turn that it did not ask for: there the note waits for the next prompt. */
  function wake(): void {
    const isStale = (): boolean => !isResting || !pending.notes.includes(latestNote);
    if (!host.attended || isStale()) return;
    if (wakes < MAX_WAKES) host.onPrompt?.(WAKE_PROMPT, isStale);
    else
      agent
        .context()
        .notify(`Jobs woke the model ${MAX_WAKES} times in a row, so this one waits for your next request.`);
  }

  return {
    name: "jobs",
    commands: [jobsCommand(workspace)],
    onSessionStart: (source) => (source === "compact" ? undefined : runningJobs(workspace)),
    onCompact: () => runningJobs(workspace),
    onPrompt(prompt) {
      isResting = false;
      wakes = prompt === WAKE_PROMPT ? wakes + 1 : 0;
    },
    afterTool(_call, { details }, context) {
      const job = workspace.shell.jobs.find(({ id }) => id === details?.response?.backgroundTaskId);
      void job?.ended.then((result) => tellOfEnd(job, result, context));
    },
    onTurnEnd({ stop }) {
      isResting = stop === "done";
      // A job may have ended during the last reply, after which no request carried its note.
      wake();
    },
    onClose() {
      isResting = false;
    },
  };
}

function jobsCommand({ shell }: Workspace): LoadedCommand {
  return {
    name: "jobs",
    aliases: ["ps", "bashes"],
    atOnce: true,
    argumentHint: "[stop] [ID]",
    description: "list the background jobs, show one's log, or stop one",
    async run(args, context) {
      const [first, id, ...rest] = args.split(/\s+/).filter(Boolean);
      if (!first) {
        if (shell.jobs.length === 0) return "No background jobs.";
        const rows = shell.jobs.map((job) => [job.id, stateOf(job), oneLine(job.command, 60)]);
        return { table: [["id", "state", "command"], ...rows], text: USAGE };
      }
      if (first !== "stop" && !id) return logEnd(findJob(shell, first));
      if (first !== "stop" || !id || rest.length > 0) throw new UserError(USAGE);
      const jobs = id === "all" ? shell.runningJobs() : [findJob(shell, id)];
      for (const job of jobs) if (!job.ending) context.note(`The user stopped background job ${job.id}.`);
      return (await Promise.all(jobs.map(stopJob))).join("\n") || "No job is running.";
    },
  };
}

function logEnd(job: Job): string {
  const lines = job.output().trimEnd().split("\n").slice(-SHOWN_LINES);
  return `${lines.join("\n") || "(no output)"}\n${job.id}, ${stateOf(job)}. The whole log is ${job.logPath}`;
}

/** For a model that has not seen their start: in another session, or after a summary. */
function runningJobs({ shell }: Workspace): string {
  const describe = (job: Job): string => `Still running: ${job.id} (${oneLine(job.command, 200)}), log ${job.logPath}`;
  return shell.runningJobs().map(describe).join("\n");
}

function stateOf({ ending, startedAt }: Job): string {
  if (ending) return ending.interrupted ? "stopped" : describeEnding(ending);
  const seconds = Math.round((monotonicMs() - startedAt) / 1000);
  return `running for ${seconds < 120 ? `${seconds}s` : `${Math.round(seconds / 60)}m`}`;
}
