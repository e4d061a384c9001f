import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { createAgent, defineTool } from "../../src/index.js";
import { bash, call } from "../support/fake-api.js";
import { textIn } from "../support/requests.js";
import { createWorld, UNCONFINED, until } from "../support/world.js";

async function open(world, options) {
  const events = [];
  const onEvent = (event) => events.push(event);
  const agent = await createAgent({ cwd: world.cwd, env: world.env, sandbox: !UNCONFINED, onEvent, ...options });
  onTestFinished(() => agent.close());
  const warnings = () => events.flatMap(({ level, text }) => (level === "warning" ? text : []));
  return { agent, events, warnings };
}
const tool = (name, run, more = {}) => defineTool({ name, description: name, input: z.object({}), run, ...more });

test("a skill's grant ends with its turn, also when a hook blocks the prompt", async () => {
  const skill = "---\nallowed-tools: Bash(touch *)\n---\nThe blocked words.\n";
  const hook = { hooks: [{ type: "command", command: "! grep -q blocked || { echo No >&2; exit 2; }" }] };
  const world = await createWorld({
    homeFiles: {
      ".claude/skills/grant/SKILL.md": skill,
      ".claude/settings.json": { hooks: { UserPromptSubmit: [hook] } },
    },
    replies: [bash("touch unasked")],
  });
  await world.repl(["/grant", "next"], ["--permission-mode=manual"]);

  expect(world.api.results()).toMatchObject([{ isError: true, text: expect.stringContaining("Denied") }]);
  expect(world.exists("unasked")).toBe(false);
});

test("extensions hear of the end of every turn, however it ends", async () => {
  const world = await createWorld({ replies: [{ status: 403 }, "Fine."] });
  const endings = [];
  const extension = {
    name: "listener",
    onPrompt: (prompt) => (prompt === "forbidden" ? { block: "No." } : undefined),
    onTurnEnd: ({ stop }) => void endings.push(stop),
  };
  const { agent } = await open(world, { extensions: [extension] });
  for (const prompt of ["forbidden", "failing", "plain"]) await agent.send(prompt);
  expect(endings).toEqual(["blocked", "error", "done"]);
});

test("the parent is told when a job that its subagent started ends", async () => {
  const job = bash("until [ -e finish ]; do sleep 0.05; done; echo finished-late", { run_in_background: true });
  const world = await createWorld({ replies: [call("Agent", { prompt: "start it" }), job, "Started."] });
  const running = world.start(["-p", "go", "--tools=default,Agent"], { input: "" });
  world.api.replies.push(async () => {
    world.write({ finish: "" });
    await until(() => running.stderr.includes("job1 has ended"));
    return call("Read", { file_path: "finish" });
  });
  await running.done;
  expect(textIn(world.api.requests.at(-1))).toMatch(/job1 .* has ended.*finished-late/s);
});

test("an extension may be an instance of a class, from a file too", async () => {
  const source = `class Guard {
    name = "guard";
    #reason = "Guarded.";
    async tools() { return []; }
    beforeTool() { return { decision: "deny", reason: this.#reason }; }
  }
  export default new Guard();`;
  const world = await createWorld({ files: { "guard.mjs": source }, replies: [bash("touch a")] });
  const { stderr } = await world.print("--extension=guard.mjs");
  expect([world.api.results(), stderr.includes("warning")]).toEqual([[{ text: "Guarded.", isError: true }], false]);
});

test("the library warns of a misspelt callback, in an object or a class, and still runs", async () => {
  class Misspelt {
    name = "class";
    beforeToool() {}
    helper() {}
  }
  const world = await createWorld();
  const { agent, warnings } = await open(world, { extensions: [{ name: "plain", beforeToool() {} }, new Misspelt()] });
  expect(warnings().filter((text) => text.includes("beforeToool"))).toEqual([
    expect.stringContaining("the plain extension"),
    expect.stringContaining("the class extension"),
  ]);
  expect((await agent.send("go")).stop).toBe("done");
});

test("a call's status says what happened, whatever its text, in events and in the log", async () => {
  const stopper = new AbortController();
  const tools = [
    tool("Fine", () => "Interrupted, said the file."),
    tool("Pay", () => Promise.reject(new Error("Denied by the bank"))),
    tool("Risky", () => "ran", { access: () => [{ kind: "consent" }] }),
    tool("Stop", (_, { signal }) => {
      stopper.abort();
      signal.throwIfAborted();
    }),
  ];
  const calls = ["Fine", "Pay", "Risky", "Missing", "Stop", "Fine"].map((name) => [name, {}]);
  const world = await createWorld({ replies: [{ calls }] });
  const { agent, events } = await open(world, { tools });
  await agent.send("go", { signal: stopper.signal });

  const statuses = ["ok", "failed", "denied", "invalid", "interrupted", "skipped"];
  expect(events.flatMap(({ type, status }) => (type === "tool_finished" ? status : []))).toEqual(statuses);
  const records = readFileSync(world.sessionFiles()[0], "utf8").trim().split("\n").map(JSON.parse);
  expect(records.flatMap(({ type, status }) => (type === "result" ? status : []))).toEqual(statuses);

  await agent.close();
  const { stdout } = await world.repl([], ["-c"]);
  expect(stdout).toMatch(/pay +FAILED\n +Denied by the bank\n +risky +not run/);
});

test("the same failing test after each of eight fixes by command is progress", async () => {
  const rounds = Array.from({ length: 8 }, () => ({ calls: [...bash("echo x >> f").calls, ...bash("exit 1").calls] }));
  const world = await createWorld({ replies: rounds });
  expect(await world.print("--no-checkpoints")).toMatchObject({ code: 0, stdout: "done\n" });
});

test("concurrent calls share one cap, those of subagents too", async () => {
  let running = 0;
  let most = 0;
  async function work() {
    most = Math.max(most, ++running);
    await until(() => most >= 4);
    await new Promise((resolve) => setTimeout(resolve, 2));
    running--;
    return "worked";
  }
  const tools = [
    tool("Work", work, { concurrent: true }),
    tool("Spawn", async (_, { spawn }) => (await spawn({ type: "helper", prompt: "sub" })).text, { concurrent: true }),
  ];
  const times = (count, name) => Array.from({ length: count }, () => [name, {}]);
  const world = await createWorld();
  const answer = (body) => {
    world.api.replies.push(answer);
    if (body.messages.length > 1) return "done";
    const isSubagent = JSON.stringify(body.system).includes("subagent");
    return { calls: isSubagent ? times(3, "Work") : [...times(60, "Work"), ...times(11, "Spawn")] };
  };
  world.api.replies.push(answer);
  const nodeWarnings = [];
  const listener = (warning) => nodeWarnings.push(warning.name);
  process.on("warning", listener);
  onTestFinished(() => void process.off("warning", listener));

  const { agent } = await open(world, { tools });
  await agent.send("go");
  expect(world.api.results().map(({ text }) => text)).toEqual([...Array(60).fill("worked"), ...Array(11).fill("done")]);
  expect([most, nodeWarnings]).toEqual([4, []]);
});

test("the calls of a reply that arrives with an interrupt are answered as not run", async () => {
  const stopper = new AbortController();
  const world = await createWorld({ replies: [bash("touch a")] });
  const { agent } = await open(world, { onEvent: ({ type }) => type === "reply" && stopper.abort() });
  expect((await agent.send("go", { signal: stopper.signal })).stop).toBe("interrupted");
  await agent.send("again");
  expect([world.api.results(), world.exists("a")]).toEqual([
    [{ text: "Interrupted: this call was not run.", isError: true }],
    false,
  ]);
});
