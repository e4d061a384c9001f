// The limits of docs/limits.md that no feature's own test tries, each from both sides and with a capped heap.
import { statSync } from "node:fs";
import { expect, test } from "vitest";
import { ok, read, refused, runCalls, userText, write } from "../support/calls.js";
import { bash, call } from "../support/fake-api.js";
import { cappedWorld, MIB, many } from "../support/limits.js";
import { testWith } from "../support/world.js";

test("a Read has 2,000 lines, and Write replaces a file of 8 MiB at most", async () => {
  const files = { whole: "x\n".repeat(2000), more: "x\n".repeat(2001), large: "x\n".repeat(4 * MIB + 1) };
  const world = await cappedWorld({ files });
  const [whole, more, , replaced] = await runCalls(world, [
    ...Object.keys(files).map((name) => read(name)),
    write("large", ""),
  ]);
  expect(whole.text).toMatch(/2000→x$/);
  expect(more.text).toMatch(/2000→x\n.*offset=2001/);
  expect(replaced).toEqual(refused("Nothing was written: large is over 8 MiB"));
});

test.each([
  [64 * MIB, "The whole output"],
  [64 * MIB + 1, "the limit for a spill file"],
])("of %i bytes of output, 64 MiB are kept", async (size, remark) => {
  const world = await cappedWorld();
  const [result] = await runCalls(world, [["Bash", { command: `yes | head -c ${size}` }]], ["--no-sandbox"]);
  expect(result).toEqual(ok(remark));
  expect(statSync(/\/\S+\.txt/.exec(result.text)[0]).size).toBe(64 * MIB);
});

test.each([
  ["1 MiB", `{"x":[${"0,".repeat(MIB / 2 - 4)}]}`, 0, "ignored x"],
  ["a byte more", "{}".padEnd(MIB + 1), 1, "settings.json:1: it is larger than 1 MiB"],
  ["brackets", "[".repeat(MIB), 1, "settings.json:1: it is nested too deeply"],
])("a settings file of %s", async (_, text, code, message) => {
  const world = await cappedWorld({ homeFiles: { ".minicoder/settings.json": text } });
  expect(await world.print()).toMatchObject({ code, stderr: expect.stringContaining(message) });
});

test.each([16 * MIB, 16 * MIB + 1])("a skill file of %i bytes", async (size) => {
  const world = await cappedWorld({ files: { ".claude/commands/large.md": "".padEnd(size, "a line\n") } });
  const { code, stderr } = await world.run(["-p", "/large"]);
  expect([code, stderr.includes("larger than 16 MiB")]).toEqual([0, size > 16 * MIB]);
  expect(JSON.stringify(world.api.requests[0]).length).toBeLessThan(150_000);
});

test("instructions are imported 5 deep", async () => {
  const imports = many(7, (n) => [n === 0 ? "AGENTS.md" : `${n}.md`, `level ${n} @${n + 1}.md`]);
  const world = await cappedWorld({ files: Object.fromEntries(imports) });
  expect((await world.print()).stderr).toContain("imports 5 deep");
  expect(userText(world.api.requests[0]).match(/level \d/g)).toEqual(many(6, (n) => `level ${n}`));
});

test("a skill lies 3 folders deep at most, and its description has 1,536 characters", async () => {
  const skill = (path, description) => [`.claude/skills/${path}/SKILL.md`, `---\ndescription: ${description}\n---\nx`];
  const skills = [skill("a/b/whole", "w".repeat(1536)), skill("cut", "c".repeat(1537)), skill("a/b/c/deep", "deep")];
  const world = await cappedWorld({ files: Object.fromEntries(skills) });
  await world.print();
  const list = userText(world.api.requests[0]).split("can load:\n")[1].split("\n\n</context>")[0];
  expect(list).toBe(`- cut: ${"c".repeat(1535)}…\n- whole: ${"w".repeat(1536)}`);
});

test.each([
  [20_000, false, false],
  [20_001, true, false],
  [16 * MIB, true, false],
  [16 * MIB + 1, false, true],
])("a hook prints %i bytes", async (size, isCut, fails) => {
  const hooks = { SessionStart: [{ hooks: [{ command: `head -c ${size} /dev/zero | tr '\\0' x` }] }] };
  const world = await cappedWorld({ homeFiles: { ".minicoder/settings.json": { hooks } } });
  const { stderr } = await world.print();
  const sent = userText(world.api.requests[0]);
  expect([sent.includes("left out"), stderr.includes("more than 16 MiB")]).toEqual([isCut, fails]);
  expect(sent.includes("x".repeat(10_000))).toBe(!fails);
});

test.each([
  [99, ok("the report")],
  [100, refused("all of its 100 steps")],
])("a subagent takes %i steps before its report", async (steps, result) => {
  const work = [...many(steps, (n) => call("Read", { file_path: "a", limit: n + 1 })), "the report"].slice(0, 100);
  const world = await cappedWorld({ files: { a: "a" }, replies: [call("Agent", { prompt: "work" }), ...work] });
  await world.print("--tools", "default,Agent");
  expect(world.api.results()).toEqual([result]);
});

testWith("rg")("Glob gives 250 names a page", async () => {
  const files = Object.fromEntries([...many(250, (n) => [`${n}.a`, ""]), ["one.b", ""]]);
  const world = await cappedWorld({ files });
  const calls = ["*.a", "*"].map((pattern) => ["Glob", { pattern }]);
  const [whole, cut] = await runCalls(world, calls, ["--tools", "Glob"]);
  expect(whole.text.split("\n")).toHaveLength(250);
  expect(cut).toEqual(ok("continue with offset 250"));
});

test("the receipt names 8 paths, and /diff shows files of 1 MiB", async () => {
  const large = `yes | head -c ${MIB} >shown; yes | head -c ${MIB + 1} >named`;
  const replies = [bash("touch a{1..8}"), "done", bash("touch b{1..9}"), "done", bash(large)];
  const world = await cappedWorld({ replies });
  const { stdout } = await world.repl(["one", "two", "three", "/diff"], ["--no-sandbox"]);
  const [eight, more] = stdout.match(/changed: .*/g);
  expect([eight.match(/A a/g).length, eight.includes("more")]).toEqual([8, false]);
  expect([more.match(/A b/g).length, more.includes("and 1 more")]).toEqual([8, true]);
  expect(stdout.match(/^\+\+\+ .*/gm)).toEqual(["+++ b/shown"]);
  expect(stdout).toContain("A named (over 1 MiB, so not shown)");
});

test.each([
  [1000, false],
  [1001, true],
])("%i prompts wait for a host's initialize request", async (prompts, isRefused) => {
  const world = await cappedWorld();
  const input = `${JSON.stringify({ type: "user", message: { content: "go" } })}\n`.repeat(prompts);
  const { stderr } = await world.run(["--input-format", "stream-json", "--await-initialize"], { input });
  expect(stderr).toContain(isRefused ? "More than 1,000 prompts" : "before the initialize request");
});
