import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { bash, call } from "../support/fake-api.js";
import { expectEachToExtendTheLast, textIn } from "../support/requests.js";
import { createWorld, KEY } from "../support/world.js";

const write = (file_path, content = "text") => call("Write", { file_path, content });

test("a feature is built from read, edit, write and run, and each call gets its result in order", async () => {
  const calls = [
    ["Edit", { file_path: "sum.js", old_string: "a - b", new_string: "a + b" }],
    ["Write", { file_path: "bin/main.js", content: 'console.log(require("../sum.js")(2, 3));' }],
    ["Bash", { command: "node bin/main.js" }],
  ];
  const replies = [call("Read", { file_path: "sum.js" }), { calls }, "Fixed."];
  const world = await createWorld({ replies, files: { "sum.js": "module.exports = (a, b) => a - b;\n" } });

  expect(await world.print()).toMatchObject({ code: 0, stdout: "Fixed.\n" });
  expect(world.api.results()).toMatchObject([
    { isError: false },
    { isError: false },
    { text: expect.stringMatching(/^\(exit code 0\)\n5/) },
  ]);
  expectEachToExtendTheLast(world.api.requests);
});

test("a call from a cut reply never runs, the model is told, and the repeats are bounded", async () => {
  const calls = [...write("whole.txt").calls, ...write("cut.txt").calls];
  const world = await createWorld({ replies: [{ calls, stop: "max_tokens", sticky: true }] });
  const { code, stderr } = await world.print();

  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining("cut off 4 times") });
  expect(["whole.txt", "cut.txt"].filter(world.exists)).toEqual([]);
  expect(textIn(world.api.requests[1])).toContain("in smaller parts");
  expect(world.api.rejections).toEqual([]);
});

test("an answer that was cut at the output limit is continued and given whole", async () => {
  const world = await createWorld({ replies: [{ text: "The first half, ", stop: "max_tokens" }, "and the rest."] });
  expect((await world.print()).stdout).toBe("The first half, and the rest.\n");
});

test("an unknown tool, a missing field and broken JSON each get an error that names the problem", async () => {
  const calls = [
    ["Frobnicate", {}],
    ["Write", { file_path: "a.txt" }],
    ["Write", '{"file_path": "a.txt", "content": oops}'],
  ];
  const world = await createWorld({ replies: [{ calls }], files: { "a.txt": "kept" } });

  expect((await world.print()).code).toBe(0);
  expect(world.api.results()).toEqual(
    [/no tool named Frobnicate.*Read/, /content/, /not valid JSON/].map((text) => ({
      text: expect.stringMatching(text),
      isError: true,
    })),
  );
  expect(world.read("a.txt")).toBe("kept");
});

test("a refusal, a failed schema and an unknown stop run nothing, and the conversation goes on", async () => {
  const stopDetails = { category: "cyber", explanation: "It looks harmful." };
  const stops = ["refusal", "schema_enforcement_failed", "server_timeout"];
  const replies = [...stops.map((stop) => ({ ...write(stop), stop, stopDetails })), "Still here."];
  const world = await createWorld({ replies });
  const { stdout, stderr } = await world.repl([...stops, "hello"]);

  expect(stops.filter(world.exists)).toEqual([]);
  for (const text of ["It looks harmful.", "(server_timeout)", "Still here."]) expect(stdout + stderr).toContain(text);
  expect(world.api.rejections).toEqual([]);
});

test("a paused turn is sent back as it is", async () => {
  const blocks = [{ type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "x" } }];
  const world = await createWorld({ replies: [{ blocks, stop: "pause_turn" }, "Found."] });

  expect((await world.print()).stdout).toBe("Found.\n");
  expect(world.api.requests[1].messages.at(-1)).toEqual({ role: "assistant", content: blocks });
});

test("the same failing call gets a warning at the third time and a stop at the sixth", async () => {
  const world = await createWorld({ replies: [{ ...call("Read", { file_path: "missing" }), sticky: true }] });

  expect(await world.print()).toMatchObject({ code: 1, stderr: expect.stringContaining("same failing Read call") });
  const warned = world.api.requests.map((body) => textIn(body).includes("Do not repeat it"));
  expect(warned).toEqual([false, false, false, true, true, true]);
});

test("a test that keeps failing between edits is no repeat", async () => {
  const rounds = Array.from({ length: 7 }, (_, round) => ({
    calls: [...write(`${round}.txt`).calls, ...bash("exit 1").calls],
  }));
  const world = await createWorld({ replies: rounds });

  expect((await world.print()).code).toBe(0);
  expect(textIn(world.api.requests.at(-1))).not.toContain("Do not repeat it");
});

test("a key that a tool comes across is hidden, and its marker cannot be written to another file", async () => {
  const dotEnv = `KEY=${KEY}\nMODE=dev\n`;
  const edit = call("Edit", { file_path: ".env", old_string: "dev", new_string: "prod" });
  const copy = (body) => write("copy.txt", `KEY=${/\[secret \w+, .*?\]/.exec(textIn(body))[0]}\n`);
  const replies = [call("Read", { file_path: ".env" }), bash("cat .env"), edit, copy];
  const world = await createWorld({ replies, files: { ".env": dotEnv } });
  const { stdout, stderr } = await world.print("--output-format=stream-json", "--permission-mode=auto");

  expect(world.read(".env")).toBe(dotEnv.replace("dev", "prod"));
  expect(world.api.results()).toMatchObject([{ text: expect.stringContaining("hidden by minicoder"), isError: true }]);
  expect(world.exists("copy.txt")).toBe(false);
  const everything = [stdout, stderr, JSON.stringify(world.api.requests), readFileSync(world.sessionFiles()[0])];
  expect(everything.filter((text) => text.includes(KEY))).toEqual([]);
});

test("a refused prompt is not sent again, and an empty answer is said to be one", async () => {
  const world = await createWorld({ replies: [{ stop: "refusal" }, { text: "", sticky: true }] });
  const { stdout } = await world.repl(["the refused words", "other words"]);
  expect(JSON.stringify(world.api.requests[1])).not.toContain("refused words");
  expect(stdout).toContain("ended its turn without an answer");
});
