import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { Draft } from "../../src/terminal/draft.js";
import { Keyboard } from "../../src/terminal/keyboard.js";
import { fullText } from "../../src/terminal/message.js";
import { loadUnicode, widthOf } from "../../src/terminal/text.js";

beforeAll(loadUnicode);

function heard(chunks) {
  const events = [];
  const keyboard = new Keyboard({
    onKey: (name, text) => events.push(text ?? name),
    onPaste: (text, cut) => events.push({ text, cut }),
  });
  for (const chunk of chunks) keyboard.feed(chunk);
  return events;
}
const pasted = (text) => `\x1b[200~${text}\x1b[201~`;

test("a paste is one event, wherever the input is split", () => {
  const body = fc
    .array(fc.constantFrom("a", "\r", "\t", "/new", "\x03", "\x1b", "\x1b[20", "é"))
    .map((parts) => parts.join(""));
  fc.assert(
    fc.property(body, fc.integer({ min: 1, max: 9 }), (text, size) => {
      const chunks = `x${pasted(text)}\x1b[D\r`.match(new RegExp(`.{1,${size}}`, "gs"));
      expect(heard(chunks)).toEqual(["x", { text: text.replaceAll("\r", "\n"), cut: false }, "left", "return"]);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("a paste is cut past 10 MiB, and says so", () => {
  const limit = 10 * 1024 * 1024;
  const sizes = [limit, limit + 1].map((size) => heard([pasted("x".repeat(size))])[0]);
  expect(sizes.map(({ text, cut }) => [text.length, cut])).toEqual([
    [limit, false],
    [limit, true],
  ]);
});

test("no sequence of edits splits a character or a paste, or makes a row too wide", () => {
  const PASTE = "line\n".repeat(9);
  const typed = ["a", " ", "\n", "\t", "日", "👩‍💻", "e\u0301", "ש"];
  const keys = "left right backspace delete home end alt-b alt-f alt-d ctrl-w ctrl-u ctrl-k ctrl-y undo".split(" ");
  const steps = fc.array(fc.constantFrom(...typed, ...typed, ...keys, PASTE), { maxLength: 60, size: "max" });
  fc.assert(
    fc.property(steps, fc.integer({ min: 10, max: 40 }), (all, width) => {
      const draft = new Draft();
      for (const step of all) {
        if (keys.includes(step)) draft.edit(step);
        else draft.paste(step);
      }
      const text = fullText(draft.message);
      expect([PASTE, ...typed].reduce((rest, piece) => rest.replaceAll(piece, ""), text)).toBe("");
      const { rows, cursorRow, beforeCursor } = draft.layout("you> ", width);
      expect(Math.max(...rows.map(widthOf))).toBeLessThanOrEqual(width);
      expect(rows[cursorRow].startsWith(beforeCursor)).toBe(true);
    }),
    { seed: 1, numRuns: 150 },
  );
});

test.each([
  ["a Thai tone mark", "ที่", "ที"],
  ["a Thai vowel", "ที", "ท"],
  ["Thai sara am", "น้ำ", "น้"],
  ["a Devanagari vowel sign", "कि", "क"],
  ["the last letter of a conjunct", "क्ष", "क्"],
  ["an Arabic vowel mark", "بَ", "ب"],
  ["a Hebrew point", "שָ", "ש"],
  ["a whole accented letter", "ae\u0301", "a"],
  ["a whole joined emoji", "a👩‍💻", "a"],
  ["a whole flag", "a🇹🇭", "a"],
  ["a whole keycap", "a1️⃣", "a"],
])("Backspace takes %s", (_, typed, left) => {
  const draft = new Draft();
  draft.insert(typed);
  draft.edit("backspace");
  expect(draft.text).toBe(left);
});

test("Shift-Tab is not Tab, and a capital is still text", () => {
  expect(heard(["\x1b[Z", "\t", "A"])).toEqual(["shift-tab", "tab", "A"]);
});
