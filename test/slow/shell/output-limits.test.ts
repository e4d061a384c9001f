// The caps of docs/limits.md on replies, on tools' output and on what programs get, each from both sides.
import { expect, test } from "vitest";
import { invoke } from "../../../src/index.js";
import { PNG, read, runCalls } from "../../support/calls.js";
import { call } from "../../support/fake-api.js";
import { cappedWorld, many } from "../../support/limits.js";
import { testWith } from "../../support/world.js";

test.each([
  [["--context-window=256004"], 64_000],
  [["--context-window=255996"], 63_999],
  [["--model=local"], 16_000],
  [["--model=local", "--context-window=63996"], 15_999],
])("with %j a reply may have %i tokens", async (flags, tokens) => {
  const world = await cappedWorld();
  const { stderr } = await world.print(...flags);
  expect(world.api.requests[0].max_tokens).toBe(tokens);
  expect(stderr.includes("window of 128k tokens")).toBe(tokens === 16_000);
});

test("a reply that is cut off 3 times in a row is still given whole", async () => {
  const world = await cappedWorld({ replies: [...many(3, (n) => ({ text: `${n},`, stop: "max_tokens" })), "end"] });
  expect(await world.print()).toMatchObject({ code: 0, stdout: "0,1,2,end\n" });
});

test("a tool's output has half as many characters as the window", async () => {
  const calls = [8000, 8001].map((size) => ["Bash", { command: `head -c ${size} /dev/zero | tr '\\0' x` }]);
  const [whole, cut] = await runCalls(await cappedWorld(), calls, ["--context-window=16000", "--no-sandbox"]);
  expect(whole.text).toBe(`(exit code 0)\n${"x".repeat(8000)}`);
  expect(cut.text).toContain("left out");
});

test("a Read has 50,000 characters, of which 250 are kept for the way to continue", async () => {
  const world = await cappedWorld({ files: { whole: "x".repeat(49_750), more: "x".repeat(49_751) } });
  const [whole, more] = await runCalls(world, [read("whole"), read("more")]);
  expect(whole.text).toBe(`1→${"x".repeat(49_750)}`);
  expect(more.text).toBe(`${whole.text}\n[Line 1 goes on. Continue with offset=1, char_offset=49750.]`);
});

testWith("rg")("Grep gives 250 lines a page", async () => {
  const world = await cappedWorld({ files: { whole: "x\n".repeat(250), more: "x\n".repeat(251) } });
  const calls = ["whole", "more"].map((path) => ["Grep", { pattern: "x", path, output_mode: "content" }]);
  const [whole, more] = await runCalls(world, calls, ["--tools", "Grep"]);
  expect(whole.text.split("\n")).toHaveLength(250);
  expect(more.text).toContain("continue with offset 250");
});

test("past 1 MB a tool result in stream-json comes without images and tool_use_result", async () => {
  // The image is in the message twice, in base64.
  const files = { a: Buffer.concat([PNG], 374_000), b: Buffer.concat([PNG], 375_000) };
  const world = await cappedWorld({ files, replies: [call(...read("a")), call(...read("b"))] });
  const { stdout } = await world.print("--output-format=stream-json", "--verbose");
  const results = stdout.split("\n").filter((line) => line.includes('"tool_result"'));
  const parts = (line) => ['"source"', '"tool_use_result"'].filter((part) => line.includes(part)).length;
  expect(results.map(parts)).toEqual([2, 0]);
});

test("the fifth attempt may still fit --json-schema", async () => {
  const schema = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };
  const replies = [
    ...many(4, (n) => call("StructuredOutput", { n: `about ${n}` })),
    call("StructuredOutput", { n: 5 }),
  ];
  const world = await cappedWorld({ replies });
  const { stdout } = await world.print("--output-format=json", "--json-schema", JSON.stringify(schema));
  expect(JSON.parse(stdout)).toMatchObject({ subtype: "success", structured_output: { n: 5 } });
});

test.each([2000, 2001])("invoke's twentieth reply, of %i characters, gives a summary of 2,000", async (size) => {
  const text = "x".repeat(size);
  const replies = [...many(19, () => call(...read("a"))), { text, chunk: 1e6 }];
  const { cwd, env } = await cappedWorld({ files: { a: "a" }, replies });
  const summary = "x".repeat(2000);
  expect(await invoke("go", { cwd, env })).toMatchObject({ status: "success", turnCount: 20, text, summary });
});
