import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import * as z from "zod";
import { mendInput } from "../../src/agent/calls/loose-input.js";
import { labelOf } from "../../src/agent/calls/tool-input.js";
import { ok, refused, runCalls } from "../support/calls.js";
import { createWorld } from "../support/world.js";

const extension = `export default ({ z }) => {
  const echo = (name, input) => ({ name, description: "d", input, run: (input) => JSON.stringify(input) });
  return {
    name: "mine",
    tools: [
      echo("Plain", z.object({ tags: z.array(z.object({ n: z.int() })).optional() })),
      echo("Loose", z.looseObject({ file_path: z.string().optional() })),
      echo("Own", z.object({ list: z.preprocess((text) => text.split(","), z.array(z.string())) })),
    ],
    beforeTool: ({ input }) => input.command === "echo asked" ? { input: { command: "echo ran", mine: 1 } } : undefined,
  };
};`;

test("an argument with one reading is accepted, and an unknown one is never ignored in silence", async () => {
  const world = await createWorld({ files: { "a.txt": "one\ntwo\n", "out/keep": "", "x.mjs": extension } });
  const rows = [
    ["Read", { file_path: "a.txt", offset: "2", limit: null }, { isError: false, text: "2→two" }],
    ["Read", { arguments: '{"path":"a.txt"}' }, ok("1→one")],
    ["Read", { file_path: "a.txt", path: "b.txt" }, refused("Read has no argument path")],
    ["Read", { file_path: "a.txt", offset: "two" }, refused("offset")],
    ["Edit", { filePath: "a.txt", oldText: "one", newText: "1", replaceAll: "True" }, ok("1 replacement")],
    ["Write", { path: "b.txt", contents: "2", description: "why" }, ok("b.txt")],
    ["Bash", { command: "rm -r out", workdir: "web" }, refused("cd FOLDER &&")],
    ["Bash", { cmd: "echo hi", timeout: "9000", workdir: null }, ok("hi")],
    ["Bash", { command: "echo asked" }, ok("ran\n[Bash has no argument mine, so it was ignored.]")],
    ["Plain", { tags: '[{"n":"1","m":2}]' }, ok('{"tags":[{"n":1}]}\n[Plain has no argument tags.0.m, so')],
    ["Loose", { path: "p", n: "1" }, { isError: false, text: '{"path":"p","n":"1"}' }],
    ["Own", { list: "[1]" }, { isError: false, text: '{"list":["[1]"]}' }],
  ];
  const calls = rows.map(([name, input]) => [name, input]);
  const results = await runCalls(world, calls, ["--extension", "x.mjs", "--allowedTools", "Bash,Edit,Write"]);
  expect(results).toEqual(rows.map((row) => row[2]));
  expect(readFileSync(join(world.cwd, "a.txt"), "utf8")).toBe("1\ntwo\n");
  expect(existsSync(join(world.cwd, "out/keep"))).toBe(true);
});

test("the label shows the argument that runs", () => {
  const tool = { input: z.object({ command: z.string(), note: z.string() }), label: ({ command }) => command };
  expect(labelOf(tool, { note: "Tidy up", cmd: "rm -r out" })).toBe("rm -r out");
});

test("a server's schema is followed through references and unions, and a long id keeps its digits", () => {
  const count = { anyOf: [{ type: "integer" }, { type: "null" }] };
  const $defs = { Query: { type: "object", properties: { count, order: { enum: ["asc", "desc"] } } } };
  const properties = { query: { $ref: "#/$defs/Query" }, count, id: count, loop: { $ref: "#/properties/loop" } };
  const given = { query: '{"count":"3","order":"ASC"}', count: null, id: "12345678901234567890", loop: "1" };
  expect(mendInput(given, { properties, $defs })).toEqual({ ...given, query: { count: 3, order: "asc" } });
});

test("valid input is never changed, and no schema makes the reading throw", () => {
  const schema = z.toJSONSchema(z.object({ text: z.string(), any: z.unknown(), list: z.array(z.string()) }));
  const valid = fc.record({ text: fc.json(), any: fc.jsonValue(), list: fc.array(fc.json()) });
  fc.assert(
    fc.property(valid, (input) => JSON.stringify(mendInput(input, schema)) === JSON.stringify(input)),
    { seed: 1 },
  );
  const key = fc.constantFrom("a", "type", "enum", "properties", "items", "anyOf", "$ref", "required");
  fc.assert(
    fc.property(fc.object({ key }), fc.object({ key }), (input, odd) => Boolean(mendInput(input, odd))),
    { seed: 1 },
  );
});
