// The MCP client's HTTP transports, with two things added: a cap on a message's size, and an error when a stream breaks.

import type { FetchLike, Transport } from "@modelcontextprotocol/client";
import { count } from "../../base/text.js";
import { withDeadline } from "../../base/time.js";
import { VERSION } from "../../base/version.js";
import type { Env } from "../../files/places.js";
import { createFetch } from "../../net/http.js";

export const MAX_MESSAGE_BYTES = 32 * 1024 * 1024;
/** The parser's memory for a line is many times that of a short line's text. */
const MAX_EVENT_LINES = 250_000;
/** An empty line, with any of the three line ends. */
const EVENT_END = /\n\n|\r\r|\n\r/;
const GOODBYE_MS = 500;
const CONNECTION_CLOSED = -32000;

interface HttpTarget {
  url: URL;
  headers: Record<string, string>;
  /** The older transport, with one event stream for everything. */
  sse: boolean;
  /** Adds the user's sign-in to each request. */
  authorize?(fetch: FetchLike): FetchLike;
}

export async function httpTransport(
  { url, headers, sse, authorize = (fetch) => fetch }: HttpTarget,
  env: Env,
  onEnd: (cause: unknown) => void,
): Promise<Transport> {
  const sdk = await import("@modelcontextprotocol/client");
  const options = { requestInit: { headers }, fetch: authorize(cappedFetch(env, onEnd)) };
  if (sse) {
    const transport = new sdk.SSEClientTransport(url, options);
    // The event source would reconnect by itself, to a new session that has had no handshake and knows of no open call.
    transport.onerror = (error) => error instanceof sdk.SseError && onEnd(error);
    return transport;
  }

  const transport = new sdk.StreamableHTTPClientTransport(url, options);
  const send = transport.send.bind(transport);
  const close = transport.close.bind(transport);
  // Left alone, a call whose stream breaks waits for its timeout. The client drops an answer that comes second.
  transport.send = (message, sending) =>
    send(message, {
      ...sending,
      onRequestStreamEnd() {
        const error = { code: CONNECTION_CLOSED, message: "the connection closed before the answer came" };
        if (sdk.isJSONRPCRequest(message)) transport.onmessage?.({ jsonrpc: "2.0", id: message.id, error });
      },
    });
  transport.close = async () => {
    await withDeadline(transport.terminateSession(), GOODBYE_MS).catch(() => {});
    await close();
  };
  return transport;
}

/** A fetch without the MCP server's configured headers, which must not reach its authorization server. */
export function plainFetch(env: Env, signal?: AbortSignal): FetchLike {
  const fetch = createFetch(env);
  return (url, init) => {
    const headers = new Headers(init?.headers);
    // Some gateways refuse a request without a user agent.
    if (!headers.has("user-agent")) headers.set("user-agent", `minicoder/${VERSION}`);
    return fetch(url, { ...init, headers, signal: signal ?? init?.signal });
  };
}

function cappedFetch(env: Env, onEnd: (reason: string) => void): FetchLike {
  const fetch = plainFetch(env);
  return async (url, init) => {
    const response = await fetch(url, init);
    // A stream may last for hours, so there the cap is on each event.
    const isStream = response.headers.get("content-type")?.includes("text/event-stream");
    let bytes = 0;
    let lines = 0;
    let text = "";
    const meter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        // An event's end may straddle two chunks.
        if (isStream) text = text.slice(-1) + Buffer.from(chunk).toString("latin1");
        if (EVENT_END.test(text)) bytes = lines = 0;
        bytes += chunk.length;
        lines += text.match(/\r\n?|\n/g)?.length ?? 0;
        if (bytes <= MAX_MESSAGE_BYTES && lines <= MAX_EVENT_LINES) return controller.enqueue(chunk);
        onEnd(`it sent a message of over ${lines > MAX_EVENT_LINES ? count(MAX_EVENT_LINES, "line") : "32 MiB"}`);
        controller.terminate();
      },
    });
    return new Response(response.body?.pipeThrough(meter), response);
  };
}
