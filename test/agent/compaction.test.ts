import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { PNG } from "../support/calls.js";
import { call } from "../support/fake-api.js";
import { isSummaryRequest, textIn } from "../support/requests.js";
import { createWorld, testConfined } from "../support/world.js";

const SUMMARY = "Task X is done.";
const files = { "big.txt": "a line of filler\n".repeat(200), "AGENTS.md": "Always use tabs." };
const read = { thinking: "look", ...call("Read", { file_path: "big.txt" }) };
/** Clearing tool outputs makes no room in a history of these. */
const chatter = (step) => ({
  ...call("Read", { file_path: "AGENTS.md" }),
  text: `step ${step} ${"word ".repeat(800)}`,
});
const times = (length, make) => Array.from({ length }, (_, step) => make(step));

/** A world whose API answers summary requests with `summary`, and the others from `steps`. */
async function scripted(steps, { summary = { text: SUMMARY }, ...options } = {}) {
  const next = (body) => ({
    ...(isSummaryRequest(body) ? summary : (steps.shift() ?? { text: "done" })),
    sticky: true,
  });
  const world = await createWorld({ replies: [next], files, ...options });
  return {
    ...world,
    summaries: () => world.api.requests.filter(isSummaryRequest),
    last: () => world.api.requests.at(-1),
  };
}

test("forty large results in one turn are cleared in batches, without a summary or an overflow", async () => {
  const write = call("Write", { file_path: "out.txt", content: "generated\n".repeat(300) });
  const world = await scripted([write, ...times(40, () => read)], { api: { contextWindow: 16_000 } });
  const { code, stderr } = await world.print("--context-window=16000");

  expect([code, world.api.rejections, world.summaries()]).toEqual([0, [], []]);
  expect(stderr.match(/cleared old tool outputs/g).length).toBeLessThan(8);
  expect(textIn(world.last())).not.toContain("generated");
  expect(world.api.results()[0].text).toContain("a line of filler");
  expect(readFileSync(world.sessionFiles()[0], "utf8").match(/"type":"result".*a line of filler/g)).toHaveLength(40);
});

test("a summary keeps the request, changed files, instructions and whole latest steps", async () => {
  const request = "Now do Y:\n  exactly “this”.";
  const write = call("Write", { file_path: "src/y.js", content: "y" });
  const world = await scripted([{ text: "X done" }, write, ...times(12, chatter)], { api: { contextWindow: 12_000 } });
  await world.run(["-p", "Do X."]);
  const { stdout } = await world.run(["-c", "-p", request, "--context-window=12000"]);
  await world.print("-c");

  expect([stdout, world.api.rejections]).toEqual(["done\n", []]);
  const after = textIn(world.api.requests[world.api.requests.findIndex(isSummaryRequest) + 1]);
  for (const kept of [SUMMARY, request, "Files changed so far:\nsrc/y.js", "Always use tabs."]) {
    expect(after).toContain(kept);
  }
  expect(after).not.toContain("step 0 ");
  expect(after).toMatch(/step \d+ word/);
});

test("a history far over the limit is shrunk until the summary request fits", async () => {
  const api = {};
  const world = await scripted(times(30, chatter), { api });
  await world.print();
  Object.assign(api, { contextWindow: 6000, overflowMessage: "the request exceeds the available context size" });
  const { code, stdout } = await world.run(["-c", "-p", "and now this"]);

  expect([code, stdout]).toEqual([0, "done\n"]);
  expect(world.api.rejections.length).toBeGreaterThan(2);
  expect(textIn(world.last())).toMatch(/Task X is done.*and now this/s);
});

test("when compacting does not help, the tries are bounded and say so", async () => {
  const full = (step) => ({ ...chatter(step), usage: { input: 11_000 } });
  const world = await scripted(times(12, full));
  const { code, stderr } = await world.print("--context-window=12000");

  expect(code).toBe(0);
  expect(world.summaries()).toHaveLength(3);
  expect(stderr.match(/still nearly full/g)).toHaveLength(1);
});

test("/compact after a finished turn restarts nothing, and passes its focus on", async () => {
  const world = await scripted([chatter(0), chatter(1)]);
  const { stdout, stderr } = await world.repl(["/compact", "do X", "/compact the API", "next"]);

  expect(stdout + stderr).toMatch(/nothing to compact.*summarised the older messages/s);
  expect(world.api.requests.map(isSummaryRequest)).toEqual([false, false, false, true, false]);
  expect(textIn(world.summaries()[0])).toContain("focus on: the API");
  expect(textIn(world.last())).not.toContain("Go on with");
});

test.each([
  ["empty", { text: " " }],
  ["cut", { text: "Task X", stop: "max_tokens" }],
  ["failed", { status: 403, message: "no" }],
])("a summary that is %s replaces nothing", async (_, summary) => {
  const world = await scripted([chatter(0), chatter(1)], { summary });
  const { stdout, stderr } = await world.repl(["do X", "/compact", "next"]);

  expect(stdout + stderr).toContain("nothing was replaced");
  expect(textIn(world.last())).toMatch(/do X.*step 0.*step 1.*next/s);
});

