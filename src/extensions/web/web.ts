import * as z from "zod";
import { type Agent, Turn } from "../../agent/agent.js";
import type { Extension } from "../../agent/extension.js";
import { callModel } from "../../agent/model-call.js";
import { defineTool, type Tool } from "../../agent/tool.js";
import { messageOf, ToolError } from "../../base/errors.js";
import { count } from "../../base/text.js";
import type { Message, Prompt, ReplyBlock } from "../../model/types.js";
import { webFetchTool } from "./fetch.js";

const MAX_SEARCHES = 5;
const MAX_PAUSES = 3;

const domains = z.array(z.string()).optional();
const searchResults = z.union([
  z.array(z.object({ title: z.string(), url: z.string() })),
  z.object({ error_code: z.string() }),
]);

export function createWeb(agent: Agent): Extension {
  return { name: "web", tools: [webFetchTool(agent.workspace), webSearchTool(agent)] };
}

function webSearchTool(agent: Agent): Tool {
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
      const content = await searchToTheEnd(agent, prompt, signal).catch((error: unknown) => {
        throw new ToolError(`The search failed: ${messageOf(error)}`);
      });
      signal.throwIfAborted();

      const results = content.flatMap((block) =>
        block.type === "web_search_tool_result" ? [searchResults.safeParse(block.content).data ?? []] : [],
      );
      // Otherwise the model's own memory would pass for something that it found.
      if (results.length === 0) {
        throw new ToolError("No search was run. This endpoint may not offer web search.");
      }
      const found = results.flat();
      const sources = new Set(found.flatMap((each) => ("url" in each ? `- [${each.title}](${each.url})` : [])));
      const failure = found.find((each) => "error_code" in each);
      if (sources.size === 0 && failure) throw new ToolError(`The search failed: ${failure.error_code}.`);
      const answer = content.map((block) => (block.type === "text" ? block.text : "")).join("");
      const report = [answer, "", "Sources:", ...sources].join("\n").trim();
      const text = sources.size > 0 ? report : "Nothing was found.";
      return { text, details: { summary: count(sources.size, "source") } };
    },
  });
}

/** The API pauses a long search. It goes on when it is sent back what it has done so far. */
async function searchToTheEnd(agent: Agent, prompt: Prompt, signal: AbortSignal): Promise<ReplyBlock[]> {
  let content: ReplyBlock[] = [];
  for (let pauses = 0; pauses <= MAX_PAUSES; pauses++) {
    const soFar: Message[] = content.length > 0 ? [{ role: "assistant", content }] : [];
    const own = { ...prompt, messages: [...prompt.messages, ...soFar] };
    const reply = await callModel(new Turn(agent, signal), { purpose: "search", own });
    content = [...content, ...reply.content];
    if (reply.stopReason !== "pause_turn") return content;
  }
  throw new Error(`it was still not done after ${MAX_PAUSES} pauses. Try a narrower query.`);
}
