// The allow-list's proxy by itself. Its look-up is a stub that takes every name to a server on loopback.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import fc from "fast-check";
import { expect, test } from "vitest";
import { checkedLookup } from "../../src/net/addresses.js";
import { createProxy } from "../../src/sandbox/network/proxy.js";
import { listen, startOwnProxy, startSite } from "../support/stub-proxy.js";

const LOGIN = `Proxy-Authorization: Basic ${btoa("tag:x")}\r\n`;
const CLOSE = "Connection: close\r\n";

async function startProxy({ env = {}, lookup } = {}) {
  const looked = [];
  const failures = [];
  const toLoopback = (name, _, done) => {
    looked.push(name);
    setImmediate(done, null, [{ address: "127.0.0.1", family: 4 }]);
  };
  const gate = { admits: async ({ host }) => host === "ok.test", failed: (_, error) => failures.push(error.message) };
  const proxy = createProxy({
    env,
    lookup: lookup ?? toLoopback,
    gateFor: (tag) => (tag === "tag" ? gate : undefined),
  });
  const port = await listen(createServer({ allowHalfOpen: true }, (client) => proxy.emit("connection", client)));
  /** Gives all that comes back before the connection closes. */
  async function send(text, { end = false } = {}) {
    const socket = connect(port, "127.0.0.1");
    socket[end ? "end" : "write"](text);
    return (await socket.toArray().catch(() => [])).join("");
  }
  return { send, looked, failures, port };
}

const plain = (address, more = CLOSE) => `GET ${address} HTTP/1.1\r\nHost: front.test\r\n${LOGIN}${more}\r\n`;
const tunnel = (authority) => `CONNECT ${authority} HTTP/1.1\r\n${LOGIN}\r\n`;

test("each request on a connection is judged, before any look-up, and the tag goes no further", async () => {
  const [site, proxy] = [await startSite(), await startProxy()];
  const post = `POST http://ok.test:${site.port}/a?b HTTP/1.1\r\nHost: front.test\r\n${LOGIN}`;
  const answers = await proxy.send(
    `${post}Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n${plain(`http://no.test:${site.port}/`)}`,
  );
  expect(answers).toMatch(new RegExp(`200 OK.*site: POST ok.test:${site.port}/a\\?b hi.*403 Forbidden`, "s"));
  expect(await proxy.send(tunnel(`no.test:${site.port}`))).toContain("403 Forbidden");
  expect(await proxy.send(`CONNECT ok.test:${site.port} HTTP/1.1\r\n\r\n`)).toContain("407");
  expect(proxy.looked).toEqual(["ok.test"]);
  expect(site.seen.map(({ headers }) => headers["proxy-authorization"])).toEqual([undefined]);
});

test("a tunnel carries early bytes, and a large answer after the client has finished", async () => {
  const answerLate = (socket) => {
    const chunks = [];
    socket.on("data", (chunk) => chunks.push(chunk)).on("end", () => socket.end(chunks.join("").repeat(500_000)));
  };
  const port = await listen(createServer({ allowHalfOpen: true }, answerLate));
  const answer = await (await startProxy()).send(`${tunnel(`ok.test:${port}`)}early`, { end: true });
  expect(answer.split("\r\n\r\n")[1].length).toBe(2_500_000);
});

test("an allowed name that leads to loopback is refused", async () => {
  const site = await startSite();
  const proxy = await startProxy({ lookup: checkedLookup(async () => [{ address: "127.0.0.1", family: 4 }]) });
  expect(await proxy.send(tunnel(`ok.test:${site.port}`))).toContain("403");
  expect(await proxy.send(plain(`http://ok.test:${site.port}/`))).toMatch(/403.*leads to 127.0.0.1/s);
  expect(site.seen).toEqual([]);
});

test("the user's own proxy gets the requests and its login, except for NO_PROXY, and its refusal is named", async () => {
  const [site, own] = [await startSite(), await startOwnProxy()];
  const proxy = await startProxy({ env: own.env });
  expect(await proxy.send(plain(`http://ok.test:${site.port}/a`))).toContain("site: GET ok.test");
  expect(await proxy.send(tunnel(`ok.test:${site.port}`) + plain("/b"))).toContain("site: GET front.test/b");
  const direct = await startProxy({ env: { ...own.env, NO_PROXY: "ok.test" } });
  expect(await direct.send(plain(`http://ok.test:${site.port}/a`))).toContain("site: GET ok.test");
  expect([proxy.looked, direct.looked]).toEqual([[], ["ok.test"]]);
  expect(own.seen.map(({ headers }) => atob(headers["proxy-authorization"].slice(6)))).toEqual([
    "me:made-up",
    "me:made-up",
  ]);

  const refusing = await listen(createServer((socket) => socket.resume().end("HTTP/1.1 407 No\r\n\r\n")));
  const stuck = await startProxy({ env: { https_proxy: `127.0.0.1:${refusing}` } });
  expect(await stuck.send(tunnel(`ok.test:${site.port}`))).toContain("502");
  expect(stuck.failures).toEqual(["the user's own proxy answered 407"]);
});

test("a server's broken answer ends that request alone", async () => {
  const proxy = await startProxy();
  const answers = [
    "",
    "junk\r\n\r\n",
    "HTTP/1.1 099 X\r\n\r\n",
    "HTTP/1.1 101 X\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
  ];
  for (const answer of answers) {
    const port = await listen(createServer((socket) => socket.once("data", () => socket.end(answer))));
    expect(await proxy.send(plain(`http://ok.test:${port}/`)), answer).toContain("502");
  }
});

test("no mangled request reaches a host that the gate refuses, or stops the proxy", async () => {
  const [site, proxy] = [await startSite(), await startProxy()];
  const noise = fc.constantFrom("", "", "", "", ..." @#?/\\:.%\t\0é", "\r\n", "no.test", "@no.test", "no.test#", "%2e");
  const request = fc.tuple(fc.boolean(), noise, fc.constantFrom("ok.test", "OK.test.", "no.test"), noise, noise, noise);
  const statuses = new Set();
  const runs = { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 150) };
  for (const [isTunnel, before, name, between, after, header] of fc.sample(request, runs)) {
    // Whatever is inserted, an admitted request is for the stub's port.
    const authority = `${before}${name}${between.replace(/[#?/\\]/, "")}:${site.port}${after.replace(/@.*/, "")}`;
    const text = isTunnel ? tunnel(authority) : plain(`http://${authority}/`, `X: ${header}\r\n`);
    const socket = connect(proxy.port, "127.0.0.1");
    socket.write(text);
    const [answer] = await once(socket, "data");
    socket.destroy();
    statuses.add(String(answer).slice(9, 12));
  }
  expect([...statuses].sort()).toEqual(["200", "400", "403"]);
  expect(new Set(proxy.looked)).toEqual(new Set(["ok.test"]));
  for (const { headers } of site.seen) expect(headers.host).toMatch(/^ok\.test\.?:\d+$/);
});
