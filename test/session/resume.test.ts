import { appendFileSync, existsSync, mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { bash, call } from "../support/fake-api.js";
import { blocksIn, expectEachToExtendTheLast, textIn } from "../support/requests.js";
import { createWorld, until } from "../support/world.js";

const idOf = (path) => basename(path, ".jsonl");
const resultsIn = (body) => blocksIn(body).filter((block) => block.type === "tool_result");

test("a session is private to the user, and -c goes on with it", async () => {
  const world = await createWorld({ replies: ["first answer"] });
  await world.run(["-p", "first request"]);
  const { code } = await world.run(["-c", "-p", "second request"]);

  expect(code).toBe(0);
  expect(textIn(world.api.requests[1])).toMatch(/first request\nfirst answer\nsecond request/);
  const [path, ...others] = world.sessionFiles();
  expect(others).toEqual([]);
  expect([path, dirname(path)].map((entry) => statSync(entry).mode & 0o777)).toEqual([0o600, 0o700]);
});

test("after a stop in the second of three calls, the third never runs and all have results", async () => {
  const commands = ["echo one", "touch started; sleep 60", "touch third"];
  const world = await createWorld({ replies: [{ calls: commands.map((command) => ["Bash", { command }]) }] });
  const running = world.start(["-p", "go"]);
  await until(() => world.exists("started"));
  running.child.kill("SIGINT");
  expect((await running.done).code).toBe(130);
  await world.print("-c");

  expect(world.exists("third")).toBe(false);
  expect(resultsIn(world.api.requests.at(-1))).toMatchObject([
    { content: expect.stringContaining("one"), is_error: false },
    { content: expect.stringMatching(/interrupted/i), is_error: true },
    { content: expect.stringMatching(/interrupted/i), is_error: true },
  ]);
});

test("a call that was open at a kill has an unknown outcome, and is not run again", async () => {
  const world = await createWorld({ replies: [bash("echo run >> runs; sleep 60")] });
  const running = world.start(["-p", "go"]);
  await until(() => world.exists("runs"));
  running.child.kill("SIGKILL");
  await running.done;

  expect((await world.print("-c")).code).toBe(0);
  expect(resultsIn(world.api.requests.at(-1))).toMatchObject([
    { content: expect.stringMatching(/outcome is unknown/) },
  ]);
  expect(world.read("runs")).toBe("run\n");
});

test("half a record at the end and a bad line in the middle cost nothing else", async () => {
  const world = await createWorld({ replies: ["answer one", "answer two"] });
  await world.run(["-p", "request one"]);
  const [path] = world.sessionFiles();
  writeFileSync(path, readFileSync(path, "utf8").replace('\n{"type":"reply"', '\n\0\0 not json\n{"type":"reply"'));
  appendFileSync(path, '{"type":"user","id":99,"par');

  const second = await world.run(["-c", "-p", "request two"]);
  await world.run(["-c", "-p", "request three"]);

  expect(second.stderr).toContain("Skipped 2 damaged lines");
  expect(textIn(world.api.requests[2])).toMatch(/request one\nanswer one\nrequest two\nanswer two\nrequest three/);
});

test("a session in use is refused or forked, and its dead owner does not block", async () => {
  const world = await createWorld({ replies: ["first", { text: "…", hang: true }] });
  await world.print();
  const owner = world.start(["-c"]);
  owner.child.stdin.write("hold it\n");
  await until(() => world.api.requests.length === 2);

  const refused = await world.print("-c");
  expect(refused).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/open in another minicoder.*--fork-session/),
  });
  expect((await world.print("-c", "--fork-session")).code).toBe(0);
  expect(textIn(world.api.requests.at(-1))).toContain("hold it");
  expect(world.sessionFiles()).toHaveLength(2);

  expect((await world.repl(["/list"])).stdout).toContain("(still open)");
  owner.child.kill("SIGKILL");
  await owner.done;
  expect((await world.repl(["/list"])).stdout).toContain("(cut short)");
  for (const path of world.sessionFiles()) expect((await world.print("-r", idOf(path))).code).toBe(0);
});

test("a cut inside a surrogate pair never reaches the API, before or after a resume", async () => {
  const emoji = "😀".repeat(30_000);
  const calls = ["a", "b"].flatMap((name) => [
    ["Bash", { command: `cat ${name}` }],
    ["Read", { file_path: name }],
  ]);
  const world = await createWorld({ replies: [{ calls }], files: { a: emoji, b: `x${emoji}` } });
  await world.print();
  await world.print("-c");

  expect(world.api.rejections).toEqual([]);
  expect(resultsIn(world.api.requests[2]).map((result) => result.content.includes("😀😀"))).toEqual(
    Array(4).fill(true),
  );
});

