// The fake API's Chat Completions: what OpenAI's reference demands, and what the `vendor` option adds to that.
import {
  checkArguments,
  checkFunctions,
  checkImage,
  checkModel,
  EFFORTS,
  imageBlock,
  messagesBody,
  resultBlock,
  textBlock,
  usageOf,
} from "./fake-api-openai.js";
import { demand, onlyFields, parseBody } from "./fake-api-rules.js";
import { inputJson, piecesOf } from "./fake-api-stream.js";

const COMMON = "model messages stream tools tool_choice temperature top_p seed stop parallel_tool_calls";
const USUAL = { body: "max_tokens stream_options reasoning_effort", reply: "reasoning_content" };
/** The fields that each vendor takes beyond the common ones: in the body, in a reply, and in a call. */
const VENDORS = {
  gateway: { ...USUAL, body: `${USUAL.body} max_completion_tokens` },
  openai: { body: "max_completion_tokens stream_options reasoning_effort" },
  deepseek: { ...USUAL, body: `${USUAL.body} thinking` },
  openrouter: { body: "max_tokens stream_options reasoning cache_control", reply: "reasoning reasoning_details" },
  gemini: { body: USUAL.body, call: "extra_content" },
  mistral: { body: "max_tokens" },
};
const FINISH_REASONS = {
  end_turn: "stop",
  stop_sequence: "stop",
  tool_use: "tool_calls",
  max_tokens: "length",
  model_context_window_exceeded: "model_length",
  refusal: "content_filter",
};

function check(text, _headers, options, seals) {
  const body = parseBody(text);
  const { vendor } = options;
  const fields = VENDORS[vendor] ?? USUAL;
  onlyFields(body, `${COMMON} ${fields.body}`, "");
  checkModel(body.model, options);
  demand(!body.stream_options || body.stream, "'stream_options' is only allowed when 'stream' is enabled.");
  demand(!body.reasoning_effort || EFFORTS.includes(body.reasoning_effort), "Invalid value for 'reasoning_effort'.");
  demand(body.tools?.length !== 0, "Invalid 'tools': empty array.");
  for (const tool of body.tools ?? []) {
    demand(tool.type === "function", "Invalid value for 'tools[].type'.");
    onlyFields(tool.function, "name description parameters", "tools[].function.");
  }
  checkFunctions(body.tools?.map((tool) => tool.function) ?? [], body.tool_choice);
  const forcesWhileThinking = body.tool_choice === "required" && body.thinking?.type !== "disabled";
  demand(vendor !== "deepseek" || !forcesWhileThinking, "Thinking mode does not support this tool_choice");
  demand(body.messages?.length > 0, "Invalid 'messages': empty array.");

  const unanswered = new Set();
  for (const [at, message] of [...body.messages, { role: "end" }].entries()) {
    const path = `messages[${at}].`;
    if (message.role === "tool") {
      onlyFields(message, "role content tool_call_id", path);
      demand(typeof message.content === "string" && message.content, `${path}content: expected a non-empty string`);
      const orphan = "messages with role 'tool' must be a response to a preceeding message with 'tool_calls'.";
      demand(unanswered.delete(message.tool_call_id), `Invalid parameter: ${orphan}`);
      continue;
    }
    demand(
      unanswered.size === 0,
      `An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. The following tool_call_ids did not have response messages: ${[...unanswered]}`,
    );
    if (message.role === "assistant") {
      checkReply(message, path, { vendor, fields, seal: (signed) => seals.of(body.model, signed) });
      for (const { id } of message.tool_calls ?? []) unanswered.add(id);
    } else if (message.role !== "end") checkInput(message, path, body.messages[at - 1], vendor);
  }
  demand(body.messages.at(-1).role !== "assistant", "Expected last role User or Tool for serving but got assistant");
  return body;
}

function checkInput(message, path, before, vendor) {
  const { role, content } = message;
  onlyFields(message, "role content", path);
  demand(role === "user" || (role === "system" && !before), `${path}role: '${role}' cannot be here`);
  demand(vendor !== "mistral" || before?.role !== "tool", "Unexpected role 'user' after role 'tool'");
  demand(content?.length > 0, `${path}content: expected a non-empty string or array`);
  for (const part of typeof content === "string" ? [] : content) {
    demand(["text", "image_url"].includes(part.type), `${path}content: Invalid value: '${part.type}'.`);
    onlyFields(part, `type ${part.type}`, `${path}content[].`);
    if (part.type === "image_url") checkImage(part.image_url.url, `${path}content`);
  }
}

