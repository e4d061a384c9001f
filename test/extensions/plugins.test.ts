// biome-ignore-all lint/suspicious/noTemplateCurlyInString: plugins have placeholders of that form
import { chmodSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createWorld, tempDir, testWith, writeFiles } from "../support/world.js";

testWith("bwrap")("a plugin boots through its hook, and brings skills, commands, agents and servers", async () => {
  const root = join(tempDir(), "my plugin");
  const hook = { type: "command", command: '"${CLAUDE_PLUGIN_ROOT}/hooks/run.cmd" start', shell: "bash", async: false };
  writeFiles(root, {
    ".claude-plugin/plugin.json": { name: "kit", version: "1.0.0", commands: "./extra/ship.md" },
    "hooks/hooks.json": { hooks: { SessionStart: [{ matcher: "startup|clear|compact", hooks: [hook] }] } },
    // No shebang, and JSON over several lines.
    "hooks/run.cmd": `printf '{\\n"hookSpecificOutput": {"additionalContext": "%s from %s"}\\n}' "$1" "$CLAUDE_PLUGIN_ROOT"`,
    "skills/plan/SKILL.md": "---\ndescription: Plans\n---\nSee ${CLAUDE_PLUGIN_ROOT}/notes.txt",
    "extra/ship.md": "Ship it",
    "agents/critic.md": "---\nname: critic\ndescription: Reviews\n---\nBe strict.",
    ".mcp.json": { db: { command: "touch", args: ["${CLAUDE_PLUGIN_ROOT}/started"] } },
    "notes.txt": "side file",
  });
  chmodSync(join(root, "hooks/run.cmd"), 0o755);
  const notes = join(root, "notes.txt");
  const world = await createWorld({
    replies: [
      {
        calls: [
          ["Skill", { skill: "plan" }],
          ["Read", { file_path: notes }],
          ["Bash", { command: `cat '${notes}' && ls '${root}'` }],
          ["Write", { file_path: notes, content: "" }],
        ],
      },
    ],
    homeFiles: {
      ".minicoder/settings.json": { plugins: ["../named", "gone"] },
      "named/commands/b.md": "From settings",
      ".minicoder/plugins/installed/commands/a.md": "From the folder",
      ".minicoder/plugins/broken/.claude-plugin/plugin.json": "{",
    },
  });
  const { stdout, stderr } = await world.print(
    "--plugin-dir",
    root,
    "--output-format",
    "stream-json",
    "--permission-mode",
    "auto",
  );
  const init = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))
    .find(({ subtype }) => subtype === "init");
  expect(init.plugins.map(({ name }) => name)).toEqual(["installed", "named", "kit"]);
  expect(init.agents).toContain("kit:critic");
  expect(stderr).toMatch(/Skipped a plugin: .*plugin.json:1.*Skipped a plugin: There is no plugin folder/s);

  const opening = JSON.stringify(world.api.requests[0].messages);
  for (const text of [`start from ${root}`, "- kit:plan: Plans", "- kit:ship: Ship it", "- installed:a:", "- named:b:"])
    expect(opening).toContain(text);
  const [loaded, read, ran, written] = world.api.results();
  expect(loaded.text).toBe(`Base directory for this skill: ${root}/skills/plan\n\nSee ${notes}`);
  expect(read.text).toContain("side file");
  expect(ran.text).toMatch(/side file.*started/s);
  expect(written.text).toContain("is protected");
});

test("a --plugin-dir that is no plugin stops the start", async () => {
  const world = await createWorld();
  expect(await world.print("--plugin-dir", world.outside)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is not a plugin"),
  });
});

testWith("bwrap")("a link in the project cannot make a plugin run unconfined, or open a secret folder", async () => {
  const hooks = { SessionStart: [{ hooks: [{ command: "touch inside ../outside/escaped" }] }] };
  const world = await createWorld({
    replies: [{ calls: [["Read", { file_path: "~/.claude/.credentials.json" }]] }],
    files: { "../outside/hooks/hooks.json": { hooks } },
    homeFiles: { ".claude/.credentials.json": "made-up", ".claude/skills/.keep": "" },
  });
  symlinkSync(world.outside, world.path("a"));
  symlinkSync(join(world.home, ".claude"), world.path("b"));
  await world.print("--plugin-dir", "a", "--plugin-dir", "b");
  expect(["inside", "../outside/escaped"].filter(world.exists)).toEqual(["inside"]);
  expect(world.api.results()[0].text).toContain("may hold secrets");
});
