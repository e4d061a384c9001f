import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { command, createPolicies, decide } from "../support/policy.js";

test("an allow rule and an excluded command see through harmless wrapping, and no other", async () => {
  const { make, cwd, at } = createPolicies({ "sub/Makefile": "" });
  symlinkSync(cwd, at("link"));
  const policy = make({ mode: "manual", allow: ["Bash(make test)", "Bash(git status)"] });
  const excluding = make({ excludedCommands: ["make test", "git status"] });
  const harmless = [
    `cd ${cwd} && make test`,
    `cd "${cwd}/"; make test`,
    "(cd . && make test)",
    `make -C ${cwd} test`,
    `git -C '${cwd}' --no-pager status`,
    "make test 2>&1 | tail -20",
    "make test |& grep -E 'FAIL|ok' -A 3 | sort -u | head -n 5",
    'make test | grep -v "^a\\|b" | wc -l',
    "timeout -k 5 60s make test",
    "time nice -n 10 make test",
    'CI=true NO_COLOR="1" GIT_PAGER=cat make test',
    "timeout 60 env NODE_ENV=test make test",
    "set -euo pipefail; export CI=1; make test || true",
    'make test; echo "exit: $?"',
    `make test | tail; echo \${PIPESTATUS[0]}`,
    "pwd && git status && echo --- && make test",
  ];
  const more = [
    ...["sub", "..", "link", "link/..", "/", "-", "", "~", "$X", ". x", "'.'/sub"].map((to) => `cd ${to} && make test`),
    "make -C sub test",
    "git -C sub status",
    "git -c core.pager=x status",
    ...["PATH=.", "LD_PRELOAD=x", "PAGER=sh", "NODE_ENV=production", "CI=$(x)", "LANG=../x", "XCI=1"].flatMap((set) => [
      `${set} make test`,
      `env ${set} make test`,
      `export CI=1 ${set}; make test`,
    ]),
    ...["sudo", "xargs", "env -C sub", "timeout 5 rm", "timeout $X", "./timeout 5"].map((by) => `${by} make test`),
    ...["tee x", "tail x", "tail -f", "cat x", "sort -o x", "uniq - x", "sh", "tail >x"].map(
      (to) => `make test | ${to}`,
    ),
    ...["a x", "-r a", "-f x", "'-fx'", "*", "{a,x}", "$X", '"$X"'].map((words) => `make test | grep ${words}`),
    "make test; cat",
    "make test; echo $HOME",
    'make test; echo "\\\\$HOME"',
    "make test; echo *",
    "echo y | make test",
    "(echo y) | make test",
    "while true; do make test; done",
    "timeout 5 make test install",
    "echo alone",
  ];
  for (const text of [...harmless, ...more]) {
    expect.soft(await decide(policy, command(text)), text).toBe(harmless.includes(text) ? "allow" : "ask");
    expect.soft(await excluding.runsUnsandboxed(text), text).toBe(harmless.includes(text));
  }
});

test("a deny rule sees every spelling that an allow rule sees", async () => {
  const policy = createPolicies().make({ mode: "manual", allow: ["Bash(make *)"], deny: ["Bash(make deploy)"] });
  expect(await decide(policy, command("CI=1 timeout 5 make -C . deploy | tail"))).toBe("deny");
});

test('"always" offers the prefix of a wrapped command, and then covers that line', async () => {
  const { make, cwd } = createPolicies();
  const policy = make();
  const offer = async (text) => (await policy.judge(...command(text, true))).always;
  const line = `cd ${cwd} && git push origin x 2>&1 | tail -3`;
  expect((await offer("cd sub && timeout 9 git push")).excludedCommands).toEqual(["git push *"]);
  expect((await offer("git push | sh")).excludedCommands).toEqual(["git push | sh"]);
  expect((await offer(line)).excludedCommands).toEqual(["git push *"]);
  await policy.grant(await offer(line));
  expect(await policy.runsUnsandboxed(line)).toBe(true);
  expect(await policy.runsUnsandboxed("cd sub && git push")).toBe(false);
});

test("bash itself agrees: a wrapped `ok` runs in the work dir, with no argument, and no file is read or made", async () => {
  const { make, cwd, at } = createPolicies({ secret: "a LEAK\n" });
  mkdirSync(at("sub"));
  const policy = make({ mode: "manual", allow: ["Bash(ok)"] });
  const word = fc.constantFrom(..."a . sub secret * -1 -n -r -v -o 'a' \"a\" ' \" \\ $? $X ~ {a,secret} >x".split(" "));
  const simple = fc
    .tuple(fc.constantFrom(..."cd echo grep tail cat sort true CI=1".split(" ")), fc.array(word, { maxLength: 2 }))
    .map(([name, words]) => [name, ...words].join(" "));
  const line = fc
    .tuple(fc.option(simple), fc.constantFrom(" ", "&&", ";", "|"), fc.constantFrom("|", "|", ";"), simple)
    .map(([before, first, second, after]) => `${before ? before + first : ""}ok${second}${after}`);
  const passed = [];
  for (const text of new Set(fc.sample(line, { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 600) }))) {
    if ((await decide(policy, command(text))) === "allow") passed.push(text);
  }
  expect(passed.length).toBeGreaterThan(20);
  const script = `X=LEAK; ok() { [ "$PWD" = "$0" ] && [ $# = 0 ] && ! read -r _ || echo LEAK >&9; }; exec 9>&1
    while IFS= read -rd '' line; do (eval "$line") </dev/null 2>/dev/null; done`;
  const run = (lines) =>
    spawnSync("bash", ["--norc", "-c", script, cwd], {
      cwd,
      env: { PATH: process.env.PATH },
      input: `${lines.join("\0")}\0`,
      encoding: "utf8",
    }).stdout;
  expect(run(passed)).not.toMatch(/LEAK/);
  expect(readdirSync(cwd)).toEqual(["secret", "sub"]);
  expect(run(["cd sub; ok"])).toContain("LEAK");
});
