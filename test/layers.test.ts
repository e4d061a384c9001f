import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const LAYERS =
  `index.ts cli frontends terminal inspect app extensions config tools agent session model shell sandbox process
  policy net git images files base`.split(/\s+/);
const IMPORT = /(?:(?:import|export) [^";]*? from |import ?\(?)"(\.[^"]+)\.js"/g;

const imports = readdirSync("src", { recursive: true })
  .filter((file) => file.endsWith(".ts"))
  .flatMap((file) =>
    Array.from(readFileSync(join("src", file), "utf8").matchAll(IMPORT), ([, path]) => ({
      file,
      target: `${join(dirname(file), path)}.ts`,
    })),
  );
const rankOf = (file) => LAYERS.indexOf(file.split("/")[0]);

test("every folder is a layer, and imports point only down the list", () => {
  expect(readdirSync("src").sort()).toEqual(LAYERS.toSorted());
  expect(imports.length).toBeGreaterThan(100);
  expect(imports.filter(({ file, target }) => rankOf(target) < rankOf(file))).toEqual([]);
});

/** Takes away the imports that start or end a chain, until only circles are left. */
function inCircles(edges) {
  const importers = new Set(edges.map(({ file }) => file));
  const imported = new Set(edges.map(({ target }) => target));
  const left = edges.filter(({ file, target }) => importers.has(target) && imported.has(file));
  return left.length < edges.length ? inCircles(left) : left;
}

test("no module imports itself, however many lie between, also through types", () => {
  expect(inCircles(imports)).toEqual([]);
  const [{ file, target }] = imports;
  expect(inCircles([...imports, { file: target, target: file }])).not.toEqual([]);
});

test("no folder or subfolder imports itself through another", () => {
  const folders = imports.map(({ file, target }) => ({ file: dirname(file), target: dirname(target) }));
  expect(inCircles(folders.filter(({ file, target }) => file !== target))).toEqual([]);
});
