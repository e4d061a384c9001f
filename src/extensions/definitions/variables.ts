// The ${CLAUDE_…} variables of skills, agents and hooks.
import { mkdirSync } from "node:fs";
import { basename, join } from "node:path";
import type { Workspace } from "../../agent/workspace.js";
import { attempt } from "../../base/errors.js";
import type { SourceFolder } from "../../config/sources.js";
import type { SandboxPaths } from "../../policy/types.js";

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
