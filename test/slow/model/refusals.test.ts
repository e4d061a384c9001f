// Endpoints that refuse in their own words, and one that cuts in silence, through the library.

import { readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { createAgent } from "../../../src/index.js";
import { PNG } from "../../support/calls.js";
import { call } from "../../support/fake-api.js";
import { drawPng } from "../../support/media.js";
import { isSummaryRequest, textIn } from "../../support/requests.js";
import { createWorld, writeFiles } from "../../support/world.js";

const filler = (lines) => "a line of filler\n".repeat(lines);
const files = { "a.png": PNG, "b.png": drawPng(3, 3), "small.txt": filler(100), "big.txt": filler(400) };
const read = (file_path) => call("Read", { file_path });
const capOf = (sent) => sent.max_tokens ?? sent.max_completion_tokens;
const tokensIn = (sent) => JSON.stringify(sent).length / 4;

const RULES = {
  cap: (sent) => capOf(sent) > 5000,
  capName: (sent) => "max_tokens" in sent,
  xhigh: (sent) => sent.reasoning_effort === "xhigh",
  anyEffort: (sent) => "reasoning_effort" in sent,
  images: (sent) => JSON.stringify(sent).includes("image_url"),
  roles: ({ messages }) => messages.some(({ role }, at) => role === "user" && messages[at - 1].role === "tool"),
  size: (sent) => tokensIn(sent) > 9000,
};

/** A Chat endpoint that answers with `steps`, and with a summary when it is asked for one. */
async function endpoint(steps, api, options = {}) {
  const next = (body) => ({
    ...(isSummaryRequest(body) ? { text: "A summary." } : (steps.shift() ?? { text: "done" })),
    sticky: true,
  });
  const world = await createWorld({ files, replies: [next], api: { vendor: "gateway", ...api } });
  const notices = [];
  async function open(more) {
    const { effort, ...rest } = { ...options, ...more };
    writeFiles(world.home, { ".minicoder/settings.json": { effort } });
    const agent = await createAgent({
      ...{ cwd: world.cwd, env: { ...world.env, GROQ_API_KEY: "made-up" }, sandbox: false, checkpoints: false },
      onEvent: ({ type, text }) => ["notice", "compacted"].includes(type) && notices.push(text),
      ...{ api: "chat", baseUrl: `${world.api.url}/v1`, model: "m", ...rest },
    });
    onTestFinished(() => agent.close());
    return agent;
  }
  const said = (pattern) => notices.filter((text) => pattern.test(text));
  return { ...world, open, said, last: () => world.api.bodies.at(-1) };
}
const refusing = (rule, refusal) => ({ reject: (_, sent) => rule(sent) && refusal });

test.for([
  ["cap", "No.", "a cap of 4,000 tokens on a reply"],
  ["capName", "Use 'max_completion_tokens' instead.", "the cap's other name"],
  ["xhigh", "Unsupported value: 'xhigh'", "the effort high"],
  ["anyEffort", "Unknown field", "no effort"],
])("a refusal of %s is met by one change, which a later run starts with", async ([rule, words, change]) => {
  const steps = [read("a.png"), { text: "done" }, read("a.png")];
  const world = await endpoint(steps, refusing(RULES[rule], words), { effort: "xhigh" });
  expect(await (await world.open()).send("go")).toMatchObject({ stop: "done" });
  expect(world.said(/refused|compacted/)).toEqual([`m refused the request, and took it with ${change}.`]);

  world.api.rejections.length = 0;
  expect(await (await world.open()).send("go")).toMatchObject({ stop: "done" });
  expect([world.api.rejections, world.said(/^As before/).length]).toEqual([[], 1]);
});

test.for([400, 404, 413, 422])("a %i that happens once by chance changes nothing, now or later", async (status) => {
  const world = await endpoint([read("a.png"), { status, message: "No." }], {}, { effort: "xhigh" });
  expect(await (await world.open()).send("go")).toMatchObject({ stop: "done" });
  expect([RULES.images(world.last()), RULES.roles(world.last()), RULES.xhigh(world.last())]).toEqual([
    true,
    true,
    true,
  ]);
  await (await world.open()).send("go");
  expect(world.said(/refused|As before/)).toEqual([]);
});

test("the line on what changed does not land inside the reply", async () => {
  const world = await endpoint([], refusing(RULES.cap, "No."));
  const types = [];
  const onEvent = ({ type }) => type !== "stream" && types.push(type);
  await (await world.open({ onEvent })).send("go");
  expect(types.slice(-3)).toEqual(["text", "reply", "notice"]);
});

test("what was learned holds for that model only, for a month, and leaves other efforts alone", async () => {
  const world = await endpoint([], refusing(RULES.xhigh, "No."), { effort: "xhigh" });
  await (await world.open()).send("go");
  await (await world.open({ effort: "low" })).send("go");
  expect([world.last().reasoning_effort, world.said(/refused/).length]).toEqual(["low", 1]);
  await (await world.open({ model: "other" })).send("go");
  expect(world.said(/refused/)).toHaveLength(2);
  const folder = join(world.home, ".minicoder", "refusals");
  for (const name of readdirSync(folder)) utimesSync(join(folder, name), 1, 1);
  await (await world.open()).send("go");
  expect(world.said(/refused/)).toHaveLength(3);
});

test("a model is taken for text-only at the second different image that it refuses, and a later run knows", async () => {
  const steps = [read("a.png"), read("a.png"), read("b.png"), { text: "done" }, read("b.png")];
  const world = await endpoint(steps, refusing(RULES.images, "content must be a string"));
  expect(await (await world.open()).send("go")).toMatchObject({ stop: "done" });
  const changes = world.said(/refused/).map((text) => text.replace(/.* with /, ""));
  expect(changes).toEqual([...Array(2).fill("a note in place of each image so far."), "no images."]);

  world.api.rejections.length = 0;
  expect(await (await world.open()).send("go")).toMatchObject({ stop: "done" });
  expect([world.api.rejections, world.said(/^As before/).length]).toEqual([[], 1]);
});

test("one bad image does not keep later ones from the model", async () => {
  const holdsBadImage = (sent) => JSON.stringify(sent).includes(PNG.toString("base64"));
  const world = await endpoint([read("a.png"), read("b.png")], refusing(holdsBadImage, "No."));
  expect(await (await world.open()).send("go")).toMatchObject({ stop: "done" });
  expect([RULES.images(world.last()), world.said(/refused/).length]).toEqual([true, 1]);
  await (await world.open()).send("go");
  expect(world.said(/^As before/)).toEqual([]);
});

test.for([[[]], [["--no-session-persistence"]]])("nor does one that is read again, with flags %j", async ([flags]) => {
  const holdsBadImage = (sent) => JSON.stringify(sent).includes(PNG.toString("base64"));
  const both = { calls: [...read("a.png").calls, ...read("b.png").calls] };
  const world = await endpoint([both, read("a.png"), read("b.png")], refusing(holdsBadImage, "No."));
  const chat = ["--api", "chat", "--base-url", `${world.api.url}/v1`, "--model", "m"];
  const { code, stderr } = await world.print(...chat, ...flags);
  expect([code, RULES.images(world.last())]).toEqual([0, true]);
  expect(stderr).not.toContain("with no images");
});

test("a model that has taken an image loses only those so far when it refuses one", async () => {
  const hasTwo = (sent) => JSON.stringify(sent).split("data:image").length > 2;
  const world = await endpoint([read("a.png"), read("a.png"), read("a.png")], refusing(hasTwo, "No."));
  expect(await (await world.open()).send("go")).toMatchObject({ stop: "done" });
  expect(RULES.images(world.last())).toBe(true);
});

test("where the cap counts against a minute's allowance, it is lowered, and a long task finishes", async () => {
  const reject = (_, sent) => {
    const size = Math.round(tokensIn(sent) + capOf(sent));
    return size > 8000 && { status: 413, message: `Request too large (TPM): Limit 8000, Requested ${size}` };
  };
  const pages = { "/v1/models": { data: [{ id: "m", context_window: 131_072, max_completion_tokens: 32_768 }] } };
  const steps = Array(8)
    .fill(0)
    .map((_, n) => call("Read", { file_path: "big.txt", offset: n + 1 }));
  const world = await endpoint(steps, { reject, pages }, { provider: "groq" });
  expect(await (await world.open()).send("go")).toMatchObject({ stop: "done", steps: 9 });
  expect(world.said(/refused/)).toEqual(["m refused the request, and took it with a cap of 2,000 tokens on a reply."]);
});

test("a local server whose template answers 500 to a user's message after a tool's gets alternating roles", async () => {
  const api = refusing(RULES.roles, { status: 500, message: "conversation roles must alternate" });
  const world = await endpoint([read("small.txt")], api, { provider: "llama-server", maxTurns: 1 });
  const agent = await world.open();
  await agent.send("go");
  expect(await agent.send("go on")).toMatchObject({ stop: "done" });
  expect([world.said(/alternating roles/).length, world.api.rejections.length]).toEqual([1, 3]);
});

test("if nothing helps, the endpoint's words are shown, and the next request is as if nothing had been tried", async () => {
  let isClosed = false;
  const steps = [read("a.png"), ...["big.txt", "small.txt", "big.txt"].map(read)];
  const reject = (body) => isClosed && !isSummaryRequest(body) && "Computer says no";
  const world = await endpoint(steps, { reject }, { effort: "xhigh" });
  const agent = await world.open();
  await agent.send("one");
  const { messages, ...parameters } = world.last();
  isClosed = true;
  expect((await agent.send("two")).error).toContain("(400: Computer says no)");
  expect(world.api.requests.some(isSummaryRequest)).toBe(true);
  expect(world.api.rejections.length).toBeLessThan(45);
  isClosed = false;
  await agent.send("three");
  expect(world.last()).toEqual({ ...parameters, messages: [...messages, expect.anything(), expect.anything()] });
  expect(world.said(/took it|compacted/)).toEqual([]);
});

const sampled = fc.sample(fc.subarray(Object.keys(RULES), { minLength: 2 }), { seed: 24, numRuns: 10 });
test.for([...sampled, Object.keys(RULES)].map((names) => [names]))(
  "under the rules %j, in words that mean nothing, the task finishes and nothing is lost needlessly",
  async ([names]) => {
    const words = fc.sample(fc.lorem(), { seed: 24, numRuns: 200 });
    const reject = (_, sent) =>
      names.some((name) => RULES[name](sent)) && { status: words.length % 2 ? 400 : 422, message: words.pop() };
    const reads = [1, 2, 3, 4, 5].map((offset) => call("Read", { file_path: "big.txt", offset }));
    const steps = [read("a.png"), ...reads, call("Write", { file_path: "out.txt", content: "made" })];
    const world = await endpoint(steps, { reject }, { effort: "xhigh" });
    const agent = await world.open();
    expect(await agent.send("the task")).toMatchObject({ stop: "done", steps: 8 });
    expect(world.read("out.txt")).toBe("made");
    expect(world.api.headers.length).toBeLessThan(90);

    const has = (name) => names.includes(name);
    const last = world.last();
    expect(textIn(world.api.requests.at(-1))).toContain("the task");
    expect(capOf(last)).toBe(has("cap") ? 4000 : 16_000);
    expect(RULES.capName(last)).toBe(!has("capName"));
    expect(last.reasoning_effort).toBe(has("anyEffort") ? undefined : has("xhigh") ? "high" : "xhigh");
    expect(world.said(/compacted/).length > 0).toBe(has("size"));
    if (!has("size")) expect(RULES.images(last)).toBe(!has("images"));
    if (names.length < Object.keys(RULES).length) return;
    // Each request, with whatever it left out on trial, can be made again from the log.
    const inspected = await world.run(["inspect", "--json"]);
    expect(inspected.stdout.trimEnd().split("\n")).toEqual(world.api.bodies.map((body) => JSON.stringify(body)));
  },
);

test.for([undefined, 32_768])(
  "Ollama is never sent more than it serves, with the model unloaded and a window of %s in the settings",
  async (contextWindow) => {
    const steps = [1, 2, 3, 4, 5, 6].map((offset) => call("Read", { file_path: "small.txt", offset }));
    const world = await endpoint(steps, { ollamaWindow: 4096 }, { provider: "ollama", contextWindow });
    const agent = await world.open();
    expect((await agent.send("word ".repeat(4000))).error).toMatch(/too long.*OLLAMA_CONTEXT_LENGTH/);
    expect(await agent.send("the task")).toMatchObject({ stop: "done", steps: 7 });
    expect(Math.max(...world.api.bodies.map(tokensIn))).toBeLessThan(4096);
    expect(textIn(world.api.requests.at(-1))).toContain("the task");
    expect(world.said(/window/)).toEqual([expect.stringMatching(/4,096 tokens.*OLLAMA_CONTEXT_LENGTH=32768/)]);
  },
);
