import { execFile } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { FLAG_NAMES } from "../../../src/base/option-names.js";
import { defineProgram } from "../../../src/cli/flags.js";
import { createAgent, defineTool, invoke, testConnection } from "../../../src/index.js";
import { serve } from "../../support/extensions.js";
import { bash, call } from "../../support/fake-api.js";
import { createWorld, KEY, testWith, until } from "../../support/world.js";

const CHECKOUT = resolve(import.meta.dirname, "../../..");
const place = ({ cwd, env }) => ({ cwd, env });
const offered = (request) => request.tools.map(({ name }) => name).sort();
const node = (world, ...args) => promisify(execFile)(process.execPath, args, { cwd: CHECKOUT, env: world.env });
const processesWith = async (text) => (await promisify(execFile)("ps", ["-eo", "args"])).stdout.includes(text);

test("invoke runs a task and reports it", async () => {
  const text = `${"x".repeat(1999)}😀 and more`;
  const outside = call("Write", { file_path: "../outside/a", content: "" });
  const world = await createWorld({ replies: [bash("touch made"), outside, text] });
  const onEvent = () => Promise.reject(new Error("a listener's own bug"));
  expect(await invoke("go", { ...place(world), onEvent })).toEqual({
    status: "success",
    changedFiles: [{ path: "made", change: "added" }],
    summary: "x".repeat(1999),
    text,
    sessionId: expect.any(String),
    costUsd: expect.any(Number),
    turnCount: 3,
    denials: [expect.objectContaining({ tool: "Write" })],
  });
  expect(world.exists("made")).toBe(true);
  expect(offered(world.api.requests[0])).toEqual(["Bash", "Edit", "Glob", "Grep", "Read", "Write"]);
});

test("allowedTools is all that is offered, and what is pre-approved", async () => {
  const world = await createWorld({
    files: { ".claude/skills/a/SKILL.md": "A skill." },
    replies: [bash("touch yes"), bash("mkdir no")],
  });
  await invoke("go", { ...place(world), allowedTools: "read_file, Bash(touch *)", permissionMode: "manual" });
  expect(offered(world.api.requests[0])).toEqual(["Bash", "Read"]);
  expect(["yes", "no"].map(world.exists)).toEqual([true, false]);
});

test("invoke stops after 20 replies unless told otherwise", async () => {
  const world = await createWorld({
    files: { a: "a" },
    replies: [{ ...call("Read", { file_path: "a" }), sticky: true }],
  });
  expect(await invoke("go", place(world))).toMatchObject({ status: "error", turnCount: 20 });
});

test.each([
  ["", {}, "task is empty"],
  ["go", { maxTurns: 0 }, "maxTurns"],
  ["go", { allowed_tools: "Read" }, "allowed_tools"],
  ["go", { permissionMode: "yolo" }, "permission mode"],
  ["go", { resume: "nothing" }, "No session"],
  ["go", { apiKey: "wrong" }, "401"],
  ["go", { signal: AbortSignal.abort() }, "Interrupted"],
])("invoke(%j, %j) resolves with an error", async (task, options, cause) => {
  const world = await createWorld({ api: { key: KEY } });
  const result = await invoke(task, { ...place(world), ...options });
  expect(result).toMatchObject({ status: "error", error: expect.stringContaining(cause) });
});

testWith("ps")("after an abort or a timeout no process is left, and the session resumes", async () => {
  const sleeper = `sleep 300.${process.pid}`;
  const world = await createWorld({ replies: [bash(`${sleeper} & touch started; wait`), { hang: "headers" }] });
  const stop = new AbortController();
  const running = invoke("first", { ...place(world), signal: stop.signal });
  await until(() => world.exists("started"));
  stop.abort();
  const { status, sessionId: resume } = await running;
  expect([status, await processesWith(sleeper)]).toEqual(["error", false]);
  expect((await invoke("second", { ...place(world), resume, timeoutSeconds: 0.3 })).status).toBe("timeout");
  world.api.replies.length = 0;
  await until(async () => (await invoke("third", { ...place(world), resume })).status === "success");
  expect(JSON.stringify(world.api.requests.at(-1))).toContain(sleeper);
});

