import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { text as readBody } from "node:stream/consumers";
import { expect, test } from "vitest";
import { mcpFlag, runCalls, serve } from "../../support/extensions.js";
import { createWorld, UNCONFINED, until } from "../../support/world.js";

const ALLOW = "--allowedTools=mcp__*";
const patient = { env: { MCP_TIMEOUT: "50000", BROWSER: "true" } };
const send = (response, status, body, headers = {}) =>
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));

/** An MCP server with sessions. With `locked` it needs a token of its authority, whose refresh tokens work once. */
async function remote({ locked = false } = {}) {
  const state = { session: 0, calls: 0, issued: 0, refreshes: 0, access: "", refresh: "", isDown: false };
  state.beforeRefresh = async () => {};
  const authority = await serve(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, authority.url);
    const body = await readBody(request);
    if (pathname === "/register") return send(response, 201, { ...JSON.parse(body), client_id: "client" });
    if (pathname === "/authorize") {
      const location = `${searchParams.get("redirect_uri")}?code=good&state=${searchParams.get("state")}`;
      return response.writeHead(302, { location }).end();
    }
    if (pathname !== "/token") {
      const endpoints = {
        authorization_endpoint: "authorize",
        token_endpoint: "token",
        registration_endpoint: "register",
      };
      const urls = Object.fromEntries(
        Object.entries(endpoints).map(([key, path]) => [key, `${authority.url}/${path}`]),
      );
      return send(response, 200, { issuer: authority.url, response_types_supported: ["code"], ...urls });
    }
    const form = new URLSearchParams(body);
    if (state.isDown) return send(response, 503, { error: "temporarily_unavailable" });
    if (form.has("refresh_token")) {
      state.refreshes++;
      await state.beforeRefresh();
    }
    if (form.get("code") !== "good" && form.get("refresh_token") !== state.refresh)
      return send(response, 400, { error: "invalid_grant" });
    state.issued++;
    state.access = `made-up-access-${state.issued}`;
    state.refresh = `made-up-refresh-${state.issued}`;
    send(response, 200, { access_token: state.access, refresh_token: state.refresh, token_type: "Bearer" });
  });
  const server = await serve(async (request, response) => {
    const { url, headers } = request;
    if (url.includes("well-known"))
      return send(response, 200, { resource: server.url, authorization_servers: [authority.url] });
    if (locked && headers.authorization !== `Bearer ${state.access}`) return send(response, 401, {});
    if (request.method === "GET" && state.streams) {
      state.streams.add(response.on("close", () => state.streams.delete(response)));
      return response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    }
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method, params } = JSON.parse(await readBody(request));
    if (method === "initialize") state.session++;
    else if (!locked && headers["mcp-session-id"] !== `s${state.session}`) return send(response, 404, {});
    if (id === undefined) return response.writeHead(202).end();
    if (method === "tools/call") state.calls++;
    const result = {
      initialize: { ...params, capabilities: { tools: {} }, serverInfo: { name: "stub", version: "1" } },
      "tools/list": { tools: [{ name: "who", annotations: { readOnlyHint: true } }] },
      "tools/call": { content: [{ type: "text", text: `you are ${headers.authorization ?? "anyone"}` }] },
    }[method];
    send(response, 200, { jsonrpc: "2.0", id, result }, { "mcp-session-id": `s${state.session}` });
  });
  const flags = [mcpFlag({ web: { url: server.url, headers: { "x-team": "ours" } } }), ALLOW, "--no-checkpoints"];
  return { state, server, authority, flags };
}

/** Starts /mcp login at the prompt, and gives the address to which the authority sends the browser back. */
async function startLogin(world, flags) {
  const repl = world.start(flags, patient);
  const output = () => repl.stdout + repl.stderr;
  repl.child.stdin.write("/mcp login web\n");
  const page = await until(() => /http\S+code_challenge\S+/.exec(output())?.[0]);
  const callback = (await fetch(page, { redirect: "manual" })).headers.get("location");
  return { repl, output, callback };
}

