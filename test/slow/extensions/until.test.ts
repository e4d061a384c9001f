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
  expect(textIn(world.api.requests[0])).toContain("Do not weaken the check");
  expect(textIn(world.api.requests[3])).toMatch(/check `ls fixed \| cat` failed: .*stage 1.*\nls: /);
  expect(stderr).toContain("until: ls fixed | cat, passed on run 2");
});

testConfined("a check that never passes runs six times, in the sandbox, and the run exits with 1", async () => {
  const tries = [1, 2, 3, 4, 5, 6].flatMap((number) => [bash(`echo ${number} > try`), "Done."]);
  const world = await createWorld({ replies: tries });
  const { code, stdout, stderr } = await world.print("--until", "touch ../outside/a", "--output-format=json");
  expect([code, JSON.parse(stdout).is_error, world.api.requests.length]).toEqual([1, true, 12]);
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
    error: expect.stringMatching(
      /still fails after 2 runs \(exit code 3\), in the same way and with no file changed\.\n2 failed$/,
    ),
  });
  expect((await invoke("go", { cwd, env, until: " " })).error).toMatch(/Invalid options: until/);
});

test("a failure that repeats with no file changed ends the run, whatever its timings and the model's commands", async () => {
  const world = await createWorld({ replies: [bash("touch a"), "Done.", bash("ls; which absent"), "I cannot."] });
  const { code, stderr } = await world.print("--until", "date +%N | tee report; absent");
  expect([code, world.api.requests.length]).toEqual([1, 4]);
  expect(stderr).toContain("after 2 runs (exit code 127), in the same way and with no file changed");
});

test("a check that fails in another way goes back to the model, although no file changed", async () => {
  const world = await createWorld();
  const { code, stderr } = await world.print("--until", "echo x >> runs; cat runs; test $(wc -l < runs) = 3");
  expect([code, stderr]).toEqual([0, expect.stringContaining("passed on run 3")]);
});

test("a tool that ends the turn with an error does not get past the check", async () => {
  const quit = `{ name: "Quit", description: "Quit", input: z.object({}), run: () => ({ text: "no", isError: true, endsTurn: true }) }`;
  const zod = import.meta.resolve("zod");
  const world = await createWorld({
    files: { "quit.mjs": `import * as z from "${zod}"; export default { name: "quit", tools: [${quit}] };` },
    replies: [call("Quit", {})],
  });
  const { code, stderr } = await world.print("--until", "false", "--extension", "quit.mjs");
  expect([code, stderr]).toEqual([1, expect.stringContaining("before the check passed")]);
});

test("/list all shows each run's verdict, until a later turn or an undo outdates it", async () => {
  const world = await createWorld();
  await world.run(["-p", "good", "--until", "true"], { cwd: world.outside });
  await world.run(["-p", "bad", "--until", "false"]);
  const { stdout } = await world.repl(["plain", "/list all", "/resume 2", "more", "/list"]);
  expect(stdout).toMatch(
    /folder +until +session\n.*\n.*project +plain\n.*project +FAILED +bad\n.*outside +passed +good\n/,
  );
  expect(stdout.split("you> /list\n")[1]).not.toMatch(/until|FAILED/);
  const undone = await world.repl(["/until true", "again", "/undo", "y", "/list"]);
  expect(undone.stdout.split("you> /list\n")[1]).not.toContain("passed");
});

const stopHook = { hooks: { Stop: [{ hooks: [{ type: "command", command: "sh check.sh" }] }] } };

test.each([
  ["--until", ["--until", "sh check.sh"]],
  ["a Stop hook", ["--settings", JSON.stringify(stopHook)]],
])("/undo brings back what the model's script deleted when %s ran it", async (_, flags) => {
  const script = call("Write", { file_path: "check.sh", content: "rm -r data; touch made" });
  const files = { ".gitignore": "data/\n", "data/rows.csv": "the only copy" };
  const world = await createWorld({ files, replies: [script, bash("true"), "Done."] });
  const { stdout } = await world.repl(["go", "/undo", "y"], flags);
  expect(stdout).toContain("D data/rows.csv");
  expect(stdout).not.toContain("files changed after it");
  expect([world.read("data/rows.csv"), world.exists("made")]).toEqual(["the only copy", false]);
});
