// Servers on loopback for the allow-list's tests. No name is ever resolved: the stub proxy takes each to 127.0.0.1.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { onTestFinished } from "vitest";

/** Gives the port. */
export async function listen(server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** Answers each request with its method, host, path and body. */
export async function startSite() {
  const seen = [];
  const server = createServer(async (incoming, response) => {
    seen.push(incoming);
    const body = await incoming.toArray().catch(() => []);
    response.end(`site: ${incoming.method} ${incoming.headers.host}${incoming.url} ${body.join("")}`);
  });
  return { port: await listen(server), seen };
}

/** Stands for the proxy of the user's company. */
export async function startOwnProxy() {
  const seen = [];
  const server = createServer((incoming, response) => {
    seen.push(incoming);
    const { port, pathname, search } = new URL(incoming.url);
    const { method, headers } = incoming;
    const outgoing = request({ host: "127.0.0.1", port, path: pathname + search, method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(outgoing.on("error", () => response.destroy()));
  });
  server.on("connect", (incoming, client) => {
    seen.push(incoming);
    const far = connect(Number(incoming.url.split(":").at(-1)), "127.0.0.1", () => {
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(far).pipe(client);
    });
    far.on("error", () => client.end("HTTP/1.1 503 Unavailable\r\n\r\n"));
  });
  const url = `http://me:made-up@127.0.0.1:${await listen(server)}`;
  return { env: { http_proxy: url, https_proxy: url }, seen };
}
