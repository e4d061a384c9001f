import { expect, test } from "vitest";
import { runAsHost, runCalls, toolNames } from "../../support/extensions.js";
import { bash, call } from "../../support/fake-api.js";
import { createWorld } from "../../support/world.js";

const CORE = ["Read", "Write", "Edit", "Bash", "TaskStop"];
const TASKS = "--tools=TaskCreate,TaskGet,TaskList,TaskUpdate";
const PLAN = "--tools=default,EnterPlanMode,ExitPlanMode";
const allow = () => ({ behavior: "allow" });

test("a tool is off until a flag or a setting names it", async () => {
  const world = await createWorld();
  const offered = async (...flags) => {
    const { stderr } = await world.print("--no-checkpoints", ...flags);
    expect(stderr).not.toContain("No tool is named");
    return toolNames(world.api.requests.at(-1)).filter((name) => !CORE.includes(name));
  };
  expect(await offered()).toEqual([]);
  expect(await offered("--tools=default,grep,Task", "--allowedTools=WebFetch(domain:a.example)")).toEqual([
    "Grep",
    "WebFetch",
    "Agent",
  ]);
  expect((await offered('--settings={"tools":["all"]}', "--disallowedTools=WebSearch")).join(" ")).toBe(
    "Glob Grep TaskCreate TaskGet TaskList TaskUpdate TaskOutput AskUserQuestion EnterPlanMode ExitPlanMode WebFetch Agent",
  );
});

test("the to-do list is shown, and survives compaction and resume but not /new", async () => {
  const world = await createWorld();
  const calls = [
    ...["Parse", "Print", "Spare"].map((subject) => [
      "TaskCreate",
      { subject, description: `${subject} it`, activeForm: "x" },
    ]),
    ["TaskUpdate", { taskId: "1", status: "in_progress", addBlocks: ["2"] }],
    ["TaskUpdate", { taskId: 3, status: "deleted" }],
    ["TaskGet", { taskId: "2" }],
    ["TaskGet", { taskId: "3" }],
    ["TaskUpdate", { taskId: "1", status: "completed", addBlockedBy: ["1"] }],
  ];
  const list = "[>] 1. Parse\n[ ] 2. Print (blocked by 1)";
  const { texts, stderr } = await runCalls(world, calls, [TASKS]);
  expect(texts.slice(-3)).toEqual([
    "[ ] 2. Print (blocked by 1)\nPrint it",
    `There is no task 3. The list:\n${list}`,
    "A task cannot block itself.",
  ]);
  expect(stderr).toContain("[>] 1. Parse");

  const more = [
    ["TaskUpdate", { taskId: "1", status: "completed" }],
    ["TaskCreate", { subject: "Ship" }],
    ["TaskList"],
  ];
  world.api.replies.push("A summary that forgets the list.", { calls: more });
  const { stdout } = await world.repl(
    ["/compact", "go on", "/new", "/tasks"],
    [TASKS, "--continue", "--no-checkpoints"],
  );
  expect(JSON.stringify(world.api.requests.at(-1).messages[0])).toContain(
    JSON.stringify(`The to-do list:\n${list}`).slice(1, -1),
  );
  expect(world.api.results().at(-1).text).toBe("[x] 1. Parse\n[ ] 2. Print\n[ ] 4. Ship");
  expect(stdout).toContain("No tasks.");
});

