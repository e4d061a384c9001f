// One configured server: its connection, which is made again when it is lost, and what it lists.
import type { Client, RequestOptions } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { Workspace } from "../../agent/workspace.js";
import { codeOf, messageOf, ToolError } from "../../base/errors.js";
import { oncePerText, oneLine, withCommas } from "../../base/text.js";
import { unlessAborted, withDeadline } from "../../base/time.js";
import { VERSION } from "../../base/version.js";
import type { McpServer } from "../../config/mcp.js";
import type { Account } from "./account.js";
import { type ListedTool, usableTools } from "./tools.js";
import { type Link, openLink } from "./transport.js";

const START_TIMEOUT_MS = 60_000;
const CALL_TIMEOUT_MS = 600_000;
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

export class Server {
  readonly name: string;
  status: "pending" | "connected" | "failed" | "needs-auth" = "pending";
  problem = "";
  instructions?: string;
  tools: ListedTool[] = [];
  prompts: ListedPrompt[] = [];
  account?: Account;
  /** Resolves when the latest start has succeeded or failed. */
  ready: Promise<void>;
  #client?: Client;
  /** The links that are open, the current one last. */
  #links: Promise<Link>[] = [];
  #openRequests = 0;
  #starting = new AbortController();
  /** The server has worked, and a call may connect it again. A host program's own transport opens only once. */
  #reconnects = false;
  readonly #workspace: Workspace;
  readonly #warn: (text: string) => void;

  constructor(
    readonly entry: McpServer,
    workspace: Workspace,
  ) {
    this.name = entry.name;
    this.#workspace = workspace;
    this.#warn = oncePerText((text) => workspace.warn(`MCP server ${entry.name}: ${text}.`));
    this.ready = this.#start();
  }

  get isOver(): boolean {
    return this.status === "failed" || this.status === "needs-auth";
  }

