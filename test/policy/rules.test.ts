import { symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isRule, matchesWildcard, splitRules } from "../../src/policy/rules.js";
import { command, createPolicies, decide, external, host } from "../support/policy.js";
import { createWorld, testWith } from "../support/world.js";

const SEED = { seed: 1, numRuns: 100 };
const made = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((all) => all.join(""));

test("a flag's rules split on commas and spaces outside parentheses", () => {
  expect(splitRules("Read, Bash(git log --format=(a,b) *) Edit,,Bash (ls)")).toEqual([
    "Read",
    "Bash(git log --format=(a,b) *)",
    "Edit",
    "Bash(ls)",
  ]);
});

test("wildcards match as a regular expression would", () => {
  fc.assert(
    fc.property(made("a", "b", "*", " "), made("a", "b", " ", "\n"), (pattern, text) => {
      expect(matchesWildcard(pattern, text)).toBe(new RegExp(`^${pattern.replaceAll("*", ".*")}$`, "s").test(text));
    }),
    { ...SEED, numRuns: 1000 },
  );
});

test("no rule makes the policy throw, and no deny rule makes it allow more", async () => {
  const { make, read, edit } = createPolicies({ "a/b": "" });
  const specifier = made(
    "a",
    "b",
    "/",
    "*",
    "**",
    "?",
    "[",
    "]",
    "[!",
    "z-a",
    "-",
    "{",
    ",",
    "}",
    "\\",
    "(",
    ")",
    ".",
    "é",
    "\n",
    " ",
    "^",
    "$",
    "|",
    "\0",
  );
  const rule = fc
    .tuple(fc.constantFrom("Read", "Edit", "Bash", "WebFetch", "*"), specifier)
    .map(([tool, text]) => `${tool}(x${text})`);
  await fc.assert(
    fc.asyncProperty(rule, async (text) => {
      expect(isRule(text)).toBe(true);
      const policy = make({ mode: "manual", deny: [text] });
      for (const call of [edit("a/b"), read("../outside/a"), command("a b"), host("a.b")])
        expect(await decide(policy, call)).not.toBe("allow");
      await policy.sandboxPaths();
    }),
    SEED,
  );
});

test.each([
  [".env", [".env", "a/b/.env"], [".envrc", "a.env"]],
  ["./.env", [".env"], ["a/.env"]],
  ["*.pem", ["k.pem", "a/.k.pem"], ["k.pem.txt"]],
  ["secrets/", ["secrets/a/b", "x/secrets/a"], ["secrets2/a"]],
  ["/config/*.json", ["config/a.json"], ["config/a/b.json", "x/config/a.json"]],
  ["src/**/*.{key,crt}", ["src/a.key", "src/a/b/c.crt"], ["a.key", "src/a.txt"]],
  ["app/[id]/page.ts", ["app/[id]/page.ts", "app/i/page.ts"], ["app/x/page.ts"]],
  ["~/notes/**", ["../home/notes/a"], ["notes/a"]],
])("the path rule %s binds the file tools and the sandbox alike", async (glob, covered, spared) => {
  const { make, read, at } = createPolicies(Object.fromEntries([...covered, ...spared].map((path) => [path, ""])));
  const policy = make({ deny: [`Read(${glob})`] });
  const { hidden } = await policy.sandboxPaths();
  for (const path of [...covered, ...spared]) {
    expect(await decide(policy, read(path)), path).toBe(covered.includes(path) ? "deny" : "allow");
    expect(
      hidden.some((root) => `${at(path)}/`.startsWith(`${root}/`)),
      path,
    ).toBe(covered.includes(path));
  }
});

test("a deny rule with one slash may mean an absolute path, but never hides a system folder", async () => {
  const { make, read, outside } = createPolicies();
  const policy = make({ deny: [`Read(${outside}/**)`, "Read(/lib/**)"] });
  expect(await decide(policy, read("../outside/a"))).toBe("deny");
  expect((await policy.sandboxPaths()).hidden.filter((path) => /^(\/usr)?\/lib$/.test(path))).toEqual([]);
});

