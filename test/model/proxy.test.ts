import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { expect, onTestFinished, test, vi } from "vitest";
import { createFetch, proxyFor } from "../../src/net/http.js";
import { call, startFakeApi } from "../support/fake-api.js";
import { createWorld, KEY, testWith } from "../support/world.js";
import { askAt } from "./ask.js";

// No resolver knows this name, so only the stub proxy can lead to it.
const HOST = "models.test";

async function listen(server) {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return server.address().port;
}

function splice(socket, port) {
  const onward = connect(port, "127.0.0.1").on("error", () => socket.destroy());
  socket.on("error", () => {}).on("close", () => onward.destroy());
  socket.pipe(onward).pipe(socket);
}

/** Whatever it is asked for, it leads to `port` on loopback. `answer` replaces its reply to CONNECT. */
async function startProxy(port, answer) {
  const seen = [];
  const server = createServer((incoming, response) => {
    const { url, method, headers } = incoming;
    seen.push({ url, headers });
    const onward = request({ host: "127.0.0.1", port, path: new URL(url).pathname, method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    incoming.pipe(onward);
  });
  server.on("connect", ({ url, headers }, socket) => {
    seen.push({ url, headers });
    if (answer) return answer(socket);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    splice(socket, port);
  });
  return { seen, host: `127.0.0.1:${await listen(server)}` };
}

testWith("openssl")("HTTPS_PROXY tunnels, hides the key from the proxy, and still checks the certificate", async () => {
  const world = await createWorld({ replies: [call("Read", { file_path: "a" }), "tunnelled"], files: { a: "x" } });
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(world.outside, name));
  const options = `req -x509 -newkey rsa:2048 -nodes -subj /CN=${HOST} -addext subjectAltName=DNS:${HOST}`;
  execFileSync("openssl", [...options.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  const tls = createTlsServer({ key: readFileSync(key), cert: readFileSync(cert) }, (socket) =>
    splice(socket, new URL(world.api.url).port),
  );
  const proxy = await startProxy(await listen(tls));
  const env = { ANTHROPIC_BASE_URL: `https://${HOST}`, HTTPS_PROXY: `http://me:p%40ss@${proxy.host}` };

  const trusted = await world.run(["-p", "go", "--no-sandbox"], { env: { ...env, NODE_EXTRA_CA_CERTS: cert } });
  expect(trusted).toMatchObject({ code: 0, stdout: "tunnelled\n" });
  expect(proxy.seen).toMatchObject([
    { url: `${HOST}:443`, headers: { "proxy-authorization": `Basic ${btoa("me:p@ss")}` } },
  ]);
  expect(JSON.stringify(proxy.seen)).not.toContain(KEY);
  expect(world.api.headers[0]).not.toHaveProperty("proxy-authorization");

  const { error } = await askAt(env.ANTHROPIC_BASE_URL, { env });
  expect(error.message).toMatch(/certificate .* is not trusted.*NODE_EXTRA_CA_CERTS/);
  expect(world.api.headers).toHaveLength(2);
});

test("HTTP_PROXY carries a plain request, also with a bare % in its password", async () => {
  const api = await startFakeApi();
  onTestFinished(api.close);
  const proxy = await startProxy(new URL(api.url).port);
  const { reply } = await askAt(`http://${HOST}`, { env: { http_proxy: `me:100%@${proxy.host}` } });
  expect(reply.stopReason).toBe("end_turn");
  expect(proxy.seen).toMatchObject([
    { url: `http://${HOST}/v1/messages`, headers: { "proxy-authorization": `Basic ${btoa("me:100%")}` } },
  ]);
});

test.for([
  ["407 Login", /proxy wants a login/],
  ["403 Forbidden", /denied access.*any proxy/],
])("a proxy that answers %s is named as a cause", async ([status, message]) => {
  const proxy = await startProxy(0, (socket) => socket.end(`HTTP/1.1 ${status}\r\nContent-Length: 0\r\n\r\n`));
  const { error } = await askAt(`https://${HOST}`, { env: { HTTPS_PROXY: proxy.host } });
  expect(error.message).toMatch(message);
});

test("a proxy that never answers runs into the connection deadline, and its password is not shown", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const proxy = await startProxy(0, () => vi.advanceTimersByTime(20_000));
  const env = { HTTPS_PROXY: `me:hunter2@${proxy.host}` };
  const { error } = await askAt(`https://${HOST}`, { env, maxRetries: 0 });
  expect(error.message).toContain(`through the proxy ${proxy.host} (no connection within 20 s). Check HTTPS_PROXY`);
});

test("a proxy of another kind is refused, not passed by", async () => {
  const { error } = await askAt(`https://${HOST}`, { env: { HTTPS_PROXY: "socks5://127.0.0.1:1" } });
  expect(error.message).toMatch(/^HTTPS_PROXY is not the address of an HTTP proxy/);
});

test.for([
  ["https://a.models.test", "", true],
  ["https://a.models.test", "*", false],
  ["https://a.models.test", "other.test, .models.test", false],
  ["https://models.test", "*.MODELS.test", false],
  ["https://mymodels.test", "models.test", true],
  ["https://models.test", "models.test:443", false],
  ["https://models.test:8443", "models.test:443", true],
  ["https://10.1.2.3", "10.0.0.0/8", false],
  ["https://11.1.2.3", "10.0.0.0/8", true],
  ["https://localhost:8080", "", false],
  ["https://[::1]", "", false],
  ["http://models.test", "", false],
])("%s with NO_PROXY=%j goes through HTTPS_PROXY: %s", ([url, NO_PROXY, proxied]) => {
  expect(proxyFor(new URL(url), { HTTPS_PROXY: "proxy.test:3128", NO_PROXY }) !== undefined).toBe(proxied);
});

test("createFetch sends a body, and returns redirects and empty answers as they are", async () => {
  const server = createServer((incoming, response) =>
    incoming.pipe(response.writeHead(Number(incoming.url.slice(1)), { location: "/200" })),
  );
  const url = `http://127.0.0.1:${await listen(server)}`;
  const post = (status) => createFetch({})(`${url}/${status}`, { method: "POST", body: "é" });
  expect(await (await post(200)).text()).toBe("é");
  expect((await post(204)).status).toBe(204);
  expect((await post(302)).headers.get("location")).toBe("/200");
});
