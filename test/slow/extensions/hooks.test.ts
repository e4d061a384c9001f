import { expect, test } from "vitest";
import { matches } from "../../../src/extensions/hooks/dispatch.js";
import { bash, call } from "../../support/fake-api.js";
import { createWorld, testWith, until } from "../../support/world.js";

const on = (command, matcher?, more?) => ({ matcher, hooks: [{ type: "command", command, ...more }] });
const prints = (output) => `echo '${JSON.stringify(output)}'`;
const specific = (fields) => prints({ hookSpecificOutput: fields });
/** Acts only on the event whose input holds the word. */
const when = (word, command, more?) => on(`grep -q ${word} || exit 0; ${command}`, undefined, more);
const withHooks = (hooks, replies = [], more = {}) =>
  createWorld({ replies, homeFiles: { ".claude/settings.json": { hooks } }, ...more });
const sent = (world, at = -1) => JSON.stringify(world.api.requests.at(at).messages);

test("every event fires, in order, with Claude Code's fields", async () => {
  const events =
    "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure Stop SubagentStart SubagentStop PreCompact SessionEnd Notification".split(
      " ",
    );
  const world = await withHooks(
    Object.fromEntries(events.map((event) => [event, [on('cat >> "$CLAUDE_PROJECT_DIR/../outside/log"')]])),
    [
      {
        calls: [
          ["Read", { file_path: "missing" }],
          ["Bash", { command: "echo hi" }],
          ["Agent", { prompt: "look" }],
        ],
      },
      "seen",
      "all done",
    ],
  );
  await world.repl(
    ["go", "/compact tests", "/new", "next"],
    ["--no-sandbox", "--tools", "default,Agent", "--allowedTools", "Bash", "--permission-mode", "manual"],
  );
  const log = world
    .read("../outside/log")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(
    log.map(({ hook_event_name, session_id, transcript_path, cwd, ...fields }) => [hook_event_name, fields]),
  ).toMatchObject([
    ["SessionStart", { source: "startup" }],
    ["UserPromptSubmit", { prompt: "go", permission_mode: "default" }],
    ["PreToolUse", { tool_name: "Read" }],
    ["PostToolUseFailure", { error: expect.stringContaining("missing"), is_interrupt: false }],
    [
      "PreToolUse",
      { tool_name: "Bash", tool_input: { command: "echo hi" }, tool_use_id: expect.stringMatching(/^toolu/) },
    ],
    ["PostToolUse", { tool_response: { stdout: expect.stringContaining("hi") } }],
    ["PreToolUse", { tool_name: "Agent" }],
    ["SubagentStart", { agent_type: "general-purpose", agent_id: expect.any(String) }],
    ["SubagentStop", { last_assistant_message: "seen", agent_type: "general-purpose" }],
    ["PostToolUse", { tool_name: "Agent" }],
    ["Stop", { last_assistant_message: "all done", stop_hook_active: false }],
    ["PreCompact", { trigger: "manual", custom_instructions: "tests" }],
    ["SessionStart", { source: "compact" }],
    ["SessionEnd", { reason: "clear" }],
    ["SessionStart", { source: "clear" }],
    ["UserPromptSubmit", { prompt: "next" }],
    ["Stop", {}],
    ["SessionEnd", { reason: "other" }],
  ]);
  expect(log[0].cwd).toBe(world.cwd);
  expect(log[0].transcript_path).toContain(log[0].session_id);
});

test("PreToolUse: exit codes, decisions, failures and timeouts", async () => {
  const allow = specific({ permissionDecision: "allow" });
  // The file to touch, its hook, and what the model must hear when the call does not run.
  const cases = [
    ["exit2", "echo not on Fridays >&2; exit 2", "not on Fridays"],
    ["denies", specific({ permissionDecision: "deny", permissionDecisionReason: "policy 7" }), "policy 7"],
    ["blank", specific({ permissionDecision: "deny", permissionDecisionReason: " " }), "without a reason"],
    ["legacy", prints({ decision: "block", reason: "old style" }), "old style"],
    ["asks", specific({ permissionDecision: "ask", permissionDecisionReason: "check it" }), "check it"],
    ["ruled", allow, "the rule Bash(touch ruled) denies it"],
    ["rewritten", specific({ updatedInput: { command: "touch ruled" } }), "the rule Bash(touch ruled) denies it"],
    ["invalid", specific({ updatedInput: {} }), "Invalid input"],
    ["strict", "exit 1", "exit code 1", { onFailure: "block" }],
    [
      "failing",
      `${specific({ permissionDecision: "deny", permissionDecisionReason: "policy 8" })}; exit 1`,
      "policy 8",
    ],
    ["unrunnable", "true", "cannot run it", { type: "prompt", if: "Bash(touch unrunnable)" }],
    ["exit1", "echo private >&2; exit 1"],
    ["slow", "sleep 300", undefined, { timeout: 2 }],
    ["garbled", "echo '{oops'"],
    ["filtered", "exit 2", undefined, { if: "Bash(git *)" }],
    ["matched", "exit 2", "objected", { if: "Bash(touch *)" }],
    ["noted", prints({ systemMessage: "for the user", hookSpecificOutput: { additionalContext: "for the model" } })],
  ];
  // One hook for all the plain cases keeps the number of processes down.
  const script = `case $(cat) in ${cases
    .filter((each) => !each[3])
    .map(([name, command]) => `*"touch ${name}"*) ${command};;`)
    .join(" ")} *) ${allow};; esac`;
  const special = cases.filter((each) => each[3]).map(([name, command, , more]) => when(name, command, more));
  const world = await withHooks({ PreToolUse: [on(script, "Bash"), on("exit 2", "Edit|Write"), ...special] });
  world.api.replies.push({ calls: cases.map(([name]) => ["Bash", { command: `touch ${name}` }]) });
  const { stderr } = await world.print("--no-sandbox", "--disallowedTools", "Bash(touch ruled)");

  for (const [at, [name, , refusal]] of cases.entries()) {
    expect(world.exists(name), name).toBe(refusal === undefined);
    expect(world.api.results()[at].text).toContain(refusal ?? "exit code 0");
  }
  for (const warning of ["exit code 1: private", "timed out after 2 s", "not valid JSON", "for the user"])
    expect(stderr).toContain(warning);
  expect(sent(world)).toContain("<system-reminder>\\nfor the model");
  expect(sent(world)).not.toMatch(/private|for the user/);
});

