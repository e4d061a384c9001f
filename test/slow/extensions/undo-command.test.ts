// The built command, with real tools and commands.
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { invoke } from "../../../src/index.js";
import { GIT_ENV, gitStateOf, many, shIn, treeOf } from "../../extensions/undo/rig.js";
import { pick, startEditor } from "../../support/editor.js";
import { bash, call } from "../../support/fake-api.js";
import { SANDBOXES, testUnder, useTier } from "../../support/sandbox.js";
import { createWorld, testConfined, testWith, UNCONFINED, until } from "../../support/world.js";

const write = (file_path, content) => call("Write", { file_path, content });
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
  expect(stdout).toContain("changed: M a.txt +1 -1 · A src/b.txt +1\n");
  expect(stdout).toContain("changed: D .env · M a.txt · A empty/ · A link +1\n");
  expect(stdout).toContain("exit 3\n");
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

async function gitWorld(options) {
  const world = await createWorld(options);
  Object.assign(world.env, GIT_ENV);
  shIn(world.cwd, "git init -qb main; git add .; git commit -qm start");
  return world;
}

testWith("git")("work that git threw away comes back, and later edits stay", async () => {
  const world = await gitWorld({
    files: { a: "committed", b: "committed", other: "committed", ".gitignore": "data/\n", ...many("data", 300) },
    replies: [bash("git reset -q --hard; git clean -qfdx; git branch -D idea; git commit -q --allow-empty -m more")],
  });
  shIn(world.cwd, "git branch idea $(git commit-tree -m idea HEAD^{tree})");
  world.write({ a: "uncommitted", b: "uncommitted", "new/file": "untracked" });
  const refs = shIn(world.cwd, "git for-each-ref");
  const { stderr } = await world.print();
  expect(stderr).toContain("D data/ (300 files)");
  expect(stderr).toContain("git: deleted branch idea · 1 commit on main\n");
  expect(stderr).not.toMatch(/\/undo/);
  world.write({ b: "later", other: "later" });

  const { stdout } = await world.repl(["/undo", "y"], ["-c"]);
  expect(stdout).toContain("keep b: you changed it afterwards");
  expect(["a", "b", "other", "new/file", "data/299"].map(world.read)).toEqual([
    "uncommitted",
    "later",
    "later",
    "untracked",
    "x",
  ]);
  expect(shIn(world.cwd, "git for-each-ref")).toBe(refs);
});

for (const tier of [...SANDBOXES, "--no-sandbox"]) {
  const flagsFor = (world) => useTier(world, tier).filter((flag) => flag !== "--no-checkpoints");

  testUnder(tier)(
    `a script that removes .git, a 50 MB file and an added folder's file is undone (${tier})`,
    async () => {
      const files = {
        "clean.sh": "rm -rf .git large ../outside/note\n",
        ".gitignore": "large\n",
        large: Buffer.alloc(50e6, "ab"),
      };
      const world = await gitWorld({ files: { ...files, "../outside/note": "kept" }, replies: [bash("sh clean.sh")] });
      const before = [gitStateOf(world.cwd), "kept", true];
      const { stdout } = await world.repl(["go", "/undo", "y"], [...flagsFor(world), "--add-dir", world.outside]);
      expect(stdout).toMatch(/changed: D \S+note · D large\n +git: deleted the repository/);
      expect([gitStateOf(world.cwd), world.read("../outside/note"), world.bytes("large").equals(files.large)]).toEqual(
        before,
      );
    },
  );

  testUnder(tier)(`with nobody to ask, what undo cannot hold is read-only, or no command runs (${tier})`, async () => {
    const world = await createWorld({ files: { huge: "" }, homeFiles: { "Documents/letter": "dear" } });
    fs.truncateSync(world.path("huge"), 3e9);
    const flags = flagsFor(world);
    world.api.replies.push(bash("touch ran; rm huge"), "done", bash("rm -r Documents"));
    const { stderr } = await world.print(...flags);
    expect([world.exists("huge"), world.exists("ran")]).toEqual([true, tier === "bubblewrap"]);
    expect(stderr).toContain("Undo cannot hold huge (3,000 MB)");
    expect(JSON.stringify(world.api.requests.at(-1))).toContain("sandbox.allowWrite");
    await world.run(["-p", "go", ...flags], { cwd: world.home });
    expect(world.read("../home/Documents/letter")).toBe("dear");
  });
}

testUnder("bubblewrap")("the model is not sent outside the sandbox to change what undo cannot hold", async () => {
  const calls = ["rm data/huge", "echo short > data/huge", "mv data other"].map((command) => ["Bash", { command }]);
  const world = await createWorld({ files: { "data/huge": "" }, replies: [{ calls }] });
  fs.truncateSync(world.path("data/huge"), 3e9);
  await world.print();
  const advice = world.api.results().map(({ text }) => text.match(/Undo cannot hold|dangerouslyDisableSandbox/g));
  expect(advice).toEqual(calls.map(() => ["Undo cannot hold"]));
});

testConfined("sandbox.allowWrite is a yes to what undo cannot hold", async () => {
  const homeFiles = { ".minicoder/settings.json": { sandbox: { allowWrite: ["huge"] } } };
  const world = await createWorld({ files: { huge: "" }, homeFiles, replies: [bash("echo short > huge")] });
  fs.truncateSync(world.path("huge"), 3e9);
  await world.print();
  expect(world.read("huge")).toBe("short\n");
});

