import { spawnSync } from "node:child_process";
import { stripVTControlCharacters } from "node:util";
import { expect, test } from "vitest";
import { callRows } from "../../src/frontends/repl/render/call.js";
import { watchPipes, withoutPrefix } from "../../src/shell/pipes.js";
import { bash } from "../support/fake-api.js";
import { createWorld, tempDir, writeFiles } from "../support/world.js";

/** Runs the command watched and as it is. The two must not differ in anything but the report. */
function failedStageOf(command) {
  const dir = tempDir();
  writeFiles(dir, {
    "library.sh": "false | cat; echo $BASH_SOURCE; helper() { false | cat; echo $PIPESTATUS; }; true\n",
  });
  const run = (script, env) => {
    const options = { cwd: dir, encoding: "utf8", env: { PATH: process.env.PATH, SHLVL: "1", ...env } } as const;
    const { status, stdout, stderr } = spawnSync("bash", ["-c", script], options);
    return { status, stdout, stderr };
  };
  const watched = watchPipes(command, { temp: dir });
  const result = run(watched.script, watched.env);
  expect({ ...result, stderr: withoutPrefix(result.stderr) }).toEqual(run(command, {}));
  return watched.failedStage(result.stdout + result.stderr);
}

test.each([
  ["sh -c 'echo bad; exit 3' 2>&1 | tail -20", 1, 3],
  ["echo a | sh -c 'cat; exit 2' | cat", 2, 2],
  ["cd . && false | cat && echo next; echo done", 1, 1],
  ["false | cat\ntrue | cat\n# a comment", 1, 1],
  ["(cd / && false | cat); echo after", 1, 1],
  ["{ echo a; false; } | cat", 1, 1],
  ['for n in 0 4 0; do sh -c "exit $n" | cat; done', 1, 4],
  ["trap 'echo bye' EXIT; false | cat", 1, 1],
  ["set -euC; false | cat; exit 0", 1, 1],
  ['false | cat; echo "$?"; exit 5', 1, 1],
  ['sh -c "exit 7" | cat; echo "$PIPESTATUS"; false | cat', 1, 1],
  ["for n in {1..1500}; do :; done; trap -p DEBUG; false | cat", 1, 1],
  [". ./library.sh; false | cat; echo after", 1, 1],
  ["check() { false | cat; }; check", 1, 1],
  ["no-such-program | cat", 1, 127],
  ["sh -c 'cat; exit 6' <<END | cat\ntext\nEND", 1, 6],
  ["grep a no-such-file | cat", 1, 2],
  ["diff library.sh no-such-file | head", 1, 2],
  ["diff library.sh /dev/null | head; false | head", 1, 1],
  ["grep a <no-such-file | cat", 1, 1],
  ["false | grep a | cat", 1, 1],
  ["grep zebra library.sh | sh -c 'exit 4' | cat", 2, 4],
  ["false | cat; echo a | grep b | cat", 1, 1],
  ["false | cat; grep zebra library.sh | cat", 1, 1],
  ["eval 'false | cat; true'; grep echo library.sh | cat", 1, 1],
])("the failed stage is found in: %s", async (command, stage, exitCode) => {
  expect(await failedStageOf(command)).toEqual({ stage, exitCode });
});

test.each([
  "yes | head -1",
  "yes | cat | head -1",
  "sh -c 'echo BrokenPipeError >&2; exit 1' | head -1",
  "echo a | grep b",
  "echo a | | b",
  "false | grep -q up || echo waiting",
  "false; echo 'a|b'",
  ". ./library.sh; helper; echo a | cat",
  'mkdir -p made && echo "$_" | cat',
  "env | sed -n '/^_[Pp][Ii][Pp][Ee]/p'",
  "echo a | cat\nno-such-program",
  "grep zebra library.sh | head",
  "echo a | grep b | wc -l",
  "diff library.sh /dev/null | head",
  "cmp library.sh /dev/null 2>&1 | head",
  "git --no-pager diff --no-index library.sh /dev/null | head",
  "cd . && LC_ALL=C grep -rn 'zebra|yak' . 2>/dev/null | head -5; grep yak library.sh | sort",
])("no stage has failed in: %s", async (command) => {
  expect(await failedStageOf(command)).toBeUndefined();
});

test("a failed stage reaches the model, both screens and the receipt, and a success shows its end", async () => {
  const replies = () => [
    bash("grep zebra test.sh | cat; yes | head -5 | nl"),
    bash("sh test.sh 2>&1 | tail -20"),
    "Done.",
  ];
  const files = { "test.sh": "echo 'not ok 1 - adds'; seq 10; exit 1" };
  const world = await createWorld({ files, replies: [...replies(), ...replies()] });
  const screens = [(await world.print()).stderr, (await world.repl(["go"])).stdout];
  expect(world.api.results()).toMatchObject([
    {
      isError: false,
      text: "(exit code 0, but stage 1 of a pipe failed with exit code 1)\nnot ok 1 - adds\n1\n2\n3\n4\n5\n6\n7\n8\n9\n10",
    },
  ]);
  for (const screen of screens) {
    expect(screen).toMatch(/nl( +ok.*)?\n +4\s+y\n +5\s+y\n/);
    expect(screen).toMatch(/tail -20 +FAILED exit 1 in stage 1 of a pipe.*\n +not ok 1 - adds\n/);
    expect(screen).toContain("last command: sh test.sh 2>&1 | tail -20, exit 1 in stage 1 of a pipe");
  }
});

test("what the sandbox blocked is shown in place of ok", () => {
  const details = { command: { exitCode: 0, durationMs: 1, blocked: "a write to .git/config" } };
  const call = { id: "1", name: "Bash", label: "git branch -m x", status: "ok", text: "(exit code 0)", details };
  expect(stripVTControlCharacters(callRows(call, 1, 80, true).join("\n"))).toMatch(
    /-m x +BLOCKED.*\n +the sandbox blocked: a write to \.git\/config$/,
  );
});
