// Carries connections into and out of the commands' network namespace. A socket stays in the namespace where it was
// made, so a small Node process in there makes them, and passes them to minicoder over its IPC channel.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import { codeOf } from "../../base/errors.js";
import { createQueue, withDeadline } from "../../base/time.js";
import { listeningPorts } from "../../net/socket-table.js";
import { readProc } from "../../process/process-tree.js";

/** How long Node may take to start, on a busy machine. */
const START_TIMEOUT_MS = 20_000;
/** Each relayed port costs minicoder an open file. */
const MAX_PUBLISHED_PORTS = 100;
const MAX_MIRRORED_PORTS = 500;

/** The relay process. A message either brings a client for a server inside, or asks for a socket that listens inside. */
const SCRIPT = `
const net = require("node:net");
const loopback = [{ address: "127.0.0.1", family: 4 }, { address: "::1", family: 6 }];
process.on("disconnect", () => process.exit());
process.on("message", ({ port, isClient }, client) => {
  if (!isClient) {
    const server = net.createServer().on("error", (error) => process.send(error.code));
    server.listen(port, "127.0.0.1", () => process.send("listening", server, () => server.close()));
  } else if (client) {
    const lookup = (name, options, done) => setImmediate(done, null, loopback);
    const inner = net.connect({ host: "localhost", port, lookup, autoSelectFamily: true, allowHalfOpen: true, noDelay: true });
    client.allowHalfOpen = true;
    client.pipe(inner).pipe(client);
    client.on("error", () => inner.destroy());
    inner.on("error", () => client.destroy());
  }
});`;

/** The kernel counts each packet that had no route, and each datagram for a closed port, as a local name server's is. */
const UNDELIVERED = [/^Ip:(?: \d+){11} (\d+)/m, /^Udp: \d+ (\d+)/m, /^Ip6OutNoRoutes\s+(\d+)/m];

export class Relay {
  readonly #child: ChildProcess;
  readonly #ended = new AbortController();
  /** The relay's answers do not name their request, and each poll of the ports must see the last one's changes. */
  readonly #oneAtATime = createQueue();
  /** For each service of the host: the server that listens on its port inside the namespace. */
  readonly #mirrors = new Map<number, Server>();
  #proxyPort?: number;
  /** For each server inside the namespace: the server that listens on its port on the host. */
  readonly #published = new Map<number, Server>();
  readonly #warn: (text: string) => void;

  /** `enter` is the words that start a program in the namespace. */
  constructor([program = "", ...enter]: string[], warn: (text: string) => void) {
    this.#warn = warn;
    this.#child = spawn(program, [...enter, process.execPath, "-e", SCRIPT], {
      cwd: "/",
      // In a program that embeds the library, `execPath` may be Electron.
      env: { ELECTRON_RUN_AS_NODE: "1" },
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      detached: true,
    });
    this.#child.on("error", () => this.close()).on("exit", () => this.close());
    this.#child.unref();
    this.#child.channel?.unref();
  }

  get hasEnded(): boolean {
    return this.#ended.signal.aborted;
  }

  get isPublishing(): boolean {
    return this.#published.size > 0;
  }

  /** Grows when a program in the namespace tries the network without the proxy. */
  countUndelivered(): number {
    const text = ["snmp", "snmp6"].map((name) => readProc(`${this.#child.pid}/net/${name}`)).join("\n");
    return UNDELIVERED.reduce((sum, counter) => sum + Number(counter.exec(text)?.[1] ?? 0), 0);
  }

  /** Listens on the namespace's loopback, at a port that the system picks. */
  listenForProxy(): Promise<Server> {
    return this.#oneAtATime(async () => {
      const server = await this.#listen(0);
      this.#proxyPort = (server.address() as AddressInfo).port;
      return server;
    });
  }

  async #listen(port: number): Promise<Server> {
    const answered = once(this.#child, "message", { signal: this.#ended.signal });
    this.#child.send({ port });
    const [fault, server] = await withDeadline(answered, START_TIMEOUT_MS, "its relay did not start");
    if (!server) throw new Error(`port ${port} could not be opened (${fault})`);
    return server;
  }

  /**
   * Gives each service on the host's loopback a listener on the same port inside, so that a connection to it can be
   * judged. That port is then taken for commands, as it would be without a sandbox.
   */
  mirrorServices(serve: (mirror: Server, port: number) => void): Promise<void> {
    return this.#oneAtATime(async () => {
      const ports = await listeningPorts("self");
      closeOthers(this.#mirrors, ports);
      for (const port of ports) {
        if (this.#published.has(port) || this.#mirrors.has(port) || this.#mirrors.size >= MAX_MIRRORED_PORTS) continue;
        // A command's own server may have the port already.
        const mirror = await this.#listen(port).catch(() => undefined);
        if (!mirror) continue;
        this.#mirrors.set(port, mirror);
        serve(mirror, port);
      }
    });
  }

  /** Gives each server inside the same port on the host's loopback, and takes back those of servers that are gone. */
  publishServers(): Promise<void> {
    return this.#oneAtATime(async () => {
      const ports = await listeningPorts(this.#child.pid ?? 0);
      if (this.hasEnded) return;
      closeOthers(this.#published, ports);
      for (const port of ports) {
        if (port !== this.#proxyPort && !this.#mirrors.has(port) && !this.#published.has(port)) this.#publish(port);
      }
    });
  }

  #publish(port: number): void {
    if (this.#published.size >= MAX_PUBLISHED_PORTS) {
      this.#warn(`Commands listen on over ${MAX_PUBLISHED_PORTS} ports, and your browser cannot reach the rest.`);
      return;
    }
    const server = createServer({ pauseOnConnect: true, noDelay: true }, (client) => {
      this.#child.send({ port, isClient: true }, client, (error) => error && client.destroy());
    });
    server.on("error", (error) => {
      // The next poll tries again, in case the port has been freed.
      this.#published.delete(port);
      this.#warn(
        `A command's server on port ${port} cannot be reached from your browser: that port of this machine is taken or reserved (${codeOf(error)}). Use another.`,
      );
    });
    this.#published.set(port, server.listen(port, "127.0.0.1").unref());
  }

  close(): void {
    this.#ended.abort();
    this.#child.kill();
    closeOthers(this.#published, new Set());
    closeOthers(this.#mirrors, new Set());
  }
}

function closeOthers(servers: Map<number, Server>, keptPorts: Set<number>): void {
  for (const [port, server] of servers) {
    if (keptPorts.has(port)) continue;
    server.close();
    servers.delete(port);
  }
}
