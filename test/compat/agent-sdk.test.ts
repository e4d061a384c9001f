import { expect, test } from "vitest";
import { bash, call } from "../support/fake-api.js";
import { COMMAND, createWorld } from "../support/world.js";
import { load } from "./clients.js";

const { query, tool, createSdkMcpServer } = await load("@anthropic-ai/claude-agent-sdk");
const { z } = await load("zod");

const start = (world, options, prompt = "go") =>
  query({
    prompt,
    options: {
      pathToClaudeCodeExecutable: COMMAND,
      cwd: world.cwd,
      env: { ...world.env, MCP_TIMEOUT: "50000" },
      ...options,
    },
  });

async function collect(stream) {
  const messages = [];
  let thrown = "";
  try {
    for await (const message of stream) messages.push(message);
  } catch (error) {
    thrown = error.message;
  }
  return { messages, result: messages.at(-1), thrown };
}

test("a task runs, resumes and forks", async () => {
  const world = await createWorld({ files: { "a.txt": "pear\n" }, replies: [call("Read", { file_path: "a.txt" })] });
  const { messages, result } = await collect(start(world, { systemPrompt: "Be terse." }));
  expect(messages.map(({ type }) => type)).toEqual(["system", "assistant", "user", "assistant", "result"]);
  expect(world.api.requests[0].system).toMatchObject([{ text: "Be terse." }]);

  const resumed = await collect(start(world, { resume: result.session_id }));
  const forked = await collect(start(world, { resume: result.session_id, forkSession: true }));
  expect(resumed.result.session_id).toBe(result.session_id);
  expect(forked.result.session_id).not.toBe(result.session_id);
  expect(forked.result.total_cost_usd).toBeGreaterThan(resumed.result.total_cost_usd);
  expect(JSON.stringify(world.api.requests.at(-1))).toContain("pear");
});

test("the permission callback denies, rewrites and adds rules", async () => {
  const world = await createWorld({ replies: ["touch a", "touch b", "mkdir c"].map((command) => bash(command)) });
  const rules = [{ toolName: "Bash", ruleContent: "mkdir *" }];
  const updatedPermissions = [{ type: "addRules", behavior: "allow", destination: "session", rules }];
  const answers = [
    { behavior: "deny", message: "no" },
    { behavior: "allow", updatedInput: { command: "touch other" }, updatedPermissions },
  ];
  const { result } = await collect(start(world, { canUseTool: async () => answers.shift() }));
  expect(["a", "b", "other", "c"].map(world.exists)).toEqual([false, false, true, true]);
  expect(result.permission_denials).toMatchObject([{ tool_input: { command: "touch a" } }]);
});

test("hooks, an in-process tool, a subagent and settings all arrive", async () => {
  const world = await createWorld({
    replies: [
      call("mcp__maths__double", { n: 4 }),
      call("Agent", { subagent_type: "scout", description: "look", prompt: "look around" }),
      "nothing here",
      bash("touch hooked"),
    ],
  });
  const double = tool("double", "Doubles", { n: z.number() }, async ({ n }) => ({
    content: [{ type: "text", text: `twice is ${n * 2}` }],
  }));
  const allow = async () => ({ hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision: "allow" } });
  const { messages, thrown } = await collect(
    start(world, {
      mcpServers: { maths: createSdkMcpServer({ name: "maths", tools: [double] }) },
      agents: { scout: { description: "Looks around", prompt: "You are a scout." } },
      hooks: { PreToolUse: [{ matcher: "Bash", hooks: [allow] }] },
      settings: { permissions: { allow: ["mcp__maths"] } },
      settingsDelivery: "initialize",
    }),
  );
  expect(thrown).toBe("");
  expect(messages[0]).toMatchObject({ mcp_servers: [{ name: "maths", status: "connected" }] });
  expect(world.api.results(world.api.requests[1])[0].text).toBe("twice is 8");
  expect(JSON.stringify(world.api.requests[2].system)).toContain("You are a scout.");
  expect(messages.filter((message) => message.parent_tool_use_id)).toHaveLength(1);
  expect(world.exists("hooked")).toBe(true);
});

