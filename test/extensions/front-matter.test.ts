import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { UserError } from "../../src/base/errors.js";
import { parseFrontMatter } from "../../src/extensions/definitions/front-matter.js";

const fieldsOf = async (header) => (await parseFrontMatter(`---\n${header}\n---\nbody`, "f.md")).fields;

test.each([
  ["a colon", "description: Use when: tests fail", "Use when: tests fail"],
  ["literal", "description: |\n  One: a\n  # two", "One: a\n# two"],
  ["folded", "description: >-\n  One\n  two\n\n  three", "One two\nthree"],
  ["wrapped", "description: One\n  two: x\n\tthree", "One two: x three"],
  ["on the next line", "description:\n  One\n  two", "One two"],
  ["wrapped with no indent", "description: One\ntwo and more", "One two and more"],
  ["escapes", 'description: "Say \\"hi\\"\n  twice" # note', 'Say "hi" twice'],
  ["a quote that only starts it", 'description: "Fix" means: mend', '"Fix" means: mend'],
  ["signs", "description: [beta] for C# and #ops, @all *now*", "[beta] for C# and #ops, @all *now*"],
  ["quoted, with no indent", 'description: "One\ntwo"', "One two"],
  ["folded, with a comment and no indent", "description: >- # why\nOne\ntwo", "One two"],
  ["a sign that only starts it", "description: > 5 files changed", "> 5 files changed"],
  ["no space after the colon", "description:Tight", "Tight"],
])("a description loads whole: %s", async (_, header, description) => {
  expect(await fieldsOf(`name: a\n${header}\nmodel: b`)).toEqual({ name: "a", description, model: "b" });
});

test("lists, maps, flags and hints", async () => {
  const header =
    "a: [Read,\nBash(ls *)]\nb:\n- x\n- y\n# c: no\nd:\n  e: 1\nf: True # why\ng:\nargument-hint: [a] [b]\nh: [open";
  expect(await fieldsOf(header)).toEqual({
    a: ["Read", "Bash(ls *)"],
    b: ["x", "y"],
    d: { e: 1 },
    f: true,
    g: null,
    "argument-hint": "[a] [b]",
    h: "[open",
  });
});

test("the body is all that follows, and front matter that never closes names its line", async () => {
  expect(await parseFrontMatter("# Title\n---\na: b\n---\n", "f.md")).toEqual({
    fields: {},
    body: "# Title\n---\na: b\n---\n",
  });
  expect(await parseFrontMatter("\n--- \n---\none\n---\ntwo", "f.md")).toEqual({ fields: {}, body: "one\n---\ntwo" });
  await expect(parseFrontMatter("\n---\na: b\nbody", "f.md")).rejects.toThrow(
    "f.md:2: the front matter is never closed",
  );
});

const made = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 20 }).map((all) => all.join(""));

test("whatever a YAML writer makes of a description comes back, up to white space", async () => {
  const prose = made("word", "a: b", " ", " ", "\n", "#", '"', "'", "\\", "- ", "[", "é", "|", ">", "true");
  const style = fc.constantFrom("PLAIN", "QUOTE_DOUBLE", "QUOTE_SINGLE", "BLOCK_FOLDED", "BLOCK_LITERAL");
  const squeezed = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  await fc.assert(
    fc.asyncProperty(prose, style, async (description, defaultStringType) => {
      const fields = await fieldsOf(
        stringify({ description, name: "n" }, { defaultStringType, defaultKeyType: "PLAIN", lineWidth: 30 }),
      );
      expect([squeezed(fields.description), fields.name]).toEqual([squeezed(description), "n"]);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("any text parses, or fails with a message for the user", async () => {
  const junk = made(
    "---\n",
    "\n",
    "a:",
    "description: ",
    "__proto__: ",
    " ",
    "\t",
    "|",
    ">-",
    '"',
    "'",
    "[",
    "{",
    "&x ",
    "*x",
    "!!js/x ",
    "- ",
    "\\",
    "\0",
  );
  await fc.assert(
    fc.asyncProperty(junk, fc.boolean(), async (text, closed) => {
      const result = await parseFrontMatter(`---\n${text}${closed ? "\n---" : ""}`, "f.md").catch((error) => error);
      if (closed || !(result instanceof UserError)) expect(typeof (result.fields.description ?? "")).toBe("string");
    }),
    { seed: 1, numRuns: 300 },
  );
});
