import { execFileSync } from "node:child_process";
import { mkdirSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runAsHost, runCalls } from "../../support/extensions.js";
import { createWorld, testWith, writeFiles } from "../../support/world.js";

const files = {
  ".gitignore": "build/\n",
  ".env": "needle=secret\n",
  ".hidden/h.ts": "needle\n",
  "build/out.ts": "needle\n",
  "src/a.ts": "one\nNeedle two\nthree\nneedle --four\n",
  "src/(auth)/[id] é.tsx": "needle\n",
  "-dash.py": "needle\n",
  "data.bin": "needle\0\n",
  "empty.bin": "",
};
const FLAGS = ["--tools=Glob,Grep", "--disallowedTools=Read(.env)"];

/** A PATH with only these programs, and what the sandbox needs. */
function pathWith(world, ...programs) {
  const dir = join(world.root, "bin");
  mkdirSync(dir);
  for (const name of [...programs, "bash", "bwrap", "perl"]) {
    const found = execFileSync("sh", ["-c", `command -v ${name} || true`], { encoding: "utf8" }).trim();
    if (found) symlinkSync(realpathSync(found), join(dir, name));
  }
  return { env: { PATH: dir } };
}

for (const [program, inRepo] of [
  ["rg", false],
  ["git", true],
  ["git", false],
]) {
  testWith(program)(`with ${program}, ${inRepo ? "in" : "without"} a repository`, async () => {
    const world = await createWorld({ files });
    writeFiles(world.outside, { "private.ts": "needle\n" });
    symlinkSync(join(world.outside, "private.ts"), world.path("link.ts"));
    if (inRepo) execFileSync("git", ["init", "-q"], { cwd: world.cwd, env: world.env });
    const content = { output_mode: "content" };
    const cases = [
      ["Glob", { pattern: "*.ts" }, ".hidden/h.ts\nsrc/a.ts"],
      ["Glob", { pattern: "src/(auth)/*.{ts,tsx}" }, "src/(auth)/[id] é.tsx"],
      ["Glob", { pattern: world.path("src/a.ts") }, "src/a.ts"],
      ["Glob", { pattern: "*.bin" }, "data.bin\nempty.bin"],
      ["Glob", { pattern: ".env" }, "No matches."],
      ["Glob", { pattern: "../outside/*" }, expect.stringMatching(/^Denied.*--add-dir/)],
      ["Glob", { pattern: "*", path: "nowhere" }, expect.stringContaining("does not exist")],
      ["Grep", { pattern: "needle" }, "-dash.py\n.hidden/h.ts\nsrc/(auth)/[id] é.tsx\nsrc/a.ts"],
      ["Grep", { pattern: "needle", "-i": true, glob: "a.ts", output_mode: "count" }, "src/a.ts:2"],
      ["Grep", { pattern: "--f\\w+", path: "src", "-B": 1, ...content }, "src/a.ts-3-three\nsrc/a.ts:4:needle --four"],
      ["Grep", { pattern: "e+d", path: "build/out.ts", "-o": true, "-n": false, ...content }, "build/out.ts:eed"],
      ["Grep", { pattern: "needle", offset: 1, head_limit: 1 }, expect.stringMatching(/^\.hidden\/h\.ts\n.*offset 2/)],
      ["Grep", { pattern: "needle", glob: "*.py, h.ts" }, "-dash.py\n.hidden/h.ts"],
      ["Grep", { pattern: "needle", glob: "src/*.ts", path: "src" }, "src/a.ts"],
      ["Grep", { pattern: "secret", ...content }, "No matches."],
      ["Grep", { pattern: "secret", path: ".env" }, expect.stringMatching(/^Denied/)],
      ["Grep", { pattern: "needle", path: "link.ts" }, expect.stringMatching(/^Denied/)],
      ["Grep", { pattern: "(" }, expect.stringMatching(/^The search failed: ./)],
      [
        "Grep",
        { pattern: "two.three", multiline: true, type: "ts" },
        program === "rg" ? "src/a.ts" : expect.stringContaining("need ripgrep"),
      ],
    ];
    const calls = cases.map(([name, input]) => [name, input]);
    const { texts } = await runCalls(world, calls, FLAGS, pathWith(world, program));
    expect(texts).toEqual(cases.map((each) => each[2]));
  });
}

test("with neither program, the error says what to install", async () => {
  const world = await createWorld({ files });
  const calls = ["Glob", "Grep"].map((name) => [name, { pattern: "a" }]);
  const { results } = await runCalls(world, calls, FLAGS, pathWith(world));
  expect(results).toEqual(calls.map(() => ({ isError: true, text: expect.stringContaining("ripgrep (rg) or git") })));
});

testWith("rg")("long results are paged, and an approved folder is searched without its secrets", async () => {
  const many = Object.fromEntries(Array.from({ length: 251 }, (_, at) => [`many/${1000 + at}.txt`, "x\n"]));
  const homeFiles = { "notes [1]/a.txt": "needle\n", ".ssh/id": "needle\n" };
  const world = await createWorld({ files: { ...many, "min.js": "y".repeat(100_000) }, homeFiles });
  const calls = [
    ["Glob", { pattern: "*.txt" }],
    ["Glob", { pattern: "*.txt", offset: 1 }],
    ["Grep", { pattern: "x", offset: 250 }],
    ["Grep", { pattern: "y", output_mode: "content" }],
    ["Grep", { pattern: "needle", path: "~" }],
    ["Grep", { pattern: "needle", path: "~/notes [1]" }],
  ];
  world.api.replies.push({ calls });
  const asked = await runAsHost(world, ["--tools=Glob,Grep"], () => ({ behavior: "allow" }));
  const [cut, whole, last, long, ...approved] = world.api.results().map(({ text }) => text);
  expect(cut).toMatch(/many\/1249\.txt\n\[There is more.*offset 250/);
  expect(whole.split("\n")).toHaveLength(250);
  expect(last).toBe("many/1250.txt");
  expect(long).toMatch(/^min\.js:1:y{491}…$/);
  expect(asked).toHaveLength(2);
  expect(approved).toEqual([0, 1].map(() => join(world.home, "notes [1]/a.txt")));
});
