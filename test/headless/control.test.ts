import { expect, test } from "vitest";
import { bash, call } from "../support/fake-api.js";
import { createWorld, until } from "../support/world.js";

const FLAGS = ["--input-format=stream-json", "--output-format=stream-json", "--verbose"];
const user = (content) => ({ type: "user", message: { role: "user", content } });
const request = (request_id, fields) => ({ type: "control_request", request_id, request: fields });
const toLines = (messages) => messages.map((message) => `${JSON.stringify(message)}\n`).join("");
const fromLines = (text) => text.split("\n").slice(0, -1).map(JSON.parse);

/** A hand-written host. `next` takes the first unread message of a type. */
function connect(world, ...flags) {
  const running = world.start([...FLAGS, ...flags], { env: { MCP_TIMEOUT: "50000" } });
  const read = {};
  const send = (...messages) => running.child.stdin.write(toLines(messages));
  return {
    send,
    answer: ({ request_id }, response) =>
      send({ type: "control_response", response: { subtype: "success", request_id, response } }),
    next(type) {
      read[type] = (read[type] ?? -1) + 1;
      return until(() => fromLines(running.stdout).filter((message) => message.type === type)[read[type]]);
    },
    end() {
      running.child.stdin.end();
      return running.done;
    },
  };
}

test("at the end of input the waiting prompts still run, and every request has had an answer", async () => {
  const world = await createWorld({ replies: ["one", "two"] });
  const input = toLines([
    request("init", { subtype: "initialize", systemPrompt: ["Be", "terse."], hooks: null }),
    request("model", { subtype: "set_model", model: "haiku" }),
    request("bypass", { subtype: "set_permission_mode", mode: "bypassPermissions" }),
    request("odd", { subtype: "rewind_files" }),
    request("again", { subtype: "initialize" }),
    user("a"),
    user([{ type: "text", text: "b" }]),
  ]);
  const { code, stdout } = await world.run([...FLAGS, "--replay-user-messages"], { input });
  const messages = fromLines(stdout);
  const answers = messages.flatMap(({ response }) => (response ? [[response.request_id, response.subtype]] : []));
  expect(Object.fromEntries(answers)).toEqual({
    init: "success",
    model: "success",
    bypass: "error",
    odd: "error",
    again: "error",
  });
  expect([code, messages.flatMap(({ result }) => result ?? [])]).toEqual([0, ["one", "two"]]);
  expect(messages.filter(({ isReplay }) => isReplay)).toHaveLength(2);
  expect(world.api.requests[0]).toMatchObject({
    model: expect.stringContaining("haiku"),
    system: [{ text: "Be\n\nterse." }],
  });
});

test("empty input is a success; a broken line or initialize request is a failure that says where", async () => {
  const world = await createWorld();
  expect(await world.run(FLAGS)).toMatchObject({ code: 0, stdout: "" });
  const broken = await world.run(FLAGS, { input: `${toLines([user("a")])}oops\n` });
  expect(broken).toMatchObject({ code: 1, stderr: expect.stringContaining("line 2 of stdin") });
  const input = toLines([request("1", { subtype: "initialize", hooks: "all" }), user("b")]);
  expect(await world.run(FLAGS, { input })).toMatchObject({ code: 1, stderr: expect.stringContaining("hooks") });
  expect(world.api.requests).toHaveLength(1);
});

test("only a clear yes from the host lets a call run", async () => {
  const world = await createWorld({ replies: ["a", "b", "c", "d"].map((name) => bash(`touch ${name}`)) });
  const host = connect(world, "--permission-prompt-tool=stdio");
  host.send(user("go"));
  host.answer(await host.next("control_request"), { behavior: "allow" });
  host.answer(await host.next("control_request"), { behavior: "perhaps" });
  const third = await host.next("control_request");
  expect(third.request).toMatchObject({ subtype: "can_use_tool", tool_name: "Bash", input: { command: "touch c" } });
  const { code, stdout } = await host.end();
  expect([code, fromLines(stdout).at(-1).permission_denials.length]).toEqual([0, 3]);
  expect(["a", "b", "c", "d"].map(world.exists)).toEqual([true, false, false, false]);
});

test("an interrupt withdraws the open question, a late yes runs nothing, and the next turn works", async () => {
  const world = await createWorld({ replies: [bash("touch never"), "next"] });
  const host = connect(world, "--permission-prompt-tool=stdio");
  host.send(user("go"));
  const question = await host.next("control_request");
  host.send(request("stop", { subtype: "interrupt" }));
  expect((await host.next("control_cancel_request")).request_id).toBe(question.request_id);
  expect(await host.next("result")).toMatchObject({ is_error: true, terminal_reason: "aborted_tools" });
  host.answer(question, { behavior: "allow" });
  host.send(request("idle", { subtype: "interrupt" }), user("again"));
  expect((await host.next("result")).result).toBe("next");
  expect([(await host.end()).code, world.exists("never")]).toEqual([0, false]);
});

test("hooks and MCP servers that live in the host are called over the channel", async () => {
  const world = await createWorld({ replies: [call("mcp__own__ping")] });
  const host = connect(world);
  const hooks = { PreToolUse: [{ matcher: null, hookCallbackIds: ["h"] }] };
  host.send(request("1", { subtype: "initialize", sdkMcpServers: ["own"], hooks }), user("go"));
  const results = {
    initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "o", version: "1" } },
    "tools/list": { tools: [{ name: "ping", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: "pong" }] },
  };
  for (const expected of ["initialize", "notifications/initialized", "tools/list", "h", "tools/call"]) {
    const asked = await host.next("control_request");
    const { message, callback_id } = asked.request;
    expect(message?.method ?? callback_id).toBe(expected);
    const mcp_response = { jsonrpc: "2.0", id: message?.id, result: results[expected] };
    host.answer(asked, message ? { mcp_response } : { hookSpecificOutput: { permissionDecision: "allow" } });
  }
  await host.end();
  expect(world.api.results()).toEqual([{ text: "pong", isError: false }]);
});

test("a host can read the context's use and clear it, and gets a prompt's origin back", async () => {
  const world = await createWorld();
  const host = connect(world);
  host.send({ ...user("first words"), origin: { kind: "human" } });
  const first = await host.next("result");
  host.send(request("use", { subtype: "get_context_usage" }));
  const { response: use } = (await host.next("control_response")).response;
  host.send(user("/clear"), user("again"));
  const reset = await host.next("conversation_reset");
  const cleared = await host.next("result");
  await host.end();
  expect([first.origin, cleared.origin]).toEqual([{ kind: "human" }, undefined]);
  expect(use.categories.map(({ name }) => name)).toContain("your messages");
  expect(use.totalTokens).toBeGreaterThan(0);
  expect(reset).toMatchObject({ session_id: first.session_id, new_conversation_id: cleared.session_id });
  expect(world.api.requests.map((body) => JSON.stringify(body).includes("first words"))).toEqual([true, false]);
});
