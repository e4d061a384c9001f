// One small process beside each agent that runs commands. It makes pipes, and cleans up if the agent is killed.

import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, constants, existsSync, openSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { join } from "node:path";
import { attempt } from "../base/errors.js";
import { withDeadline } from "../base/time.js";
import { SYSTEM_PATH } from "./environment.js";

const PIPE_WAIT_MS = 5000;
const READ_BYTES = 64 * 1024;

/**
 * The keeper's input ends only when the agent has died. It then kills every marked process tree.
 * A tree has its mark in a resource limit (MARK_SCRIPT) or, under bubblewrap, in its first process's command line.
 * bubblewrap's --die-with-parent is not enough: it misses a death that comes while the sandbox is set up.
 */
const SCRIPT = `
trap '' PIPE
while read -r verb rest; do
  if [ "$verb" = pipe ]; then mkfifo -m 600 "$1/$rest"; echo; else groups=$rest; fi
done
for group in $groups; do kill -KILL -- "-$group"; done
for pass in 1 2 3 4 5; do
  marked=$(grep -l -e "^Max file locks  *$2[0-9]" -e "/[.]left-$2[0-9]" /proc/[0-9]*/limits /proc/[0-9]*/cmdline | cut -d/ -f3)
  [ -n "$marked" ] && kill -KILL $marked || break
done
rm -rf "$1"`;

/** A named pipe for a command's output. Node's own pipes are sockets, on which \`echo >/dev/stderr\` fails. */
export interface Pipe {
  /** The end to write to. */
  fd: number;
  /** Closes our copy of `fd` and reads until the end. Each chunk's memory is used again for the next. */
  read(onData: (chunk: Buffer) => void): Socket;
}

export class Keeper {
  readonly bash: string;
  readonly #scratch: string;
  readonly #path: string[];
  #child?: ChildProcess;
  readonly #groups = new Set<number>();
  readonly #freePipes: string[] = [];
  readonly #markPrefix = String(1e9 + Math.floor(Math.random() * 9e9));
  #serial = 0;
  #making: Promise<unknown> = Promise.resolve();

  constructor(bash: string, scratch: string, path: string[]) {
    this.bash = bash;
    this.#scratch = scratch;
    this.#path = path;
  }

  get #process(): ChildProcess {
    if (!this.#child) {
      const child = spawn(this.bash, ["--norc", "-c", SCRIPT, "minicoder-keeper", this.#scratch, this.#markPrefix], {
        cwd: "/",
        env: { PATH: [...SYSTEM_PATH, ...this.#path].join(":") },
        stdio: ["pipe", "pipe", "ignore"],
        detached: true,
      });
      for (const event of ["exit", "error"]) child.on(event, () => (this.#child = undefined));
      child.stdin?.on("error", () => {});
      for (const handle of [child, child.stdin as Socket, child.stdout as Socket]) handle?.unref();
      this.#child = child;
    }
    return this.#child;
  }

  /** The number that marks the next process tree (see MARK_SCRIPT). It starts the keeper if need be. */
  newMark(): string {
    this.#tellGroups();
    return `${this.#markPrefix}${++this.#serial}`;
  }

  guard(group: number, until: Promise<unknown>): void {
    this.#groups.add(group);
    this.#tellGroups();
    void until.then(() => this.#groups.delete(group) && this.#child && this.#tellGroups());
  }

  #tellGroups(): void {
    this.#process.stdin?.write(`groups ${[...this.#groups].join(" ")}\n`);
  }

  /** Undefined if no named pipe can be made here. */
  async openPipe(): Promise<Pipe | undefined> {
    // macOS wakes no reader of a named pipe until a write has returned, so one that overfills the pipe never does.
    if (process.platform === "darwin") return undefined;
    const free = this.#freePipes.pop();
    const path = free && existsSync(free) ? free : await this.#makePipe();
    const reader = attempt(() => openSync(path, constants.O_RDONLY | constants.O_NONBLOCK));
    if (reader === undefined) return undefined;
    const fd = openSync(path, constants.O_WRONLY);
    const read = (onData: (chunk: Buffer) => void): Socket => {
      closeSync(fd);
      const buffer = Buffer.allocUnsafe(READ_BYTES);
      const onread = { buffer, callback: (length: number): void => onData(buffer.subarray(0, length)) };
      const socket = new Socket({ fd: reader, readable: true, writable: false, onread } as SocketConstructorOpts);
      // Only a pipe that every writer has closed can serve another command.
      return socket.once("close", () => socket.readableEnded && this.#freePipes.push(path)).resume();
    };
    return { fd, read };
  }

  async #makePipe(): Promise<string> {
    const name = `pipe-${++this.#serial}`;
    this.#making = this.#making.then(() => {
      const { stdin, stdout } = this.#process;
      stdin?.write(`pipe ${name}\n`);
      return withDeadline(new Promise((resolve) => stdout?.once("data", resolve)), PIPE_WAIT_MS).catch(() => {});
    });
    await this.#making;
    return join(this.#scratch, name);
  }

  async close(): Promise<void> {
    const child = this.#child;
    if (child?.kill("SIGKILL")) {
      await withDeadline(new Promise((resolve) => child.once("exit", resolve)), PIPE_WAIT_MS).catch(() => {});
    }
  }
}
