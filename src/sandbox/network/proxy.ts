// An HTTP proxy that lets through only what its gate admits. It never ends TLS, so of HTTPS it sees the host alone.
import { once } from "node:events";
import {
  type ClientRequest,
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  request as requestHttp,
  type Server,
  type ServerResponse,
  STATUS_CODES,
} from "node:http";
import { request as requestHttps } from "node:https";
import { connect, type LookupFunction, type Socket } from "node:net";
import { pipeline } from "node:stream";
import { messageOf } from "../../base/errors.js";
import { withDeadline } from "../../base/time.js";
import type { Env } from "../../files/places.js";
import { LocalAddressError } from "../../net/addresses.js";
import { ADDRESS_ATTEMPT_MS, CONNECT_TIMEOUT_MS, proxyFor, proxyLogin } from "../../net/http.js";
import { entryFor, parseAuthority, type Target, targetOf, withoutBrackets } from "../../policy/hosts.js";

const TOO_SLOW = `no connection within ${CONNECT_TIMEOUT_MS / 1000} s`;
/** Headers that a proxy must not pass on. `proxy-authorization` also holds the command's tag. */
const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|expect)$/;
const CHALLENGE = 'Basic realm="minicoder"';

/** Decides for one command, and hears what became of its requests. */
export interface Gate {
  /** Called before the name is looked up, because a look-up would itself carry data out. */
  admits(target: Target, userAgent?: string): Promise<boolean>;
  /** The target was admitted, and could not be reached. */
  failed(target: Target, error: unknown): void;
}

export interface ProxyOptions {
  /** Names the user's own proxy. */
  env: Env;
  lookup: LookupFunction;
  /** `tag` is the user name that the client gave. Without a gate, the client is asked for one. */
  gateFor(tag: string, client: Socket, target: Target): Promise<Gate | undefined>;
}

class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** The proxy does not listen itself: the gateway hands it each connection. */
export function createProxy(options: ProxyOptions): Server {
  // Each plain request is judged by itself, since one connection can carry requests for many hosts.
  const server = createServer({ requestTimeout: 0 }, (request, response) => {
    forward(request, response, options).catch((error: unknown) => {
      if (response.headersSent) return void response.destroy();
      response.writeHead(statusOf(error), { connection: "close", "proxy-authenticate": CHALLENGE });
      response.end(`minicoder's sandbox: ${messageOf(error)}\n`);
    });
  });
  return server.on("connect", (request: IncomingMessage, client: Socket, head: Buffer) => {
    client.on("error", () => {});
    tunnel(request, client, head, options).catch((error: unknown) => {
      const status = statusOf(error);
      const headers = `connection: close\r\ncontent-length: 0\r\nproxy-authenticate: ${CHALLENGE}`;
      client.resume().end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n`);
    });
  });
}

function statusOf(error: unknown): number {
  if (error instanceof Refusal) return error.status;
  return error instanceof LocalAddressError ? 403 : 502;
}

/** Runs `reach` only if the gate admits the target. */
async function ifAdmitted<T>(
  { headers, socket }: IncomingMessage,
  target: Target,
  { gateFor }: ProxyOptions,
  reach: () => Promise<T>,
): Promise<T> {
  const login = headers["proxy-authorization"]?.replace(/^basic /i, "") ?? "";
  const gate = await gateFor(Buffer.from(login, "base64").toString().split(":")[0] ?? "", socket, target);
  if (!gate) throw new Refusal(407, "this proxy is for sandboxed commands only.");
  if (!(await gate.admits(target, headers["user-agent"]))) {
    throw new Refusal(403, `${entryFor(target)} is not on the allow-list.`);
  }
  return reach().catch((error: unknown) => {
    gate.failed(target, error);
    throw error;
  });
}

async function tunnel(request: IncomingMessage, client: Socket, head: Buffer, options: ProxyOptions): Promise<void> {
  const { host, port } = parseAuthority(request.url ?? "") ?? {};
  if (!host || !port) throw new Refusal(400, "CONNECT needs HOST:PORT.");
  const target = { host, port };
  const far = await ifAdmitted(request, target, options, () => {
    const upstream = proxyFor(new URL(`https://${host}:${port}`), options.env);
    return upstream ? tunnelThrough(upstream, target) : dial(target, options.lookup);
  });
  client.write("HTTP/1.1 200 Connection established\r\n\r\n");
  far.write(head);
  joinSockets(client, far);
}

async function forward(request: IncomingMessage, response: ServerResponse, options: ProxyOptions): Promise<void> {
  const { method, url: address = "" } = request;
  const url = /^http:\/\//i.test(address) && URL.canParse(address) ? new URL(address) : undefined;
  const target = url && targetOf(url);
  if (!target) throw new Refusal(400, "a request needs a whole http:// address. HTTPS goes through CONNECT.");
  // The client's own Host header could name another site on the same server.
  const headers = { ...endToEnd(request.headers), host: url.host };
  const path = url.pathname + url.search;
  const answer = await ifAdmitted(request, target, options, async () => {
    const upstream = proxyFor(url, options.env);
    const socket = upstream ? undefined : await dial(target, options.lookup);
    const outgoing = upstream
      ? requestViaProxy(upstream, method, url.origin + path, headers)
      : requestHttp({ method, path, headers, createConnection: () => socket });
    const answered = new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on("response", resolve).on("error", reject);
      outgoing.on("close", () => reject(new Error("it closed the connection without an answer")));
    });
    if (request.socket.destroyed) outgoing.destroy();
    response.on("close", () => outgoing.destroy());
    request.pipe(outgoing);
    const answer = await answered;
    if (upstream && answer.statusCode === 407) throw new Error("the user's own proxy answered 407");
    return answer;
  });
  // Node frames the body anew, as the client's version of HTTP needs it.
  const { "transfer-encoding": _framing, ...answerHeaders } = endToEnd(answer.headers);
  pipeline(answer, response.writeHead(answer.statusCode ?? 502, answerHeaders), () => {});
}

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name)));
}