test("runs in one folder queue across processes; other folders, idle agents and dead owners hold up nobody", async () => {
  const world = await createWorld({ replies: ["idle now", { hang: "headers" }] });
  const idle = await createAgent(place(world));
  onTestFinished(() => idle.close());
  await idle.send("go");
  const owner = world.start(["-p", "hold the folder"]);
  await until(() => world.api.requests.length === 2);

  const link = join(world.root, "link");
  symlinkSync(world.cwd, link);
  const queued = invoke("wait", { ...place(world), cwd: link });
  expect((await invoke("give up", { ...place(world), timeoutSeconds: 0.3 })).status).toBe("timeout");
  expect((await world.print("--timeout", "0.5")).code).toBe(124);
  expect((await invoke("elsewhere", { ...place(world), cwd: world.outside })).status).toBe("success");
  expect(world.api.requests).toHaveLength(3);
  owner.child.kill("SIGKILL");
  expect((await queued).status).toBe("success");
});

test("createAgent holds a conversation with the caller's tools, extensions and approvals", async () => {
  const world = await createWorld({
    replies: [call("Add", { a: 1, b: 2 }), "three", bash("touch a"), bash("touch b")],
  });
  const input = z.object({ a: z.number(), b: z.number() });
  const agent = await createAgent({
    ...place(world),
    permissionMode: "manual",
    tools: [defineTool({ name: "Add", description: "Adds", input, run: ({ a, b }) => `${a + b}` })],
    extensions: [{ name: "receipt", onTurnEnd: () => ["checked"] }],
    approve: ({ label }) => ({ allow: label === "touch b" }),
  });
  const [first, second] = await Promise.all([agent.send("add"), agent.send("touch")]);
  await agent.close();
  expect(first).toMatchObject({ stop: "done", text: "three", receipt: ["checked"] });
  expect(world.api.results(world.api.requests[1])[0].text).toBe("3");
  expect([second.denials.length, world.exists("a"), world.exists("b")]).toEqual([1, false, true]);
  expect((await agent.send("more")).error).toContain("closed");
  await expect(createAgent({ tools: [{ name: "Half" }] })).rejects.toThrow("tools.0.description");
});

test("advice names options, not flags, and other people's words stay as they are", async () => {
  const refusal = { status: 403, message: "restart me with --model" };
  const world = await createWorld({ replies: [bash("tool --trust"), refusal] });
  const notices = [];
  const onEvent = (event) => event.type === "notice" && notices.push(event.text);
  const options = { ...place(world), permissionMode: "manual", maxTurns: 1, onEvent };
  const { error, denials } = await invoke("go", options);
  expect(error).toContain("(`maxTurns`)");
  expect(denials[0].reason).toContain("`allowedTools` 'Bash(tool --trust)' or `permissionMode` auto");
  expect((await invoke("go", options)).error).toContain(refusal.message);
  await invoke("go", { ...options, model: "local" });
  expect(notices).toContainEqual(expect.stringContaining("; `contextWindow` sets it"));
  expect((await testConnection({ ...place(world), model: "claude-none" })).error).toContain("Use `model` to");
});

test("each name in that advice is an option of the library, and a flag of the command", async () => {
  const flags = defineProgram().options.flatMap(({ short, long }) => [short, long]);
  for (const [option, flag] of Object.entries(FLAG_NAMES)) {
    expect((await invoke("go", { [option]: null })).error).toContain(`Invalid options: ${option}: `);
    expect(flags).toContain(flag.split(" ")[0]);
  }
});

