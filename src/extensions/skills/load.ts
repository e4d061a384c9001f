// Makes the text that the model gets when a skill is used.

import { statSync } from "node:fs";
import { dirname } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { Workspace } from "../../agent/workspace.js";
import { attempt, messageOf } from "../../base/errors.js";
import { real } from "../../files/disk.js";
import { absolutePath } from "../../files/paths.js";
import { isRule, splitRules } from "../../policy/rules.js";
import { textOf } from "../../session/chain.js";
import { attachFile } from "../../tools/attach.js";
import { Filler } from "./arguments.js";
import { readSkill, type Skill } from "./find.js";

const INLINE_COMMAND = /(?<=^|\s)!`([^`\n]+)`/;
const MENTION = /(?<=^|\s)@([^\s@`]*[^\s@`.,;:!?)])/g;
const MAX_ATTACHMENTS = 10;

/** `allow` takes the skill's `allowed-tools`, before its commands run. */
export async function loadSkill(
  skill: Skill,
  args: string,
  allow: (rules: string[]) => void,
  context: Context,
  agent: Agent,
): Promise<string> {
  const { workspace } = agent;
  const { fields, body } = await readSkill(skill, workspace);
  const file = real(skill.path);
  const folder = dirname(file);
  const filler = new Filler(args.trim(), {
    CLAUDE_SKILL_DIR: folder,
    CLAUDE_SESSION_ID: context.sessionId,
    CLAUDE_PROJECT_DIR: workspace.places.projectRoot,
    CLAUDE_PLUGIN_ROOT: skill.pluginRoot,
  });
  // Split before the arguments go in, so that they can never become a command. Commands are at the odd places.
  const pieces = body.trim().split(INLINE_COMMAND);
  const rules = [fields["allowed-tools"] ?? []]
    .flat()
    .flatMap((each) => splitRules(String(each)))
    .filter(isRule);
  const risks = [
    ...rules.map((rule) => `allow ${rule}`),
    ...pieces.flatMap((piece, at) => (at % 2 ? `run: ${piece}` : [])),
  ];
  // The user's own skill may be a link into the project, where commands can change it.
  const { roots } = workspace.policy;
  const isExposed = skill.inProject || (roots.opens(roots.work, file) && !roots.protectionAround(file));
  const trusted = !isExposed || (await workspace.trust(skill.path, risks));
  if (trusted) allow(rules.map((rule) => filler.variables(rule)));

  let text = "";
  const mentions = new Set<string>();
  for (const [at, piece] of pieces.entries()) {
    if (at % 2)
      text += trusted
        ? await run(filler.command(piece), context, workspace)
        : notRun(piece, "the user has not trusted this skill");
    else {
      const filled = filler.text(piece);
      text += filled;
      for (const [, path = ""] of filled.matchAll(MENTION)) mentions.add(path);
    }
  }
  const rest = args.trim() && !filler.used ? [`ARGUMENTS: ${args.trim()}`] : [];
  return [
    `Base directory for this skill: ${folder}`,
    text,
    ...rest,
    ...(await attach([...mentions], context, agent)),
  ].join("\n\n");
}

/** Judged as the model's own Bash call would be, since the model may have chosen the arguments. */
async function run(command: string, context: Context, { policy }: Workspace): Promise<string> {
  const verdict = await policy.judge("Bash", [{ kind: "command", command }]);
  if (verdict.decision !== "allow") {
    const question = { text: "run this command for the skill?", detail: command, confirm: true };
    if (verdict.decision === "deny" || (await context.ask(question)) !== "y") {
      context.notify(`The skill's command \`${command}\` was not run: ${verdict.reason}.`, "warning");
      return notRun(command, verdict.reason);
    }
  }
  const { output, exitCode, timedOut } = await context.run(command);
  context.signal.throwIfAborted();
  return (
    output.trimEnd() +
    (exitCode === 0 ? "" : `\n[\`${command}\` ${timedOut ? "timed out" : `failed with exit code ${exitCode}`}]`)
  );
}

function notRun(command: string, reason: string): string {
  return `[\`${command}\` was not run: ${reason}]`;
}

/** An `@word` that names no file is just a word. */
function attach(mentions: string[], context: Context, agent: Agent): Promise<string[]> {
  const { cwd, userHome } = agent.workspace.places;
  const paths = mentions.filter((path) => attempt(() => statSync(absolutePath(path, cwd, userHome)).isFile()));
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
