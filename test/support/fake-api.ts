// A strict, scripted stand-in for the Messages, Chat Completions and Responses APIs, for the tests, the demo and the
// benchmark. The path picks the format. Scripts and helpers see every request in the shape of Messages.
//
// A reply is a string, `(body, request) => reply`, or an object with any of:
//   thinking, redacted, text, calls: [[name, input, id?]]   the content, in that order; a string input is raw JSON
//   blocks               raw content blocks instead
//   stop, stopDetails    the stop reason; "max_tokens" and the like cut the last call's JSON unless `cut: false`
//   usage                {input, output, cacheRead, cacheWrite}, in place of the simulated figures
//   status               an HTTP error, with `message`, `errorCode`, `headers` or a raw `body`
//   hang                 true: go silent before the last block ends; "headers": never answer
//   wait                 a promise that holds the stream at that same place
//   fault                at that place: "drop" the socket, "end" cleanly, an "error" event, a "bare-error"
//                        without data, "garbage" data;
//                        instead of a stream: "reset", "html", "json", "no-events";
//                        harmless oddities: "no-usage", "done", "unknown-events", "whole-blocks", "unsigned", "unnamed"
//   events               raw events instead
//   chunk, delayMs       characters per delta, and a pause before each event
//   sticky               stay at the head of the queue
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import { CHAT } from "./fake-api-chat.js";
import { createSeals } from "./fake-api-openai.js";
import { createCache } from "./fake-api-prefix.js";
import { RESPONSES } from "./fake-api-responses.js";
import { checkRequest, modelRules, Rejection } from "./fake-api-rules.js";
import { MESSAGES_STREAM, replyBlocks, sendReply } from "./fake-api-stream.js";

const MAX_BODY_BYTES = 32 * 1024 * 1024;
const FORMATS = { "/v1/messages": MESSAGES_STREAM, "/v1/chat/completions": CHAT, "/v1/responses": RESPONSES };
const ERROR_TYPES = {
  400: "invalid_request_error",
  401: "authentication_error",
  402: "billing_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  529: "overloaded_error",
};

/** What a function reply learns about its request, beside the body. */
export interface Arrival {
  headers: IncomingHttpHeaders;
  bytes: number;
  receivedAt: number;
  response: ServerResponse;
}
export type FakeApi = Awaited<ReturnType<typeof startFakeApi>>;

export const call = (name, input = {}) => ({ calls: [[name, input]] });
export const bash = (command, extra = {}) => call("Bash", { command, ...extra });

/**
 * Options:
 *   key            the only key accepted (default: any, or none)
 *   contextWindow  in tokens, at 4 characters each (default: the model's); `overflowMessage` words the refusal
 *   models         the only names served (default: the Claude models, and any name that is not "claude-…")
 *   foreign        act as another vendor: x-api-key only; no betas, thinking, effort or cache; unsigned thinking
 *   vendor         whose own rules apply: "openai", "deepseek", "openrouter", "gemini", "mistral" or "gateway"
 *   reject         `(body, sent) => message | { status, message } | undefined`, one more reason for a refusal
 *   ollamaWindow   act as Ollama: /api/ps names this window once /api/generate or a request has loaded the model
 *   pages          JSON to answer a GET with, by path, such as the list at "/v1/models" (default: 404)
 *   strict: false  check nothing, for other agents
 *   retain: false  keep only the last body, for long runs
 */
