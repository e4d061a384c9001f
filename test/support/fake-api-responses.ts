// The fake API's Responses, as OpenAI serves them to a client that has nothing stored.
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
import { demand, isThinking, onlyFields, parseBody, Rejection } from "./fake-api-rules.js";
import { inputJson, isCut, piecesOf } from "./fake-api-stream.js";

const BODY_FIELDS =
  "model input instructions stream store include tools tool_choice reasoning max_output_tokens prompt_cache_key temperature top_p parallel_tool_calls";
const ITEM_FIELDS = {
  message: "id status role content phase",
  reasoning: "id summary content encrypted_content",
  function_call: "id status call_id name arguments",
  function_call_output: "call_id output",
};
const PART_FIELDS = { input_text: "text", input_image: "image_url detail", output_text: "text annotations" };
const INCOMPLETE = { max_tokens: "max_output_tokens", refusal: "content_filter" };
const FINISHED = [undefined, "end_turn", "stop_sequence", "tool_use"];

/** An item's id is its kind, its reply and its place there, and says whether that reply began with reasoning. */
const idParts = (id = "") => id.split("-");
const summaryOf = (item) => item.summary.map(({ text }) => text).join("");

function check(text, _headers, options, seals) {
  const body = parseBody(text);
  onlyFields(body, BODY_FIELDS, "");
  checkModel(body.model, options);
  demand(body.store === false, "This server stores nothing: set 'store' to false.");
  demand((body.max_output_tokens ?? 16) >= 16, "Invalid 'max_output_tokens': Expected a value >= 16.");
  demand((body.prompt_cache_key ?? "").length <= 64, "Invalid 'prompt_cache_key': string too long.");
  onlyFields(body.reasoning, "effort summary", "reasoning.");
  demand(!body.reasoning?.effort || EFFORTS.includes(body.reasoning.effort), "Invalid value for 'reasoning.effort'.");
  for (const tool of body.tools ?? []) {
    demand(tool.type === "function", "Invalid value for 'tools[].type'.");
    onlyFields(tool, "type name description parameters strict", "tools[].");
    const isClosed = tool.parameters?.additionalProperties === false;
    demand(tool.strict === false || isClosed, `Invalid schema for function '${tool.name}': it is not strict.`);
  }
  checkFunctions(body.tools ?? [], body.tool_choice);
  demand(body.input?.length > 0, "Missing required parameter: 'input'.");

  const unanswered = new Set();
  const ids = new Set();
  for (const [at, item] of body.input.entries()) {
    const { type = "message", id, call_id } = item;
    const path = `input[${at}].`;
    demand(ITEM_FIELDS[type], `Invalid value for '${path}type': '${type}'.`);
    onlyFields(item, `type ${ITEM_FIELDS[type]}`, path);
    demand(!id || !ids.has(id), `Duplicate item found with id ${id}.`);
    ids.add(id);
    if (id && type !== "reasoning") checkPairing(item, ids);
    if (type === "reasoning") checkReasoning(item, body.input[at + 1], seals.of(body.model, summaryOf(item)));
    else if (type === "message") checkParts(item.content, item.role, path);
    else if (type === "function_call") {
      demand(call_id?.length > 0 && call_id.length <= 64, `Invalid '${path}call_id': expected 1 to 64 characters`);
      checkArguments(item.arguments, path);
      unanswered.add(call_id);
    } else {
      demand(unanswered.delete(call_id), `No tool call found for function call output with call_id ${call_id}.`);
      checkParts(item.output, "user", path);
    }
  }
  demand(unanswered.size === 0, `No tool output found for function call ${[...unanswered][0]}.`);
  return body;
}

function checkPairing({ type, id }, earlier) {
  const [kind, reply, , reasoned] = idParts(id);
  demand(kind === (type === "message" ? "msg" : "fc"), `Invalid 'id': '${id}'. Expected another prefix.`);
  demand(
    !reasoned || earlier.has(`rs-${reply}-0-r`),
    `Item '${id}' of type '${type}' was provided without its required 'reasoning' item.`,
  );
}

function checkReasoning({ id, encrypted_content }, next, seal) {
  if (!encrypted_content) {
    throw new Rejection(`Item with id '${id}' not found. Items are not persisted when \`store\` is set to false.`, 404);
  }
  demand(
    encrypted_content === seal,
    `The encrypted content for item ${id} could not be verified.`,
    "invalid_encrypted_content",
  );
  demand(
    idParts(next?.id)[1] === idParts(id)[1],
    `Item '${id}' of type 'reasoning' was provided without its required following item.`,
  );
}

