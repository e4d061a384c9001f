// Runs the commands in a skill's body, whose output takes their place.

import { join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { Workspace } from "../../agent/workspace.js";
import { entriesOf, real } from "../../files/disk.js";
import { judge } from "../../policy/judge.js";
import type { Access, Walls } from "../../policy/types.js";
import type { RunResult } from "../../shell/results.js";
import { type Variables, withPluginData } from "../variables.js";

/** What is read from a project's .claude folder. These stay protected, whether they exist or not. */
const CLAUDE_CONFIG = "settings.json settings.local.json CLAUDE.md skills commands agents rules hooks".split(" ");

export interface InlineCommand {
  command: string;
  variables: Variables;
  /** It holds arguments that the model chose. */
  byModel: boolean;
  /** It is a script of the user's plugin, started by the user. */
  keepsState: boolean;
}

/** Judged as the model's own Bash call would be. What that would ask about is first tried as plan mode runs it. */
export async function runInline(inline: InlineCommand, context: Context, agent: Agent): Promise<string> {
  const { command, variables, byModel, keepsState } = inline;
  const { workspace, settings } = agent;
  const { policy, shell } = workspace;

  async function run(adjustWalls?: (walls: Walls) => Walls): Promise<RunResult> {
    const result = await shell.run(command, {
      timeoutMs: settings.commandTimeoutMs,
      maxCharacters: settings.maxOutputCharacters,
      signal: context.signal,
      env: { ...variables, CLAUDE_CODE_SESSION_ID: agent.session.id },
      adjustWalls,
    });
    context.signal.throwIfAborted();
    return result;
  }

  const access: Access[] = [{ kind: "command", command }];
  const verdict = await policy.judge("Bash", access);
  if (verdict.decision !== "allow") {
    if (!byModel && (await judge({ ...policy, mode: "plan" }, "Bash", access)).decision === "allow") {
      const { scratch } = policy.roots;
      const trial = await run((walls) => ({
        ...walls,
        writable: walls.writable.filter((path) => scratch.includes(path)),
      }));
      if (!trial.blocked) return render(command, trial);
    }
    const question = { text: "run this command for the skill?", detail: command, confirm: true };
    if (verdict.decision === "deny" || (await context.ask(question)) !== "y") {
      context.notify(`The skill's command \`${command}\` was not run: ${verdict.reason}.`, "warning");
      return notRun(command, verdict.reason);
    }
  }
  const withState = (walls: Walls): Walls => withLocalFiles(withPluginData(walls, variables), workspace);
  return render(command, await run(keepsState ? withState : undefined));
}

/** Plugins keep their state in .claude/NAME.local.md. The rest of .claude stays as it is. */
function withLocalFiles(walls: Walls, { places, policy }: Workspace): Walls {
  const folder = join(places.cwd, ".claude");
  const hasDenyRule = policy.rules.some(
    ({ behavior, specifier }) => behavior === "deny" && specifier?.includes(".claude"),
  );
  if (hasDenyRule || !walls.protected.includes(folder)) return walls;
  const names = [...CLAUDE_CONFIG, ...entriesOf(folder).map(({ name }) => name)];
  const kept = names.filter((name) => !name.endsWith(".local.md")).map((name) => join(folder, name));
  const others = walls.protected.filter((path) => path !== folder);
  return { ...walls, protected: [...new Set([...others, ...kept, ...kept.map(real)])] };
}

function render(command: string, { output, exitCode, timedOut }: RunResult): string {
  if (exitCode === 0) return output.trimEnd();
  return `${output.trimEnd()}\n[\`${command}\` ${timedOut ? "timed out" : `failed with exit code ${exitCode}`}]`;
}

export function notRun(command: string, reason: string): string {
  return `[\`${command}\` was not run: ${reason}]`;
}
