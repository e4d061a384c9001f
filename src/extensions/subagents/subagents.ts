import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import type { LoadedExtension } from "../../agent/extension.js";
import { defineTool } from "../../agent/tool.js";
import { ToolError } from "../../base/errors.js";
import { count, cutMiddle, oneLine } from "../../base/text.js";
import type { Sources } from "../../config/sources.js";
import { isClaude, knowsClaudeName } from "../../model/models.js";
import { matchesWildcard, ruleTool, sameTool } from "../../policy/rules.js";
import { ALIASES, type Definition, loadDefinitions } from "./definitions.js";

/** What is left to an agent whose file asks for plan mode. The mode itself is shared, so it cannot have its own. */
const READ_ONLY = ["Read", "Glob", "Grep", "Skill", "WebFetch", "WebSearch"];

export async function createSubagents(sources: Sources, agent: Agent): Promise<LoadedExtension> {
  const definitions = await loadDefinitions(sources, agent.workspace);
  const agents = [...definitions].map(([name, { description }]) => ({ name, description: oneLine(description, 1000) }));

  /** Work that is done with a local model must not go to Anthropic because an agent file says "haiku". */
  const modelFor = (name: string | null | undefined): string | undefined =>
    !name || name === "inherit" || (isClaude(name) && !knowsClaudeName(agent.model, name, agent.workspace.env))
      ? undefined
      : name;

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
      model: z.enum(ALIASES).optional(),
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
      const result = await context.spawn({
        type,
        prompt,
        systemPrompt: definition.prompt || undefined,
        allowsTool: (name) => allowsTool(definition, name),
        extraTools: definition.tools?.map(ruleTool),
        model: modelFor(model ?? definition.model),
        maxTurns: definition.maxTurns ?? undefined,
      });
      const details = { summary: count(result.steps, "step") };
      const report = cutMiddle(result.text, context.maxCharacters);
      if (result.stop === "done") return { text: report || "The subagent finished without a report.", details };
      const why = result.stop === "max_turns" ? `It used all of its ${count(result.steps, "step")}.` : result.error;
      return { text: `The subagent did not finish. ${why ?? ""}\n${report}`.trimEnd(), isError: true, details };
    },
  });
  const table = [["agent", "description"], ...agents.map(({ name, description }) => [name, oneLine(description, 100)])];
  return {
    name: "subagents",
    tools: [tool],
    commands: [{ name: "agents", description: "list the subagents", atOnce: true, run: () => ({ table }) }],
    inventory: () => ({ agents }),
  };
}

function allowsTool({ tools, disallowedTools, permissionMode }: Definition, name: string): boolean {
  const namesIt = (rule: string): boolean => {
    const tool = ruleTool(rule);
    return (
      sameTool(tool, name) || matchesWildcard(tool, name) || (tool.startsWith("mcp__") && name.startsWith(`${tool}__`))
    );
  };
  if (permissionMode === "plan" && !READ_ONLY.includes(name)) return false;
  return !disallowedTools?.some(namesIt) && (tools?.some(namesIt) ?? true);
}
