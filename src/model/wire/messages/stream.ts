// Messages, through Anthropic's SDK. Its events need no translating.
import { BaseAnthropic } from "@anthropic-ai/sdk/client";
import { APIConnectionTimeoutError, APIError } from "@anthropic-ai/sdk/core/error";
import { type JsonObject, stringOf } from "../../../base/json.js";
import { timerDelay } from "../../../base/time.js";
import { type Connection, post, type Wire } from "../wire.js";
import { encodeMessages } from "./encode.js";

/** The SDK would add facts about this machine, and whatever ANTHROPIC_CUSTOM_HEADERS holds, for every endpoint. */
const SENT_HEADERS = ["accept", "anthropic-version", "authorization", "content-type", "user-agent", "x-api-key"];

export const wire: Wire = {
  encode: encodeMessages,
  send,
  createReader: (emit) => ({
    read(event): boolean {
      const isOurs = typeof event.type === "string" && !stringOf(event.type).startsWith("response.");
      if (isOurs) emit(event);
      return isOurs;
    },
  }),
};

async function send(body: JsonObject, connection: Connection): Promise<Response> {
  const { baseUrl, key, official } = connection.model;
  // The empty key keeps the SDK from looking for credentials of its own. Retries and timeouts are the same for all
  // formats, so the SDK's are off.
  const client = new BaseAnthropic({
    baseURL: baseUrl,
    apiKey: "",
    logLevel: "off",
    openTelemetry: false,
    maxRetries: 0,
    timeout: timerDelay(Infinity),
    fetch(url, init): Promise<Response> {
      const headers = [...new Headers(init?.headers)].filter(([name]) => SENT_HEADERS.includes(name));
      return post(String(url), Object.fromEntries(headers), String(init?.body), connection);
    },
  });
  // Other vendors differ in which of the two headers they read the API key from.
  const headers = { authorization: key ? `Bearer ${key}` : null, "x-api-key": (!official && key) || null };
  try {
    // `messages.create` would print a warning to the console on every request to an old model.
    return await client.post("/v1/messages", { body, headers, stream: true }).asResponse();
  } catch (error) {
    // The SDK's own timer is off, so this is the system's timeout, whose code the SDK drops.
    if (error instanceof APIConnectionTimeoutError) throw Object.assign(new Error(""), { code: "ETIMEDOUT" });
    if (!(error instanceof APIError) || !error.status) throw error;
    // Refusals are read in one place for all formats.
    const text = error.error ? JSON.stringify(error.error) : error.message.replace(/^\d+ | \(.*path: .*\)$/g, "");
    return new Response(error.status === 304 ? null : text, { status: error.status, headers: error.headers });
  }
}
