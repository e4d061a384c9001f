// Messages, through Anthropic's SDK. Its events need no translating.
import { BaseAnthropic } from "@anthropic-ai/sdk/client";
import type { Middleware } from "@anthropic-ai/sdk/core/middleware";
import type { JsonObject } from "../../../base/json.js";
import { type Connection, post, type Wire } from "../wire.js";
import { encodeMessages } from "./encode.js";

const PATH = "/v1/messages";
/** The SDK would add facts about this machine, and whatever ANTHROPIC_CUSTOM_HEADERS holds, for every endpoint. */
const SENT_HEADERS = ["accept", "anthropic-version", "authorization", "content-type", "user-agent", "x-api-key"];

export const wire: Wire = {
  encode: encodeMessages,
  send,
  createReader: (emit) => ({
    read(event): boolean {
      const isOurs = typeof event.type === "string" && !event.type.startsWith("response.");
      if (isOurs) emit(event);
      return isOurs;
    },
  }),
};

async function send(body: JsonObject, connection: Connection): Promise<AsyncIterable<Uint8Array>> {
  const { baseUrl, key, official } = connection.model;
  // Proxies, timeouts and retries are the same for all formats. The SDK passes on what a middleware throws.
  const transport: Middleware = async (request) => {
    const headers = [...request.headers].filter(([name]) => SENT_HEADERS.includes(name));
    return new Response(await post(PATH, Object.fromEntries(headers), String(request.body), connection));
  };
  const client = new BaseAnthropic({
    baseURL: baseUrl,
    // The empty key keeps the SDK from looking for credentials of its own.
    apiKey: "",
    logLevel: "off",
    openTelemetry: false,
    maxRetries: 0,
    middleware: [transport],
  });
  // Other vendors differ in which of the two headers they read the API key from.
  const headers = { authorization: key ? `Bearer ${key}` : null, "x-api-key": (!official && key) || null };
  // `messages.create` would print a warning to the console on every request to an old model.
  const response = await client.post(PATH, { body, headers, stream: true }).asResponse();
  return response.body as ReadableStream<Uint8Array>;
}
