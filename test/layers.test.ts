import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const LAYERS =
  "index.ts cli repl headless inspect setup extensions tools agent session model shell policy workspace".split(" ");

const imports = readdirSync("src", { recursive: true })
  .filter((file) => file.endsWith(".ts"))
  .flatMap((file) =>
    [...readFileSync(join("src", file), "utf8").matchAll(/(?:from |import ?\(?)"(\.[^"]+)"/g)].map(([, path]) => ({
      file,
      target: join(dirname(file), path),
    })),
  );
const rankOf = (file) => LAYERS.indexOf(file.split("/")[0]);

test("every folder is a layer, and imports point only down the list", () => {
  expect(readdirSync("src").sort()).toEqual(LAYERS.toSorted());
  expect(imports.length).toBeGreaterThan(100);
  expect(imports.filter(({ file, target }) => rankOf(target) < rankOf(file))).toEqual([]);
});
