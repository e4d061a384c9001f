// The other tests lean on the fake API's strictness, so it is tested with requests that no code in src/ built.
import { expect, onTestFinished, test } from "vitest";
import { startFakeApi } from "./fake-api.js";

const MARK = { cache_control: { type: "ephemeral" } };
const text = (words, more) => ({ type: "text", text: words, ...more });
const user = (...content) => ({ role: "user", content });
const assistant = (...content) => ({ role: "assistant", content });
const use = (id, more) => ({ type: "tool_use", id, name: "Read", input: {}, ...more });
const result = (id, more) => ({ type: "tool_result", tool_use_id: id, content: "ok", ...more });
const tool = (name, schema) => ({ name, input_schema: { type: "object", ...schema } });
const HI = user(text("hi"));
const after = (...messages) => ({ messages: [HI, ...messages] });
const saying = (...content) => ({ messages: [user(...content)] });

function png(side, media_type = "image/png") {
  const bytes = Buffer.from("\x89PNG".padEnd(32, "\0"), "latin1");
  bytes.writeUInt32BE(side, 16);
  return { type: "image", source: { type: "base64", media_type, data: bytes.toString("base64") } };
}

async function start(replies, options) {
  const api = await startFakeApi(replies, options);
  onTestFinished(api.close);
  return async (fields) => {
    const body = JSON.stringify({ model: "claude-sonnet-5-6", max_tokens: 2000, messages: [HI], ...fields });
    const response = await fetch(`${api.url}/v1/messages`, {
      method: "POST",
      headers: { "anthropic-version": "1" },
      body,
    });
    return { status: response.status, ...(await response.json()) };
  };
}

test.for([
  ["without `tool_result`", after(assistant(use("a")), HI)],
  ["without `tool_result`", after(assistant(use("a")), user(text("first"), result("a")))],
  ["without `tool_result`", after(assistant(use("a"), use("b")), user(result("a")))],
  ["unexpected `tool_use_id`", saying(result("a"))],
  ["must be unique", after(assistant(use("a")), user(result("a")), assistant(use("a")), user(result("a")))],
  ["single result", after(assistant(use("a")), user(result("a"), result("a")))],
  ["cannot be empty", after(assistant(use("a")), user(result("a", { content: "", is_error: true })))],
  ["must be type `text`", after(assistant(use("a")), user(result("a", { content: [png(1)], is_error: true })))],
  ["may not be specified", after(assistant(use("a")), user(result("a", { content: [text("x", MARK)] })))],
  ["tool_use.id", after(assistant(use("a.b")), user(result("a.b")))],
  ["valid dictionary", after(assistant(use("a", { input: [] })), user(result("a")))],
  ["must be non-empty", saying(text(""))],
  ["non-whitespace", saying(text(" \n"))],
  ["non-whitespace", { system: " " }],
  ["non-empty content", saying()],
  ["non-empty content", after(assistant(), HI)],
  ["at least one message", { messages: [] }],
  ["final block", after(assistant({ type: "thinking", thinking: "", signature: "x" }), HI)],
  ["Invalid `data`", after(assistant({ type: "redacted_thinking", data: "x" }, text("a")), HI)],
  ["prefill", after(assistant(text("a")))],
  ["no low surrogate", saying(text("\ud83d"))],
  ["temperature: Extra", { temperature: 1 }],
  ["not supported for this model", { thinking: { type: "disabled" } }],
  ["not supported for this model", { model: "claude-haiku-4-5", thinking: { type: "adaptive" } }],
  ["budget_tokens", { model: "claude-haiku-4-5", thinking: { type: "enabled", budget_tokens: 2000 } }],
  ["effort", { model: "claude-opus-4-6", output_config: { effort: "xhigh" } }],
  ["tool_choice", { tool_choice: { type: "any" } }],
  ["128001 > 128000", { max_tokens: 128_001 }],
  ["should match pattern", { tools: [tool("a.b")] }],
  ["should match pattern", { tools: [tool("a".repeat(65))] }],
  ["names must be unique", { tools: [tool("a"), tool("a")] }],
  ["top level", { tools: [tool("a", { oneOf: [] })] }],
  ["Property keys", { tools: [tool("a", { properties: { $ref: {} } })] }],
  ["Found 5", saying(...Array(5).fill(text("a", MARK)))],
  ["ttl='1h'", saying(text("a", MARK), text("b", { cache_control: { type: "ephemeral", ttl: "1h" } }))],
  ["media type", saying(png(1, "image/jpeg"))],
  ["8000 pixels", saying(png(8001))],
  ["2000 pixels", saying(...Array(21).fill(png(2001)))],
  ["prompt is too long", { model: "claude-haiku-4-5", ...saying(text("word ".repeat(200_000))) }],
])("refuses case %#: %s", async ([message, fields]) => {
  const post = await start();
  expect(await post(fields)).toMatchObject({ status: 400, error: { message: expect.stringContaining(message) } });
});