test("blank text and an empty reply are never sent back", async () => {
  const replies = [{ text: " \n", ...call("Read", { file_path: "a" }) }, { blocks: [] }, { text: "" }];
  const world = await createWorld({ replies, files: { a: "a" } });
  await world.repl(["one", "two", "three"]);

  expect(world.api.rejections).toEqual([]);
  expect(world.api.requests).toHaveLength(5);
});

test("thinking goes back unchanged through a resume; a rejection is repaired once and for good", async () => {
  const replies = [{ thinking: "plan", redacted: true, ...call("Read", { file_path: "a" }) }, "read it"];
  const world = await createWorld({ replies, files: { a: "a" } });
  const kinds = () => world.api.requests.at(-1).messages[1].content.map((block) => block.type);
  await world.print();
  await world.print("-c");
  expect(kinds()).toEqual(["thinking", "redacted_thinking", "tool_use"]);
  expect(world.api.rejections).toEqual([]);

  world.api.forgetSignatures();
  const repaired = await world.print("-c", "--model", "opus");
  await world.print("-c");
  expect(repaired).toMatchObject({ code: 0, stderr: expect.stringContaining("earlier thinking left out") });
  expect(kinds()).toEqual(["tool_use"]);
  expect(world.api.rejections).toHaveLength(2);
});

test("thinking that a stop left unsigned is dropped", async () => {
  const world = await createWorld({ replies: [{ thinking: "half a thought", hang: true }] });
  const running = world.start(["-p", "go", "--output-format=stream-json", "--include-partial-messages"]);
  await until(() => running.stdout.includes("half a thought"));
  running.child.kill("SIGINT");
  await running.done;

  expect((await world.print("-c")).code).toBe(0);
  expect(textIn(world.api.requests.at(-1))).not.toContain("half a thought");
  expect(world.api.rejections).toEqual([]);
});

test("after the project has moved, the session resumes by id and works in the new folder", async () => {
  const world = await createWorld({ replies: ["before", call("Write", { file_path: "new.txt", content: "x" })] });
  await world.print();
  const moved = join(world.root, "moved");
  renameSync(world.cwd, moved);
  const id = idOf(world.sessionFiles()[0]).slice(0, 8);
  const { stderr } = await world.run(["-r", id, "-p", "again"], { cwd: moved });

  expect(stderr).toContain(`last used in ${world.cwd}`);
  expect(textIn(world.api.requests[1]).split(moved)).toHaveLength(2);
  expect(existsSync(join(moved, "new.txt"))).toBe(true);
  expectEachToExtendTheLast(world.api.requests);
});

test("when saving fails there is one warning, and nothing is lost once it works again", async () => {
  const world = await createWorld({ homeFiles: { ".minicoder/sessions": "a file, where the folder should be" } });
  const sessions = join(world.home, ".minicoder/sessions");
  world.api.replies.push("answer one", "answer two", () => {
    renameSync(sessions, `${sessions}.away`);
    mkdirSync(sessions);
  });
  const { code, stdout, stderr } = await world.repl(["one", "two", "three"]);

  expect(code).toBe(0);
  expect((stdout + stderr).match(/Cannot save the session/g)).toHaveLength(1);
  expect(readFileSync(world.sessionFiles()[0], "utf8")).toMatch(/answer one.*answer two.*three/s);
});

test("a log of a newer format is refused and left as it is", async () => {
  const world = await createWorld();
  await world.print();
  const [path] = world.sessionFiles();
  const newer = readFileSync(path, "utf8").replace('"version":1', '"version":2');
  writeFileSync(path, newer);

  expect(await world.print("-c")).toMatchObject({ code: 1, stderr: expect.stringContaining("newer minicoder") });
  expect(readFileSync(path, "utf8")).toBe(newer);
});

test("--no-session-persistence leaves no session, and --session-id cannot take an existing one", async () => {
  const world = await createWorld();
  await world.print("--no-session-persistence");
  expect(world.sessionFiles()).toEqual([]);

  const id = "11111111-2222-4333-a444-555555555555";
  await world.print("--session-id", id);
  expect(world.sessionFiles().map(idOf)).toEqual([id]);
  expect(await world.print("--session-id", id)).toMatchObject({ code: 1, stderr: expect.stringContaining("exists") });
});
