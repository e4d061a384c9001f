import type { Client, Transport } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { Workspace } from "../../agent/workspace.js";
import { codeOf, messageOf } from "../../base/errors.js";
import { oneLine, withCommas } from "../../base/text.js";
import { withDeadline } from "../../base/time.js";
import { VERSION } from "../../base/version.js";
import type { McpServer } from "../../config/mcp.js";
import type { Account } from "./account.js";
import { type ListedTool, usableTools } from "./tools.js";
import { openTransport } from "./transport.js";

const START_TIMEOUT_MS = 60_000;
const MAX_PAGES = 10_000;
const MAX_LIST_ENTRIES = 5000;
/** Longer, and `mcp__name__` would leave no room in a tool's name. */
const MAX_NAME_LENGTH = 50;

// Laxer than the client's own listTools, for which one odd tool fails the whole list.
const listPage = z.object({
  tools: z.array(z.unknown()).default([]),
  prompts: z.array(z.unknown()).default([]),
  nextCursor: z.string().nullish(),
});

const listedPrompt = z.object({
  name: z.string().min(1),
  description: z.string().nullish(),
  arguments: z.array(z.object({ name: z.string(), required: z.boolean().nullish() })).nullish(),
});
export type ListedPrompt = z.infer<typeof listedPrompt>;

/** The server is gone or has forgotten the session, so it did not act on the request. Only a new handshake helps. */
export class NotDelivered extends Error {}

/** One session with a server. It starts at once, and nothing that it does rejects `ready`. */
export class Connection {
  status: "pending" | "connected" | "failed" | "needs-auth" = "pending";
  problem = "";
  instructions?: string;
  tools: ListedTool[];
  prompts: ListedPrompt[];
  /** Set for a remote server whose entry brings no token of its own. */
  account?: Account;
  readonly ready: Promise<void>;
  #client?: Client;
  #transport?: Promise<Transport>;
  #closing?: Promise<void>;
  #requestsUnderWay = 0;
  readonly #isReconnect: boolean;
  readonly #failed = new AbortController();
  readonly #workspace: Workspace;