test("a prompt that can never fit ends with advice, and does not spoil the session", async () => {
  const world = await scripted([], { api: { contextWindow: 4000 } });
  const { stdout, stderr } = await world.repl(["hello", "word ".repeat(5000), "something shorter"]);

  expect(stdout + stderr).toContain("Compacting cannot make it fit");
  expect(textIn(world.last())).toMatch(/something shorter$/);
});

test("with autoCompact off nothing is cleared, and an overflow names /compact", async () => {
  const world = await scripted(
    times(20, () => read),
    { api: { contextWindow: 8000 } },
  );
  const { code, stderr } = await world.print("--context-window=8000", '--settings={"autoCompact":false}');

  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining("Use /compact or /new") });
  expect(textIn(world.last())).not.toContain("cleared");
});

test("tool output shrinks with the window", async () => {
  const world = await scripted([read, call("Bash", { command: "cat big.txt big.txt" })]);
  await world.print("--context-window=4000", '--settings={"autoCompact":false}');

  const lengths = world.api.requests.slice(1).map((body) => world.api.results(body)[0].text.length);
  expect(lengths.map((length) => length > 1500 && length < 2500)).toEqual([true, true]);
});

test("reported input that stops growing gets one warning, and input that grows gets none", async () => {
  const stuck = (step) => ({ ...chatter(step), usage: { input: 4096 } });
  const worlds = [
    await scripted(times(4, () => ({ ...read, usage: { input: 4096 } }))),
    await scripted(times(4, stuck)),
  ];
  const honest = await scripted(times(4, chatter));

  for (const world of worlds) expect((await world.print()).stderr.match(/--context-window 4096/g)).toHaveLength(1);
  expect((await honest.print()).stderr).not.toContain("truncating");
});

const lastSent = (world) => JSON.stringify(world.api.requests.at(-1).messages);

testConfined("a summary keeps a loaded skill, plan mode, a running job and the request's image", async () => {
  const job = call("Bash", { command: "sleep 50", run_in_background: true });
  const world = await scripted([call("Skill", { skill: "style" }), job, ...times(9, chatter)]);
  world.write({ ".claude/skills/style/SKILL.md": "---\ndescription: d\n---\nName things in Latin.", "m.png": PNG });
  await world.repl(["build @m.png"], ["--permission-mode", "plan", "--context-window", "8k"]);
  expect(world.api.rejections).toEqual([]);
  expect(lastSent(world)).not.toContain('"name":"Skill"');
  for (const kept of [SUMMARY, "Name things in Latin.", "Plan mode is on", "Still running: job1", '"type":"image"']) {
    expect(lastSent(world)).toContain(kept);
  }
});

test("a summary keeps what memory holds now", async () => {
  const world = await scripted(times(3, chatter));
  await world.repl(["hello", "/remember NEWFACT", "one", "two", "/compact", "three"]);
  expect(lastSent(world)).toMatch(/Task X is done.*<memory>\\n- NEWFACT/);
});

test("clearing spares a call whose tool asks for it, and its placeholder is never written", async () => {
  const keeper = `export default ({ z }) => ({ name: "x", tools: [
    { name: "Plan", description: "d", input: z.object({ plan: z.string() }), keepOutput: true, run: () => "ok" },
  ] });`;
  const placeholder = "[1000 characters, cleared to save space]";
  const writeOf = (content) => call("Write", { file_path: "o.txt", content });
  const steps = [call("Plan", { plan: "p".repeat(1000) }), writeOf("o".repeat(1000)), ...times(16, () => read)];
  const world = await scripted([...steps, writeOf(placeholder)]);
  world.write({ "x.mjs": keeper });
  await world.print("--extension", "x.mjs", "--context-window", "20k");
  expect(lastSent(world)).toContain("p".repeat(1000));
  expect(lastSent(world)).not.toContain("o".repeat(1000));
  expect(world.api.results()[0].text).toContain("Give the real text");
  expect(world.read("o.txt")).toBe("o".repeat(1000));
});

test("summaries are shown, and keep the user's earlier messages word for word as far as they fit", async () => {
  const world = await scripted([]);
  const paste = "pasted ".repeat(800);
  const lines = ["Never touch  “vendor/”.", paste, "Use tabs.", "/compact", "three", "four", "/compact", "five"];
  const { stdout } = await world.repl(lines, ["--context-window=20000"]);

  expect(stdout.split(SUMMARY)).toHaveLength(3);
  expect(textIn(world.last())).toMatch(
    /1 more did not fit.*Never touch {2}“vendor\/”\..*Use tabs\..*three.*four.*five/s,
  );
  expect(textIn(world.last()).match(/Use tabs|pasted/g)).toEqual(["Use tabs"]);
});
