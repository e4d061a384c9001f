// The namespaces that all of an agent's bubblewrap sandboxes share: one for the network, so that a command can call a
// job's server, and one for the overlay mounts. A small process holds them open until its input ends.
import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { ToolError } from "../../base/errors.js";
import { withDeadline } from "../../base/time.js";
import { PROBE_TIMEOUT_MS } from "../../process/process-tree.js";
import { isPrivileged } from "./bubblewrap.js";

export interface Holder {
  pid: number;
  /** The words that start a program in its `namespaces`, such as "--net". Throws once it has ended. */
  enter(namespaces: string[]): string[];
}

export class SharedNamespaces {
  readonly #bwrap: string;
  readonly #nsenter: string;
  #child?: ChildProcess;
  #holder?: Promise<Holder | undefined>;

  constructor(bwrap: string, nsenter: string) {
    this.#bwrap = bwrap;
    this.#nsenter = nsenter;
  }

  /** Starts a holder unless one lives. Undefined if the namespaces cannot be made. */
  hold(): Promise<Holder | undefined> {
    this.#holder ??= this.#start().catch(() => undefined);
    return this.#holder;
  }

  async #start(): Promise<Holder> {
    const newUser = isPrivileged() ? [] : ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"];
    const sameUser = isPrivileged() ? [] : ["-U", "--preserve-credentials"];
    const args = [...newUser, "--unshare-net", "--dev-bind", "/", "/", "/bin/sh", "-c", "echo $$; read -r _"];
    const child = spawn(this.#bwrap, args, { cwd: "/", env: {}, stdio: ["pipe", "pipe", "ignore"], detached: true });
    this.#child = child;
    for (const handle of [child, child.stdout as Socket, child.stdin as Socket]) handle.unref();
    const printed = new Promise<number>((resolve, reject) => {
      const forget = (): void => {
        if (this.#child === child) this.close();
        reject();
      };
      child.on("error", forget).on("exit", forget);
      child.stdout.once("data", (text) => resolve(Number(text)));
    });
    const pid = await withDeadline(printed, PROBE_TIMEOUT_MS);
    const enter = (namespaces: string[]): string[] => {
      // A dead holder's id may pass to a process that has the host's network.
      if (this.#child !== child) throw new ToolError("Not run: the sandbox's namespaces have just ended. Try again.");
      return [this.#nsenter, "-t", String(pid), ...namespaces, ...sameUser];
    };
    return { pid, enter };
  }

  close(): void {
    this.#child?.stdin?.destroy();
    this.#child = undefined;
    this.#holder = undefined;
  }
}
