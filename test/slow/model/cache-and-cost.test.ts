import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { call } from "../../support/fake-api.js";
import { expectEachToExtendTheLast, isSummaryRequest, textIn } from "../../support/requests.js";
import { createWorld, testWith } from "../../support/world.js";

const read = call("Read", { file_path: "a.txt" });
const files = { "a.txt": "a\n" };

testWith("git")("each request extends the last, whatever changes around it, and through a resume", async () => {
  const world = await createWorld({ files: { ...files, "AGENTS.md": "Use tabs." } });
  const git = (...args) => execFileSync("git", args, { cwd: world.cwd, env: world.env });
  git("init", "-q");
  const changeTheWorld = (name) => () => {
    git("checkout", "-qb", name);
    world.write({ [name]: "new", "AGENTS.md": `Use ${name}.` });
    return { thinking: name, ...read };
  };
  world.api.replies.push(changeTheWorld("one"), "a", changeTheWorld("two"), "b", changeTheWorld("three"), "c");
  await world.repl(["first", "/mode plan", "second", "/remember tea", "third"], [], { env: { TZ: "Etc/GMT+12" } });
  await world.run(["-c", "-p", "the next day"], { env: { TZ: "Etc/GMT-14" } });

  expect(world.api.rejections).toEqual([]);
  expect(world.api.requests).toHaveLength(7);
  expectEachToExtendTheLast(world.api.requests);
  expect(textIn(world.api.requests[2])).toContain("Plan mode is on");
});

test("a reply with dozens of calls still hits the cache", async () => {
  const world = await createWorld({ replies: [read, { calls: Array(40).fill(read.calls[0]) }, read], files });
  await world.print();

  const later = world.api.usages.slice(1);
  expect(later).toHaveLength(3);
  expect(later.map((usage) => usage.cacheRead)).toEqual(later.map((usage) => usage.cacheable));
  expect(later[1].cacheRead).toBeGreaterThan(0);
});

test("the system prompt and tools are the same for every user", async () => {
  const worlds = [await createWorld(), await createWorld({ files: { "AGENTS.md": "Use tabs." } })];
  await Promise.all(worlds.map((world) => world.print()));
  const [plain, instructed] = worlds.map((world) => world.api.requests[0]);

  expect([instructed.system, instructed.tools]).toEqual([plain.system, plain.tools]);
  expect(JSON.stringify(plain).length).toBeLessThan(5900);
});

test("the budget counts summaries, and once it is passed no request is made", async () => {
  const costing = (dollars, reply) => ({ ...reply, usage: { input: 1000, output: dollars * 100_000 - 200 } });
  const replies = [costing(0.4, { text: "one" }), costing(0.4, { text: "The summary." }), costing(0.4, read)];
  const world = await createWorld({ replies, files });
  const { stdout, stderr } = await world.repl(["one", "/compact", "two", "three", "/cost"], ["--max-budget-usd=1"]);

  expect(world.api.requests.map(isSummaryRequest)).toEqual([false, true, false]);
  expect((stdout + stderr).match(/Reached the budget of \$1: this run has cost \$1\.20/g)).toHaveLength(2);
  expect(stdout).toContain("$1.20 in all");
});

test("/cost splits tokens by kind, and /context says what fills the window", async () => {
  const usage = { input: 100, output: 2000, cacheRead: 9000, cacheWrite: 900 };
  const world = await createWorld({
    replies: [
      { ...read, usage },
      { text: "ok", usage },
    ],
    files,
  });
  const { stdout } = await world.repl(["go", "/cost", "/context"]);

  expect(stdout).toMatch(/claude-sonnet-5-6\s+200\s+1,800\s+18,000\s+4,000\s+\$0\.05/);
  expect(stdout).toContain("cache hit rate 90%");
  expect(stdout).toMatch(/system prompt.*tools \(5\).*your messages.*tool results.*12k of 1M tokens/s);
});

test("an unknown model's window is said to be assumed, its cost is tokens, and a budget is refused", async () => {
  const world = await createWorld();
  const { stdout, stderr } = await world.repl(["go", "/cost"], ["--model=local"]);

  expect(stdout + stderr).toContain("Assuming a context window of 128k");
  expect(stdout).toMatch(/price unknown.*tokens in all/s);
  expect(stdout + stderr).not.toContain("$0");
  const bounded = await world.print("--model=local", "--max-budget-usd=1");
  expect(bounded).toMatchObject({ code: 1, stderr: expect.stringContaining("price of local is unknown") });
  expect(world.api.requests).toHaveLength(1);
});

test("/model switches within a conversation, and a resumed session keeps its model", async () => {
  const world = await createWorld({ replies: [{ thinking: "hm", text: "one" }] });
  await world.repl(["one", "/model haiku", "two"]);
  await world.print("-c");

  const models = world.api.requests.map((body) => body.model);
  expect(models).toEqual(["claude-sonnet-5-6", "claude-haiku-5-5", "claude-haiku-5-5"]);
  expectEachToExtendTheLast(world.api.requests);
});
