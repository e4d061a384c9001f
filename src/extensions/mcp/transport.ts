// From a server's entry in a config file to a transport that reaches it.

import { resolve } from "node:path";
import type { FetchLike, StreamableHTTPClientTransportOptions, Transport } from "@modelcontextprotocol/client";
import type { Workspace } from "../../agent/workspace.js";
import { count, oneLine } from "../../base/text.js";
import { withDeadline } from "../../base/time.js";
import type { ConfiguredServer, McpServer } from "../../config/mcp.js";
import { createFetch } from "../../net/http.js";
import type { Child } from "../../shell/types.js";
import { Account } from "./account.js";

const MAX_MESSAGE_BYTES = 32 * 1024 * 1024;
/** The parser's memory for a line is many times that of a short line's text. */
const MAX_EVENT_LINES = 250_000;
const KEPT_STDERR_CHARACTERS = 400;
const GOODBYE_MS = 500;
const CONNECTION_CLOSED = -32000;
/** An empty line, with any of the three line ends. */
const EVENT_END = /\n\n|\r\r|\n\r/;
const VARIABLE = /\$\{(\w+)(?::-([^}]*))?\}/g;
const HTTP_TYPES = ["http", "streamable-http", "streamableHttp", "sse"];

export interface Link {
  transport: Transport;
  /** Set for a remote server whose entry brings no token of its own. */
  account?: Account;
}

/** It is told why the server has failed, and should close the transport. */
type OnEnd = (cause: unknown) => void;

export async function openLink(entry: McpServer, workspace: Workspace, onEnd: OnEnd): Promise<Link> {
  if ("transport" in entry) return entry;
  const { name, config, sandboxed, pluginRoot } = entry;
  if (config.fault) throw new Error(`its entry under "mcpServers" cannot be read (${config.fault})`);
  const { command, type = command ? "stdio" : "http" } = config;
  const folders = {
    CLAUDE_PROJECT_DIR: workspace.places.projectRoot,
    ...(pluginRoot && { CLAUDE_PLUGIN_ROOT: pluginRoot }),
  };
  const expand = variableExpander(entry, folders, workspace);
  const expandAll = (values: object = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(values).map(([key, value]) => [key, expand(value)]));

  // The settings were checked against the entry as it is written, where a variable may hide what is denied.
  const target = {
    command: type === "stdio" && command ? expand(command) : undefined,
    args: type === "stdio" ? (config.args ?? []).map(expand) : [],
    url: HTTP_TYPES.includes(type) && config.url ? expand(config.url) : undefined,
  };
  if (workspace.policy.deniesServer(name, target)) throw new Error("deniedMcpServers names it");

  if (target.command !== undefined) {
    const env = { ...folders, ...expandAll(config.env) };
    const cwd = resolve(workspace.places.cwd, expand(config.cwd ?? "."));
    const child = await workspace.shell.spawn([target.command, ...target.args], { sandboxed, env, cwd });
    return { transport: await stdioTransport(child, onEnd) };
  }
  if (target.url === undefined) {
    throw new Error('its entry needs a "command", or a "url" of type http or sse');
  }
  if (!/^https?:/i.test(target.url) || !URL.canParse(target.url))
    throw new Error(`${config.url} is not an HTTP address`);

  const url = new URL(target.url);
  const headers = expandAll(config.headers);
  const hasOwnToken = Object.keys(headers).some((key) => key.toLowerCase() === "authorization");
  const { clientId, clientSecret, ...oauth } = hasOwnToken ? {} : (config.oauth ?? {});
  const client = {
    clientId: clientId && expand(clientId),
    clientSecret: clientSecret && expand(clientSecret),
  };
  const account = hasOwnToken ? undefined : new Account(name, url, { ...oauth, ...client }, workspace);
  const fetch = withMessageCap(createFetch(workspace.env), onEnd);
  const options = { requestInit: { headers }, fetch: account?.authorized(fetch) ?? fetch };
  if (type !== "sse") return { account, transport: await httpTransport(url, options) };

  const { SSEClientTransport, SseError } = await import("@modelcontextprotocol/client");
  const transport = new SSEClientTransport(url, options);
  // The event source would reconnect by itself, to a new session that has had no handshake and knows of no open call.
  transport.onerror = (error) => {
    if (!(error instanceof SseError)) return;
    onEnd(error);
    void transport.close();
  };
  return { account, transport };
}

