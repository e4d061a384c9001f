// Makes the text that the model gets when a skill is used.

import { dirname } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import { messageOf } from "../../base/errors.js";
import type { Sources } from "../../config/sources.js";
import { isFile, real } from "../../files/disk.js";
import { absolutePath } from "../../files/paths.js";
import { textOf } from "../../model/content.js";
import { isRule, splitRules } from "../../policy/rules.js";
import type { Access, SandboxPaths } from "../../policy/types.js";
import type { RunResult } from "../../shell/results.js";
import { attachFile } from "../../tools/attach.js";
import { fillVariables, isAgentWritable, variablesOf, withPluginData } from "../definitions/definitions.js";
import { trustDefinition } from "../hooks/commands.js";
import type { Hook } from "../hooks/dispatch.js";
import { Filler } from "./arguments.js";
import { readSkill, type Skill } from "./find.js";
import { withLocalFiles } from "./local-files.js";

/** !`command`, or a block that is fenced with three backticks and `!`. */
const INLINE_COMMAND = /(?<=^|\s)(!`[^`\n]+`|```![\s\S]*?```)/;
const FENCES = /^(?:!`|```!)\s*|(?:```|`)$/g;
const PLUGIN_SCRIPT = /^"?\$\{CLAUDE_PLUGIN_ROOT\}/;
const MENTION = /(?<=^|\s)@([^\s@`]*[^\s@`.,;:!?)])/g;
const MAX_ATTACHMENTS = 10;

/** A skill's file, with what the user has not trusted taken out. */
export interface OpenedSkill {
  allowed: string[];
  denied: string[];
  model?: string;
  hooks: Hook[];
  /** Its body, filled in. `by` says who chose the arguments. */
  fill(args: string, by: "user" | "model", context: Context): Promise<string>;
}

/** It throws if the skill has hooks that cannot be honoured. */
export async function openSkill(skill: Skill, sources: Sources, agent: Agent): Promise<OpenedSkill> {
  const { workspace, settings } = agent;
  const { policy, shell } = workspace;
  const { fields, body } = await readSkill(skill, workspace);
  const variables = {
    ...variablesOf(skill, workspace),
    CLAUDE_SKILL_DIR: dirname(real(skill.path)),
    CLAUDE_SESSION_ID: agent.session.id,
    CLAUDE_EFFORT: settings.effort ?? "default",
  };
  const listIn = (key: string): string[] => [fields[key] ?? []].flat().flatMap((each) => splitRules(String(each)));
  const allowed = listIn("allowed-tools").filter(isRule);
  // Text is at the even indexes. The split comes before the arguments go in, so that they can never become a command.
  const pieces = body
    .trim()
    .split(INLINE_COMMAND)
    .map((piece, at) => (at % 2 ? piece.replace(FENCES, "").trimEnd() : piece));
  const commands = pieces.filter((_, at) => at % 2);
  const risks = [...allowed.map((rule) => `allow ${rule}`), ...commands.map((command) => `run: ${command}`)];
  const { isTrusted, hooks } = await trustDefinition(skill, { hooks: fields.hooks, risks }, sources, agent);

  /** The policy judges it like a Bash call. One that needs approval is first tried with the work dir read-only. */
  async function runInline(template: string, filler: Filler, by: "user" | "model", context: Context): Promise<string> {
    if (!isTrusted) return notRun(template, "the user has not trusted this skill");
    if (!sources.runsSkillCommands) return notRun(template, "the settings turn off commands in skills");
    const { command, script, env } = await filler.command(template);
    const run = (adjustSandboxPaths?: (paths: SandboxPaths) => SandboxPaths): Promise<RunResult> =>
      shell.run(script, {
        timeoutMs: settings.commandTimeoutMs,
        maxCharacters: settings.maxOutputCharacters,
        signal: context.signal,
        env: { ...variables, ...env, CLAUDE_CODE_SESSION_ID: agent.session.id },
        adjustSandboxPaths,
      });

    const access: Access[] = [{ kind: "command", command }];
    const verdict = await policy.judge("Bash", access);
    if (verdict.decision !== "allow") {
      const hasModelsWords = by === "model" && Object.keys(env).some((name) => env[name] && !(name in variables));
      if (!hasModelsWords && (await policy.judgeInMode("plan", "Bash", access)).decision === "allow") {
        const isScratch = (path: string): boolean => policy.roots.scratch.includes(path);
        const trial = await run((paths) => ({ ...paths, writable: paths.writable.filter(isScratch) }));
        context.signal.throwIfAborted();
        if (!trial.blocked) return render(command, trial);
      }
      const question = { text: "run this command for the skill?", detail: command, confirm: true };
      if (verdict.decision === "deny" || (await context.ask(question)) !== "y") {
        context.notify(`The skill's command \`${command}\` was not run: ${verdict.reason}.`, "warning");
        return notRun(command, verdict.reason);
      }
    }
    // A script of the user's own plugin, which the user has started, may write its state files.
    const keepsState = by === "user" && PLUGIN_SCRIPT.test(template) && !isAgentWritable(skill, workspace);
    if (!keepsState) return render(command, await run());
    const result = await withLocalFiles(workspace, (open) => run((paths) => open(withPluginData(paths, variables))));
    return render(command, result);
  }

  async function fill(args: string, by: "user" | "model", context: Context): Promise<string> {
    const filler = new Filler(args, variables, listIn("arguments"));
    const filled: string[] = [];
    for (const [at, piece] of pieces.entries()) {
      filled.push(at % 2 ? await runInline(piece, filler, by, context) : filler.text(piece));
      context.signal.throwIfAborted();
    }
    const heading = `Base directory for this skill: ${variables.CLAUDE_SKILL_DIR}`;
    const rest = args && !filler.used ? [`ARGUMENTS: ${args}`] : [];
    const prose = filled.filter((_, at) => at % 2 === 0).join(" ");
    return [heading, filled.join(""), ...rest, ...(await attachMentions(prose, context, agent))].join("\n\n");
  }

  // Only the variables are filled into rules. The skill's arguments must never widen one.
  return {
    allowed: isTrusted ? allowed.map((rule) => fillVariables(rule, variables)) : [],
    denied: listIn("disallowed-tools").map((rule) => fillVariables(rule, variables)),
    model: fields.model ? String(fields.model) : undefined,
    hooks,
    fill,
  };
}

/** An `@word` that names no file is just a word. */
function attachMentions(text: string, context: Context, agent: Agent): Promise<string[]> {
  const { cwd, userHome } = agent.workspace.places;
  const mentions = new Set(Array.from(text.matchAll(MENTION), ([, path = ""]) => path));
  const paths = [...mentions].filter((path) => isFile(absolutePath(path, cwd, userHome)));
  const attached = paths.slice(0, MAX_ATTACHMENTS).map((path) =>
    attachFile(path, context, agent).then(
      ({ blocks }) => textOf(blocks),
      (error: unknown) => `[${messageOf(error)}]`,
    ),
  );
  const rest = paths.slice(MAX_ATTACHMENTS).join(", ");
  const remark = rest ? [`[A skill attaches ${MAX_ATTACHMENTS} files at most. Not attached: ${rest}]`] : [];
  return Promise.all([...attached, ...remark]);
}

function render(command: string, { output, exitCode, timedOut }: RunResult): string {
  if (exitCode === 0) return output.trimEnd();
  const ending = timedOut ? "timed out" : `failed with exit code ${exitCode}`;
  return `${output.trimEnd()}\n[\`${command}\` ${ending}]`;
}

function notRun(command: string, reason: string): string {
  return `[\`${command}\` was not run: ${reason}]`;
}
