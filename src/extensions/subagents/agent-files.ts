// Agent files and inline definitions, in Claude Code's shapes.

import { basename, resolve } from "node:path";
import * as z from "zod";
import type { Workspace } from "../../agent/workspace.js";
import { messageOf, UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import type { SourceFolder, Sources } from "../../config/sources.js";
import { describeIssues, parseJson, readConfigText, readJsonFile } from "../../files/config-file.js";
import { realPath } from "../../files/paths.js";
import { findMode, isWithinMode } from "../../policy/modes.js";
import { splitRules } from "../../policy/rules.js";
import { markdownFiles } from "../definitions/definitions.js";
import { parseFrontMatter, unusedFields } from "../definitions/front-matter.js";

export const ALIASES = ["sonnet", "opus", "haiku"] as const;

const nameList = z.union([z.string().transform(splitRules), z.array(z.string())]).nullish();
const definition = z.looseObject({
  description: z.string().min(1),
  prompt: z.string().optional(),
  tools: nameList,
  disallowedTools: nameList,
  skills: nameList,
  hooks: z.unknown().optional(),
  model: z.string().nullish(),
  permissionMode: z.string().nullish(),
  maxTurns: z.coerce.number().int().positive().nullish(),
});
type Fields = z.infer<typeof definition>;
export type Definition = Fields & { file: SourceFolder };

const READER = { tools: ["Read", "Glob", "Grep"] };
/** Skills and plugins that were written for Claude Code ask for these by name. */
const BUILT_IN: Record<string, Fields> = {
  "general-purpose": { description: "Researches a question or carries out a task, with your tools." },
  Explore: {
    ...READER,
    description: "Finds things in the code. It only reads.",
    prompt: "You search a codebase to answer a question. Report what you found, with paths and line numbers.",
  },
  Plan: {
    ...READER,
    description: "Works out how to make a change. It only reads.",
    prompt: "You plan a change to a codebase. Read what it touches, then report the steps, the files and the risks.",
  },
};

export async function loadDefinitions(
  { agents: dirs, inlineAgents: inline }: Sources,
  workspace: Workspace,
): Promise<Map<string, Definition>> {
  const found = new Map<string, Definition>();
  function add(name: string, fields: Fields, file: SourceFolder): void {
    const unused = unusedParts(fields, workspace);
    if (unused.length > 0) workspace.ignored(file.path, unused.join(", "));
    found.set(name, { ...fields, file });
  }
  for (const [name, fields] of Object.entries(BUILT_IN)) add(name, fields, { path: name, inProject: false });

  for (const dir of dirs) {
    for (const path of markdownFiles(dir.path, workspace)) {
      try {
        if (dir.inProject && !workspace.policy.canRead(realPath(path))) {
          throw new Error("it leads to a place that the agent may not read");
        }
        const { fields, body } = await parseFrontMatter(readConfigText(path) ?? "", path);
        const { data, error } = definition.safeParse({ ...fields, prompt: body.trim() });
        if (error) throw new Error(describeIssues(error));
        const name = String(fields.name || basename(path).slice(0, -".md".length));
        add(dir.namespace ? `${dir.namespace}:${name}` : name, data, { ...dir, path });
      } catch (error) {
        workspace.warn(error instanceof UserError ? error.message : `Skipped the agent ${path}: ${messageOf(error)}.`);
      }
    }
  }
  for (const [name, each] of Object.entries(await readInline(inline ?? {}, workspace.places.cwd))) {
    add(name, each, { path: `--agents ${name}`, inProject: false });
  }
  return found;
}

function unusedParts(fields: Fields, { policy }: Workspace): string[] {
  const { permissionMode } = fields;
  // The SDKs send the fields that are not set as null or false.
  const unused = unusedFields(fields, Object.keys(definition.shape)).filter((key) => fields[key]);
  if (!permissionMode) return unused;
  const mode = findMode(permissionMode);
  if (!mode) return [...unused, `permissionMode ${permissionMode}, which is unknown and counts as manual`];
  const isLooser = mode !== "plan" && mode !== policy.mode && isWithinMode(policy.mode, mode);
  return isLooser ? [...unused, `permissionMode ${permissionMode}, as it is looser than ${policy.mode}`] : unused;
}

async function readInline(inline: string | JsonObject, cwd: string): Promise<Record<string, Fields>> {
  const schema = z.record(z.string(), definition);
  const text = typeof inline === "string" ? inline : JSON.stringify(inline);
  if (text.trimStart().startsWith("{")) return parseJson(text, schema, "--agents");
  const definitions = await readJsonFile(resolve(cwd, text), schema);
  if (!definitions)
    throw new UserError(`--agents takes a JSON object or a file that holds one, and ${text} is neither.`);
  return definitions;
}
