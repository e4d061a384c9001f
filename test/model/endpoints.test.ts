// The command against endpoints with a will of their own. Every provider here is moved to loopback by --base-url.
import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { bash, startFakeApi } from "../support/fake-api.js";
import { createWorld } from "../support/world.js";

const QUICK = ["--no-sandbox", "--no-checkpoints"];
const userSettings = (settings) => ({ ".minicoder/settings.json": settings });

test("a key for several workspaces: the refusal names the fix, and the fix works", async () => {
  const message = "This key requires the anthropic-workspace-id header.";
  const reply = (_, { headers }) => (headers["anthropic-workspace-id"] === "w1" ? "in" : { status: 400, message });
  const world = await createWorld({ replies: [reply, reply] });
  expect((await world.print(...QUICK)).stderr).toContain('ANTHROPIC_CUSTOM_HEADERS="anthropic-workspace-id: ID"');
  const env = { ANTHROPIC_CUSTOM_HEADERS: "anthropic-workspace-id: w1" };
  expect(await world.run(["-p", "go", ...QUICK], { env })).toMatchObject({ code: 0, stdout: "in\n" });
});

test("a helper's key is fetched again after a 401, once, and is a secret; a project's helper never runs", async () => {
  const apiKeyHelper = "echo x >> runs; echo made-up-helper-key-$(grep -c x runs) | tee key";
  const world = await createWorld({
    replies: [{ status: 401 }, bash("cat ~/key"), { status: 401, sticky: true }],
    homeFiles: userSettings({ apiKeyHelper }),
    files: userSettings({ apiKeyHelper: "echo the-projects-key" }),
  });
  const { code, stderr } = await world.run(["-p", "go", "--trust", ...QUICK], { env: { ANTHROPIC_API_KEY: "" } });
  expect(world.api.headers.map(({ authorization }) => authorization.at(-1))).toEqual(["1", "2", "2", "3"]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/ignored apiKeyHelper.*refused the key in the output of apiKeyHelper/s);
  const log = readFileSync(world.sessionFiles()[0], "utf8");
  expect(log).toContain("hidden by minicoder");
  expect(log).not.toContain("made-up-helper-key");
});

test("where input and cap must fit the window together, the cap follows the window", async () => {
  const reject = ({ max_tokens }) =>
    max_tokens + 829 > 8192
      ? `This model's maximum context length is 8192 tokens. However, you requested ${max_tokens + 829} tokens (829 in the messages, ${max_tokens} in the completion).`
      : undefined;
  const world = await createWorld({ api: { foreign: true, reject } });
  expect(await world.print("--model", "qwen", ...QUICK)).toMatchObject({ code: 0, stdout: "done\n" });
  expect(world.api.requests.map(({ max_tokens }) => max_tokens)).toEqual([2048]);
});

test("a model that thinks past the cap gets a higher one; a cap from the settings stays, and is named", async () => {
  const think = ({ max_tokens }) => (max_tokens > 30_000 ? "thought through" : { thinking: "hm", stop: "max_tokens" });
  const homeFiles = userSettings({ models: { capped: { maxTokens: 5000 } } });
  const world = await createWorld({ replies: Array(6).fill(think), api: { foreign: true }, homeFiles });
  expect(await world.print("--model", "deepseek-flash", ...QUICK)).toMatchObject({
    code: 0,
    stdout: "thought through\n",
  });
  expect(world.api.requests).toHaveLength(2);
  expect((await world.print("--model", "capped", ...QUICK)).stderr).toMatch(/capped at 5,000 tokens.*"maxTokens"/);
});

test("a Claude's name that another model answers to is not billed at Claude's prices", async () => {
  const usage = { input_tokens: 1000, output_tokens: 5 };
  const events = [
    { type: "message_start", message: { id: "1", model: "deepseek-flash", usage } },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "hi" } },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage },
    { type: "message_stop" },
  ];
  const world = await createWorld({ replies: [{ events }] });
  expect((await world.repl(["go", "/cost"], QUICK)).stdout).toMatch(/deepseek-flash .*price unknown/);
});

test("/model lists and switches providers, and a resumed session goes back there with that provider's key", async () => {
  const pages = { "/v1/models": { data: [{ id: "a/b:free", max_input_tokens: 64_000 }, { id: "c" }] } };
  const env = { DEEPSEEK_API_KEY: "made-up-deepseek-key" };
  const other = await startFakeApi([bash("echo [$DEEPSEEK_API_KEY]")], {
    foreign: true,
    key: env.DEEPSEEK_API_KEY,
    pages,
  });
  onTestFinished(() => other.close());
  const world = await createWorld();
  const move = `--provider deepseek --api messages --base-url ${other.url}`;
  const lines = [`/model ${move}`, "/model --api soap", `/model a/b:free ${move}`, "/model", "one", "/context"];
  const { stdout, stderr } = await world.repl(lines, QUICK, { env });
  expect(stdout + stderr).toMatch(/Name a model with .* offers a\/b:free, c\./);
  expect(stdout + stderr).toContain("Write it as /model [NAME]");
  expect(stdout).toContain("The endpoint offers a/b:free, c\n");
  expect(stdout).toContain("of 64k tokens");
  expect(other.results()[0].text).toContain("[]");

  await world.run(["-c", "-p", "two", ...QUICK], { env: { ...env, ANTHROPIC_MODEL: "opus" } });
  expect(other.requests.map(({ model }) => model)).toEqual(Array(3).fill("a/b:free"));
  expect([world.api.headers, world.api.lookups, other.rejections]).toEqual([[], [], []]);
});

test("the SDK prints no warning for a model that is about to be retired", async () => {
  const world = await createWorld({ replies: ["hi"] });
  const { stdout, stderr } = await world.print(...QUICK, "--model", "claude-opus-4-5");
  expect([stdout, stderr]).toEqual(["hi\n", expect.not.stringContaining("deprecated")]);
});