test("TaskOutput waits for a line or for the end, and gives each piece of output once", async () => {
  const job = "printf 'lis\\033[1mtening\\n'; until [ -e go ]; do sleep 0.05; done; seq 400000; exit 4";
  const output = (input) => ["TaskOutput", { task_id: "job1", ...input }];
  const calls = [
    ["Bash", { command: job, run_in_background: true }],
    output({ until: "listening" }),
    output({ until: "never", timeout: 1 }),
    ["Bash", { command: "touch go" }],
    output({ timeout: 600_000 }),
    output({ block: false }),
    output({ timeout: 600_001 }),
    output({ task_id: "job9" }),
  ];
  const { texts } = await runCalls(await createWorld(), calls, ["--tools=default,TaskOutput"]);
  expect(texts[1]).toBe('(still running, printed "listening")\nlistening');
  expect(texts[2]).toBe('(still running after a wait of 0.001 s, has not printed "never")\nNo new output.');
  expect(texts[4]).toMatch(/^\(exit code 4\)\n.*\n400000\n\[.*whole output is in \S+\]$/s);
  expect(texts[4].length).toBeLessThan(10_500);
  expect(texts.slice(5)).toEqual([
    "(exit code 4)\nNo new output.",
    expect.stringMatching(/^Invalid input/),
    expect.stringContaining('no background job "job9"'),
  ]);
});

test("AskUserQuestion is offered to a host that can answer, and the model cannot answer for the user", async () => {
  const questions = [
    { question: "Which?", header: "DB", options: [{ label: "pg" }, { label: "sqlite" }], multiSelect: true },
    { question: "Why?" },
  ];
  const ask = call("AskUserQuestion", { questions, answers: { "Why?": "made up" } });
  const world = await createWorld({ replies: [ask] });
  await runAsHost(world, [], ({ input }) => ({
    behavior: "allow",
    updatedInput: { ...input, answers: { ...input.answers, "Which?": ["pg", "sqlite"] } },
  }));
  const unanswered = "No answer. Use your own judgement.";
  expect(world.api.results()[0].text).toBe(`Which?\nThe user answered: pg, sqlite\n\nWhy?\n${unanswered}`);
  const { texts } = await runCalls(world, ask.calls, ["--tools=AskUserQuestion"]);
  expect(texts).toEqual([`Which?\n${unanswered}\n\nWhy?\n${unanswered}`]);
});

test("plan mode holds until the user approves a plan, and then the earlier mode is back", async () => {
  const write = (name) => ["Write", { file_path: name, content: "x" }];
  const exit = (plan) => ["ExitPlanMode", { plan }];
  const calls = [exit("early"), ["EnterPlanMode"], write("a"), exit("bad"), write("b"), exit("good plan"), write("c")];
  const world = await createWorld({ replies: [{ calls }] });
  const asked = await runAsHost(world, [PLAN, "--permission-mode=acceptEdits"], ({ input }) =>
    input.plan === "bad" ? { behavior: "deny", message: "Think again." } : allow(),
  );
  const texts = world.api.results().map(({ text }) => text);
  expect(asked.map(({ tool_name }) => tool_name)).toEqual(["EnterPlanMode", "ExitPlanMode", "ExitPlanMode"]);
  expect(texts[0]).toContain("Plan mode is not on");
  expect(texts[3]).toBe("Think again.");
  expect(texts[5]).toContain("the mode is now acceptEdits");
  expect(["a", "b", "c"].filter(world.exists)).toEqual(["c"]);

  world.api.replies.push("A summary.");
  await world.repl(["/compact", "go on"], [PLAN, "--continue", "--no-checkpoints"]);
  expect(JSON.stringify(world.api.requests.at(-1).messages[0])).toContain("last approved:\\ngood plan");
});

test("with nobody to approve, no rule or mode lets the model leave plan mode", async () => {
  const world = await createWorld();
  const calls = [["EnterPlanMode"], ["ExitPlanMode", { plan: "p" }], ...bash("touch made").calls];
  for (const flags of [[], ["--dangerously-skip-permissions"]]) {
    const { texts } = await runCalls(world, calls, ["--allowedTools=EnterPlanMode,ExitPlanMode", ...flags]);
    expect(texts.slice(0, 2)).toEqual([expect.stringMatching(/^Plan mode is on/), expect.stringMatching(/^Denied/)]);
    expect(world.exists("made")).toBe(false);
  }
});
