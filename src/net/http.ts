// HTTP over node:http. The global fetch costs a third of the start-up time on Node 20, and it ignores proxy variables.

import type { Agent, ClientRequest, IncomingMessage } from "node:http";
import type { LookupFunction } from "node:net";
import type { Readable } from "node:stream";
import { codeOf, UserError } from "../base/errors.js";
import { startTimer, type Timer } from "../base/time.js";
import { VERSION } from "../base/version.js";
import type { Env } from "../files/places.js";

export const CONNECT_TIMEOUT_MS = 20_000;
/** Node gives each of a host's addresses only 250 ms, which fails on a slow link. */
export const ADDRESS_ATTEMPT_MS = 2000;
/** An idle connection is closed before a router is likely to forget it. */
const POOL_OPTIONS = { keepAlive: true, timeout: 30_000, autoSelectFamilyAttemptTimeout: ADDRESS_ATTEMPT_MS };
/** Connection pools, by protocol or tunnel. They hold no keys, so all agents in a process share them. */
const pools = new Map<string, Agent>();

export interface HttpRequest {
  env: Env;
  method?: string;
  headers?: Record<string, string>;
  body?: string | Uint8Array;
  /** Finds the host's addresses, unless the request goes through a proxy. */
  lookup?: LookupFunction;
  /** Ends the request, and the reading of its body. It is the caller's deadline too. */
  signal?: AbortSignal | null;
}

/** Resolves when the headers are in. It never follows a redirect, so no key can be carried to another host. */
export async function sendRequest(url: URL, request: HttpRequest): Promise<IncomingMessage> {
  const { signal } = request;
  const outgoing = await openRequest(url, request);
  let connecting: Timer | undefined;
  try {
    return await new Promise((resolve, reject) => {
      // Rejected here as well, because a request that still waits for its tunnel reports nothing.
      const fail = (error: Error): void => {
        reject(error);
        // An error given here would be thrown on a socket that has no listener once the whole answer is in.
        outgoing.destroy();
      };
      const abort = (): void => fail(Object.assign(new Error("The request was stopped."), { name: "AbortError" }));
      const late = (): void =>
        fail(Object.assign(new Error(`no connection within ${CONNECT_TIMEOUT_MS / 1000} s`), { code: "ETIMEDOUT" }));
      connecting = startTimer(CONNECT_TIMEOUT_MS, late);
      const connected = connecting.cancel;
      outgoing.on("socket", (socket) => (socket.connecting ? socket.once("connect", connected) : connected()));
      outgoing.on("response", resolve).on("error", reject);
      outgoing.on("close", () => signal?.removeEventListener("abort", abort));
      signal?.addEventListener("abort", abort, { once: true });
      if (signal?.aborted) abort();
      else outgoing.end(request.body);
    });
  } catch (error) {
    // The server closed an idle connection just as it was taken. Each retry uses up one, so the retries end.
    if (outgoing.reusedSocket && ["ECONNRESET", "EPIPE"].includes(codeOf(error) ?? ""))
      return sendRequest(url, request);
    throw error;
  } finally {
    connecting?.cancel();
  }
}

async function openRequest(url: URL, { env, method, headers, lookup }: HttpRequest): Promise<ClientRequest> {
  const proxy = proxyFor(url, env);
  const tunnel = url.protocol === "https:" ? proxy : undefined;
  const first = proxy && !tunnel ? proxy : url;
  const client = first.protocol === "https:" ? await import("node:https") : await import("node:http");
  const poolName = tunnel?.href ?? `${first.protocol}${lookup ? " own look-up" : ""}`;
  const agent =
    pools.get(poolName) ??
    (tunnel
      ? new (await import("https-proxy-agent")).HttpsProxyAgent(tunnel, POOL_OPTIONS)
      : new client.Agent(POOL_OPTIONS));
  pools.set(poolName, agent);
  if (first === url) return client.request(url, { method, headers, agent, lookup: tunnel ? undefined : lookup });

  const extra = { host: url.host, ...proxyLogin(first) };
  const path = url.origin + url.pathname + url.search;
  return client.request(first.origin, { method, path, headers: { ...headers, ...extra }, agent });
}

/** The header for the user name and password in a proxy's address. */
export function proxyLogin({ username, password }: URL): Record<string, string> {
  const login = Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64");
  return username ? { "proxy-authorization": `Basic ${login}` } : {};
}

/** The proxy that the usual variables name for this address. Loopback never goes through one. */
export function proxyFor(url: URL, env: Env): URL | undefined {
  const name = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const setting = (env[name.toLowerCase()] || env[name])?.trim();
  if (!setting || /^(localhost|.+\.localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])$/.test(url.hostname)) return undefined;
  const exceptions = (env.no_proxy || env.NO_PROXY || "").toLowerCase().split(/[\s,]+/);
  if (exceptions.some((entry) => isExcepted(url, entry))) return undefined;
  // A bare % in a password would fail to decode later.
  const address = (setting.includes("://") ? setting : `http://${setting}`).replace(/%(?![\da-f]{2})/gi, "%25");
  if (/^https?:/i.test(address) && URL.canParse(address)) return new URL(address);
  throw new UserError(`${name} is not the address of an HTTP proxy. Write it as http://HOST:PORT, or unset it.`);
}

/** An entry is "*", a host with its subdomains, either with a port, or an IPv4 range such as 10.0.0.0/8. */
function isExcepted({ hostname, port, protocol }: URL, entry: string): boolean {
  const [range = "", bits] = entry.split("/");
  if (bits) {
    const network = (ip: string): number =>
      Math.floor(ip.split(".").reduce((sum, part) => sum * 256 + Number(part), 0) / 2 ** (32 - Number(bits)));
    return network(hostname) === network(range);
  }
  const suffix = `.${entry.replace(/^\*?\./, "")}`;
  const names = [hostname, `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`, hostname.replace(/[[\]]/g, "")];
  return entry === "*" || (entry !== "" && names.some((name) => `.${name}`.endsWith(suffix)));
}

/** `sendRequest` in the shape of the standard fetch, for libraries that want one. A redirect is returned as it is. */
export function createFetch(env: Env): (input: string | URL, init?: RequestInit) => Promise<Response> {
  return async (input, init) => {
    const { Readable } = await import("node:stream");
    const given = new Request(input, { ...init, signal: null });
    const body = given.body ? new Uint8Array(await given.arrayBuffer()) : undefined;
    // Some gateways refuse a request without a user agent.
    const headers = { "user-agent": `minicoder/${VERSION}`, ...Object.fromEntries(given.headers) };
    const answer = await sendRequest(new URL(input), {
      env,
      method: given.method,
      headers,
      body,
      signal: init?.signal,
    });
    const { statusCode: status = 500, statusMessage: statusText } = answer;
    const empty = [204, 205, 304].includes(status);
    if (empty) answer.resume();
    const response = new Response(empty ? null : (Readable.toWeb(answer) as ReadableStream), { status, statusText });
    for (const [name, value] of Object.entries(answer.headers)) response.headers.set(name, String(value));
    return response;
  };
}

/** Stops reading once the text is longer than `maxCharacters`. */
export async function readText(stream: Readable, maxCharacters: number): Promise<string> {
  let text = "";
  for await (const piece of stream.setEncoding("utf8")) {
    text += piece;
    if (text.length > maxCharacters) break;
  }
  return text;
}
