import type { CallToolResult, Client, Transport } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { ToolContext } from "../../agent/context.js";
import type { Services } from "../../agent/services.js";
import type { JsonObject } from "../../model/types.js";
import { messageOf, ToolError } from "../../workspace/errors.js";
import { oneLine } from "../../workspace/text.js";
import { VERSION } from "../../workspace/version.js";
import type { McpServer } from "./config.js";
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
  /** As the server sent them. */
  tools: unknown[] = [];
  readonly ready: Promise<void>;
  private client?: Client;
  private transport?: Promise<Transport>;

  constructor(
    readonly server: McpServer,
    private readonly services: Services,
  ) {
    this.ready = this.connect().catch((error: unknown) => this.fail(messageOf(error)));
  }

  private async connect(): Promise<void> {
    const { server, services } = this;
    if (server.name.length > MAX_NAME_LENGTH) throw new Error(`its name is over ${MAX_NAME_LENGTH} characters`);
    this.transport =
      "transport" in server
        ? Promise.resolve(server.transport)
        : openTransport(server, services, (reason) => this.fail(reason));
    const transport = await this.transport;
    const { Client } = await import("@modelcontextprotocol/client");
    if (this.status === "failed") return;

    const client = new Client({ name: "minicoder", version: VERSION }, { logger: {} });
    this.client = client;
    // A failed handshake closes the client too, and its error says more.
    client.onclose = () => this.status === "connected" && this.fail("the connection closed");
    client.setNotificationHandler("notifications/tools/list_changed", () => this.listTools(client));
    await client.connect(transport, { timeout: START_TIMEOUT_MS });
    if (client.getServerCapabilities()?.tools) await this.listTools(client);
    this.instructions = client.getInstructions();
    if (this.status === "pending") this.status = "connected";
  }

  private async listTools(client: Client): Promise<void> {
    let tools: unknown[] = [];
    let cursor: string | null | undefined;
    for (let page = 0; page === 0 || (cursor && page < MAX_PAGES); page++) {
      const request = { method: "tools/list", params: cursor ? { cursor } : {} };
      const result = await client.request(request, toolPage, { timeout: START_TIMEOUT_MS });
      tools = tools.concat(result.tools);
      cursor = result.nextCursor;
    }
    this.tools = tools;
  }

  async call(name: string, input: JsonObject, context: ToolContext): Promise<CallToolResult> {
    try {
      if (!this.client || this.status !== "connected") throw new Error("it is not connected");
      return await this.client.callTool(
        { name, arguments: input },
        {
          signal: context.signal,
          timeout: Number(this.services.env.MCP_TOOL_TIMEOUT) || CALL_TIMEOUT_MS,
          onprogress: ({ message }) => message && context.progress(`${message}\n`),
        },
      );
    } catch (error) {
      context.signal.throwIfAborted();
      const cause = this.problem ? `${this.problem}. The user can restart it with /mcp reload` : messageOf(error);
      throw new ToolError(`The call to the MCP server ${this.server.name} failed: ${cause}.`);
    }
  }

  private fail(reason: string): void {
    if (this.status === "failed") return;
    this.problem = oneLine(reason, 500).replace(/\.$/, "");
    const sandbox = "sandboxed" in this.server && this.server.sandboxed && this.server.config.command;
    const remark = sandbox ? " A project's servers run in the sandbox." : "";
    this.services.warn(`MCP server ${this.server.name} failed: ${this.problem}.${remark} /mcp reload tries again.`);
    void this.close();
  }

  /** It never rejects. */
  async close(): Promise<void> {
    this.status = "failed";
    try {
      const transport = await this.transport;
      await transport?.close();
      // Ends the client's waits, also when the transport does not report that it closed.
      transport?.onclose?.();
    } catch {
      // It never opened, or is gone already.
    }
  }
}
