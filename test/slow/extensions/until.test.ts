import { expect, test } from "vitest";
import { invoke } from "../../../src/index.js";
import { bash, call } from "../../support/fake-api.js";
import { textIn } from "../../support/requests.js";
import { createWorld, testConfined } from "../../support/world.js";

test("a failed check goes back to the model until it passes, but not to a subagent", async () => {
  const replies = [call("Agent", { prompt: "look" }), "Looked.", "Done.", bash("touch fixed"), "Now it is."];
  const world = await createWorld({ replies });
  const { code, stdout, stderr } = await world.print("--until", "ls fixed | cat", "--tools=default,Agent");
  expect([code, stdout]).toEqual([0, "Now it is.\n"]);
  expect(textIn(world.api.requests[0])).toContain("The work is done when `ls fixed | cat` succeeds");
  expect(textIn(world.api.requests[3])).toMatch(/check `ls fixed \| cat` failed: .*stage 1.*\nls: /);
  expect(stderr).toContain("until: ls fixed | cat, passed on run 2");
});

testConfined("a check that never passes runs six times, in the sandbox, and the run exits with 1", async () => {
  const world = await createWorld({ replies: [{ text: "Done.", sticky: true }] });
  const { code, stdout, stderr } = await world.print("--until", "touch ../outside/a", "--output-format=json");
  expect([code, JSON.parse(stdout).is_error, world.api.requests.length]).toEqual([1, true, 6]);
  expect(stderr).toContain("error: The check `touch ../outside/a` still fails after 6 runs");
  expect(world.exists("../outside/a")).toBe(false);
});

testConfined("a check that exits with 0 passes, and the receipt says what the sandbox blocked on the way", async () => {
  const world = await createWorld();
  const { code, stderr } = await world.print("--until", "touch .mcp.json");
  expect([code, world.api.requests.length]).toEqual([0, 1]);
  expect(stderr).toContain("passed, though the sandbox blocked a change to .mcp.json");
});

test("an answer for --json-schema is not taken before the check passes", async () => {
  const answer = (ok) => call("StructuredOutput", { ok });
  const world = await createWorld({ replies: [answer(false), bash("touch fixed"), answer(true)] });
  const schema = JSON.stringify({ type: "object", properties: { ok: { type: "boolean" } } });
  const { code, stdout } = await world.print("--until", "test -e fixed", "--json-schema", schema);
  expect([code, JSON.parse(stdout)]).toEqual([0, { ok: true }]);
});

test("/until sets, shows and removes the check, and the model hears of each change once", async () => {
  const world = await createWorld();
  const lines = ["/until", '/until "exit 0"', "one", "two", "/until off", "three"];
  const { stdout } = await world.repl(lines, ["--no-checkpoints"]);
  expect(stdout).toContain("No check is set.");
  expect(stdout.match(/until: exit 0, passed/g)).toHaveLength(2);
  const told = textIn(world.api.requests.at(-1)).match(/The work is done when|no longer run/g);
  expect(told).toEqual(["The work is done when", "no longer run"]);
});

test("the library's result says whether the check passed", async () => {
  const { cwd, env } = await createWorld();
  expect(await invoke("go", { cwd, env, until: "true" })).toMatchObject({ status: "success" });
  expect(await invoke("go", { cwd, env, until: "echo 2 failed; exit 3" })).toMatchObject({
    status: "error",
    error: expect.stringMatching(/still fails after 6 runs \(exit code 3\)\.\n2 failed$/),
  });
  expect((await invoke("go", { cwd, env, until: " " })).error).toMatch(/Invalid options: until/);
});
