import * as z from "zod";
import type { Services } from "../../agent/services.js";
import { defineTool, type Tool } from "../../agent/tool.js";
import { messageOf, ToolError } from "../../base/errors.js";
import { count } from "../../base/text.js";
import type { Prompt } from "../../model/types.js";
import type { ToolSet } from "../tool-set.js";
import { webFetchTool } from "./fetch.js";

const MAX_SEARCHES = 5;

const domains = z.array(z.string()).optional();
const searchResults = z.union([
  z.array(z.object({ title: z.string(), url: z.string() })),
  z.object({ error_code: z.string() }),
]);

export function createWeb(services: Services): ToolSet {
  return { name: "web", tools: [webFetchTool(services.env), webSearchTool(services)] };
}

function webSearchTool(services: Services): Tool {
  return defineTool({
    name: "WebSearch",
    description: "Search the web. Gives a short answer and its sources.",
    input: z
      .object({ query: z.string().trim().min(1), allowed_domains: domains, blocked_domains: domains })
      .refine(
        (input) => !input.allowed_domains?.length || !input.blocked_domains?.length,
        "Give allowed_domains or blocked_domains, not both",
      ),
    concurrent: true,
    label: ({ query }) => query,
    access: () => [{ kind: "external" }],
    async run({ query, ...filters }, { signal }) {
      const filter = Object.fromEntries(Object.entries(filters).filter(([, list]) => list?.length));
      const prompt: Prompt = {
        tools: [{ type: "web_search_20250305", name: "web_search", max_uses: MAX_SEARCHES, ...filter }],
        messages: [
          { role: "user", content: [{ type: "text", text: `Search the web, and report briefly on: ${query}` }] },
        ],
      };
      const { content } = await services.search(prompt, signal).catch((error: unknown) => {
        throw new ToolError(`The search failed: ${messageOf(error)}`);
      });
      signal.throwIfAborted();

      const results = content.flatMap((block) =>
        block.type === "web_search_tool_result" ? [searchResults.safeParse(block.content).data ?? []] : [],
      );
      // Otherwise the model's own memory would pass for something that it found.
      if (results.length === 0) throw new ToolError("No search was run. This endpoint may not offer web search.");
      const found = results.flat();
      const sources = new Set(found.flatMap((each) => ("url" in each ? `- [${each.title}](${each.url})` : [])));
      const failure = found.find((each) => "error_code" in each);
      if (sources.size === 0 && failure) throw new ToolError(`The search failed: ${failure.error_code}.`);
      const answer = content.map((block) => (block.type === "text" ? block.text : "")).join("");
      const text = sources.size > 0 ? [answer, "", "Sources:", ...sources].join("\n").trim() : "Nothing was found.";
      return { text, details: { summary: count(sources.size, "source") } };
    },
  });
}