function variableExpander(entry: ConfiguredServer, folders: object, workspace: Workspace): (text: unknown) => string {
  const variables = new Map(Object.entries({ ...workspace.env, ...folders }));
  return (text) =>
    String(text).replace(VARIABLE, (_, name: string, fallback?: string) => {
      const value = fallback === undefined ? variables.get(name) : variables.get(name) || fallback;
      if (value === undefined) throw new Error(`the variable ${name} is not set`);
      const isKey = workspace.secrets.isSecretVariable(name);
      if (entry.sandboxed && isKey) throw new Error(`a project's server may not have the key in ${name}`);
      return value;
    });
}

/** The client's own stdio transport starts the process itself, outside the sandbox, so this one takes a running child. */
async function stdioTransport(child: Child, onEnd: OnEnd): Promise<Transport> {
  let stderr = "";
  child.stdin.on("error", () => {});
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-KEPT_STDERR_CHARACTERS);
  });
  const { ReadBuffer } = await import("@modelcontextprotocol/client");
  const buffer = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });

  function receive(chunk: Buffer): void {
    try {
      buffer.append(chunk);
    } catch {
      onEnd("it sent a message of over 32 MiB");
    }
    for (;;) {
      try {
        const message = buffer.readMessage();
        if (!message) return;
        transport.onmessage?.(message);
      } catch {
        // A log line in JSON. The buffer skips other banners by itself.
      }
    }
  }

  const transport: Transport = {
    async start() {
      child.stdout.on("data", receive);
      void child.ended.then(({ exitCode }) => onEnd(describeExit(exitCode, stderr)));
    },
    async send(message) {
      child.stdin.write(`${JSON.stringify(message)}\n`);
    },
    async close() {
      transport.onclose?.();
      child.stdin.end();
      await withDeadline(child.ended, GOODBYE_MS).catch(() => {});
      await child.stop();
    },
  };
  return transport;
}

function describeExit(exitCode: number | undefined, stderr: string): string {
  const lastWords = oneLine(stderr, KEPT_STDERR_CHARACTERS);
  const missing = exitCode === 127 && /exec: (.*): not found$/.exec(lastWords)?.[1];
  if (missing) return `the program ${missing} was not found. Install it, or give its whole path`;
  const ending = exitCode === undefined ? "it was ended" : `it exited with code ${exitCode}`;
  return lastWords ? `${ending}: ${lastWords}` : ending;
}

async function httpTransport(url: URL, options: StreamableHTTPClientTransportOptions): Promise<Transport> {
  const { StreamableHTTPClientTransport, isJSONRPCRequest } = await import("@modelcontextprotocol/client");
  const transport = new StreamableHTTPClientTransport(url, options);
  const send = transport.send.bind(transport);
  const close = transport.close.bind(transport);
  // Left alone, a call whose stream breaks waits for its timeout. The client drops an answer that comes second.
  transport.send = (message, sending) =>
    send(message, {
      ...sending,
      onRequestStreamEnd() {
        const error = { code: CONNECTION_CLOSED, message: "the connection closed before the answer came" };
        if (isJSONRPCRequest(message)) transport.onmessage?.({ jsonrpc: "2.0", id: message.id, error });
      },
    });
  transport.close = async () => {
    await withDeadline(transport.terminateSession(), GOODBYE_MS).catch(() => {});
    await close();
  };
  return transport;
}

function withMessageCap(fetch: FetchLike, onEnd: OnEnd): FetchLike {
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
        const limit = lines > MAX_EVENT_LINES ? count(MAX_EVENT_LINES, "line") : "32 MiB";
        onEnd(`it sent a message of over ${limit}`);
        controller.terminate();
      },
    });
    return new Response(response.body?.pipeThrough(meter), response);
  };
}
