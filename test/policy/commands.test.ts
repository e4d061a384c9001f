import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { command, createPolicies, decide } from "../support/policy.js";
import { createWorld, tempDir, testWith } from "../support/world.js";

testWith("bwrap")("every part of a compound command must be allowed", async () => {
  const sneaky = [
    "&& touch marker",
    "; touch marker",
    "\ntouch marker",
    "$(touch marker)",
    "`touch marker`",
    "> marker",
    "| tee marker",
    "& touch marker",
    "<(touch marker)",
    "2>marker",
  ];
  const commands = ["ls && wc -l a.txt", ...sneaky.map((rest) => `git status ${rest}`)];
  const world = await createWorld({
    files: { "a.txt": "1\n2\n" },
    replies: [{ calls: commands.map((text) => ["Bash", { command: text }]) }],
  });
  await world.print("--allowedTools", "Bash(git status *),Bash(ls),Bash(wc:*)");
  const [allowed, ...others] = world.api.results();
  expect(allowed.text).toContain("2 a.txt");
  expect(others.map(({ text }) => text.slice(0, 6))).toEqual(sneaky.map(() => "Denied"));
  expect(world.exists("marker")).toBe(false);
});

test("an allow rule is exact, a prefix on a word boundary, or has wildcards", async () => {
  const policy = createPolicies().make({
    mode: "manual",
    allow: ["Bash(npm test)", "Bash(node *)", "bash(make:*)", "Bash(git * main)", "Bash(a && b > c)"],
  });
  const allowed = [
    "npm test",
    " npm  test ",
    "node",
    "node -e '1; 2'",
    "make all 2>&1 >/dev/null",
    "git merge main",
    "a && b > c",
    "node $HOME | make",
    "node <<'E'\n$(rm x)\nE",
    "npm test # rm",
  ];
  const asked = [
    "npm test x",
    "nodejs",
    "make-it",
    "git merge next",
    "a",
    "X=1 node",
    "PATH=.; node",
    "node 'open",
    "node <<E\n$(rm x)\nE",
    "node $((x))",
    `node \${x@P}`,
    "node() { rm x; }; node",
    "git x; rm main",
    "",
    "node < /etc/passwd",
  ];
  for (const text of allowed) expect(await decide(policy, command(text)), text).toBe("allow");
  for (const text of asked) expect(await decide(policy, command(text)), text).toBe("ask");
});

test("a deny rule sees through quoting, paths, wrappers and nested shells, and asks where it cannot see", async () => {
  const policy = createPolicies().make({ mode: "bypassPermissions", deny: ["Bash(rm *)", "Bash(git push *)"] });
  const denied = [
    "ls; rm x",
    "'r'm x",
    "\\rm x",
    "/bin/rm x",
    "X=1 rm x",
    "sudo -u me rm x",
    "timeout 5 env A=b rm x",
    "ls | xargs -0 rm",
    "find . -exec rm {} +",
    "bash -lc 'rm x'",
    "eval rm x",
    "sh <<E\nrm x\nE",
    "echo $(rm x)",
    "for f in *; do rm $f; done",
    "f() { rm x; }",
    "git -C app push",
    "git  push",
    "trap 'rm x' EXIT",
    "$'\\x72m' x",
  ];
  const unclear = [
    "$cmd x",
    "r$(echo m) x",
    "{rm,x}",
    "/bin/r? x",
    "echo rm x | sh",
    "if then",
    'eval "$cmd"',
    "env $cmd x",
    'bash -c "$cmd"',
  ];
  const fine = [
    "echo rm x",
    "rmdir x",
    "git commit -m 'git push'",
    "grep -r rm .",
    "[ -f x ] && ls",
    "bash build.sh",
    "$VENV/bin/pip list",
    "timeout 5 ls $dir",
    "ls | xargs -I{} echo {}",
    "env A=$b make",
  ];
  for (const [texts, decision] of [
    [denied, "deny"],
    [unclear, "ask"],
    [fine, "allow"],
  ]) {
    for (const text of texts) expect.soft(await decide(policy, command(text)), text).toBe(decision);
  }
});

