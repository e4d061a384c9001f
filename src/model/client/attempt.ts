// One attempt at a request, in any format: sends it, and reads the stream or the refusal.
import { createParser } from "eventsource-parser";
import { attempt, codeOf, isBug, messageOf, UserError } from "../../base/errors.js";
import { type JsonObject, objectOf } from "../../base/json.js";
import { startTimer, type Timer } from "../../base/time.js";
import { FailedAttempt, type Failure, readRefusal } from "../failures.js";
import type { Connection, Wire } from "../wire/wire.js";

/** Reading a stream to its end keeps the connection for the next request, but is not worth a long wait. */
const END_OF_STREAM_MS = 100;
const MAX_STREAM_BYTES = 128 * 1024 * 1024;
const START_CHARACTERS = 500;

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
  /** Unknown until the first event with data. */
  let isInFormat: boolean | undefined;

  function closeAfter(ms: number): void {
    timer?.cancel();
    timer = startTimer(ms, () => closer.abort());
  }
  function expectMore(): void {
    if (!isComplete) closeAfter(request.idleTimeoutMs);
  }
  function deliver(event: JsonObject): void {
    onEvent(event);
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
    if (name === "error" || (data && isError(data))) {
      throw new FailedAttempt(readRefusal(text));
    }
    if (isJson && !data) {
      throw new FailedAttempt({ kind: "broken", text: "the stream held data that is not JSON" });
    }
    if (data && data.type !== "ping") isInFormat = reader.read(data) || Boolean(isInFormat);
    else if (text.trim() === "[DONE]") reader.end?.(true);
  }

  try {
    expectMore();
    const stream = await wire.send(body, { ...request, signal });
    const start = await readEventStream(stream, { onEvent: readEvent, onBytes: expectMore });
    if (!isComplete && !signal.aborted) reader.end?.(false);
    if (isComplete) return undefined;
    const isForeign = isInFormat === false || (isInFormat === undefined && /^\s*[<{[]/.test(start));
    return { kind: isForeign ? "foreign" : "ended", text: start };
  } catch (error) {
    if (isComplete) return undefined;
    if (error instanceof FailedAttempt) return error.failure;
    return closer.signal.aborted ? { kind: "silent", text: "" } : networkFailure(error);
  } finally {
    timer?.cancel();
    // A connection whose answer was read to the end is back in the pool by now, and stays open.
    closer.abort();
  }
}

interface StreamListener {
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
    if (size > MAX_STREAM_BYTES) {
      throw new UserError("The reply passed 128 MiB and was dropped. Check the endpoint.");
    }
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

function networkFailure(error: unknown): Failure {
  let cause = error;
  while (cause instanceof Error && cause.cause && !codeOf(cause)) cause = cause.cause;
  if (cause instanceof UserError || isBug(cause)) throw cause;
  return { kind: "broken", text: messageOf(cause), code: codeOf(cause) };
}
