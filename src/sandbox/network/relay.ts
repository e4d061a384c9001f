// Carries connections into and out of the commands' network namespace. A socket stays in the namespace where it was
// made, so a Node process in there makes it, and sockets pass between the two over its IPC channel.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, Socket } from "node:net";
import { codeOf } from "../../base/errors.js";
import { createQueue, monotonicMs, withDeadline } from "../../base/time.js";
import { listeningPorts } from "../../net/socket-table.js";
import { readProc } from "../../process/process-tree.js";
import type { Holder, SharedNamespaces } from "../tiers/namespaces.js";

/** How long Node may take to start, on a busy machine. */
const START_TIMEOUT_MS = 20_000;
/** Each relayed port costs minicoder an open file. */
const MAX_PUBLISHED_PORTS = 100;
const MAX_MIRRORED_PORTS = 500;
/** The proxy is mirrored like a service, at a port that the system picks. */
export const PROXY = 0;
/** Each Node process takes megabytes, and a program may run many agents at once. */
const fewAtATime = createQueue(4);

/** Sends minicoder a server for each port in its arguments, then any client that came in the meantime, and exits. */
const LISTEN_SCRIPT = `
for (const port of process.argv.slice(1).map(Number)) {
  let unsent = 0;
  const send = (handle) => {
    unsent++;
    process.send(port, handle, () => --unsent === 0 && server.close());
  };
  const server = net.createServer({ pauseOnConnect: true }, send).on("error", () => {});
  server.listen(port, "127.0.0.1", () => send(server));
}`;

/** Connects each client that minicoder sends to a command's server. */
const FORWARD_SCRIPT = `
const loopback = [{ address: "127.0.0.1", family: 4 }, { address: "::1", family: 6 }];
const lookup = (name, options, done) => setImmediate(done, null, loopback);
const options = { host: "localhost", lookup, autoSelectFamily: true, allowHalfOpen: true, noDelay: true };
process.on("disconnect", () => process.exit());
process.on("message", (port, client) => {
  if (!client) return;
  const inner = net.connect({ ...options, port });
  client.allowHalfOpen = true;
  client.pipe(inner).pipe(client);
  client.on("error", () => inner.destroy());
  inner.on("error", () => client.destroy());
});`;

/** The kernel counts each packet that had no route, and each datagram for a closed port, as a local name server's is. */
const UNDELIVERED = [/^Ip:(?: \d+){11} (\d+)/m, /^Udp: \d+ (\d+)/m, /^Ip6OutNoRoutes\s+(\d+)/m];

/** Takes over a server that listens inside the namespace for that port of the host. */
type Serve = (mirror: Server, port: number) => void;

export class Relay {
  readonly #namespaces: SharedNamespaces;
  readonly #serve: Serve;
  readonly #warn: (text: string) => void;
  readonly #oneAtATime = createQueue();
  /** For each service of the host: the server that listens on its port inside the namespace. */
  readonly #mirrors = new Map<number, Server>();
  /** For each server inside the namespace: the server that listens on its port on the host. */
  readonly #published = new Map<number, Server>();
  /** The process that held the namespace at the latest update. */
  #holder?: Holder;
  #updatedAt = 0;
  /** Started for the first client of a published server. */
  #forwarder?: ChildProcess;
  #isClosed = false;

  constructor(namespaces: SharedNamespaces, serve: Serve, warn: (text: string) => void) {
    this.#namespaces = namespaces;
    this.#serve = serve;
    this.#warn = warn;
  }

