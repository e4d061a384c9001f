import { expect, test } from "vitest";
import { costOf, modelNames, requireKey, resolveModel } from "../../src/model/models.js";
import { requestParams } from "../../src/model/params.js";
import { checkRequest } from "../support/fake-api-rules.js";
import { user } from "./ask.js";

const resolve = (choice) => resolveModel({ named: {}, env: {}, ...choice });
const KEYS = { ANTHROPIC_API_KEY: "key", ANTHROPIC_AUTH_TOKEN: "token", OTHER_KEY: "other" };
const GATEWAY = "https://gateway.test";

test("the name comes from the caller, then the environment, then the default", () => {
  const env = { ANTHROPIC_MODEL: "haiku" };
  const ids = [{ name: "Opus", env }, { env }, {}, { name: "constructor" }].map((choice) => resolve(choice).id);
  expect(ids).toEqual(["claude-opus-5-6", "claude-haiku-5-5", "claude-sonnet-5-6", "constructor"]);
});

test("every known model gets parameters that it accepts, at each effort, with and without thinking", () => {
  for (const name of [...modelNames(), "claude-haiku-4-5-20251001"])
    for (const effort of [undefined, "low", "medium", "high", "xhigh", "max"])
      for (const thinking of [undefined, true, false])
        for (const contextWindow of [undefined, 1000, 8192]) {
          const params = requestParams(resolve({ name, contextWindow }), { effort, thinking });
          const body = JSON.stringify({ ...params, messages: [user("hi")] });
          expect(() => checkRequest(body, { "anthropic-version": "1" }, {}), body).not.toThrow();
        }
});

test("a recent Claude is asked to show its thinking, also behind a gateway, and other models only on request", () => {
  for (const baseUrl of [undefined, GATEWAY])
    expect(requestParams(resolve({ baseUrl })).thinking).toEqual({ type: "adaptive", display: "summarized" });
  const local = resolve({ name: "qwen", baseUrl: GATEWAY, contextWindow: 8192 });
  expect(requestParams(local)).toEqual({ model: "qwen", max_tokens: 2048, stream: true });
  expect(requestParams(local, { thinking: true, effort: "low" })).toMatchObject({
    thinking: { type: "enabled", budget_tokens: 1024 },
    output_config: { effort: "low" },
  });
});

test.for([
  ["Anthropic's API prefers the key", {}, "key"],
  ["a gateway prefers the token", { baseUrl: GATEWAY }, "token"],
  ["the caller's key beats both", { apiKey: "mine" }, "mine"],
  ["a named model gets its own", { apiKey: "mine", entry: { baseUrl: GATEWAY, apiKeyEnv: "OTHER_KEY" } }, "other"],
  ["one elsewhere that names no key gets none", { apiKey: "mine", entry: { baseUrl: GATEWAY } }, undefined],
  ["one whose variable is unset gets no other", { entry: { baseUrl: GATEWAY, apiKeyEnv: "UNSET" } }, undefined],
  ["one that is only a nickname gets the usual", { entry: { model: "opus" } }, "key"],
  [
    "one at Anthropic's API never gets a gateway's token",
    {
      env: { ANTHROPIC_BASE_URL: GATEWAY, ANTHROPIC_AUTH_TOKEN: "t" },
      entry: { baseUrl: "https://api.anthropic.com" },
    },
    undefined,
  ],
])("keys: %s", ([, { entry, ...choice }, key]) => {
  expect(resolve({ env: KEYS, name: entry && "mine", named: { mine: entry }, ...choice }).key).toBe(key);
});

test("a key is required at Anthropic's API, and where the settings name one", () => {
  expect(() => requireKey(resolve({ env: { ANTHROPIC_API_KEY: " " } }))).toThrow(/No API key/);
  expect(() => requireKey(resolve({ baseUrl: GATEWAY }))).not.toThrow();
  const named = { mine: { baseUrl: GATEWAY, apiKeyEnv: "UNSET" } };
  expect(() => requireKey(resolve({ name: "mine", named, env: KEYS }))).toThrow(/"mine" takes its key from UNSET/);
});

test("a base URL is tidied, or refused without showing its secret", () => {
  expect(resolve({ baseUrl: "https://API.anthropic.com:443/" }).official).toBe(true);
  expect(resolve({ baseUrl: "https://api.anthropic.com.gateway.test" }).official).toBe(false);
  expect(resolve({ baseUrl: `${GATEWAY}/anthropic//` }).baseUrl).toBe(`${GATEWAY}/anthropic`);
  expect(() => resolve({ baseUrl: "localhost:8080" })).toThrow(/Write it as http:/);
  expect(() => resolve({ baseUrl: "https://me:hunter2@gateway.test" })).toThrow(/^(?!.*hunter2).*password/);
});

test("cost follows the table, Haiku's step at 100,000 tokens and the user's prices; else it is unknown", () => {
  const none = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const million = { input: 1e6, output: 1e6, cacheRead: 1e6, cacheWrite: 1e6 };
  expect(costOf(resolve({}), million)).toBeCloseTo(2 + 10 + 0.1 + 2.5);
  expect(costOf(resolve({ name: "haiku" }), { ...none, input: 100_000 })).toBeCloseTo(0.01, 5);
  expect(costOf(resolve({ name: "haiku" }), { ...none, input: 100_001 })).toBeCloseTo(0.05, 5);
  expect(costOf(resolve({ name: "mine", named: { mine: { prices: { input: 1, output: 3 } } } }), million)).toBe(6);
  expect(costOf(resolve({ name: "qwen" }), million)).toBeUndefined();
});
