// With the network cut, each sandbox would have a loopback of its own, and no command could call a job's server.

import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { withDeadline } from "../../base/time.js";
import { PROBE_TIMEOUT_MS } from "../../process/process-tree.js";
import { isPrivileged } from "./bubblewrap.js";

/** One network namespace for all of an agent's sandboxes, and one for its overlay mounts. A process holds them open until its input ends. */
export class Loopback {
  #holder?: ChildProcess;
  #holderPid?: Promise<number | undefined>;
  #givenUp = false;

  get isShared(): boolean {
    return this.#holder !== undefined;
  }

  /** The words that start a program in these namespaces. Undefined if there can be none. */
  async enter(bwrap: string, nsenter: string | undefined, namespaces = ["--net"]): Promise<string[] | undefined> {
    if (nsenter && !this.#givenUp) this.#holderPid ??= this.#hold(bwrap);
    const pid = await this.#holderPid;
    if (!nsenter || !pid) return undefined;
    return [nsenter, "-t", String(pid), ...namespaces, ...(isPrivileged() ? [] : ["-U", "--preserve-credentials"])];
  }

  async #hold(bwrap: string): Promise<number | undefined> {
    const user = isPrivileged() ? [] : ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"];
    const args = [...user, "--unshare-net", "--dev-bind", "/", "/", "/bin/sh", "-c", "echo $$; read -r _"];
    const holder = spawn(bwrap, args, { cwd: "/", env: {}, stdio: ["pipe", "pipe", "ignore"], detached: true });
    this.#holder = holder;
    let pid: number | undefined;
    const settled = new Promise<void>((resolve) => {
      const forget = (): void => {
        // Its id may pass to a process that has the network.
        if (this.#holder === holder) this.close();
        resolve();
      };
      holder.on("error", forget).on("exit", forget);
      holder.stdout.once("data", (text) => {
        pid = Number(text);
        resolve();
      });
    });
    await withDeadline(settled, PROBE_TIMEOUT_MS).catch(() => {});
    for (const handle of [holder, holder.stdout as Socket, holder.stdin as Socket]) handle.unref();
    return pid;
  }

  /** From now on each sandbox gets its own. False if that changes nothing. */
  giveUp(): boolean {
    const { isShared } = this;
    this.#givenUp = true;
    this.close();
    return isShared;
  }

  close(): void {
    this.#holder?.stdin?.destroy();
    this.#holder = undefined;
    this.#holderPid = undefined;
  }
}