async function signedIn() {
  const site = await remote({ locked: true });
  const world = await createWorld();
  const { repl, output, callback } = await startLogin(world, site.flags);
  repl.child.stdin.end(`http://127.0.0.1/callback?code=good&state=other\n${callback}\n`);
  await repl.done;
  expect(output()).toMatch(/not this sign-in's address.*Signed in to web/s);
  return { ...site, world };
}

const WHO = ["mcp__web__who"];
const HIDDEN = /^you are Bearer \[secret key( \d+)?, hidden by minicoder\]$/;

test("a forgotten session gets one new handshake, and each waiting call runs once", async () => {
  const { state, server, flags } = await remote();
  const world = await createWorld();
  world.api.replies.push(() => {
    state.session++;
    return { calls: [WHO, WHO, WHO] };
  });
  const { stderr } = await world.run(["-p", "go", ...flags], patient);
  expect(world.api.results().map(({ text }) => text)).toEqual(Array(3).fill("you are anyone"));
  expect(state).toMatchObject({ session: 3, calls: 3 });
  expect(stderr).not.toContain("MCP server");
  for (const { headers } of server.seen) expect(headers["user-agent"]).toMatch(/^minicoder\/\d/);
});

test("the event streams of forgotten sessions are closed", async () => {
  const { state, flags } = await remote();
  state.streams = new Set();
  const world = await createWorld();
  const forget = () => ++state.session && { calls: [WHO] };
  const onlyOneIsOpen = until(() => state.calls === 3 && state.streams.size === 1);
  world.api.replies.push(forget, forget, forget, { text: "done", wait: onlyOneIsOpen });
  const [{ code }] = await Promise.all([world.run(["-p", "go", ...flags], patient), onlyOneIsOpen]);
  expect(code).toBe(0);
});

test("a sign-in is asked for, made in the browser, kept private, and ended by /mcp logout", async () => {
  const { state, authority, flags } = await remote({ locked: true });
  const world = await createWorld();
  const before = await world.run(["-p", "go", ...flags], patient);
  expect(before.stderr).toContain("MCP server web needs a sign-in. Run /mcp login web");
  expect(authority.seen).toEqual([]);

  const { repl, output, callback } = await startLogin(world, flags);
  expect((await fetch(callback.replace(/state=.*/, "state=forged"))).status).toBe(400);
  expect(await (await fetch(callback)).text()).toContain("close this page");
  await until(() => /web +1 +connected.*Signed in to web/s.test(output()));
  repl.child.stdin.end();
  await repl.done;
  expect(JSON.stringify(authority.seen)).not.toContain("x-team");
  const folder = join(world.home, ".minicoder/mcp-sign-ins");
  const file = join(folder, readdirSync(folder)[0]);
  expect(statSync(file).mode & 0o777).toBe(0o600);

  const calls = [WHO, ["Read", { file_path: file }], ["Bash", { command: `cat ${folder}/*` }]];
  const { texts } = await runCalls(world, calls, flags, patient);
  expect(texts[0]).toMatch(HIDDEN);
  for (const text of texts.slice(1, UNCONFINED ? 2 : 3)) expect(text).not.toContain("access_token");
  expect(JSON.stringify(world.api.requests)).not.toContain(state.access);

  const after = await world.repl(["/mcp logout web"], flags, patient);
  expect(after.stdout).toMatch(/web +0 +needs \/mcp login web.*Signed out of web/s);
  expect(readdirSync(folder)).toEqual([]);
});

test("calls in two processes that meet an expired token share one refresh", async () => {
  const { state, server, flags, world } = await signedIn();
  const refused = () => server.seen.filter(({ headers }) => headers.authorization === "Bearer made-up-access-1").length;
  const other = await createWorld();
  const earlier = refused();
  state.access = "expired";
  state.beforeRefresh = () => until(() => refused() >= earlier + 2);
  const env = { ...patient.env, MINICODER_HOME: join(world.home, ".minicoder") };
  const runs = await Promise.all([world, other].map((each) => runCalls(each, [WHO], flags, { env })));
  for (const { texts } of runs) expect(texts[0]).toMatch(HIDDEN);
  expect(state.refreshes).toBe(1);

  world.api.replies.push(() => {
    state.access = "expired";
    return { calls: [WHO, WHO, WHO] };
  });
  await world.run(["-p", "go", ...flags], patient);
  expect(world.api.results().map(({ isError }) => isError)).toEqual([false, false, false]);
  expect(state.refreshes).toBe(2);
});

test("an authority that is down costs no sign-in, and one that refuses asks for a new one", async () => {
  const { state, flags, world } = await signedIn();
  const steps = [{ access: "expired", isDown: true }, { isDown: false }, { access: "expired", refresh: "revoked" }];
  const texts = [];
  for (const step of steps) {
    world.api.replies.push(() => Object.assign(state, step) && { calls: [WHO] });
  }
  await world.run(["-p", "go", ...flags], patient);
  for (const body of world.api.requests.slice(1)) texts.push(JSON.stringify(body.messages.at(-1)));
  expect(texts).toEqual(
    ["could not be renewed", "you are Bearer", "/mcp login web"].map((part) => expect.stringContaining(part)),
  );
});
