import { expect, test } from "vitest";
import { mcpFlag, runCalls, serve, stubServer } from "../../support/extensions.js";
import { cappedWorld, many } from "../../support/limits.js";
import { createWorld } from "../../support/world.js";

const MIB = 1024 * 1024;
const ALLOW = "--allowedTools=mcp__*";
const patient = { env: { MCP_TIMEOUT: "50000" } };

test("a message may have 32 MiB, over stdio or HTTP", async () => {
  const { url } = await serve((_, response) => response.end(Buffer.alloc(32 * MIB + 1)));
  const servers = { piped: stubServer({ tools: ["big"] }), flood: { url } };
  const calls = [31, 32].map((size) => ["mcp__piped__big", { size: size * MIB }]);
  const { texts, stderr } = await runCalls(await createWorld(), calls, [mcpFlag(servers), ALLOW], patient);
  expect(texts).toEqual([expect.stringContaining("xEND"), expect.stringContaining("over 32 MiB")]);
  expect(stderr).toContain("flood failed: it sent a message of over 32 MiB");
});

test("a server that speaks only the 2026 protocol is reached too", async () => {
  const script = `
    import { McpServer } from "@modelcontextprotocol/server";
    import { serveStdio } from "@modelcontextprotocol/server/stdio";
    serveStdio(() => {
      const server = new McpServer({ name: "modern", version: "1" });
      server.registerTool("hello", {}, () => ({ content: [{ type: "text", text: "hi" }] }));
      return server;
    }, { legacy: "reject" });`;
  const modern = { command: process.execPath, args: ["--input-type=module", "-e", script], cwd: import.meta.dirname };
  const { texts } = await runCalls(
    await createWorld(),
    [["mcp__modern__hello"]],
    [mcpFlag({ modern }), ALLOW],
    patient,
  );
  expect(texts).toEqual(["hi"]);
});

/** A server over HTTP. `results` has the JSON text of each method's result. */
async function serveResults(results) {
  const initialize = JSON.stringify({
    protocolVersion: "2025-06-18",
    capabilities: { tools: {} },
    serverInfo: { name: "stub", version: "1" },
  });
  const { url } = await serve(async (request, response) => {
    const { id, method } = JSON.parse((await request.toArray()).join("") || "{}");
    if (id === undefined) return response.writeHead(request.method === "POST" ? 202 : 405).end();
    const message = `{"jsonrpc":"2.0","id":${id},"result":${{ initialize, ...results }[method]}}`;
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(`data: ${message.replaceAll("\n", "\r\ndata: ")}\r\n\r\n`);
  });
  return { url };
}

test("an event is capped as a whole, in bytes and in lines, and a stream of many events is not", async () => {
  const flood = async (text) => {
    const type = { "content-type": "text/event-stream" };
    return { url: (await serve((_, response) => response.writeHead(200, type).end(text))).url };
  };
  const servers = {
    short: await flood("data: x\n".repeat(4_000_000)),
    long: await flood(`data: ${"x".repeat(1000)}\r\n`.repeat(34_000)),
    events: await flood(": ping\r\n\r\n".repeat(300_000)),
    pretty: await serveResults({ "tools/list": `{"tools":${"\n".repeat(200_000)}[{"name":"a"}]}` }),
  };
  const world = await cappedWorld();
  const { code, stderr } = await world.run(["-p", "go", mcpFlag(servers)], patient);
  expect(code).toBe(0);
  expect(stderr).toContain("short failed: it sent a message of over 250,000 lines");
  expect(stderr).toContain("long failed: it sent a message of over 32 MiB");
  expect(stderr).toContain("events failed: the connection closed");
  expect(JSON.stringify(world.api.requests[0].tools)).toContain("mcp__pretty__a");
});

test("a schema that is too deep or too large costs only its tool, and deep data only itself", async () => {
  const nested = (depth) => `${'{"items":'.repeat(depth - 1)}{}${"}".repeat(depth - 1)}`;
  const schemas = {
    fits: nested(100),
    deep: nested(101),
    deeper: nested(20_000),
    wide: JSON.stringify({ properties: Object.fromEntries(many(200_000, (n) => [`p${n}`, {}])) }),
  };
  const tools = Object.entries(schemas).map(([name, schema]) => `{"name":"${name}","inputSchema":${schema}}`);
  const odd = await serveResults({
    "tools/list": `{"tools":[${[...tools, ...many(300, () => "{}")]}]}`,
    "tools/call": `{"content":[],"structuredContent":${nested(20_000)}}`,
  });
  const flags = [mcpFlag({ odd }), ALLOW];
  const { texts, stderr } = await runCalls(await cappedWorld(), [["mcp__odd__fits"]], flags, patient);
  expect(texts).toEqual([expect.stringContaining("left out: it is nested over 100 deep")]);
  expect(stderr.match(/odd: skipped the tool deep(er)? .*nested over 100 deep/g)).toHaveLength(2);
  expect(stderr).toMatch(/odd: skipped the tool wide .*over 200,000 characters/);
  expect(stderr).toContain("odd: skipped 293 more tools");
});

test("a server may list 5,000 tools, of which 500 are named and all are found", async () => {
  const listing = (count) =>
    serveResults({ "tools/list": JSON.stringify({ tools: many(count, (n) => ({ name: `manage_record_${n}` })) }) });
  const servers = { fits: await listing(5000), over: await listing(10_000) };
  const world = await cappedWorld();
  const search = ["mcp__search_tools", { query: "manage_record_999" }];
  const { texts, stderr } = await runCalls(world, [search], [mcpFlag(servers), ALLOW], patient);
  expect(stderr).toContain("over failed: it lists over 5,000 tools");
  expect(JSON.stringify(world.api.requests[0])).toContain("and 4500 more");
  expect(JSON.stringify(world.api.requests[0]).length).toBeLessThan(30_000);
  expect(texts).toEqual([expect.stringContaining("mcp__fits__manage_record_999")]);
});
