// What holds in every format, and what each vendor needs beyond that, against the strict fake API.
import { describe, expect, test } from "vitest";
import { resolveModel } from "../../../src/model/models.js";
import { dialectOf } from "../../../src/model/params.js";
import { ask, askAt, user } from "../../model/ask.js";
import { call, startFakeApi } from "../../support/fake-api.js";
import { FORMATS } from "../../support/world.js";

const WRITE = call("Write", { file_path: "a.txt", content: "hello" });
const TOOLS = [{ name: "Write", description: "Writes.", input_schema: { type: "object" } }];
const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const IMAGE = { type: "image", source: { type: "base64", media_type: "image/png", data: PNG } };
const text = (words) => ({ type: "text", text: words });
const result = (id, content = "ok") => ({ type: "tool_result", tool_use_id: id, content });

/** Gets `reply`, answers its calls, and gives the body that carried them back. */
async function roundTrip(reply, { api: apiOptions, ...options }) {
  const api = await startFakeApi([reply], apiOptions);
  const url = api.url + (options.format === "messages" ? "" : "/v1");
  const { content } = (await askAt(url, { name: "m", ...options })).reply;
  const answers = content.filter(({ type }) => type === "tool_use").map(({ id }) => result(id));
  const messages = [user("hello"), { role: "assistant", content }, { role: "user", content: [...answers, text("on")] }];
  await askAt(url, { name: "m", ...options, messages });
  await api.close();
  expect(api.rejections).toEqual([]);
  return { content, sent: api.bodies[1] };
}

describe.concurrent.for(FORMATS)("%s", (format) => {
  const asking = (replies, options) => ask(replies, { format, name: "m", ...options });

  test.for([undefined, "no-usage", "done", "unknown-events", "whole-blocks", "unnamed"])(
    "thinking, text and two calls arrive whole (oddity: %s)",
    async (fault) => {
      const calls = [...WRITE.calls, ["Read", { file_path: "😀" }]];
      const { reply, retries } = await asking([{ thinking: "hm", text: "Writing.", calls, fault, chunk: 3 }]);
      expect(retries).toEqual([]);
      expect(reply).toMatchObject({
        stopReason: "tool_use",
        content: [{ thinking: "hm" }, text("Writing."), ...calls.map(([name, input]) => ({ name, input }))],
      });
    },
  );

  test.for(["error", "bare-error", "end", "drop", "garbage"])("the fault %s is retried", async (fault) => {
    const { reply, retries } = await asking([{ text: "partial", ...WRITE, fault }, "whole"]);
    expect(retries).toHaveLength(1);
    expect(retries[0].reason).not.toContain("silent");
    expect(reply.content).toMatchObject([text("whole")]);
  });

  test.for([
    ["max_tokens", ["text"]],
    ["refusal", []],
  ])("%s keeps %j", async ([stop, kept]) => {
    const { reply } = await asking([{ text: "Working.", ...WRITE, stop }]);
    expect([reply.stopReason, reply.content.map(({ type }) => type)]).toEqual([stop, kept]);
  });

  test("cached tokens are counted once", async () => {
    const usage = { input: 10, output: 5, cacheRead: 700, cacheWrite: 30 };
    expect((await asking([{ text: "hi", usage }])).reply.usage).toEqual(usage);
  });

  test("a call can be required", async () => {
    const { api } = await asking([], { tools: TOOLS, asked: { requireCall: true } });
    expect(api.bodies[0].tool_choice).toEqual(format === "messages" ? { type: "any" } : "required");
  });

  test("an image in a result, a failed call and another model's long id are accepted", async () => {
    const ids = ["x".repeat(80), "y".repeat(80)];
    const calls = ids.map((id) => ({ type: "tool_use", id, name: "Read", input: {} }));
    const answers = [result(ids[0], [text("a.png"), IMAGE]), { ...result(ids[1], "No such file"), is_error: true }];
    const messages = [user("look"), { role: "assistant", content: calls }, { role: "user", content: answers }];
    const { api } = await asking([], { messages });
    expect(api.rejections).toEqual([]);
    expect(api.results().map(({ isError }) => isError)).toEqual([false, true]);
    expect(JSON.stringify(api.requests[0])).toContain(PNG);
  });

  test("an overflow, a wrong key and a stream in another format are each named", async () => {
    expect((await asking([], { api: { contextWindow: 1 } })).error.fault).toBe("overflow");
    expect((await asking([], { api: { key: "right" } })).error.fault).toBe("auth");
    expect((await asking([{ fault: "no-events" }])).error.message).toMatch(/another format.*--api/);
  });

  test.for([
    ['{"content":"a\tb\nc"}', { content: "a\tb\nc" }],
    ['{content: "a", "n": [1, 2,],}', { content: "a", n: [1, 2] }],
    ['{"content": "a" "n": [1 2]}', { content: "a", n: [1, 2] }],
    ['{"content":"a","n":[{"b":1}{"b":2}]}', { content: "a", n: [{ b: 1 }, { b: 2 }] }],
    ['{"content":,"a"}', undefined],
    ['{"content":"a\\\nb"}', undefined],
    ['{"content":"a\tb', undefined],
    ['{"content":"a\tb"', undefined],
    ['{"content":"\\d+\t"}', undefined],
    ['{"content":"say "hi" now"}', undefined],
    ['{"content":}', undefined],
    ['{"content":"a" /* and b */}', undefined],
  ])("the input %j is read as %j", async ([json, input]) => {
    const { reply } = await asking([{ calls: [["Write", json, "id"]] }]);
    expect(reply.content[0].input).toEqual(input ?? {});
    expect(Boolean(reply.invalidCalls?.id)).toBe(!input);
  });
});