test("a hook that fails blocks the call when it is set to", async () => {
  const world = await createWorld({ replies: [bash("touch never")] });
  const broken = () => Promise.reject(new Error("guard is down"));
  const hooks = { PreToolUse: [{ hooks: [broken], onFailure: "block" }] };
  const { thrown } = await collect(start(world, { hooks, allowedTools: ["Bash"] }));
  expect([thrown, world.exists("never")]).toEqual(["", false]);
  expect(world.api.results()[0].text).toContain("guard is down");
});

test("a project's hooks need --trust, and plugins and skills are listed", async () => {
  const hooks = { UserPromptSubmit: [{ hooks: [{ type: "command", command: "touch hooked" }] }] };
  const world = await createWorld({
    files: {
      ".claude/settings.json": { hooks },
      "../outside/.claude-plugin/plugin.json": { name: "kit" },
      "../outside/skills/tidy/SKILL.md": "---\ndescription: Tidies\n---\nTidy up.",
    },
  });
  const { messages } = await collect(start(world, { plugins: [{ type: "local", path: world.outside }] }));
  expect(messages[0]).toMatchObject({ plugins: [{ name: "kit", path: world.outside }], skills: ["kit:tidy"] });
  expect(world.exists("hooked")).toBe(false);
  await collect(start(world, { extraArgs: { trust: null } }));
  expect(world.exists("hooked")).toBe(true);
});

test("the host answers the model's question", async () => {
  const questions = [{ question: "Which?", header: "Pick", options: [{ label: "Red" }, { label: "Blue" }] }];
  const world = await createWorld({ replies: [call("AskUserQuestion", { questions })] });
  const answers = { "Which?": "Blue" };
  const canUseTool = async (_, input) => ({ behavior: "allow", updatedInput: { ...input, answers } });
  await collect(start(world, { canUseTool }));
  expect(world.api.results()[0].text).toContain("answered: Blue");
});

test("the host interrupts, then changes the model and the mode", async () => {
  const write = call("Write", { file_path: "b.txt", content: "b" });
  const world = await createWorld({ replies: [{ text: "never ends", hang: true }, write] });
  let release = () => {};
  const released = new Promise((resolve) => (release = resolve));
  async function* prompts() {
    yield { type: "user", message: { role: "user", content: "one" } };
    await released;
    yield { type: "user", message: { role: "user", content: "two" } };
  }
  const stream = start(world, { includePartialMessages: true }, prompts());
  const results = [];
  for await (const message of stream) {
    if (results.length === 0 && message.event?.type === "message_start") await stream.interrupt();
    if (message.type !== "result" || results.push(message.subtype) > 1) continue;
    await stream.setModel("haiku");
    await expect(stream.setPermissionMode("bypassPermissions")).rejects.toThrow("skip-permissions");
    await stream.setPermissionMode("acceptEdits");
    release();
  }
  expect(results).toEqual(["error_during_execution", "success"]);
  expect(world.api.requests.at(-1).model).toContain("haiku");
  expect(world.exists("b.txt")).toBe(true);
});

test("structured output comes back as an object", async () => {
  const world = await createWorld({ replies: [call("StructuredOutput", { bugs: 2 })] });
  const schema = z.toJSONSchema(z.object({ bugs: z.int() }));
  const { result } = await collect(start(world, { outputFormat: { type: "json_schema", schema } }));
  expect(result.structured_output).toEqual({ bugs: 2 });
});

test("failures make the SDK throw, with the reason", async () => {
  const world = await createWorld({ replies: [bash("true"), { status: 401 }] });
  expect((await collect(start(world, { maxTurns: 1 }))).thrown).toContain("--max-turns");
  expect((await collect(start(world, {}))).thrown).toContain("401");
  expect((await collect(start(world, { toolAliases: { Bash: "Read" } }))).thrown).toContain("toolAliases");
  expect((await collect(start(world, { resume: "no-such-session" }))).thrown).toContain("No session matches");
});