test("accepts what lies just inside those rules", async () => {
  const post = await start();
  const fine = [
    after(HI, assistant(use("a"), use("b")), user(result("b"), result("a", { content: undefined }), text("then"))),
    saying(...Array(4).fill(text("😀 \\ud83d", MARK)), png(8000)),
    { max_tokens: 128_000, tools: [tool("a".repeat(64))] },
  ];
  for (const fields of fine) expect((await post(fields)).error).toBeUndefined();
});

test("a wrong key, an unknown model and a field that another vendor lacks get their statuses", async () => {
  expect((await (await start([], { key: "k" }))()).status).toBe(401);
  expect((await (await start())({ model: "claude-sonet" })).status).toBe(404);
  expect((await (await start([], { foreign: true }))({ thinking: { type: "adaptive" } })).status).toBe(400);
});

test("a signature binds thinking to its text and to all that came before", async () => {
  const post = await start(["one", "two", "three"].map((thinking) => ({ thinking, text: "reply" })));
  const replies = [];
  const history = (contents) => after(...contents.flatMap((content) => [assistant(...content), HI]));
  for (let n = 0; n < 3; n++) replies.push((await post(history(replies))).content);
  const dropping = (...places) => history(replies.map((content, at) => content.slice(places.includes(at) ? 1 : 0)));
  const refusal = async (fields) => (await post(fields)).error?.message;

  for (const places of [[], [0], [2], [0, 1, 2]]) expect(await refusal(dropping(...places))).toBeUndefined();
  const { messages } = history(replies);
  expect(await refusal({ messages: messages.with(0, user(text("hi", MARK))), max_tokens: 5 })).toBeUndefined();
  const changes = [
    dropping(1),
    { messages, system: "new" },
    { messages, tools: [tool("a")] },
    { messages: messages.with(0, user(text("other"))) },
  ];
  for (const fields of changes) expect(await refusal(fields)).toMatch(/bound to a different conversation/);
  expect(await refusal(history([[{ ...replies[0][0], thinking: "edited" }, text("reply")]]))).toMatch(/Invalid `sig/);
});

test("the cache needs a marker, a minimum length, the same prefix and model, and looks 20 blocks back", async () => {
  const post = await start();
  const long = "word ".repeat(1000);
  const read = async (fields) => (await post(fields)).usage.cache_read_input_tokens;
  const followedBy = (blocks, words) => saying(text(long), ...Array(blocks - 1).fill(text(words)), text(words, MARK));

  for (const content of [text(long), text("short", MARK)]) {
    await post(saying(content));
    expect(await read(saying(content))).toBe(0);
  }
  const { usage } = await post(saying(text(long, MARK)));
  const written = usage.cache_creation_input_tokens;
  expect([written > 1000, usage.input_tokens, usage.cache_read_input_tokens]).toEqual([true, 0, 0]);
  expect(await read(followedBy(19, "near"))).toBe(written);
  expect(await read(followedBy(20, "far"))).toBe(0);
  for (const change of [{ system: "new" }, { model: "claude-opus-5-6" }, { output_config: { effort: "low" } }])
    expect(await read({ ...saying(text(long, MARK)), ...change })).toBe(0);
});
