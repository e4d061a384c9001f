import fc from "fast-check";
import stringWidth from "string-width";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { graphemes, loadUnicode, widthOf, wrap } from "../src/terminal/text.js";

beforeAll(loadUnicode);

test("a long text has the graphemes and the width that it would have in one piece", () => {
  const parts = fc.constantFrom("a", "é", "e\u0301", "漢", "👨‍👩‍👧", "👍🏽", "🇫🇷", "🇩", "\r\n", "한");
  fc.assert(
    fc.property(fc.array(parts, { minLength: 200, maxLength: 600 }), (chosen) => {
      const text = chosen.join("");
      expect(graphemes(text)).toEqual(Array.from(new Intl.Segmenter().segment(text), ({ segment }) => segment));
      expect(widthOf(text)).toBe(stringWidth(text));
    }),
    { seed: 1, numRuns: 30 },
  );
});

test("the segmenter, whose time is quadratic, never gets a long word whole", () => {
  const segment = vi.spyOn(Intl.Segmenter.prototype, "segment");
  onTestFinished(() => segment.mockRestore());
  const word = `${"a".repeat(128_000)}é`;
  expect([widthOf(word), graphemes(word).length, wrap(word, 80)]).toEqual([128_001, 128_001, [word]]);
  expect(widthOf(`e${"\u0301".repeat(128_000)}`)).toBe(1);
  expect(Math.max(...segment.mock.calls.map(([text]) => text.length))).toBe(256);
});
