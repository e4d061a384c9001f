import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { PNG } from "../support/calls.js";
import { pick, startEditor } from "../support/editor.js";
import { bash, call } from "../support/fake-api.js";
import { textIn } from "../support/requests.js";
import { createWorld, until } from "../support/world.js";

const CLEAN = { code: 0, faults: [] };
const edit = call("Edit", { file_path: "a.txt", old_string: "one", new_string: "two" });

test("a turn shows its words, calls, diffs, approvals, receipt and usage, and /undo asks first", async () => {
  const replies = [
    { thinking: "Hm.", text: "Editing.", ...edit },
    bash("echo '```'; exit 3"),
    bash("touch no"),
    "Done.",
  ];
  const world = await createWorld({ replies, files: { "a.txt": "one\nkept\n" } });
  const editor = await startEditor(world, [], ["once", "once", "no", "n", "y"].map(pick));
  expect(editor.capabilities).toMatchObject({ protocolVersion: 1, agentCapabilities: { loadSession: true } });
  const { sessionId, modes } = await editor.open();
  expect(modes.currentModeId).toBe("auto");
  await editor.request("session/set_mode", { sessionId, modeId: "manual" });
  await editor.request("session/set_config_option", { sessionId, configId: "model", value: "claude-haiku-5-5" });

  expect(await editor.prompt(sessionId, "change it")).toEqual({ stopReason: "end_turn" });
  const diff = { type: "diff", path: world.path("a.txt"), oldText: "one\nkept\n", newText: "two\nkept\n" };
  const [forEdit, forCommand] = editor.asked().map(({ toolCall }) => toolCall);
  expect(forEdit).toMatchObject({ kind: "edit", locations: [{ path: diff.path }], content: [diff, {}] });
  expect(forCommand.content[0].content.text).toBe("````\necho '```'; exit 3\n````");
  expect(editor.updates("tool_call_update").filter(({ kind }) => kind)).toMatchObject([
    { kind: "edit", status: "completed", content: [diff] },
    { kind: "execute", status: "failed" },
    { kind: "execute", status: "failed" },
  ]);
  expect([editor.said("agent_thought_chunk"), world.exists("no")]).toEqual(["Hm.", false]);
  expect(editor.said()).toMatch(/Editing\.Done\.\s+````\n.*M a\.txt/);
  expect(editor.updates("usage_update")).toMatchObject([{ size: 1_000_000, cost: { currency: "USD" } }]);
  expect(world.api.requests[0].model).toBe("claude-haiku-5-5");
  expect(editor.updates("available_commands_update")[0].availableCommands.map(({ name }) => name)).toContain("undo");

  await editor.prompt(sessionId, "/undo");
  expect(world.read("a.txt")).toBe("two\nkept\n");
  await editor.prompt(sessionId, "/undo");
  expect(world.read("a.txt")).toBe("one\nkept\n");
  await editor.prompt(sessionId, "/mode plan");
  expect(editor.updates("current_mode_update").at(-1).currentModeId).toBe("plan");
  expect(await editor.leave()).toEqual(CLEAN);
});

test("a conversation goes from the terminal to the editor and back, with files and images", async () => {
  const files = { "a.txt": "one\n", "linked.txt": "on disk", ".env": "hidden" };
  const world = await createWorld({ replies: [edit, "Edited."], files });
  await world.print();
  const editor = await startEditor(world, ["--disallowedTools=Read(.env)"]);
  const [{ sessionId, title }] = (await editor.request("session/list", { cwd: world.cwd })).sessions;
  await editor.request("session/load", { sessionId, cwd: world.cwd, mcpServers: [] });
  expect([title, editor.said("user_message_chunk"), editor.said()]).toEqual(["go", "go", "Edited."]);
  expect(editor.updates("tool_call")).toMatchObject([{ status: "completed", content: [{ newText: "two\n" }] }]);

  const uri = (name) => pathToFileURL(world.path(name)).href;
  const unsaved = (name) => ({ type: "resource", resource: { uri: uri(name), text: "in the buffer" } });
  const image = { type: "image", mimeType: "image/png", data: PNG.toString("base64") };
  const link = { type: "resource_link", name: "linked", uri: uri("linked.txt") };
  expect((await editor.prompt(sessionId, "see", unsaved(".env"))).error.message).toContain("Cannot attach .env");
  await editor.prompt(sessionId, "compare", link, " with", unsaved("a.txt"), image);
  expect(await editor.leave()).toEqual(CLEAN);

  await world.print("-c");
  const sent = textIn(world.api.requests.at(-1));
  expect(sent).toMatch(/Edited\..*compare @linked\.txt with @a\.txt.*image\/png.*in the buffer.*on disk/s);
});

test("a cancel ends a reply or an approval, and bad input harms no other conversation", async () => {
  const world = await createWorld({ replies: [{ text: "never ends", hang: true }, bash("touch x"), { status: 403 }] });
  const editor = await startEditor(world, ["--permission-mode=manual"]);
  const { sessionId } = await editor.open();
  const other = (await editor.open({ cwd: world.outside })).sessionId;

  const hanging = editor.prompt(sessionId, "first");
  await until(() => editor.said() !== "");
  editor.running.child.stdin.write("not JSON\n");
  const refused = await Promise.all([
    editor.open({ cwd: "relative" }),
    editor.open({ cwd: world.path("missing") }),
    editor.prompt("no-such-session", "go"),
    editor.prompt(other, { type: "audio", mimeType: "audio/wav", data: "" }),
    editor.request("session/prompt", { sessionId: other }),
    editor.request("session/load", { sessionId: "../x", cwd: world.cwd, mcpServers: [] }),
    editor.request("session/set_mode", { sessionId: other, modeId: "wild" }),
  ]);
  expect(refused.map(({ error }) => error.code)).toEqual(Array(7).fill(-32602));

  const asking = editor.prompt(other, "second");
  await until(() => editor.asked().length > 0);
  editor.cancel(other);
  expect(await asking).toEqual({ stopReason: "cancelled" });
  expect(textIn(world.api.requests[1])).toContain(`Work dir: ${world.outside}`);
  editor.cancel(sessionId);
  expect(await hanging).toEqual({ stopReason: "cancelled" });

  expect((await editor.prompt(other, "fails")).error.code).toBe(-32603);
  expect(await editor.prompt(other, "works")).toEqual({ stopReason: "end_turn" });
  expect([world.exists("missing"), world.exists("../outside/x")]).toEqual([false, false]);
  expect(await editor.leave()).toEqual(CLEAN);
});

test("a server with two models opens on the first, and the menu has both", async () => {
  const world = await createWorld({ api: { pages: { "/v1/models": { data: [{ id: "one" }, { id: "two" }] } } } });
  const editor = await startEditor(world, ["--provider", "ollama", "--base-url", `${world.api.url}/v1`]);
  const { configOptions } = await editor.open();
  expect(configOptions.find(({ id }) => id === "model")).toMatchObject({
    currentValue: "one",
    options: [{ value: "one" }, { value: "two" }],
  });
});
