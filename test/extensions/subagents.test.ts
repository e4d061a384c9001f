import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { toolNames } from "../support/extensions.js";
import { bash, call } from "../support/fake-api.js";
import { createWorld, isAlive, testWith, until } from "../support/world.js";

const AGENT = "--tools=default,Agent";
const agent = (prompt, input = {}) => ["Agent", { description: "a job", prompt, ...input }];
const isSubagent = (body) => JSON.stringify(body.system).includes("You are a subagent");
const promptOf = (body) => /job:(\w+)/.exec(JSON.stringify(body.messages[0]))?.[1];

/** Subagents' requests come in any order, so each has a script of its own, found by the "job:NAME" in its prompt. */
function script(world, calls, scripts) {
  const route = async (body) => {
    world.api.replies.unshift(route);
    const next = isSubagent(body) ? scripts[promptOf(body)]?.shift() : undefined;
    return typeof next === "function" ? next(body) : next;
  };
  world.api.replies.push({ calls }, route);
  return (name) => world.api.requests.filter((body) => isSubagent(body) && promptOf(body) === name);
}

test("four run side by side, the rest wait, and the reports come back in order", async () => {
  const world = await createWorld({ files: { "AGENTS.md": "Use tabs." } });
  const names = ["a", "b", "c", "d", "e", "f"];
  let [started, running, most] = [0, 0, 0];
  const work = async (body) => {
    started++;
    most = Math.max(most, ++running);
    await until(() => started >= 4);
    // Time for a fifth to show up, if it could.
    await new Promise((done) => setTimeout(done, 150));
    running--;
    return `report ${promptOf(body)}`;
  };
  const calls = names.map((name) => agent(`job:${name}`));
  const requestsOf = script(world, calls, Object.fromEntries(names.map((name) => [name, [work]])));
  await world.run(["-p", "the parent's secret", AGENT]);
  expect(most).toBe(4);
  expect(world.api.results().map(({ text }) => text)).toEqual(names.map((name) => `report ${name}`));
  const first = JSON.stringify(requestsOf("a")[0]);
  expect(first).toContain("Use tabs.");
  expect(first).not.toContain("the parent's secret");
});

test("a subagent has no more rights than its parent, cannot nest, and shows in the receipt and in inspect", async () => {
  const world = await createWorld({ files: { "locked.txt": "old" } });
  const write = (file_path) => ["Write", { file_path, content: "new" }];
  const attempts = [
    write("made.txt"),
    write("locked.txt"),
    write(join(world.outside, "x")),
    agent("job:nested"),
    ["EnterPlanMode"],
  ];
  const requestsOf = script(world, [agent("job:a")], { a: [{ calls: attempts }, "my report"] });
  const { stderr } = await world.print("--tools=all", "--disallowedTools=Edit(locked.txt),Bash");
  expect(world.api.results(requestsOf("a")[1]).map(({ text }) => text)).toEqual([
    expect.stringContaining("made.txt"),
    expect.stringMatching(/^Denied: the rule/),
    expect.stringMatching(/^Denied: .*outside the work dir/),
    expect.stringMatching(/^There is no tool named Agent/),
    expect.stringMatching(/^There is no tool named EnterPlanMode/),
  ]);
  expect(toolNames(requestsOf("a")[0]).join(" ")).toBe(
    "Read Write Edit TaskStop Glob Grep TaskOutput WebFetch WebSearch",
  );
  expect([world.read("made.txt"), world.read("locked.txt")]).toEqual(["new", "old"]);
  expect(stderr.split("agent general-purpose").at(-1)).toContain("made.txt");
  const { stdout } = await world.run(["inspect", "--json"]);
  expect(stdout).toContain("You are a subagent");
});

test("agent files and --agents set the prompt, tools, model and steps; a broken one stops no other", async () => {
  const file = (fields, body = "") => `---\n${fields}\n---\n${body}`;
  const files = {
    ".claude/agents/file-name.md": file(
      "name: reviewer\ndescription: Use when: asked\ntools: Read, Grep, Agent\nmodel: haiku",
      "Review it.",
    ),
    ".claude/agents/planner.md": file("description: Plans\npermissionMode: plan\nmodel: other-model"),
    ".claude/agents/broken.md": file("name: broken"),
    ".claude/agents/README.md": "Our agents",
  };
  const world = await createWorld({ files });
  const inline = {
    brief: { description: "Brief", prompt: "Be brief.", disallowedTools: ["Bash", "edit"], maxTurns: 1 },
  };
  const types = ["reviewer", "planner", "brief", "nobody", "general-purpose"];
  const calls = types.map((type) => agent(`job:${type}`, { subagent_type: type }));
  const requestsOf = script(world, calls, {
    planner: [call("Glob", { pattern: "*" }), { status: 403, message: "Out of order" }],
    brief: [call("TaskStop", { task_id: "1" })],
  });
  const flags = [`--agents=${JSON.stringify(inline)}`, "--disallowedTools=Agent(general-purpose)"];
  const { stderr } = await world.print(...flags);
  const [reviewer, planner, brief] = types.map((type) => requestsOf(type)[0]);
  expect([reviewer, planner, brief].map(toolNames)).toEqual([
    ["Read", "Grep"],
    ["Read"],
    ["Read", "Write", "TaskStop"],
  ]);
  expect(JSON.stringify(reviewer.system)).toContain("Review it.");
  expect(reviewer.model).toContain("haiku");
  expect(planner.model).toBe(world.api.requests[0].model);
  expect(world.api.results().map(({ text }) => text)).toEqual([
    "done",
    expect.stringMatching(/^The subagent did not finish.*Out of order/),
    "The subagent did not finish. It used all of its 1 step.",
    expect.stringMatching(/^There is no subagent "nobody".*reviewer/),
    expect.stringMatching(/^Denied/),
  ]);
  expect(world.api.requests[0].tools.at(-1).description).toContain("- reviewer: Use when: asked");
  expect(stderr.match(/Skipped the agent .*/g)).toEqual([expect.stringMatching(/broken\.md: description/)]);
});

