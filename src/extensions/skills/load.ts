// Makes the text that the model gets when a skill is used.

import { dirname } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import { messageOf } from "../../base/errors.js";
import type { Sources } from "../../config/sources.js";
import { isFile, real } from "../../files/disk.js";
import { absolutePath } from "../../files/paths.js";
import { textOf } from "../../model/content.js";
import { judge } from "../../policy/judge.js";
import { isRule, splitRules } from "../../policy/rules.js";
import type { Access, SandboxPaths } from "../../policy/types.js";
import type { RunResult } from "../../shell/results.js";
import { attachFile } from "../../tools/attach.js";
import { isAgentWritable } from "../definitions/trust.js";
import { fillVariables, type Variables, variablesOf, withPluginData } from "../definitions/variables.js";
import { readDeclaredHooks } from "../hooks/commands.js";
import type { Hook } from "../hooks/dispatch.js";
import { type FilledCommand, Filler } from "./arguments.js";
import { readSkill, type Skill } from "./find.js";
import { openLocalFiles } from "./local-files.js";

/** !`command`, or a block that is fenced with three backticks and `!`. */
const INLINE_COMMAND = /(?<=^|\s)(!`[^`\n]+`|```![\s\S]*?```)/;
const MENTION = /(?<=^|\s)@([^\s@`]*[^\s@`.,;:!?)])/g;
const MAX_ATTACHMENTS = 10;

/** A skill's file, with what the user has not trusted taken out. */
export interface OpenedSkill {
  /** The body in pieces: text at the even indexes, and inline commands at the odd ones. */
  pieces: string[];
  argumentNames: string[];
  variables: Variables;
  /** The file is the user's own, in a place where no command can have written it. */
  isUsers: boolean;
  /** Why its commands do not run, if they do not. */
  refusal?: string;
  allowed: string[];
  denied: string[];
  model?: string;
  hooks: Hook[];
}

/** It throws if the skill has hooks that cannot be honoured. */
export async function openSkill(skill: Skill, sources: Sources, agent: Agent): Promise<OpenedSkill> {
  const { workspace } = agent;
  const { fields, body } = await readSkill(skill, workspace);
  const variables = {
    ...variablesOf(skill, workspace),
    CLAUDE_SKILL_DIR: dirname(real(skill.path)),
    CLAUDE_SESSION_ID: agent.session.id,
    CLAUDE_EFFORT: agent.settings.effort ?? "default",
  };
  const listIn = (key: string): string[] => [fields[key] ?? []].flat().flatMap((each) => splitRules(String(each)));
  // Only the variables are filled into rules. The skill's arguments must never widen one.
  const filled = (rules: string[]): string[] => rules.map((rule) => fillVariables(rule, variables));
  const allowed = listIn("allowed-tools").filter(isRule);
  // Split before the arguments go in, so that they can never become a command.
  const pieces = body
    .trim()
    .split(INLINE_COMMAND)
    .map((piece, at) => (at % 2 ? piece.replace(/^(?:!`|```!)\s*|(?:```|`)$/g, "").trimEnd() : piece));
  const isUsers = !isAgentWritable(skill, workspace);
  const declared = readDeclaredHooks(fields.hooks, { ...skill, inProject: !isUsers }, sources, agent);
  const risks = [
    ...allowed.map((rule) => `allow ${rule}`),
    ...pieces.flatMap((piece, at) => (at % 2 ? `run: ${piece}` : [])),
    ...declared.risks,
  ];
  const isTrusted = isUsers || (await workspace.trust(skill.path, risks));
  const ban = sources.runsSkillCommands ? undefined : "the settings turn off commands in skills";
  return {
    pieces,
    argumentNames: listIn("arguments"),
    variables,
    isUsers,
    refusal: isTrusted ? ban : "the user has not trusted this skill",
    allowed: isTrusted ? filled(allowed) : [],
    denied: filled(listIn("disallowed-tools")),
    model: fields.model ? String(fields.model) : undefined,
    hooks: declared.start(isTrusted),
  };
}

/** `typed` says that the user gave the command and its arguments, and not the model. */
export async function fillSkill(
  { pieces, argumentNames, variables, isUsers, refusal }: OpenedSkill,
  { args, typed }: { args: string; typed: boolean },
  context: Context,
  agent: Agent,
): Promise<string> {
  const filler = new Filler(args.trim(), variables, argumentNames);
  let text = "";
  const mentions = new Set<string>();
  for (const [at, piece] of pieces.entries()) {
    if (at % 2 === 0) {
      const filled = filler.text(piece);
      text += filled;
      for (const [, path = ""] of filled.matchAll(MENTION)) mentions.add(path);
    } else if (refusal) {
      text += notRun(piece, refusal);
    } else {
      const { env, ...filled } = await filler.command(piece);
      const byModel = !typed && Object.entries(env).some(([name, value]) => value && !(name in variables));
      const keepsState = typed && isUsers && /^"?\$\{CLAUDE_PLUGIN_ROOT\}/.test(piece);
      text += await runInline({ ...filled, variables: { ...variables, ...env }, byModel, keepsState }, context, agent);
    }
  }
  const rest = args.trim() && !filler.used ? [`ARGUMENTS: ${args.trim()}`] : [];
  return [
    `Base directory for this skill: ${variables.CLAUDE_SKILL_DIR}`,
    text,
    ...rest,
    ...(await attach([...mentions], context, agent)),
  ].join("\n\n");
}

/** An `@word` that names no file is just a word. */
function attach(mentions: string[], context: Context, agent: Agent): Promise<string[]> {
  const { cwd, userHome } = agent.workspace.places;
  const paths = mentions.filter((path) => isFile(absolutePath(path, cwd, userHome)));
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

interface InlineCommand extends Omit<FilledCommand, "env"> {
  variables: Variables;
  /** The command holds arguments that the model chose. */
  byModel: boolean;
  /** The user started a script of their own plugin, which may then write its state files. */
  keepsState: boolean;
}

/** The policy judges it like a Bash call. One that needs approval is first tried with the work dir read-only. */
async function runInline(inline: InlineCommand, context: Context, agent: Agent): Promise<string> {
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

function notRun(command: string, reason: string): string {
  return `[\`${command}\` was not run: ${reason}]`;
}
