// What an endpoint on loopback says of its models, and a helper's key.
import { expect, onTestFinished, test } from "vitest";
import { FLAG_NAMES } from "../../src/base/option-names.js";
import { Secrets } from "../../src/base/secrets.js";
import { modelChooser } from "../../src/config/choose-model.js";
import { prepareModel } from "../../src/model/prepare.js";
import { startFakeApi } from "../support/fake-api.js";
import { tempDir } from "../support/world.js";

async function prepare({ pages, env = {}, entry, ...options }) {
  const api = await startFakeApi([], { pages });
  onTestFinished(() => api.close());
  const secrets = new Secrets(env);
  const baseUrl = options.provider || options.api ? `${api.url}/v1` : api.url;
  const settings = { models: entry ? { [options.model]: entry } : {} };
  const choose = modelChooser({ options: { ...options, baseUrl }, settings, env, secrets, warn() {} });
  const model = choose();
  await prepareModel(model, choose, { env, secrets, places: { userHome: tempDir() }, names: FLAG_NAMES });
  return { model, api };
}
const list = (...data) => ({ "/v1/models": { data } });

test.for([
  ["vLLM", { api: "chat" }, list({ id: "other" }, { id: "m", max_model_len: 8192 }), 8192, 2048],
  ["Anthropic", {}, list({ id: "m", max_input_tokens: 500_000, max_tokens: 32_000 }), 500_000, 32_000],
  [
    "Groq",
    { provider: "groq" },
    list({ id: "m", context_window: 131_072, max_completion_tokens: 8192 }),
    131_072,
    8192,
  ],
  [
    "Together",
    { provider: "together" },
    { "/v1/models": [{ id: "m", context_length: 32_768, pricing: { input: 1 } }] },
    32_768,
    8192,
  ],
  ["llama-server", {}, list({ id: "any.gguf", meta: { n_ctx: 4096, n_ctx_train: 65_536 } }), 4096, 1024],
  [
    "an older llama-server",
    {},
    {
      ...list({ id: "any.gguf", meta: { n_ctx_train: 65_536 } }),
      "/props": { default_generation_settings: { n_ctx: 4096 } },
    },
    4096,
    1024,
  ],
  [
    "Ollama",
    { provider: "ollama" },
    { ...list({ id: "m:latest" }, { id: "x" }), "/api/ps": { models: [{ name: "m:latest", context_length: 4096 }] } },
    4096,
    1024,
  ],
  [
    "LM Studio",
    { provider: "lmstudio" },
    { "/api/v1/models": { models: [{ loaded_instances: [{ id: "m", config: { context_length: 20_000 } }] }] } },
    20_000,
    5000,
  ],
])("the window and the cap come from %s", async ([, options, pages, contextWindow, maxTokens]) => {
  const { model } = await prepare({ ...options, pages, model: "m" });
  expect(model).toMatchObject({ id: "m", contextWindow, maxTokens, windowAssumed: false, prices: undefined });
});

test("OpenRouter's list gives prices too, and is asked with its key alone", async () => {
  const pricing = { prompt: "0.000002", completion: "0.000008" };
  const pages = list({ id: "a/b", context_length: 400_000, top_provider: { max_completion_tokens: null }, pricing });
  const env = { OPENROUTER_API_KEY: "router-key", ANTHROPIC_API_KEY: "anthropic-key" };
  const { model, api } = await prepare({ provider: "openrouter", model: "a/b", pages, env });
  expect(model).toMatchObject({ contextWindow: 400_000, prices: { input: 2, output: 8, cacheRead: 2 } });
  expect(api.lookups.map(({ headers }) => headers.authorization)).toEqual(["Bearer router-key"]);
  expect(JSON.stringify(api.lookups)).not.toContain("anthropic-key");
});

test("the settings come first, and a known Claude needs no request", async () => {
  const pages = list({ id: "m", max_model_len: 8192 });
  const { model } = await prepare({ model: "m", pages, entry: { maxTokens: 3000 } });
  expect(model).toMatchObject({ contextWindow: 8192, maxTokens: 3000 });
  for (const options of [{}, { model: "opus" }, { model: "m", contextWindow: 50_000 }]) {
    expect((await prepare({ ...options, pages })).api.lookups).toEqual([]);
  }
});

test("a list in an odd form leaves the window assumed", async () => {
  for (const pages of [{}, { "/v1/models": "text" }, list(null, 7, { id: "m", max_model_len: -1, meta: "x" })]) {
    expect((await prepare({ model: "m", pages })).model).toMatchObject({ windowAssumed: true, maxTokens: 16_000 });
  }
});

test("with no model named, a server's only one is taken; else the message lists them or says why not", async () => {
  const pages = list({ id: "text-embedding-small" }, { id: "qwen3", max_model_len: 8192 });
  expect((await prepare({ provider: "lmstudio", pages })).model).toMatchObject({ name: "qwen3", contextWindow: 8192 });
  const many = list(...Array.from({ length: 25 }, (_, number) => ({ id: `m${number}` })));
  await expect(prepare({ provider: "ollama", pages: many })).rejects.toThrow(/--model.* offers m0, m1, .* and 5 more/);
  await expect(prepare({ provider: "ollama", pages: { "/v1/models": { data: null } } })).rejects.toThrow(
    /list is empty/,
  );
});

test("a Claude's name is refused at a local server, unless it lists that name or speaks Messages", async () => {
  const options = { provider: "ollama", model: "sonnet", pages: list({ id: "qwen3" }) };
  await expect(prepare(options)).rejects.toThrow(/has no claude-sonnet-5-6, only qwen3.*provider anthropic/);
  for (const more of [{ pages: list({ id: "claude-sonnet-5-6:latest" }) }, { api: "messages" }]) {
    const pages = { "/v1/v1/models": options.pages["/v1/models"] };
    expect((await prepare({ ...options, pages, ...more })).model.id).toBe("claude-sonnet-5-6");
  }
});

test.for([
  ["echo Not signed in >&2; exit 3", /failed with status 3 \(Not signed in\)/],
  ["true", /printed nothing/],
  ["echo Welcome; echo the-made-up-key", /^(?!.*made-up).*printed more than a key/s],
])("the helper `%s` gets a message that names its fault", async ([apiKeyHelper, message]) => {
  await expect(prepare({ model: "m", entry: { apiKeyHelper } })).rejects.toThrow(message);
});