test("a deny rule follows a link with the denied name, and an allow rule follows none in the project", async () => {
  const { make, read, edit, at, outside } = createPolicies({ "shared.cfg": "", "app/x": "" });
  symlinkSync("../shared.cfg", at("app/.env"));
  symlinkSync(outside, at("out"));
  const policy = make({ deny: ["Read(.env)"], allow: ["Edit(out/**)"] });
  expect(await decide(policy, read("shared.cfg"))).toBe("deny");
  expect(policy.canRead(at("shared.cfg"))).toBe(false);
  expect(await decide(policy, edit("../outside/a"))).toBe("ask");
});

test("only a rule or folder that names a secret or protected path opens it", async () => {
  const { make, read, edit, home, outside } = createPolicies();
  const wide = make({ addDirs: [home], allow: ["Read(~/**)"] });
  expect(await decide(wide, read("../home/notes"))).toBe("allow");
  expect(await decide(wide, read("../home/.aws/credentials"))).toBe("ask");
  expect(await decide(wide, edit("../home/.gitconfig"))).toBe("ask");
  const named = make({ allow: ["Read(~/.aws/config)", "Edit(.claude/skills/**)", `Edit(/${outside}/**)`] });
  for (const call of [read("../home/.aws/config"), edit(".claude/skills/a/SKILL.md"), edit("../outside/a")])
    expect(await decide(named, call)).toBe("allow");
  for (const call of [read("../home/.aws/credentials"), edit(".claude/settings.json")])
    expect(await decide(named, call)).toBe("ask");
  expect((await named.sandboxPaths()).writable).toContain(outside);
});

test("rules name MCP servers and tools", async () => {
  const policy = createPolicies().make({ allow: ["mcp__a", "mcp__b__*", "mcp__c__get", "mcp__my.db"] });
  for (const tool of ["mcp__a__x", "mcp__b__x", "mcp__c__get", "mcp__my_db__x"])
    expect(await decide(policy, external(tool))).toBe("allow");
  for (const tool of ["mcp__ab__x", "mcp__c__get_all"]) expect(await decide(policy, external(tool))).toBe("ask");
});

test('"always" covers the call that was shown and no other', async () => {
  const { make, read, edit } = createPolicies();
  const name = made("a", "*", " ", "?", "(", ")", ":*", "\\", "\n", "[a]");
  const kinds = [
    (text) => command(`${text} `),
    (text) => edit(`f${text}`),
    (text) => read(`../outside/f${text}`),
    (text) => host(`${text.replace(/\s|:/g, "")}.test`),
  ];
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...kinds), name, name, async (kind, shown, other) => {
      const policy = make({ mode: "manual" });
      await policy.grant((await policy.judge(...kind(shown))).always);
      expect(await decide(policy, kind(shown))).toBe("allow");
      for (const call of [kind(other), kind(shown.trim()), kind(`${shown}a`), command(`${shown} `, true)]) {
        expect(await decide(policy, call)).toBe(JSON.stringify(call) === JSON.stringify(kind(shown)) ? "allow" : "ask");
      }
    }),
    SEED,
  );
});

test('"always" is not on offer for secrets, protected files or ask rules', async () => {
  const { make, read, edit } = createPolicies();
  const policy = make({ ask: ["Bash(git push *)"] });
  for (const call of [
    read("../home/.ssh/id"),
    edit(".git/config"),
    edit("../outside/.git/config"),
    command("git push"),
  ]) {
    expect(await policy.judge(...call)).toMatchObject({ decision: "ask", always: undefined });
  }
  expect((await policy.judge(...command("git push", true))).reason).toContain("outside the sandbox");
});

