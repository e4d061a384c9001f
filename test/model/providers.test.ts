// The presets as pure functions: nothing here sends a request.
import { expect, test } from "vitest";
import { Secrets } from "../../src/base/secrets.js";
import { modelChooser } from "../../src/config/choose-model.js";
import { diagnose } from "../../src/model/failures.js";
import { lowerCaps } from "../../src/model/limits.js";
import { isClaude, isOtherVendors, knowsClaudeName, requireKey, spendOf } from "../../src/model/models.js";
import { PROVIDERS } from "../../src/model/providers.js";

const GATEWAY = "https://gateway.test";
const VARIABLES = Object.values(PROVIDERS).flatMap(({ keyVariable }) => keyVariable ?? []);
const KEYS = Object.fromEntries(VARIABLES.map((name) => [name, `made-up-value-of-${name}-key`]));

function start(options = {}, { env = KEYS, ...settings } = {}) {
  const secrets = new Secrets(env);
  const warnings = [];
  const warn = (text) => warnings.push(text);
  return {
    choose: modelChooser({ options, settings: { models: {}, ...settings }, env, secrets, warn }),
    secrets,
    warnings,
  };
}
const choose = (options, settings) => start(options, settings).choose();
/** As the log would give it back. */
const stored = ({ name, origin }) => JSON.parse(JSON.stringify({ name, origin }));
const resume = (model, options, settings) => start(options, settings).choose(undefined, stored(model));
const place = ({ id, api, baseUrl, key }) => [id, api, baseUrl, key];

