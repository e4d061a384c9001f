// What a skill's or an agent's file may do. The user's own may run commands and choose a model; a project's is limited.
import type { Agent } from "../../agent/agent.js";
import type { Workspace } from "../../agent/workspace.js";
import type { SourceFolder } from "../../config/sources.js";
import { real } from "../../files/disk.js";
import { isClaude, knowsClaudeName } from "../../model/models.js";

/** The model to use for a `model:` in `file`, or undefined to stay with the agent's. */
export function modelNamedIn(file: SourceFolder, name: string | null | undefined, agent: Agent): string | undefined {
  if (!name || name === "inherit") return undefined;
  // Work that is done with a local model must not go to Anthropic because a file says "haiku". Any other name could be
  // one of the user's own models, and a project never chooses the endpoint.
  if (isClaude(name) ? knowsClaudeName(agent.model, name, agent.workspace.env) : !file.inProject) return name;
  const why = isClaude(name) ? "the work is not with a Claude model" : "a project may name only Claude models";
  agent.workspace.ignored(file.path, `model ${name}, since ${why}`);
  return undefined;
}

/** Whether commands could have changed the file. Even the user's own may be a link into the project. */
export function isAgentWritable({ path, inProject }: SourceFolder, { policy: { roots } }: Workspace): boolean {
  const file = real(path);
  return inProject || (roots.opens(roots.work, file) && !roots.protectionAround(file));
}
