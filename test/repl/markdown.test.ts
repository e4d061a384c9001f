import { stripVTControlCharacters } from "node:util";
import fc from "fast-check";
import { beforeAll, beforeEach, expect, test } from "vitest";
import { createInertFilter } from "../../src/base/terminal-text.js";
import { callLine } from "../../src/frontends/repl/render/call.js";
import { closeUp, diffRows } from "../../src/frontends/repl/render/diff.js";
import { highlighter } from "../../src/frontends/repl/render/highlight.js";
import { Markdown } from "../../src/frontends/repl/render/markdown.js";
import { tableRows } from "../../src/frontends/repl/render/table.js";
import { loadUnicode, style, widthOf } from "../../src/terminal/text.js";

beforeAll(loadUnicode);
beforeEach(() => {
  style.level = 1;
  return () => (style.level = 0);
});

/** As the view does it, with a repaint after every chunk if there are several. */
function render(chunks, width = 40) {
  const rows = [];
  const markdown = new Markdown(
    (row) => rows.push(row),
    () => width,
  );
  const filter = createInertFilter();
  for (const chunk of chunks) {
    markdown.push(filter(chunk));
    if (chunks.length > 1) markdown.preview();
  }
  markdown.push(filter());
  markdown.end();
  return rows;
}
const plain = (text, width) => render([text], width).map(stripVTControlCharacters);

const PIECES = [
  ...["word ", "some more words ", "a", " ", "  ", "\t", "\n", "\n", "\n\n", "\r\n", "日本語の文", "👩‍💻", "/", "."],
  ...["*", "**", "_", "`", "``", "~~", "\\", "[", "]", "](", ")", "**bold words** ", "`co de` ", "[a b](c) "],
  ...["# ", "- ", "1. ", "> ", "---", "```", "\n```js\n", "\n```\n", "|", "\n| a | b |\n|-|-:|\n", "\x1b[2J", "\x9b"],
];
const text = fc.array(fc.constantFrom(...PIECES), { maxLength: 60, size: "max" }).map((pieces) => pieces.join(""));
const RUNS = { seed: 4, numRuns: Number(process.env.FUZZ_RUNS ?? 300) };

test("any chunking gives the same rows, and no escape but our own colours", () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 12 }), { minLength: 1 });
  fc.assert(
    fc.property(text, sizes, fc.integer({ min: 10, max: 50 }), (whole, steps, width) => {
      const chunks = [];
      for (let at = 0; at < whole.length; at += chunks.at(-1).length) {
        chunks.push(whole.slice(at, at + steps[chunks.length % steps.length]));
      }
      const rows = render([whole], width);
      expect(render(chunks, width)).toEqual(rows);
      expect(stripVTControlCharacters(rows.join(""))).not.toMatch(/[^\P{Cc}\t]/u);
    }),
    RUNS,
  );
});

test("highlighting only adds colour", () => {
  const code = fc.array(fc.constantFrom(...'const|x|1| |"|\'|`|\\|/*|*/|//|#|--|"""|+'.split("|")), { maxLength: 20 });
  fc.assert(
    fc.property(fc.constantFrom("js", "py", "sql", "diff"), fc.array(code), (language, lines) => {
      const highlight = highlighter(language);
      for (const line of lines.map((parts) => parts.join("")))
        expect(stripVTControlCharacters(highlight(line))).toBe(line);
    }),
    { ...RUNS, numRuns: 100 },
  );
  expect(highlighter("js")('return "a" // b')).toBe(
    `${style.magenta("return")} ${style.green('"a"')} ${style.dim("// b")}`,
  );
});

test("a table fits its width and loses no word", () => {
  const cell = fc
    .array(fc.constantFrom("a", "word", "longer-word", "表格"), { maxLength: 6 })
    .map((words) => words.join(" "));
  const table = fc.array(fc.array(cell, { minLength: 3, maxLength: 3 }), { minLength: 1, maxLength: 4 });
  const letters = (rows) => [...stripVTControlCharacters(rows.join("")).replace(/[^a-z表格-]/g, "")].sort();
  fc.assert(
    fc.property(table, fc.integer({ min: 20, max: 90 }), (body, width) => {
      const rows = tableRows([["A", "B", "C"], ...body], width);
      expect(Math.max(0, ...rows.map(widthOf))).toBeLessThanOrEqual(width);
      expect(letters(rows)).toEqual(letters(body.flat()));
    }),
    { ...RUNS, numRuns: 100 },
  );
});

test("headings, lists, tables and code", () => {
  const reply = [
    "## A **plan**\n\n\n1. an item that is long enough to need a second row\n   ```sh\n   cat <<X\n     kept\n   ```",
    "- see [docs](https://a.test)\n| name | n |\n|---|--:|\n| `a\\|b` | 12 |",
  ].join("\n");
  expect(plain(reply, 40)).toEqual([
    ...["A plan", "", "1. an item that is long enough to need a", "   second row", "```sh", "cat <<X", "  kept", "```"],
    ...["• see docs (https://a.test)", "name   n", "────  ──", "a|b   12"],
  ]);
});

test.each(["snake_case_name and __init__.py", "2 * 3 * 4 and 2**8 or 3**2", "src/**/*.ts or *.js and *.md", "a[0](x)"])(
  "%s is not taken for markup",
  (line) => expect(render([line], 80)).toEqual([line]),
);

test("a long paragraph is printed while it streams", () => {
  const rows = [];
  const markdown = new Markdown(
    (row) => rows.push(row),
    () => 20,
  );
  markdown.push("one two three four five six seven eight nine ten el");
  expect(markdown.preview()).toEqual(["nine ten el"]);
  expect(rows).toEqual(["one two three four", "five six seven eight"]);
});

test("a diff keeps every space", () => {
  const diff = "@@ -4,4 +4,4 @@\n a\n b\n-x(/ /g)\n+x(//g)\n c\r";
  expect(diffRows(diff).map(stripVTControlCharacters).join("\n")).toBe(diff.replace("\r", "␍"));
  expect(closeUp(diff)).toEqual({ line: 6, diff: " b\n-x(/ /g)\n+x(//g)\n c\r" });
});

test("a long table is one table, with the same columns in every row", () => {
  const body = Array.from({ length: 1200 }, (_, at) => `| ${at} | name |\n`).join("");
  const rows = render([`| n | name |\n|--:|---|\n${body}`, "| 12345 | last |\n"]).map(stripVTControlCharacters);
  expect(rows).toHaveLength(1203);
  expect([rows[2], rows[511], rows.at(-1)]).toEqual(["    0  name", "  509  name", "12345  last"]);
});

test("a call's line keeps the file's name of a long path", () => {
  const path = `${"folder/".repeat(20)}VeryLongComponentName.stories.test.tsx`;
  expect(callLine("Read", path, "", 60)).toContain("/VeryLongComponentName.stories.test.tsx");
});
