import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { plainText } from "../../src/base/terminal-text.js";
import { Capture } from "../../src/shell/output.js";
import { KEY, tempDir } from "../support/world.js";

const SEEDED = { seed: 1, numRuns: 200 };

function capture(bytes, sizes, maxCharacters, path) {
  const taken = new Capture({ keys: [KEY], maxCharacters, newPath: () => path });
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
      const masked = text.replaceAll(KEY, "*".repeat(KEY.length));
      const { output, spillPath } = capture(Buffer.from(text), sizes, 200, join(dir, `${run++}`));
      if (text.length <= 200) return void expect([output, spillPath]).toEqual([masked, undefined]);
      const [start, end] = output.split(/\n\[\d+ characters left out\]\n/);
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
    .repeat(2);
  for (const length of [2, 3, 4].flatMap((turns) => [-1, 0, 1, 40].map((more) => turns * 256 * 1024 + more))) {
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
