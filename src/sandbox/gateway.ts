// The commands' only way out under a host allow-list: the proxy, and the named ports of the host.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { messageOf, ToolError } from "../base/errors.js";
import type { Env } from "../files/places.js";
import { checkedLookup } from "../net/addresses.js";
import type { ShellOptions } from "../shell/types.js";
import { createProxy, dial, joinSockets } from "./proxy.js";
import { Relay } from "./relay.js";
import { type Answers, Traffic } from "./traffic.js";

const SERVER_POLL_MS = 500;
const MAX_CONNECTIONS = 512;
const LOOPBACK_NAMES = ["localhost", "127.0.0.1", "::1", "0.0.0.0"];
/** npm's own settings beat the usual variables, and Yarn reads only its own. */
const PROXY_VARIABLES = `HTTP_PROXY HTTPS_PROXY http_proxy https_proxy npm_config_proxy npm_config_https_proxy
  YARN_HTTP_PROXY YARN_HTTPS_PROXY`.split(/\s+/);

/** One process's leave to use the gateway. */
export interface Pass {
  traffic: Traffic;
  /** The variables that lead its programs to the proxy. */
  env: Env;
  /** The process has started, and the pass holds until it ends. Resolves when `traffic` is complete. */
  holdUntil(ended: Promise<unknown>, isCommand: boolean): Promise<void>;
  /** Makes its servers reachable from the host now, and not at the next look. */
  publishServers(): Promise<void>;
}

export class Gateway {
  readonly #answers: Answers = new Map();
  /** By tag, oldest first. */
  readonly #running = new Map<string, Traffic>();
  readonly #servers: Server[] = [];
  readonly #sockets = new Set<Socket>();
  readonly #lookup = checkedLookup();
  #relay?: Relay;
  #opened?: { namespace: string; port: Promise<number> };

  constructor(private readonly options: ShellOptions) {}

  /** `enter` starts a program in the commands' network namespace. It is empty on macOS, where they share the host's. */
  async issuePass(enter: string[], env: Env): Promise<Pass> {
    const namespace = enter.join(" ");
    if (this.#opened?.namespace !== namespace || this.#relay?.hasEnded) {
      this.close();
      this.#opened = { namespace, port: this.#open(enter) };
    }
    const port = await this.#opened.port.catch((error: unknown) => {
      this.close();
      throw new ToolError(`Not run: the host allow-list could not be set up: ${messageOf(error)}.`);
    });
    const tag = randomUUID();
    const traffic = new Traffic(this.options, this.#answers);
    const publishServers = async (): Promise<void> => this.#relay?.publishServers();
    const holdUntil = async (ended: Promise<unknown>, isCommand: boolean): Promise<void> => {
      this.#running.set(tag, traffic);
      const polling = isCommand ? setInterval(publishServers, SERVER_POLL_MS).unref() : undefined;
      await ended;
      clearInterval(polling);
      this.#running.delete(tag);
      await Promise.all([traffic.end(), this.#relay?.isPublishing && publishServers()]);
    };
    return { traffic, env: proxyVariables(tag, port, env), holdUntil, publishServers };
  }

  /** Gives the proxy's port. */
  async #open(enter: string[]): Promise<number> {
    const { env, policy, warn } = this.options;
    const relay = enter.length > 0 ? new Relay(enter, warn) : undefined;
    this.#relay = relay;
    if (relay) for (const port of policy.hostPorts("allowed")) await this.#openHostPort(relay, port);
    // Java sends no tag, and git none at first. In a namespace, every client is one of our processes all the same.
    const guess = (): Traffic | undefined => {
      const running = [...this.#running.values()];
      return running.findLast(({ awaitedCommand }) => awaitedCommand) ?? running.at(-1);
    };
    const proxy = createProxy({
      env,
      lookup: this.#lookup,
      gateFor: (tag) => this.#running.get(tag) ?? (relay && guess()),
    });
    const server = relay ? await relay.listen(0) : await listenOnHost();
    this.#serve(server, (client) => proxy.emit("connection", client));
    return (server.address() as AddressInfo).port;
  }

  /** Plain TCP, so a database's client needs to know of no proxy. */
  async #openHostPort(relay: Relay, port: number): Promise<void> {
    this.#serve(await relay.listen(port), (client) => {
      dial({ host: "localhost", port }, this.#lookup).then(
        (service) => joinSockets(client, service),
        () => client.destroy(),
      );
    });
  }

  #serve(server: Server, onClient: (client: Socket) => void): void {
    this.#servers.push(server.unref());
    server.maxConnections = MAX_CONNECTIONS;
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
