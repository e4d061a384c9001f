import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { bash, call } from "../support/fake-api.js";
import { COMMAND, createWorld } from "../support/world.js";
import { python } from "./clients.js";

/** Runs Python in the project, with the command on PATH as `minicoder` and as `claude`. */
async function pythonWorld(replies) {
  const world = await createWorld({ replies });
  const bin = join(world.root, "bin");
  mkdirSync(bin);
  for (const name of ["minicoder", "claude"]) symlinkSync(COMMAND, join(bin, name));
  const env = { ...world.env, PATH: `${bin}:${world.env.PATH}`, PYTHONDONTWRITEBYTECODE: "1", MCP_TIMEOUT: "50000" };
  const run = async (...args) => (await promisify(execFile)(python, args, { cwd: world.cwd, env })).stdout;
  return { ...world, python: run };
}

const scenario = async (world, ...args) =>
  JSON.parse(await world.python(join(import.meta.dirname, "python_client.py"), ...args));

describe.each(["claude_agent_sdk", "claude_code_sdk"])("%s", (sdk) => {
  test("runs a task, and resumes it", async () => {
    const write = {
      thinking: "hm",
      chunk: 50_000,
      ...call("Write", { file_path: "a.txt", content: "x".repeat(600_000) }),
    };
    const world = await pythonWorld([write, "written", "again"]);
    const first = await scenario(world, sdk, "one_shot");
    expect(first.kinds.join(" ")).toBe("SystemMessage AssistantMessage UserMessage AssistantMessage ResultMessage");
    expect(first.results).toMatchObject([{ is_error: false, result: "written", num_turns: 2 }]);
    expect(world.read("a.txt")).toHaveLength(600_000);
    expect(world.api.requests[0].system).toMatchObject([{ text: "Be terse." }]);

    const { session_id } = first.results[0];
    expect((await scenario(world, sdk, "one_shot", session_id)).results).toMatchObject([{ session_id }]);
    expect(world.api.requests[2].messages).toHaveLength(5);
  });

  test("asks the permission callback and calls hooks", async () => {
    const world = await pythonWorld([bash("touch yes"), bash("touch no")]);
    expect(await scenario(world, sdk, "callbacks")).toMatchObject({
      asked: ["touch yes", "touch no"],
      hooked: ["Bash"],
    });
    expect(["yes", "rewritten", "no"].map(world.exists)).toEqual([false, true, false]);
    expect(world.api.results()).toEqual([{ text: "not that one", isError: true }]);
  });

  test("interrupts a turn and goes on", async () => {
    const world = await pythonWorld([{ text: "never ends", hang: true }, "second answer"]);
    const { results } = await scenario(world, sdk, "interrupt");
    expect(results).toMatchObject([{ subtype: "error_during_execution" }, { result: "second answer" }]);
  });
});

test("claude_agent_sdk serves a tool from its own process", async () => {
  const world = await pythonWorld([call("mcp__maths__double", { n: 21 })]);
  await scenario(world, "claude_agent_sdk", "in_process_tool");
  expect(world.api.results()).toEqual([{ text: "twice is 42", isError: false }]);
});

test.each([
  ["sdk", ""],
  ["subprocess", "sys.modules['claude_agent_sdk'] = None"],
])("the ADK example hands a task over by %s", async (via, preamble) => {
  const world = await pythonWorld([
    call("invoke_minicoder", { task: "make a file" }),
    bash("echo hello > made.txt"),
    "I made it",
    "all done",
  ]);
  const program = `import asyncio, sys
${preamble}
sys.path.insert(0, ${JSON.stringify(resolve(import.meta.dirname, "../../examples/adk"))})
from agent import root_agent
from google.adk.runners import InMemoryRunner
asyncio.run(InMemoryRunner(agent=root_agent).run_debug("please make a file"))`;
  expect(await world.python("-c", program)).toContain("all done");
  expect(world.read("made.txt")).toBe("hello\n");
  expect(JSON.parse(world.api.results()[0].text)).toMatchObject({ status: "success", summary: "I made it", via });
});
