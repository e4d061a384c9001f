import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  appendFileSync,
  chmodSync,
  linkSync,
  lstatSync,
  readdirSync,
  statSync,
  symlinkSync,
  utimesSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { edit, ok, read, refused, runCalls, write } from "../support/calls.js";
import { COMMAND, createWorld, testWith } from "../support/world.js";

test("mode, symbolic links and hard links survive, except links into a package store", async () => {
  const files = { "run.sh": "a", target: "a", one: "a", frozen: "a", "../outside/store": "a", "node_modules/p/x": "" };
  const world = await createWorld({ files });
  chmodSync(world.path("run.sh"), 0o775);
  chmodSync(world.path("frozen"), 0o444);
  symlinkSync("target", world.path("link"));
  symlinkSync("not/yet", world.path("dangling"));
  linkSync(world.path("one"), world.path("two"));
  linkSync(world.path("../outside/store"), world.path("node_modules/p/index.js"));
  world.write({ "venv/site-packages/x": "" });
  linkSync(world.path("../outside/store"), world.path("venv/site-packages/p.py"));
  symlinkSync("node_modules/p", world.path("vendor"));

  const changed = ["run.sh", "link", "one", "vendor/index.js", "venv/site-packages/p.py"];
  const calls = changed.flatMap((name) => [edit(name, "a", "a long text"), read(name), write(name, "c")]);
  const results = await runCalls(world, [...calls, write("dangling", "c"), edit("frozen", "a", "b")]);

  expect(results).toEqual([...calls.map(() => ok()), ok("Created not/yet"), refused("read-only")]);
  for (const name of [...changed, "target", "two", "not/yet"]) expect(world.read(name), name).toBe("c");
  expect(statSync(world.path("run.sh")).mode & 0o777).toBe(0o775);
  expect(["link", "dangling"].map((name) => lstatSync(world.path(name)).isSymbolicLink())).toEqual([true, true]);
  expect([world.read("../outside/store"), world.read("frozen")]).toEqual(["a", "a"]);
  expect(readdirSync(world.cwd).filter((name) => name.startsWith("."))).toEqual([]);
  expect(readdirSync(join(world.home, ".minicoder/backups"))).toEqual([]);
});

testWith("setfattr", "setfacl")("extended attributes and an ACL survive a replacement of the file", async () => {
  const world = await createWorld({ files: { edited: "a long text", written: "a long text", plain: "a" } });
  const sh = (command) => execFileSync("sh", ["-c", command], { cwd: world.cwd, env: world.env, encoding: "utf8" });
  // A new file would inherit the folder's default ACL.
  sh("setfattr -n user.tag -v red edited written && setfacl -m u:1234:rw edited written && setfacl -d -m u:99:r .");
  const attributes = () => sh("getfattr -d edited written; getfacl -n edited written plain");
  const [before, inode] = [attributes(), statSync(world.path("edited")).ino];

  await runCalls(world, [
    edit("edited", "a long text", "b"),
    read("written"),
    write("written", "b"),
    edit("plain", "a", "b"),
  ]);
  expect(["edited", "written", "plain"].map(world.read)).toEqual(["b", "b", "b"]);
  expect(attributes()).toBe(before);
  expect(statSync(world.path("edited")).ino, "a rename, which a kill cannot leave half done").not.toBe(inode);
});

test("only content that the model has seen is replaced, also after a resume", async () => {
  const long = Array.from({ length: 30 }, (_, line) => `${line}\n`).join("");
  const files = { grown: "a\n", touched: "a\n", edited: "a\n", unread: "a\n", empty: "", paged: long, half: long };
  const world = await createWorld({ files });
  await runCalls(world, [
    ...["grown", "touched", "edited"].map((name) => read(name)),
    edit("edited", "a", "b"),
    read("paged", { offset: 11 }),
    read("paged", { limit: 10 }),
    read("half", { limit: 29 }),
    write("mine", "a\n"),
  ]);
  appendFileSync(world.path("grown"), "the user's line\n");
  utimesSync(world.path("touched"), 1, 1);

  const names = [...Object.keys(files), "mine"];
  const results = await runCalls(world, [...names.map((name) => write(name, "new\n")), write("unread", "a\n")], ["-c"]);
  expect(results).toEqual([
    refused("Read it again"),
    ok("Replaced"),
    ok("Replaced"),
    refused("you have not read it"),
    ok("Replaced"),
    ok("Replaced"),
    refused("Read the rest"),
    ok("Replaced"),
    ok("already has this content"),
  ]);
  expect(["grown", "unread", "half"].map(world.read)).toEqual(["a\nthe user's line\n", "a\n", long]);
});

