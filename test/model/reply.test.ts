import fc from "fast-check";
import { expect, test } from "vitest";
import { parseInput, ReplyBuilder } from "../../src/model/client/reply.js";
import { checkRequest } from "../support/fake-api-rules.js";
import { ask, user } from "./ask.js";

const CALLS = [
  ["Read", { file_path: "a" }],
  ["Write", { file_path: "b", content: "hello" }],
];
const kinds = ({ content }) => content.map((block) => block.name ?? block.type);

test.for([
  ["end_turn", ["text", "Read", "Write"]],
  ["stop_sequence", ["text", "Read", "Write"]],
  ["tool_use", ["text", "Read", "Write"]],
  ["max_tokens", ["text", "Read"]],
  ["model_context_window_exceeded", ["text", "Read"]],
  ["refusal", []],
  ["schema_enforcement_failed", []],
])("%s keeps %j", async ([stop, kept]) => {
  const { reply } = await ask([{ text: "Working.", calls: CALLS, stop }]);
  expect([reply.stopReason, kinds(reply)]).toEqual([stop, kept]);
});

test("a cut call is dropped even when its JSON parses, and so is the thinking before it", async () => {
  const { reply } = await ask([{ thinking: "hm", calls: [CALLS[1]], stop: "max_tokens", cut: false }]);
  expect(reply.content).toEqual([]);
});

test("a refusal carries its reason", async () => {
  const { reply } = await ask([{ stop: "refusal", stopDetails: { category: "cyber", explanation: null } }]);
  expect(reply.explanation).toBe("cyber");
});

test("signed, empty and redacted thinking come back so that the API accepts them", async () => {
  const { reply } = await ask([{ thinking: "", redacted: true, text: "hi" }]);
  expect(kinds(reply)).toEqual(["thinking", "redacted_thinking", "text"]);
  const messages = [user("hello"), { role: "assistant", content: reply.content }, user("more")];
  expect((await ask([], { messages })).api.rejections).toEqual([]);
});

test("input that is not a JSON object is marked, and empty input is {}", async () => {
  const inputs = ['{"path":"a","content":"hel', "[1]", "null", ""];
  const { reply } = await ask([{ calls: inputs.map((input, n) => ["Write", input, `id${n}`]) }]);
  expect(reply.content.map(({ input }) => input)).toEqual([{}, {}, {}, {}]);
  expect(Object.keys(reply.invalidCalls)).toEqual(["id0", "id1", "id2"]);
});

test("usage is overwritten by later figures, never added up", async () => {
  const builder = new ReplyBuilder([], false, () => {});
  const usage = { input_tokens: 10, output_tokens: 1, cache_read_input_tokens: 500 };
  builder.add({ type: "message_start", message: { usage } });
  builder.add({ type: "message_delta", usage: { output_tokens: 7 } });
  builder.add({ type: "message_delta", usage: { output_tokens: 9, input_tokens: null, cache_read_input_tokens: 0 } });
  expect((await builder.finish(false)).usage).toEqual({ input: 10, output: 9, cacheRead: 500, cacheWrite: 0 });
});

test("text and input survive any split into deltas, inside a surrogate pair too", async () => {
  const text = 'a😀\\ud83d "é"\n';
  for (const chunk of [1, 2, 3]) {
    const { reply } = await ask([{ text, calls: [["Write", { text }]], chunk }]);
    expect(reply.content).toMatchObject([{ text }, { input: { text } }]);
  }
});

test("whatever events arrive, the reply can be sent back to the strict API", async () => {
  const words = fc.constantFrom(
    "",
    " ",
    "a",
    "twin",
    "a.b",
    "__proto__",
    "\ud83d",
    "😀",
    "{}",
    '{"a":"\\ud83d"}',
    '{"a":',
  );
  const value = fc.oneof({ arbitrary: words, weight: 6 }, fc.jsonValue({ maxDepth: 1 }));
  const some = (...fields) => fc.record(Object.fromEntries(fields.map((name) => [name, value])), { requiredKeys: [] });
  const type = fc.constantFrom("text", "thinking", "redacted_thinking", "tool_use", "tool_use", "novelty");
  const block = fc.tuple(type, some("id", "name", "text", "thinking", "data", "input"));
  const event = fc.record({
    type: fc.constantFrom("content_block_start", "content_block_delta", "message_delta", "message_start"),
    index: fc.nat(1),
    content_block: block.map(([type, fields]) => ({ type, ...fields })),
    delta: fc.oneof(some("text", "thinking", "signature", "partial_json", "stop_reason"), value),
    usage: some("input_tokens", "output_tokens"),
  });
  const result = (id) => ({ type: "tool_result", tool_use_id: id, content: "ok" });
  const history = [
    user("go"),
    { role: "assistant", content: [{ type: "tool_use", id: "twin", name: "Read", input: {} }] },
    { role: "user", content: [result("twin")] },
  ];
  let checked = 0;
  const property = fc.asyncProperty(
    fc.array(event),
    fc.boolean(),
    fc.boolean(),
    async (events, keepUnsigned, interrupted) => {
      const builder = new ReplyBuilder(history, keepUnsigned, () => {});
      for (const one of events) builder.add(one);
      const { content, usage } = await builder.finish(interrupted);
      expect(Object.values(usage).every((tokens) => Number.isInteger(tokens) && tokens >= 0)).toBe(true);
      if (content.length === 0) return;
      checked++;
      const answers = content.filter((part) => part.type === "tool_use").map(({ id }) => result(id));
      if (interrupted) expect(answers).toEqual([]);
      const next = { role: "user", content: [...answers, ...user("more").content] };
      const body = { model: "m", max_tokens: 9, messages: [...history, { role: "assistant", content }, next] };
      checkRequest(JSON.stringify(body), { "anthropic-version": "1" }, {});
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 500 });
  expect(checked).toBeGreaterThan(50);
});

test.each([300_000, 4_000_000])("a call of %i escapes and a raw line break is mended or invalid", (escapes) => {
  const { input, fault } = parseInput(`{"c":"${"a\\n".repeat(escapes)}\n"}`, undefined);
  expect([input.c?.length, fault !== undefined]).toEqual(escapes < 1e6 ? [2 * escapes + 1, false] : [undefined, true]);
});
