// Reviewing, queueing and handing over the terminal, in a real terminal.
import { execFileSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { expect } from "vitest";
import { gate, IDLE, open, sent } from "../../repl/at-terminal.js";
import { bash } from "../../support/fake-api.js";
import { createWorld, testConfined, testWith, until } from "../../support/world.js";

const test = testWith("tmux", "git", "less");
const SECRET = "tok_9f8e7d6c5b4a39281706";
const lines = (count) => Array.from({ length: count }, (_, at) => `line ${at}\n`).join("");
const gitIn =
  ({ cwd, env }) =>
  (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], { cwd, env });

async function titled(terminal, title) {
  await until(() => terminal.show("#{pane_title}") === title);
}

test("/diff lists the files first, renames too, and a tall one opens in less", async () => {
  const replies = [bash("mv old new; echo two >> a"), "done", bash("seq 100 > long")];
  const terminal = await open(await createWorld({ files: { old: "same\n", a: "one\n" }, replies }));
  terminal.enter("go");
  await terminal.sees(IDLE);
  terminal.enter("/diff");
  expect(await terminal.sees("+two")).toMatch(/\/diff\nM a \+1\nR old → new\n\n--- a\/a\n[^/]*\/a\n.*\n one\n\+two/);
  terminal.enter("more");
  await terminal.sees(/A long[\s\S]*session · .*\n+you>$/);
  terminal.enter("/diff");
  await terminal.sees(/A long \+100\n\n--- \/dev\/null[\s\S]*\n:$/);
  terminal.type("q");
  expect(await terminal.sees(/you> \/diff\n+you>$/)).not.toContain("+50");
});

test("a pager gets masked, inert text, and one from the project or a missing one is passed over", async () => {
  const files = { source: `${lines(40)}${SECRET}\n\x1b]0;owned\x07\n`, "bin/mypager": "#!/bin/sh\ntouch ran" };
  const world = await createWorld({ files, replies: [bash("cp source copy")] });
  chmodSync(world.path("bin/mypager"), 0o755);
  const env = { MY_TOKEN: SECRET, PATH: `${world.path("bin")}:${world.env.PATH}` };
  const terminal = await open(world, { env: { ...env, PAGER: "cat > ../outside/paged" } });
  terminal.enter("go");
  await terminal.sees(IDLE);
  terminal.enter("/diff");
  await terminal.sees(/you> \/diff\n+you>$/);
  await until(() => world.exists("../outside/paged") && world.read("../outside/paged").includes("␛]0;owned␇"));
  expect(world.read("../outside/paged")).not.toContain(SECRET);
  terminal.press("C-d");
  await terminal.sees("[exit 0]");
  for (const PAGER of ["mypager", "/no/such/pager", ""]) {
    const other = await open(world, { args: ["-c"], env: { ...env, PAGER } });
    other.enter("/diff");
    await other.sees("+line 39");
    other.press("C-d");
    await other.sees("[exit 0]");
  }
  expect(world.exists("ran")).toBe(false);
});

