import * as z from "zod";
import type { Extension } from "../../agent/extension.js";
import type { Services } from "../../agent/services.js";
import { defineTool } from "../../agent/tool.js";
import { matchesWildcard, ruleTool, sameTool } from "../../policy/rules.js";
import { ToolError } from "../../workspace/errors.js";
import { count, oneLine } from "../../workspace/text.js";
import { type AgentSources, type Definition, loadDefinitions } from "./definitions.js";

const MAX_RUNNING = 4;
const MAX_TURNS = 100;
const ALIASES = ["sonnet", "opus", "haiku"] as const;
/** These talk to the user, or change the mode that all agents share. */
const MAIN_AGENT_ONLY = ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "StructuredOutput"];

export interface Subagents extends Extension {
  agents(): { name: string; description: string }[];
}

export async function createSubagents(sources: AgentSources, services: Services): Promise<Subagents> {
  const definitions = await loadDefinitions(sources, services);
  const agents = [...definitions].map(([name, { description }]) => ({ name, description: oneLine(description, 1000) }));
  const inTurn = createLimiter(MAX_RUNNING);

  /** An agent file that asks for "haiku" should also work where no Claude model is served. */
  const modelFor = (name: string | null | undefined): string | undefined => {
    const unserved = ALIASES.some((alias) => alias === name) && !services.model.id.includes("claude");
    return !name || name === "inherit" || unserved ? undefined : name;
  };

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
    maxCharacters: 30_000,
    label: (input) => `${input.subagent_type}: ${input.description || oneLine(input.prompt, 60)}`,
    access: (input) => [{ kind: "named", name: input.subagent_type }],
    async run({ prompt, subagent_type: type, model }, context) {
      const definition = definitions.get(type);
      if (!definition)
        throw new ToolError(`There is no subagent "${type}". Use one of: ${[...definitions.keys()].join(", ")}.`);
      const result = await inTurn(() => {
        context.signal.throwIfAborted();
        return context.spawn({
          type,
          prompt,
          systemPrompt: definition.prompt || undefined,
          allowsTool: (name) => allowsTool(definition, name),
          model: modelFor(model ?? definition.model),
          maxTurns: definition.maxTurns ?? MAX_TURNS,
        });
      });
      const details = { summary: count(result.steps, "step") };
      if (result.stop === "done") return { text: result.text || "The subagent finished without a report.", details };
      const why = result.stop === "max_turns" ? `It used all of its ${count(result.steps, "step")}.` : result.error;
      return { text: `The subagent did not finish. ${why ?? ""}\n${result.text}`.trimEnd(), isError: true, details };
    },
  });
  const table = [["agent", "description"], ...agents.map(({ name, description }) => [name, oneLine(description, 100)])];
  return {
    name: "subagents",
    tools: [tool],
    commands: [{ name: "agents", description: "List the subagents", run: () => ({ table }) }],
    agents: () => agents,
  };
}

function allowsTool({ tools, disallowedTools }: Definition, name: string): boolean {
  const namesIt = (rule: string): boolean => {
    const tool = ruleTool(rule);
    return (
      sameTool(tool, name) || matchesWildcard(tool, name) || (tool.startsWith("mcp__") && name.startsWith(`${tool}__`))
    );
  };
  return !MAIN_AGENT_ONLY.includes(name) && !disallowedTools?.some(namesIt) && (tools?.some(namesIt) ?? true);
}

/** Runs at most `slots` jobs at once, and the others in the order they came. */
function createLimiter(slots: number): <T>(job: () => Promise<T>) => Promise<T> {
  const queue: (() => void)[] = [];
  let free = slots;
  return async (job) => {
    if (free > 0) free--;
    else await new Promise<void>((wake) => queue.push(wake));
    try {
      return await job();
    } finally {
      const next = queue.shift();
      if (next) next();
      else free++;
    }
  };
}