  get proxyPort(): number | undefined {
    return (this.#mirrors.get(PROXY)?.address() as AddressInfo | undefined)?.port;
  }

  get isPublishing(): boolean {
    return this.#published.size > 0;
  }

  /** Grows when a program in the namespace tries the network without the proxy. */
  countUndelivered(): number {
    const text = ["snmp", "snmp6"].map((name) => readProc(`${this.#holder?.pid}/net/${name}`)).join("\n");
    return UNDELIVERED.reduce((sum, counter) => sum + Number(counter.exec(text)?.[1] ?? 0), 0);
  }

  /**
   * Gives each server on either side's loopback a listener on the same port of the other side. Reading the socket tables
   * takes milliseconds, so an update that is younger than `maxAgeMs` will do.
   */
  update(maxAgeMs = 0): Promise<void> {
    return this.#oneAtATime(async () => {
      const holder = this.#isClosed ? undefined : await this.#namespaces.hold();
      if (holder !== this.#holder) this.#closeAll();
      this.#holder = holder;
      if (!holder || (this.proxyPort && monotonicMs() - this.#updatedAt < maxAgeMs)) return;
      const [onHost, inside] = await Promise.all([listeningPorts("self"), listeningPorts(holder.pid)]);
      const services = [...onHost, PROXY].filter((port) => !this.#published.has(port));
      const servers = [...inside].filter((port) => !this.#mirrors.has(port) && port !== this.proxyPort);
      closeOthers(this.#mirrors, services);
      closeOthers(this.#published, servers);
      for (const port of servers) if (!this.#published.has(port)) this.#publish(port);
      // A command's own server may have the port already.
      const missing = services.filter((port) => !this.#mirrors.has(port) && !inside.has(port));
      const excess = Math.max(0, this.#mirrors.size + missing.length - MAX_MIRRORED_PORTS);
      if (missing.length > excess) await fewAtATime(() => this.#mirror(missing.slice(excess))).catch(() => {});
      this.#updatedAt = monotonicMs();
    });
  }

  async #mirror(ports: number[]): Promise<void> {
    const child = this.#startInside(LISTEN_SCRIPT, ports);
    child.on("message", (port: number, handle?: Server | Socket) => {
      if (handle instanceof Socket) this.#mirrors.get(port)?.emit("connection", handle);
      else if (handle) {
        this.#mirrors.set(port, handle);
        this.#serve(handle, port);
      }
    });
    await withDeadline(once(child, "close"), START_TIMEOUT_MS).finally(() => child.kill());
  }

  #publish(port: number): void {
    if (this.#published.size >= MAX_PUBLISHED_PORTS) {
      this.#warn(`Commands listen on over ${MAX_PUBLISHED_PORTS} ports, and your browser cannot reach the rest.`);
      return;
    }
    const server = createServer({ pauseOnConnect: true, noDelay: true }, (client) => {
      this.#forward(client, port).catch(() => client.destroy());
    });
    server.on("error", (error) => {
      // The next update tries again, in case the port has been freed.
      this.#published.delete(port);
      const cause = `that port of this machine is taken or reserved (${codeOf(error)})`;
      this.#warn(`A command's server on port ${port} cannot be reached from your browser: ${cause}. Use another.`);
    });
    this.#published.set(port, server.listen(port, "127.0.0.1").unref());
  }

  async #forward(client: Socket, port: number): Promise<void> {
    if (!this.#forwarder?.connected) this.#forwarder = this.#startInside(FORWARD_SCRIPT);
    this.#forwarder.send(port, client, (error) => error && client.destroy());
  }

  #startInside(script: string, ports: number[] = []): ChildProcess {
    const [program = "", ...enter] = this.#holder?.enter(["--net"]) ?? [];
    const child = spawn(program, [...enter, process.execPath, "-e", script, ...ports.map(String)], {
      cwd: "/",
      // In a program that embeds the library, `execPath` may be Electron.
      env: { ELECTRON_RUN_AS_NODE: "1" },
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      detached: true,
    });
    child.on("error", () => {}).unref();
    child.channel?.unref();
    return child;
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#oneAtATime(async () => this.#closeAll());
  }

  #closeAll(): void {
    this.#forwarder?.kill();
    this.#forwarder = undefined;
    closeOthers(this.#published, []);
    closeOthers(this.#mirrors, []);
  }
}

function closeOthers(servers: Map<number, Server>, keptPorts: number[]): void {
  for (const [port, server] of servers) {
    if (keptPorts.includes(port)) continue;
    server.close();
    servers.delete(port);
  }
}