test("leaving the sandbox offers a prefix only for known clients, and the prefix lifts nothing else", async () => {
  const saved = [];
  const policy = createPolicies().make({ saveExcluded: (patterns) => saved.push(...patterns) });
  const offer = async (text) => (await policy.judge(...command(text, true))).always;
  const offers = {
    "git push -u origin x": "git push *",
    "gh pr list": "gh *",
    "node x.js": "node x.js",
    "npm install x": "npm install x",
    "gh a && rm b": "gh a && rm b",
    "rm *": undefined,
  };
  for (const [text, pattern] of Object.entries(offers)) expect((await offer(text))?.excludedCommands[0]).toBe(pattern);
  await policy.grant(await offer("git push origin"));
  expect(saved).toEqual(["git push *"]);
  expect(await decide(policy, command("git push -f", true))).toBe("allow");
  for (const text of [
    "git push; rm x",
    "git push $(rm x)",
    "git push > ~/x",
    "GIT_SSH=x git push",
    "git -c a=b push",
  ]) {
    expect(await policy.runsUnsandboxed(text), text).toBe(false);
  }
});

testWith("bwrap")("deny rules bind commands too, and a bare name hides the tool", async () => {
  const settings = { permissions: { deny: ["Read(.env)", "Edit(lock.json)", "write_file"] } };
  const world = await createWorld({
    files: { "app/.env": "TOKEN=made-up", "lock.json": "{}", ".minicoder/settings.json": settings },
  });
  const calls = [
    ["Read", { file_path: join(world.cwd, "app/.env") }],
    ["Bash", { command: "cat app/.e*; mv app b; cat b/.env; echo x > lock.json; echo TOKEN=also-made-up > .env" }],
    ["Bash", { command: "grep -r TOKEN= ." }],
  ];
  world.api.replies.push({ calls });
  expect(await world.print()).toMatchObject({ code: 0 });
  expect(world.api.results()[0].text).toBe("Denied: the rule Read(.env) denies it.");
  expect(JSON.stringify(world.api.results())).not.toContain("made-up");
  expect(world.read("lock.json")).toBe("{}");
  expect(world.api.requests[0].tools.map(({ name }) => name)).not.toContain("Write");
});

test("a deny or ask rule whose tool is misspelt or left out gets one warning, and a sound one none", async () => {
  const sound = [
    "Bash(rm *)",
    "write_file",
    "WebFetch",
    "Task",
    "Skill(a)",
    "*__drop",
    "mcp__db",
    "NotebookEdit",
    "BashOutput",
  ];
  const permissions = { deny: [...sound, "Bsah(curl *)", ".env"], ask: ["WebFech"], allow: ["Raed"] };
  const world = await createWorld();
  const input = "go\n/permissions deny Edti(*.lock)\n/new\nagain\n";
  const { stdout, stderr } = await world.run([`--settings=${JSON.stringify({ permissions })}`], { input });
  expect((stdout + stderr).match(/The \w+ rule .*/g)).toEqual([
    "The deny rule Bsah(curl *) names no tool, so it has no effect. Did you mean Bash?",
    "The deny rule .env names no tool, so it has no effect. Write Tool(pattern), as in Bash(rm *) or Read(.env).",
    "The ask rule WebFech names no tool, so it has no effect. Did you mean WebFetch?",
    "The deny rule Edti(*.lock) names no tool, so it has no effect. Did you mean Edit?",
  ]);
});

test("the warning comes before any prompt, or once an extension has named its tools", async () => {
  const late = `export default ({ z }) => ({ name: "late", tools: () =>
    [{ name: "deploy", description: "Deploys", input: z.object({}), run: () => "" }] });`;
  const world = await createWorld({ files: { "late.mjs": late } });
  const warned = async (input, ...flags) => {
    const { stdout, stderr } = await world.run(["--disallowedTools=deploy,Bsah", ...flags], { input });
    return (stdout + stderr).match(/(?<=The deny rule )\w+/g);
  };
  expect(await warned("")).toEqual(["deploy", "Bsah"]);
  expect(await warned("/permissions deny deploy\ngo\n", `--extension=${join(world.cwd, "late.mjs")}`)).toEqual([
    "Bsah",
  ]);
});
