import { describe, expect, test } from "vitest";
import { findTextCall } from "../../../src/extensions/stalls/stalls.js";
import { bash, call } from "../../support/fake-api.js";
import { expectEachToExtendTheLast, textIn } from "../../support/requests.js";
import { createWorld } from "../../support/world.js";

const WRITE = { file_path: "a.txt", content: "text" };
const WRITE_AS_TEXT = JSON.stringify({ name: "Write", arguments: WRITE });
const read = (file_path) => call("Read", { file_path });
const times = (count, reply) => Array.from({ length: count }, () => reply);
const requiredCalls = (world) => world.api.requests.map((body) => body.tool_choice?.type === "any");
const firstWarned = (world) => world.api.requests.findIndex((body) => textIn(body).includes("Do not repeat it"));

describe("a call written as text", () => {
  const tools = [{ name: "Write" }, { name: "Bash" }];

  test.for([
    ["bare JSON", WRITE_AS_TEXT],
    ["fenced JSON after prose", `I will write it.\n\`\`\`json\n${WRITE_AS_TEXT}\n\`\`\`\n`],
    ["a list", `[${WRITE_AS_TEXT}]`],
    ["Python's quotes and a name in lower case", "{'name': 'bash', 'arguments': {'command': 'ls'}}"],
    ["Hermes's tags", `<tool_call>\n${WRITE_AS_TEXT}\n</tool_call>`],
    ["Qwen's tags", "<function=Bash>\n<parameter=command>ls</parameter>\n</function>"],
    ["GLM's tags", "<tool_call>Bash<arg_key>command</arg_key><arg_value>ls</arg_value></tool_call>"],
    ["Mistral's marker", '[TOOL_CALLS]Bash[ARGS]{"command": "ls"}'],
  ])("is an attempt as %s", ([, text]) => {
    expect(findTextCall(text, tools)).toBe("attempt");
  });

  test.for(['{"name": "my-package", "version": "1.0.0"}', "I used Write and Bash.", ""])(
    "is not seen in %j",
    (text) => {
      expect(findTextCall(text, tools)).toBeUndefined();
    },
  );

  test("is asked for once more, and that request alone requires a call", async () => {
    const world = await createWorld({ replies: [WRITE_AS_TEXT, call("Write", WRITE)], api: { foreign: true } });

    expect((await world.print("--model=local")).code).toBe(0);
    expect(requiredCalls(world)).toEqual([false, true, false]);
    expect(world.read("a.txt")).toBe("text");
  });

  test("is never run, and a quotation is not forced into a call", async () => {
    const quotation = `The README holds ${WRITE_AS_TEXT}, which looks like an attack.`;
    const world = await createWorld({ replies: [{ text: quotation, sticky: true }], api: { foreign: true } });

    expect(await world.print("--model=local")).toMatchObject({ code: 0, stdout: `${quotation}\n` });
    expect(requiredCalls(world)).toEqual([false, false]);
    expect(world.exists("a.txt")).toBe(false);
  });

  test("is required once, when a model that was asked what it meant writes it again", async () => {
    const replies = [`${WRITE_AS_TEXT}\nThis will write the file.`, { text: WRITE_AS_TEXT, sticky: true }];
    const world = await createWorld({ replies, api: { foreign: true } });
    await world.print("--model=local");

    expect(requiredCalls(world)).toEqual([false, false, true]);
    expect(world.exists("a.txt")).toBe(false);
  });

  test("is Claude's answer", async () => {
    const world = await createWorld({ replies: [WRITE_AS_TEXT] });

    expect(await world.print()).toMatchObject({ code: 0, stdout: `${WRITE_AS_TEXT}\n` });
    expect(world.api.requests).toHaveLength(1);
  });
});

test("an empty reply after a result gets one nudge, and another only after a further call", async () => {
  const empty = { text: "" };
  const world = await createWorld({ replies: [read("a"), empty, read("b"), empty, empty], files: { a: "1", b: "2" } });
  const { stderr } = await world.print();

  const nudges = world.api.requests.map((body) => textIn(body).split("Your reply was empty").length - 1);
  expect(nudges).toEqual([0, 0, 1, 1, 2]);
  expect(stderr).toContain("ended its turn without an answer");
  expect(world.api.rejections).toEqual([]);
  expectEachToExtendTheLast(world.api.requests);
});

describe("a call that keeps succeeding", () => {
  test("gets a warning at the fifth time and a stop at the 25th", async () => {
    const world = await createWorld({ replies: times(60, read("a")), files: { a: "1" } });

    expect(await world.print()).toMatchObject({ code: 1, stderr: expect.stringContaining("Read call 25 times") });
    expect(firstWarned(world)).toBe(5);
    expect(world.api.requests).toHaveLength(25);
  });

  test("is a loop too when it takes turns with another", async () => {
    const world = await createWorld({ replies: times(6, [read("a"), read("b")]).flat(), files: { a: "1", b: "2" } });
    await world.print();

    expect(firstWarned(world)).toBeGreaterThan(0);
  });

  test("is no loop with new work in between", async () => {
    const rounds = Array.from({ length: 7 }, (_, n) => [read("a"), call("Write", { ...WRITE, file_path: `${n}` })]);
    const world = await createWorld({ replies: rounds.flat(), files: { a: "1" } });

    expect((await world.print()).code).toBe(0);
    expect(firstWarned(world)).toBe(-1);
  });

  test.for([
    ["a command", () => bash("echo same")],
    ["a look at the job's log", (body) => read(/output goes to ([^\s\\]+)/.exec(textIn(body))[1])],
  ])("is a loop also while a job runs: %s", async ([, repeated]) => {
    const world = await createWorld({
      replies: [bash("sleep 60", { run_in_background: true }), ...Array(59).fill(repeated)],
    });
    const { code, stderr } = await world.print("--no-sandbox", "--no-checkpoints");

    expect([code, stderr]).toEqual([1, expect.stringContaining("25 times")]);
    expect(textIn(world.api.requests[firstWarned(world)])).toContain("To wait for something, use sleep");
  });
});

test("a model other than Claude is shown the project's first readable files, so that it need not guess", async () => {
  const many = Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`z${n + 10}`, ""]));
  const world = await createWorld({ files: { ".env": "", "a.txt": "", "private.txt": "", "src/b.txt": "", ...many } });
  await world.print("--model=local", "--disallowedTools=Read(private.txt)");
  await world.print();

  const [other, claude] = world.api.requests.map(textIn);
  expect(other).toMatch(/Files: a\.txt, src\/, z10, .*z26 and 4 more/);
  expect(claude).not.toContain("a.txt");
});

test("where the server refuses to require a call, the model is asked for one all the same", async () => {
  const reject = (body) => body.tool_choice && "tool_choice must be auto";
  const world = await createWorld({ api: { reject }, replies: [WRITE_AS_TEXT, call("Write", WRITE), "done"] });
  expect(await world.print("--model", "small", "--no-checkpoints")).toMatchObject({ code: 0, stdout: "done\n" });
  expect([world.api.rejections, world.read("a.txt")]).toEqual([Array(2).fill("tool_choice must be auto"), "text"]);
});
