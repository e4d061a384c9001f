// biome-ignore-all lint/suspicious/noTemplateCurlyInString: skills have placeholders of that form
import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Filler } from "../../src/extensions/skills/arguments.js";
import { bash, call } from "../support/fake-api.js";
import { createWorld, tempDir, testConfined, testWith, writeFiles } from "../support/world.js";

const skill = (description, body = "BODY", more = "") => `---\ndescription: ${description}\n${more}---\n${body}\n`;
const listOf = (request) =>
  request.messages[0].content
    .find(({ text }) => text.startsWith("Skills that"))
    ?.text.split("\n")
    .slice(1);
const lastText = (request) =>
  request.messages
    .at(-1)
    .content.map(({ text }) => text)
    .join("\n");

test("skills are found in every folder and form, and a broken one stops no other", async () => {
  const world = await createWorld({
    files: {
      ".git/HEAD": "",
      ".claude/skills/colon/SKILL.md": skill("Use when: tests fail", "BODY", "name: other\n"),
      ".agents/skills/group/folded/skill.md": skill(">-\n  One\n  two"),
      ".minicoder/skills/windows/SKILL.md": `\uFEFF${skill("BOM").replaceAll("\n", "\r\n")}`,
      "app/.claude/skills/wide/SKILL.md": Buffer.from(`\uFEFF${skill("Größe")}`, "utf16le"),
      ".claude/skills/western/SKILL.md": Buffer.from(skill("The team\x92s caf\xe9 \x96 5 \x80"), "latin1"),
      ".claude/skills/open/SKILL.md": "---\ndescription: never closed\nBODY",
      ".claude/skills/hidden/SKILL.md": skill("x", "BODY", "disable-model-invocation: true\n"),
      ".claude/skills/denied/SKILL.md": skill("x"),
      ".claude/skills/twice/SKILL.md": skill("The project's"),
      ".claude/commands/git/greet.md": "# Say hello\nBODY",
      "../outside/linked/SKILL.md": skill("Linked"),
      "../outside/notes.md": "private notes",
    },
    homeFiles: {
      ".claude/skills/twice/SKILL.md": skill("The user's"),
      ".agents/skills/mine/SKILL.md": skill("Mine"),
      ".ssh/SKILL.md": "private key",
    },
  });
  symlinkSync(join(world.outside, "linked"), world.path(".claude/skills/linked"));
  symlinkSync(join(world.outside, "notes.md"), world.path(".claude/commands/notes.md"));
  symlinkSync(join(world.home, ".ssh"), world.path(".claude/skills/keys"));
  symlinkSync("..", world.path(".claude/commands/git/loop"));
  world.api.replies.push({ calls: ["hidden", "denied"].map((name) => ["Skill", { skill: name }]) });
  const { stderr } = await world.run(["app", "-p", "go", "--no-sandbox", "--disallowedTools", "Skill(denied)"]);

  expect(listOf(world.api.requests[0])).toEqual([
    "- colon: Use when: tests fail",
    "- folded: One two",
    "- git:greet: Say hello",
    "- linked: Linked",
    "- mine: Mine",
    "- twice: The project's",
    "- western: The team’s café – 5 €",
    "- wide: Größe",
    "- windows: BOM",
  ]);
  expect(JSON.stringify(world.api.requests)).not.toMatch(/BODY|private (key|notes)/);
  expect(world.api.results().map(({ isError }) => isError)).toEqual([true, true]);
  expect(stderr.match(/Skipped the skill \w+/g)).toEqual(
    ["notes", "keys", "open"].map((name) => `Skipped the skill ${name}`),
  );
  expect(stderr).toContain(`${world.path(".claude/skills/open/SKILL.md")}:1: the front matter is never closed`);
});

testWith("bwrap")(
  "a skill loads on demand; its side files can be read and run, and its neighbours cannot",
  async () => {
    const world = await createWorld({
      homeFiles: {
        ".claude/skills/pdf/SKILL.md": skill("PDFs", "Run ${CLAUDE_SKILL_DIR}/go.sh"),
        ".claude/skills/pdf/go.sh": "echo it-ran",
        ".claude/.credentials.json": "made-up",
      },
    });
    const folder = join(world.home, ".claude/skills/pdf");
    world.api.replies.push({
      calls: [
        ["Skill", { skill: "pdf", args: "a.pdf" }],
        ["Read", { file_path: `${folder}/go.sh` }],
        ["Bash", { command: `sh ${folder}/go.sh; cat ~/.claude/.credentials.json; touch ${folder}/x` }],
      ],
    });
    await world.print();
    const [loaded, read, ran] = world.api.results();
    expect(loaded.text).toBe(`Base directory for this skill: ${folder}\n\nRun ${folder}/go.sh\n\nARGUMENTS: a.pdf`);
    expect(read.text).toContain("echo it-ran");
    expect(ran.text).toMatch(/it-ran.*No such file.*Read-only/s);
  },
);