test("Write makes folders, keeps a file's form, and says why it cannot write", async () => {
  const damaged = Buffer.from("\xc3\xa9 \xff\n", "latin1");
  const world = await createWorld({
    files: { crlf: "\uFEFFa\r\n", wide: Buffer.from("\uFEFFa\n", "utf16le"), damaged, "dir/file": "a" },
  });
  const results = await runCalls(world, [
    ...["crlf", "wide", "damaged"].map((name) => read(name)),
    write("crlf", "x\ny\n"),
    write("wide", "é\n"),
    write("damaged", "é \uFFFD\nmore\n"),
    write("a/b c/d.txt", ""),
    write("dir", "x"),
    write("new/", "x"),
    write("dir/file/x", "x"),
    write("nul\0", "x"),
    write("n".repeat(300), "x"),
  ]);
  expect(results.slice(3)).toEqual([
    ok("keeping its CRLF"),
    ok("Replaced"),
    refused("would lose the bytes"),
    ok("Created a/b c/d.txt (0 lines)"),
    refused("is a directory"),
    refused("names a folder"),
    refused("is a file, not a folder"),
    refused("NUL"),
    refused("name too long"),
  ]);
  expect([world.read("crlf"), world.read("a/b c/d.txt")]).toEqual(["\uFEFFx\r\ny\r\n", ""]);
  expect([world.bytes("wide"), world.bytes("damaged")]).toEqual([Buffer.from("\uFEFFé\n", "utf16le"), damaged]);
});

test("a write that runs out of room leaves the old content, and nothing beside it", async () => {
  const old = "x".repeat(1000);
  const calls = ["plain", "linked"].map((name) => edit(name, "x", "y".repeat(1000), true));
  const world = await createWorld({ files: { plain: old, linked: old }, replies: [{ calls }] });
  linkSync(world.path("linked"), world.path("twin"));
  const limited = ["-c", 'ulimit -f 500 && exec "$@"', "sh", process.execPath, COMMAND, "-p", "go"];
  await once(spawn("sh", limited, { cwd: world.cwd, env: world.env, stdio: "ignore" }), "close");
  expect(world.api.results()).toEqual([refused("file too large"), refused("file too large")]);
  expect(readdirSync(world.cwd).map(world.read)).toEqual([old, old, old]);
});

test("the temporary file that a kill leaves is removed at the next start", async () => {
  const killer = `require("node:fs").fsyncSync = () => process.kill(process.pid, "SIGKILL");`;
  const world = await createWorld({ files: { a: "old" }, homeFiles: { "kill.cjs": killer } });
  world.api.replies.push({ calls: [["Edit", { file_path: "a", old_string: "old", new_string: "new" }]] });
  await world.run(["-p", "go"], { env: { NODE_OPTIONS: `--require ${world.home}/kill.cjs` } });
  expect(readdirSync(world.cwd)).toEqual([expect.stringMatching(/\.tmp$/), "a"]);
  await world.print();
  expect([readdirSync(world.cwd), world.read("a")]).toEqual([["a"], "old"]);
});

test("the model is told how many lines went when a comment stands for the rest of a file", async () => {
  const world = await createWorld({ files: { "a.js": "function f() {\n}\n".repeat(30) } });
  const short = "function f() {\n}\n// The rest is unchanged.\n";
  const [, shrunk, grown] = await runCalls(world, [
    read("a.js"),
    write("a.js", short),
    write("a.js", `${short}f();\n`),
  ]);
  expect(shrunk).toEqual(ok("(3 lines). That is 57 lines fewer"));
  expect(grown.text).toBe("Replaced a.js (4 lines).");
});

test("an object or a list is written as JSON to a JSON file, and to no other", async () => {
  const world = await createWorld();
  const calls = [
    write("app.json", { name: "é", n: [1] }),
    ["Write", { path: "b.json", content: [] }],
    write("a.py", ["x"]),
  ];
  expect(await runCalls(world, calls)).toEqual([ok("Created"), ok("Created"), refused("content")]);
  expect([world.read("app.json"), world.read("b.json")]).toEqual([
    '{\n  "name": "é",\n  "n": [\n    1\n  ]\n}\n',
    "[]\n",
  ]);
  expect(world.api.requests[0].tools.find(({ name }) => name === "Write").input_schema).toMatchObject({
    properties: { content: { type: "string" } },
    required: ["file_path", "content"],
  });
});
