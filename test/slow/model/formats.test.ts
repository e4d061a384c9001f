// The loop's hard cases in each format: cut streams, resume, undo, compaction, and the repair of refused requests.
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { invoke, testConnection } from "../../../src/index.js";
import { bash, call } from "../../support/fake-api.js";
import { drawPng } from "../../support/media.js";
import { blocksIn, expectEachToExtendTheLast, isSummaryRequest, textIn } from "../../support/requests.js";
import { createWorld, FORMATS, until } from "../../support/world.js";

const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);
const QUICK = ["--no-sandbox", "--no-checkpoints"];
const write = (file_path) => ({ thinking: `about ${file_path}`, ...call("Write", { file_path, content: "hello" }) });
const thoughtsIn = (body) => blocksIn(body).flatMap(({ thinking }) => thinking || []);

/** Answers each summary request with a summary, and the others with `steps` in turn. */
function withSummaries(steps) {
  return (body) => ({
    ...(isSummaryRequest(body) ? { text: "A summary." } : (steps.shift() ?? { text: "done" })),
    sticky: true,
  });
}

describe.for(FORMATS)("%s", (format) => {
  const worldWith = (options) => createWorld({ format, ...options });

  test("an image that is attached and one that is read both reach the model, also after a resume", async () => {
    const files = { "a.png": PNG, "b.png": drawPng(4, 4) };
    const world = await worldWith({ files, replies: [call("Read", { file_path: "b.png" })] });
    await world.run(["-p", "compare @a.png", ...QUICK]);
    await world.print("-c", ...QUICK);
    const imagesSent = (body) =>
      Object.values(files).map((png) => JSON.stringify(body).includes(png.toString("base64")));
    expect(world.api.rejections).toEqual([]);
    expect(world.api.bodies.map(imagesSent)).toEqual([
      [true, false],
      [true, true],
      [true, true],
    ]);
  });

  test("the library, testConnection and doctor work with another provider, and send only its key", async () => {
    const key = "made-up-deepseek-key";
    const pages = { "/v1/models": { data: [{ id: "only-model", context_length: 32_000 }] } };
    const world = await createWorld({ api: { key, pages, foreign: true, vendor: "deepseek" } });
    const env = { ...world.env, DEEPSEEK_API_KEY: key };
    const baseUrl = format === "messages" ? world.api.url : `${world.api.url}/v1`;
    const options = { cwd: world.cwd, env, provider: "deepseek", api: format, baseUrl };
    expect(await testConnection(options)).toMatchObject({ ok: true, model: "only-model" });
    const refused = await testConnection({ ...options, model: "m", apiKey: "wrong" });
    expect(refused).toMatchObject({ ok: false, error: expect.stringContaining("the apiKey option") });

    const { stdout } = await world.run(["doctor", "--provider", "deepseek", "--api", format, "--base-url", baseUrl], {
      env,
    });
    expect(stdout).toMatch(/^ok +key +from DEEPSEEK_API_KEY.*^ok +model +only-model.*^ok +window +32,000/ms);

    world.api.replies.push(bash("echo key=$DEEPSEEK_API_KEY."));
    await invoke("go", { ...options, sandbox: false });
    expect(world.api.results()).toEqual([{ text: expect.stringContaining("key=."), isError: false }]);
    expect(JSON.stringify([world.api.headers, world.api.lookups])).not.toContain(world.env.ANTHROPIC_API_KEY);
  });

  test("no call of a broken or cut stream runs, and a whole call with a raw tab does", async () => {
    const faults = [{ fault: "drop" }, { fault: "bare-error" }, { fault: "end" }, { stop: "max_tokens" }];
    const replies = faults.flatMap((how, n) => [{ ...write("broken.txt"), ...how }, write(`${n}.txt`)]);
    const world = await worldWith({ replies: [...replies, call("Write", '{"file_path":"tab.txt","content":"a\tb"}')] });
    const { code, stdout } = await world.print(...QUICK);
    expect([code, stdout, world.api.rejections]).toEqual([0, "done\n", []]);
    expect([world.exists("broken.txt"), world.exists("3.txt"), world.read("tab.txt")]).toEqual([false, true, "a\tb"]);
  });

  test("a stop in mid-reply and a kill in mid-call both resume, and each request extends the last", async () => {
    const replies = [
      write("a.txt"),
      { thinking: "stopped", text: "So far", hang: true },
      bash("touch started; sleep 30"),
    ];
    const world = await worldWith({ replies });
    const stopped = world.start(
      ["-p", "go", "--output-format", "stream-json", "--include-partial-messages", "--verbose", ...QUICK],
      { input: "" },
    );
    await until(() => stopped.stdout.includes("So far"));
    stopped.child.kill("SIGINT");
    await stopped.done;
    const killed = world.start(["-c", "-p", "go on", ...QUICK], { input: "" });
    await until(() => world.exists("started"));
    killed.child.kill("SIGKILL");
    await killed.done;

    expect((await world.print("-c", ...QUICK)).code).toBe(0);
    expect(world.api.rejections).toEqual([]);
    expect(world.api.results()).toEqual([{ isError: true, text: expect.stringContaining("outcome is unknown") }]);
    expect(thoughtsIn(world.api.requests.at(-1))).toContain("about a.txt");
    expectEachToExtendTheLast(world.api.requests);
  });

  test("an undone turn leaves the files and the conversation", async () => {
    const world = await worldWith({ replies: [write("kept.txt"), "ok", write("undone.txt"), "ok"] });
    await world.repl(["one", "two", "/undo", "y", "three"], ["--no-sandbox"]);
    expect([world.api.rejections, world.exists("kept.txt"), world.exists("undone.txt")]).toEqual([[], true, false]);
    expect(thoughtsIn(world.api.requests.at(-1))).toEqual(["about kept.txt"]);
  });

  test.for([undefined, "Nope."])("an overflow (in the words: %s) is compacted away", async (overflowMessage) => {
    const steps = Array.from({ length: 8 }, (_, n) => ({ thinking: `step ${n}`, ...bash(`seq ${n} 2000`) }));
    const world = await worldWith({
      replies: [withSummaries(steps)],
      api: { contextWindow: 12_000, overflowMessage, foreign: true },
    });
    const { code, stderr } = await world.print("--model", "m", ...QUICK);
    expect([code, steps.length]).toEqual([0, 0]);
    expect(stderr).toContain("compacted");
    expect(
      world.api.rejections.filter((reason) => !/too long|context|^Nope|^max_completion_tokens/.test(reason)),
    ).toEqual([]);
  });

  test("a refusal that compacting does not mend is reported in the endpoint's words", async () => {
    const refusal = { status: 400, message: "Nope.", sticky: true };
    const world = await worldWith({ replies: [bash("seq 3000"), bash("seq 2 3000"), refusal] });
    const { code, stderr } = await world.print("--model", "m", ...QUICK);
    expect(code).toBe(1);
    expect(stderr).toMatch(/^error: m refused the request \(400: Nope\)/m);
    expect(world.api.headers.length).toBeLessThan(30);
  });

  test("DeepSeek keeps its thinking through the repair of an image and through a summary", async () => {
    const reject = (body) => JSON.stringify(body).includes('"image/png"') && "image input is not supported";
    const look = { thinking: "looking", ...call("Read", { file_path: "a.png" }) };
    const steps = [look, { text: "seen" }, { text: "more" }, write("b.txt")];
    const api = { vendor: "deepseek", foreign: true, reject };
    const world = await worldWith({ replies: [withSummaries(steps)], files: { "a.png": PNG }, api });
    await world.repl(["one", "two", "three", "/compact", "four"], ["--model", "deepseek-flash", ...QUICK]);
    expect(new Set(world.api.rejections)).toEqual(new Set(["image input is not supported"]));
    expect(thoughtsIn(world.api.requests[1])).toEqual(["looking"]);
    const last = world.api.requests.at(-1);
    expect(textIn(last)).toContain("A summary.");
    expect(thoughtsIn(last)).toEqual(["about b.txt"]);
  });
});