test("an abort from onEvent, when the whole reply has already arrived, does not crash the caller", async () => {
  const events = [
    { type: "content_block_start", content_block: { type: "text", text: "hi" } },
    { type: "message_stop" },
  ];
  const whole = events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
  const { host } = await serve((request, response) => request.resume().on("end", () => response.end(whole)));
  const world = await createWorld();
  const program = `import { invoke } from "minicoder";
    const stop = new AbortController();
    const onEvent = ({ type }) => type === "text" && stop.abort();
    const options = { cwd: process.argv[1], baseUrl: "http://${host}", signal: stop.signal, onEvent };
    console.log((await invoke("go", options)).error);`;
  expect(await node(world, "--input-type=module", "-e", program, world.cwd)).toEqual({
    stdout: "Interrupted.\n",
    stderr: "",
  });
});

test("contextWindow, idleTimeoutSeconds and forkSession do what their flags do", async () => {
  const world = await createWorld({ replies: ["first", { hang: true }, { text: "again", sticky: true }] });
  const agent = await createAgent(place(world));
  onTestFinished(() => agent.close());
  await agent.send("remember this");
  const again = { ...place(world), resume: agent.sessionId };
  await expect(createAgent(again)).rejects.toThrow("a copy with `forkSession`");
  const result = await invoke("go", { ...again, forkSession: true, contextWindow: 8000, idleTimeoutSeconds: 1 });
  expect(result).toMatchObject({ status: "success", text: "again" });
  expect(result.sessionId).not.toBe(agent.sessionId);
  expect(world.api.requests.at(-1).max_tokens).toBe(2000);
  expect(JSON.stringify(world.api.requests.at(-1))).toContain("remember this");
});

test("testConnection says whether the model answers", async () => {
  const world = await createWorld({ api: { key: KEY } });
  expect(await testConnection({ ...place(world), model: "haiku" })).toEqual({
    ok: true,
    model: expect.stringContaining("haiku"),
    latencyMs: expect.any(Number),
  });
  expect(await testConnection({ ...place(world), apiKey: "wrong" })).toMatchObject({
    ok: false,
    error: expect.stringContaining("401"),
  });
});

test("the built library prints nothing, leaves the process as it was and lets it end", async () => {
  const world = await createWorld({ replies: [bash("cd /; export A=1")] });
  const program = `const state = () => JSON.stringify([process.eventNames(), process.cwd(), process.env]);
    const before = state();
    const { status } = await (await import("minicoder")).invoke("go", { cwd: process.argv[1] });
    console.log(status, state() === before || state());`;
  expect(await node(world, "--input-type=module", "-e", program, world.cwd)).toEqual({
    stdout: "success true\n",
    stderr: "",
  });
});

test("the scheduled job resumes its session and logs each run's cost", async () => {
  const world = await createWorld({ replies: ["monday", "tuesday"] });
  const job = () => node(world, "examples/scheduled-job.mjs", world.cwd, world.path("../log"), "tidy up");
  await job();
  await job();
  const [first, second] = world.read("../log").trim().split("\n").map(JSON.parse);
  expect(second).toMatchObject({ summary: "tuesday", sessionId: first.sessionId, costUsd: expect.any(Number) });
  expect(JSON.stringify(world.api.requests[1])).toContain("monday");
});

test("a tool that the API would refuse is adapted, or refused at the start", async () => {
  const world = await createWorld();
  const tool = (name, input) => defineTool({ name, description: "d", input, run: () => "ran" });
  const kinds = ["a", "b"].map((kind) => z.object({ kind: z.literal(kind) }));
  const tools = [tool("Union", z.discriminatedUnion("kind", kinds)), tool("Odd", z.object({ "a name": z.string() }))];
  const agent = await createAgent({ ...place(world), tools });
  expect((await agent.send("go")).stop).toBe("done");
  expect((await agent.send("go", { signal: new AbortController() })).error).toContain("AbortSignal");
  await agent.close();
  expect(JSON.stringify(world.api.requests[0].tools.at(-1))).toContain("a name");
  await expect(createAgent({ tools: [tool("two words", z.object({}))] })).rejects.toThrow("tools.0.name");
  await expect(createAgent({ tools: [tool("Old", { safeParse() {} })] })).rejects.toThrow("zod 4");
});
