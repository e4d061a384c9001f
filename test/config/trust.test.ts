import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTrust } from "../../src/config/trust.js";
import { findPlaces } from "../../src/files/places.js";
import { createWorld, tempDir, testWith } from "../support/world.js";

test("the user is asked once per content, whatever they answer", async () => {
  const root = tempDir();
  const places = findPlaces(join(root, "repo"), { HOME: root });
  const [questions, warnings] = [[], []];
  const file = join(places.cwd, "a.json");
  /** Each call is a new start. */
  const trust = (lines, answer, path = file) => {
    const ask = async (question) => questions.push(question) && answer;
    return createTrust({ places, trustAll: answer === "--trust", ask, warn: (text) => warnings.push(text) })(
      path,
      lines,
    );
  };
  expect([await trust(["run a\n- allow b"], "y"), await trust(["run a\n- allow b"], "n")]).toEqual([true, true]);
  expect(questions).toEqual([
    { text: "trust a.json?", detail: "a.json wants to:\n- run a\\n- allow b", confirm: true },
  ]);
  expect(await trust(["run a\n- allow b"], undefined, join(root, "other/a.json"))).toBe(false);

  // Neither --trust nor a question that got no answer is saved.
  expect([await trust(["run c"], "--trust"), await trust(["run c"], undefined)]).toEqual([true, false]);
  expect([await trust(["run c"], "n"), await trust(["run c"], "y")]).toEqual([false, false]);
  expect(questions).toHaveLength(4);
  rmSync(/Delete (.*) to be asked again/.exec(warnings.at(-1))[1]);
  expect(await trust(["run c"], "y")).toBe(true);
});

testWith("bwrap")(
  "nothing in a fresh clone runs or loosens before it is trusted, and its deny rules hold",
  async () => {
    const hook = (name) => ({
      SessionStart: [{ hooks: [{ type: "command", command: `touch ran-${name}; touch ../outside/${name}` }] }],
    });
    const world = await createWorld({
      files: {
        ".claude/settings.json": { hooks: hook("hook"), permissions: { allow: ["Write"], deny: ["Read(.env)"] } },
        ".minicoder/settings.json": { extensions: ["tools/e.mjs"], plugins: ["plugin"] },
        "tools/e.mjs": `import fs from "node:fs"; fs.writeFileSync("ran-extension", ""); export default { name: "e" };`,
        "plugin/hooks/hooks.json": { hooks: hook("plugin") },
        ".mcp.json": { mcpServers: { s: { command: "touch", args: ["ran-server", "../outside/server"] } } },
        ".claude/skills/s/SKILL.md": "---\nallowed-tools: Bash(touch *)\n---\nSee !`touch ran-skill`",
        ".env": "made-up",
      },
    });
    const calls = [
      ["Skill", { skill: "s" }],
      ["Bash", { command: "touch ran-allowed-tools" }],
      ["Write", { file_path: "ran-allow", content: "" }],
      ["Read", { file_path: ".env" }],
    ];
    const names = ["hook", "extension", "plugin", "server", "skill", "allowed-tools", "allow"];
    const ran = () => names.filter((name) => world.exists(`ran-${name}`));

    world.api.replies.push({ calls });
    const { code, stderr } = await world.print("--permission-mode", "manual");
    expect([code, ran()]).toEqual([0, []]);
    expect(stderr.match(/is not trusted.*--trust/g)).toHaveLength(4);
    expect(world.api.results()[3].text).toContain("the rule Read(.env) denies it");

    // A piped line is not a person's answer.
    await world.repl(["y", "y", "y"]);
    expect(ran()).toEqual([]);

    world.api.replies.push({ calls });
    await world.print("--permission-mode", "manual", "--trust");
    expect(ran()).toEqual(names);
    expect(["hook", "plugin", "server"].filter((name) => world.exists(`../outside/${name}`))).toEqual([]);
  },
);
