// Runs the commands in a skill's body, whose output takes their place.

import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import { judge } from "../../policy/judge.js";
import type { Access, SandboxPaths } from "../../policy/types.js";
import type { RunResult } from "../../shell/results.js";
import { type Variables, withPluginData } from "../definitions/variables.js";
import type { FilledCommand } from "./arguments.js";
import { openLocalFiles } from "./local-files.js";

export interface InlineCommand extends Omit<FilledCommand, "env"> {
  variables: Variables;
  /** It holds arguments that the model chose. */
  byModel: boolean;
  /** It is a script of the user's plugin, started by the user. */
  keepsState: boolean;
}

/** The policy judges it like a Bash call. One that needs approval is first tried with the work dir read-only. */
export async function runInline(inline: InlineCommand, context: Context, agent: Agent): Promise<string> {
  const { command, script, variables, byModel, keepsState } = inline;
  const { workspace, settings } = agent;
  const { policy, shell } = workspace;

  async function run(adjustSandboxPaths?: (paths: SandboxPaths) => SandboxPaths): Promise<RunResult> {
    const result = await shell.run(script, {
      timeoutMs: settings.commandTimeoutMs,
      maxCharacters: settings.maxOutputCharacters,
      signal: context.signal,
      env: { ...variables, CLAUDE_CODE_SESSION_ID: agent.session.id },
      adjustSandboxPaths,
    });
    context.signal.throwIfAborted();
    return result;
  }

  const access: Access[] = [{ kind: "command", command }];
  const verdict = await policy.judge("Bash", access);
  if (verdict.decision !== "allow") {
    if (!byModel && (await judge({ ...policy, mode: "plan" }, "Bash", access)).decision === "allow") {
      const { scratch } = policy.roots;
      const trial = await run((paths) => ({
        ...paths,
        writable: paths.writable.filter((path) => scratch.includes(path)),
      }));
      if (!trial.blocked) return render(command, trial);
    }
    const question = { text: "run this command for the skill?", detail: command, confirm: true };
    if (verdict.decision === "deny" || (await context.ask(question)) !== "y") {
      context.notify(`The skill's command \`${command}\` was not run: ${verdict.reason}.`, "warning");
      return notRun(command, verdict.reason);
    }
  }
  if (!keepsState) return render(command, await run());
  const localFiles = openLocalFiles(workspace);
  const withState = (paths: SandboxPaths): SandboxPaths => localFiles.adjust(withPluginData(paths, variables));
  return render(command, await run(withState).finally(localFiles.close));
}

function render(command: string, { output, exitCode, timedOut }: RunResult): string {
  if (exitCode === 0) return output.trimEnd();
  return `${output.trimEnd()}\n[\`${command}\` ${timedOut ? "timed out" : `failed with exit code ${exitCode}`}]`;
}

export function notRun(command: string, reason: string): string {
  return `[\`${command}\` was not run: ${reason}]`;
}