test("a command nested past the limit, or too deep for the parser, asks", async () => {
  const policy = createPolicies().make({ deny: ["Bash(rm *)"] });
  expect(await decide(policy, command(`${"eval ".repeat(8)}ls`))).toBe("allow");
  expect(await decide(policy, command(`${"eval ".repeat(9)}ls`))).toBe("ask");
  expect(await decide(policy, command(`${"echo $(".repeat(3000)}ls${")".repeat(3000)}`))).toBe("ask");
});

test("bash itself agrees: what `ok *` allows runs nothing else, and what a deny rule lets by never runs `bad`", async () => {
  const { make } = createPolicies();
  const [allowing, denying] = [make({ mode: "manual", allow: ["Bash(ok *)"] }), make({ deny: ["Bash(bad *)"] })];
  const joints = [
    " ",
    " ",
    ";",
    "\n",
    "&&",
    "|",
    "&",
    "#",
    "\\",
    "\\\n",
    "'",
    '"',
    "`",
    "$(",
    "(",
    ")",
    "{ ",
    "}",
    "${x:-",
    "$'",
    "<(",
    ">",
    ">&",
    "<<E\n",
    "\nE\n",
    "<<<",
    "!",
    "=",
    "\r",
    "$",
  ];
  const piece = fc.constantFrom(...joints, "ok", "ok ", "bad", "bad ", " bad");
  const wrapped = fc.tuple(
    fc.constantFrom(["", ""], ["'", "'"], ['"', '"'], ["$(", ")"], ["`", "`"], ["${x:-", "}"], ["<<E\n", "\nE\n"]),
    fc.array(piece, { maxLength: 4 }),
  );
  const line = fc
    .array(wrapped, { minLength: 1, maxLength: 3 })
    .map((parts) => `ok ${parts.map(([[open, close], inner]) => open + inner.join("") + close).join("")}`);
  const lines = [...new Set(fc.sample(line, { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 500) }))].filter(
    (text) => /bad|>/.test(text),
  );

  async function effectsOf(policy) {
    const passed = [];
    for (const text of lines) if ((await decide(policy, command(text))) === "allow") passed.push(text);
    expect(passed.length).toBeGreaterThan(30);
    const cwd = tempDir();
    const script = `ok() { :; }; bad() { printf '%q\\n' "$line" >&9; }; exec 9>&1
      while IFS= read -rd '' line; do (eval "$line"; wait) </dev/null >/dev/null 2>&1; done`;
    const { stdout } = spawnSync("bash", ["--norc", "-c", script], {
      cwd,
      env: { PATH: process.env.PATH },
      input: `${passed.join("\0")}\0`,
      encoding: "utf8",
    });
    return { ran: stdout, files: readdirSync(cwd) };
  }
  expect(await effectsOf(allowing)).toEqual({ ran: "", files: [] });
  expect((await effectsOf(denying)).ran).toBe("");
  // The oracle does notice.
  expect((await effectsOf(make())).ran).not.toBe("");
});

test("a quoted here-document in an argument is only text, unless bash could run a part of it", async () => {
  const policy = createPolicies().make({ mode: "manual", allow: ["Bash(git commit *)"] });
  const commit = (inner) => command(`git commit -m "$(${inner}\n)"`);
  expect(await decide(policy, commit("cat <<'EOF'\nFix it (again)\n\nIt cost $5; rm x\nEOF"))).toBe("allow");
  const quoting = commit("cat <<'EOF'\nDon't run `rm x` or \"$(rm x)\"\nEOF");
  expect(await decide(policy, quoting)).toBe(process.platform === "darwin" ? "ask" : "allow");
  const asked = [
    "cat <<EOF\n$(rm x)\nEOF",
    "cat secret <<'EOF'\na\nEOF",
    "cat <<'EOF' >file\na\nEOF",
    "cat <<'EOF' | sh\nrm x\nEOF",
    "cat <<'EOF'\na\nEOF\nrm x",
    "cat <<'EOF'\na\nEOF\nrm x\nEOF",
    "cat <<'EOF'\na\nEOF)\"; rm x; echo \"$(\nEOF",
  ];
  for (const inner of asked) expect(await decide(policy, commit(inner)), inner).toBe("ask");
});
