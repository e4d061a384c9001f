import { expect, test } from "vitest";
import { mcpFlag, runCalls, stubServer } from "../support/extensions.js";
import { createWorld } from "../support/world.js";

const ALLOW = "--allowedTools=mcp__*";
const patient = { env: { MCP_TIMEOUT: "50000" } };

test("a result's structured data goes with its text, unless it only repeats it", async () => {
  const result = (text, structuredContent) => [
    "mcp__s__result",
    { content: [{ type: "text", text }], structuredContent },
  ];
  const calls = [
    result("1 ticket found", { tickets: [{ id: 7 }] }),
    result('{ "b": 2, "a": 1 }', { a: 1, b: 2 }),
    result("plain", { result: "plain" }),
  ];
  const flags = [mcpFlag({ s: stubServer({ tools: ["result"] }) }), ALLOW];
  const { texts } = await runCalls(await createWorld(), calls, flags, patient);
  expect(texts).toEqual(['1 ticket found\n{"tickets":[{"id":7}]}', '{ "b": 2, "a": 1 }', "plain"]);
});

test("a 2026 server that does not know the method initialize gets the newer handshake", async () => {
  const script = `
    import { McpServer } from "@modelcontextprotocol/server";
    import { serveStdio } from "@modelcontextprotocol/server/stdio";
    const write = process.stdout.write.bind(process.stdout);
    process.stdout.write = (line, ...rest) => {
      const { id, error } = JSON.parse(line);
      const unknown = { jsonrpc: "2.0", id, error: { code: -32601, message: "Method not found" } };
      return write(error ? JSON.stringify(unknown) + "\\n" : line, ...rest);
    };
    serveStdio(() => {
      const server = new McpServer({ name: "modern", version: "1" });
      server.registerTool("hello", {}, () => ({ content: [{ type: "text", text: "hi" }] }));
      return server;
    }, { legacy: "reject" });`;
  const s = { command: process.execPath, args: ["--input-type=module", "-e", script], cwd: import.meta.dirname };
  const { texts } = await runCalls(await createWorld(), [["mcp__s__hello"]], [mcpFlag({ s }), ALLOW], patient);
  expect(texts).toEqual(["hi"]);
});