export async function startFakeApi(replies = [], options = {}) {
  const cache = createCache();
  const seals = createSeals();
  let served = 0;
  if (options.ollamaWindow) options.pages = { "/api/ps": { models: [] }, ...options.pages };
  const api = {
    url: "",
    /** The queue. When it is empty the answer is "done". */
    replies: [...replies],
    /** The bodies that were answered with status 200. */
    requests: [],
    /** The same, as they were sent: they differ for Chat and Responses. */
    bodies: [],
    /** The simulated usage of each of those, with `cacheable`: the tokens that an earlier request also began with. */
    usages: [],
    /** The messages of the errors that no script asked for. */
    rejections: [],
    /** The headers of every attempt, whatever the answer. */
    headers: [],
    /** Every GET, as `{ path, headers }`. They are in no other list. */
    lookups: [],
    connections: 0,
    /** The tool results that a request (by default the last) ends with. */
    results(body = api.requests.at(-1)) {
      const { content = [] } = body?.messages.findLast(({ role }) => role !== "system") ?? {};
      return (Array.isArray(content) ? content : [])
        .filter((block) => block.type === "tool_result")
        .map((block) => ({ text: textOf(block.content), isError: block.is_error === true }));
    },
    /** Makes every thinking signature given so far invalid. */
    forgetSignatures() {
      cache.forgetSignatures();
      seals.forget();
    },
    close() {
      server.closeAllConnections();
      return new Promise((done) => server.close(() => done(undefined)));
    },
  };

  function keep(list, item) {
    if (options.retain === false) list.length = 0;
    list.push(item);
  }

  async function nextReply(body, request) {
    const entry = api.replies.shift() ?? "done";
    const made = (typeof entry === "function" ? await entry(body, request) : entry) ?? "done";
    if (made.sticky) api.replies.unshift(entry);
    return typeof made === "string" ? { text: made } : made;
  }

  function answerLookup(path, headers, response) {
    keep(api.lookups, { path, headers });
    const hasKey =
      !options.key || headers["x-api-key"] === options.key || headers.authorization === `Bearer ${options.key}`;
    if (!hasKey) return sendError(response, { status: 401 });
    if (!options.pages?.[path]) return sendError(response, { status: 404 });
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(options.pages[path]));
  }

  async function answer(request, response, bytes) {
    const receivedAt = performance.now();
    const { headers, method, url } = request;
    if (method === "GET") return answerLookup(url.split("?")[0], headers, response);
    if (options.ollamaWindow) {
      const models = [{ name: `${JSON.parse(bytes).model}:latest`, context_length: options.ollamaWindow }];
      options.pages["/api/ps"] = { models };
      if (url === "/api/generate") return response.end('{"done":true,"done_reason":"load"}');
    }
    keep(api.headers, headers);
    const format = FORMATS[url.split("?")[0]];
    if (method !== "POST" || !format) throw new Rejection("Not found", 404);
    const isMessages = format === MESSAGES_STREAM;
    const bearer = headers.authorization?.replace("Bearer ", "");
    const keys = isMessages ? [headers["x-api-key"], options.foreign ? undefined : bearer] : [bearer];
    if (options.key && !keys.includes(options.key)) throw new Rejection("invalid x-api-key", 401);
    if (bytes.length > MAX_BODY_BYTES) throw new Rejection("Request exceeds the maximum size", 413);

    const check = isMessages ? checkRequest : format.check;
    const sent = options.strict === false ? JSON.parse(bytes) : check(bytes.toString(), headers, options, seals);
    const body = isMessages ? sent : format.toMessages(sent);
    const refusal = options.strict !== false && options.reject?.(body, sent);
    if (refusal) throw new Rejection(refusal.message ?? refusal, refusal.status);
    const rules = modelRules(body.model);
    const prefix = cache.read(isMessages ? body : { ...body, cache_control: true });
    if (options.strict !== false) {
      if (isMessages && !options.foreign) prefix.checkThinking();
      const window = options.contextWindow ?? rules.window;
      const tooLong = format.tooLong(prefix.tokens, window);
      if (prefix.tokens > window) throw new Rejection(options.overflowMessage ?? tooLong);
    }

    // A function reply can look at `api.requests`, so the body is listed first and taken back if the script refuses it.
    keep(api.requests, body);
    keep(api.bodies, sent);
    const reply = await nextReply(body, { headers, bytes: bytes.length, receivedAt, response });
    if (reply.status) {
      if (api.requests.includes(body)) api.requests.splice(api.requests.lastIndexOf(body), 1);
      if (api.bodies.includes(sent)) api.bodies.splice(api.bodies.lastIndexOf(sent), 1);
      return sendError(response, reply);
    }
    const unsigned = options.foreign || reply.fault === "unsigned";
    const id = `${server.address()?.port}_${++served}`;
    const blocks = replyBlocks(reply, id);
    if (isMessages && !unsigned) prefix.sign(blocks);
    const simulated = prefix.charge(options.foreign ? Infinity : rules.minCached);
    api.usages.push(simulated);
    const usage = { output: Math.ceil(JSON.stringify(blocks).length / 4), ...(reply.usage ?? simulated) };
    const { foreign, vendor } = options;
    await sendReply(response, { ...reply, id, blocks, usage, request: sent, foreign, vendor, seals }, format);
  }

  const server = createServer({ keepAliveTimeout: 60_000, noDelay: true }, (request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () =>
      answer(request, response, Buffer.concat(chunks)).catch((error) => {
        const message = error instanceof Rejection ? error.message : `fake API failed: ${error.stack}`;
        api.rejections.push(message);
        if (response.headersSent) response.destroy();
        else sendError(response, { status: error.status ?? 400, message, errorCode: error.errorCode });
      }),
    );
  });
  server.on("connection", () => api.connections++);
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  api.url = `http://127.0.0.1:${server.address().port}`;
  return api;
}

function textOf(content = "") {
  return typeof content === "string" ? content : content.map((block) => block.text ?? "").join("");
}

/** Unless a script gives headers, the client is told to retry at once, which keeps tests quick. */
function sendError(response, { status, message, errorCode, body, headers = { "retry-after-ms": "1" } }) {
  const type = ERROR_TYPES[status] ?? "api_error";
  const error = {
    type,
    message: message ?? type.replaceAll("_", " "),
    details: errorCode && { error_code: errorCode },
  };
  response.writeHead(status, { "content-type": "application/json", "request-id": "req_fake", ...headers });
  const anthropic = { type: "error", error, request_id: "req_fake" };
  const openAi = { error: { message: error.message, type, param: null, code: errorCode ?? null } };
  response.end(body ?? JSON.stringify(/chat\/completions|responses/.test(response.req.url) ? openAi : anthropic));
}
