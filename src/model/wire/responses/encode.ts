// A request in OpenAI's Responses format. The server stores nothing, so each request carries the whole conversation.
import type { FunctionTool, ResponseInputContent, ResponseInputItem } from "openai/resources/responses/responses";
import { type JsonObject, mergePatch } from "../../../base/json.js";
import { textOf } from "../../content.js";
import type { Block, InputBlock, ModelRequest } from "../../types.js";
import { dataUrl, effortOf, functionsOf, isInput, resultImages, resultText, shortId } from "../openai.js";

const MIN_OUTPUT_TOKENS = 16;
const MAX_ID_CHARACTERS = 64;

export function encodeResponses(request: ModelRequest): JsonObject {
  const { params, prompt, dialect } = request;
  const effort = effortOf(request);
  // Tools are strict unless they say otherwise, and a strict tool has no optional arguments.
  const tools = functionsOf(request).map((schema): FunctionTool => ({ type: "function", ...schema, strict: false }));
  const system: ResponseInputItem[] = prompt.system ? [{ role: "system", content: textOf(prompt.system) }] : [];
  const items = prompt.messages.flatMap(({ role, content }): object[] =>
    role === "user" ? userItems(content) : replyItems(content),
  );
  const body = {
    model: params.model,
    max_output_tokens: Math.max(params.max_tokens, MIN_OUTPUT_TOKENS),
    stream: true,
    store: false,
    include: ["reasoning.encrypted_content"],
    ...(dialect.cacheKey && { prompt_cache_key: dialect.cacheKey }),
    // A model that does not reason refuses this field.
    ...((params.thinking || effort) && { reasoning: { effort: effort ?? "medium", summary: "auto" } }),
    ...(tools.length > 0 && { ...(params.tool_choice ? { tool_choice: "required" } : {}), tools }),
    input: [...system, ...items],
  };
  return mergePatch(body, dialect.extraBody);
}

function userItems(content: Block[]): ResponseInputItem[] {
  const outputs = content
    .filter((block) => block.type === "tool_result")
    .map((result): ResponseInputItem => {
      const text = resultText(result);
      const attached = resultImages(result).map(inputContent);
      return {
        type: "function_call_output",
        call_id: idToSend(result.tool_use_id),
        output: attached.length > 0 ? [{ type: "input_text", text }, ...attached] : text,
      };
    });
  const said = content.filter(isInput).map(inputContent);
  return said.length > 0 ? [...outputs, { role: "user", content: said }] : outputs;
}

function inputContent(block: InputBlock): ResponseInputContent {
  if (block.type === "text") return { type: "input_text", text: block.text };
  return { type: "input_image", image_url: dataUrl(block), detail: "auto" };
}

/**
 * The API pairs a reasoning item with the items that followed it, by their ids, and refuses one without the others.
 * So a reply that was stopped, or that another model wrote, goes back with neither reasoning nor ids.
 */
function replyItems(content: Block[]): JsonObject[] {
  const isWhole = content.every(
    (block) => "native" in block && (block.type !== "thinking" || hasReasoning(block.native)),
  );
  return content.flatMap((block): JsonObject[] => {
    if (block.type === "thinking") return isWhole && block.native ? [block.native] : [];
    if (block.type !== "text" && block.type !== "tool_use") return [];
    const { id, status, ...rest } = block.native ?? {};
    const kept = { ...(isWhole && { id, status }), ...rest };
    if (block.type === "tool_use") {
      const { name, input } = block;
      return [{ type: "function_call", ...kept, call_id: idToSend(block.id), name, arguments: JSON.stringify(input) }];
    }
    const parts = [{ type: "output_text", text: block.text, annotations: [] }];
    return [{ type: "message", ...kept, role: "assistant", content: parts }];
  });
}

/** An item with neither of these is only an id, of something that the server was told not to store. */
function hasReasoning({ encrypted_content, content }: JsonObject = {}): boolean {
  return Boolean(encrypted_content) || (Array.isArray(content) && content.length > 0);
}

function idToSend(id: string): string {
  return id.length <= MAX_ID_CHARACTERS ? id : shortId(id);
}