test("a Claude under another name refuses its thinking after the first compaction only", async () => {
  const steps = Array.from({ length: 8 }, (_, n) => ({ thinking: `step ${n}`, ...bash(`seq ${n} 2000`) }));
  const world = await createWorld({ replies: [withSummaries(steps)], api: { contextWindow: 12_000 } });
  const { code, stderr } = await world.print("--model", "smart", ...QUICK);
  expect(code).toBe(0);
  expect(stderr.match(/compacted/g).length).toBeGreaterThan(1);
  expect(world.api.rejections.filter((reason) => reason.includes("signature"))).toHaveLength(2);
});

test.for([
  ["chat", "gemini", "gemini-3-pro"],
  ["responses", undefined, "gpt"],
])("in %s, signatures that no longer hold are dropped once and for good", async ([format, vendor, model]) => {
  const world = await createWorld({ format, replies: [write("a.txt")], api: { vendor } });
  await world.print("--model", model, ...QUICK);
  world.api.forgetSignatures();
  const { stdout, stderr } = await world.repl(["two", "three"], ["-c", "--model", model, ...QUICK]);
  expect(stdout + stderr).toContain("earlier thinking left out");
  expect([world.api.rejections.length, world.api.requests.length]).toEqual([2, 4]);
  expect(readFileSync(world.sessionFiles()[0], "utf8")).toContain('"dropThinking":true');
});
