import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { bash, call } from "../support/fake-api.js";
import { createWorld, until } from "../support/world.js";

const lastTexts = (body) => body.messages.at(-1).content.map((block) => block.text);
const prompts = (api) => api.requests.map((body) => lastTexts(body).at(-1));

test("each line is one request or command, in order, and a failure sets the exit status but does not end the run", async () => {
  const world = await createWorld({ replies: ["**one** \x1b[2J", { status: 401 }, "three"] });
  const lines = ["first", "", "/resum", "/cots", "/zzz", "second", "/out", "/etc/hosts is wrong", "quit", "never"];
  const { code, stdout } = await world.repl(lines);
  expect(code).toBe(1);
  expect(prompts(world.api)).toEqual(["first", "/etc/hosts is wrong"]);
  expect(stdout).toMatch(/^minicoder \S+ · claude-sonnet-5-6 · .*\nmode: auto · sandbox: /);
  expect(stdout).toContain("you> first\n**one** ␛[2J\n");
  expect(stdout).toContain("error: no command /resum. Did you mean /resume?\n");
  expect(stdout).toContain("Did you mean /cost?\n");
  expect(stdout).toContain("error: no command /zzz. /help lists them.\n");
  expect(stdout).toMatch(/you> second\nerror: .*401[\s\S]*No tool has run[\s\S]*\nthree\n/);
  expect(stdout).not.toContain("\x1b");
});

test("a turn shows its calls, the tail of a failure, the diff, the receipt and the cost", async () => {
  const edit = call("Edit", { file_path: "a.txt", old_string: "two", new_string: "2" });
  const usage = { input: 100_000, output: 1000, cacheRead: 0, cacheWrite: 0 };
  const world = await createWorld({
    files: { "a.txt": "one\ntwo\n" },
    replies: [{ thinking: "Let me see.", ...edit }, bash("seq 20000; exit 3"), { text: "It fails.", usage }],
  });
  const { stdout } = await world.repl(["go", "/out 2", "/inspect", "/model local", "again"], ["--no-sandbox"]);
  expect(stdout).toContain("warning: commands are not confined");
  expect(stdout).toContain("  (thinking) Let me see.\n  edit  a.txt:2  +1 -1\n     one\n    -two\n    +2\n");
  expect(stdout).toMatch(/ {2}bash {2}seq 20000; exit 3 {2}FAILED exit 3 .*\n( {6}.*\n){8} {6}\(.*\/out 2 shows all\)/);
  expect(stdout).toContain("changed: M a.txt +1 -1");
  expect(stdout).toMatch(/s · \$0\.\d\d turn · \$0\.\d\d session · context 101k\/1M \(10%\)/);
  expect(stdout).toContain(Array.from({ length: 20_000 }, (_, at) => at + 1).join("\n"));
  expect(readFileSync(fileURLToPath(/file:\S+/.exec(stdout)[0]), "utf8")).toContain("It fails.");
  expect(stdout.split("you> again")[1]).toMatch(/ tokens turn · \S+ tokens session/);
});

test("a piped line approves nothing, and answers a question only with y or n", async () => {
  const world = await createWorld({ replies: [bash("touch made")] });
  const { stdout } = await world.repl(["go", "y", "/delete 1", "next"], ["--permission-mode", "manual"]);
  expect(world.exists("made")).toBe(false);
  expect(stdout).toMatch(/touch made {2}not run\n.*nobody to ask/);
  expect(prompts(world.api).slice(-2)).toEqual(["y", "next"]);
  expect(world.sessionFiles()).toHaveLength(1);
});

test("@path attaches, ! shares a command's output and !! does not", async () => {
  const world = await createWorld({ files: { "my notes.txt": "NOTES", ".env": "SECRET" } });
  const { stdout } = await world.repl(
    [
      "!echo SHA$((1))RED > ../outside/x; cat ../outside/x",
      "!!echo PRIVATE",
      "see @my\\ notes.txt, @types/node @no.js",
      "and @.env",
    ],
    ["--disallowedTools", "Read(.env)"],
  );
  expect(world.api.requests).toHaveLength(1);
  const sent = JSON.stringify(world.api.requests[0]);
  expect(sent).toMatch(/SHA1RED.*NOTES/);
  expect(sent).not.toMatch(/PRIVATE|SECRET/);
  expect(stdout).toContain("attached my notes.txt (1 line)\nwarning: there is no file no.js");
  expect(stdout).toContain("error: Cannot attach .env");
});

