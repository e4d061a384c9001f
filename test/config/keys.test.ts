// Which API key and which headers go to which address. Nothing is sent: a model is only chosen.
import { join } from "node:path";
import { expect, test } from "vitest";
import { resolveConfig } from "../../src/app/resolve-config.js";
import { tempDir, writeFiles } from "../support/world.js";

const ANTHROPIC = "https://api.anthropic.com";
const OPENAI = "https://api.openai.com/v1";
const GROQ = "https://api.groq.com/openai/v1";
const GATEWAY = "https://gateway.example";
const OTHER = "https://other.example";

const KEY = { ANTHROPIC_API_KEY: "key" };
const BOTH = { ...KEY, ANTHROPIC_AUTH_TOKEN: "token" };
const ALL = { ...BOTH, OPENAI_API_KEY: "openai", GROQ_API_KEY: "groq", MINE: "mine" };
const AT_GATEWAY = { ANTHROPIC_BASE_URL: GATEWAY };
const HEADERS = { ANTHROPIC_CUSTOM_HEADERS: "X-Team: a" };
const HELPER = { apiKeyHelper: "helper" };
const FILE_KEY = { env: { ANTHROPIC_AUTH_TOKEN: "file" } };
const FILE_PAIR = { env: { ...AT_GATEWAY, ...FILE_KEY.env } };
const STORED = {
  stored: { [ANTHROPIC]: "stored", [GROQ]: "stored groq", "https://api.deepseek.com": "stored deepseek" },
};
const named = (entry) => ({ model: "m", own: { models: { m: entry } } });

async function chooser({ env, own = {}, claude = {}, project = {}, managed = {}, stored = {}, ...options }) {
  const root = tempDir();
  writeFiles(root, {
    "home/.minicoder/settings.json": own,
    "home/.minicoder/keys.json": stored,
    "home/.claude/settings.json": claude,
    "repo/.claude/settings.json": project,
    "etc/managed-settings.json": managed,
  });
  const variables = { HOME: join(root, "home"), MINICODER_MANAGED_DIR: join(root, "etc"), ...env };
  const config = await resolveConfig({ cwd: join(root, "repo"), env: variables, ...options }, { warn() {} });
  return config.agent.chooseModel;
}

