import { expect, onTestFinished, test } from "vitest";
import { bash } from "../support/fake-api.js";
import { COMMAND, createWorld } from "../support/world.js";
import { load } from "./clients.js";

// The quick tests use version 2 of the official client. Most hosts still have version 1.
const { Client } = await load("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = await load("@modelcontextprotocol/sdk/client/stdio.js");

test("the official MCP client lists the tools and runs a task, with progress", async () => {
  const world = await createWorld({ replies: [bash("touch made"), "made it"] });
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: COMMAND, args: ["mcp", world.cwd], env: world.env }));
  onTestFinished(() => client.close());
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["invoke_minicoder", "test_connection"]);

  const progress = [];
  const onprogress = ({ message }) => progress.push(message);
  const result = await client.callTool({ name: "invoke_minicoder", arguments: { task: "go" } }, undefined, {
    onprogress,
  });
  expect(result.structuredContent).toMatchObject({ status: "success", summary: "made it" });
  expect(progress).toContain("Bash touch made");
  expect(world.exists("made")).toBe(true);
  expect((await client.callTool({ name: "test_connection" })).structuredContent.ok).toBe(true);
});