function checkParts(content, role, path) {
  demand(["system", "developer", "user", "assistant"].includes(role), `Invalid value for '${path}role'.`);
  demand(content?.length > 0, `Invalid '${path}content': it is empty.`);
  for (const part of typeof content === "string" ? [] : content) {
    const fits = PART_FIELDS[part.type] && part.type.startsWith(role === "assistant" ? "output" : "input");
    demand(fits, `Invalid value: '${part.type}', in '${path}content'.`);
    onlyFields(part, `type ${PART_FIELDS[part.type]}`, `${path}content[].`);
    if (part.type === "input_image") checkImage(part.image_url, `${path}content`);
  }
}

const blocksOfParts = (parts) =>
  parts.map((part) => (part.image_url ? imageBlock(part.image_url) : textBlock(part.text)));

function toMessages(body) {
  const turns = body.input.map((item) => {
    const { type, call_id, name, output, content } = item;
    if (type === "reasoning") {
      return ["assistant", [{ type: "thinking", thinking: summaryOf(item), signature: item.encrypted_content }]];
    }
    if (type === "function_call")
      return ["assistant", [{ type: "tool_use", id: call_id, name, input: JSON.parse(item.arguments) }]];
    if (output) return ["user", [resultBlock(call_id, typeof output === "string" ? output : blocksOfParts(output))]];
    return [item.role, typeof content === "string" ? [textBlock(content)] : blocksOfParts(content)];
  });
  return messagesBody(body, { maxTokens: body.max_output_tokens, functions: body.tools, turns });
}

/** A block as an item: how it is announced, how it ends, and the kind and the text of its deltas. */
function itemOf(block, index, reply) {
  const { request, blocks } = reply;
  const id = (kind) => `${kind}-${reply.id}-${index}${isThinking(blocks[0]) ? "-r" : ""}`;
  const status = isCut(reply) && block === blocks.at(-1) ? "incomplete" : "completed";
  if (block.type === "tool_use") {
    const text = inputJson(block, reply);
    const start = {
      type: "function_call",
      id: id("fc"),
      status: "in_progress",
      call_id: block.id,
      name: block.name,
      arguments: "",
    };
    return { start, end: { ...start, status, arguments: text }, delta: "function_call_arguments", text };
  }
  if (block.type === "text") {
    const { text } = block;
    const phase = block === blocks.at(-1) ? "final_answer" : "commentary";
    const start = { type: "message", id: id("msg"), status: "in_progress", role: "assistant", phase, content: [] };
    const content = [{ type: "output_text", text, annotations: [] }];
    return { start, end: { ...start, status, content }, delta: "output_text", text };
  }
  const text = block.thinking ?? "";
  const start = { type: "reasoning", id: id("rs"), summary: [] };
  const end = { ...start, summary: text ? [{ type: "summary_text", text }] : [] };
  if (request.include?.includes("reasoning.encrypted_content") && reply.fault !== "unsigned") {
    end.encrypted_content = reply.seals.of(request.model, text);
  }
  return { start, end, delta: "reasoning_summary_text", text };
}

function eventsOf(reply) {
  const { fault, stop } = reply;
  const items = reply.blocks.map((block, index) => itemOf(block, index, reply));
  const response = {
    id: `resp_${reply.id}`,
    object: "response",
    created_at: 1,
    model: reply.request.model,
    output: [],
  };
  const head = [
    { type: "response.created", response: { ...response, status: "in_progress" } },
    { type: fault === "unknown-events" ? "response.novelty" : "keepalive" },
    ...items.flatMap(({ start, end, delta, text }, output_index) => [
      { type: "response.output_item.added", output_index, item: start },
      ...(fault === "whole-blocks" ? [] : piecesOf(text, reply.chunk)).map((piece) => ({
        type: `response.${delta}.delta`,
        item_id: start.id,
        output_index,
        ...(delta === "reasoning_summary_text" ? { summary_index: 0 } : { content_index: 0 }),
        delta: piece,
      })),
      { type: "response.output_item.done", output_index, item: end },
    ]),
  ];
  const tail = items.length > 0 ? head.splice(-1) : [];
  const { input, details, output } = usageOf(reply);
  const usage = {
    input_tokens: input,
    input_tokens_details: details,
    output_tokens: output,
    total_tokens: input + output,
  };
  const status = FINISHED.includes(stop) ? "completed" : "incomplete";
  tail.push({
    type: `response.${status}`,
    response: {
      ...response,
      status,
      incomplete_details: status === "incomplete" ? { reason: INCOMPLETE[stop] ?? stop } : null,
      output: items.map(({ end }) => end),
      usage: fault === "no-usage" ? null : usage,
    },
  });
  if (fault === "done") tail.push("data: [DONE]\n\n");
  return [head, tail];
}

export const RESPONSES = {
  check,
  toMessages,
  eventsOf,
  errorEvent: {
    type: "response.failed",
    response: { status: "failed", error: { code: "server_error", message: "Overloaded" } },
  },
  tooLong: () => "Your input exceeds the context window of this model. Please adjust your input and try again.",
};
