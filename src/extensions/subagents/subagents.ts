// The Agent tool, and its types: built in, from agent files and from --agents, in Claude Code's shapes.

import { basename, resolve } from "node:path";
import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import { isAmong } from "../../agent/catalogue.js";
import type { Context } from "../../agent/context.js";
import type { CheckedCall, LoadedExtension, ToolDecision } from "../../agent/extension.js";
import { defineTool } from "../../agent/tool.js";
import type { Workspace } from "../../agent/workspace.js";
import { messageOf, ToolError, UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { count, cutMiddle, oneLine } from "../../base/text.js";
import type { SourceFolder, Sources } from "../../config/sources.js";
import { describeIssues, parseJson, readConfigText, readJsonFile } from "../../files/config-file.js";
import { realPath } from "../../files/paths.js";
import { findMode, isWithinMode } from "../../policy/modes.js";
import { matchesWildcard, ruleTool, sameTool, splitRules } from "../../policy/rules.js";
import { fillVariables, markdownFiles, modelNamedIn, variablesOf } from "../definitions/definitions.js";
import { parseFrontMatter, unusedFields } from "../definitions/front-matter.js";
import { trustDefinition } from "../hooks/commands.js";
import type { Hook } from "../hooks/dispatch.js";
import { createHooks } from "../hooks/hooks.js";

const nameList = z.union([z.string().transform(splitRules), z.array(z.string())]).nullish();
const fieldsSchema = z.looseObject({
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
type Fields = z.infer<typeof fieldsSchema>;
type Definition = Fields & { file: SourceFolder };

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

/** The tools of a subagent whose file asks for plan mode. All agents share one mode, so its tools are limited instead. */
const READ_ONLY = ["Read", "Glob", "Grep", "Skill", "WebFetch", "WebSearch"];

export async function createSubagents(sources: Sources, agent: Agent): Promise<LoadedExtension> {
  const definitions = await loadDefinitions(sources, agent.workspace);
  const agents = [...definitions].map(([name, { description }]) => ({
    name,
    description: oneLine(description, 1000),
  }));

  const { workspace } = agent;
  // An extension file, which loads later, may bring any tool, so with one no name can be called missing.
  if (sources.extensionFiles.length === 0) nameMissingTools([...definitions.values()], agent);
  const hooks: Hook[] = [];
  const hooksAdded = new Map<string, Promise<void>>();

  /** Adds the hooks of a type, when it is first used. */
  async function addHooks(subagent: string, definition: Definition): Promise<void> {
    const trusted = await trustDefinition(definition.file, { hooks: definition.hooks, subagent }, sources, agent);
    hooks.push(...trusted.hooks);
  }

  /** The skills that a type starts with come before its task. */
  async function withSkills(prompt: string, { file, skills }: Definition, context: Context): Promise<string> {
    const texts: string[] = [];
    const provider = agent.extensions.find(({ skillText }) => skillText);
    for (const name of skills ?? []) {
      const text = await provider?.skillText?.(name, context);
      if (text) texts.push(`The skill ${name}:\n${text}`);
      else workspace.ignored(file.path, `the skill ${name}, which was not found`);
    }
    return texts.length > 0 ? [...texts, `Your task:\n${prompt}`].join("\n\n") : prompt;
  }

  const tool = defineTool({
    name: "Agent",
    description: [
      "Hand a task to a subagent. It starts with a fresh context, so tell it everything it needs and what to report.",
      "Only its last message comes back, and only to you. Several calls in one reply run side by side. Types:",
      ...agents.map(({ name, description }) => `- ${name}: ${description}`),
    ].join("\n"),
    input: z.object({
      description: z.string().default("").describe("The task in a few words"),
      prompt: z.string().trim().min(1),
      subagent_type: z.string().default("general-purpose"),
      model: z.enum(["sonnet", "opus", "haiku"]).optional(),
    }),
    concurrent: true,
    mainAgentOnly: true,
    maxCharacters: 30_000,
    label: (input) => `${input.subagent_type}: ${input.description || oneLine(input.prompt, 60)}`,
    access: (input) => [{ kind: "named", name: input.subagent_type }],
    async run({ prompt, subagent_type: type, model }, context) {
      const definition = definitions.get(type);
      if (!definition)
        throw new ToolError(`There is no subagent "${type}". Use one of: ${[...definitions.keys()].join(", ")}.`);
      // Calls run side by side, and each must wait until the hooks are there.
      if (!hooksAdded.has(type)) hooksAdded.set(type, addHooks(type, definition));
      await hooksAdded.get(type);
      const variables = { ...variablesOf(definition.file, workspace), CLAUDE_SESSION_ID: context.sessionId };
      const result = await context.spawn({
        type,
        prompt: await withSkills(prompt, definition, { ...context, subagent: type }),
        systemPrompt: fillVariables(definition.prompt ?? "", variables) || undefined,
        allowsTool: (name) => allowsTool(definition, name),
        extraTools: definition.tools?.map(ruleTool),
        model: modelNamedIn(definition.file, model ?? definition.model, agent),
        maxTurns: definition.maxTurns ?? undefined,
      });
      const details = { summary: count(result.steps, "step") };
      const report = cutMiddle(result.text, context.maxCharacters);
      if (result.stop === "done") {
        return { text: report || "The subagent finished without a report.", details };
      }
      const why = result.stop === "max_turns" ? `It used all of its ${count(result.steps, "step")}.` : result.error;
      return { text: `The subagent did not finish. ${why ?? ""}\n${report}`.trimEnd(), isError: true, details };
    },
  });
  const rows = agents.map(({ name, description }) => [name, oneLine(description, 100)]);
  const table = [["agent", "description"], ...rows];
  const declaredHooks = createHooks(hooks, agent);
  return {
    ...declaredHooks,
    name: "subagents",
    async beforeTool(call, context) {
      const answer = await declaredHooks.beforeTool?.(call, context);
      const definition = definitions.get(context.subagent ?? "");
      if (!definition || answer?.decision === "deny") return answer;
      return { ...answer, ...(await restrictCall(call, definition, workspace)) };
    },
    tools: [tool],
    commands: [{ name: "agents", description: "list the subagents", atOnce: true, run: () => ({ table }) }],
    inventory: () => ({ agents }),
  };
}

function nameMissingTools(definitions: Definition[], { catalogue, workspace }: Agent): void {
  const known = catalogue.knownNames();
  for (const { file, tools } of definitions) {
    const names = (tools ?? []).map(ruleTool).filter((name) => !/^mcp__|\*/.test(name));
    const missing = names.filter((name) => !isAmong(known, name));
    if (missing.length > 0) {
      workspace.ignored(file.path, `tools that a subagent cannot have: ${missing.join(", ")}`);
    }
  }
}

function allowsTool({ tools, disallowedTools, permissionMode }: Definition, name: string): boolean {
  const namesIt = (rule: string): boolean => isRuleFor(rule, name);
  if (permissionMode === "plan" && !READ_ONLY.includes(name)) return false;
  return !disallowedTools?.some(namesIt) && (tools?.some(namesIt) ?? true);
}

function isRuleFor(rule: string, name: string): boolean {
  const tool = ruleTool(rule);
  return (
    sameTool(tool, name) || matchesWildcard(tool, name) || (tool.startsWith("mcp__") && name.startsWith(`${tool}__`))
  );
}

/** Applies a subagent's own tool patterns and mode to a call. They can only restrict, since the policy judges it too. */
async function restrictCall(
  { name, access }: CheckedCall,
  { file, tools, permissionMode }: Definition,
  workspace: Workspace,
): Promise<ToolDecision | undefined> {
  const { policy } = workspace;
  const written = (tools ?? []).filter((rule) => isRuleFor(rule, name));
  const rules = written.map((rule) => fillVariables(rule, variablesOf(file, workspace)));
  if (rules.length > 0 && !(await policy.isCoveredBy(rules, name, access))) {
    return { decision: "deny", reason: `Denied: this subagent may use ${name} only as ${rules.join(", ")}.` };
  }
  if (!permissionMode) return undefined;
  const mode = findMode(permissionMode) ?? "manual";
  const own = await policy.judgeInMode(mode, name, access);
  const shared = await policy.judge(name, access);
  // Where the policy is as strict, it is left to answer, since it can also offer "always".
  if (own.decision === "allow" || own.decision === shared.decision || shared.decision === "deny") {
    return undefined;
  }
  return { decision: own.decision, reason: `${file.path} sets ${mode} mode, where ${own.reason}` };
}

async function loadDefinitions(
  { agents: dirs, inlineAgents: inline }: Sources,
  workspace: Workspace,
): Promise<Map<string, Definition>> {
  const found = new Map<string, Definition>();
  function add(name: string, fields: Fields, file: SourceFolder): void {
    const unused = unusedParts(fields, workspace);
    if (unused.length > 0) workspace.ignored(file.path, unused.join(", "));
    found.set(name, { ...fields, file });
  }
  for (const [name, fields] of Object.entries(BUILT_IN)) {
    add(name, fields, { path: name, inProject: false });
  }

  for (const dir of dirs) {
    for (const path of markdownFiles(dir.path, workspace)) {
      try {
        if (dir.inProject && !workspace.policy.canRead(realPath(path))) {
          throw new Error("it leads to a place that the agent may not read");
        }
        const { fields, body } = await parseFrontMatter(readConfigText(path) ?? "", path);
        const { data, error } = fieldsSchema.safeParse({ ...fields, prompt: body.trim() });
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
  const unused = unusedFields(fields, Object.keys(fieldsSchema.shape)).filter((key) => fields[key]);
  if (!permissionMode) return unused;
  const mode = findMode(permissionMode);
  if (!mode) return [...unused, `permissionMode ${permissionMode}, which is unknown and counts as manual`];
  const isLooser = mode !== "plan" && mode !== policy.mode && isWithinMode(policy.mode, mode);
  return isLooser ? [...unused, `permissionMode ${permissionMode}, as it is looser than ${policy.mode}`] : unused;
}

async function readInline(inline: string | JsonObject, cwd: string): Promise<Record<string, Fields>> {
  const schema = z.record(z.string(), fieldsSchema);
  const text = typeof inline === "string" ? inline : JSON.stringify(inline);
  if (text.trimStart().startsWith("{")) return parseJson(text, schema, "--agents");
  const definitions = await readJsonFile(resolve(cwd, text), schema);
  if (!definitions)
    throw new UserError(`--agents takes a JSON object or a file that holds one, and ${text} is neither.`);
  return definitions;
}
