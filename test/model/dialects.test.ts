// Vendors' own ways to ask for a wait, to end a stream and to give reasoning. No test here really waits.
import { beforeEach, expect, test, vi } from "vitest";
import * as time from "../../src/base/time.js";
import { resolveModel } from "../../src/model/models.js";
import { ask, user } from "./ask.js";

// Test files share their modules, so a mock of the module would miss the client if another file had loaded it first.
beforeEach(() => {
  const skipped = vi.spyOn(time, "sleep").mockResolvedValue();
  return () => skipped.mockRestore();
});

const CHAT = { format: "chat", name: "m" };
const chunk = (delta, finish_reason, more) => ({ choices: [{ delta, finish_reason, ...more }] });
const stream = (...events) => ({ events: [...events, "data: [DONE]\n\n"] });
const text = (words) => ({ type: "text", text: words });

test.for([429, 503, 529])("status %i is waited out for minutes, and not for ever", async (status) => {
  const { error, retries } = await ask([{ status, headers: {}, sticky: true }], CHAT);
  const minutes = retries.reduce((sum, { delayMs }) => sum + delayMs, 0) / 60_000;
  expect([minutes > 4, minutes < 7]).toEqual([true, true]);
  expect(error.message).toMatch(/^Gave up after 13 attempts/);
});

test.for([
  { message: "Quota exceeded.", details: [{ "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: "35s" }] },
  { message: "You exceeded your current quota, please check your plan and billing details. Please retry in 35.0s." },
])("the wait that Gemini names in its body is kept", async (error) => {
  const body = JSON.stringify([{ error: { code: 429, status: "RESOURCE_EXHAUSTED", ...error } }]);
  const { reply, retries } = await ask([{ status: 429, headers: {}, body }, "ok"], CHAT);
  expect([reply.content, retries.map(({ delayMs }) => delayMs)]).toEqual([[text("ok")], [35_000]]);
});

test.for([
  ["chat", stream(chunk({}, "MALFORMED_FUNCTION_CALL"))],
  ["chat", stream(chunk({ content: "half" }, "function_call_filter: MALFORMED_FUNCTION_CALL"))],
  ["chat", stream(chunk({ content: "half" }, "stop", { native_finish_reason: "MALFORMED_FUNCTION_CALL" }))],
  ["chat", stream(chunk({ role: "assistant" }))],
  [
    "responses",
    stream(
      { type: "response.output_text.delta", delta: "half" },
      { type: "response.completed", response: { status: "failed", error: { code: "server_error", message: "Oh" } } },
    ),
  ],
])("in %s, a reply that failed is asked for again: %j", async ([format, failed]) => {
  const { reply, retries } = await ask([failed, "whole"], { format, name: "m" });
  expect([reply.content, retries.length]).toMatchObject([[text("whole")], 1]);
});

test("a reply that ends in [DONE] needs no finish reason", async () => {
  const { reply, retries } = await ask([stream(chunk({ content: "whole" }))], CHAT);
  expect([reply.stopReason, reply.content, retries]).toEqual(["end_turn", [text("whole")], []]);
});

const sentBack = async ({ content }, options) =>
  (await ask([], { ...options, messages: [user("a"), { role: "assistant", content }, user("b")] })).api.bodies[0]
    .messages[1].content;

test.for([1, 3, 100])(
  "think tags at the start are thinking, in pieces of %i, and go back as they came",
  async (size) => {
    const answer = (content) =>
      ask(
        [
          stream(
            ...content.match(new RegExp(`.{1,${size}}`, "gs")).map((piece) => chunk({ content: piece })),
            chunk({}, "stop"),
          ),
        ],
        CHAT,
      );
    const content = "<think>is a < b?</think>\n\nYes, see <think>.";
    const { reply } = await answer(content);
    expect(reply.content).toMatchObject([{ thinking: "is a < b?" }, text("Yes, see <think>.")]);
    expect(await sentBack(reply, CHAT)).toBe(content);
    for (const plain of ["<th>a</th>", "<", " a <think>b</think>"])
      expect((await answer(plain)).reply.content).toEqual([text(plain)]);
  },
);

test("Mistral gets its thinking back as parts", async () => {
  const parts = [{ type: "thinking", thinking: [text("hm")] }, text("Yes.")];
  const options = { ...CHAT, provider: "mistral", env: { MISTRAL_API_KEY: "made-up" }, api: { vendor: "mistral" } };
  const { reply } = await ask([stream(chunk({ content: parts }, "stop"))], options);
  expect(await sentBack(reply, options)).toEqual(parts);
});

test.for([
  [true, 1.25],
  [false, 0.25],
])("OpenRouter's cost includes the vendor's bill only with the user's own key (%s)", async ([is_byok, costUsd]) => {
  const usage = { cost: 0.25, is_byok, cost_details: { upstream_inference_cost: 1 } };
  const { reply } = await ask([stream(chunk({ content: "a" }, "stop"), { usage })], CHAT);
  expect(reply.costUsd).toBe(costUsd);
});

test.for(["chat", "responses"])("in %s, a tool whose array has no items is accepted", async (format) => {
  const properties = { rows: { type: "array", items: { type: "array" } }, tags: { type: "array" } };
  const tools = [{ name: "mcp__a__b", description: "d", input_schema: { type: "object", properties } }];
  expect((await ask([], { format, name: "gpt", tools })).api.rejections).toEqual([]);
});

test("GPT-5 reasons unasked, and GPT-4 is not asked to", async () => {
  const reasoningOf = async (name) => (await ask([], { format: "responses", name })).api.bodies[0].reasoning?.effort;
  expect([await reasoningOf("gpt-5.4"), await reasoningOf("gpt-4.1")]).toEqual(["medium", undefined]);
});

test("a provider whose list names no window has its usual one", () => {
  const windowAt = (provider) => resolveModel({ name: "m", named: {}, env: {}, provider }).contextWindow;
  expect(["openai", "gemini", "deepseek", "groq"].map(windowAt)).toEqual([272_000, 1_000_000, 1_000_000, 128_000]);
});
