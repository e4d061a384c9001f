import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { pick, startEditor } from "../../support/editor.js";
import { stubServer, toolNames } from "../../support/extensions.js";
import { bash, call } from "../../support/fake-api.js";
import { textIn } from "../../support/requests.js";
import { createWorld, until } from "../../support/world.js";

const CLEAN = { code: 0, faults: [] };
const CANNOT_ASK = { error: { code: -32601, message: "Method not found" } };
const hooks = { SessionStart: [{ hooks: [{ type: "command", command: "echo from-the-hook" }] }] };

test.each(["y", "n"])(
  "a project's trust is asked about with the first prompt, and the answer %s holds",
  async (answer) => {
    const world = await createWorld({ files: { ".claude/settings.json": { hooks } } });
    const editor = await startEditor(world, [], [pick(answer)]);
    const { sessionId } = await editor.open();
    await editor.request("session/set_config_option", { sessionId, configId: "model", value: "claude-haiku-5-5" });
    expect(editor.asked()).toEqual([]);

    await editor.prompt(sessionId, "go");
    expect(JSON.stringify(editor.asked())).toContain("echo from-the-hook");
    expect(textIn(world.api.requests[0]).includes("from-the-hook")).toBe(answer === "y");
    expect([world.api.requests[0].model, world.sessionFiles()]).toEqual([
      "claude-haiku-5-5",
      [expect.stringContaining(sessionId)],
    ]);
    expect(await editor.leave()).toEqual(CLEAN);
  },
);

test("where the editor cannot ask, a typed /undo is its own confirmation, and nothing else is", async () => {
  const replies = [call("Write", { file_path: "a.txt", content: "a" }), bash("touch asked")];
  const world = await createWorld({ replies, files: { ".claude/settings.json": { hooks } } });
  const editor = await startEditor(world, ["--permission-mode=acceptEdits"], Array(3).fill(CANNOT_ASK));
  const { sessionId } = await editor.open();
  await editor.prompt(sessionId, "go");
  expect([world.exists("a.txt"), world.exists("asked")]).toEqual([true, false]);
  expect(textIn(world.api.requests[0])).not.toContain("from-the-hook");

  await editor.prompt(sessionId, "/undo");
  expect(world.exists("a.txt")).toBe(false);
  expect(await editor.leave()).toEqual(CLEAN);
});

test("the editor's MCP servers are offered, and a retry and each limit are told", async () => {
  const replies = [
    { text: "Half of it", fault: "drop" },
    "Whole.",
    { stop: "refusal" },
    { ...bash("true"), sticky: true },
  ];
  const world = await createWorld({ replies });
  const editor = await startEditor(world, ["--max-turns=2"]);
  const { sessionId } = await editor.open({ mcpServers: [{ name: "theirs", ...stubServer(), env: [] }] });
  const stops = [];
  for (const text of ["one", "two", "three"]) stops.push((await editor.prompt(sessionId, text)).stopReason);

  expect(stops).toEqual(["end_turn", "refusal", "max_turn_requests"]);
  expect(editor.said()).toMatch(/broke off here and starts again.*Whole\./s);
  expect(toolNames(world.api.requests[0]).some((name) => name.startsWith("mcp__theirs__"))).toBe(true);
  expect(await editor.leave()).toEqual(CLEAN);
});

test.each(["closes stdin", "SIGTERM", "SIGKILL"])("no process outlives an editor that leaves: %s", async (way) => {
  const mark = randomUUID();
  const stay = (name) => `touch ${name}; exec -a ${mark} sleep 600`;
  const world = await createWorld({ replies: [bash(stay("job"), { run_in_background: true }), bash(stay("command"))] });
  const editor = await startEditor(world);
  const server = stubServer();
  const mcpServers = [{ name: "theirs", ...server, args: [...server.args, mark], env: [] }];
  editor.prompt((await editor.open({ mcpServers })).sessionId, "go");
  const marked = () => spawnSync("ps", ["-eo", "args"], { encoding: "utf8" }).stdout.includes(mark);
  await until(() => world.exists("command"));
  expect(marked()).toBe(true);

  if (way === "closes stdin") expect(await editor.leave()).toEqual(CLEAN);
  else editor.running.child.kill(way);
  await until(() => !marked());
  await editor.running.done;
  expect((await world.print("-c")).code).toBe(0);
});

test("closing a conversation ends a prompt that waits for the question of trust", async () => {
  const world = await createWorld({ files: { ".claude/settings.json": { hooks } } });
  const editor = await startEditor(world);
  const { sessionId } = await editor.open();
  const answer = editor.prompt(sessionId, "go");
  await until(() => editor.asked().length > 0);
  await editor.request("session/close", { sessionId });
  expect([await answer, world.api.requests]).toEqual([{ stopReason: "cancelled" }, []]);
  expect(await editor.leave()).toEqual(CLEAN);
});

test("a refusal at a later step is not sent as one, since an editor would delete a turn whose edits stand", async () => {
  const world = await createWorld({ replies: [bash("touch made"), { stop: "refusal" }] });
  const editor = await startEditor(world, []);
  const { sessionId } = await editor.open();
  expect((await editor.prompt(sessionId, "make it")).stopReason).toBe("end_turn");
  expect(editor.said()).toContain("The model refused this request");
  await editor.prompt(sessionId, "go on");
  expect(textIn(world.api.requests.at(-1))).toContain("make it");
  expect(await editor.leave()).toEqual(CLEAN);
});
