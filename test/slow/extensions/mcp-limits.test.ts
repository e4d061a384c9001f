import { expect, test } from "vitest";
import { mcpFlag, runCalls, serve, stubServer } from "../../support/extensions.js";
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
