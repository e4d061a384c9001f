import fc from "fast-check";
import { expect, test } from "vitest";
import { sniffImage } from "../../src/images/image.js";
import { editCells } from "../../src/tools/notebook.js";
import { edit, ok, PNG, read, refused, runCalls, write } from "../support/calls.js";
import { drawPdf, imagesIn } from "../support/media.js";
import { createWorld } from "../support/world.js";

const plot = {
  output_type: "display_data",
  data: { "image/png": `${PNG.toString("base64")}\n`, "text/plain": ["<Figure>"] },
};
const code = (source, outputs = []) => ({ cell_type: "code", execution_count: 1, metadata: {}, outputs, source });
const notebook = (cells) => `${JSON.stringify({ cells, metadata: {}, nbformat: 4, nbformat_minor: 5 }, null, 1)}\n`;

test("a PDF gives its text by pages, and a scanned page its picture", async () => {
  const long = drawPdf(Array.from({ length: 25 }, (_, at) => `Text ${at + 1}`));
  const files = {
    one: drawPdf(["Total: 42"]),
    long,
    scan: drawPdf([{ scan: true }, ""]),
    cut: long.subarray(0, 60),
    text: "a",
  };
  const world = await createWorld({ files });
  const rows = [
    [read("one"), ok("1→[Page 1 of 1]\n2→Total: 42\n")],
    [read("long"), ok('continue with pages="21-25"')],
    [read("long", { pages: "2, 25-" }), ok("[Page 2 of 25]\n2→Text 2\n3→[Page 25 of 25]\n4→Text 25\n[")],
    [read("long", { pages: 26 }), refused("only 25 pages")],
    [read("long", { pages: "last" }), refused('as in "3"')],
    [read("scan"), ok("2→[A picture on this page, attached]\n3→[Page 2 of 2]\n4→[No text or picture")],
    [read("cut"), refused("damaged or cut short")],
    [read("text", { pages: "1" }), ok("pages was ignored")],
  ];
  const calls = rows.map(([call]) => call);
  expect(await runCalls(world, calls)).toEqual(rows.map(([, result]) => result));
  expect(imagesIn(world.api.requests.at(-1)).map(sniffImage)).toEqual([
    { mediaType: "image/jpeg", width: 600, height: 800 },
  ]);
});

test("a notebook gives its cells, outputs and plots, and Edit takes a cell's source as shown", async () => {
  const failure = { output_type: "error", ename: "KeyError", evalue: "'x'", traceback: ["\x1b[31mline 1\x1b[0m"] };
  const cells = (first) => [
    { cell_type: "markdown", metadata: {}, source: "# Sales" },
    code(first, [{ output_type: "stream", name: "stdout", text: ["a\n"] }, plot, plot]),
    code(["d['x']"], [failure]),
  ];
  const files = {
    "a.ipynb": notebook(cells(['print("a")\n', "plot()"])),
    "many.ipynb": notebook([code("p()", Array(11).fill(plot))]),
    "merge.ipynb": `<<<<<<< HEAD\n${notebook([])}`,
    "new.ipynb": notebook([code("1")]),
  };
  const world = await createWorld({ files });
  const calls = [
    ...Object.keys(files).map((name) => read(name)),
    edit("a.ipynb", 'print("a")\nplot', 'print("b")\nx = 1\nplot'),
    edit("a.ipynb", "x", "y"),
    write("new.ipynb", notebook([])),
  ];
  const [shown, ...rest] = await runCalls(world, calls, ["--permission-mode=acceptEdits"]);
  expect(shown.text.replace(/^\d+→/gm, "").split("\n").slice(0, -1)).toEqual([
    ...["[Cell 1 of 3: markdown]", "# Sales", "[Cell 2 of 3: code, run as [1]]", 'print("a")', "plot()"],
    ...["[Output: stdout]", "a", "[Output: an image, attached]", "[Output: an image, attached]"],
    ...["[Cell 3 of 3: code, run as [1]]", "d['x']", "[Error]", "KeyError: 'x'", "line 1"],
  ]);
  expect(rest).toEqual([
    ok("Continue with offset=13"),
    ok("no valid notebook"),
    ok("[Cell 1 of 1"),
    ok("in cell 2"),
    refused("in cell 2, 3"),
    ok(),
  ]);
  expect(imagesIn(world.api.requests.at(-1))).toEqual(Array(12).fill(PNG));
  expect(world.read("a.ipynb")).toBe(notebook(cells(['print("b")\n', "x = 1\n", "plot()"])));
});

test("an edited cell holds exactly the new source, in any layout of the file", () => {
  const text = fc.string({ unit: fc.constantFrom("a", '"', "\\", "\n", "é", "]") });
  const property = fc.property(
    text,
    text,
    fc.constantFrom(0, 1, "\t"),
    fc.boolean(),
    (around, added, indent, asList) => {
      const source = `${around}OLD${around}`;
      const json = JSON.stringify({ cells: [code(asList ? source.split(/(?<=\n)/) : source)] }, null, indent);
      const [cell] = JSON.parse(editCells(json, { old: "OLD", added, replaceAll: false }).text).cells;
      expect([cell.source].flat().join("")).toBe(around + added + around);
    },
  );
  fc.assert(property, { seed: 1 });
});
