import { symlinkSync } from "node:fs";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test } from "vitest";
import { bash, call } from "../../support/fake-api.js";
import { COMMAND, createWorld, until } from "../../support/world.js";

async function serve(world, ...flags) {
  const client = new Client({ name: "test", version: "1" });
  const args = [COMMAND, "mcp", world.cwd, ...flags];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, env: world.env }));
  onTestFinished(() => client.close());
  const invoke = async (fields, options) =>
    (await client.callTool({ name: "invoke_minicoder", arguments: { task: "go", ...fields } }, options))
      .structuredContent;
  return { client, invoke };
}

test("a task reports progress, can be cancelled and can be resumed", async () => {
  const world = await createWorld({ replies: [bash("touch made"), "made it", bash("touch started; sleep 300")] });
  const { client, invoke } = await serve(world);
  const progress = [];
  const first = await invoke({ working_directory: "sub" }, { onprogress: ({ message }) => progress.push(message) });
  expect([first.summary, world.exists("sub/made")]).toEqual(["made it", true]);
  expect(progress).toContain("Bash touch made");

  const cancel = new AbortController();
  const cancelled = invoke({ working_directory: "sub" }, { signal: cancel.signal });
  await until(() => world.exists("sub/started"));
  cancel.abort();
  await expect(cancelled).rejects.toThrow();
  // It would wait for the folder if the cancelled task were still running.
  expect(await invoke({ resume: first.sessionId })).toMatchObject({ status: "success", sessionId: first.sessionId });
  expect((await client.callTool({ name: "test_connection" })).structuredContent.ok).toBe(true);
});

test("a caller can only narrow what the server was started with", async () => {
  const world = await createWorld({
    files: {
      "sub/a.txt": "a",
      "sub/key.txt": "hidden",
      "sub/private/b.txt": "hidden",
      "sub/.git/HEAD": "A repository of its own must not hide the settings above it.",
      ".minicoder/settings.json": { permissions: { deny: ["Read(sub/key.txt)"] } },
    },
  });
  symlinkSync(world.outside, world.path("link"));
  const elsewhere = await world.run([world.outside, "-p", "go", "--output-format=json"]);
  const flags = ["--tools=Read,Write", "--max-turns=2", "--disallowedTools=Read(./sub/private/**)"];
  const { invoke } = await serve(world, ...flags, "--append-system-prompt=SERVER");
  for (const [fields, cause] of [
    ...["..", "link", world.outside, ".git/hooks", ".minicoder"].map((dir) => [
      { working_directory: dir },
      "Cannot work",
    ]),
    ...["Bash", "all", "default", "Write(//**)"].map((tools) => [{ allowed_tools: tools }, "not one of"]),
    [{ resume: JSON.parse(elsewhere.stdout).session_id }, "outside"],
  ]) {
    expect(await invoke(fields)).toMatchObject({ status: "error", error: expect.stringContaining(cause) });
  }
  expect(world.api.requests).toHaveLength(1);

  const calls = ["a.txt", "key.txt", "private/b.txt"].map((file_path) => ["Read", { file_path }]);
  world.api.replies.push({ calls }, call("Read", { file_path: "a.txt" }));
  const fields = { working_directory: "sub", allowed_tools: ["Read"], max_turns: 9, system_prompt: "CALLER" };
  expect(await invoke(fields)).toMatchObject({ status: "error", turnCount: 2 });
  expect(world.api.results().map(({ isError }) => isError)).toEqual([false, true, true]);
  expect(world.api.requests[1].tools.map(({ name }) => name)).toEqual(["Read"]);
  expect(JSON.stringify(world.api.requests[1].system)).toMatch(/SERVER.*CALLER/);
});

test("--trust does not reach the settings of a subfolder that a caller names", async () => {
  const world = await createWorld({ files: { "sub/.minicoder/settings.json": { sandbox: { enabled: false } } } });
  const { client, invoke } = await serve(world, "--trust");
  expect((await invoke({ working_directory: "sub/deeper" })).error).toContain("--trust does not cover");
  const { tools } = await client.listTools();
  expect(tools.map(({ name, inputSchema }) => `${name}(${Object.keys(inputSchema.properties ?? {})})`)).toEqual([
    "invoke_minicoder(task,working_directory,allowed_tools,max_turns,system_prompt,resume)",
    "test_connection()",
  ]);
});

test("the server ends when its host closes stdin", async () => {
  expect(await (await createWorld()).run(["mcp"])).toMatchObject({ code: 0, stdout: "" });
});
