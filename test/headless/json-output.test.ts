import { expect, test } from "vitest";
import { call } from "../support/fake-api.js";
import { createWorld } from "../support/world.js";

const JSON_FORMAT = ["--output-format", "json"];

test("stream-json tells the turn in order, one message a line, and its totals agree", async () => {
  const world = await createWorld({
    files: { "a.txt": "a\n" },
    replies: [{ status: 529 }, call("Read", { file_path: "a.txt" }), "ok\u2028\x9b"],
  });
  const { stdout } = await world.print("--output-format", "stream-json");
  expect(stdout).not.toMatch(/[\u2028\x9b]/);
  const messages = stdout.trim().split("\n").map(JSON.parse);
  const kinds = messages.map(({ type, subtype }) => subtype ?? type);
  expect(kinds).toEqual(["init", "api_retry", "assistant", "user", "assistant", "success"]);
  const [{ session_id, model }, result] = [messages[0], messages.at(-1)];
  expect(result).toMatchObject({ result: "ok\u2028\x9b", num_turns: 2, stop_reason: "end_turn", session_id });
  expect(result.total_cost_usd).toBeGreaterThan(0);
  expect(result.modelUsage[model].costUSD).toBe(result.total_cost_usd);
});

test("json is one result, also when the agent cannot start; with --verbose it is a list of all messages", async () => {
  const world = await createWorld();
  const all = JSON.parse((await world.print(...JSON_FORMAT, "--verbose")).stdout);
  expect(all.map(({ type }) => type)).toEqual(["system", "assistant", "result"]);
  const { code, stdout } = await world.print(...JSON_FORMAT, "--resume", "nothing");
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({
    is_error: true,
    num_turns: 0,
    errors: [expect.stringContaining("nothing")],
  });
});

const SCHEMA = { type: "object", properties: { n: { minimum: 1 } }, required: ["n", "why"] };

test("--json-schema holds the model to the schema", async () => {
  const answer = (input) => call("StructuredOutput", input);
  const world = await createWorld({ replies: ["just text", answer({ n: 0 }), answer({ n: 2, why: "x" })] });
  const { stdout } = await world.print(...JSON_FORMAT, "--json-schema", JSON.stringify(SCHEMA));
  expect(JSON.parse(stdout)).toMatchObject({ structured_output: { n: 2, why: "x" }, result: '{"n":2,"why":"x"}' });
  expect(world.api.requests[0].tools.at(-1)).toMatchObject({ name: "StructuredOutput", input_schema: SCHEMA });
  expect(world.api.results()).toEqual([{ text: expect.stringMatching(/why.*>= 1/), isError: true }]);
});

test("a schema that is never met fails after five attempts, and a broken one before any", async () => {
  const world = await createWorld();
  const unmet = await world.print(...JSON_FORMAT, "--json-schema", JSON.stringify(SCHEMA));
  expect([unmet.code, JSON.parse(unmet.stdout).subtype]).toEqual([1, "error_max_structured_output_retries"]);
  for (const schema of ["{", '{"type":"array"}', '{"properties":{"a":{"type":"strung"}}}']) {
    const { code, stderr } = await world.print("--json-schema", schema);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^error: Cannot use --json-schema.*\n$/)]);
  }
  expect(world.api.requests).toHaveLength(5);
});
