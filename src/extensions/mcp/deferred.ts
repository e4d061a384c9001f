// Past a threshold the model gets the tools' names alone, and two fixed tools to read their schemas and call them.
// The list of tools that is sent then never changes, so the prompt cache holds whatever the servers do.
import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import { mendInput } from "../../agent/calls/loose-input.js";
import { inputSchemaOf, toolSchema } from "../../agent/calls/tool-schema.js";
import { defineTool, type Tool } from "../../agent/tool.js";
import { ToolError } from "../../base/errors.js";
import { lastOfType } from "../../session/chain.js";
import { textTokens } from "../../session/size.js";

export const SEARCH_TOOL = "mcp__search_tools";
const CALL_TOOL = "mcp__call_tool";
const MAX_SCHEMA_TOKENS = 10_000;
const MAX_WINDOW_SHARE = 0.1;
const MAX_MATCHES = 5;

/** A session that has deferred goes on doing so, also after a resume at which a server is late. */
export function shouldDefer(tools: Tool[], { session, model, catalogue }: Agent): boolean {
  if (!catalogue.mayOffer(CALL_TOOL)) return false;
  if (lastOfType(session.chain(), "prefix")?.tools.some(({ name }) => name === CALL_TOOL)) return true;
  const limit = Math.min(MAX_SCHEMA_TOKENS, model.contextWindow * MAX_WINDOW_SHARE);
  // One or two tools are no more than the two that would replace them.
  return tools.length > 2 && textTokens(JSON.stringify(tools.map(toolSchema))) > limit;
}

export function deferTools(tools: Tool[]): Tool[] {
  return [searchTool(tools), callTool(tools), ...tools.map(deferred)];
}

/** The model may never have read the schema, or a summary took it away, so an error brings it along. */
function deferred(tool: Tool): Tool {
  const reminder = `[The input schema of this tool: ${JSON.stringify(tool.jsonSchema)}]`;
  return {
    ...tool,
    deferred: true,
    async run(input, context) {
      try {
        const result = await tool.run(input, context);
        return typeof result !== "string" && result.isError
          ? { ...result, text: `${result.text}\n${reminder}` }
          : result;
      } catch (error) {
        throw error instanceof ToolError ? new ToolError(`${error.message}\n${reminder}`) : error;
      }
    },
  };
}

/** By its whole name, or by the part after its server's where only one tool has that. */
function named(tools: Tool[], name: string): Tool | undefined {
  const [only, another] = tools.filter((tool) => tool.name.endsWith(`__${name}`));
  return tools.find((tool) => tool.name === name) ?? (another ? undefined : only);
}

function searchTool(tools: Tool[]): Tool {
  return defineTool({
    name: SEARCH_TOOL,
    description: `Get the descriptions and input schemas of MCP tools. Then call them through ${CALL_TOOL}.`,
    input: z.object({ query: z.string().trim().min(1).describe("Tool names, or words for what you need") }),
    concurrent: true,
    maxCharacters: 30_000,
    label: ({ query }) => query,
    run({ query }) {
      // Models that know Claude Code put "select:" before names.
      const names = query.replace(/^select:/, "");
      const words = names.split(/[\s,]+/).filter(Boolean);
      const exact = words.flatMap((word) => named(tools, word) ?? []);
      const similar = exact.length === words.length ? [] : ranked(tools, query);
      const matches = [...new Set([...exact, ...similar])];
      if (matches.length === 0) return "No MCP tool matches. Try other words, or a tool's name.";
      const shown = matches.slice(0, Math.max(MAX_MATCHES, exact.length));
      const lines = shown.map((tool) => JSON.stringify(toolSchema(tool)));
      const rest = matches.length - shown.length;
      if (rest > 0) lines.push(`[${rest} more match less well.]`);
      return lines.join("\n");
    },
  });
}

/** The tools that hold any of the words, best first. A word in the name counts for more than one in the description. */
function ranked(tools: Tool[], query: string): Tool[] {
  const words = query.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  const hits = (text: string): number => words.filter((word) => text.toLowerCase().includes(word)).length;
  return tools
    .map((tool) => ({ tool, score: 3 * hits(tool.name) + hits(tool.description) }))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score)
    .map(({ tool }) => tool);
}

function callTool(tools: Tool[]): Tool {
  const input = z.strictObject({ name: z.string(), input: z.looseObject({}).optional() });
  const tool: Tool = {
    name: CALL_TOOL,
    description: `Call an MCP tool by name. Its input must fit the schema that ${SEARCH_TOOL} gives.`,
    input,
    standsFor(given) {
      const { data } = input.safeParse(mendInput(given, inputSchemaOf(tool)));
      const real = data && named(tools, data.name);
      return real && { name: real.name, input: data.input ?? {} };
    },
    // Only a call that stands for no tool gets here.
    run({ name }) {
      throw new ToolError(`No single MCP tool is named ${name}. Find its whole name with ${SEARCH_TOOL}.`);
    },
  };
  return tool;
}