test("sessions are listed, searched, named, resumed and deleted", async () => {
  const world = await createWorld({ replies: ["far", "apple one", "apple two", "pear one"] });
  await world.repl(["elsewhere"], [world.outside]);
  const { stdout } = await world.repl([
    ...["apples", "more apples", "/rename fruit", "/new", "pears", "/list", "/resume 2", "third", "/resume 1"],
    ...["/list APPLE", "/list all", "/resume fruit", "/history", "/resume 9", "/list", "/delete 2", "y", "/list"],
  ]);
  const said = (command, nth = 1) => stdout.split(`you> ${command}\n`)[nth];
  expect(said("/list")).toMatch(/\*1 +now +1 .* pears\n +2 +now +2 .* fruit\n {2}\/resume/);
  expect(said("/resume 2")).toMatch(/^ {2}resumed "fruit" · 1 earlier turn hidden .*\n\nyou> more apples\napple two\n/);
  // The turn in between made "fruit" the newest, but 1 still means what the list showed.
  expect(said("/resume 1")).toMatch(/^ {2}resumed "pears"/);
  expect(JSON.stringify(world.api.requests.at(-1))).toMatch(/^(?!.*pear).*apple one.*apple two.*third/);
  expect(said("/list APPLE")).toMatch(/^.*\n.*\n.* fruit\n {2}\/resume/);
  expect(said("/list all")).toMatch(/^(.*\n){4}.*outside +elsewhere\n/);
  expect(said("/history")).toMatch(/^\nyou> apples\napple one\n\nyou> more apples\napple two\n\nyou> third\n/);
  expect(said("/resume 9")).toMatch(/^error: The last list has no number 9/);
  expect(said("/list", 3)).not.toContain("pears");
  expect(world.sessionFiles()).toHaveLength(2);
});

test("a line may hold 10 MiB, and a longer one ends the input", async () => {
  const world = await createWorld();
  const line = (size) => "/zzz".padEnd(size);
  expect((await world.repl([line(10 * 1024 * 1024 + 1)])).code).toBe(1);
  const { stdout } = await world.repl([line(10 * 1024 * 1024), line(10 * 1024 * 1024 + 1), "never"]);
  expect(stdout.match(/error: (no command|a line is longer)/g).sort()).toEqual([
    "error: a line is longer",
    "error: no command",
  ]);
  expect(world.api.headers).toEqual([]);
});

test("SIGINT ends the wait for a retry and keeps the session; when idle it leaves", async () => {
  const world = await createWorld({ replies: [{ status: 429, headers: { "retry-after": "50" } }, "back"] });
  const run = world.start([]);
  run.child.stdin.write("first\n");
  await until(() => /retry 1\/12 in \d+s/.test(run.stdout));
  run.child.kill("SIGINT");
  run.child.stdin.write("second\n");
  await until(() => /stopped\n[\s\S]*back\n[\s\S]*you> $/.test(run.stdout));
  expect(JSON.stringify(world.api.requests)).toMatch(/first.*second/);
  run.child.kill("SIGINT");
  expect((await run.done).code).toBe(130);
});

test("the command of a feature that is not set up says how to set it up", async () => {
  const world = await createWorld();
  const { stdout } = await world.repl(["/skills", "/mcp"]);
  expect(stdout).toMatch(/No skills were found.*No MCP servers are loaded/s);
  expect(world.api.requests).toEqual([]);
});

test("/effort, /add-dir, /init and /plan act on later requests, and other agents' names lead to ours", async () => {
  const write = (name) => call("Write", { file_path: `../outside/${name}`, content: "x" });
  const replies = [
    write("before"),
    "refused",
    { calls: [...write("a b/after").calls, ...bash("touch '../outside/a b/touched'").calls] },
    "written",
    "initialised",
    "a plan",
  ];
  const world = await createWorld({ replies, files: { "../outside/a b/keep": "" } });
  const { stdout } = await world.repl([
    ...["/effort most", "/reasoning LOW", "one", "/add-dir nowhere", "/add-dir '../outside/a b'", "/effort default"],
    ...["two", "/init be brief", "/plan a rewrite", "/usage", "/approvals", "/help"],
  ]);
  const { requests } = world.api;
  expect(stdout).toMatch(/There is no effort "most".*There is no folder .*nowhere/s);
  expect([requests[0].output_config, requests[2].output_config]).toEqual([{ effort: "low" }, undefined]);
  expect([world.exists("../outside/before"), world.exists("../outside/a b/after")]).toEqual([false, true]);
  expect(world.exists("../outside/a b/touched")).toBe(true);
  expect(JSON.stringify(requests[2])).toContain(`added the folder ${world.outside}/a b`);
  expect(prompts(world.api)[4]).toMatch(/^Write AGENTS\.md.*be brief$/s);
  expect(lastTexts(requests[5]).join()).toMatch(/a rewrite.*Plan mode is on/s);
  expect(requests[5].tools).toEqual(requests[0].tools);
  expect(stdout).toMatch(/cache hit rate.*plan \(now\)/s);
  expect(stdout).not.toContain("carry out");
  expect(stdout).toContain("/add-dir [FOLDER]");
});

test("a user's own /plan or /copy stays theirs", async () => {
  const files = { ".claude/commands/plan.md": "MY PLAN", ".claude/commands/copy.md": "MY COPY" };
  const world = await createWorld({ files });
  await world.repl(["/plan", "/copy"]);
  expect(JSON.stringify(world.api.requests.at(-1))).toMatch(/MY PLAN.*MY COPY/);
});

test("a pipe exits with 0 only if every turn and command in it succeeded", async () => {
  const world = await createWorld({ replies: [{ status: 401 }] });
  const codes = [];
  for (const lines of [["one", "two"], ["/zzz"], ["one", "/cost"]]) codes.push((await world.repl(lines)).code);
  expect(codes).toEqual([1, 1, 0]);
});
