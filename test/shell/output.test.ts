import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Secrets } from "../../src/base/secrets.js";
import { plainText } from "../../src/base/terminal-text.js";
import { Capture } from "../../src/shell/output.js";
import { bash } from "../support/fake-api.js";
import { many } from "../support/limits.js";
import { createWorld, KEY, tempDir } from "../support/world.js";

const SEEDED = { seed: 1, numRuns: 200 };

function capture(bytes, sizes, maxCharacters, path) {
  const taken = new Capture({ secrets: new Secrets({ ANTHROPIC_API_KEY: KEY }), maxCharacters, newPath: () => path });
  for (let at = 0, step = 0; at < bytes.length; step++) {
    const end = at + sizes[step % sizes.length];
    taken.write(Buffer.from(bytes.subarray(at, end)));
    at = end;
  }
  return taken.finish();
}

test("however output is split, it keeps its start and end, is spilled whole, and loses the key", () => {
  const dir = tempDir();
  let run = 0;
  const pieces = fc.array(fc.constantFrom("a", "\n", "€", "😀", KEY, KEY.slice(0, 9)), { maxLength: 90, size: "max" });
  const sizes = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1 });
  fc.assert(
    fc.property(pieces, sizes, (pieces, sizes) => {
      const text = pieces.join("");
      const masked = text.replaceAll(KEY, "[secret ANTHROPIC_API_KEY, hidden by minicoder]");
      const { output, spillPath } = capture(Buffer.from(text), sizes, 200, join(dir, `${run++}`));
      if (masked.length <= 200) return void expect([output, spillPath]).toEqual([masked, undefined]);
      const [start, end] = output.split(/\n\[.* left out.*\]\n/);
      expect([masked.startsWith(start), masked.endsWith(end), output.isWellFormed()]).toEqual([true, true, true]);
      expect(output.length).toBeLessThanOrEqual(200);
      expect(readFileSync(spillPath, "utf8")).toBe(masked);
    }),
    SEEDED,
  );
});

test("the end is right on both sides of each turn of the ring", () => {
  const dir = tempDir();
  const numbers = Array.from({ length: 130_000 }, (_, n) => n)
    .join(" ")
    .repeat(6);
  for (const length of [2, 3, 4].flatMap((turns) => [-1, 0, 1, 40].map((more) => turns * 1024 * 1024 + more))) {
    const text = numbers.slice(0, length);
    const { output, spillPath } = capture(Buffer.from(text), [65_536, 999], 250, join(dir, `${length}`));
    expect([output.slice(0, 100), output.slice(-100)]).toEqual([text.slice(0, 100), text.slice(-100)]);
    expect(readFileSync(spillPath, "utf8") === text).toBe(true);
  }
});

test("output that cannot be spilled still has its start and end", () => {
  const { output, remarks } = capture(Buffer.from(`a${"-".repeat(500)}z`), [64], 100, join(tempDir(), "no/folder"));
  expect(output).toMatch(/^a-+\n.*\n-+z$/);
  expect(remarks).toEqual(["The whole output (502 bytes) could not be saved: ENOENT."]);
});

test("plain text has no control character, whatever goes in", () => {
  const unit = fc.constantFrom(..."\x1b\x1b[];\\\x07\r\n\0\b\x9b1mGa ");
  fc.assert(
    fc.property(fc.string({ unit, maxLength: 40 }), (text) => !/[^\P{Cc}\n\t]/u.test(plainText(text))),
    SEEDED,
  );
  expect(plainText("\x1b]8;;http://a\x07link\x1b]8;;\x07 1%\x1b[2K\x1b[1Gdone\r\n")).toBe("done\n");
});

const cut = (lines, maxCharacters = 10_000) =>
  capture(Buffer.from(`${lines.join("\n")}\n`), [65_536, 999], maxCharacters, join(tempDir(), "spill")).output;

