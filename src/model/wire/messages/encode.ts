// A request in Anthropic's Messages format. The log has that shape already, so little is added.

import { type JsonObject, mergePatch } from "../../../base/json.js";
import type { Block, Message, ModelRequest, Prompt, ToolSchema } from "../../types.js";
import { schemaFor, thinkingStandIn } from "../vendors.js";

export function encodeMessages(request: ModelRequest): JsonObject {
  return mergePatch({ ...request.params, ...messagesPrompt(request) }, request.dialect.extraBody);
}

export function messagesPrompt(request: ModelRequest): Prompt {
  const prompt = { ...request.prompt };
  if (prompt.tools) prompt.tools = prompt.tools.map((tool) => toolFor(request, tool));
  const standIn = thinkingStandIn(request);
  if (standIn !== undefined) {
    prompt.messages = prompt.messages.map((message) => withThinking(message, standIn));
  }
  return request.isConversation ? withCacheMarkers(prompt) : prompt;
}

function toolFor(request: ModelRequest, tool: ToolSchema): ToolSchema {
  if (!tool.input_schema) return tool;
  return {
    ...tool,
    input_schema: schemaFor(request, tool.input_schema),
    // Without eager streaming a long Write is silent until it is complete.
    ...(request.dialect.official && { eager_input_streaming: true }),
  };
}

function withThinking(message: Message, thinking: string): Message {
  const has = (type: Block["type"]): boolean => message.content.some((block) => block.type === type);
  if (!has("tool_use") || has("thinking")) return message;
  return { ...message, content: [{ type: "thinking", thinking, signature: "" }, ...message.content] };
}

/**
 * Marks the system prompt, the end, and the end of the request before. The API looks only 20 blocks back from a
 * marker, so without the third a reply with many calls would miss.
 */
function withCacheMarkers(prompt: Prompt): Prompt {
  const ends = prompt.messages.filter((message) => message.role === "user").slice(-2);
  return {
    ...prompt,
    ...(prompt.system && { system: markLast(prompt.system) }),
    messages: prompt.messages.map((message) =>
      ends.includes(message) ? { ...message, content: markLast(message.content) } : message,
    ),
  };
}

function markLast(blocks: Block[]): Block[] {
  const last = blocks.at(-1);
  return last ? blocks.with(-1, { ...last, cache_control: { type: "ephemeral" } }) : blocks;
}
