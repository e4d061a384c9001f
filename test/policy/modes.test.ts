import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { command, createPolicies, decide, external, host } from "../support/policy.js";
import { createWorld, testWith, writeFiles } from "../support/world.js";

// mode: an edit in the work dir, a sandboxed command, anything else
const TABLE = {
  auto: ["allow", "allow", "ask"],
  acceptEdits: ["allow", "ask", "ask"],
  manual: ["ask", "ask", "ask"],
  plan: ["deny", "allow", "ask"],
  dontAsk: ["deny", "deny", "deny"],
  bypassPermissions: ["allow", "allow", "allow"],
};
const MODES = Object.keys(TABLE);

test.each(Object.entries(TABLE))("the mode table, cell by cell: %s", async (mode, [edits, commands, others]) => {
  const { make, read, edit } = createPolicies();
  const policy = make({ mode });
  expect(await decide(policy, read("a.txt"))).toBe("allow");
  expect(await decide(policy, edit("a.txt"))).toBe(edits);
  expect(await decide(policy, command("make"))).toBe(commands);
  const anythingElse = [
    read("../outside/a"),
    read("../home/.ssh/id"),
    edit("../outside/a"),
    command("make", true),
    external("mcp__a__b"),
    host("a.test"),
  ];
  for (const call of anythingElse) expect(await decide(policy, call), JSON.stringify(call)).toBe(others);
  for (const path of [".git/hooks/pre-commit", ".mcp.json", ".minicoder/settings.json", "sub/.CLAUDE/x", ".agents/x"]) {
    expect(await decide(policy, edit(path)), path).toBe(mode === "plan" ? "deny" : others);
  }
  // --no-sandbox counts as sandboxed, except in plan mode. With no sandbox at all, a command asks.
  expect(await decide(make({ mode, sandbox: "off" }), command("make"))).toBe(mode === "plan" ? "ask" : commands);
  expect(await decide(make({ mode, sandbox: "none" }), command("make"))).toBe(others);
});

test.each(MODES)("deny rules beat allow rules and hooks in %s, and ask rules beat both", async (mode) => {
  const { make, read, edit } = createPolicies();
  const rules = ["Read(.env)", "Edit(lock.json)", "Bash(rm *)", "mcp__db", "WebFetch(domain:*.bad.test)"];
  const calls = [read("app/.env"), command("rm x"), external("mcp__db__drop"), host("A.bad.test.:8080")];
  for (const call of [...calls, edit("lock.json", "Write"), edit(".env")]) {
    expect(await decide(make({ mode, deny: rules, allow: rules }), call, "allow")).toBe("deny");
  }
  for (const call of calls) {
    expect(await decide(make({ mode, ask: rules, allow: rules }), call, "allow")).toBe(
      mode === "dontAsk" ? "deny" : "ask",
    );
  }
});

test("plan mode beats allow rules, hooks and excluded commands", async () => {
  const { make, edit, cwd } = createPolicies();
  const policy = make({ mode: "plan", allow: ["Edit", "Edit(**)", "Bash"], excludedCommands: ["make *"] });
  expect(await decide(policy, edit("a"), "allow")).toBe("deny");
  expect(await decide(policy, edit("../outside/a"), "allow")).toBe("ask");
  expect(await decide(policy, command("make", true), "allow")).toBe("ask");
  expect(await policy.runsUnsandboxed("make")).toBe(false);
  expect((await policy.sandboxPaths()).writable).not.toContain(cwd);
});

test("an allow rule for a tool, or a project's hook, never widens the work dir or lifts the sandbox", async () => {
  const { make, read, edit } = createPolicies();
  for (const [allow, hook] of [[["Read", "Edit", "Bash", "Edit(**)"]], [[], "confined"]]) {
    const policy = make({ mode: "manual", allow });
    for (const call of [edit("a"), command("make")]) expect(await decide(policy, call, hook)).toBe("allow");
    for (const call of [read("../outside/a"), edit("../outside/a"), edit(".git/config"), command("make", true)]) {
      expect(await decide(policy, call, hook), JSON.stringify(call)).toBe("ask");
    }
  }
});

testWith("bwrap")("with nobody to ask a call is denied at once, and names the flag that allows it", async () => {
  const world = await createWorld();
  writeFiles(world.outside, { "a.txt": "far away" });
  const calls = [
    ["Read", { file_path: join(world.outside, "a.txt") }],
    ["Write", { file_path: "new.txt", content: "x" }],
    ["Bash", { command: "touch 'it is'" }],
  ];
  world.api.replies.push({ calls }, "the answer");
  const { code, stdout } = await world.print("--permission-mode", "default", "--output-format", "json");
  expect(code).toBe(0);
  expect(stdout).not.toContain("\x1b");
  expect(JSON.parse(stdout).permission_denials.map((denial) => denial.tool_name)).toEqual(["Read", "Write", "Bash"]);
  expect(world.api.results().map(({ text }) => /--.*/.exec(text)?.[0])).toEqual([
    `--add-dir ${world.outside}.`,
    "--permission-mode acceptEdits or --allowedTools Write.",
    "--allowedTools 'Bash(touch '\\''it is'\\'')' or --permission-mode auto.",
  ]);
  expect(world.exists("new.txt") || world.exists("it is")).toBe(false);

  world.api.replies.push({ calls });
  await world.print("--add-dir", world.outside, "--allowedTools", "Write,Bash(touch 'it is')");
  expect(world.api.results().map(({ isError }) => isError)).toEqual([false, false, false]);
});

testWith("bwrap")("/mode and /permissions change what the next call may do", async () => {
  const touch = (name) => [{ calls: [["Bash", { command: `touch ${name}` }]] }, "ok"];
  const world = await createWorld({
    replies: ["planned", "asked", "allowed", "removed", "../outside/x"].flatMap(touch),
  });
  const { stdout } = await world.repl([
    ...["/mode plan", "go", "/mode accept-edits", "go", "/permissions allow Bash(touch *)", "go", "/permissions"],
    ...["/permissions remove Bash(touch *)", "go", "/mode bypassPermissions", "go"],
    ...["/mode", "/mode yolo", "/permissions allow Bash(", "/permissions remove Read", "/permissions grant x"],
  ]);
  expect(["planned", "asked", "allowed", "removed"].filter(world.exists)).toEqual(["allowed"]);
  expect(existsSync(join(world.outside, "x"))).toBe(false);
  expect(stdout).toMatch(/allow +Bash\(touch \*\)/);
  expect(stdout).toContain("bypassPermissions (now)");
  for (const message of ['no permission mode "yolo"', '"Bash(" is not a rule', "There is no rule Read"])
    expect(stdout).toContain(message);
});
