// Stored keys, the first start, and defaults that are saved.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { editJson } from "../../../src/files/config-file.js";
import { lacksKey, setUp } from "../../../src/frontends/repl/first-start.js";
import { PROVIDERS } from "../../../src/model/providers.js";
import { bash } from "../../support/fake-api.js";
import { openTerminal } from "../../support/tmux.js";
import { COMMAND, createWorld, KEY, testWith } from "../../support/world.js";

const pages = { "/v1/models": { data: [{ id: "small" }, { id: "large" }] } };
const ownFile = (world, name) => join(world.home, ".minicoder", name);
const ownText = (world, name) => readFileSync(ownFile(world, name), "utf8");

async function keylessWorld(options = {}) {
  const world = await createWorld({ api: { key: KEY, pages }, ...options });
  delete world.env.ANTHROPIC_API_KEY;
  return world;
}

test("login stores only a key that is not refused, the model never sees it, and logout removes it", async () => {
  const world = await keylessWorld({ replies: [bash("env; cat copy")], files: { copy: KEY } });
  for (const input of ["", "two words", "sk-ant-wrong-key"]) {
    expect(await world.run(["login"], { input })).toMatchObject({ code: 1, stderr: expect.stringMatching(/Copy it/) });
  }
  expect(world.exists(ownFile(world, "keys.json"))).toBe(false);
  expect((await world.run(["login"], { input: `\ufeff${KEY}\r\n` })).code).toBe(0);
  expect(statSync(ownFile(world, "keys.json")).mode & 0o777).toBe(0o600);

  expect((await world.print()).code).toBe(0);
  expect(world.api.results()[0].text).toContain("hidden by minicoder");
  expect(JSON.stringify(world.api.requests) + world.read(world.sessionFiles()[0])).not.toContain(KEY);

  expect((await world.run(["logout"])).stderr).toMatch(/is removed/);
  expect([ownText(world, "keys.json"), (await world.print()).code]).toEqual(["{}\n", 1]);
});

testWith("tmux")("a terminal asks for the key, does not show it, and goes on to the request", async () => {
  const world = await keylessWorld({ replies: ["Hello there."] });
  const terminal = openTerminal([process.execPath, COMMAND, "say hello"], { cwd: world.cwd, env: world.env });
  onTestFinished(() => terminal.close());
  await terminal.sees(/key>$/);
  terminal.enter("sk-ant-wrong-key");
  await terminal.sees(/refused that key.*key>$/s);
  terminal.enter(KEY);
  await terminal.sees(/you> say hello.*Hello there\./s);
  expect(terminal.output()).not.toMatch(/sk-ant-/);
  expect((await world.print()).code).toBe(0);
});

test.for([
  ["a hosted provider", ["gro", "1", KEY, "large"], "groq"],
  ["a local server that runs", ["ollama", "2"], "ollama"],
])("after %s is chosen, the next start needs no flag", async ([, answers, provider]) => {
  const world = await keylessWorld({ api: { pages } });
  // The presets are moved to the fake API, which has a list of models under /v1 only.
  const moved = { groq: "v1", ollama: "v1", lmstudio: "none", "llama-server": "none" };
  const presets = structuredClone(PROVIDERS);
  for (const [name, path] of Object.entries(moved)) PROVIDERS[name].openAiUrl = `${world.api.url}/${path}`;
  const stderr = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => {
    Object.assign(PROVIDERS, presets);
    stderr.mockRestore();
  });
  const options = { cwd: world.cwd, env: { ...world.env, ANTHROPIC_BASE_URL: undefined } };
  const { signal } = new AbortController();

  expect(await lacksKey(options, signal)).toBe(true);
  expect(await setUp(options, async () => answers.shift())).toMatchObject({ provider, model: "large" });
  expect(stderr.mock.calls.join("").match(/\S+(?= +\(running)/g)).toEqual(["ollama"]);
  expect(JSON.parse(ownText(world, "settings.json"))).toMatchObject({
    model: "large",
    models: { large: { provider } },
  });
  expect(await lacksKey(options, signal)).toBe(false);
});

test("--save makes the model, its endpoint and the effort the default", async () => {
  const world = await createWorld();
  await world.repl(["/model opus --save", "/effort low --save"]);
  await world.print();
  expect(world.api.requests[0]).toMatchObject({ model: "claude-opus-5-6", output_config: { effort: "low" } });

  const env = { OPENAI_API_KEY: "a-key-for-chat" };
  await world.repl([`/model small --api chat --base-url ${world.api.url}/v1 --save`, "/effort default --save"], [], {
    env,
  });
  await world.run(["-p", "go"], { env });
  expect([world.api.bodies[1].model, world.api.headers.at(-1).authorization]).toEqual([
    "small",
    "Bearer a-key-for-chat",
  ]);
  expect(ownText(world, "settings.json")).not.toMatch(/effort|a-key/);
});

test.for([
  ['{\n\t// a\n\t"x": [1, 2] // b\n}\n', "low", '{\n\t"effort": "low",\n\t// a\n\t"x": [1, 2] // b\n}\n'],
  ['{ "x": [1, 2], "effort": "max" } // a', "low", '{ "x": [1, 2], "effort": "low" } // a'],
  ['{ "x": [1, 2] }', "low", '{"effort": "low", "x": [1, 2] }'],
  ['{\n  // a\n  "effort": "max",\n  // b\n  "x": 1\n}', undefined, '{\n  // a\n  // b\n  "x": 1\n}'],
  ['{\n  "x": 1, // a\n  "effort": "max" }', undefined, '{\n  "x": 1 // a\n   }'],
  ["{}", undefined, "{}"],
])("a saved setting leaves the comments and layout of %j", async ([before, value, after]) => {
  expect(await editJson(before, ["effort"], value)).toBe(after);
});
