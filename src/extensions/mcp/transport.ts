// From a server's entry in a config file to a transport that reaches it.

import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Transport } from "@modelcontextprotocol/client";
import type { Workspace } from "../../agent/workspace.js";
import { oneLine } from "../../base/text.js";
import type { ConfiguredServer } from "../../config/mcp.js";
import type { ServerTarget } from "../../policy/limits.js";
import type { Child } from "../../shell/types.js";
import { Account } from "./account.js";
import { httpTransport, MAX_MESSAGE_BYTES } from "./http.js";

const KEPT_STDERR_CHARACTERS = 400;
const EXIT_GRACE_MS = 300;
const VARIABLE = /\$\{(\w+)(?::-([^}]*))?\}/g;
const HTTP_TYPES = ["http", "streamable-http", "streamableHttp", "sse"];

export async function openTransport(
  server: ConfiguredServer,
  workspace: Workspace,
  onEnd: (cause: unknown) => void,
  onAccount: (account: Account) => void,
): Promise<Transport> {
  if (server.config.fault) throw new Error(`its entry under "mcpServers" cannot be read (${server.config.fault})`);
  const { command, args = [], env, cwd = ".", url, headers, type = command ? "stdio" : "http" } = server.config;
  const folders = {
    CLAUDE_PROJECT_DIR: workspace.places.projectRoot,
    ...(server.pluginRoot && { CLAUDE_PLUGIN_ROOT: server.pluginRoot }),
  };
  const variables = new Map(Object.entries({ ...workspace.env, ...folders }));
  const expand = (text: unknown): string =>
    String(text).replace(VARIABLE, (_, name: string, fallback?: string) => {
      const value = fallback === undefined ? variables.get(name) : variables.get(name) || fallback;
      if (value === undefined) throw new Error(`the variable ${name} is not set`);
      const isKey = workspace.secrets.isSecretVariable(name);
      if (server.sandboxed && isKey) throw new Error(`a project's server may not have the key in ${name}`);
      return value;
    });
  const expandAll = (values: object = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(values).map(([name, value]) => [name, expand(value)]));

  // The settings were checked against the entry as it is written, where a variable may hide what is denied.
  function refuseIfDenied(target: ServerTarget): void {
    if (workspace.policy.deniesServer(server.name, target)) throw new Error("deniedMcpServers names it");
  }

  if (type === "stdio" && command) {
    refuseIfDenied({ command: expand(command), args: args.map(expand) });
    const child = await workspace.shell.spawn([command, ...args].map(expand), {
      sandboxed: server.sandboxed,
      env: { ...folders, ...expandAll(env) },
      cwd: resolve(workspace.places.cwd, expand(cwd)),
    });
    return stdioTransport(child, onEnd);
  }
  if (!HTTP_TYPES.includes(type) || !url)
    throw new Error('its entry needs a "command", or a "url" of type http or sse');
  if (!/^https?:/i.test(expand(url)) || !URL.canParse(expand(url))) throw new Error(`${url} is not an HTTP address`);
  refuseIfDenied({ url: expand(url) });
  const target = { url: new URL(expand(url)), headers: expandAll(headers), sse: type === "sse" };
  const hasOwnToken = Object.keys(target.headers).some((name) => name.toLowerCase() === "authorization");
  if (hasOwnToken) return httpTransport(target, workspace.env, onEnd);

  const { clientId, clientSecret, ...oauth } = server.config.oauth ?? {};
  const client = { clientId: clientId && expand(clientId), clientSecret: clientSecret && expand(clientSecret) };
  const account = new Account(server.name, target.url, { ...oauth, ...client }, workspace);
  onAccount(account);
  return httpTransport({ ...target, authorize: (fetch) => account.authorized(fetch) }, workspace.env, onEnd);
}

/**
 * The client's own stdio transport starts the process itself, outside the sandbox, so this one takes a running child.
 * `onEnd` is told why the server has failed, and should close the transport.
 */
async function stdioTransport(child: Child, onEnd: (reason: string) => void): Promise<Transport> {
  let stderr = "";
  child.stdin.on("error", () => {});
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-KEPT_STDERR_CHARACTERS);
  });
  const { ReadBuffer } = await import("@modelcontextprotocol/client");
  const buffer = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });
  const deliver = (): void => {
    for (;;) {
      try {
        const message = buffer.readMessage();
        if (!message) return;
        transport.onmessage?.(message);
      } catch {
        // A log line in JSON. The buffer skips other banners by itself.
      }
    }
  };
  const transport: Transport = {
    async start() {
      child.stdout.on("data", (chunk: Buffer) => {
        try {
          buffer.append(chunk);
        } catch {
          return onEnd("it sent a message of over 32 MiB");
        }
        deliver();
      });
      void child.ended.then(({ exitCode }) => {
        const lastWords = oneLine(stderr, KEPT_STDERR_CHARACTERS);
        const missing = exitCode === 127 && /exec: (.*): not found$/.exec(lastWords)?.[1];
        if (missing) return onEnd(`the program ${missing} was not found. Install it, or give its whole path`);
        onEnd(
          `it ${exitCode === undefined ? "was ended" : `exited with code ${exitCode}`}${lastWords && `: ${lastWords}`}`,
        );
      });
    },
    async send(message) {
      child.stdin.write(`${JSON.stringify(message)}\n`);
    },
    async close() {
      transport.onclose?.();
      child.stdin.end();
      await Promise.race([child.ended, sleep(EXIT_GRACE_MS, undefined, { ref: false })]);
      await child.stop();
    },
  };
  return transport;
}
