// One attempt at a request, through the two parts of the SDK that minicoder needs. Loaded on first use.

import type { IncomingMessage } from "node:http";
import { BaseAnthropic } from "@anthropic-ai/sdk/client";
import { APIConnectionTimeoutError, APIError } from "@anthropic-ai/sdk/core/error";
import { type MessageCreateParamsStreaming, Messages } from "@anthropic-ai/sdk/resources/messages/messages";
import { attempt, codeOf, messageOf, UserError } from "../base/errors.js";
import { timerDelay } from "../base/time.js";
import type { Env } from "../files/places.js";
import { sendRequest } from "../net/http.js";
import { readEventStream, SilenceError } from "./event-stream.js";
import type { Failure } from "./failures.js";
import type { JsonObject, Model, RequestBody } from "./types.js";

/** The SDK would add facts about this machine, and whatever ANTHROPIC_CUSTOM_HEADERS holds, for every endpoint. */
const SENT_HEADERS = ["accept", "anthropic-version", "authorization", "content-type", "user-agent", "x-api-key"];
const MAX_ERROR_BYTES = 64 * 1024;
/** Reading a stream to its end keeps the connection for the next request, but is not worth a long wait. */
const END_OF_STREAM_MS = 100;

export interface Attempt {
  model: Model;
  body: RequestBody;
  env: Env;
  signal: AbortSignal;
  idleTimeoutMs: number;
}

/** What the SDK does not pass on: the answer as a Node stream, or why none came. */
interface Received {
  answer?: IncomingMessage;
  networkError?: unknown;
}

/** A client that looks for no credentials of its own, and never logs, traces or retries. */
function createMessages({ model, env, signal, idleTimeoutMs }: Attempt, received: Received): Messages {
  async function fetch(url: unknown, init: RequestInit = {}): Promise<Response> {
    const built = [...(init.headers as Iterable<[string, string]>)];
    const headers = Object.fromEntries(built.filter(([name]) => SENT_HEADERS.includes(name)));
    const body = Buffer.from(init.body as string);
    const either = AbortSignal.any([signal, init.signal as AbortSignal]);
    try {
      received.answer = await sendRequest(new URL(String(url)), { env, method: "POST", headers, body, signal: either });
      return asResponse(received.answer);
    } catch (error) {
      if (!either.aborted) received.networkError = error;
      throw error;
    }
  }
  const quiet = { maxRetries: 0, logLevel: "off", openTelemetry: false, apiKey: "" } as const;
  const timeout = timerDelay(idleTimeoutMs);
  return new Messages(new BaseAnthropic({ ...quiet, baseURL: model.baseUrl, fetch, timeout }));
}

/** Passes on each event up to `message_stop`. Resolves with what went wrong, if the stream did not get that far. */
export async function streamEvents(
  request: Attempt,
  onEvent: (event: JsonObject) => void,
): Promise<Failure | undefined> {
  const { body, signal } = request;
  const { key, official } = request.model;
  const received: Received = {};
  // Other vendors differ in which of the two they read.
  const headers = { authorization: key ? `Bearer ${key}` : null, "x-api-key": (!official && key) || null };
  let ending: NodeJS.Timeout | undefined;
  let delivering = false;
  try {
    // The body goes in as an option, where the SDK does not print a warning about an old model on every request.
    const params = { stream: true } as MessageCreateParamsStreaming;
    const response = await createMessages(request, received).create(params, { body, headers }).asResponse();
    const answer = received.answer as IncomingMessage;
    const start = await readEventStream(answer, timerDelay(request.idleTimeoutMs), (name, data) => {
      if (ending || signal.aborted || name === "ping") return;
      if (name === "error") throw errorInStream(data, response);
      const event: JsonObject | null = JSON.parse(data || "null");
      if (typeof event?.type !== "string") return;
      delivering = true;
      onEvent(event);
      delivering = false;
      if (event.type === "message_stop") ending = setTimeout(() => answer.destroy(), END_OF_STREAM_MS);
    });
    return ending ? undefined : { kind: "ended", text: start };
  } catch (error) {
    if (delivering) throw error;
    return ending ? undefined : failureOf(received.networkError ?? error);
  } finally {
    clearTimeout(ending);
  }
}

/** As much of a `Response` as the SDK reads; a real one would load Node's fetch. */
function asResponse(answer: IncomingMessage): Response {
  const status = answer.statusCode ?? 500;
  async function text(): Promise<string> {
    let all = "";
    for await (const piece of answer.setEncoding("utf8")) {
      all += piece;
      if (all.length > MAX_ERROR_BYTES) break;
    }
    return all;
  }
  const headers = new Map(Object.entries(answer.headers));
  return { status, ok: status >= 200 && status < 300, headers, text } as unknown as Response;
}

function errorInStream(data: string, { headers }: Response): APIError {
  return new APIError(undefined, attempt(() => JSON.parse(data)) ?? data, undefined, headers);
}

function failureOf(error: unknown): Failure {
  let cause = error;
  while (cause instanceof Error && cause.cause && !codeOf(cause)) cause = cause.cause;
  if (cause instanceof UserError) throw cause;
  if (error instanceof APIConnectionTimeoutError || error instanceof SilenceError) return { kind: "silent", text: "" };
  if (error instanceof SyntaxError) return { kind: "broken", text: "the stream held data that is not JSON" };
  if (!(cause instanceof APIError)) return { kind: "broken", text: messageOf(cause), code: codeOf(cause) };
  // OpenRouter keeps the provider's own words apart.
  const inner = (cause.error as { error?: { metadata?: { raw?: unknown } } } | undefined)?.error;
  const words =
    cause.apiMessage ?? (typeof inner === "string" ? inner : cause.message.replace(/^\d+ | \(.*path: .*\)$/g, ""));
  return {
    kind: "refused",
    text: [words, inner?.metadata?.raw].filter((part) => typeof part === "string").join(": "),
    status: cause.status,
    code: cause.errorCode ?? cause.type ?? undefined,
    headers: Object.fromEntries(cause.headers ?? []),
  };
}