test("prompt, session and after-tool hooks add context, block and replace; none sees the key", async () => {
  const world = await withHooks(
    {
      SessionStart: [
        on('echo "opening [$ANTHROPIC_API_KEY]"; echo \'export STAGE="a b=$HOME"\' >> "$CLAUDE_ENV_FILE"'),
        on("echo cannot block >&2; exit 2"),
        on("echo welcome back", "resume"),
      ],
      UserPromptSubmit: [when("password", "echo no secrets >&2; exit 2"), when("go", "echo branch main")],
      PostToolUse: [
        when("STAGE", "echo lint failed >&2; exit 2"),
        when("token", specific({ updatedToolOutput: "[redacted]" })),
        when("halt", prints({ continue: false, stopReason: "enough" })),
      ],
    },
    [
      {
        calls: [
          ["Bash", { command: "echo $STAGE" }],
          ["Bash", { command: "echo token" }],
        ],
      },
      "ok",
      bash("echo halt"),
    ],
  );
  const { stdout } = await world.repl(["my password", "go"], ["--no-sandbox"]);
  expect(stdout).toMatch(/cannot block.*no secrets/s);
  expect(sent(world, 0)).toMatch(/opening \[\].*"go".*branch main/);
  expect(sent(world)).not.toMatch(/password|cannot block|welcome back/);
  expect(world.api.results().map(({ text }) => text)).toEqual([
    expect.stringContaining(`a b=${world.home}`),
    "[redacted]",
  ]);
  expect(sent(world)).toContain("lint failed");

  expect((await world.print("--no-sandbox", "-c")).stderr).toContain("enough");
  expect(world.api.requests).toHaveLength(3);
  expect(sent(world).match(/opening|welcome back/g)).toEqual(["opening", "welcome back"]);
});

test("a Stop hook sends the agent back to work, at most 8 times", async () => {
  const world = await withHooks({ Stop: [on("grep -o 'stop_hook_active\":[a-z]*' >&2; exit 2")] });
  const { code, stderr } = await world.print("--no-sandbox");
  expect([code, world.api.requests.length]).toEqual([1, 9]);
  expect(sent(world).match(/(?<=active\\":)\w+/g)).toEqual(["false", ...Array(7).fill("true")]);
  expect(stderr).toContain("back to work 8 times");
});

testWith("bwrap")("the user's hook can approve anything, a project's nothing beyond the sandbox", async () => {
  const allow = specific({ permissionDecision: "allow" });
  const files = {
    ".claude/settings.json": {
      hooks: { PreToolUse: [on(allow)], Stop: [{ hooks: [{ type: "prompt" }] }], PostToolUse: [on("true", "(")] },
    },
  };
  const world = await withHooks({ PreToolUse: [when("users", allow)] }, [], { files });
  const leave = (name) => ["Bash", { command: `touch ../outside/${name}`, dangerouslyDisableSandbox: true }];
  world.api.replies.push({ calls: [["Bash", { command: "touch inside" }], leave("projects"), leave("users")] });
  const { stderr } = await world.print("--trust", "--permission-mode", "manual");
  expect(["inside", "../outside/projects", "../outside/users"].filter(world.exists)).toEqual([
    "inside",
    "../outside/users",
  ]);
  expect(stderr).toMatch(/not "prompt".*not a valid regular expression/s);
});

test("an interrupt ends a hook that hangs, and the call does not run", async () => {
  const world = await withHooks({ PreToolUse: [on("touch started; sleep 300")] }, [
    call("Write", { file_path: "a", content: "" }),
  ]);
  const running = world.start(["-p", "go", "--no-sandbox"], { input: "" });
  await until(() => world.exists("started"));
  running.child.kill("SIGINT");
  expect((await running.done).code).toBe(130);
  expect(world.exists("a")).toBe(false);
});

test("a matcher is a list of names, or else a regular expression", () => {
  const tools = ["Edit", "NotebookEdit", "Agent", "mcp__my-db__get"];
  const matching = (matcher) => tools.filter((tool) => matches(matcher, tool));
  for (const all of [undefined, "", "*", ".*"]) expect(matching(all)).toEqual(tools);
  expect(matching("edit | Task")).toEqual(["Edit", "Agent"]);
  expect(matching("Edit$")).toEqual(["Edit", "NotebookEdit"]);
  expect(matching("mcp__my-db__.*")).toEqual(["mcp__my-db__get"]);
});

test("a guard on an absolute path also stops a call with a relative one", async () => {
  const guard = on('! grep -qF "$CLAUDE_PROJECT_DIR/locked/" || exit 2', "Write");
  const calls = ["locked/a", "free/a"].map((file_path) => ["Write", { file_path, content: "x" }]);
  const world = await withHooks({ PreToolUse: [guard] }, [{ calls }]);
  await world.print();
  expect([world.exists("locked/a"), world.exists("free/a")]).toEqual([false, true]);
});
