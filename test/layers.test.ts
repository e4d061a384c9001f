import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const LAYERS =
  "index.ts cli frontends inspect app extensions config tools agent session model shell sandbox policy net files base".split(
    " ",
  );

const imports = readdirSync("src", { recursive: true })
  .filter((file) => file.endsWith(".ts"))
  .flatMap((file) =>
    [...readFileSync(join("src", file), "utf8").matchAll(/(?:from |import ?\(?)"(\.[^"]+)"/g)].map(([, path]) => ({
      file,
      target: join(dirname(file), path),
    })),
  );
// Processes and their sandboxes are two subjects of one layer.
const rankOf = (file) => LAYERS.indexOf(file.split("/")[0].replace("sandbox", "shell"));

test("every folder is a layer, and imports point only down the list", () => {
  expect(readdirSync("src").sort()).toEqual(LAYERS.toSorted());
  expect(imports.length).toBeGreaterThan(100);
  expect(imports.filter(({ file, target }) => rankOf(target) < rankOf(file))).toEqual([]);
});