function checkReply(message, path, { vendor, fields, seal }) {
  const { content, tool_calls: calls } = message;
  onlyFields(message, `role content tool_calls ${fields.reply ?? ""}`, path);
  demand(content === null || typeof content === "string" || vendor === "mistral", `${path}content: expected a string`);
  demand(calls ? calls.length > 0 : content, `${path}: an assistant message needs content or tool_calls`);
  demand(
    vendor !== "deepseek" || typeof message.reasoning_content === "string",
    "The `reasoning_content` in the thinking mode must be passed back to the API.",
  );
  for (const { type, text = "", signature, data } of message.reasoning_details ?? []) {
    demand((type === "reasoning.text" ? signature : data) === seal(text), "Invalid `signature` in `thinking` block");
  }
  for (const [index, call] of (calls ?? []).entries()) {
    const at = `${path}tool_calls[${index}].`;
    onlyFields(call, `id type function ${fields.call ?? ""}`, at);
    demand(call.type === "function" && call.function?.name, `${at}function: Field required`);
    checkArguments(call.function.arguments, at);
    demand(call.id?.length > 0 && call.id.length <= 40, `Invalid '${at}id': expected a string of 1 to 40 characters`);
    demand(
      vendor !== "mistral" || /^[a-z\d]{9}$/i.test(call.id),
      `Tool call id was ${call.id} but must be a-z, A-Z, 0-9, with a length of 9.`,
    );
    if (vendor !== "gemini" || index > 0) continue;
    const signature = call.extra_content?.google?.thought_signature;
    demand(signature, "Function call is missing a thought_signature in functionCall parts.");
    demand(
      [seal(call.function.name), "skip_thought_signature_validator"].includes(signature),
      "Corrupted thought signature.",
    );
  }
}

function toMessages(body) {
  const turns = body.messages.map((message) => {
    const { role, content, tool_calls: calls = [] } = message;
    if (role === "tool") return ["user", [resultBlock(message.tool_call_id, content)]];
    const thinking = message.reasoning_content || message.reasoning || message.reasoning_details?.[0].text;
    const parts = typeof content === "string" ? [textBlock(content)] : (content ?? []);
    return [
      role,
      [
        ...(thinking ? [{ type: "thinking", thinking, signature: "" }] : []),
        ...parts.map((part) => (part.image_url ? imageBlock(part.image_url.url) : part)),
        ...calls.map(({ id, function: { name, arguments: json } }) => ({
          type: "tool_use",
          id,
          name,
          input: JSON.parse(json),
        })),
      ],
    ];
  });
  const functions = body.tools?.map((tool) => tool.function);
  return messagesBody(body, { maxTokens: body.max_tokens ?? body.max_completion_tokens, functions, turns });
}

function thinkingDeltas({ thinking = "" }, { vendor, chunk, seals, request }) {
  const pieces = piecesOf(thinking, chunk);
  if (vendor !== "openrouter")
    return VENDORS[vendor]?.reply || !vendor ? pieces.map((text) => ({ reasoning_content: text })) : [];
  const detail = { type: "reasoning.text", format: "anthropic-claude-v1", index: 0 };
  if (!thinking) return [{ reasoning_details: [{ type: "reasoning.encrypted", data: seals.of(request.model, "") }] }];
  return [
    ...pieces.map((text) => ({ reasoning: text, reasoning_details: [{ ...detail, text, signature: null }] })),
    { reasoning_details: [{ ...detail, signature: seals.of(request.model, thinking) }] },
  ];
}

function callDeltas(block, index, reply) {
  const { id, name } = block;
  const json = inputJson(block, reply);
  const whole = { id, type: "function", function: { name, arguments: json } };
  if (reply.vendor === "gemini") {
    // Gemini numbers no call, and sends the first one's signature by itself.
    const signed = { extra_content: { google: { thought_signature: reply.seals.of(reply.request.model, name) } } };
    return [whole, ...(index === 0 ? [signed] : [])].map((call) => ({ tool_calls: [call] }));
  }
  if (reply.fault === "whole-blocks") return [{ tool_calls: [{ index, ...whole }] }];
  return [
    { tool_calls: [{ index, ...whole, function: { name, arguments: "" } }] },
    ...piecesOf(json, reply.chunk).map((piece) => ({ tool_calls: [{ index, function: { arguments: piece } }] })),
  ];
}

function eventsOf(reply) {
  const { blocks, request, vendor, fault, stop } = reply;
  const calls = blocks.filter(({ type }) => type === "tool_use");
  const deltas = blocks.flatMap((block) => {
    if (block.type === "text") return piecesOf(block.text, reply.chunk).map((content) => ({ content }));
    return block.type === "tool_use" ? callDeltas(block, calls.indexOf(block), reply) : thinkingDeltas(block, reply);
  });
  const chunk = (choices, usage = null) => ({
    id: `chatcmpl-${reply.id}`,
    object: "chat.completion.chunk",
    created: 1,
    model: request.model,
    choices,
    usage,
  });
  const choice = (delta, finish_reason = null) => chunk([{ index: 0, delta, finish_reason }]);
  const finished = calls.length > 0 && vendor !== "gemini" ? "tool_calls" : "stop";
  const { input, details, output } = usageOf(reply);
  const usage = {
    prompt_tokens: input,
    prompt_tokens_details: details,
    completion_tokens: output,
    total_tokens: input + output,
  };
  const reportsUsage = fault !== "no-usage" && (request.stream_options?.include_usage || vendor === "mistral");
  const head = [
    fault === "unknown-events" ? { novelty: true } : ": PROCESSING\n\n",
    ...[{ role: "assistant", content: "" }, ...deltas].map((delta) => choice(delta)),
  ];
  const tail = [choice({}, FINISH_REASONS[stop] ?? stop ?? finished), ...(reportsUsage ? [chunk([], usage)] : [])];
  return [head, [...tail, "data: [DONE]\n\n"]];
}

export const CHAT = {
  check,
  toMessages,
  eventsOf,
  errorEvent: { error: { type: "server_error", message: "Overloaded", code: null } },
  tooLong: (tokens, window) =>
    `This model's maximum context length is ${window} tokens. However, your messages resulted in ${tokens} tokens.`,
};
