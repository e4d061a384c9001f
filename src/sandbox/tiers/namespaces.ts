// The namespaces that all of an agent's bubblewrap sandboxes share: one for the network, so that a command can call a
// job's server, and one for the overlay mounts. A small process holds them open until its input ends.
import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { withDeadline } from "../../base/time.js";
import { PROBE_TIMEOUT_MS } from "../../process/process-tree.js";
import { isPrivileged } from "./bubblewrap.js";

export class SharedNamespaces {
  readonly #bwrap: string;
  readonly #nsenter: string;
  #holder?: { child: ChildProcess; pid: Promise<number | undefined> };

  constructor(bwrap: string, nsenter: string) {
    this.#bwrap = bwrap;
    this.#nsenter = nsenter;
  }

  /** The words that start a program in `namespaces`, such as "--net". Undefined if they cannot be made. */
  async enter(namespaces: string[]): Promise<string[] | undefined> {
    this.#holder ??= this.#startHolder();
    const pid = await this.#holder.pid;
    const user = isPrivileged() ? [] : ["-U", "--preserve-credentials"];
    return pid ? [this.#nsenter, "-t", String(pid), ...namespaces, ...user] : undefined;
  }

  #startHolder(): { child: ChildProcess; pid: Promise<number | undefined> } {
    const user = isPrivileged() ? [] : ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"];
    const args = [...user, "--unshare-net", "--dev-bind", "/", "/", "/bin/sh", "-c", "echo $$; read -r _"];
    const child = spawn(this.#bwrap, args, { cwd: "/", env: {}, stdio: ["pipe", "pipe", "ignore"], detached: true });
    for (const handle of [child, child.stdout as Socket, child.stdin as Socket]) handle.unref();
    const printed = new Promise<number | undefined>((resolve) => {
      const forget = (): void => {
        // A dead holder's id may pass to a process that has the host's network.
        if (this.#holder?.child === child) this.close();
        resolve(undefined);
      };
      child.on("error", forget).on("exit", forget);
      child.stdout.once("data", (text) => resolve(Number(text)));
    });
    return { child, pid: withDeadline(printed, PROBE_TIMEOUT_MS).catch(() => undefined) };
  }

  close(): void {
    this.#holder?.child.stdin?.destroy();
    this.#holder = undefined;
  }
}
