import fc from "fast-check";
import { expect, test } from "vitest";
import { createInertFilter, inert } from "../../src/base/terminal-text.js";

test("escape sequences become visible text, and nothing inside them is hidden", () => {
  expect(inert("\x1b[2Jls\x1b]0;rm -rf x\x07\rok\x9b1m\u202e")).toBe("␛[2Jls␛]0;rm -rf x␇␍ok<U+009B>1m<U+202E>");
  expect(inert("a\tb\r\nשלום 👩‍💻\n")).toBe("a\tb\nשלום 👩‍💻\n");
});

test("however text is split, the filter gives the same harmless result", () => {
  const unit = fc.oneof(
    fc.constantFrom("\x1b", "[", "\r", "\n", "\ud83d", "\ude00"),
    fc.nat(0xff).map((code) => String.fromCharCode(code)),
  );
  const property = fc.property(fc.array(fc.string({ unit, maxLength: 4 })), (chunks) => {
    const filter = createInertFilter();
    const shown = chunks.map((chunk) => filter(chunk)).join("") + filter();
    expect(shown).toBe(inert(chunks.join("")));
    expect(shown).not.toMatch(/[^\P{Cc}\t\n]/u);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
