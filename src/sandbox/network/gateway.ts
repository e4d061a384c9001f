// The commands' only way out under a host allow-list: the proxy, and the services on the host's loopback.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { messageOf, ToolError } from "../../base/errors.js";
import { oncePerText } from "../../base/text.js";
import { monotonicMs } from "../../base/time.js";
import type { Env } from "../../files/places.js";
import { checkedLookup } from "../../net/addresses.js";
import { proxyFor } from "../../net/http.js";
import { readSocketTable } from "../../net/socket-table.js";
import type { Target } from "../../policy/hosts.js";
import type { SandboxOptions, Tier } from "../confinement/types.js";
import { createProxy, dial, type Gate, joinSockets, type ProxyOptions } from "./proxy.js";
import { Relay } from "./relay.js";
import { serveSupervisor } from "./supervisor.js";
import { type OpenQuestions, Traffic } from "./traffic.js";

const SERVER_POLL_MS = 500;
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
  serveUntil(ended: Promise<unknown>, isCommand: boolean): Promise<void>;
  /** Makes its servers reachable from the host now, and not at the next poll. */
  publishServers(): Promise<void>;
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
  /** The running commands and jobs. While there are any, a timer looks for new servers on both sides. */
  readonly #commands = new Set<Traffic>();
  #polling?: NodeJS.Timeout;
  #mirroredAt = Number.NEGATIVE_INFINITY;
  readonly #servers: Server[] = [];
  readonly #sockets = new Set<Socket>();
  readonly #lookup = checkedLookup();
  #relay?: Relay;
  #opened?: { namespace: string; ports: Promise<Ports> };

  constructor(options: SandboxOptions, tier: Tier) {
    // A poll or a retrying client meets the same fault again and again.
    this.#options = { ...options, warn: oncePerText(options.warn) };
    this.#tier = tier;
  }

  /** `enter` starts a program in the commands' network namespace. It is empty where they share the host's. */
  async openSession(enter: string[], env: Env, program: string): Promise<ProxySession> {
    const namespace = enter.join(" ");
    if (this.#opened?.namespace !== namespace || this.#relay?.hasEnded) {
      this.close();
      this.#opened = { namespace, ports: this.#open(enter) };
    }
    const ports = await this.#opened.ports.catch((error: unknown) => {
      this.close();
      throw new ToolError(`Not run: the host allow-list could not be set up: ${messageOf(error)}.`);
    });
    // Reading the socket table takes milliseconds, so a recent poll will do.
    if (monotonicMs() - this.#mirroredAt > SERVER_POLL_MS) await this.#mirrorServices();
    const tag = randomUUID();
    const traffic = new Traffic(this.#options, this.#questions, program);
    const undelivered = this.#relay?.countUndelivered() ?? 0;
    const publishServers = async (): Promise<void> => this.#relay?.publishServers();
    const serveUntil = async (ended: Promise<unknown>, isCommand: boolean): Promise<void> => {
      this.#running.set(tag, traffic);
      if (isCommand) this.#commands.add(traffic);
      this.#updatePolling();
      await ended;
      this.#running.delete(tag);
      this.#commands.delete(traffic);
      this.#updatePolling();
      traffic.triedBypass ||= (this.#relay?.countUndelivered() ?? 0) > undelivered;
      await Promise.all([traffic.end(), this.#relay?.isPublishing && publishServers()]);
    };
    const supervisor = ports.supervisor ? { MINICODER_GATEWAY: `${ports.supervisor} ${traffic.secret}` } : {};
    return { traffic, env: { ...proxyVariables(tag, ports.proxy, env), ...supervisor }, serveUntil, publishServers };
  }

  #updatePolling(): void {
    if (this.#commands.size > 0 && this.#relay) {
      const poll = (): unknown => Promise.all([this.#relay?.publishServers(), this.#mirrorServices()]);
      this.#polling ??= setInterval(poll, SERVER_POLL_MS).unref();
    } else {
      clearInterval(this.#polling);
      this.#polling = undefined;
    }
  }

  async #open(enter: string[]): Promise<Ports> {
    const { env, warn } = this.#options;
    this.#relay = enter.length > 0 ? new Relay(enter, warn) : undefined;
    const gateFor: ProxyOptions["gateFor"] = async (tag, client, target) =>
      this.#running.get(tag) ?? this.#findUntagged(client, target);
    const proxy = createProxy({ env, lookup: this.#lookup, gateFor });
    const server = await (this.#relay?.listenForProxy() ?? listenOnHost());
    const proxyPort = this.#serveUntilClosed(server, (client) => proxy.emit("connection", client));
    if (this.#tier !== "landlock") return { proxy: proxyPort };
    const supervised = { proxyPort, processes: () => [...this.#running.values()] };
    const supervisor = this.#serveUntilClosed(await listenOnHost(), (client) => serveSupervisor(client, supervised));
    return { proxy: proxyPort, supervisor };
  }

  /** Finds the process behind a client that gave no tag, as Java never does. Without a namespace it may not be ours. */
  async #findUntagged({ localPort, remotePort }: Socket, target: Target): Promise<Gate | undefined> {
    if (this.#tier === "bubblewrap") return this.#likeliestCaller();
    if (this.#tier === "landlock") {
      const rows = (await readSocketTable("self")).filter(
        (row) => row.port === remotePort && row.remotePort === localPort,
      );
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
    return running.findLast(({ awaitedCommand }) => awaitedCommand) ?? [...this.#commands].at(-1) ?? running.at(-1);
  }

  async #mirrorServices(): Promise<void> {
    await this.#relay?.mirrorServices((mirror, port) => {
      this.#serve(mirror, (client) => void this.#joinService(client, port).catch(() => client.resetAndDestroy()));
    });
    this.#mirroredAt = monotonicMs();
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
  #serveUntilClosed(server: Server, onClient: (client: Socket) => void): number {
    this.#servers.push(server);
    this.#serve(server, onClient);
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

  close(): void {
    this.#relay?.close();
    this.#mirroredAt = Number.NEGATIVE_INFINITY;
    for (const server of this.#servers.splice(0)) server.close();
    for (const socket of this.#sockets) socket.destroy();
  }
}

async function listenOnHost(): Promise<Server> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return server;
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