  constructor(
    readonly server: McpServer,
    workspace: Workspace,
    previous?: Connection,
  ) {
    this.#workspace = workspace;
    this.#isReconnect = previous !== undefined;
    this.tools = previous?.tools ?? [];
    this.prompts = previous?.prompts ?? [];
    this.instructions = previous?.instructions;
    const failed = new Promise<void>((done) => this.#failed.signal.addEventListener("abort", () => done()));
    this.ready = withDeadline(Promise.race([this.#start(), failed]), START_TIMEOUT_MS, tooLate(START_TIMEOUT_MS)).catch(
      (error: unknown) => this.#fail(error),
    );
  }

  get isOver(): boolean {
    return this.status === "failed" || this.status === "needs-auth";
  }

  async #start(): Promise<void> {
    if (this.server.name.length > MAX_NAME_LENGTH) throw new Error(`its name is over ${MAX_NAME_LENGTH} characters`);
    // Some older servers exit on the probe for the newer protocol, so only one that refuses the older is probed.
    const client = await this.#connect("legacy").catch((error: unknown) => {
      if (!refusesHandshake(error)) throw error;
      return this.#connect("auto");
    });
    client.setNotificationHandler("notifications/tools/list_changed", () => this.#listTools(client));
    client.setNotificationHandler("notifications/prompts/list_changed", () => this.#listPrompts(client));
    const offers = client.getServerCapabilities();
    await Promise.all([offers?.tools && this.#listTools(client), offers?.prompts && this.#listPrompts(client)]);
    this.#failed.signal.throwIfAborted();
    client.onclose = () => this.#fail("the connection closed");
    this.#client = client;
    this.instructions = client.getInstructions();
    this.status = "connected";
  }

  async #connect(mode: "legacy" | "auto"): Promise<Client> {
    const { server } = this;
    this.#failed.signal.throwIfAborted();
    const onEnd = (cause: unknown): void => void (this.#transport === opening && this.#fail(cause));
    const onAccount = (account: Account): void => {
      this.account = account;
    };
    const opening =
      "transport" in server
        ? Promise.resolve(server.transport)
        : openTransport(server, this.#workspace, onEnd, onAccount);
    this.#transport = opening;
    const transport = await opening;
    const { Client } = await import("@modelcontextprotocol/client");
    this.#failed.signal.throwIfAborted();
    const client = new Client({ name: "minicoder", version: VERSION }, { logger: {}, versionNegotiation: { mode } });
    await client.connect(transport, { signal: this.#failed.signal });
    return client;
  }

  async #list(client: Client, kind: "tools" | "prompts"): Promise<unknown[]> {
    let entries: unknown[] = [];
    const followed = new Set<string>();
    let params = {};
    for (let pages = 1; ; pages++) {
      const page = await client.request({ method: `${kind}/list`, params }, listPage);
      entries = entries.concat(page[kind]);
      if (entries.length > MAX_LIST_ENTRIES) throw new Error(`it lists over ${withCommas(MAX_LIST_ENTRIES)} ${kind}`);
      const cursor = page.nextCursor;
      if (!cursor) return entries;
      if (followed.has(cursor) || pages === MAX_PAGES) {
        this.#warnOnce(`its list of ${kind} does not end, so only the first ${pages} pages are used`);
        return entries;
      }
      followed.add(cursor);
      params = { cursor };
    }
  }

  async #listTools(client: Client): Promise<void> {
    this.tools = usableTools(await this.#list(client, "tools"), (why) => this.#warnOnce(why));
  }

  /** Prompts that cannot be listed do not cost the server its tools. */
  async #listPrompts(client: Client): Promise<void> {
    try {
      this.prompts = z.array(listedPrompt).parse(await this.#list(client, "prompts"));
    } catch (error) {
      if (!this.isOver && !this.#needsSignIn(error))
        this.#warnOnce(`its prompts are left out (${this.#causeOf(error)})`);
    }
  }

  /** Warns only about a server's first lists, since each later list would repeat the warning. */
  #warnOnce(text: string): void {
    if (this.status === "pending" && !this.#isReconnect)
      this.#workspace.warn(`MCP server ${this.server.name}: ${text}.`);
  }

  async use<T>(send: (client: Client) => Promise<T>): Promise<T> {
    if (!this.#client || this.isOver) throw new Error("it is not connected");
    this.#requestsUnderWay++;
    try {
      return await send(this.#client);
    } catch (error) {
      // The protocol asks for 404, but many servers answer 400 to a session that they do not know.
      const isForgotten = statusOf(error) === 404 || (statusOf(error) === 400 && this.#client.transport?.sessionId);
      if (!isForgotten && codeOf(error) !== "ECONNREFUSED") throw error;
      this.status = "failed";
      this.problem = this.#causeOf(error);
      throw new NotDelivered(this.problem);
    } finally {
      // The other requests are left to get their own refusals, which make it safe to send them again.
      this.#requestsUnderWay--;
      if (this.isOver && this.#requestsUnderWay === 0) void this.close();
    }
  }

  /** Why a request failed, for the model. */
  explain(error: unknown, timeoutMs: number): string {
    if (this.status === "needs-auth" || this.#needsSignIn(error))
      return `it needs a sign-in, or one that grants more. The user can run /mcp login ${this.server.name}`;
    if (!this.problem) return this.#causeOf(error, timeoutMs);
    return "config" in this.server ? `${this.problem}. The next call connects again` : this.problem;
  }

  #needsSignIn(error: unknown): boolean {
    return isRefusal(error) && this.account?.challenge !== undefined;
  }

  #causeOf(error: unknown, timeoutMs = START_TIMEOUT_MS): string {
    const status = statusOf(error);
    if (isRefusal(error) && !this.account) return `HTTP ${status}; check the token in "headers"`;
    if (codeOf(error) === "REQUEST_TIMEOUT") return tooLate(timeoutMs);
    const message = this.#workspace.secrets.hide(messageOf(error)) || (codeOf(error) ?? "no reason given");
    return status ? `HTTP ${status} (${oneLine(message, 200)})` : oneLine(message, 500).replace(/\.$/, "");
  }

  #fail(cause: unknown): void {
    if (this.isOver) return;
    const { server } = this;
    if (this.#needsSignIn(cause)) {
      this.status = "needs-auth";
      this.#workspace.warn(
        `MCP server ${server.name} needs a sign-in. Run /mcp login ${server.name} at minicoder's prompt.`,
      );
    } else {
      this.problem = this.#causeOf(cause);
      const confined = "config" in server && server.sandboxed && this.problem.startsWith("it exited");
      const remark = confined ? " A project's servers run in the sandbox; one in your own settings does not." : "";
      this.#workspace.warn(`MCP server ${server.name} failed: ${this.problem}.${remark} ${this.#nextStep()}`);
    }
    void this.close();
  }

  #nextStep(): string {
    if ("config" in this.server && this.server.config.fault) return "Fix it and start again.";
    const hasWorked = this.#client || this.#isReconnect;
    return hasWorked && "config" in this.server ? "The next call connects again." : "/mcp reload tries again.";
  }

  /** Closes the transport. It never rejects. */
  async close(): Promise<void> {
    if (this.#failed.signal.aborted) return this.#closing;
    if (!this.isOver) this.status = "failed";
    this.#failed.abort();
    // The transport may never have opened, or be gone already.
    this.#closing = this.#transport?.then((transport) => transport.close()).catch(() => {});
    await this.#closing;
  }
}

function tooLate(timeoutMs: number): string {
  return `it did not answer within ${timeoutMs / 1000} s`;
}

/** The older transport puts the HTTP status in `code`, and the error for a missing scope has none. */
function statusOf(error: unknown): number | undefined {
  if ("requiredScope" in Object(error)) return 403;
  const { status, code } = Object(error);
  return [status, code].find((value) => typeof value === "number" && value >= 300 && value < 600);
}

/** JSON-RPC's code for an unknown method is -32601. With an HTTP error, it is in the body that the message quotes. */
function refusesHandshake(error: unknown): boolean {
  return /-32601|unsupported protocol version/i.test(`${Object(error).code} ${messageOf(error)}`);
}

function isRefusal(error: unknown): boolean {
  return statusOf(error) === 401 || statusOf(error) === 403;
}
