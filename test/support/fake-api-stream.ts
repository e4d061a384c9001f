// Turns one of the fake API's scripted replies into the events of a stream, faults included.
import { setTimeout as sleep } from "node:timers/promises";

const CUTTING_STOPS = ["max_tokens", "model_context_window_exceeded"];
const NOT_A_STREAM = {
  html: ["text/html", "<!doctype html><html><body><h1>Welcome</h1></body></html>"],
  json: ["application/json", '{"choices":[]}'],
  "no-events": ["text/event-stream", 'data: {"candidates":[]}\n\ndata: [DONE]\n\n'],
};

function frame(event, { fault }) {
  if (typeof event === "string") return event;
  const name = event.type && fault !== "unnamed" ? `event: ${event.type}\n` : "";
  return `${name}data: ${JSON.stringify(event)}\n\n`;
}

export const isCut = (reply) => reply.cut ?? CUTTING_STOPS.includes(reply.stop);

/** The JSON of a reply's call, as it is streamed. */
export function inputJson(block, reply) {
  const json = typeof block.input === "string" ? block.input : JSON.stringify(block.input);
  return isCut(reply) && block === reply.blocks.at(-1) ? json.slice(0, -3) : json;
}

export function replyBlocks({ blocks, thinking, redacted, text, calls = [] }, replyId) {
  if (blocks) return structuredClone(blocks);
  return [
    thinking !== undefined && { type: "thinking", thinking, signature: "" },
    redacted && { type: "redacted_thinking", data: "" },
    text !== undefined && { type: "text", text },
    ...calls.map(([name, input = {}, id], at) => ({
      type: "tool_use",
      id: id ?? `toolu_${replyId}_${at}`,
      name,
      input,
    })),
  ].filter(Boolean);
}

export function piecesOf(text, size = Math.max(16, Math.ceil(text.length / 8))) {
  return Array.from({ length: Math.ceil(text.length / size) }, (_, at) => text.slice(at * size, (at + 1) * size));
}

function blockEvents(block, index, reply) {
  const { chunk, fault } = reply;
  let [start, deltas] = [block, []];
  const split = (type, field, text) => piecesOf(text, chunk).map((piece) => ({ type, [field]: piece }));
  if (fault === "whole-blocks") {
    // Some vendors put everything into the start event.
  } else if (block.type === "text") {
    start = { type: "text", text: "" };
    deltas = split("text_delta", "text", block.text);
    deltas.push(...(block.citations ?? []).map((citation) => ({ type: "citations_delta", citation })));
  } else if (block.type === "thinking") {
    start = { type: "thinking", thinking: "", signature: "" };
    deltas = split("thinking_delta", "thinking", block.thinking);
    if (block.signature) deltas.push({ type: "signature_delta", signature: block.signature });
  } else if (block.type.endsWith("tool_use")) {
    start = { ...block, input: {} };
    deltas = split("input_json_delta", "partial_json", inputJson(block, reply));
  }
  return [
    { type: "content_block_start", index, content_block: start },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
}

function messageOf({ id, blocks, usage, request, stop, stopDetails = null }) {
  return {
    ...{ id: `msg_${id}`, type: "message", role: "assistant", model: request.model, content: blocks },
    stop_reason: stop ?? (blocks.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn"),
    stop_details: stopDetails,
    stop_sequence: null,
    usage: {
      input_tokens: usage.input_tokens ?? usage.input ?? 0,
      cache_read_input_tokens: usage.cache_read_input_tokens ?? usage.cacheRead ?? 0,
      cache_creation_input_tokens: usage.cache_creation_input_tokens ?? usage.cacheWrite ?? 0,
      output_tokens: usage.output_tokens ?? usage.output,
    },
  };
}

/** The events up to the place where faults strike, which is before the last block is complete, and those after it. */
function eventsOf(reply) {
  const { blocks, fault, foreign } = reply;
  const { stop_reason, stop_details, usage, ...message } = messageOf(reply);
  const early = foreign ? { input_tokens: 0, output_tokens: 0 } : { ...usage, output_tokens: 1 };
  const late = foreign ? usage : { input_tokens: null, output_tokens: usage.output_tokens };
  const reported = (figures) => (fault === "no-usage" ? undefined : figures);
  const head = [
    { type: "message_start", message: { ...message, content: [], stop_reason: null, usage: reported(early) } },
    { type: fault === "unknown-events" ? "novelty" : "ping" },
    ...blocks.flatMap((block, index) => blockEvents(block, index, reply)),
  ];
  const tail = blocks.length > 0 ? head.splice(head.at(-2).delta?.type === "signature_delta" ? -2 : -1) : [];
  tail.push({
    type: "message_delta",
    delta: { stop_reason, stop_details, stop_sequence: null },
    usage: reported(late),
  });
  tail.push({ type: "message_stop" });
  if (fault === "done" || foreign) tail.push("event: data\ndata: [DONE]\n\n");
  return [head, tail];
}

export const MESSAGES_STREAM = {
  eventsOf,
  tooLong: (tokens, window) => `prompt is too long: ${tokens} tokens > ${window} maximum`,
  errorEvent: { type: "error", error: { type: "overloaded_error", message: "Overloaded" } },
};

export async function sendReply(response, reply, format) {
  const { fault, hang, delayMs } = reply;
  if (hang === "headers") return;
  if (fault === "reset") return response.destroy();
  const whole = reply.request.stream ? NOT_A_STREAM[fault] : ["application/json", JSON.stringify(messageOf(reply))];
  response.writeHead(200, { "content-type": whole?.[0] ?? "text/event-stream", ...reply.headers });
  if (whole) return response.end(whole[1]);

  async function send(events) {
    if (!delayMs) return response.write(events.map((event) => frame(event, reply)).join(""));
    for (const event of events) if (!response.destroyed) response.write(await sleep(delayMs, frame(event, reply)));
  }
  const [head, tail] = reply.events ? [reply.events, []] : format.eventsOf(reply);
  await send(head);
  await reply.wait;
  if (hang) return;
  if (fault === "drop") return response.write(": \n\n", () => response.destroy());
  if (fault === "bare-error") return send(["event: error\n\n"]);
  if (fault === "error") await send([format.errorEvent]);
  else if (fault === "garbage") await send(["event: content_block_delta\ndata: {not json\n\n"]);
  else if (fault !== "end") await send(tail);
  response.end();
}
