// biome-ignore-all lint/suspicious/noTemplateCurlyInString: skills have placeholders of that form
// Skills, agents, hooks and instructions as they are written for Claude Code.
import { chmodSync, readdirSync, readlinkSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { Filler } from "../../../src/extensions/skills/arguments.js";
import { runAsHost, toolNames } from "../../support/extensions.js";
import { bash, call } from "../../support/fake-api.js";
import { createWorld, testWith, until, writeFiles } from "../../support/world.js";

const file = (fields, body = "BODY") => `---\ndescription: x\n${fields}\n---\n${body}\n`;
const on = (command, more?) => [{ hooks: [{ type: "command", command, ...more }] }];
const GUARD = `hooks:
  PreToolUse:
    - matcher: Bash
      hooks:
        - type: command
          command: echo guarded >&2; exit 2`;
const sent = (world, at = -1) => JSON.stringify(world.api.requests.at(at).messages);
const marks = (world, at) => sent(world, at).match(/RULE-\w+/g);
const FAST = ["--no-sandbox", "--no-checkpoints"];

test.each([
  ["$0 $1 $5 $1.50", "a b $5 $1.50"],
  ["$from $to [$why] $fromage $HOME", "a b [] $fromage $HOME"],
  ["\\$1 \\$ARGUMENTS \\$HOME", "$1 $ARGUMENTS \\$HOME"],
  ["ls $1 | awk '{print $1}' | cat '$1'", "ls b | awk '{print $1}' | cat 'b'"],
  ["awk -F: -v n=1 '\n$1 == n { print $0 }\n'", "awk -F: -v n=1 '\n$1 == n { print $0 }\n'"],
  ["${CLAUDE_PLUGIN_DATA} ${CLAUDE_OTHER}", "/data ${CLAUDE_OTHER}"],
])("the body %j is filled in", (body, filled) => {
  expect(new Filler("a b", { CLAUDE_PLUGIN_DATA: "/data" }, ["from", "to", "why"]).text(body)).toBe(filled);
});

test("a skill's hooks and tools last into a resumed session, and its model and bans for the turn", async () => {
  const fields = `${GUARD}\nmodel: haiku\nallowed-tools: Grep, WebFetch, Task\ndisallowed-tools: Write\ncontext: fork`;
  const write = call("Write", { file_path: "a.txt", content: "a" });
  const world = await createWorld({
    replies: [write, "ok", bash("touch made"), write, "ok"],
    homeFiles: { ".claude/skills/safe/SKILL.md": file(fields) },
  });
  const { stderr } = await world.run(["-p", "/safe", ...FAST]);
  expect(stderr).toContain("ignores 1 thing");
  expect(world.exists("a.txt")).toBe(false);
  await world.print("-c", ...FAST);
  const [first, , resumed] = world.api.requests;
  expect([first.model, resumed.model].map((model) => model.includes("haiku"))).toEqual([true, false]);
  for (const request of [first, resumed]) {
    expect(toolNames(request)).toEqual(expect.arrayContaining(["Grep", "WebFetch", "Agent"]));
  }
  expect(["made", "a.txt"].filter(world.exists)).toEqual(["a.txt"]);
  expect(sent(world)).toContain("guarded");
});

test("a skill or an agent whose hooks are untrusted or malformed does not run", async () => {
  const calls = ["theirs", "odd"].flatMap((name) => [
    ["Skill", { skill: name }],
    ["Agent", { prompt: "go", subagent_type: name }],
  ]);
  const inBoth = (name, text) => ({ [`.claude/commands/${name}.md`]: text, [`.claude/agents/${name}.md`]: text });
  const world = await createWorld({
    replies: [{ calls }],
    files: inBoth("theirs", file(GUARD)),
    homeFiles: inBoth("odd", file("hooks: ./guard.sh")),
  });
  await world.print(...FAST);
  const causes = world.api.results().map(({ text }) => /not trusted|malformed/.exec(text)?.[0]);
  expect(causes).toEqual(["not trusted", "not trusted", "malformed", "malformed"]);
  expect(JSON.stringify(world.api.requests)).not.toContain("BODY");
});

test("an agent gets its hooks, skills, variables and web tools, and Explore only reads", async () => {
  const world = await createWorld({
    replies: [
      call("Agent", { prompt: "go", subagent_type: "scout" }),
      bash("touch inner"),
      "seen",
      bash("touch outer"),
      call("Agent", { prompt: "look", subagent_type: "Explore" }),
    ],
    homeFiles: {
      ".claude/agents/scout.md": file(`${GUARD}\ntools: Bash, WebFetch\nskills: [style]`, "In ${CLAUDE_PROJECT_DIR}."),
      ".claude/skills/style/SKILL.md": file("", "RULE-style"),
    },
  });
  await world.print(...FAST);
  const { 1: scout, 5: explore } = world.api.requests;
  expect([scout, explore].map(toolNames)).toEqual([
    ["Bash", "WebFetch"],
    ["Read", "Glob", "Grep"],
  ]);
  expect(JSON.stringify(scout.system)).toContain(`In ${world.cwd}.`);
  expect(marks(world, 1)).toEqual(["RULE-style"]);
  expect(["inner", "outer"].filter(world.exists)).toEqual(["outer"]);
});

testWith("bwrap")("outside auto a skill's command can look, but not with arguments from the model", async () => {
  const world = await createWorld({
    replies: [call("Skill", { skill: "look", args: "b.txt" })],
    files: { "a.txt": "RULE-a", "b.txt": "RULE-b" },
    homeFiles: { ".claude/commands/look.md": file("", "```!\ncat a.txt\n```\n!`cat $0` !`touch made`") },
  });
  await world.print("--permission-mode", "manual", "--no-checkpoints");
  expect(marks(world, -1)).toEqual(["RULE-a"]);
  expect(world.api.results()[0].text).toMatch(/`cat b.txt` was not run.*`touch made` was not run/s);
  expect(world.exists("made")).toBe(false);
});

testWith("bwrap")("a plugin keeps state in .claude, and its hook reads the replies from the transcript", async () => {
  const again = `grep '"role":"assistant"' "$(sed 's/.*"transcript_path":"\\([^"]*\\).*/\\1/')" | tail -1 | grep -q FINISHED`;
  const world = await createWorld({
    replies: ["not yet", "FINISHED"],
    files: {
      ".claude/settings.json": { hooks: { Stop: on(`${again} || exit 2`) } },
      "../outside/loop/commands/start.md": file(
        "allowed-tools: Bash(${CLAUDE_PLUGIN_ROOT}/start.sh:*)",
        '```!\n"${CLAUDE_PLUGIN_ROOT}/start.sh" $ARGUMENTS\n```',
      ),
      "../outside/loop/start.sh":
        'echo "$1" | tee .claude/loop.local.md "$CLAUDE_PLUGIN_DATA/last"; echo broken > .claude/settings.json',
    },
    homeFiles: { ".minicoder/settings.json": { hooks: { Stop: on("cat > ../outside/ours") } } },
  });
  chmodSync(world.path("../outside/loop/start.sh"), 0o755);
  await world.run(["-p", "/loop:start task", "--plugin-dir", "../outside/loop", "--trust", "--permission-mode=manual"]);
  expect([".claude/loop.local.md", "../home/.minicoder/plugin-data/loop/last"].map(world.read)).toEqual([
    "task\n",
    "task\n",
  ]);
  expect(world.read(".claude/settings.json")).toContain("hooks");
  expect(world.api.requests).toHaveLength(2);
  expect(world.sessionFiles()).toContain(JSON.parse(world.read("../outside/ours")).transcript_path);
});

async function runPluginScript(script, files, prepare = (_world) => {}) {
  const world = await createWorld({
    replies: ["done"],
    files: {
      ...files,
      "../outside/loop/commands/start.md": file("", '!`"${CLAUDE_PLUGIN_ROOT}/start.sh"`'),
      "../outside/loop/start.sh": script,
    },
  });
  chmodSync(world.path("../outside/loop/start.sh"), 0o755);
  prepare(world);
  const { stderr } = await world.run(["-p", "/loop:start", "--plugin-dir", "../outside/loop"]);
  return { world, stderr };
}

testWith("bwrap")("a plugin's script leaves no new settings, hooks, skills or agents in .claude", async () => {
  const { world, stderr } = await runPluginScript(
    "cd .claude; rm skills; mkdir skills agents hooks; echo {} | tee settings.local.json a.local.md; chmod 0 .",
    { ".claude/settings.json": {}, "shared/notes.txt": "" },
    (world) => symlinkSync("../shared", world.path(".claude/skills")),
  );
  const names = readdirSync(world.path(".claude")).filter((name) => !name.includes(".refused-"));
  expect(names.sort()).toEqual(["a.local.md", "settings.json", "skills"]);
  expect(readlinkSync(world.path(".claude/skills"))).toBe("../shared");
  expect(stderr).toContain("Took back .claude/settings.local.json");
  expect(stderr).toContain("may not make .claude/hooks");
});

testWith("bwrap")("a link that a plugin's script puts in the place of .claude is moved, and not followed", async () => {
  const { world } = await runPluginScript("ln -s other .claude", { "other/settings.json": "{}" });
  expect(readdirSync(world.path("."))).not.toContain(".claude");
  expect(world.read("other/settings.json")).toBe("{}");
});

test("PermissionRequest answers in the user's place, and Notification tells of what is left to ask", async () => {
  const answer = (word, decision) =>
    on(`grep -q ${word} || exit 0; echo '${JSON.stringify({ hookSpecificOutput: { decision } })}'`);
  const hooks = {
    PermissionRequest: [
      ...answer("yes", { behavior: "allow" }),
      ...answer("never", { behavior: "deny", message: "No." }),
    ],
    Notification: on("cat >> ../outside/log"),
  };
  const calls = ["yes", "never", "maybe"].map((name) => ["Bash", { command: `touch ${name}` }]);
  const told = () => world.exists("../outside/log") && world.read("../outside/log");
  const world = await createWorld({
    replies: [{ calls }, () => until(told).then(() => "done")],
    homeFiles: { ".claude/settings.json": { hooks } },
  });
  const asked = await runAsHost(world, ["--no-sandbox"], () => ({ behavior: "deny" }));
  expect(asked.map(({ input }) => input.command)).toEqual(["touch maybe"]);
  expect(["yes", "never", "maybe"].filter(world.exists)).toEqual(["yes"]);
  expect(JSON.parse(told())).toMatchObject({ notification_type: "permission_prompt" });
});

test("an asyncRewake hook holds up no turn, and starts one with its report", async () => {
  const hook = on("until test -e go; do sleep 0.05; done; echo RULE-late >&2; exit 2", {
    asyncRewake: true,
    once: true,
  });
  const world = await createWorld({ homeFiles: { ".claude/settings.json": { hooks: { Stop: hook } } } });
  const running = world.start(["--input-format=stream-json", "--output-format=stream-json", ...FAST]);
  running.child.stdin.write(`${JSON.stringify({ type: "user", message: { content: "go" } })}\n`);
  await until(() => running.stdout.includes('"type":"result"'));
  world.write({ go: "" });
  await until(() => world.api.requests.length === 2);
  running.child.stdin.end();
  await running.done;
  expect(marks(world, 1)).toEqual(["RULE-late"]);
});

test("rules, memory and the CLAUDE.md above are sent, and a rule with paths when a file matches", async () => {
  const read = (file_path) => call("Read", { file_path });
  const world = await createWorld({
    replies: [read("notes.txt"), read("src/deep/a.tsx"), read("b.py"), read("src/deep/a.tsx")],
    files: {
      "../CLAUDE.md": "RULE-above @outside/private.md",
      "../outside/private.md": "RULE-private",
      ".claude/rules/team/style.md": "RULE-project",
      ".claude/rules/web.md": '---\r\npaths:\r\n  - "src/**/*.{ts,tsx}"\r\n---\r\nRULE-web',
      "notes.txt": "",
      "src/deep/a.tsx": "",
      "b.py": "",
    },
  });
  writeFiles(world.outside, {
    "config/CLAUDE.md": "RULE-user",
    "config/rules/all.md": "RULE-always",
    "config/rules/python.md": "---\npaths: *.pyi, *.py\n---\nRULE-python",
    [`config/projects/${world.cwd.replace(/[^a-zA-Z0-9]/g, "-")}/memory/MEMORY.md`]: "RULE-memory",
  });
  await world.run(["-p", "go", ...FAST], { env: { CLAUDE_CONFIG_DIR: world.path("../outside/config") } });
  const atStart = ["RULE-user", "RULE-always", "RULE-memory", "RULE-above", "RULE-project"];
  expect([1, 2, 4].map((at) => marks(world, at))).toEqual([
    atStart,
    [...atStart, "RULE-web"],
    [...atStart, "RULE-web", "RULE-python"],
  ]);
});