  /** A request is sent again only if the server cannot have acted on it. */
  async request<T>(signal: AbortSignal, send: (client: Client, options: RequestOptions) => Promise<T>): Promise<T> {
    const timeout = Number(this.#workspace.env.MCP_TOOL_TIMEOUT) || CALL_TIMEOUT_MS;
    for (let tries = 1; ; tries++) {
      if (this.isOver && this.#reconnects) this.ready = this.#start();
      await unlessAborted(this.ready, signal);
      const client = this.#client;
      this.#openRequests++;
      try {
        if (!client) throw new Error("it is not connected");
        return await send(client, { signal, timeout });
      } catch (error) {
        signal.throwIfAborted();
        const isLost = isUndelivered(error, client);
        // The link stays open, so that other requests get their own refusals, which make it safe to send them again.
        if (isLost && client === this.#client) this.#end("failed", this.#causeOf(error));
        if (isLost && tries === 1) continue;
        throw new ToolError(`The call to the MCP server ${this.name} failed: ${this.#explain(error, timeout)}.`);
      } finally {
        this.#openRequests--;
        if (this.#openRequests === 0) void this.#closeLinks(this.#links.length - 1);
      }
    }
  }

  async restart(): Promise<void> {
    await this.close();
    this.tools = [];
    this.prompts = [];
    this.instructions = undefined;
    this.ready = this.#start();
  }

  async close(): Promise<void> {
    this.#reconnects = false;
    this.#end("failed");
    await Promise.all([this.#closeLinks(), this.ready]);
  }

  #start(): Promise<void> {
    this.status = "pending";
    this.problem = "";
    this.#starting = new AbortController();
    const { signal } = this.#starting;
    const started = withDeadline(unlessAborted(this.#connect(signal), signal), START_TIMEOUT_MS, tooLate());
    return started.catch((error: unknown) => {
      if (!signal.aborted) this.#fail(error);
    });
  }

  async #connect(signal: AbortSignal): Promise<void> {
    if (this.name.length > MAX_NAME_LENGTH) {
      throw new Error(`its name is over ${MAX_NAME_LENGTH} characters`);
    }
    // Some older servers exit on the probe for the newer protocol, so only one that refuses the older is probed.
    const client = await this.#shakeHands("legacy", signal).catch((error: unknown) => {
      if (signal.aborted || !refusesHandshake(error)) throw error;
      return this.#shakeHands("auto", signal);
    });
    client.setNotificationHandler("notifications/tools/list_changed", () => this.#listTools(client));
    client.setNotificationHandler("notifications/prompts/list_changed", () => this.#listPrompts(client));
    const offers = client.getServerCapabilities();
    await Promise.all([offers?.tools && this.#listTools(client), offers?.prompts && this.#listPrompts(client)]);
    signal.throwIfAborted();
    client.onclose = () => {
      if (client === this.#client) this.#fail("the connection closed");
    };
    this.#client = client;
    this.#reconnects = "config" in this.entry;
    this.instructions = client.getInstructions();
    this.status = "connected";
  }

  async #shakeHands(mode: "legacy" | "auto", signal: AbortSignal): Promise<Client> {
    const link = openLink(this.entry, this.#workspace, (cause) => {
      if (link === this.#links.at(-1)) this.#fail(cause);
    });
    this.#links.push(link);
    const { transport, account } = await link;
    const { Client } = await import("@modelcontextprotocol/client");
    signal.throwIfAborted();
    this.account = account;
    const client = new Client({ name: "minicoder", version: VERSION }, { logger: {}, versionNegotiation: { mode } });
    await client.connect(transport, { signal });
    return client;
  }

  async #list(client: Client, kind: "tools" | "prompts"): Promise<unknown[]> {
    let entries: unknown[] = [];
    const followed = new Set<string | undefined>();
    let cursor: string | undefined;
    while (!followed.has(cursor) && followed.size < MAX_PAGES) {
      followed.add(cursor);
      const page = await client.request({ method: `${kind}/list`, params: { cursor } }, listPage);
      entries = entries.concat(page[kind]);
      if (entries.length > MAX_LIST_ENTRIES) {
        throw new Error(`it lists over ${withCommas(MAX_LIST_ENTRIES)} ${kind}`);
      }
      if (!page.nextCursor) return entries;
      cursor = page.nextCursor;
    }
    this.#warn(`its list of ${kind} does not end, so only the first ${followed.size} pages are used`);
    return entries;
  }

  async #listTools(client: Client): Promise<void> {
    this.tools = usableTools(await this.#list(client, "tools"), this.#warn);
  }

  /** Prompts that cannot be listed do not cost the server its tools. */
  async #listPrompts(client: Client): Promise<void> {
    try {
      this.prompts = z.array(listedPrompt).parse(await this.#list(client, "prompts"));
    } catch (error) {
      if (!this.isOver && !this.#needsSignIn(error)) {
        this.#warn(`its prompts are left out (${this.#causeOf(error)})`);
      }
    }
  }

  #end(status: "failed" | "needs-auth", problem = ""): void {
    this.status = status;
    this.problem = problem;
    this.#client = undefined;
    this.#starting.abort();
  }

  /** Closes the oldest links. One may never have opened, or be gone already, so errors are dropped. */
  async #closeLinks(amount = this.#links.length): Promise<void> {
    await Promise.allSettled(this.#links.splice(0, amount).map(async (link) => (await link).transport.close()));
  }

  #fail(cause: unknown): void {
    if (this.isOver) return;
    const { name } = this;
    if (this.#needsSignIn(cause)) {
      this.#end("needs-auth");
      this.#workspace.warn(`MCP server ${name} needs a sign-in. Run /mcp login ${name} at minicoder's prompt.`);
    } else {
      this.#end("failed", this.#causeOf(cause));
      this.#workspace.warn(`MCP server ${name} failed: ${this.problem}. ${this.#nextStep()}`);
    }
    void this.#closeLinks();
  }

  #nextStep(): string {
    const retry = this.#reconnects ? "The next call connects again." : "/mcp reload tries again.";
    if (!("config" in this.entry)) return retry;
    if (this.entry.config.fault) return "Fix it and start again.";
    if (!this.entry.sandboxed || !this.problem.startsWith("it exited")) return retry;
    return `A project's servers run in the sandbox; one in your own settings does not. ${retry}`;
  }

  /** Why a request failed, for the model. */
  #explain(error: unknown, timeoutMs: number): string {
    if (this.status === "needs-auth" || this.#needsSignIn(error))
      return `it needs a sign-in, or one that grants more. The user can run /mcp login ${this.name}`;
    if (!this.problem) return this.#causeOf(error, timeoutMs);
    return this.#reconnects ? `${this.problem}. The next call connects again` : this.problem;
  }

  #needsSignIn(error: unknown): boolean {
    return isRefusal(error) && this.account?.challenge !== undefined;
  }

  #causeOf(error: unknown, timeoutMs?: number): string {
    const status = statusOf(error);
    if (isRefusal(error) && !this.account) return `HTTP ${status}; check the token in "headers"`;
    if (codeOf(error) === "REQUEST_TIMEOUT") return tooLate(timeoutMs);
    const message = this.#workspace.secrets.hide(messageOf(error)) || (codeOf(error) ?? "no reason given");
    return status ? `HTTP ${status} (${oneLine(message, 200)})` : oneLine(message, 500).replace(/\.$/, "");
  }
}

function tooLate(timeoutMs = START_TIMEOUT_MS): string {
  return `it did not answer within ${timeoutMs / 1000} s`;
}

/** The older transport puts the HTTP status in `code`, and the error for a missing scope has none. */
function statusOf(error: unknown): number | undefined {
  if ("requiredScope" in Object(error)) return 403;
  const { status, code } = Object(error);
  return [status, code].find((value) => typeof value === "number" && value >= 300 && value < 600);
}

/** The server is gone, or has forgotten the session. For that the protocol asks for 404, but many answer 400. */
function isUndelivered(error: unknown, client?: Client): boolean {
  if (statusOf(error) === 400) return Boolean(client?.transport?.sessionId);
  return statusOf(error) === 404 || codeOf(error) === "ECONNREFUSED";
}

/** JSON-RPC's code for an unknown method is -32601. With an HTTP error, it is in the body that the message quotes. */
function refusesHandshake(error: unknown): boolean {
  return /-32601|unsupported protocol version/i.test(`${Object(error).code} ${messageOf(error)}`);
}

function isRefusal(error: unknown): boolean {
  return statusOf(error) === 401 || statusOf(error) === 403;
}