test("subagents count in the cost and stop at the budget", async () => {
  const usage = { input: 0, output: 1_000_000, cacheRead: 0, cacheWrite: 0 };
  const world = await createWorld();
  const requestsOf = script(world, [agent("job:a")], { a: [{ ...bash("touch made"), usage }] });
  const { stdout, code } = await world.print(AGENT, "--max-budget-usd=1", "--output-format=json");
  expect(code).toBe(1);
  const result = JSON.parse(stdout);
  expect(result.subtype).toBe("error_max_budget_usd");
  expect(result.total_cost_usd).toBeGreaterThan(1);
  expect(result.usage.output_tokens).toBeGreaterThan(1_000_000);
  expect([world.api.requests.length, requestsOf("a").length, world.exists("made")]).toEqual([2, 1, false]);
});

testWith("ps")(
  "a stop ends the running subagents and their commands, starts no waiting one, and can be resumed",
  async () => {
    const world = await createWorld();
    const hang = () => [{ text: "thinking", hang: true }];
    const calls = ["a", "b", "c", "d", "e"].map((name) => agent(`job:${name}`));
    const requestsOf = script(world, calls, {
      a: [bash("echo $$ > pid; exec sleep 300")],
      b: hang(),
      c: hang(),
      d: hang(),
    });
    const running = world.start(["-p", "go", AGENT, "--no-sandbox"], { input: "" });
    await until(() => world.api.requests.length === 5 && world.exists("pid") && world.read("pid"));
    running.child.kill("SIGINT");
    expect((await running.done).code).toBe(130);
    expect(isAlive(world.read("pid").trim())).toBe(false);
    expect(requestsOf("e")).toEqual([]);

    await world.print(AGENT, "--continue");
    expect(world.api.rejections).toEqual([]);
    expect(world.api.results().map(({ isError }) => isError)).toEqual(calls.map(() => true));
  },
);

test("work with a model at another endpoint stays there, whatever model is asked for", async () => {
  const world = await createWorld();
  const settings = { models: { local: { model: "qwen", baseUrl: world.api.url, contextWindow: 100_000 } } };
  world.write({ [join(world.home, ".minicoder/settings.json")]: settings });
  const requestsOf = script(world, [agent("job:a", { model: "haiku" })], {});
  await world.print(AGENT, "--model=local");
  expect(requestsOf("a").map(({ model }) => model)).toEqual(["qwen"]);
});

test("an agent's tool patterns and stricter mode bind its own calls only", async () => {
  const world = await createWorld({ files: { "docs/a": "inside", b: "outside" } });
  const inline = {
    narrow: { description: "Narrow", tools: "Bash(touch:*), Read(docs/**)" },
    careful: { description: "Careful", permissionMode: "default" },
  };
  const calls = Object.keys(inline).map((type) => agent(`job:${type}`, { subagent_type: type }));
  const reads = ["docs/a", "b"].map((file_path) => call("Read", { file_path }));
  const requestsOf = script(world, [...calls, ["Bash", { command: "mkdir parents" }]], {
    narrow: [bash("touch within"), bash("touch chained && mkdir beyond"), ...reads],
    careful: [bash("touch unasked"), call("Read", { file_path: "b" })],
  });
  await world.print(`--agents=${JSON.stringify(inline)}`, "--permission-mode=bypassPermissions");
  const made = ["within", "chained", "beyond", "unasked", "parents"].filter((name) => existsSync(world.path(name)));
  expect(made).toEqual(["within", "parents"]);
  const [narrow, careful] = Object.keys(inline).map((type) => JSON.stringify(requestsOf(type).at(-1).messages));
  expect(narrow).toMatch(/Bash only as Bash\(touch:\*\).*inside.*Read only as/);
  expect(careful).toMatch(/sets manual mode.*nobody to ask.*outside/);
});
