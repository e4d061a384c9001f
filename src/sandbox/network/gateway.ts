// The commands' only way out under a host allow-list: the proxy, and the services on the host's loopback.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { messageOf, ToolError } from "../../base/errors.js";
import { oncePerText } from "../../base/text.js";
import type { Env } from "../../files/places.js";
import { checkedLookup } from "../../net/addresses.js";
import { proxyFor } from "../../net/http.js";
import { readSocketTable } from "../../net/socket-table.js";
import type { Target } from "../../policy/hosts.js";
import type { SandboxOptions, Tier } from "../confinement/types.js";
import type { SharedNamespaces } from "../tiers/namespaces.js";
import { createProxy, dial, type Gate, joinSockets } from "./proxy.js";
import { PROXY, Relay } from "./relay.js";
import { serveSupervisor } from "./supervisor.js";
import { type OpenQuestions, Traffic } from "./traffic.js";

/** How often to look for new servers on both sides, while a command or a job runs. */
const POLL_MS = 500;
const MAX_CONNECTIONS = 512;
const LOOPBACK_NAMES = ["localhost", "127.0.0.1", "::1", "0.0.0.0"];
/** npm's own settings beat the usual variables, and Yarn reads only its own. */
const PROXY_VARIABLES = `HTTP_PROXY HTTPS_PROXY http_proxy https_proxy npm_config_proxy npm_config_https_proxy
  YARN_HTTP_PROXY YARN_HTTPS_PROXY`.split(/\s+/);

/** One process's use of the gateway. */
export interface ProxySession {
  traffic: Traffic;
  /** The variables that lead the process's programs to the proxy. */
  env: Env;
  /** Serves the process from now until it has `ended`. Resolves when `traffic` is complete. */
  serveUntil(ended: Promise<unknown>): Promise<void>;
  /** Makes its servers reachable from the host now, and not at the next poll. */
  publishServers(): Promise<void> | undefined;
}

interface Ports {
  proxy: number;
  /** Only under Landlock. */
  supervisor?: number;
}

export class Gateway {
  readonly #options: SandboxOptions;
  readonly #tier: Tier;
  readonly #questions: OpenQuestions = new Map();
  /** The running processes, oldest first, by their tag: the user name in their proxy address. */
  readonly #running = new Map<string, Traffic>();
  readonly #closing = new AbortController();
  readonly #sockets = new Set<Socket>();
  readonly #lookup = checkedLookup();
  readonly #proxy: Server;
  readonly #relay?: Relay;
  #hostPorts?: Promise<Ports>;

