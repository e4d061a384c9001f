// The model layer as a user meets it, through the built command.
import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { call, startFakeApi } from "../../support/fake-api.js";
import { createWorld, KEY, until } from "../../support/world.js";

const PRINT = ["-p", "go", "--no-sandbox"];
const write = (file_path) => call("Write", { file_path, content: "hello" });

test("no call of a broken stream runs, each retry is shown, and no partial text is saved", async () => {
  const broken = (how) => ({ text: "half a thought", ...write("broken.txt"), ...how });
  const replies = [{ hang: true }, { fault: "error" }, { fault: "end" }].flatMap((how, n) => [
    broken(how),
    write(`${n}.txt`),
  ]);
  const world = await createWorld({ replies });
  const { code, stdout, stderr } = await world.run([...PRINT, "--idle-timeout", "2"]);
  expect([code, stdout, world.api.rejections]).toEqual([0, "done\n", []]);
  expect(stderr).toMatch(/went silent for [\d.]+ s; retry 1\/6.*Overloaded"; retry 1\/12.*ended early; retry 1\/6/s);
  expect(["broken.txt", "2.txt"].map(world.exists)).toEqual([false, true]);
  expect(readFileSync(world.sessionFiles()[0], "utf8")).not.toContain("half a thought");
});

test("Ctrl-C ends the wait for a rate limit", async () => {
  const world = await createWorld({ replies: [{ status: 429, headers: { "retry-after": "60" } }] });
  const running = world.start(PRINT, { input: "" });
  await until(() => running.stderr.includes("retry 1/12 in 60s"));
  running.child.kill("SIGINT");
  expect((await running.done).code).toBe(130);
  expect(world.api.headers).toHaveLength(1);
});

test("every stop reason leaves a conversation that the API accepts", async () => {
  const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "q" } };
  const replies = [
    ...["refusal", "schema_enforcement_failed", "server_timeout"].map((stop) => ({ ...write("no.txt"), stop })),
    ...[{ blocks: [search], stop: "pause_turn" }, "went on after the pause"],
    ...[{ text: "cut", ...write("no.txt"), stop: "max_tokens" }, "went on after the cut"],
    ...[
      { ...write("yes.txt"), stop: "end_turn" },
      { text: "the end", stop: "stop_sequence" },
    ],
  ];
  const world = await createWorld({ replies });
  const { stdout, stderr } = await world.repl(["1", "2", "3", "4", "5", "6"], ["--no-sandbox", "--no-checkpoints"]);
  for (const words of ["refused", "(schema_enforcement_failed)", "(server_timeout)", "pause", "the cut", "the end"])
    expect(stdout + stderr).toContain(words);
  expect([world.api.rejections, world.api.requests.length]).toEqual([[], replies.length]);
  expect(world.api.requests[4].messages.at(-1).content).toEqual([search]);
  expect(["no.txt", "yes.txt"].map(world.exists)).toEqual([false, true]);
});

test("/model moves between providers; each gets only its own key and its own thinking", async () => {
  const other = await startFakeApi([{ thinking: "theirs", ...write("a") }], { foreign: true, key: "other-key" });
  const local = await startFakeApi([], { foreign: true });
  onTestFinished(() => Promise.all([other.close(), local.close()]));
  const models = {
    other: { model: "deepseek-flash", baseUrl: other.url, apiKeyEnv: "OTHER_KEY" },
    local: { baseUrl: local.url },
  };
  const world = await createWorld({
    replies: [{ thinking: "ours", text: "hi" }],
    homeFiles: { ".minicoder/settings.json": { models } },
  });
  const env = { OTHER_KEY: "other-key", ANTHROPIC_CUSTOM_HEADERS: "x-gateway-key: third-key", ANTHROPIC_LOG: "debug" };
  const lines = ["1", "/model other", "2", "/model local", "3", "/model opus", "4"];
  const { stdout } = await world.repl(lines, ["--no-sandbox", "--no-checkpoints"], { env });

  const apis = [world.api, other, local];
  expect(apis.flatMap((api) => api.rejections)).toEqual([]);
  expect(apis.map((api) => api.requests.map(({ model }) => model))).toEqual([
    ["claude-sonnet-5-6", "claude-opus-5-6"],
    ["deepseek-flash", "deepseek-flash"],
    ["local"],
  ]);
  const among = (words, value) => words.filter((word) => JSON.stringify(value).includes(word));
  expect(apis.map((api) => among([KEY, "other-key", "third-key"], api.headers))).toEqual([
    [KEY, "third-key"],
    ["other-key"],
    [],
  ]);
  expect(apis.map((api) => among(['"ours"', '"theirs"'], api.requests))).toEqual([[], ['"theirs"'], []]);
  expect(stdout).not.toContain("[log_");
});

test("no key, a wrong key, an unknown model and an unreachable endpoint each get one message", async () => {
  const world = await createWorld({ api: { key: KEY } });
  const gone = await startFakeApi();
  await gone.close();
  const cases = [
    // The proxy is there so that a fault in the check could not reach the real API.
    [
      { ANTHROPIC_API_KEY: "", ANTHROPIC_BASE_URL: "", HTTPS_PROXY: gone.url },
      /No API key.*export ANTHROPIC_API_KEY.*--provider.*npm run demo/s,
    ],
    [{ ANTHROPIC_API_KEY: "wrong" }, /refused the key in ANTHROPIC_API_KEY.*Set a valid key/],
    [{ ANTHROPIC_MODEL: "claude-sonet" }, /does not know the model "claude-sonet".*--model/],
    [{ ANTHROPIC_BASE_URL: gone.url }, /Gave up after 3 attempts: cannot reach .*ECONNREFUSED.*server is running/],
  ];
  for (const [env, message] of cases) {
    const { code, stdout, stderr } = await world.run(PRINT, { env });
    expect([code, stdout, stderr.match(/^error: /gm).length]).toEqual([1, "", 1]);
    expect(stderr).toMatch(message);
  }
});

test("another vendor's model is sent no keyword that breaks llama-server, and calls are still checked", async () => {
  const extension = `export default ({ z }) => ({ name: "x", tools: [
    { name: "Find", description: "d", input: z.object({ pattern: z.string().regex(/\\S/) }), run: () => "ran" },
  ] });`;
  const world = await createWorld({ replies: [call("Find", { pattern: " " })], files: { "x.mjs": extension } });
  const sentWith = async (model) => {
    await world.print("--tools", "all", "--extension", "x.mjs", "--model", model);
    return world.api.requests.at(-1).tools;
  };
  const local = await sentWith("local");
  expect(JSON.stringify(local)).not.toMatch(/"pattern":"|"max(Length|Items)"/);
  expect(local.at(-1).input_schema.properties).toEqual({ pattern: { type: "string" } });
  expect(world.api.results()[0].text).toMatch(/^Invalid input for Find/);
  expect((await sentWith("sonnet")).at(-1).input_schema.properties.pattern.pattern).toBe("\\S");
});
