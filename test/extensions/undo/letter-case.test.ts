// A disk that ignores case, as macOS's does: a look-up finds a name in any spelling.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { basename, dirname, join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { createRig } from "./rig.js";

const LOOK_UPS = ["lstatSync", "existsSync", "openSync", "readdirSync", "unlinkSync", "rmdirSync", "accessSync"];
const real = Object.fromEntries(LOOK_UPS.map((name) => [name, fs[name]]));

function onDisk(path) {
  if (typeof path !== "string" || path === dirname(path) || real.existsSync(path)) return path;
  const folder = onDisk(dirname(path));
  const names = real.existsSync(folder) && fs.statSync(folder).isDirectory() ? real.readdirSync(folder) : [];
  return join(folder, names.find((name) => name.toLowerCase() === basename(path).toLowerCase()) ?? basename(path));
}

beforeEach(() => {
  for (const name of LOOK_UPS) fs[name] = (path, ...rest) => real[name](onDisk(path), ...rest);
  syncBuiltinESMExports();
});

afterEach(() => {
  Object.assign(fs, real);
  syncBuiltinESMExports();
});

const renaming = (rig, from, to) => rig.turn(() => rig.command(() => fs.renameSync(rig.path(from), rig.path(to))));

test.each([
  ["src/button.tsx", "src/Button.tsx"],
  ["src", "Src"],
])("undo and redo of a rename from %s to %s", async (from, to) => {
  const rig = createRig({ "src/button.tsx": "code" });
  const before = rig.tree();
  await renaming(rig, from, to);
  const after = rig.tree();
  await rig.slash("undo");
  expect(rig.tree()).toEqual(before);
  await rig.slash("redo");
  expect(rig.tree()).toEqual(after);
});

test("the old spelling is not restored over an edit to the new one", async () => {
  const rig = createRig({ "button.tsx": "code" });
  await renaming(rig, "button.tsx", "Button.tsx");
  rig.write({ "Button.tsx": "mine" });
  expect(await rig.slash("undo")).toContain("cannot restore button.tsx: another spelling of its name is in its place");
  expect(rig.tree()).toEqual({ "Button.tsx": "file 644 mine" });
});
