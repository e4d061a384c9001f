// The reference MCP servers from npm, unchanged. They are installed into a throw-away folder.
import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { mcpFlag, runCalls, serve, toolNames } from "../../support/extensions.js";
import { install } from "../../support/installer.js";
import { createWorld, until } from "../../support/world.js";

const PACKAGES = ["@modelcontextprotocol/server-everything", "@modelcontextprotocol/server-filesystem"];
const patient = { env: { MCP_TIMEOUT: "60000" } };
let dir = "";
const program = (name) => join(dir, "node_modules/.bin", `mcp-server-${name}`);

beforeAll(() => {
  dir = mkdtempSync(join(tmpdir(), "minicoder-mcp-"));
  install("npm", ["install", "--prefix", dir, "--ignore-scripts", "--no-audit", ...PACKAGES], { cwd: dir, home: dir });
});
afterAll(() => rmSync(dir, { recursive: true, force: true }));

async function listening(transport, path) {
  const { host, close } = await serve(() => {});
  close();
  const env = { PATH: process.env.PATH, PORT: host.split(":")[1] };
  const server = spawn(program("everything"), [transport], { env, stdio: ["ignore", "ignore", "pipe"] });
  onTestFinished(() => void server.kill("SIGKILL"));
  let log = "";
  server.stderr.on("data", (chunk) => (log += chunk));
  await until(() => log.includes(env.PORT));
  return `http://${host}${path}`;
}

const SERVERS = {
  stdio: async () => ({ command: program("everything") }),
  http: async () => ({ type: "http", url: await listening("streamableHttp", "/mcp") }),
  sse: async () => ({ type: "sse", url: await listening("sse", "/sse") }),
};

test.for(Object.keys(SERVERS))("server-everything over %s", async (type) => {
  const world = await createWorld();
  const calls = [
    ["echo", { message: "héllo" }],
    ["get-sum", { a: 2, b: 3 }],
    ["get-sum", { a: "two" }],
    ["get-tiny-image"],
    ["get-structured-content", { location: "Chicago" }],
    ["get-resource-links", { count: 1 }],
    ["trigger-long-running-operation", { duration: 0.2, steps: 2 }],
  ].map(([name, input]) => [`mcp__all__${name}`, input]);
  const flags = [mcpFlag({ all: await SERVERS[type]() }), "--allowedTools=mcp__all"];
  const { texts, results, stderr } = await runCalls(world, calls, flags, patient);
  expect(stderr).not.toContain("MCP server all:");
  expect(results.map(({ isError }) => isError)).toEqual([false, false, true, false, false, false, false]);
  expect(texts).toEqual(
    ["Echo: héllo", "5", "number", "[image/png, ", "temperature", "](demo://", "completed"].map((text) =>
      expect.stringContaining(text),
    ),
  );
  expect(toolNames(world.api.requests[1])).toEqual(toolNames(world.api.requests[0]));
});

test("server-filesystem writes and reads in its folder only", async () => {
  const world = await createWorld({ files: { "a.txt": "one\n" } });
  const calls = [
    ["edit_file", { path: world.path("a.txt"), edits: [{ oldText: "one", newText: "two" }] }],
    ["read_text_file", { path: world.path("a.txt") }],
    ["write_file", { path: join(world.outside, "b.txt"), content: "no" }],
  ].map(([name, input]) => [`mcp__files__${name}`, input]);
  const flags = [mcpFlag({ files: { command: program("filesystem"), args: ["."] } }), "--allowedTools=mcp__files"];
  const { results, stderr } = await runCalls(world, calls, flags, patient);
  expect(stderr).not.toContain("MCP server files:");
  expect(world.read("a.txt")).toBe("two\n");
  expect(results.slice(1)).toEqual([
    { text: "two\n", isError: false },
    { text: expect.stringContaining("Access denied"), isError: true },
  ]);
});