test.for([
  ["anthropic", "messages", "https://api.anthropic.com", "ANTHROPIC_API_KEY"],
  ["OpenAI", "responses", "https://api.openai.com/v1", "OPENAI_API_KEY"],
  ["xai", "responses", "https://api.x.ai/v1", "XAI_API_KEY"],
  ["gemini", "chat", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"],
  ["openrouter", "chat", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"],
  ["deepseek", "chat", "https://api.deepseek.com", "DEEPSEEK_API_KEY"],
  ["Z.ai", "chat", "https://api.z.ai/api/coding/paas/v4", "ZAI_API_KEY"],
  ["ollama", "chat", "http://localhost:11434/v1", undefined],
  ["lm-studio", "chat", "http://localhost:1234/v1", undefined],
  ["llama-server", "chat", "http://127.0.0.1:8080/v1", undefined],
])("the provider %s is an address, a format and a key; a model's name is never split", ([provider, api, url, key]) => {
  for (const model of ["mistral:7b", "deepseek/x"]) {
    expect(place(choose({ provider, model }))).toEqual([model, api, url, KEYS[key]]);
  }
});

test("each provider's key becomes a secret when it is used, and not before", () => {
  for (const [provider, { keyVariable }] of Object.entries(PROVIDERS)) {
    const { choose, secrets } = start({ provider, model: "m" });
    choose();
    const hidden = VARIABLES.filter((name) => !(name in secrets.safeEnv));
    expect(new Set(hidden)).toEqual(new Set(["ANTHROPIC_API_KEY", keyVariable ?? "ANTHROPIC_API_KEY"]));
  }
});

test("a named model's key and credential headers are secrets before it is chosen; its other headers are not", () => {
  const headers = { Authorization: "Bearer literal-header-key", "X-Api-Key": `\${GATE}`, "X-Title": "my own project" };
  const env = { ...KEYS, GATE: "from-a-variable" };
  const { choose, secrets } = start({}, { env, models: { fast: { provider: "groq", headers } } });
  const text = secrets.hide(`${KEYS.GROQ_API_KEY} literal-header-key from-a-variable my own project`);
  expect(text).toMatch(/^(\[secret [^\]]*\] ){3}my own project$/);
  expect(choose({ name: "fast" }).headers).toMatchObject({
    "x-api-key": "from-a-variable",
    "x-title": "my own project",
  });
});

test("a format alone takes OpenAI's address and key, never Anthropic's", () => {
  const env = {
    ...KEYS,
    ANTHROPIC_BASE_URL: GATEWAY,
    ANTHROPIC_MODEL: "opus",
    OPENAI_BASE_URL: "https://own.test/v1/",
  };
  expect(choose({ api: "chat" }, { env })).toMatchObject({
    baseUrl: "https://own.test/v1",
    key: KEYS.OPENAI_API_KEY,
    nameAssumed: true,
  });
  expect(choose({ api: "chat", baseUrl: GATEWAY }, { env: { ANTHROPIC_API_KEY: "a" } }).key).toBeUndefined();
  expect(choose({ model: "mine" }, { models: { mine: { api: "chat", baseUrl: GATEWAY } } }).key).toBeUndefined();
});

test("a provider has an address for each of its formats, and OpenRouter serves Claude over Messages", () => {
  expect(choose({ provider: "deepseek", api: "messages" }).baseUrl).toBe("https://api.deepseek.com/anthropic");
  expect(choose({ provider: "openrouter", model: "anthropic/claude-opus-5.6" })).toMatchObject({
    api: "messages",
    baseUrl: "https://openrouter.ai/api",
  });
  expect(() => choose({ provider: "groq", api: "messages" })).toThrow(/groq has no address for the messages format/);
  expect(() => choose({ provider: "constructor" })).toThrow(
    /no provider "constructor". Choose among anthropic, openai/,
  );
});

test("the library's key goes only to the provider that its options name", () => {
  const { choose } = start({ provider: "groq", apiKey: "mine" }, { env: {}, models: { other: { provider: "xai" } } });
  const requests = [{ name: "m" }, { name: "other" }, { name: "m", provider: "mistral" }];
  expect(requests.map((request) => choose(request).key)).toEqual(["mine", undefined, undefined]);
});

test("the top-level helper stands in for Anthropic's key only", () => {
  const settings = { env: {}, apiKeyHelper: "print-key", models: { own: { baseUrl: GATEWAY } } };
  const options = [{}, { provider: "groq" }, { api: "chat" }, { model: "own" }];
  expect(options.map((each) => choose(each, settings).keyCommand)).toEqual([
    "print-key",
    undefined,
    undefined,
    undefined,
  ]);
});

test("a standing model never undoes --provider or --base-url, and a named model that would is refused", () => {
  const models = { own: { baseUrl: GATEWAY } };
  for (const model of ["own", "opus"]) {
    expect(choose({ provider: "ollama" }, { model, models })).toMatchObject({ provider: "ollama", nameAssumed: true });
  }
  expect(choose({ provider: "ollama" }, { model: "qwen3" }).id).toBe("qwen3");
  const local = "http://localhost:1";
  expect(choose({ baseUrl: local }, { model: "own", models }).baseUrl).toBe(local);
  expect(choose({ baseUrl: GATEWAY }, { model: "own", models }).name).toBe("own");
  for (const flags of [{ provider: "ollama" }, { baseUrl: local }]) {
    expect(() => choose({ ...flags, model: "own" }, { models })).toThrow(`Your settings put "own" at ${GATEWAY}`);
  }
  const run = start({ api: "chat", model: "own" }, { models });
  expect(run.choose().baseUrl).toContain(GATEWAY);
  expect(run.warnings).toEqual([expect.stringContaining('"own" keeps its own format')]);
});

test("with only another provider's key, the message gives the command to run", () => {
  const env = { GEMINI_API_KEY: "made-up" };
  expect(() => requireKey(choose({}, { env }), env)).toThrow(
    /GEMINI_API_KEY is set.*\n {2}minicoder --provider gemini/,
  );
  expect(() => requireKey(choose({ provider: "groq" }, { env }))).toThrow(
    /provider groq takes its key from GROQ_API_KEY/,
  );
});

test.for([{ apiKeyEnv: "WORK_KEY" }, { apiKeyHelper: "print-key" }, { headers: { "X-Api-Key": "a-work-key" } }])(
  "a named model with %o and no endpoint does not take its key to another provider",
  (credential) => {
    const settings = { model: "work", models: { work: { model: "opus", ...credential } } };
    const refusal = /has a key of its own.*"provider" or a "baseUrl"/;
    for (const flags of [{ provider: "openai" }, { api: "chat" }])
      expect(() => choose(flags, settings)).toThrow(refusal);
    const { choose: chooseNext } = start({ provider: "openrouter", model: "m" }, settings);
    expect(() => chooseNext({ name: "work" }, chooseNext())).toThrow(refusal);
    expect(choose({}, settings).baseUrl).toBe("https://api.anthropic.com");
    expect(choose({ baseUrl: GATEWAY }, settings).baseUrl).toBe(GATEWAY);
  },
);

test("the environment's headers go only to the endpoint that the environment names", () => {
  const env = { ANTHROPIC_CUSTOM_HEADERS: "Anthropic-Workspace-Id:  w1 \r\n\nX-Url: a:b\n" };
  expect(choose({}, { env }).headers).toEqual({ "anthropic-workspace-id": "w1", "x-url": "a:b" });
  const models = { direct: { baseUrl: "https://api.anthropic.com" } };
  const elsewhere = [{ baseUrl: GATEWAY }, { provider: "deepseek", api: "messages" }, { api: "chat" }];
  for (const options of elsewhere) expect(choose(options, { env }).headers).toEqual({});
  expect(choose({ model: "direct" }, { env: { ...env, ANTHROPIC_BASE_URL: GATEWAY }, models }).headers).toEqual({});
  for (const bad of ["hunter2", "X Key: hunter2", "X-Key: “hunter2”"]) {
    expect(() => choose({}, { env: { ANTHROPIC_CUSTOM_HEADERS: bad } })).toThrow(
      /^(?!.*hunter2).*ANTHROPIC_CUSTOM_HEADERS/,
    );
  }
});

test("headers that are withheld from another address are named once, and their keys stay secret", () => {
  const env = { ANTHROPIC_CUSTOM_HEADERS: "X-Gateway-Key: made-up-gateway-key" };
  const { choose, secrets, warnings } = start({ baseUrl: GATEWAY }, { env });
  choose({ name: "opus" }, choose());
  expect(warnings).toEqual([expect.stringMatching(/ANTHROPIC_CUSTOM_HEADERS are not sent.*ANTHROPIC_BASE_URL/)]);
  expect(secrets.safeEnv).toEqual({});
  for (const options of [{}, { provider: "ollama" }]) {
    const other = start(options, { env });
    other.choose();
    expect([other.warnings, other.secrets.safeEnv]).toEqual([[], {}]);
  }
});

test("a resumed session goes back to its own model, format, address and key, whatever the standing choices", () => {
  const models = { own: { baseUrl: `${GATEWAY}/own` } };
  const later = {
    env: { ...KEYS, ANTHROPIC_MODEL: "opus", ANTHROPIC_BASE_URL: "https://later.test" },
    model: "haiku",
    models,
  };
  for (const options of [
    { provider: "ollama", model: "qwen3" },
    { provider: "deepseek", api: "messages", model: "deepseek-flash[1m]" },
    { api: "responses", baseUrl: GATEWAY, model: "gpt" },
    { baseUrl: GATEWAY, model: "local" },
    { model: "own" },
  ]) {
    const first = choose(options, { models });
    expect(resume(first, {}, later)).toEqual(first);
    expect(JSON.stringify(stored(first))).not.toContain("made-up");
  }
});

test("a resumed session moves only as far as it is asked to", () => {
  const first = choose({ provider: "llama-server", baseUrl: `${GATEWAY}/v1`, model: "smol" });
  expect(place(resume(first, { model: "big" }))).toEqual(["big", "chat", `${GATEWAY}/v1`, undefined]);
  expect(place(resume(first, { api: "messages" }))).toEqual(["smol", "messages", GATEWAY, undefined]);
  expect(place(resume(first, { baseUrl: `${GATEWAY}/v1/` }))).toEqual(place(first));
  expect(resume(first, { provider: "anthropic" })).toMatchObject({ id: "claude-sonnet-5-6", official: true });
});

test("a session follows its variable to a new address, but without it stays put and gets no new key", () => {
  const first = choose({ model: "m" }, { env: { ANTHROPIC_BASE_URL: GATEWAY, ANTHROPIC_API_KEY: "the gateway's" } });
  expect(resume(first, {}, { env: { ANTHROPIC_BASE_URL: "https://moved.test" } }).baseUrl).toBe("https://moved.test");
  expect(place(resume(first, {}))).toEqual(["m", "messages", GATEWAY, undefined]);
  expect(resume(first, { baseUrl: GATEWAY }).key).toBe(KEYS.ANTHROPIC_API_KEY);
  const ofFirstRelease = start().choose(undefined, { name: "m", endpoint: GATEWAY });
  expect(place(ofFirstRelease)).toEqual(["m", "messages", GATEWAY, undefined]);
});

test("a session whose named model has left the settings does not go to Anthropic", () => {
  const first = choose({ model: "own" }, { models: { own: { baseUrl: GATEWAY } } });
  expect(() => resume(first, {})).toThrow(/"own", which is no longer in your settings/);
});

test.for([
  ["deepseek-flash[1m]", {}, "deepseek-flash", 1e6],
  ["opus[1m]", {}, "claude-opus-5-6", 1e6],
  ["claude-haiku-4-5[1M]", {}, "claude-haiku-4-5", 1e6],
  ["fable", {}, "claude-fable-5-2", 1e6],
  [undefined, { ANTHROPIC_DEFAULT_SONNET_MODEL: "deepseek-pro[1m]" }, "deepseek-pro", 1e6],
  ["haiku", { ANTHROPIC_DEFAULT_HAIKU_MODEL: "glm-air" }, "glm-air", 128_000],
])("the name %s reads as in Claude Code", ([model, env, id, contextWindow]) => {
  expect(choose({ model }, { env })).toMatchObject({ id, contextWindow });
});

test.for([
  ["anthropic/claude-sonnet-5.6", "claude-sonnet-5-6"],
  ["us.anthropic.claude-sonnet-5-6", "claude-sonnet-5-6"],
  ["anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"],
  ["arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"],
  ["claude-opus-4-5@20251101", "claude-opus-4-5"],
  ["anthropic/claude-opus-5.6:beta", "claude-opus-5-6"],
])("%s is that Claude, with the id unchanged", ([id, claude]) => {
  const { contextWindow, prices } = choose({ model: claude });
  const model = choose({ model: id, baseUrl: GATEWAY });
  expect(model).toMatchObject({ id, contextWindow, prices, windowAssumed: false });
  expect([isClaude(id), isOtherVendors(model)]).toEqual([true, false]);
});

test("a look-alike is no Claude, nor is a Claude's name at a vendor that has none", () => {
  expect(["someone/claude-distilled-qwen", "qwen-claude-opus", "constructor"].some(isClaude)).toBe(false);
  const model = choose({ baseUrl: "https://api.deepseek.com/anthropic" });
  expect([model.id, model.prices, isOtherVendors(model)]).toEqual(["claude-sonnet-5-6", undefined, true]);
});

test("a subagent's alias applies only where the endpoint would know it", () => {
  const knows = (options, env = {}) => knowsClaudeName(choose(options, { env }), "haiku", env);
  expect(knows({})).toBe(true);
  expect(knows({ model: "glm", baseUrl: GATEWAY }, { ANTHROPIC_DEFAULT_HAIKU_MODEL: "glm-air" })).toBe(true);
  expect(knows({ model: "glm", baseUrl: GATEWAY })).toBe(false);
  expect(knows({ provider: "openrouter", model: "anthropic/claude-opus-5.6" })).toBe(false);
});

test("the price is that of the model that answered, unless the user or the bill says otherwise", () => {
  const usage = { input: 1e6, output: 0, cacheRead: 0, cacheWrite: 0 };
  const models = { priced: { model: "sonnet", prices: { input: 7, output: 7 } } };
  const cost = (reply, model) => spendOf(choose({ baseUrl: GATEWAY, model }, { models }), { usage, ...reply }).costUsd;
  expect(cost({})).toBe(2);
  expect(cost({ model: "anthropic/claude-opus-5.6" })).toBe(4);
  expect(cost({ model: "deepseek-flash" })).toBeUndefined();
  expect(cost({ model: "deepseek-flash" }, "priced")).toBe(7);
  expect(cost({ model: "deepseek-flash", costUsd: 0.25 })).toBe(0.25);
});

test.for([
  ["max_tokens: 16000 > 8192, which is the maximum allowed number of output tokens for small-2506", [8192, 2048]],
  ["max_tokens is too large: 16000. This model supports at most 4096 completion tokens", [4096, 1024]],
  ["`max_completion_tokens` must be less than or equal to `8,192`", [8192, 2048]],
  ["No (request 4411-a).", [4000, 1000]],
])("after the refusal %s, the caps %j are tried", ([text, caps]) => {
  const model = choose({ baseUrl: GATEWAY, model: "small-2506" });
  const { numbers } = diagnose({ kind: "refused", status: 400, text }, { model });
  expect(lowerCaps(model, numbers, 1500)).toEqual(caps);
});

test("another name stays at the address of the named model in use, which gets only the key that it had", () => {
  const models = {
    sonnet: { baseUrl: GATEWAY },
    keyed: { model: "opus", baseUrl: GATEWAY, apiKeyEnv: "ANTHROPIC_API_KEY" },
    qwen: { api: "chat", baseUrl: GATEWAY },
  };
  const after = (model, asked) => {
    const { choose } = start({ model }, { models });
    const { baseUrl, key } = choose(asked, choose());
    return [baseUrl, key];
  };
  const storedKeys = { [GATEWAY]: "made-up-stored-key" };
  const settings = { model: "sonnet", models };
  const byFlag = modelChooser({
    options: { model: "opus" },
    settings,
    env: {},
    secrets: new Secrets({}),
    storedKeys,
  })();
  expect([byFlag.baseUrl, byFlag.key]).toEqual([GATEWAY, storedKeys[GATEWAY]]);
  expect(choose({ model: "opus" }, settings)).toMatchObject({ baseUrl: GATEWAY, key: undefined });
  expect(choose({ model: "gpt", api: "responses" }, settings).baseUrl).toBe("https://api.openai.com/v1");
  const broken = { model: "a", models: { a: { baseUrl: GATEWAY, headers: { team: "$" + "{UNSET}" } } } };
  expect(choose({ model: "qwen3", provider: "ollama" }, broken).provider).toBe("ollama");
  const anthropic = ["https://api.anthropic.com", KEYS.ANTHROPIC_API_KEY];
  expect(after("sonnet", { name: "haiku" })).toEqual([GATEWAY, undefined]);
  expect(after("keyed", { name: "haiku" })).toEqual([GATEWAY, KEYS.ANTHROPIC_API_KEY]);
  expect(after("qwen", { name: "llama" })).toEqual([GATEWAY, undefined]);
  expect(after("qwen", { name: "haiku" })).toEqual(anthropic);
  expect(after("sonnet", { name: "haiku", provider: "anthropic" })).toEqual(anthropic);
  expect(after("qwen", { name: "sonnet", provider: "anthropic", baseUrl: GATEWAY })).toEqual([GATEWAY, undefined]);
});
