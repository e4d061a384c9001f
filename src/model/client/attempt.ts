// One attempt at a request, in any format: sends it, and reads the stream or the refusal.
import { createParser } from "eventsource-parser";
import { attempt, codeOf, messageOf, UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { isObject, objectOf, stringOf } from "../../base/json.js";
import { startTimer, type Timer } from "../../base/time.js";
import type { Failure } from "../failures.js";
import type { Connection, Wire } from "../wire/wire.js";

/** Reading a stream to its end keeps the connection for the next request, but is not worth a long wait. */
const END_OF_STREAM_MS = 100;
const MAX_STREAM_BYTES = 128 * 1024 * 1024;
const START_CHARACTERS = 500;
/** Gemini sends no `retry-after`. It names the wait in a `retryDelay` field, and in its message. */
const WAIT_IN_BODY = /(?:retryDelay\W+|(?:retry|try again) in )([\d.]+) ?s/i;

export interface Attempt extends Connection {
  idleTimeoutMs: number;
}

/** Passes on each event up to `message_stop`. Resolves with what went wrong, if the stream did not get that far. */
export async function streamEvents(
  wire: Wire,
  body: JsonObject,
  request: Attempt,
  onEvent: (event: JsonObject) => void,
): Promise<Failure | undefined> {
  const closer = new AbortController();
  const signal = AbortSignal.any([request.signal, closer.signal]);
  let timer: Timer | undefined;
  let isComplete = false;
  let isDelivering = false;
  let failure: Failure | undefined;
  /** Unknown until the first event with data. */
  let isInFormat: boolean | undefined;

  function closeAfter(ms: number): void {
    timer?.cancel();
    timer = startTimer(ms, () => closer.abort());
  }
  function expectMore(): void {
    if (!isComplete) closeAfter(request.idleTimeoutMs);
  }
  function fail(found: Failure): void {
    failure = found;
    closer.abort();
  }
  function deliver(event: JsonObject): void {
    isDelivering = true;
    onEvent(event);
    isDelivering = false;
    if (event.type !== "message_stop") return;
    isComplete = true;
    closeAfter(END_OF_STREAM_MS);
  }
  const reader = wire.createReader(deliver, body);
  function readEvent(name: string, text: string): void {
    if (isComplete || signal.aborted || name === "ping") return;
    // Other data, such as a gateway's "keep-alive", means nothing.
    const isJson = text.trimStart().startsWith("{");
    const data: JsonObject | undefined = isJson ? attempt(() => JSON.parse(text)) : undefined;
    if (name === "error" || (data && isError(data))) fail(refusalOf(text));
    else if (isJson && !data) fail({ kind: "broken", text: "the stream held data that is not JSON" });
    else if (data && data.type !== "ping") isInFormat = reader.read(data) || Boolean(isInFormat);
    else if (text.trim() === "[DONE]") reader.end?.(true);
  }

  try {
    expectMore();
    const response = await wire.send(body, { ...request, signal });
    if (!response.ok) return refusalOf(await response.text(), response);
    const start = response.body
      ? await readEventStream(response.body, { onEvent: readEvent, onBytes: expectMore })
      : "";
    if (!isComplete && !signal.aborted) reader.end?.(false);
    if (isComplete || failure) return failure;
    const isForeign = isInFormat === false || (isInFormat === undefined && /^\s*[<{[]/.test(start));
    return { kind: isForeign ? "foreign" : "ended", text: start };
  } catch (error) {
    if (isDelivering) throw error;
    if (isComplete || failure) return failure;
    return closer.signal.aborted ? { kind: "silent", text: "" } : networkFailure(error);
  } finally {
    timer?.cancel();
    // A connection whose answer was read to the end is back in the pool by now, and stays open.
    closer.abort();
  }
}

export interface StreamListener {
  /** What it throws ends the reading. The name or the data may be empty. */
  onEvent(name: string, data: string): void;
  onBytes?(): void;
}

/** Reads server-sent events, and resolves with how the body began. The SDK's reader drops events without a name. */
export async function readEventStream(body: AsyncIterable<Uint8Array>, listener: StreamListener): Promise<string> {
  const parser = createParser({ onEvent: ({ event = "", data }) => listener.onEvent(event, data.slice(0, -1)) });
  const decoder = new TextDecoder();
  let start = "";
  let last = "";
  let size = 0;
  for await (const bytes of body) {
    listener.onBytes?.();
    size += bytes.length;
    if (size > MAX_STREAM_BYTES) throw new UserError("The reply passed 128 MiB and was dropped. Check the endpoint.");
    const text = decoder.decode(bytes, { stream: true });
    if (start.length < START_CHARACTERS) start += text.slice(0, START_CHARACTERS);
    // The parser would hold back a line that ends in CR until more comes, and drop an event that has no data. So
    // every line ends in LF, and every event in an empty data line. The last character carries over between chunks.
    const lines = (last + text).replace(/\r\n?/g, "\n").replace(/\n(?=\n)/g, "\ndata:\n");
    parser.feed(lines.slice(last.length));
    last = text.at(-1) ?? last;
  }
  return start;
}

function isError({ type, error, object, response }: JsonObject): boolean {
  const hasFailed = type === "response.failed" || objectOf(response).status === "failed";
  return hasFailed || type === "error" || object === "error" || Boolean(error);
}

/** Reads an error's body, or with no `response` the data of an error event. Each vendor nests it in its own way. */
function refusalOf(text: string, response?: Response): Failure {
  const json: unknown = attempt(() => JSON.parse(text));
  // Gemini wraps it in a list.
  const body = objectOf(Array.isArray(json) ? json[0] : json);
  const inner = body.error ?? objectOf(body.response).error;
  const error = isObject(inner) ? inner : body;
  const words = stringOf(inner) || stringOf(error.message) || stringOf(error.detail) || text.trim();
  // OpenRouter keeps the provider's own words apart.
  const quoted = stringOf(objectOf(error.metadata).raw);
  // In a stream, some servers give the status that they would have sent as the code.
  const statusInStream = /^[45]\d\d$/.test(String(error.code)) ? Number(error.code) : undefined;
  const code = statusInStream ? "" : stringOf(error.code);
  return {
    kind: "refused",
    text: [words || "an error with no message", quoted].filter(Boolean).join(": "),
    status: response?.status ?? statusInStream,
    code: stringOf(objectOf(error.details).error_code) || code || stringOf(error.type),
    headers: Object.fromEntries(response?.headers ?? []),
    waitSeconds: Number(WAIT_IN_BODY.exec(text)?.[1]) || undefined,
  };
}

function networkFailure(error: unknown): Failure {
  let cause = error;
  while (cause instanceof Error && cause.cause && !codeOf(cause)) cause = cause.cause;
  if (cause instanceof UserError) throw cause;
  return { kind: "broken", text: messageOf(cause), code: codeOf(cause) };
}
