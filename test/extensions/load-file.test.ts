import { join } from "node:path";
import { expect, test } from "vitest";
import { UserError } from "../../src/base/errors.js";
import { loadExtensionFile } from "../../src/extensions/user/load-file.js";
import { runCalls } from "../support/extensions.js";
import { createWorld, tempDir, writeFiles } from "../support/world.js";

test("a module with nothing installed beside it adds a tool and a guard, from a flag or from settings", async () => {
  const homeFiles = {
    "my tools/index.mjs": `export default async ({ z }) => ({
      name: "dice",
      tools: async () => [{
        name: "Roll",
        description: "Roll a die.",
        input: z.object({ sides: z.int().describe("How many") }),
        run: ({ sides }) => \`rolled \${sides}\`,
      }],
    });`,
    "guard.cjs": `module.exports = {
      name: "guard",
      beforeTool: ({ input }) => (input.sides === 13 ? { decision: "deny", reason: "Unlucky." } : undefined),
    };`,
    "late.mjs": 'export default { name: "late", tools: () => [{ name: "no spaces" }] };',
    ".minicoder/settings.json": { extensions: ["~/guard.cjs", "~/late.mjs"] },
  };
  const world = await createWorld({ homeFiles });
  const calls = [6, 13, "six"].map((sides) => ["Roll", { sides }]);
  const { texts, stderr } = await runCalls(world, calls, ["--extension", join(world.home, "my tools")]);
  expect(texts).toEqual(["rolled 6", "Unlucky.", expect.stringMatching(/^Invalid input for Roll: sides/)]);
  expect(world.api.requests[0].tools.at(-1).input_schema.properties).toEqual({
    sides: { type: "integer", description: "How many" },
  });
  expect(stderr).toContain("The tools of the late extension are left out: 0.name");
});

test("a module that cannot be loaded stops the run before any request, with the cause and the next step", async () => {
  const files = {
    "syntax.mjs": "export default {",
    "throws.mjs": '\nthrow new Error("no token");',
    "imports.mjs": 'import "zod";',
  };
  const world = await createWorld({ homeFiles: files });
  const runs = await Promise.all(Object.keys(files).map((name) => world.print("--extension", join(world.home, name))));
  expect(runs.map(({ code }) => code)).toEqual([1, 1, 1]);
  expect(runs.map(({ stderr }) => stderr.trim().split("\n"))).toEqual([
    [expect.stringMatching(/syntax\.mjs: .*node --check/)],
    [expect.stringContaining("throws.mjs:2: no token")],
    [expect.stringMatching(/imports\.mjs: .*Zod needs no install/)],
  ]);
  expect(world.api.requests).toEqual([]);
});

test.for([
  [undefined, "does not exist"],
  ["export const name = 'x';", "no default export"],
  ["export default { name: 'x', beforetool() {} };", "beforetool"],
  ["export default { name: 'x', tools: [{ name: 'T', description: '', input: {}, run() {} }] };", "tools.0.input"],
  ["export default { name: 'x', commands: [{ name: '/go', description: '', run() {} }] };", "without the slash"],
])("%s is refused", async ([source, cause]) => {
  const dir = tempDir();
  if (source) writeFiles(dir, { "x.mjs": source });
  const error = await loadExtensionFile(join(dir, "x.mjs")).catch((caught) => caught);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message).toContain(cause);
});
