import { symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { read, runCalls, userText } from "../../support/calls.js";
import { cappedWorld, many } from "../../support/limits.js";
import { createWorld } from "../../support/world.js";

const GIT = { ".git/HEAD": "ref: refs/heads/feature/x\n" };
const rulesIn = (value) => JSON.stringify(value).match(/RULE-[\w-]+/g) ?? [];

test("from a subfolder, each instruction comes once, the user's first and the nearest last", async () => {
  const world = await createWorld({
    homeFiles: {
      ".minicoder/AGENTS.md": "RULE-user @~/more.md",
      "more.md": "RULE-more",
      ".claude/CLAUDE.md": "RULE-no",
    },
    files: {
      ...GIT,
      "../AGENTS.md": "RULE-above-the-repository",
      "AGENTS.md": "RULE-root. See @docs/a\\ b.md, mail me@example.com, use @types/node and `@docs/code.md`.",
      "docs/a b.md": "\uFEFFRULE-import\r\n@../AGENTS.md\r\n```\r\n@code.md\r\n```\r\n",
      "docs/code.md": "RULE-only-quoted",
      "app/AGENTS.md": Buffer.from("\uFEFFRULE-app é", "utf16le"),
      "app/CLAUDE.md": "@AGENTS.md\n",
      "other/AGENTS.md": "RULE-elsewhere",
    },
  });
  symlinkSync("AGENTS.md", world.path("CLAUDE.md"));
  const { stderr } = await world.run(["app", "-p", "go"]);
  const [body] = world.api.requests;
  expect(rulesIn(body)).toEqual(["RULE-user", "RULE-more", "RULE-root", "RULE-import", "RULE-app"]);
  expect(userText(body)).toContain("RULE-app é\n");
  expect(userText(body)).toContain(`Git: a repository at ${world.cwd}, on branch feature/x`);
  expect(JSON.stringify([body.system, body.tools])).not.toContain(world.root);
  expect(stderr).not.toContain("warning");
});

test("a project's instructions and imports obey the read policy", async () => {
  const world = await createWorld({
    homeFiles: { ".ssh/id": "RULE-key", ".claude/CLAUDE.md": "RULE-user @~/../project/planted.md" },
    files: {
      "../outside/a.md": "RULE-outside",
      "../outside/b.md": "RULE-linked",
      "../outside/c.md": "RULE-through-the-user",
      "AGENTS.md": "RULE-root @~/.ssh/id @../outside/a.md @.env @logo.png",
      "planted.md": "@../outside/c.md",
      ".env": "RULE-denied",
      "logo.png": Buffer.alloc(9),
    },
  });
  symlinkSync("../outside/b.md", world.path("CLAUDE.md"));
  const { stderr } = await world.print("--disallowedTools", "Read(.env)");
  expect(rulesIn(world.api.requests)).toEqual(["RULE-user", "RULE-root"]);
  expect(stderr.match(/Skipped the instructions/g)).toHaveLength(6);
});

test("instructions are whole up to their limit; a cut is told to both, and causes no compaction", async () => {
  const sized = (characters) => `${"x".repeat(characters - 10)}\nRULE-last`;
  const world = await createWorld();
  for (const [size, flags, isCut] of [
    [100_000, [], false],
    [100_001, [], true],
    [400_000, ["--context-window", "8000"], true],
  ]) {
    world.write({ "AGENTS.md": sized(size) });
    world.api.requests.length = 0;
    const { stderr } = await world.print(...flags);
    expect(rulesIn(world.api.requests)).toEqual(["RULE-last"]);
    expect(stderr.includes("AGENTS.md was cut")).toBe(isCut);
    expect(userText(world.api.requests[0]).includes("was cut to fit")).toBe(isCut);
  }
});

test("imports go five deep and no further", async () => {
  const chain = [1, 2, 3, 4, 5, 6].map((depth) => [`${depth}.md`, `RULE-${depth} @${depth + 1}.md`]);
  const world = await createWorld({ files: { "AGENTS.md": "@1.md", ...Object.fromEntries(chain) } });
  expect((await world.print()).stderr).toContain("Skipped the instructions in 6.md");
  expect(rulesIn(world.api.requests)).toEqual(["RULE-1", "RULE-2", "RULE-3", "RULE-4", "RULE-5"]);
});

test("a subfolder's instructions come once with its first file, and outlive a resume and a summary", async () => {
  const files = { "AGENTS.md": "RULE-root", "a/AGENTS.md": "RULE-a", "a/b/x": "x", "a/y": "y", "c/x": "x" };
  const world = await createWorld({
    files: { ...files, "c/CLAUDE.md": "RULE-c", "node_modules/p/AGENTS.md": "RULE-package", "node_modules/p/x": "x" },
  });
  await runCalls(world, [read("a/b/x"), read("a/y"), read("node_modules/p/x")]);
  expect(world.api.requests.map(rulesIn)).toEqual([["RULE-root"], ["RULE-root", "RULE-a"]]);

  world.api.replies.push({ calls: [read("a/y")] }, "long ".repeat(3000), "the summary");
  await world.repl(["look at @c/x", "/compact", "next"], ["-c"]);
  expect(rulesIn(world.api.requests[3])).toEqual(["RULE-root", "RULE-a", "RULE-c"]);
  expect(JSON.stringify(world.api.requests.at(-1))).toContain("the summary");
  expect(rulesIn(world.api.requests.at(-1))).toEqual(["RULE-root", "RULE-a", "RULE-c"]);
});

test("the first message stays as it was, and a resume appends only what has changed", async () => {
  const world = await createWorld({ files: { ...GIT, "AGENTS.md": "RULE-old", a: "a", b: "b", c: "c" } });
  await runCalls(world, [read("a"), read("b"), read("c")]);
  const [first] = world.api.requests;
  expect(Buffer.byteLength(JSON.stringify(first))).toBeLessThan(5900);
  await world.print("-c");
  expect(userText(world.api.requests.at(-1), -1)).toBe("go");

  world.write({ "AGENTS.md": "RULE-new", ".git/HEAD": `${"abcd1".repeat(8)}\n`, ".git/MERGE_HEAD": "", a: "A" });
  await world.print("-c");
  const last = world.api.requests.at(-1);
  expect(userText(last)).toBe(userText(first));
  expect(userText(last, -1)).toContain("detached at abcd1ab, in the middle of a merge");
  expect(userText(last, -1)).toContain("since you last read them: a\n");
  expect(rulesIn(last)).toEqual(["RULE-old", "RULE-new"]);
});

test("an import is found in whatever Markdown or punctuation surrounds it", async () => {
  const forms =
    `- **@X**|*@X*|_@X_|__@X__:|~~@X~~|(@X)|(see **@X**).|[@X](X)|"@X"|“@X”|<@X>|>@X|@X#part|@X's|@X...|@X—it
    |参照：@X。|@Xを読む|@nothing,@X`.split(/\s*\|/);
  const written = [...forms, "a|@X|b"].map((form, at) => form.replaceAll("X", `docs/__${at}_(a).md`));
  const docs = written.map((_, at) => [`docs/__${at}_(a).md`, `RULE-${at}`]);
  const noImports = "me@no.md node_modules/@no.md \\@no.md @no.md.bak @no.md_old `@no.md`";
  const files = { "CLAUDE.md": [...written, noImports].join("\n"), "no.md": "RULE-no", ...Object.fromEntries(docs) };
  const world = await createWorld({ files: { ...files, "AGENTS.md": "@b.mdより先にRULE-kept", "b.md": "b" } });
  expect((await world.print()).stderr).not.toContain("warning");
  expect(rulesIn(world.api.requests)).toEqual(["RULE-kept", ...docs.map(([, text]) => text)]);
});

test("300 rules or imports give one warning, and crowd out no other instructions", async () => {
  const rules = (folder, size) => many(300, (n) => [`${folder}/${n}.md`, `RULE-many-${n} `.padEnd(size, "x")]);
  const imports = [".claude/CLAUDE.md", many(300, (n) => `@more/${n}.md`).join("\n")];
  const own = "RULE-own ".padEnd(20_000, "y");
  for (const [homeFiles, warnings] of [
    [rules(".claude/rules", 20), [/last 200 instruction files of \S+rules: the limit is 100/]],
    [[imports, ...rules(".claude/more", 20)], [/last 201 instruction files of \S+CLAUDE.md: the limit is 100/]],
    [rules(".claude/rules", 5000), [/last 200 instruction files/, /was cut.* 99 others/]],
  ]) {
    const files = { "AGENTS.md": own, ".claude/rules/a.md": "RULE-project" };
    const world = await cappedWorld({ files, homeFiles: Object.fromEntries(homeFiles) });
    const { stderr } = await world.print();
    expect(stderr.match(/^warning.*/gm)).toEqual(warnings.map((warning) => expect.stringMatching(warning)));
    expect(userText(world.api.requests[0])).toContain(own);
    expect(rulesIn(world.api.requests).slice(-2)).toEqual(["RULE-own", "RULE-project"]);
  }
});
