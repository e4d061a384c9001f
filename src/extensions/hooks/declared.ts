// The hooks in a skill's or an agent's front matter. They are honoured, or what declares them does not run.
import type { Agent } from "../../agent/agent.js";
import { UserError } from "../../base/errors.js";
import { describeHooks, findEvent, handlersOf, hooksSchema } from "../../config/hooks.js";
import type { SourceFolder, Sources } from "../../config/sources.js";
import { describeIssues } from "../../files/config-file.js";
import { hookOf, nameIdleParts } from "./commands.js";
import type { Hook } from "./dispatch.js";

export interface DeclaredHooks {
  /** What they would run, for the question of trust. */
  risks: string[];
  /** Throws unless they are trusted. With `subagent`, they run only within subagents of that type. */
  start(isTrusted: boolean, subagent?: string): Hook[];
}

/** `file.inProject` says whether commands could have written them. It throws if they are malformed. */
export function readDeclaredHooks(field: unknown, file: SourceFolder, sources: Sources, agent: Agent): DeclaredHooks {
  const { workspace } = agent;
  const runsHooks = sources.runsHooks && !(sources.onlyPluginHooks && !file.pluginRoot);
  const why = sources.runsHooks ? "managed settings allow only those of plugins" : "all hooks are turned off";
  if (field && !runsHooks) workspace.ignored(file.path, `hooks, since ${why}`);
  const { data: hooks, error } = hooksSchema.safeParse((runsHooks && field) || {});
  if (error) throw new UserError(`${file.path} is not used, as its hooks are malformed: ${describeIssues(error)}.`);
  const source = { ...file, file: file.path, hooks, sandboxed: file.inProject };
  const risks = describeHooks(hooks);
  return {
    risks,
    start(isTrusted, subagent) {
      if (risks.length > 0 && !isTrusted) {
        throw new UserError(`${file.path} is not used, as the user has not trusted the hooks that guard it.`);
      }
      return handlersOf(hooks).flatMap((handler) => {
        nameIdleParts(handler, file.path, workspace);
        const event = subagent && findEvent(handler.event) === "Stop" ? "SubagentStop" : handler.event;
        const hook = hookOf({ ...handler, event }, source, true, agent);
        return hook ? { ...hook, subagent } : [];
      });
    },
  };
}
