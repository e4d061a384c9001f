// What the files of skills and agents share: the search for them, what one may do, and its ${CLAUDE_…} variables.
import { mkdirSync } from "node:fs";
import { basename, join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { Workspace } from "../../agent/workspace.js";
import { attempt } from "../../base/errors.js";
import type { SourceFolder } from "../../config/sources.js";
import { entriesOf, real } from "../../files/disk.js";
import { isInside } from "../../files/paths.js";
import { isClaude, knowsClaudeName } from "../../model/models.js";
import type { SandboxPaths } from "../../policy/types.js";

const MAX_DEPTH = 3;
const MAX_FOLDERS = 2000;

/** The Markdown files under `root`, nearest first, or `root` if it is one. With `leafFile`, only files of that name. */
export function markdownFiles(root: string, { warn }: Workspace, leafFile?: RegExp): string[] {
  const wanted = leafFile ?? /^(?!readme\.).*\.md$/i;
  if (root.endsWith(".md")) return leafFile?.test(basename(root)) === false ? [] : [root];
  const found: string[] = [];
  const queue = [{ dir: root, depth: 0 }];
  for (const [index, { dir, depth }] of queue.entries()) {
    if (index > MAX_FOLDERS) {
      warn(`${root} holds more than ${MAX_FOLDERS} folders; the rest were not searched.`);
      break;
    }
    const entries = entriesOf(dir).filter(({ name }) => !name.startsWith(".") && name !== "node_modules");
    const files = entries.filter((entry) => !entry.isDirectory() && wanted.test(entry.name));
    found.push(...files.map(({ name }) => join(dir, name)));
    // What lies below a leaf file are its side files.
    if (depth === MAX_DEPTH || (leafFile && depth > 0 && files.length > 0)) continue;
    for (const entry of entries) {
      const path = join(dir, entry.name);
      const leadsBack = entry.isSymbolicLink() && isInside(real(path), real(dir));
      if (!entry.isFile() && !leadsBack) queue.push({ dir: path, depth: depth + 1 });
    }
  }
  return found;
}

/** The model to use for a `model:` in `file`, or undefined to stay with the agent's. */
export function modelNamedIn(file: SourceFolder, name: string | null | undefined, agent: Agent): string | undefined {
  if (!name || name === "inherit") return undefined;
  // Work that is done with a local model must not go to Anthropic because a file says "haiku". Any other name could be
  // one of the user's own models, and a project never chooses the endpoint.
  const isAllowed = isClaude(name) ? knowsClaudeName(agent.model, name, agent.workspace.env) : !file.inProject;
  if (isAllowed) return name;
  const why = isClaude(name) ? "the work is not with a Claude model" : "a project may name only Claude models";
  agent.workspace.ignored(file.path, `model ${name}, since ${why}`);
  return undefined;
}

/** Whether commands could have changed the file. Even the user's own may be a link into the project. */
export function isAgentWritable({ path, inProject }: SourceFolder, { policy: { roots } }: Workspace): boolean {
  const file = real(path);
  return inProject || (roots.opens(roots.work, file) && !roots.protectionAround(file));
}

export type Variables = Record<string, string>;

/** Also makes a plugin's data folder, and opens it for reading. */
export function variablesOf(
  { pluginRoot, namespace, inProject }: Omit<SourceFolder, "path">,
  { places, policy }: Workspace,
): Variables {
  const variables = { CLAUDE_PROJECT_DIR: places.projectRoot };
  if (!pluginRoot) return variables;
  // The user's hooks run code from their data folder unconfined, so a project's plugin of the same name gets another.
  const parent = join(inProject ? places.projectData : places.home, "plugin-data");
  const data = join(parent, (namespace ?? basename(pluginRoot)).replace(/^\./, "_"));
  attempt(() => mkdirSync(data, { recursive: true, mode: 0o700 }));
  policy.addRoot("read", data);
  return { ...variables, CLAUDE_PLUGIN_ROOT: pluginRoot, CLAUDE_PLUGIN_DATA: data };
}

/** Only a plugin's own processes may write to its data folder. */
export function withPluginData(paths: SandboxPaths, { CLAUDE_PLUGIN_DATA: data }: Variables): SandboxPaths {
  return data ? { ...paths, writable: [...paths.writable, data] } : paths;
}

/** A variable that has no value stays as it was written. */
export function fillVariables(text: string, variables: Variables): string {
  return text.replace(/\$\{(CLAUDE_\w+)\}/g, (whole, name: string) => variables[name] ?? whole);
}