test("every line of a cut output is whole, and its numbers and gaps account for all the others", () => {
  const line = fc.constantFrom("", "ok 1 - fine", "not ok 2 - é", "error: broke", "a plain line of output");
  const repeats = fc.constantFrom(1, 1, 1, 200);
  const property = fc.property(fc.array(line, { minLength: 400, maxLength: 500 }), repeats, (some, repeats) => {
    const lines = many(repeats, () => some).flat();
    const output = cut(lines, 2000);
    let next = 1;
    for (const shown of output.slice(0, -1).split("\n")) {
      const [, from, to = from] = /^\[lines? (\d+)(?:-(\d+))? left out\]$/.exec(shown) ?? [];
      if (from) expect(Number(from)).toBe(next);
      else expect(shown.replace(`${next}→`, "")).toBe(lines[next - 1]);
      next = Number(to ?? next) + 1;
    }
    expect(next).toBe(lines.length + 1);
    expect(output.length).toBeLessThanOrEqual(2000);
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});

test.each([
  ["ok 1 - reports error: none", "not ok 2 - adds"],
  ["✔ throws TypeError: on null (1ms)", "✖ adds (1ms)"],
  [" \x1b[32m✓\x1b[39m a.test.js > FAILED orders", " \x1b[31m×\x1b[39m a.test.js > adds"],
  ["test_a.py::test_error[ERROR] PASSED   [ 50%]", "test_a.py::test_adds FAILED   [ 50%]"],
  ["--- PASS: TestFAILED (0.00s)", "--- FAIL: TestAdds (0.00s)"],
  ["test error::fails ... ok", "thread 'adds' panicked at src/lib.rs:3:5:"],
  ["Tests run: 9, Failures: 0, Errors: 0", "java.lang.IllegalStateException: closed"],
  ["src/error.ts", "a.ts(1,14): error TS2322: Type 'string' is wrong."],
  ["cc -Werror=format -c error.c", "a.c:3:9: error: 'x' undeclared"],
  ["ERROR the database is away, attempt 7", "not ok 2 - adds"],
  ["ERROR the database is away, attempt 7", "a.c:3:9: error: 'x' undeclared"],
])("among thousands of %j, the cut keeps %j with its context", (noise, failure) => {
  const around = many(6000, () => noise);
  const output = cut([...around, "before", failure, "  expected: 2", ...around]);
  expect(output).toContain(`\n6001→before\n6002→${plainText(failure)}\n6003→  expected: 2\n`);
  if (!noise.startsWith("ERROR")) expect(output.match(/left out/g)).toHaveLength(2);
});

test.each([
  [0, /\n80001→not ok - adds\n/],
  [1, /\nok - a case\n\[[\d,]+ bytes left out, from line 415\]\nok - a case\n/],
])("an output of 2 MiB and %i bytes is cut to %s", (extra, shown) => {
  const lines = [...many(80_000, () => "ok - a case"), "not ok - adds", ...many(94_760, () => "ok - a case")];
  const size = lines.join("\n").length + "\n\n".length;
  expect(cut([...lines, "x".repeat(2 * 1024 * 1024 - size + extra)])).toMatch(shown);
});

test("each of many failures gets a line before the later ones get context", () => {
  const output = cut(many(30_000, (n) => `${n % 2000 === 1000 ? "not ok" : "ok"} ${n + 1} - a case with a long name`));
  expect(output.match(/^(\d+)→not ok \1 /gm)).toHaveLength(15);
});

test("the cap is a setting", async () => {
  const world = await createWorld({ replies: [bash("seq 5000")] });
  await world.print("--no-checkpoints", "--settings", '{"maxOutputCharacters": 20000}');
  expect(world.api.results()[0].text.length).toBeGreaterThan(19_000);
  expect(world.api.results()[0].text).toMatch(/\n(\d+)\n\[lines \d+-\d+ left out\]\n\d+\n/);
});
