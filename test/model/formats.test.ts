// One conversation across the three formats, through the built command.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { call, startFakeApi } from "../support/fake-api.js";
import { createWorld } from "../support/world.js";

const QUICK = ["--no-sandbox", "--no-checkpoints"];
const write = (thinking) => ({ thinking, ...call("Write", { file_path: `${thinking}.txt`, content: "x" }) });

test("a conversation changes format midway and on resume, and inspect shows each body as it was sent", async () => {
  const chat = await startFakeApi([write("chat-one")], { vendor: "deepseek" });
  const responses = await startFakeApi([write("responses-one")]);
  onTestFinished(() => Promise.all([chat.close(), responses.close()]));
  const models = {
    chat: { model: "deepseek-flash", api: "chat", baseUrl: `${chat.url}/v1`, headers: { "X-Team": "blue" } },
    responses: {
      model: "gpt",
      api: "responses",
      baseUrl: `${responses.url}/v1`,
      extraBody: { top_p: 1, prompt_cache_key: null },
    },
  };
  const world = await createWorld({
    replies: [write("claude-one")],
    homeFiles: { ".minicoder/settings.json": { models } },
  });
  await world.repl(["1", "/model chat", "2", "/model responses", "3"], QUICK);
  await world.run(["-c", "-p", "4", "--model", "chat", ...QUICK]);

  const apis = [world.api, chat, responses];
  expect(apis.flatMap((api) => api.rejections)).toEqual([]);
  const thoughtsAt = (api) =>
    api.requests.at(-1).messages.flatMap(({ content }) => content.flatMap(({ thinking }) => thinking ?? []));
  expect(apis.map(thoughtsAt)).toEqual([["claude-one"], ["chat-one"], ["responses-one"]]);
  expect(apis.map((api) => api.headers[0]["x-team"])).toEqual([undefined, "blue", undefined]);
  expect(responses.bodies[0]).toHaveProperty("top_p", 1);
  expect(responses.bodies[0]).not.toHaveProperty("prompt_cache_key");

  const sent = [...world.api.bodies, ...chat.bodies.slice(0, 2), ...responses.bodies, chat.bodies[2]];
  const { stdout } = await world.run(["inspect", "--json"]);
  expect(stdout.trimEnd().split("\n")).toEqual(sent.map((body) => JSON.stringify(body)));
});

test("with nothing configured, no other format's code is loaded", async () => {
  const library = new URL("../../dist/lib/index.js", import.meta.url);
  const program = `import { createAgent } from "${library}";
    const agent = await createAgent({ sandbox: false });
    await agent.send("go");
    await agent.close();`;
  const world = await createWorld();
  // V8 lists the chunks of the library that ran, and comments in each chunk name its source files.
  const env = { ...world.env, NODE_V8_COVERAGE: world.outside };
  await execa(process.execPath, ["--input-type=module", "-e", program], { cwd: world.cwd, env, extendEnv: false });
  const loaded = readdirSync(world.outside)
    .flatMap((name) => JSON.parse(readFileSync(join(world.outside, name), "utf8")).result)
    .flatMap(({ url }) =>
      url.includes("/dist/lib/") ? readFileSync(new URL(url), "utf8").match(/^\/\/ src.*/gm) : url,
    )
    .join();
  expect(world.api.requests).toHaveLength(1);
  expect(loaded).toContain("wire/messages/stream.ts");
  expect(loaded.match(/wire\/(chat|responses|openai|message-events)/g)).toBeNull();
});
