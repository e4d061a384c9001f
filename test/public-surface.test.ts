// Other programs depend on every name here. Adding one is a decision; renaming or removing one breaks them.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import { defineProgram } from "../src/cli/flags.js";
import * as library from "../src/index.js";
import { bash, call } from "./support/fake-api.js";
import { createWorld } from "./support/world.js";

const words = (text) => text.trim().split(/\s+/).sort();
const keys = (object) => Object.keys(object).sort();
const source = (name) => readFileSync(resolve(import.meta.dirname, "..", name), "utf8");

test("the exports", () => {
  expect(keys(JSON.parse(source("package.json")).exports)).toEqual([".", "./package.json"]);
  expect(keys(library)).toEqual(words("createAgent defineTool invoke testConnection"));
  const types = source("src/index.ts")
    .match(/^export type \{.*?\}/gms)
    .join();
  expect(types.match(/\b[A-Z]\w+/g).sort()).toEqual(
    words(`Access Agent AgentEvent AgentOptions Approval ApprovalRequest ChangedFile Command ConnectionOptions
      ConnectionResult Context Denial Extension InvokeOptions InvokeResult PermissionMode Tool ToolContext ToolResult
      TurnResult UntilVerdict`),
  );
});

test("the flags, and which of them take a value", () => {
  const flags = defineProgram().options.flatMap(({ short, long, required, optional }) =>
    [short, long].filter(Boolean).map((name) => name + (required ? "=" : optional ? "[=]" : "")),
  );
  expect(flags.sort()).toEqual(
    words(`-c -n= -p[=] -r[=] -v --add-dir= --agents= --allow-dangerously-skip-permissions --allowed-tools=
      --allowedTools= --append-system-prompt-file= --append-system-prompt= --autocompact= --await-initialize
      --base-url= --betas= --context-window= --continue --dangerously-skip-permissions --debug-file= --debug-to-stderr
      --debug[=]
      --disallowed-tools= --disallowedTools= --effort= --exclude-dynamic-system-prompt-sections --extension=
      --fallback-model= --fork-session --forward-subagent-text --idle-timeout= --include-hook-events
      --include-partial-messages --initialize-fields= --input-format= --json --json-schema= --max-budget-usd=
      --max-thinking-tokens= --max-turns= --mcp-config= --model= --name= --network= --no-checkpoints --no-chrome --no-network
      --no-sandbox --no-session-persistence --out= --output-format= --permission-mode= --permission-prompt-tool=
      --permission-prompts= --plugin-dir= --print[=] --prompt-suggestions[=] --replay-user-messages --resume[=]
      --session-id= --setting-sources= --settings= --strict-mcp-config --system-prompt-file= --system-prompt-snapshot=
      --system-prompt= --task-budget= --thinking-display= --thinking= --timeout= --tools= --trust --verbose --version
      --api= --provider= --until= --worktree[=] -w[=]`),
  );
});

test("the fields of JSON output", async () => {
  const world = await createWorld({
    files: { "a.txt": "a\n" },
    replies: [{ status: 529 }, call("Read", { file_path: "a.txt" }), bash("denied in manual mode")],
  });
  const { stdout } = await world.print("--output-format", "stream-json", "--include-partial-messages");
  const messages = stdout.trim().split("\n").map(JSON.parse).reverse();
  const first = Object.fromEntries(messages.map((message) => [message.subtype ?? message.type, message]));
  const fields = (text) => words(`type session_id uuid ${text}`);
  expect(Object.fromEntries(Object.entries(first).map(([kind, message]) => [kind, keys(message)]))).toEqual({
    init: fields(`subtype agents apiKeySource claude_code_version cwd mcp_servers model output_style permissionMode
      plugins skills slash_commands tools`),
    api_retry: fields("subtype attempt error error_status max_retries retry_delay_ms"),
    stream_event: fields("event parent_tool_use_id"),
    assistant: fields("message parent_tool_use_id"),
    user: fields("message parent_tool_use_id tool_use_result"),
    success: fields(`subtype duration_api_ms duration_ms is_error modelUsage num_turns permission_denials result
      stop_reason terminal_reason total_cost_usd usage changed_files`),
  });
  const { usage, modelUsage, permission_denials } = first.success;
  expect([first.assistant.message, usage, modelUsage[first.init.model], permission_denials[0]].map(keys)).toEqual(
    [
      "id type role model content stop_reason stop_sequence usage",
      "input_tokens output_tokens cache_creation_input_tokens cache_read_input_tokens",
      `inputTokens outputTokens cacheReadInputTokens cacheCreationInputTokens webSearchRequests costUSD contextWindow
        maxOutputTokens`,
      "tool_name tool_use_id tool_input",
    ].map(words),
  );
});

test("the fields of the library's results and events", async () => {
  const world = await createWorld({ replies: [call("Read", { file_path: "../outside/a" }), { status: 403 }] });
  const options = { cwd: world.cwd, env: world.env };
  const events = {};
  const result = await library.invoke("go", { ...options, onEvent: (event) => (events[event.type] = keys(event)) });
  const agent = await library.createAgent(options);
  const turn = await agent.send("go");
  await agent.close();
  const connection = await library.testConnection(options);
  expect([result, result.denials[0], agent, turn, turn.usage, connection].map(keys)).toEqual(
    [
      "status summary text sessionId costUsd turnCount denials changedFiles until error",
      "tool callId input reason",
      "sessionId send close",
      "stop text steps usage costUsd durationMs apiDurationMs denials receipt changedFiles",
      "input output cacheRead cacheWrite",
      "ok model latencyMs",
    ].map(words),
  );
  expect(events).toMatchObject({
    request_started: words("type purpose"),
    stream: words("type event"),
    tool_input: words("type name characters"),
    reply: words("type model reply"),
    tool_started: words("type call label"),
    tool_finished: words("type call label result status"),
  });
  // A machine without bubblewrap gets a notice too.
  expect(keys(events).filter((type) => type !== "notice")).toHaveLength(6);
});