describe.concurrent("reasoning goes back in its vendor's form", () => {
  const thought = { thinking: "a thought that takes several deltas", ...WRITE };
  const chat = (vendor, more) => ({ format: "chat", provider: vendor, api: { vendor }, ...more });

  test("DeepSeek's as reasoning_content", async () => {
    const { sent } = await roundTrip(thought, chat("deepseek"));
    expect(sent.messages[1].reasoning_content).toBe(thought.thinking);
  });

  test("OpenRouter's as joined details, in place of the text", async () => {
    const { sent, content } = await roundTrip({ ...thought, redacted: true }, chat("openrouter"));
    expect(content[0].thinking).toBe(thought.thinking);
    expect(sent.messages[1].reasoning_details).toMatchObject([
      { text: thought.thinking },
      { type: "reasoning.encrypted" },
    ]);
    expect(sent.messages[1]).not.toHaveProperty("reasoning");
  });

  test("Gemini's as the signature of the first call", async () => {
    const { sent } = await roundTrip({ calls: [...WRITE.calls, ...WRITE.calls] }, chat("gemini"));
    const signatures = sent.messages[1].tool_calls.map((each) => each.extra_content?.google.thought_signature);
    expect(signatures).toEqual([expect.stringMatching(/=$/), undefined]);
  });

  test("OpenAI's as items, with their ids and phases", async () => {
    const { sent } = await roundTrip({ ...thought, text: "Writing." }, { format: "responses" });
    expect(sent.input.slice(1, 4)).toMatchObject([
      { type: "reasoning", encrypted_content: expect.any(String), summary: [{ text: thought.thinking }] },
      { type: "message", id: expect.stringMatching(/^msg/), phase: "commentary", status: "completed" },
      { type: "function_call", id: expect.stringMatching(/^fc/) },
    ]);
  });

  test("an item that the server did not seal stays out, and so do the ids that need it", async () => {
    const { sent } = await roundTrip({ ...thought, fault: "unsigned" }, { format: "responses" });
    expect(JSON.stringify(sent)).not.toMatch(/"reasoning"|"fc-/);
  });

  test.for([
    ["chat", "deepseek", "deepseek-flash"],
    ["messages", "deepseek", "deepseek-flash"],
    ["chat", "gemini", "gemini-3-pro"],
    ["chat", "mistral", "devstral-2"],
  ])("in %s, %s accepts calls that another model made, known only by the name %s", async ([format, vendor, name]) => {
    const messages = [
      user("go"),
      { role: "assistant", content: [{ type: "tool_use", id: "toolu_01", name: "Read", input: {} }] },
      { role: "user", content: [result("toolu_01"), text("and then")] },
    ];
    const provider = vendor === "mistral" ? vendor : undefined;
    const { api } = await ask([], { format, name, provider, messages, api: { vendor, foreign: true } });
    expect([api.rejections, api.requests.length]).toEqual([[], 1]);
  });

  test.for(["openai", "deepseek", "openrouter", "gemini"])(
    "%s accepts an effort, and a required call",
    async (vendor) => {
      const options = { ...chat(vendor), name: "m", tools: TOOLS };
      expect(JSON.stringify((await ask([], { ...options, asked: { effort: "low" } })).api.bodies)).toContain(
        'effort":"low"',
      );
      expect((await ask([], { ...options, asked: { requireCall: true } })).api.bodies[0].tool_choice).toBe("required");
    },
  );
});

test("Responses gets a cache key, except for Claude, for which LiteLLM refuses one", () => {
  const keyFor = (name) =>
    dialectOf(resolveModel({ name, named: {}, env: {}, api: "responses", baseUrl: "http://localhost:4000" }), "id")
      .cacheKey;
  expect(["gpt", "sonnet"].map(keyFor)).toEqual(["id", undefined]);
});

describe.concurrent("refusals", () => {
  test.for([
    ["Input is too long for requested model."],
    ["The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).", 1048575],
    ["This model's maximum prompt length is 131072 but the request contains 537812 tokens.", 131072],
    ["Please reduce the length of the messages or completion."],
    ["Input length 265330 exceeds the maximum allowed input length of 262144 tokens.", 262144],
    ["prompt token count of 140000 exceeds the limit of 128000", 128000],
    ["Range of input length should be [1, 129024]", 129024],
    ["Sorry, the conversation doesn't fit."],
  ])("%s leads to experiments, with the window that it names", async ([message, contextWindow]) => {
    const { error } = await ask([{ status: 400, message }], { format: "chat", name: "m" });
    expect(error).toMatchObject({ fault: "refused", contextWindow });
  });

  test.for([
    [{ status: 400, body: "" }, "refused"],
    [{ status: 404, message: "No endpoints found that support image input" }, "refused"],
    [{ status: 400, body: '[{"error":{"code":400,"message":"API key not valid."}}]' }, "auth"],
    [{ status: 429, errorCode: "insufficient_quota" }, "other"],
  ])("%j is a fault of the kind %s", async ([refusal, fault]) => {
    const { error, retries } = await ask([refusal], { format: "responses", name: "m" });
    expect([error.fault, retries]).toEqual([fault, []]);
  });

  test("an address without its version, or with the whole path, gets the right one", async () => {
    const bare = await ask([], { format: "chat", name: "m", path: "" });
    expect(bare.error.message).toContain(`try ${bare.api.url}/v1.`);
    const long = await ask([], { format: "chat", name: "m", path: "/v1/chat/completions" });
    expect(long.error.message).toContain(`set the base URL to ${long.api.url}/v1.`);
  });
});
