// One configured server, through all its connections: a lost one is replaced when it is next needed.
import type { Client } from "@modelcontextprotocol/client";
import type { Workspace } from "../../agent/workspace.js";
import { ToolError } from "../../base/errors.js";
import { unlessAborted } from "../../base/time.js";
import type { McpServer } from "../../config/mcp.js";
import { Connection, NotDelivered } from "./connection.js";

const CALL_TIMEOUT_MS = 600_000;

export class Server {
  readonly name: string;
  connection: Connection;
  #closed = false;
  readonly #workspace: Workspace;

  constructor(
    readonly entry: McpServer,
    workspace: Workspace,
  ) {
    this.#workspace = workspace;
    this.name = entry.name;
    this.connection = new Connection(entry, workspace);
  }

  /** A request is sent again only if the server cannot have acted on it. */
  async request<T>(
    signal: AbortSignal,
    send: (client: Client, options: { signal: AbortSignal; timeout: number }) => Promise<T>,
  ): Promise<T> {
    const timeout = Number(this.#workspace.env.MCP_TOOL_TIMEOUT) || CALL_TIMEOUT_MS;
    for (let tries = 1; ; tries++) {
      const connection = this.#liveConnection();
      await unlessAborted(connection.ready, signal);
      try {
        return await connection.use((client) => send(client, { signal, timeout }));
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof NotDelivered && tries === 1) continue;
        throw new ToolError(`The call to the MCP server ${this.name} failed: ${connection.explain(error, timeout)}.`);
      }
    }
  }

  /** A host program's own server has one transport, which cannot be opened again. */
  #liveConnection(): Connection {
    const { connection, entry } = this;
    if (connection.isOver && "config" in entry && !this.#closed)
      this.connection = new Connection(entry, this.#workspace, connection);
    return this.connection;
  }

  async restart(): Promise<void> {
    await this.connection.close();
    this.connection = new Connection(this.entry, this.#workspace);
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.connection.close();
  }
}