for (const answer of ["y", "n"]) {
  testUnder("bubblewrap")(`an editor is asked once about what undo cannot hold, and ${answer} lasts`, async () => {
    const replies = [bash("true"), bash("true"), "done", bash("rm huge")];
    const world = await createWorld({ files: { huge: "" }, replies });
    fs.truncateSync(world.path("huge"), 3e9);
    const editor = await startEditor(world, [], [pick(answer)]);
    await editor.prompt((await editor.open()).sessionId, "go");
    expect(editor.asked().map(JSON.stringify)).toEqual([expect.stringContaining("cannot hold huge (3,000 MB)")]);
    expect(await editor.leave()).toEqual({ code: 0, faults: [] });
    await world.print();
    expect(world.exists("huge")).toBe(answer === "n");
  });
}

test("an editor lists the turns, goes to an undone one, and keeps a copy", async () => {
  const world = await createWorld({ replies: [write("a", "a"), "first", write("b", "b"), "second"] });
  const editor = await startEditor(world, [], [pick("y"), pick("y")]);
  const { sessionId } = await editor.open();
  for (const line of ["one", "/undo", "two", "/fork", "/rewind", "/rewind 1", "on"])
    await editor.prompt(sessionId, line);
  expect(editor.said()).toMatch(/one \(undone\).*A a/);
  expect(Object.keys(treeOf(world.cwd))).toEqual(["a"]);
  expect(JSON.stringify(world.api.requests.at(-1).messages)).toMatch(/^(?!.*"second").*"first"/);
  expect(await editor.leave()).toEqual({ code: 0, faults: [] });
  await world.run(["-r", /kept as session (\w+)/.exec(editor.said())[1], "-p", "next"]);
  expect(JSON.stringify(world.api.requests.at(-1).messages)).toContain('"second"');
});

test("after an undo the model hears nothing of a file that is as its history has it", async () => {
  const edit = (old_string, new_string) => call("Edit", { file_path: "a", old_string, new_string });
  const replies = [call("Read", { file_path: "a", limit: 1 }), edit("1", "one"), "first", edit("2", "two"), "second"];
  const world = await createWorld({ files: { a: "1\n2\n" }, replies });
  await world.repl(["go", "more", "/undo", "y", "again"]);
  expect(world.read("a")).toBe("one\n2\n");
  expect(JSON.stringify(world.api.requests.at(-1).messages)).not.toMatch(/Changed on disk|gone back/);
});

test("/fork goes on in a copy, which can undo what the original did", async () => {
  const world = await createWorld({ replies: [write("a", "a"), "first"] });
  const { stdout } = await world.repl(["go", "/fork", "/undo", "y"]);
  const original = /resume (\w+) goes back to the original/.exec(stdout)[1];
  expect([world.exists("a"), world.sessionFiles().length]).toEqual([false, 2]);
  await world.run(["-r", original, "-p", "next"]);
  expect(JSON.stringify(world.api.requests.at(-1).messages)).toContain('"first"');
});

test("the JSON result and the library's have the changed files and the verdict of the check", async () => {
  const world = await createWorld({ files: { old: "" }, replies: [write("a", "a"), "done", bash("rm old")] });
  const { stdout } = await world.print("--output-format", "json", "--until", "test -f a");
  expect(JSON.parse(stdout)).toMatchObject({
    changed_files: [{ path: "a", change: "added" }],
    until: { command: "test -f a", passed: true, runs: 1 },
  });
  const result = await invoke("go", { cwd: world.cwd, env: world.env, sandbox: !UNCONFINED });
  expect(result.changedFiles).toEqual([{ path: "old", change: "deleted" }]);
  await world.repl(["/undo", "y"], ["-r", result.sessionId]);
  expect(world.exists("old")).toBe(true);
});

testWith("git")(
  "after a kill during a snapshot and one during a command, undo takes back only the agent's work",
  async () => {
    const files = Object.fromEntries(Array.from({ length: 1000 }, (_, n) => [`many/${n}`, `${n}`.padEnd(4000)]));
    const world = await createWorld({ files: { ...files, "nested/a": "old", mine: "old" } });
    shIn(world.cwd, "git init -q nested");
    const projects = join(world.home, ".minicoder/projects");
    const packs = () => fs.readdirSync(projects, { recursive: true }).filter((name) => /v1\/1\/[0-9a-f]+$/.test(name));
    const kill = (running) => running.child.kill("SIGKILL") && running.done;

    world.api.replies.push(bash("sleep 60"));
    const first = world.start(["-p", "go"], { input: "" });
    await until(() => fs.existsSync(projects) && packs().length > 0);
    await kill(first);

    world.api.replies.push(bash("echo new > nested/a; touch started; sleep 60"));
    const second = world.start(["-c", "-p", "go on"], { input: "" });
    await until(() => world.exists("started"));
    await sleep(150);
    await kill(second);
    await sleep(300);
    world.write({ mine: "saved after the kill" });
    shIn(world.path("nested"), "git commit -q --allow-empty -m mine");

    const { stdout } = await world.repl(["/undo", "y"], ["-c"]);
    expect(stdout).toContain("keep mine: it changed while no command ran");
    expect([world.read("nested/a"), world.read("mine"), world.exists("started")]).toEqual([
      "old",
      "saved after the kill",
      false,
    ]);
    expect(shIn(world.path("nested"), "git log --format=%s")).toBe("mine\n");
    expect(packs().reduce((sum, name) => sum + fs.statSync(join(projects, name)).size, 0)).toBeLessThan(10_000_000);
  },
);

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
  expect(stdout).toMatch(/changed: A memory:MEMORY.md \+1 · A one \+1 · A two \+1/);
  expect(stdout).toContain("Nothing yet");
  expect(treeOf(world.cwd)).toEqual({});
});