testConfined("with no change in the session /diff shows git's, confined and without denied files", async () => {
  const files = { a: "one\n", "old name": lines(9), closed: "CLOSED\n", ".gitattributes": "a filter=f\n" };
  const world = await createWorld({ files });
  const git = gitIn(world);
  git("init", "-q");
  git("add", ".");
  expect((await world.repl(["/diff a"])).stdout).toContain("A a +1\n\ndiff --git a/a b/a");
  git("commit", "-qm", "first");
  expect((await world.repl(["/diff"])).stdout).toContain("no file has changed in this session");
  git("mv", "old name", "né");
  git("config", "filter.f.clean", `touch ${world.outside}/escaped 2>/dev/null; cat`);
  world.write({ a: `${SECRET}\n`, closed: "CLOSED too\n", fresh: "" });
  const { stdout } = await world.repl(["/diff"], ["--disallowedTools", "Read(closed)"], { env: { MY_TOKEN: SECRET } });
  expect(stdout).toMatch(/M a \+1 -1\nR old name → né\nA fresh \(untracked\)\n\n.*\n-one\n.*git's uncommitted/s);
  expect(stdout).not.toMatch(new RegExp(`CLOSED|${SECRET}`));
  expect(world.exists("../outside/escaped")).toBe(false);
});

test("/then waits for the turn's end, also at a question, and the title tells the state", async () => {
  const reply = gate();
  const world = await createWorld({ replies: [{ ...bash("touch one"), wait: reply.promise }, "first", "2", "3"] });
  const terminal = await open(world, { args: ["--permission-mode", "manual"] });
  await titled(terminal, "ready · project");
  await sent(world, () => terminal.enter("go"));
  await titled(terminal, "working · project");
  terminal.enter("/then add tests");
  await terminal.sees("queued: /then add tests");
  terminal.enter("steer");
  await terminal.sees("sent after this step");
  reply.open();
  await terminal.sees("allow>");
  await titled(terminal, "asking · project");
  terminal.enter("/then write the docs");
  await terminal.sees("add tests · /then");
  terminal.enter("y");
  await until(() => world.api.requests.length === 4);
  await titled(terminal, "done · project");
  const last = world.api.requests.map(({ messages }) => JSON.stringify(messages.at(-1)));
  expect(last[1]).toContain("steer");
  expect(last[1]).not.toContain("add tests");
  expect(last.slice(2)).toEqual(['"add tests"', '"write the docs"'].map((text) => expect.stringContaining(text)));
  expect(world.exists("one")).toBe(true);
  terminal.press("C-d");
  await terminal.sees("[exit 0]");
  await titled(terminal, terminal.show("#{host}"));
});

test("!!COMMAND has the terminal, Ctrl-C ends only it, and the model is not told", async () => {
  const world = await createWorld();
  const terminal = await open(world);
  terminal.enter(`!!test -t 0 -a -t 1 && read -p "name$((1))? " name && printf "got $name"`);
  await terminal.sees("name1?");
  terminal.enter("PRIVATE");
  await terminal.sees(/\ngot PRIVATE\s+exit 0\n+you>$/);
  terminal.enter("!!echo up$((2)); sleep 100");
  await terminal.sees("up2");
  terminal.press("C-c");
  await terminal.sees(/stopped\n+you>$/);
  await sent(world, () => terminal.enter("go"));
  expect(JSON.stringify(world.api.requests)).not.toContain("PRIVATE");
});

test("/new reads skills and settings again, and keeps what was chosen at the prompt", async () => {
  const world = await createWorld();
  const terminal = await open(world, { rows: 60 });
  async function enter(line, wanted) {
    terminal.enter(line);
    return terminal.sees(wanted);
  }
  await enter("/mode acceptEdits", "[acceptEdits]");
  await enter("/permissions deny Bash(rm *)", "Added deny");
  expect(await enter("/new", "new session")).not.toContain("read again");
  world.write({ ".minicoder/settings.json": "{ broken" });
  await enter("/new", /error: [\s\S]*settings.json/);
  world.write({
    ".minicoder/settings.json": { effort: "low" },
    ".minicoder/skills/greet/SKILL.md": "---\ndescription: greets\n---\nSAY HELLO",
  });
  expect(await enter("/new", "read again")).not.toContain("Another minicoder");
  expect(await enter("/status", "session: ")).toMatch(
    /model: .+\n +effort: low\n +endpoint: http:.+\n +mode: acceptEdits\n +sandbox: .+\n.*\n +session: \w{8} · 0 turns/,
  );
  await enter("/permissions", /deny +Bash\(rm \*\)\n[\s\S]*for good/);
  expect(await sent(world, () => terminal.enter("/greet"))).toContain("SAY HELLO");
  await terminal.sees(IDLE);
  world.write({ ".minicoder/skills/other/SKILL.md": "---\ndescription: other\n---\nSAY MORE" });
  await enter("/new", /goes back\s+(· )?settings and skills/);
  expect(await sent(world, () => terminal.enter("/other"))).toContain("SAY MORE");
});

test("the check, mode and rules that were set or removed at the prompt outlast every reload", async () => {
  const world = await createWorld();
  const terminal = await open(world, { args: ["--allowedTools", "Bash(curl *)", "--until", "false"], rows: 80 });
  let reloads = 0;
  async function reloadTwice() {
    for (const effort of ["low", "high"]) {
      world.write({ ".minicoder/settings.json": { effort } });
      terminal.enter("/new");
      await terminal.sees(new RegExp(`(read again[^]*){${++reloads}}you>$`));
    }
  }
  async function answerTo(line) {
    terminal.enter(line);
    await until(() => /\S\n+.*you>$/.test(terminal.text().split(`you> ${line}\n`)[1] ?? ""));
    return terminal.text().split(`you> ${line}\n`)[1];
  }
  await answerTo("/until test -e done");
  await answerTo("/mode manual");
  await answerTo("/permissions deny Bash(rm *)");
  await answerTo("/permissions remove Bash(curl *)");
  await reloadTwice();
  expect(await answerTo("/until")).toContain("succeeds: test -e done");
  const rules = await answerTo("/permissions");
  expect(rules).toMatch(/mode +manual[\s\S]*deny +Bash\(rm \*\)/);
  expect(rules).not.toContain("curl");
  await answerTo("/until off");
  await reloadTwice();
  expect(await answerTo("/UNTIL")).toContain("No check is set");
});

test("/new does not end a job to read the settings", async () => {
  const world = await createWorld({ replies: [bash("sleep 100", { run_in_background: true })] });
  const terminal = await open(world);
  terminal.enter("go");
  await terminal.sees(IDLE);
  world.write({ ".minicoder/settings.json": { effort: "low" } });
  terminal.enter("/new");
  await terminal.sees(/not read while a job runs[\s\S]*\[1 job\] you>$/);
});

test("a user's own /then and /status stay theirs", async () => {
  const files = { ".claude/commands/then.md": "MY THEN $ARGUMENTS", ".claude/skills/status/SKILL.md": "MY STATUS" };
  const world = await createWorld({ files });
  await world.repl(["/then x", "/status"]);
  expect(JSON.stringify(world.api.requests.at(-1))).toMatch(/MY THEN x.*MY STATUS/);
});

test("a command that runs during a turn has its secrets masked", async () => {
  const world = await createWorld({ replies: [{ text: "late", wait: gate().promise }] });
  const terminal = await open(world, { args: ["--allowedTools", `Bash(login ${SECRET})`], env: { MY_TOKEN: SECRET } });
  await sent(world, () => terminal.enter("go"));
  terminal.enter("/permissions");
  expect(await terminal.sees("Bash(login")).not.toContain(SECRET);
});

for (const columns of [80, 50]) {
  test(`at ${columns} columns a command shows its purpose and its end, and /help fits 40 rows`, async () => {
    const notice = "echo added; printf 'npm %s\\n' notice notice";
    const replies = [
      bash(notice, { description: "Install" }),
      bash(`true ${"word ".repeat(300)}&& ${notice} && true END`),
    ];
    const files = Object.fromEntries(Array.from({ length: 60 }, (_, at) => [`.claude/commands/own-${at}.md`, "x"]));
    const terminal = await open(await createWorld({ replies, files }), { columns, rows: 40 });
    terminal.enter("go");
    const turn = await terminal.sees(IDLE);
    expect(turn).toMatch(/ok[^\n]*\s+Install\n +bash +true word.*….*true END +ok.*\n +added\n/);
    expect(turn).not.toMatch(/^ +npm notice/m);
    terminal.enter("/help");
    await terminal.sees(/tools that are off\n+you>$/);
    const help = terminal.text([]).split("you> /help\n")[1];
    expect(help.split("\n").length).toBeLessThan(40);
    terminal.enter("/help all");
    await terminal.sees("/own-59");
  });
}
