import * as z from "zod";
import type { Agent } from "../agent/agent.js";
import type { Context } from "../agent/context.js";
import { defineTool, type Tool, type ToolResult } from "../agent/tool.js";
import { oneLine } from "../base/text.js";
import { isFile } from "../files/disk.js";
import { partlyExcluded } from "../policy/judge.js";
import type { Policy } from "../policy/policy.js";
import { commandDetails, describeRun } from "../shell/outcome.js";
import type { RunResult } from "../shell/results.js";
import type { Shell } from "../shell/shell.js";
import type { Job } from "../shell/types.js";

const NETWORK_RULES = {
  open: "",
  list: "The network is closed but for package registries and its own servers; trying another host or local port asks the user. ",
  none: "There is no network. ",
};
/** GPT models are trained to edit with this command. Bash names it between colons when it is not installed. */
const MISSING_APPLY_PATCH = /: (apply_?patch) ?:/;

function sandboxRules(shell: Shell): string {
  if (!shell.wantsSandbox) return "";
  return (
    "In the sandbox it can write only to the work dir and $TMPDIR, which is deleted at exit. Its /tmp " +
    "and `ps` may be its own, not the user's. The home folder is hidden but for tools. Logins, SSH keys and " +
    `Docker work only outside it. ${NETWORK_RULES[shell.network]}If a result says that something is closed, tell ` +
    "the user; do not work around it. "
  );
}

export function createBashTool(agent: Agent): Tool {
  const { shell, policy } = agent.workspace;
  const usualMs = agent.settings.commandTimeoutMs;
  const maxMs = Math.max(agent.settings.maxCommandTimeoutMs, usualMs);
  const toldOf = new Set<string>();
  return defineTool({
    name: "Bash",
    maxCharacters: agent.settings.maxOutputCharacters,
    description:
      "Run a bash command. Each starts afresh in the work dir, with no stdin, terminal or rc files, and " +
      "whatever it leaves running is killed: start servers with run_in_background. " +
      sandboxRules(shell) +
      (shell.findProgram("rg") ? "Search with rg. " : "") +
      "Long output is cut and saved whole, so it needs no head or tail.",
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
      const { signal, maxCharacters, progress } = context;
      if (run_in_background) {
        const job = await shell.startJob(command, { sandboxed, signal });
        if (!job.ending) return jobResult(job, `Started background job ${job.id}.`);
        const result = await offerHiddenPath(await job.ended, command, policy, context);
        return runResult({ ...result, remarks: [...result.remarks, `Background job ${job.id} ended at once.`] });
      }
      const timeoutMs = timeout > 0 ? Math.min(timeout, maxMs) : usualMs;
      const options = { sandboxed, timeoutMs, signal, maxCharacters, onOutput: progress };
      const result = await shell.runMovable(command, options);
      if ("logPath" in result)
        return jobResult(result, `The user moved this command to the background, as ${result.id}.`);
      if (result.timedOut) {
        const next = timeoutMs < maxMs ? `Give a longer timeout (in ms, at most ${maxMs}), or use` : "Use";
        result.remarks.push(`It was killed at its limit of ${timeoutMs} ms. ${next} run_in_background.`);
      }
      const patcher = MISSING_APPLY_PATCH.exec(result.output)?.[1];
      if (patcher && command.includes(patcher) && !shell.findProgram(patcher)) {
        result.remarks.push(`There is no ${patcher} here. Call Edit for each change, and Write for a new file.`);
      }
      const isConfined = sandboxed && (await policy.confinement()) === "sandboxed";
      const advice = isConfined && (await partlyExcluded(policy, command));
      if (advice) result.remarks.push(`This ran in the sandbox. ${advice}`);
      if (isConfined) result.remarks.push(...privateTempRemarks(`${command}\n${result.output}`, shell, toldOf));
      return runResult(await offerHiddenPath(result, command, policy, context));
    },
  });
}

/** The model must not tell the user of a file in /tmp that they cannot find. It hears of each such file once. */
function privateTempRemarks(text: string, shell: Shell, toldOf: Set<string>): string[] {
  const named = [...new Set(text.match(/(?<![\w./-])\/tmp\/[^\s"'`;:,|&<>()]*\w/g))];
  const files = named.filter(
    (path) => !toldOf.has(path) && shell.hostPath(path) !== path && isFile(shell.hostPath(path)),
  );
  for (const path of files) toldOf.add(path);
  if (files.length === 0) return [];
  return [
    `The user cannot see ${oneLine(files.join(", "), 200)}: this /tmp is the sandbox's own, and is deleted at exit. Put what they should have in the work dir.`,
  ];
}

function runResult(result: RunResult): ToolResult {
  const { exitCode, output, interrupted } = result;
  return {
    text: describeRun(result),
    isError: exitCode !== 0,
    details: { command: commandDetails(result), response: { stdout: output, stderr: "", interrupted } },
  };
}

/** The jobs extension finds the job by `backgroundTaskId`, and tells the model of its end. */
function jobResult(job: Job, opening: string): ToolResult {
  const output = job.output().trimEnd();
  const lines = [
    `${opening} Its output goes to ${job.logPath}`,
    "You will be told when it ends; TaskStop stops it.",
    output ? `Its output so far:\n${output}` : "It has printed nothing yet.",
  ];
  return {
    text: lines.join("\n"),
    details: {
      summary: `started ${job.id}`,
      response: { stdout: output, stderr: "", interrupted: false, backgroundTaskId: job.id },
    },
  };
}

/** Asks, once for a project, whether the hidden path that a command missed may be read, and tells the model. */
async function offerHiddenPath(
  result: RunResult,
  command: string,
  policy: Policy,
  context: Context,
): Promise<RunResult> {
  const path = result.hiddenPath;
  if (!path) return result;
  if (policy.mode !== "dontAsk" && policy.answers.get("read", path) === undefined) {
    const detail = `${oneLine(command, 200)}\nfailed, and names a path that is hidden from commands.`;
    const answer = await context.ask({ text: `allow reading ${path} in this project?`, detail, confirm: true });
    if (answer !== undefined) policy.answers.save({ kind: "read", subject: path, allowed: answer === "y" });
  }
  const allowed = policy.answers.get("read", path);
  if (allowed === undefined) return result;
  if (!allowed) return { ...result, remarks: [...result.remarks, "The user said no to showing it."] };
  // The block is lifted, so neither the screen nor the model may still hear of it.
  const others = result.remarks.filter((remark) => !remark.startsWith(path));
  const opened = `${path} was hidden. The user has just opened it for this project, so run the command again.`;
  return { ...result, blocked: undefined, remarks: [...others, opened] };
}
