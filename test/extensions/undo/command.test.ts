// The built command, with real tools and commands.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { bash, call } from "../../support/fake-api.js";
import { createWorld, testWith, until } from "../../support/world.js";
import { treeOf } from "./rig.js";

const write = (file_path, content) => call("Write", { file_path, content });
const GIT = "git -c user.name=Ada -c user.email=ada@example.invalid";
const sh = (world, script) => execFileSync("sh", ["-ec", script], { cwd: world.cwd, env: world.env, encoding: "utf8" });

test("with no git, undo takes back each turn's files and messages, and redo returns them", async () => {
  const edit = call("Edit", { file_path: "a.txt", old_string: "one", new_string: "two" });
  const script = "rm .env; chmod 755 a.txt; ln -s a.txt link; mkdir empty; exit 3";
  const world = await createWorld({
    files: { "a.txt": "one\r\n", ".env": "A=1\n", ".gitignore": ".env\n" },
    replies: [call("Read", { file_path: "a.txt" }), edit, write("src/b.txt", "b\n"), "first", bash(script), "second"],
  });
  fs.chmodSync(world.path(".env"), 0o600);
  const before = treeOf(world.cwd);
  const { stdout } = await world.repl(["edit", "run"]);
  expect(stdout).toContain("changed: M a.txt +1 -1 · A src/b.txt +1 ");
  expect(stdout).toContain("changed: D .env (bash) · M a.txt (bash) · A empty/ (bash) · A link +1 (bash) ");
  expect(stdout).toContain("exit 3, no file changed after it");
  const after = treeOf(world.cwd);

  const undone = await world.repl(["/undo", "y", "/undo", "y"], ["-c"]);
  expect(undone.stdout).toContain("undo 2 files and this turn?");
  expect(treeOf(world.cwd)).toEqual(before);
  await world.repl(["/redo", "/redo"], ["-c"]);
  expect(treeOf(world.cwd)).toEqual(after);
  await world.repl(["/undo", "y", "again"], ["-c"]);
  expect(JSON.stringify(world.api.requests.at(-1).messages)).toMatch(/"first".*"again"/);
  expect(JSON.stringify(world.api.requests.at(-1).messages)).not.toMatch(/"run"|"second"/);
  expect(world.api.rejections).toEqual([]);
});

testWith("git")("work that git threw away comes back, later edits stay, and commits are named", async () => {
  const world = await createWorld({
    files: { a: "committed", b: "committed", other: "committed" },
    replies: [bash(`git reset -q --hard; git clean -qfd; ${GIT} commit -q --allow-empty -m more`)],
  });
  const head = sh(world, `git init -q; git add .; ${GIT} commit -qm start; git rev-parse --short=12 HEAD`).trim();
  world.write({ a: "uncommitted", b: "uncommitted", "new/file": "untracked" });
  const { stderr } = await world.print();
  expect(stderr).toContain(`HEAD moved from ${head}`);
  world.write({ b: "later", other: "later" });
  const repository = treeOf(world.path(".git"));

  const { stdout } = await world.repl(["/undo", "y"], ["-c"]);
  expect(stdout).toContain("keep b: you changed it afterwards");
  expect(stdout).toContain(`commits are not undone: HEAD moved from ${head}`);
  expect(["a", "b", "other", "new/file"].map(world.read)).toEqual(["uncommitted", "later", "later", "untracked"]);
  expect(treeOf(world.path(".git"))).toEqual(repository);
});

testWith("git")("a nested repository, a 1 GB file, and a kill during a snapshot and during a command", async () => {
  const files = Object.fromEntries(Array.from({ length: 1000 }, (_, n) => [`many/${n}`, `${n}`.padEnd(4000)]));
  const world = await createWorld({ files: { ...files, "nested/a": "old", mine: "old", huge: "" } });
  sh(world, "git init -q nested");
  fs.truncateSync(world.path("huge"), 2 ** 30);
  const repository = treeOf(world.path("nested/.git"));
  const projects = join(world.home, ".minicoder/projects");
  const packs = () => fs.readdirSync(projects, { recursive: true }).filter((name) => /v1\/1\/\w+$/.test(name));
  const kill = (running) => running.child.kill("SIGKILL") && running.done;

  world.api.replies.push(bash("sleep 60"));
  const first = world.start(["-p", "go"], { input: "" });
  await until(() => fs.existsSync(projects) && packs().length > 0);
  await kill(first);

  world.api.replies.push(bash("echo x >> huge; echo new > nested/a; touch started; sleep 60"));
  const second = world.start(["-c", "-p", "go on"], { input: "" });
  await until(() => world.exists("started"));
  await sleep(150);
  await kill(second);
  await sleep(300);
  world.write({ mine: "saved after the kill" });

  const { stdout } = await world.repl(["/undo", "y"], ["-c"]);
  expect(stdout).toContain("cannot restore huge: too large to snapshot (over 8 MiB)");
  expect(stdout).toContain("keep started: it may hold the only copy of data from huge");
  expect(stdout).toContain("keep mine: it changed while no command ran");
  expect([world.read("nested/a"), world.read("mine"), world.exists("started")]).toEqual([
    "old",
    "saved after the kill",
    true,
  ]);
  expect(treeOf(world.path("nested/.git"))).toEqual(repository);
  expect(packs().reduce((sum, name) => sum + fs.statSync(join(projects, name)).size, 0)).toBeLessThan(10_000_000);
});

test("the changes of subagents that run side by side, and to the memory, are in the receipt and undone", async () => {
  const agent = (prompt) => ["Agent", { prompt, description: prompt, subagent_type: "general-purpose" }];
  const memoryOf = (body) => /\S+MEMORY\.md/.exec(JSON.stringify(body.messages[0]))[0];
  const world = await createWorld();
  const answer = (body) => {
    const text = JSON.stringify(body.messages.at(-1));
    if (text.includes('"one"')) return { calls: [["Write", { file_path: "one", content: "1\n" }, "call_0"]] };
    if (text.includes('"two"'))
      return { calls: [["Bash", { command: `echo 2 | tee two ${memoryOf(body)}` }, "call_0"]] };
    return "done";
  };
  world.api.replies.push({ calls: [agent("one"), agent("two")] }, ...Array(5).fill(answer));
  const { stdout } = await world.repl(["go", "/undo", "y", "/memory"], ["--tools", "default,Agent", "--no-sandbox"]);
  expect(stdout).toMatch(/changed: A memory:MEMORY.md \+1 \(bash\) · A one \+1( \(bash\))? · A two \+1 \(bash\)/);
  expect(stdout).toContain("Nothing yet");
  expect(treeOf(world.cwd)).toEqual({});
});