  /** Without `namespaces`, commands share the host's network. */
  constructor(options: SandboxOptions, tier: Tier, namespaces?: SharedNamespaces) {
    // A poll or a retrying client meets the same fault again and again.
    this.#options = { ...options, warn: oncePerText(options.warn) };
    this.#tier = tier;
    this.#proxy = createProxy({
      env: options.env,
      lookup: this.#lookup,
      gateFor: async (tag, client, target) => this.#running.get(tag) ?? this.#findUntagged(client, target),
    });
    const serve = (mirror: Server, port: number): void => this.#serve(mirror, (client) => this.#join(client, port));
    this.#relay = namespaces && new Relay(namespaces, serve, this.#options.warn);
  }

  /** `isCommand` is true for a command and a job, and false for a hook or an MCP server. */
  async openSession(env: Env, program: string, isCommand: boolean): Promise<ProxySession> {
    const relay = this.#relay;
    const ports = await this.#openPorts().catch((error: unknown) => {
      throw new ToolError(`Not run: the host allow-list could not be set up: ${messageOf(error)}.`);
    });
    const tag = randomUUID();
    const traffic = new Traffic(this.#options, this.#questions, program, isCommand);
    const undelivered = relay?.countUndelivered() ?? 0;
    const serveUntil = async (ended: Promise<unknown>): Promise<void> => {
      this.#running.set(tag, traffic);
      const polling = relay && isCommand ? setInterval(() => relay.update(POLL_MS / 2), POLL_MS).unref() : undefined;
      await ended;
      this.#running.delete(tag);
      clearInterval(polling);
      traffic.triedBypass ||= (relay?.countUndelivered() ?? 0) > undelivered;
      await Promise.all([traffic.end(), relay?.isPublishing && relay.update()]);
    };
    const supervisor = ports.supervisor ? { MINICODER_GATEWAY: `${ports.supervisor} ${traffic.secret}` } : {};
    const variables = { ...proxyVariables(tag, ports.proxy, env), ...supervisor };
    return { traffic, env: variables, serveUntil, publishServers: () => relay?.update() };
  }

  async #openPorts(): Promise<Ports> {
    await this.#relay?.update(POLL_MS);
    if (this.#relay?.proxyPort) return { proxy: this.#relay.proxyPort };
    if (this.#tier === "bubblewrap") throw new Error("its relay did not start");
    this.#hostPorts ??= this.#openOnHost();
    return this.#hostPorts;
  }

  async #openOnHost(): Promise<Ports> {
    const proxy = await this.#listenOnHost((client) => this.#join(client, PROXY));
    if (this.#tier !== "landlock") return { proxy };
    const state = { proxyPort: proxy, processes: () => [...this.#running.values()] };
    return { proxy, supervisor: await this.#listenOnHost((client) => serveSupervisor(client, state)) };
  }

  /** Finds the process behind a client that gave no tag, as Java never does. Without a namespace it may not be ours. */
  async #findUntagged({ localPort, remotePort }: Socket, target: Target): Promise<Gate | undefined> {
    if (this.#tier === "bubblewrap") return this.#likeliestCaller();
    if (this.#tier === "landlock") {
      const table = await readSocketTable("self");
      const rows = table.filter((row) => row.port === remotePort && row.remotePort === localPort);
      return [...this.#running.values()].find(({ sockets }) => rows.some(({ inode }) => sockets.has(inode)));
    }
    // macOS cannot tell who the client is. So it gets only listed hosts, and never the use of the user's own proxy.
    const { env, policy } = this.#options;
    const isDirect =
      target.host !== "localhost" &&
      !["http", "https"].some((kind) => proxyFor(new URL(`${kind}://${target.host}`), env));
    return isDirect && policy.judgeHost(target) === "allowed" ? this.#likeliestCaller() : undefined;
  }

  /** Guesses which process made a connection. It decides only which command a question or a refusal names. */
  #likeliestCaller(): Traffic | undefined {
    const running = [...this.#running.values()];
    const commands = running.filter(({ isCommand }) => isCommand);
    return running.findLast(({ isAwaited }) => isAwaited) ?? commands.at(-1) ?? running.at(-1);
  }

  #join(client: Socket, port: number): void {
    if (port === PROXY) this.#proxy.emit("connection", client);
    else this.#joinService(client, port).catch(() => client.resetAndDestroy());
  }

  /** Connects a client to an allowed service of the host. It is plain TCP, so a database's client needs no proxy. */
  async #joinService(client: Socket, port: number): Promise<void> {
    const target = { host: "localhost", port };
    const isOpen =
      this.#options.policy.judgeHost(target) === "allowed" || (await this.#likeliestCaller()?.admits(target));
    if (!isOpen) throw new Error("refused");
    joinSockets(client, await dial(target, this.#lookup));
  }

  /** Gives the server's port. */
  async #listenOnHost(onClient: (client: Socket) => void): Promise<number> {
    const server = createServer().listen({ host: "127.0.0.1", port: 0, signal: this.#closing.signal });
    this.#serve(server, onClient);
    await once(server, "listening");
    return (server.address() as AddressInfo).port;
  }

  #serve(server: Server, onClient: (client: Socket) => void): void {
    server.unref().maxConnections = MAX_CONNECTIONS;
    server.on("error", () => {});
    server.on("connection", (client) => {
      this.#sockets.add(client);
      client.allowHalfOpen = true;
      client.on("error", () => {}).on("close", () => this.#sockets.delete(client));
      onClient(client.setNoDelay());
    });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#relay?.close();
    for (const socket of this.#sockets) socket.destroy();
  }
}

function proxyVariables(tag: string, port: number, { JAVA_TOOL_OPTIONS = "" }: Env): Env {
  const address = `http://${tag}:x@127.0.0.1:${port}`;
  const java = ["http", "https"].map((kind) => `-D${kind}.proxyHost=127.0.0.1 -D${kind}.proxyPort=${port}`);
  // From version 3.9, Maven ignores Java's proxy without this.
  java.push("-Daether.connector.http.useSystemProperties=true");
  // Java connects to ::ffff:127.0.0.1, which a macOS profile does not count as localhost.
  if (process.platform === "darwin") java.push("-Djava.net.preferIPv4Stack=true");
  return {
    ...Object.fromEntries(PROXY_VARIABLES.map((name) => [name, address])),
    NO_PROXY: LOOPBACK_NAMES.join(),
    no_proxy: LOOPBACK_NAMES.join(),
    ALL_PROXY: undefined,
    all_proxy: undefined,
    NODE_USE_ENV_PROXY: "1",
    JAVA_TOOL_OPTIONS: [JAVA_TOOL_OPTIONS, ...java].join(" ").trim(),
  };
}