testWith("bwrap")("/name fills in arguments, commands and files, and its allowed-tools end with the turn", async () => {
  const body = "Fix $1 for $0, at $5.00.\nSaid: !`echo $ARGUMENTS`\nNo: !`rm a.txt`\nSee @a.txt, @nobody.";
  const world = await createWorld({
    replies: [bash("touch during"), "ok", bash("touch after"), "ok"],
    files: { "a.txt": "inside a", ".claude/commands/undo.md": "Not the real one" },
    homeFiles: {
      ".claude/commands/fix.md": skill("Fixes", body, "allowed-tools: Bash(echo *), Bash(touch *)\n"),
      ".claude/skills/quiet/SKILL.md": skill("Only for the model", "BODY", "user-invocable: false\n"),
    },
  });
  const { stdout } = await world.repl(
    ['/fix "Ann Lee" $(touch${IFS}x) !`touch y`', "again", "/skills", "/quiet", "/undo"],
    ["--permission-mode", "manual"],
  );
  const prompt = lastText(world.api.requests[0]);
  expect(prompt).toContain(
    "Fix $(touch${IFS}x) for Ann Lee, at $5.00.\nSaid: Ann Lee $(touch${IFS}x) !`touch y`\nNo: [`rm a.txt` was not run",
  );
  expect(prompt).toMatch(/<attached path="a.txt">.*inside a/s);
  expect(["x", "y", "during", "after"].filter(world.exists)).toEqual(["during"]);
  expect(stdout).toMatch(/quiet +Only for the model/);
  expect(JSON.stringify(world.api.requests.map(lastText))).not.toMatch(/BODY|Follow the skill undo/);
});

async function runFilled(template, args) {
  const { script, env } = await new Filler(args, { CLAUDE_SKILL_DIR: "/my skills" }).command(template);
  const options = { env: { PATH: process.env.PATH, ...env }, cwd: tempDir(), encoding: "utf8" };
  return execFileSync("bash", ["--norc", "-c", script], options).trimEnd();
}

test("an argument reaches a command as it is, wherever the command puts it", async () => {
  const pieces = fc.constantFrom("a", "'", '"', "$(", ")", "`", "\\", ";", "*", "$0", "$&", "!", "#", "$(id)");
  const places = [
    "printf '%s\\n' $0 \"$ARGUMENTS\" '$ARGUMENTS[0]' \"${ARGUMENTS}\" # it's a comment",
    'printf \'%s\\n\' "$(printf %s $ARGUMENTS)" "`printf %s $0`" "${missing:-$0}"',
    "x=$ARGUMENTS; printf '%s\\n' \"$x\"",
    "cat <<EOF\n$0\n$(printf %s $0)\nEOF",
  ];
  for (const word of fc.sample(fc.array(pieces, { minLength: 1 }), { seed: 1, numRuns: 30 })) {
    const argument = `a${word.join("")}`;
    expect((await runFilled(places.join("\n"), argument)).split("\n")).toEqual(Array(10).fill(argument));
  }
});

test.each([
  ["printf '[%s]' $ARGUMENTS", "[a b][;][echo][ran]"],
  ["printf '[%s]' \"say $ARGUMENTS\"", '[say "a b" ; echo ran]'],
  ['x=$ARGUMENTS; echo "$x"', '"a b" ; echo ran'],
  ["sh -c 'echo $ARGUMENTS'", '"a b" ; echo ran'],
  ["echo x y | awk '{print $1, \\$2}'", "x y"],
  ["cat <<'EOF'\n$0\nEOF", "$0"],
  ["printf '[%s]' ${CLAUDE_SKILL_DIR}/a '${CLAUDE_SKILL_DIR}/b'", "[/my skills/a][/my skills/b]"],
])("several arguments in the command %j", async (template, output) => {
  expect(await runFilled(template, '"a b" ; echo ran')).toBe(output);
});

testConfined("a skill's arguments never run, and rules judge the command with them in it", async () => {
  const body = 'Got: !`echo "$(echo $ARGUMENTS)"`\n!`git $0`';
  const world = await createWorld({ homeFiles: { ".claude/commands/issue.md": skill("An issue", body) } });
  await world.repl(["/issue push a; touch ran"], ["--no-checkpoints", "--disallowed-tools", "Bash(git push *)"]);
  expect(lastText(world.api.requests[0])).toContain("Got: push a; touch ran\n[`git push` was not run");
  expect(world.exists("ran")).toBe(false);
});

test("with no skill, or no Skill tool, nothing is sent; a long list is shortened and names every skill", async () => {
  const world = await createWorld({ files: { ".claude/skills/.keep": "" } });
  await world.print("--no-sandbox");
  writeFiles(
    world.home,
    Object.fromEntries(
      Array.from({ length: 100 }, (_, at) => [`.claude/skills/s${at}/SKILL.md`, skill("word ".repeat(200))]),
    ),
  );
  await world.print("--no-sandbox", "--tools", "Read");
  expect(JSON.stringify(world.api.requests)).not.toMatch(/skill/i);

  world.api.replies.push(call("Skill", { skill: "s99" }));
  const { stderr } = await world.print("--no-sandbox", "--context-window", "40000");
  const list = listOf(world.api.requests.at(-1));
  expect(list).toHaveLength(100);
  expect(list.join("\n").length).toBeLessThanOrEqual(20_000);
  expect(stderr).toContain("descriptions were shortened");
  expect(world.api.results()[0].text).toContain("BODY");

  await world.print("--no-sandbox", "--context-window", "40000", "-c");
  expect(JSON.stringify(world.api.requests.at(-1)).match(/- s99:/g)).toHaveLength(1);
});

test("an escaped field of awk reaches the model without its backslash", async () => {
  const body = "Run awk '{print \\$1}' on $0.";
  const world = await createWorld({ homeFiles: { ".claude/commands/first.md": skill("A column", body) } });
  await world.repl(["/first a.txt b.txt"], ["--no-checkpoints"]);
  expect(lastText(world.api.requests[0])).toContain("Run awk '{print $1}' on a.txt.");
});
