import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const LAYERS =
  `index.ts cli frontends terminal inspect app extensions config tools agent session model shell sandbox process
  policy net git images files base`.split(/\s+/);
const IMPORT = /(?:(?:import|export) (type )?[^";]*? from |import ?\(?)"(\.[^"]+)\.js"/g;

const imports = readdirSync("src", { recursive: true })
  .filter((file) => file.endsWith(".ts"))
  .flatMap((file) =>
    Array.from(readFileSync(join("src", file), "utf8").matchAll(IMPORT), ([, typeOnly, path]) => ({
      file,
      target: `${join(dirname(file), path)}.ts`,
      typeOnly: Boolean(typeOnly),
    })),
  );
const rankOf = (file) => LAYERS.indexOf(file.split("/")[0]);

test("every folder is a layer, and imports point only down the list", () => {
  expect(readdirSync("src").sort()).toEqual(LAYERS.toSorted());
  expect(imports.length).toBeGreaterThan(100);
  expect(imports.filter(({ file, target }) => rankOf(target) < rankOf(file))).toEqual([]);
});

test("no module imports itself, however many lie between", () => {
  // Take away the imports that start or end a chain, until only circles are left.
  let left = imports.filter(({ typeOnly }) => !typeOnly);
  for (let before = Number.POSITIVE_INFINITY; left.length < before; ) {
    before = left.length;
    const importers = new Set(left.map(({ file }) => file));
    const imported = new Set(left.map(({ target }) => target));
    left = left.filter(({ file, target }) => importers.has(target) && imported.has(file));
  }
  expect(left).toEqual([]);
});
