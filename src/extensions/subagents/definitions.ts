// Agent files and inline definitions, in Claude Code's shapes.

import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import * as z from "zod";
import type { Workspace } from "../../agent/workspace.js";
import { messageOf, UserError } from "../../base/errors.js";
import type { SourceFolder, Sources } from "../../config/sources.js";
import { describeIssues, parseJson, readConfigText, readJsonFile } from "../../files/config-file.js";
import { realPath } from "../../files/paths.js";
import { isClaude } from "../../model/models.js";
import type { JsonObject } from "../../model/types.js";
import { splitRules } from "../../policy/rules.js";
import { parseFrontMatter } from "../front-matter.js";

const MAX_FOLDER_DEPTH = 3;
export const ALIASES = ["sonnet", "opus", "haiku"] as const;

const toolList = z.union([z.string().transform(splitRules), z.array(z.string())]).nullish();
const definition = z.object({
  description: z.string().min(1),
  prompt: z.string().optional(),
  tools: toolList,
  disallowedTools: toolList,
  model: z.string().nullish(),
  permissionMode: z.string().nullish(),
  maxTurns: z.coerce.number().int().positive().nullish(),
});
export type Definition = z.infer<typeof definition>;

const GENERAL_PURPOSE: Definition = { description: "Researches a question or carries out a task, with your tools." };

export async function loadDefinitions(
  { agents: dirs, inlineAgents: inline }: Sources,
  workspace: Workspace,
): Promise<Map<string, Definition>> {
  const found = new Map([["general-purpose", GENERAL_PURPOSE]]);
  async function visit(path: string, dir: SourceFolder, depth: number): Promise<void> {
    const { namespace, inProject } = dir;
    try {
      if (!existsSync(path)) return;
      if (inProject && !workspace.policy.canRead(realPath(path))) {
        throw new Error("it leads to a place that the agent may not read");
      }
      if (statSync(path).isDirectory()) {
        for (const entry of depth < MAX_FOLDER_DEPTH ? readdirSync(path).sort() : [])
          await visit(join(path, entry), dir, depth + 1);
      } else if (/(?<!\/readme)\.md$/i.test(path)) {
        const { fields, body } = await parseFrontMatter(readConfigText(path) ?? "", path);
        const { data, error } = definition.safeParse({ ...fields, prompt: body.trim() });
        if (error) throw new Error(describeIssues(error));
        // Any other name could be one of the user's own models, and a project never chooses the endpoint.
        if (inProject && !isClaude(data.model ?? "")) data.model = undefined;
        const name = String(fields.name || basename(path).slice(0, -".md".length));
        found.set(namespace ? `${namespace}:${name}` : name, data);
      }
    } catch (error) {
      workspace.warn(error instanceof UserError ? error.message : `Skipped the agent ${path}: ${messageOf(error)}.`);
    }
  }
  for (const dir of dirs) await visit(dir.path, dir, 0);
  for (const [name, each] of Object.entries(await readInline(inline ?? {}, workspace.places.cwd)))
    found.set(name, each);
  return found;
}

async function readInline(inline: string | JsonObject, cwd: string): Promise<Record<string, Definition>> {
  const schema = z.record(z.string(), definition);
  const text = typeof inline === "string" ? inline : JSON.stringify(inline);
  if (text.trimStart().startsWith("{")) return parseJson(text, schema, "--agents");
  const definitions = await readJsonFile(resolve(cwd, text), schema);
  if (!definitions)
    throw new UserError(`--agents takes a JSON object or a file that holds one, and ${text} is neither.`);
  return definitions;
}
