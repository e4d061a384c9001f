import type { CallToolResult, Client, Transport } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { ToolContext } from "../../agent/context.js";
import type { Workspace } from "../../agent/workspace.js";
import { codeOf, messageOf, ToolError } from "../../base/errors.js";
import { oneLine } from "../../base/text.js";
import { withDeadline } from "../../base/time.js";
import { VERSION } from "../../base/version.js";
import type { McpServer } from "../../config/mcp.js";
import type { JsonObject } from "../../model/types.js";
import { type ListedTool, usableTools } from "./tools.js";
import { openTransport } from "./transport.js";

const START_TIMEOUT_MS = 60_000;
const CALL_TIMEOUT_MS = 600_000;
const MAX_PAGES = 64;
/** Longer, and `mcp__name__` would leave no room in a tool's name. */
const MAX_NAME_LENGTH = 50;

// Laxer than the client's own listTools, for which one odd tool fails the whole list.
const toolPage = z.object({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

/** One server. It starts at once, and nothing that it does rejects `ready`. */
export class Connection {
  status: "pending" | "connected" | "failed" = "pending";
  problem = "";
  instructions?: string;
  tools: ListedTool[] = [];
  readonly ready: Promise<void>;
  #client?: Client;
  #transport?: Promise<Transport>;
  readonly #failed = new AbortController();

  constructor(
    readonly server: McpServer,
    private readonly workspace: Workspace,
  ) {
    const failed = new Promise<void>((done) => this.#failed.signal.addEventListener("abort", () => done()));
    this.ready = withDeadline(Promise.race([this.#start(), failed]), START_TIMEOUT_MS, tooLate(START_TIMEOUT_MS)).catch(
      (error: unknown) => this.#fail(causeOf(error)),
    );
  }

  async #start(): Promise<void> {
    if (this.server.name.length > MAX_NAME_LENGTH) throw new Error(`its name is over ${MAX_NAME_LENGTH} characters`);
    // Some older servers exit on the probe for the newer protocol, so only one that refuses the older is probed.
    const client = await this.#connect("legacy").catch((error: unknown) => {
      if (!/unsupported protocol version/i.test(messageOf(error))) throw error;
      return this.#connect("auto");
    });
    client.setNotificationHandler("notifications/tools/list_changed", () => this.#listTools(client));
    if (client.getServerCapabilities()?.tools) await this.#listTools(client);
    this.#failed.signal.throwIfAborted();
    client.onclose = () => this.#fail("the connection closed");
    this.#client = client;
    this.instructions = client.getInstructions();
    this.status = "connected";
  }

  async #connect(mode: "legacy" | "auto"): Promise<Client> {
    const { server, workspace } = this;
    this.#failed.signal.throwIfAborted();
    const onEnd = (reason: string): void => void (this.#transport === opening && this.#fail(reason));
    const opening = "transport" in server ? Promise.resolve(server.transport) : openTransport(server, workspace, onEnd);
    this.#transport = opening;
    const transport = await opening;
    const { Client } = await import("@modelcontextprotocol/client");
    this.#failed.signal.throwIfAborted();
    const client = new Client({ name: "minicoder", version: VERSION }, { logger: {}, versionNegotiation: { mode } });
    await client.connect(transport, { signal: this.#failed.signal });
    return client;
  }

  async #listTools(client: Client): Promise<void> {
    let listed: unknown[] = [];
    let cursor: string | null | undefined;
    for (let page = 0; page === 0 || (cursor && page < MAX_PAGES); page++) {
      const result = await client.request({ method: "tools/list", params: cursor ? { cursor } : {} }, toolPage);
      listed = listed.concat(result.tools);
      cursor = result.nextCursor;
    }
    const isFirstList = this.status === "pending";
    this.tools = usableTools(listed, (why) => {
      if (isFirstList) this.workspace.warn(`MCP server ${this.server.name}: ${why}.`);
    });
  }

  async call(name: string, input: JsonObject, { signal, progress }: ToolContext): Promise<CallToolResult> {
    const timeout = Number(this.workspace.env.MCP_TOOL_TIMEOUT) || CALL_TIMEOUT_MS;
    try {
      if (!this.#client || this.status !== "connected") throw new Error("it is not connected");
      return await this.#client.callTool(
        { name, arguments: input },
        { signal, timeout, onprogress: ({ message }) => message && progress(`${message}\n`) },
      );
    } catch (error) {
      signal.throwIfAborted();
      // The server is gone, or has forgotten the session. Only a new handshake helps.
      if (codeOf(error) === "ECONNREFUSED" || statusOf(error) === 404) this.#fail(causeOf(error));
      const cause = this.problem
        ? `${this.problem}. The user can restart it with /mcp reload`
        : causeOf(error, timeout);
      throw new ToolError(`The call to the MCP server ${this.server.name} failed: ${cause}.`);
    }
  }

  #fail(reason: string): void {
    if (this.status === "failed") return;
    this.problem = oneLine(reason, 500).replace(/\.$/, "");
    const confined = "config" in this.server && this.server.sandboxed && reason.startsWith("it exited");
    const remark = confined ? " A project's servers run in the sandbox; one in your own settings does not." : "";
    const step =
      "config" in this.server && this.server.config.fault ? "Fix it and start again." : "/mcp reload tries again.";
    this.workspace.warn(`MCP server ${this.server.name} failed: ${this.problem}.${remark} ${step}`);
    void this.close();
  }

  /** It never rejects. */
  async close(): Promise<void> {
    this.status = "failed";
    this.#failed.abort();
    try {
      const transport = await this.#transport;
      await transport?.close();
    } catch {
      // It never opened, or is gone already.
    }
  }
}

function tooLate(timeoutMs: number): string {
  return `it did not answer within ${timeoutMs / 1000} s`;
}

function statusOf(error: unknown): unknown {
  return error instanceof Error && "status" in error ? error.status : undefined;
}

function causeOf(error: unknown, timeoutMs = START_TIMEOUT_MS): string {
  const status = statusOf(error);
  if (status === 401 || status === 403) return `HTTP ${status}; put a token in "headers", as there is no OAuth sign-in`;
  if (codeOf(error) === "REQUEST_TIMEOUT") return tooLate(timeoutMs);
  const message = messageOf(error) || (codeOf(error) ?? "no reason given");
  return status ? `HTTP ${status} (${oneLine(message, 200)})` : oneLine(message, 500);
}
