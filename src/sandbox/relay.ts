// Carries connections across the wall of the commands' network namespace. A socket stays in the namespace where it was
// made, so a small Node process in there makes them, and passes them to minicoder over its IPC channel.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type Server } from "node:net";
import { codeOf } from "../base/errors.js";
import { createQueue, withDeadline } from "../base/time.js";

/** Node's own start, on a busy machine. */
const START_TIMEOUT_MS = 20_000;
/** Each costs minicoder an open file. */
const MAX_PUBLISHED_PORTS = 100;

/** A message with a socket is a visitor for a server inside. One without asks for a socket that listens inside. */
const SCRIPT = `
const net = require("node:net");
const loopback = [{ address: "127.0.0.1", family: 4 }, { address: "::1", family: 6 }];
process.on("disconnect", () => process.exit());
process.on("message", ({ port, isVisit }, visitor) => {
  if (!isVisit) {
    const server = net.createServer().on("error", (error) => process.send(error.code));
    server.listen(port, "127.0.0.1", () => process.send("listening", server, () => server.close()));
  } else if (visitor) {
    const lookup = (name, options, done) => setImmediate(done, null, loopback);
    const inner = net.connect({ host: "localhost", port, lookup, autoSelectFamily: true, allowHalfOpen: true, noDelay: true });
    visitor.allowHalfOpen = true;
    visitor.pipe(inner).pipe(visitor);
    visitor.on("error", () => inner.destroy());
    inner.on("error", () => visitor.destroy());
  }
});`;

/** The ports that listen, from the text of /proc/PID/net/tcp or tcp6. */
function listeningPorts(table: string): number[] {
  return Array.from(table.matchAll(/^ *\d+: \w+:(\w{4}) \w+:\w{4} 0A /gm), ([, hex = ""]) => Number.parseInt(hex, 16));
}

export class Relay {
  readonly #child: ChildProcess;
  readonly #ended = new AbortController();
  /** The child's answers do not say which question they are for. */
  readonly #oneAtATime = createQueue();
  /** The ports that minicoder itself listens on inside. */
  readonly #own = new Set<number>();
  /** For each server inside, what listens for it on the host. */
  readonly #published = new Map<number, Server>();
  readonly #told = new Set<string>();

  /** `enter` is the words that start a program in the namespace. */
  constructor(
    [program = "", ...enter]: string[],
    private readonly warn: (text: string) => void,
  ) {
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

  /** Listens on the namespace's loopback. With port 0 the system picks one. */
  listen(port: number): Promise<Server> {
    return this.#oneAtATime(async () => {
      const answered = once(this.#child, "message", { signal: this.#ended.signal });
      this.#child.send({ port });
      const [fault, server] = await withDeadline(answered, START_TIMEOUT_MS, "its relay did not start");
      if (!server) throw new Error(`port ${port} could not be opened (${fault})`);
      this.#own.add(server.address().port);
      return server;
    });
  }

  /** Gives each server inside the same port on the host's loopback, and takes back those of servers that are gone. */
  async publishServers(): Promise<void> {
    const read = (name: string): Promise<string> =>
      readFile(`/proc/${this.#child.pid}/net/${name}`, "utf8").catch(() => "");
    const tables = await this.#oneAtATime(() => Promise.all([read("tcp"), read("tcp6")]));
    const ports = new Set(this.hasEnded ? [] : tables.flatMap(listeningPorts).filter((port) => !this.#own.has(port)));
    for (const [port, server] of this.#published) {
      if (ports.has(port)) continue;
      server.close();
      this.#published.delete(port);
    }
    for (const port of ports) if (!this.#published.has(port)) this.#publish(port);
  }

  #publish(port: number): void {
    if (this.#published.size >= MAX_PUBLISHED_PORTS) {
      this.#warnOnce(`Commands listen on over ${MAX_PUBLISHED_PORTS} ports, and your browser cannot reach the rest.`);
      return;
    }
    const server = createServer({ pauseOnConnect: true, noDelay: true }, (visitor) => {
      this.#child.send({ port, isVisit: true }, visitor, (error) => error && visitor.destroy());
    });
    server.on("error", (error) => {
      // The next look tries again, in case the port has been freed.
      this.#published.delete(port);
      this.#warnOnce(
        `A command's server on port ${port} cannot be reached from your browser: that port of this machine is taken or reserved (${codeOf(error)}). Use another.`,
      );
    });
    this.#published.set(port, server.listen(port, "127.0.0.1").unref());
  }

  #warnOnce(text: string): void {
    if (!this.#told.has(text)) this.warn(text);
    this.#told.add(text);
  }

  close(): void {
    this.#ended.abort();
    this.#child.kill();
    for (const server of this.#published.values()) server.close();
    this.#published.clear();
  }
}