function requestViaProxy(
  upstream: URL,
  method: string | undefined,
  path: string,
  headers: IncomingHttpHeaders,
): ClientRequest {
  const request = upstream.protocol === "https:" ? requestHttps : requestHttp;
  // Without `servername`, TLS would take it from the Host header, which names the target.
  const servername = /[a-z]$/.test(upstream.hostname) ? upstream.hostname : "";
  return request(upstream.origin, {
    method,
    path,
    headers: { ...headers, ...proxyLogin(upstream) },
    agent: false,
    servername,
  });
}

async function tunnelThrough(upstream: URL, { host, port }: Target): Promise<Socket> {
  const outgoing = requestViaProxy(upstream, "CONNECT", `${host}:${port}`, { host: `${host}:${port}` }).end();
  const [answer, socket, head] = await awaitEvent(outgoing, "connect");
  const far = socket as Socket;
  const { statusCode } = answer as IncomingMessage;
  if (statusCode === 200) {
    far.unshift(head);
    return far;
  }
  far.destroy();
  throw new Error(`the user's own proxy answered ${statusCode}`);
}

export async function dial({ host, port }: Target, lookup: LookupFunction): Promise<Socket> {
  const attempts = { autoSelectFamily: true, autoSelectFamilyAttemptTimeout: ADDRESS_ATTEMPT_MS };
  const socket = connect({ host: withoutBrackets(host), port, lookup, noDelay: true, ...attempts });
  await awaitEvent(socket, "connect");
  return socket;
}

/** Waits for the event, and gives the connection up if that takes too long. */
function awaitEvent(connection: Socket | ClientRequest, event: string): Promise<unknown[]> {
  connection.on("error", () => {});
  return withDeadline(once(connection, event), CONNECT_TIMEOUT_MS, TOO_SLOW).catch((error: unknown) => {
    connection.destroy();
    throw error;
  });
}

/** Each direction ends by itself, since a client may finish sending and still await the answer. */
export function joinSockets(near: Socket, far: Socket): void {
  near.allowHalfOpen = true;
  far.allowHalfOpen = true;
  near.pipe(far).pipe(near);
  near.on("error", () => {}).on("close", () => far.destroySoon());
  far.on("error", () => {}).on("close", () => near.destroySoon());
  if (near.destroyed) far.destroy();
}
