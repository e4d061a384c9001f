import * as z from "zod";
import type { Agent } from "../agent/agent.js";
import type { ToolContext } from "../agent/context.js";
import { defineTool, type Tool, type ToolResult } from "../agent/tool.js";
import { oneLine } from "../base/text.js";
import { partlyExcluded } from "../policy/judge-command.js";
import type { Ending, RunResult } from "../shell/results.js";
import type { Job } from "../shell/types.js";

export function createBashTool(agent: Agent): Tool {
  const { shell, policy } = agent.workspace;
  const usualMs = agent.settings.commandTimeoutMs;
  const maxMs = Math.max(agent.settings.maxCommandTimeoutMs, usualMs);
  return defineTool({
    name: "Bash",
    description:
      "Run a bash command. Each starts afresh in the work dir, with no stdin or terminal, and whatever it leaves " +
      "running is killed: start servers with run_in_background. In the sandbox it can write only to the work dir " +
      "and $TMPDIR, which is deleted when the agent exits.",
    input: z.object({
      command: z.string().refine((text) => text.trim() !== "", "is empty"),
      timeout: z.number().optional().describe(`In ms. Default ${usualMs}, at most ${maxMs}`),
      description: z.string().optional(),
      run_in_background: z.boolean().optional(),
      dangerouslyDisableSandbox: z.boolean().optional().describe("Asks the user. Only after the sandbox blocked it"),
    }),
    label: ({ command }) => command,
    access: ({ command, dangerouslyDisableSandbox }) => [
      { kind: "command", command, unsandboxed: dangerouslyDisableSandbox },
    ],
    async run({ command, timeout = 0, run_in_background, dangerouslyDisableSandbox }, context) {
      const sandboxed = !dangerouslyDisableSandbox && !(await policy.runsUnsandboxed(command));
      if (run_in_background) return announce(await shell.startJob(command, { sandboxed }), context, agent);
      const timeoutMs = timeout > 0 ? Math.min(timeout, maxMs) : usualMs;
      const { signal, maxCharacters, progress } = context;
      const result = await shell.run(command, { sandboxed, timeoutMs, signal, maxCharacters, onOutput: progress });
      if (result.timedOut) {
        const next = timeoutMs < maxMs ? `Give a longer timeout (in ms, at most ${maxMs}), or use` : "Use";
        result.remarks.push(`It was killed at its limit of ${timeoutMs} ms. ${next} run_in_background.`);
      }
      const isConfined = sandboxed && (await policy.confinement()) === "sandboxed";
      const advice = isConfined && (await partlyExcluded(policy, command));
      if (advice) result.remarks.push(`This ran in the sandbox. ${advice}`);
      const { exitCode, durationMs, spillPath, output, interrupted } = result;
      return {
        text: describeRun(result),
        isError: exitCode !== 0,
        details: {
          command: { exitCode, durationMs, spillPath },
          response: { stdout: output, stderr: "", interrupted },
        },
      };
    },
  });
}

function announce(job: Job, context: ToolContext, main: Agent): ToolResult {
  const { id, command, logPath } = job;
  void job.ended.then((result) => {
    // Whoever stops a job says so.
    if (result.interrupted) return;
    const note = `Background job ${id} (${oneLine(command, 80)}) has ended: ${describeRun(result)}`;
    context.note(note);
    // The subagent that started the job may have returned by now.
    if (context.subagent) main.context().note(note);
    context.notify(`${id} has ended, ${describeEnding(result)}: ${oneLine(command, 60)}`);
  });
  return {
    text: `Started background job ${id}. Its output goes to ${logPath}\nYou will be told when it ends; TaskStop stops it.`,
    details: {
      summary: `started ${id}`,
      response: { stdout: "", stderr: "", interrupted: false, backgroundTaskId: id },
    },
  };
}

export function describeEnding({ exitCode, timedOut, interrupted }: Ending): string {
  return timedOut ? "timed out" : interrupted ? "interrupted" : `exit code ${exitCode}`;
}

/** A command's result as the model reads it. */
export function describeRun(result: RunResult): string {
  const lines = [`(${describeEnding(result)})`, result.output.replace(/\n$/, ""), ...result.remarks];
  return lines.filter(Boolean).join("\n");
}
