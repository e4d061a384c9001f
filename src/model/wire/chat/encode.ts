// A request in OpenAI's Chat Completions format, which most other vendors and local servers speak too.
import type {
  ChatCompletionAssistantMessageParam as AssistantMessage,
  ChatCompletionMessageParam as ChatMessage,
  ChatCompletionContentPart as ContentPart,
  ChatCompletionFunctionTool as FunctionTool,
} from "openai/resources/chat/completions";
import { type JsonObject, mergePatch, stringOf } from "../../../base/json.js";
import { textOf } from "../../content.js";
import type { Block, InputBlock, ModelRequest, ToolUseBlock } from "../../types.js";
import { dataUrl, effortOf, functionsOf, isInput, resultImages, resultText, shortId } from "../openai.js";
import { thinkingStandIn, vendorOf } from "../vendors.js";

const MAX_ID_CHARACTERS = 40;
/** Gemini refuses a call without a signature, and documents this one for calls that it did not make. */
const UNSIGNED = { google: { thought_signature: "skip_thought_signature_validator" } };

/** In place of a field's name, for reasoning that came inside the content: in think tags, or as Mistral's parts. */
export const IN_TAGS = "content:tags";
export const IN_PARTS = "content:parts";

export function encodeChat(request: ModelRequest): JsonObject {
  const { params, dialect } = request;
  const provider = dialect.provider;
  const tools = functionsOf(request).map((schema): FunctionTool => ({ type: "function", function: schema }));
  const hasNewCapName = (provider === "openai") !== Boolean(dialect.otherCapName);
  const body = {
    model: params.model,
    [hasNewCapName ? "max_completion_tokens" : "max_tokens"]: params.max_tokens,
    stream: true,
    // Mistral reports usage unasked, and refuses fields that it does not know.
    ...(provider !== "mistral" && { stream_options: { include_usage: true } }),
    // Claude caches nothing unless asked.
    ...(provider === "openrouter" && !dialect.otherVendor && { cache_control: { type: "ephemeral" } }),
    ...reasoningParams(request),
    ...(tools.length > 0 && { ...(params.tool_choice ? { tool_choice: "required" } : {}), tools }),
    messages: chatMessages(request),
  };
  return mergePatch(body, dialect.extraBody);
}

function reasoningParams(request: ModelRequest): JsonObject {
  const { thinking, tool_choice } = request.params;
  const vendor = vendorOf(request);
  const effort = effortOf(request);
  const hasSwitch = vendor === "deepseek" || vendor === "moonshot" || vendor === "zai";
  // These think unasked, and refuse to require a call while they do.
  if (hasSwitch && tool_choice) return { thinking: { type: "disabled" } };
  if (!thinking && !effort) return {};
  if (hasSwitch) {
    return { thinking: { type: "enabled" }, ...(effort && { reasoning_effort: effort }) };
  }
  if (vendor === "openrouter") return { reasoning: effort ? { effort } : { enabled: true } };
  return { reasoning_effort: effort ?? "medium" };
}

function chatMessages(request: ModelRequest): ChatMessage[] {
  const { system, messages } = request.prompt;
  const isMistral = vendorOf(request) === "mistral";
  const sent: ChatMessage[] = system ? [{ role: "system", content: textOf(system) }] : [];
  let ids = new Map<string, string>();
  for (const { role, content } of messages) {
    if (role === "assistant") {
      const calls = content.filter((block) => block.type === "tool_use");
      ids = new Map(calls.map((call) => [call.id, idToSend(call, isMistral)]));
      if (calls.length > 0 || textOf(content)) {
        sent.push(assistantMessage(request, content, ids));
      }
      continue;
    }
    const results = content.filter((block) => block.type === "tool_result");
    for (const result of results) {
      sent.push({ role: "tool", tool_call_id: ids.get(result.tool_use_id) ?? "", content: resultText(result) });
    }
    // A tool's message can hold only text, so what else it returned follows as the user's.
    const attached: InputBlock[] = results.flatMap(resultImages);
    if (attached.length > 0) {
      attached.unshift({ type: "text", text: "Attached to the results above:" });
    }
    const said = [...attached, ...content.filter(isInput)];
    if (said.length === 0) continue;
    // Mistral's API and chat templates refuse a user's message right after a tool's.
    const alternates = isMistral || request.dialect.alternateRoles;
    if (alternates && results.length > 0) {
      sent.push(assistantMessage(request, [{ type: "text", text: "I have the results." }], ids));
    }
    const hasImages = said.some(({ type }) => type === "image");
    sent.push({ role: "user", content: hasImages ? said.map(contentPart) : textOf(said) });
  }
  return sent;
}

function idToSend({ id, native }: ToolUseBlock, isMistral: boolean): string {
  const fits = isMistral ? /^[a-z\d]{9}$/i.test(id) : id.length <= MAX_ID_CHARACTERS;
  return stringOf(native?.id) || (fits ? id : shortId(id));
}

function assistantMessage(request: ModelRequest, content: Block[], ids: Map<string, string>): AssistantMessage {
  const needsSignature = vendorOf(request) === "gemini";
  const calls = content
    .filter((block) => block.type === "tool_use")
    .map(({ id, name, input, native }, index) => {
      // Of calls made together, Gemini signs only the first.
      const extra = native?.extra_content ?? (needsSignature && index === 0 ? UNSIGNED : undefined);
      return {
        id: ids.get(id) ?? id,
        type: "function" as const,
        function: { name, arguments: JSON.stringify(input) },
        ...(extra ? { extra_content: extra } : {}),
      };
    });
  const standIn = thinkingStandIn(request);
  return {
    role: "assistant",
    // With a list of parts, some models imitate the list.
    content: textOf(content) || null,
    ...(standIn !== undefined && { reasoning_content: standIn }),
    ...reasoningFields(content),
    ...(calls.length > 0 && { tool_calls: calls }),
  };
}

/** Reasoning goes back in the place that it came in, or as the records that came beside its text. */
function reasoningFields(content: Block[]): JsonObject {
  const block = content.find((each) => each.type === "thinking");
  const { field, ...records } = block?.native ?? {};
  const text = textOf(content);
  if (field === IN_TAGS) return { content: `<think>${block?.thinking}</think>\n\n${text}` };
  if (field === IN_PARTS) {
    const thinking = { type: "thinking", thinking: [{ type: "text", text: block?.thinking }] };
    return { content: text ? [thinking, { type: "text", text }] : [thinking] };
  }
  return { ...(typeof field === "string" && { [field]: block?.thinking }), ...records };
}

function contentPart(block: InputBlock): ContentPart {
  if (block.type === "text") return { type: "text", text: block.text };
  return { type: "image_url", image_url: { url: dataUrl(block) } };
}
