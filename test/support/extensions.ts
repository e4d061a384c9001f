// Shared by the tests of MCP, subagents and the optional tools.
import { createServer } from "node:http";
import { resolve } from "node:path";
import { expect, onTestFinished } from "vitest";

export const MCP_STUB = resolve(import.meta.dirname, "mcp-stub.mjs");
export const stubServer = (options = {}) => ({ command: process.execPath, args: [MCP_STUB, JSON.stringify(options)] });
export const mcpFlag = (mcpServers) => `--mcp-config=${JSON.stringify({ mcpServers })}`;
export const toolNames = (body) => body.tools.map(({ name }) => name);

/** One reply makes all the calls. Gives the run, with the calls' `results` and their `texts`. */
export async function runCalls(world, calls, flags = [], options = {}) {
  world.api.replies.push({ calls });
  const run = await world.run(["-p", "go", "--no-checkpoints", ...flags], options);
  expect(world.api.rejections).toEqual([]);
  expect(run.code, run.stderr).toBe(0);
  const results = world.api.results();
  return { ...run, results, texts: results.map(({ text }) => text) };
}

/** An HTTP server on loopback, for the length of the test. */
export async function serve(handler) {
  const seen = [];
  const server = createServer((request, response) => {
    seen.push({ method: request.method, url: request.url, headers: request.headers });
    handler(request, response);
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  onTestFinished(close);
  const host = `127.0.0.1:${server.address().port}`;
  return { host, url: `http://${host}`, seen, close };
}

/**
 * Drives the command as an Agent SDK host does. `answer` gets each request for approval, and gives the reply.
 * Resolves to those requests.
 */
export async function runAsHost(world, flags, answer) {
  const stream = ["--input-format=stream-json", "--output-format=stream-json", "--permission-prompt-tool=stdio"];
  const { child, done } = world.start([...stream, "--no-checkpoints", ...flags]);
  const write = (message) => child.stdin.write(`${JSON.stringify(message)}\n`);
  const asked = [];
  let partial = "";
  child.stdout.on("data", (text) => {
    const lines = (partial + text).split("\n");
    partial = lines.pop();
    for (const { type, request, request_id } of lines.map((line) => JSON.parse(line))) {
      if (type === "result") child.stdin.end();
      if (type !== "control_request") continue;
      asked.push(request);
      write({ type: "control_response", response: { subtype: "success", request_id, response: answer(request) } });
    }
  });
  write({ type: "user", message: { role: "user", content: "go" } });
  const { code, stderr } = await done;
  expect(code, stderr).toBe(0);
  return asked;
}
