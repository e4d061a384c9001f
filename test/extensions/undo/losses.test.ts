// Turns after which undo could destroy something, because the user has let commands change what it cannot hold.
import * as fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { createRig, many, withLimits } from "./rig.js";

const ROWS = Array.from({ length: 300 }, (_, n) => `row ${n}\n`).join("");
const read = (rig, name) => fs.readFileSync(rig.path(name), "utf8");

/** A project in which `big.csv` and `data/` have no snapshot, and are older than any turn. */
async function project(files = {}) {
  withLimits({ largeFileBytes: 1000, bytes: 2000, generatedEntries: 5 });
  const data = { ...many("data/raw/2023", 6), "data/rows": ROWS };
  const rig = createRig({ ".gitignore": "data/\n", "big.csv": ROWS, ...data, ...files }, { allowWrite: ["."] });
  await sleep(40);
  return rig;
}

async function undoAfter(rig, ...scripts) {
  await rig.run(...scripts);
  return rig.slash("undo");
}

test.each([
  ["a split", ["head -n 2 big.csv > out; tail -n +3 big.csv > rest; mv rest big.csv"], "big.csv"],
  ["an archive of a folder deep in an ignored one", ["tar czf out data/raw/2023; rm -r data/raw/2023"], "data/"],
  ["a copy that a later command moves", ["cat data/raw/2023/1 > tmp", ": > data/raw/2023/1", "mv tmp out"], "data/"],
  ["a renamed ignored folder", ["mv data out"], "data/"],
])("%s stays, and the preview says why", async (_name, scripts, lost) => {
  const rig = await project({ note: "old" });
  const shown = await undoAfter(rig, "rm note", ...scripts);
  expect(shown).toMatch(new RegExp(`keep out/?: it may hold the only copy of data from ${lost}`));
  expect([fs.existsSync(rig.path("out")), read(rig, "note")]).toEqual([true, "old"]);
});

test("a file that received lost data is restored, and its present version stays beside it", async () => {
  const rig = await project({ "all.csv": "head\n" });
  const shown = await undoAfter(rig, "head -n 2 big.csv >> all.csv; rm big.csv");
  expect(shown).toContain("keep the present all.csv as all.csv.undone: it may hold the only copy of data from big.csv");
  expect(["all.csv", "all.csv.undone"].map((name) => read(rig, name))).toEqual(["head\n", "head\nrow 0\nrow 1\n"]);
});

test("a version that stays beside its file is not overwritten by another, or by a restored file", async () => {
  const [one, two] = [1, 2].map((number) => `${"x".repeat(80)}${number}`);
  const rig = await project({ all: "head\n", "all.undone": "earlier", [one]: "", [two]: "" });
  await undoAfter(rig, `head -n 1 big.csv >> all; echo 1 > ${one}; echo 2 > ${two}; rm big.csv all.undone`);
  const names = ["all.undone", "all.undone-2", `${"x".repeat(80)}.undone`, `${"x".repeat(80)}.undone-2`];
  expect(names.map((name) => read(rig, name))).toEqual(["earlier", "head\nrow 0\n", "1\n", "2\n"]);
});

test("a file that was moved in from outside stays", async () => {
  const rig = await project({ "../download": "only here" });
  expect(await undoAfter(rig, "mv ../download taken")).toContain("keep taken: taken was moved here");
  expect(read(rig, "taken")).toBe("only here");
});

test("changes to dependencies and caches, and large files left alone, are no loss", async () => {
  const tagged = { "out/CACHEDIR.TAG": "", ...many("out", 6) };
  const rig = await project({
    ".gitignore": "data/\ndist\n",
    ...many("node_modules", 6),
    ...many("dist", 6),
    ...tagged,
  });
  await undoAfter(rig, "rm -r node_modules/1 dist out; head -qn 1 big.csv data/raw/2023/1 > made");
  expect(fs.existsSync(rig.path("made"))).toBe(false);
});

test("nothing is undone when the files cannot be stored first", async () => {
  const rig = await project();
  await rig.turn(() => rig.tool("new", "text"));
  fs.rmSync(rig.places.projectData, { recursive: true });
  rig.write({ [rig.places.projectData]: "a file" });
  await expect(rig.slash("undo")).rejects.toThrow("Nothing was undone");
  expect(read(rig, "new")).toBe("text");
});

test("a second agent is told of the first, and the first's undo leaves what the second wrote", async () => {
  const first = createRig({ "sub/edited": "old", later: "old" });
  const second = createRig({}, { root: first.root, folder: "project/sub" });
  const elsewhere = createRig({}, { root: first.root, folder: "project2" });
  const inWorktree = createRig({}, { root: first.root, folder: "project/.minicoder/worktrees/a" });
  expect([first.notices, elsewhere.notices, inWorktree.notices]).toEqual([[], [], []]);
  expect(second.notices).toEqual([`Another minicoder is working in this folder (process ${process.pid}).`]);

  await second.turn(() => second.tool("../later", "theirs"));
  const receipt = await first.turn(() =>
    first.command(async () => {
      first.write({ own: "", later: "ours" });
      await second.turn(async () => {
        await second.tool("new/file", "theirs");
        await second.tool("edited", "old\ntheirs");
      });
    }),
  );
  expect(receipt).not.toMatch(/edited|new\/file/);
  expect(await first.slash("undo")).toContain("keep sub/edited: another minicoder wrote it");
  expect(["sub/new/file", "sub/edited", "later"].map((name) => read(first, name))).toEqual([
    "theirs",
    "old\ntheirs",
    "theirs",
  ]);
  expect(fs.existsSync(first.path("own"))).toBe(false);

  await Promise.all([first.close(), second.close()]);
  expect(createRig({}, { root: first.root }).notices).toEqual([]);
});

test("beside a path that is too long, the rest is covered", async () => {
  const rig = createRig({ a: "old" });
  const name = "d".repeat(200);
  rig.sh(`for n in $(seq 22); do mkdir ${name}; cd -P ${name}; done`);
  try {
    await undoAfter(rig, "rm a");
    expect([read(rig, "a"), rig.warnings]).toEqual(["old", []]);
  } finally {
    rig.sh(`rm -rf ${name}`);
  }
});

test("a file that a tool wrote and a later command moved is not taken for one from outside", async () => {
  const rig = createRig();
  await rig.turn(async () => {
    await rig.tool("draft.txt", "text");
    // The model's time between two calls.
    await sleep(150);
    await rig.command(() => fs.renameSync(rig.path("draft.txt"), rig.path("final.txt")));
  });
  expect(await rig.slash("undo")).not.toContain("keep ");
  expect(rig.tree()).toEqual({});
});
