import { describe, expect, test } from "vitest";
import { FLAG_NAMES } from "../../src/base/option-names.js";
import { checkConnection } from "../../src/model/client/client.js";
import { diagnose } from "../../src/model/failures.js";
import { resolveModel } from "../../src/model/models.js";
import { call, startFakeApi } from "../support/fake-api.js";
import { ask, askAt, user } from "./ask.js";

const WRITE = call("Write", { file_path: "a.txt", content: "hello" });
const text = (words) => ({ type: "text", text: words });

describe.concurrent("stream faults", () => {
  test.for([
    ["silence in a stream", { hang: true }, /went silent for 1.5 s/],
    ["silence before the headers", { hang: "headers" }, /went silent for 1.5 s/],
    ["an overloaded event after status 200", { fault: "error" }, /Overloaded/],
    ["a clean end before message_stop", { fault: "end" }, /ended early/],
    ["a stream with no bytes", { events: [] }, /ended early/],
    ["a dropped socket", { fault: "drop" }, /connection broke/],
    ["a reset before the headers", { fault: "reset" }, /connection broke/],
    ["data that is not JSON", { fault: "garbage" }, /not JSON/],
  ])("%s is retried, and nothing of that attempt is kept", async ([, fault, reason]) => {
    const idleTimeoutMs = fault.hang ? 1500 : 30_000;
    const { reply, retries } = await ask(
      [
        { text: "partial", ...WRITE, ...fault },
        { text: "whole", sticky: true },
      ],
      {
        idleTimeoutMs,
      },
    );
    expect(retries[0].reason).toMatch(reason);
    expect(reply).toMatchObject({ stopReason: "end_turn", content: [text("whole")] });
  });

  test("a slow stream is not cut while it sends anything, even pings", async () => {
    const events = [...Array(25).fill({ type: "ping" }), { type: "message_stop" }];
    const { reply, retries } = await ask([{ events, delayMs: 100 }], { idleTimeoutMs: 2000 });
    expect([reply.stopReason, retries]).toEqual(["end_turn", []]);
  });

  test.for(["no-usage", "done", "unknown-events", "whole-blocks"])("the oddity %s does no harm", async (fault) => {
    const { reply, retries } = await ask([{ thinking: "hm", text: "Writing.", ...WRITE, fault }]);
    expect(retries).toEqual([]);
    expect(reply.content).toMatchObject([{ thinking: "hm" }, text("Writing."), { input: WRITE.calls[0][1] }]);
  });

  test("a stream that stays open after message_stop is finished", async () => {
    const { reply, retries } = await ask([{ events: [{ type: "message_stop" }], hang: true }]);
    expect([reply.stopReason, retries]).toEqual(["end_turn", []]);
  });

  test.for([
    ["html", /answered with a web page\. Check that the base URL/],
    ["json", /another format \(\{"choices"/],
    ["no-events", /another format/],
  ])("status 200 with %s fails at once and blames the address", async ([fault, message]) => {
    const { error, retries } = await ask([{ fault }]);
    expect(error.message).toMatch(message);
    expect(retries).toEqual([]);
  });

  test("an abort keeps the text, and drops calls and unsigned thinking", async () => {
    const onEvent = (event, stop) => event.characters > 0 && stop.abort();
    const { reply } = await ask([{ thinking: "hm", fault: "unsigned", text: "So far", ...WRITE, hang: true }], {
      onEvent,
    });
    expect(reply.stopReason).toBe("interrupted");
    expect(reply.content).toEqual([text("So far")]);
  });

  test("a listener's own bug is not taken for a network fault", async () => {
    const { error, api } = await ask(["hi"], {
      onEvent() {
        throw new TypeError("ours");
      },
    });
    expect([error.message, api.headers.length]).toEqual(["ours", 1]);
  });
});

describe.concurrent("retries", () => {
  test.for([408, 409, 429, 500, 502, 504, 529])("status %i is retried", async (status) => {
    const { reply, retries } = await ask([{ status }, "ok"]);
    expect([reply.content, retries.map((retry) => retry.status)]).toEqual([[text("ok")], [status]]);
  });

  test("six retries are made, and no seventh", async () => {
    expect((await ask(Array(6).fill({ status: 502 }))).reply.stopReason).toBe("end_turn");
    const { error, api } = await ask(Array(7).fill({ status: 502 }));
    expect(error.message).toMatch(/^Gave up after 7 attempts: .*502.*Try again later/);
    expect(api.headers).toHaveLength(7);
  });

  test("the wait doubles", async () => {
    const onEvent = (event, stop) => event.attempt === 2 && stop.abort();
    const { retries } = await ask([{ fault: "error", sticky: true }], { onEvent });
    expect(retries.map(({ delayMs }) => Math.ceil(delayMs / 500))).toEqual([1, 2]);
  });

  test.for([1, 60])("retry-after %i is announced, and an abort ends the wait", async (seconds) => {
    const onEvent = (event, stop) => event.type === "retry" && stop.abort();
    const { reply, retries, api } = await ask([{ status: 429, headers: { "retry-after": seconds } }], { onEvent });
    expect(retries).toMatchObject([{ delayMs: seconds * 1000, attempt: 1, maxAttempts: 12 }]);
    expect([reply.stopReason, api.headers.length]).toEqual(["interrupted", 1]);
  });

  test.for([
    [{ status: 429, headers: { "retry-after": "301" } }, /wait of 6 minutes, over the limit of 5/],
    [{ status: 429, headers: { "retry-after": "10800" } }, /wait of 180 minutes/],
    [{ status: 503, headers: { "retry-after": "Fri, 01 Jan 2100 00:00:00 GMT" } }, /asks for a wait/],
    [{ status: 401 }, /wants a key.*Set ANTHROPIC_API_KEY/],
    [{ status: 402 }, /cannot pay/],
    [{ status: 400, message: "Your credit balance is too low" }, /cannot pay/],
    [{ status: 429, errorCode: "enforced_spend_limit_reached" }, /spend limits/],
    [{ status: 429, errorCode: "contract_spend_limit_reached" }, /spend limits/],
    [{ status: 403 }, /denied access/],
    [{ status: 500, headers: { "x-should-retry": "false" } }, /refused the request/],
    [{ status: 429, message: "Request too large for gpt on tokens per min" }, /refused the request/],
  ])("%j stops at once with the reason", async ([refusal, message]) => {
    const { error, api } = await ask([refusal]);
    expect(error.message).toMatch(message);
    expect([error.status, api.headers.length]).toEqual([refusal.status, 1]);
  });
});

describe.concurrent("faults that the loop can repair", () => {
  const anthropic = (message) => ({ status: 400, message });
  const raw = (body, status = 400) => ({ status, body: JSON.stringify(body) });
  const errorEvent = (error) => ({ events: [{ type: "error", error }] });

  test.for([
    ["Anthropic", anthropic("prompt is too long: 213462 tokens > 200000 maximum"), 200_000],
    ["DeepSeek", anthropic("This model's maximum context length is 131072 tokens. However, you requested 9"), 131_072],
    ["llama-server", anthropic("request (9000 tokens) exceeds the available context size (8192 tokens)"), 8192],
    ["llama-server, in a stream", errorEvent({ message: "Context size has been exceeded.", type: "server_error" })],
    ["Ollama", raw({ error: "prompt too long; exceeded max context length by 5120 tokens" })],
    [
      "OpenRouter",
      raw({ error: { message: "Provider error", metadata: { raw: "maximum context length is 32768 tokens" } } }),
      32_768,
    ],
    ["LM Studio", raw({ error: "tokens to keep from the initial prompt is greater than the context length" }, 500)],
    ["vLLM", raw({ object: "error", message: "This model's maximum context length is 4096 tokens." }), 4096],
    ["Z.ai", raw({ error: { code: "1261", message: "Prompt too long" } })],
    ["a gateway, with status 200", { events: ['{"code":1261,"msg":"Prompt too long"}'] }],
    ["Moonshot", anthropic("Your request exceeded model token limit: 262144"), 262_144],
  ])("an overflow from %s", async ([, refusal, contextWindow]) => {
    const { error, retries } = await ask([refusal]);
    expect(error).toMatchObject({ fault: "overflow", contextWindow });
    expect(retries).toEqual([]);
  });

  test("a rate limit that speaks of tokens is no overflow", async () => {
    const { reply } = await ask([{ status: 429, message: "This request would exceed your token limit per minute" }]);
    expect(reply.stopReason).toBe("end_turn");
  });
});

describe.concurrent("addresses and keys", () => {
  const env = { ANTHROPIC_API_KEY: "made-up-secret" };

  test("a base URL that ends in /v1 gets the right one", async () => {
    const { error, api } = await ask([], { path: "/v1" });
    expect(error.message).toContain(`set the base URL to ${api.url}.`);
  });

  test("https to a plain server names the mix-up", async () => {
    const api = await startFakeApi();
    const { error } = await askAt(api.url.replace("http", "https")).finally(api.close);
    expect(error.message).toMatch(/http against https/);
  });

  test("a redirect is not followed, so the key stays here", async () => {
    const other = await startFakeApi();
    const { error } = await ask([{ status: 307, headers: { location: `${other.url}/v1/messages` } }], { env });
    await other.close();
    expect(error.message).toContain(`a redirect to ${other.url}`);
    expect(other.headers).toEqual([]);
  });

  test("a key that the endpoint quotes back is hidden", async () => {
    const { error } = await ask([{ status: 401, message: "made-up-secret is wrong" }], { env });
    expect(error.message).toMatch(/refused the key in ANTHROPIC_API_KEY \(401: \[key\] is wrong\)/);
  });

  test("a key with a line break in it is never sent", async () => {
    const { error, api } = await ask([], { env: { ANTHROPIC_API_KEY: "made-up\nx-evil: 1" } });
    expect([error.fault, api.headers]).toEqual(["auth", []]);
  });

  test("only the needed headers go out, with the key in both forms", async () => {
    const { api } = await ask([], { env });
    const { host, connection, "content-length": length, "user-agent": agent, ...rest } = api.headers[0];
    expect(rest).toEqual({
      accept: "application/json",
      "anthropic-version": expect.stringMatching(/^\d{4}-/),
      "content-type": "application/json",
      authorization: "Bearer made-up-secret",
      "x-api-key": "made-up-secret",
    });
  });

  test("another vendor gets no thinking or effort, and its unsigned thinking is kept", async () => {
    const replies = [{ thinking: "hm", text: "hi", usage: { input: 70, output: 5 } }];
    const { reply, api } = await ask(replies, { name: "deepseek-flash", api: { foreign: true } });
    expect(reply.content).toEqual([{ type: "thinking", thinking: "hm", signature: "" }, text("hi")]);
    expect(reply.usage).toMatchObject({ input: 70, output: 5 });
    expect(api.headers[0]).not.toHaveProperty("authorization");
  });

  test("a server that goes away in mid-conversation gets all the retries; a first contact gets two", async () => {
    const api = await startFakeApi();
    await api.close();
    const onEvent = (_, stop) => stop.abort();
    const later = [user("a"), { role: "assistant", content: [text("b")] }, user("c")];
    expect((await askAt(api.url, { onEvent })).retries[0].maxAttempts).toBe(2);
    expect((await askAt(api.url, { onEvent, messages: later })).retries[0].maxAttempts).toBe(6);
  });

  test("checkConnection makes one attempt and never rejects", async () => {
    const api = await startFakeApi([{ status: 529 }]);
    const model = resolveModel({ named: {}, env: {}, baseUrl: api.url });
    expect(await checkConnection(model, {})).toMatchObject({ ok: false, error: expect.stringContaining("529") });
    expect(await checkConnection(model, {})).toMatchObject({ ok: true, model: "claude-sonnet-5-6" });
    await api.close();
  });
});

test("requests share one connection", async () => {
  const api = await startFakeApi();
  for (let n = 0; n < 3; n++) await askAt(api.url);
  await api.close();
  expect([api.requests.length, api.connections]).toEqual([3, 1]);
});

test.each(["ETIMEDOUT", "ECONNREFUSED", "EACCES"])("a network fault with no text is named by its code, %s", (code) => {
  const model = resolveModel({ named: {}, env: {}, baseUrl: "http://localhost:1" });
  const setting = { model, env: {}, names: FLAG_NAMES, idleTimeoutMs: 1000 };
  expect(diagnose({ kind: "broken", text: "", code }, setting).reason).toContain(`(${code})`);
});