test.for([
  ["no key", {}, ANTHROPIC, undefined],
  ["the key before the token at Anthropic", { env: ALL }, ANTHROPIC, "key"],
  ["the token before the key at a gateway", { env: { ...ALL, ...AT_GATEWAY } }, GATEWAY, "token"],
  ["--base-url", { env: KEY, baseUrl: OTHER }, OTHER, "key"],
  ["another format", { env: ALL, api: "chat" }, OPENAI, "openai"],
  ["another format without its key", { env: BOTH, api: "chat", baseUrl: OTHER }, OTHER, undefined],
  ["a provider", { env: ALL, provider: "groq" }, GROQ, "groq"],
  ["a local provider", { env: ALL, provider: "ollama", api: "messages" }, "http://localhost:11434", undefined],
  ["the apiKey option", { env: ALL, apiKey: "option" }, ANTHROPIC, "option"],
  ["that option, after a switch", { env: ALL, apiKey: "option", ask: { provider: "groq" } }, GROQ, "groq"],
  ["that option and a named provider", { apiKey: "option", ...named({ provider: "groq" }) }, GROQ, undefined],
  ["a helper", { own: HELPER }, ANTHROPIC, "helper"],
  ["a variable before a helper", { env: KEY, own: HELPER }, ANTHROPIC, "key"],
  ["a helper and another provider", { own: HELPER, provider: "groq" }, GROQ, undefined],
  ["a named address", { env: ALL, apiKey: "option", ...named({ baseUrl: OTHER }) }, OTHER, undefined],
  ["a named variable", { env: ALL, ...named({ baseUrl: OTHER, apiKeyEnv: "MINE" }) }, OTHER, "mine"],
  ["a named variable that is unset", { env: BOTH, ...named({ apiKeyEnv: "MINE" }) }, ANTHROPIC, undefined],
  ["a named helper", { env: ALL, ...named({ baseUrl: OTHER, apiKeyEnv: "MINE", ...HELPER }) }, OTHER, "helper"],
  [
    "a gateway's token and a model named at Anthropic",
    { env: { ANTHROPIC_AUTH_TOKEN: "token", ...AT_GATEWAY }, ...named({ baseUrl: ANTHROPIC }) },
    ANTHROPIC,
    undefined,
  ],
  ["Claude Code's key", { claude: FILE_KEY }, ANTHROPIC, "file"],
  ["Claude Code's helper", { claude: HELPER }, ANTHROPIC, "helper"],
  ["a variable before its key", { env: KEY, claude: FILE_KEY }, ANTHROPIC, "key"],
  ["our helper before its key", { own: HELPER, claude: FILE_KEY }, ANTHROPIC, "helper"],
  ["its key and --base-url", { claude: FILE_KEY, baseUrl: OTHER }, OTHER, undefined],
  ["its gateway and key", { env: KEY, claude: FILE_PAIR }, GATEWAY, "file"],
  ["its gateway alone", { env: KEY, claude: { env: AT_GATEWAY } }, GATEWAY, "key"],
  [
    "its gateway and Anthropic's key",
    { env: { ANTHROPIC_API_KEY: "sk-ant-a" }, claude: FILE_PAIR },
    ANTHROPIC,
    "sk-ant-a",
  ],
  ["its gateway and our helper", { own: HELPER, claude: FILE_PAIR }, ANTHROPIC, "helper"],
  ["its gateway, after a switch", { claude: FILE_PAIR, ask: { baseUrl: OTHER } }, OTHER, undefined],
  ["its gateway in another format", { claude: FILE_PAIR, api: "chat", baseUrl: GATEWAY }, GATEWAY, undefined],
  ["a project's gateway", { env: KEY, project: FILE_PAIR, trust: true }, ANTHROPIC, "key"],
  ["a managed key", { env: KEY, managed: FILE_KEY }, ANTHROPIC, "file"],
  [
    "a managed gateway",
    { env: { ...KEY, ANTHROPIC_BASE_URL: OTHER }, managed: { env: AT_GATEWAY } },
    GATEWAY,
    undefined,
  ],
  ["a stored key", STORED, ANTHROPIC, "stored"],
  ["a variable before a stored key", { ...STORED, env: KEY }, ANTHROPIC, "key"],
  ["a helper before a stored key", { ...STORED, own: HELPER }, ANTHROPIC, "helper"],
  ["a managed key before a stored key", { ...STORED, managed: FILE_KEY }, ANTHROPIC, "file"],
  ["a stored key and a gateway", { ...STORED, env: AT_GATEWAY }, GATEWAY, undefined],
  ["a stored key and --base-url", { ...STORED, provider: "groq", baseUrl: OTHER }, OTHER, undefined],
  ["a stored key and another provider", { ...STORED, provider: "openai" }, OPENAI, undefined],
  ["a stored key and a named provider", { ...STORED, ...named({ provider: "groq" }) }, GROQ, "stored groq"],
  ["a stored key and a named variable", { ...STORED, ...named({ apiKeyEnv: "MINE" }) }, ANTHROPIC, undefined],
  ["a key stored for a named address", { stored: { [OTHER]: "its" }, ...named({ baseUrl: OTHER }) }, OTHER, "its"],
  [
    "a stored key at its provider's other address",
    { ...STORED, provider: "deepseek", api: "messages" },
    "https://api.deepseek.com/anthropic",
    "stored deepseek",
  ],
  [
    "another name beside a default provider",
    { env: ALL, own: { model: "m", models: { m: { provider: "groq" } } }, model: "x" },
    GROQ,
    "groq",
  ],
  [
    "a Claude beside a default provider",
    { env: ALL, own: { model: "m", models: { m: { provider: "groq" } } }, model: "opus" },
    ANTHROPIC,
    "key",
  ],
  ["headers", { env: { ...HEADERS, ...AT_GATEWAY } }, GATEWAY, undefined, { "x-team": "a" }],
  ["headers and --base-url", { env: HEADERS, baseUrl: OTHER }, OTHER, undefined],
  ["named headers", { env: HEADERS, ...named({ baseUrl: OTHER, headers: { A: "b" } }) }, OTHER, undefined, { a: "b" }],
])("%s", async ([, { ask, ...setup }, address, key, headers = {}]) => {
  const model = (await chooser(setup))(ask);
  expect([model.baseUrl, model.keyCommand ?? model.key, model.headers]).toEqual([address, key, headers]);
});

test("an address that only the session names gets no key but the one that it had", async () => {
  const held = (await chooser({ env: KEY, baseUrl: OTHER }))();
  const resume = async (setup) => (await chooser(setup))(undefined, held);
  expect(await resume({ env: KEY })).toMatchObject({ baseUrl: OTHER, key: "key" });
  expect(await resume({ env: BOTH })).toMatchObject({ baseUrl: OTHER, key: undefined });
  expect(await resume({ env: BOTH, baseUrl: OTHER })).toMatchObject({ baseUrl: OTHER, key: "token" });
});
