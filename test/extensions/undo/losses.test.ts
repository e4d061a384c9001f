// Turns after which undo could destroy something, with real commands.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { testWith } from "../../support/world.js";
import { createRig, many, withSmallLimits } from "./rig.js";

const GIT = "git -c user.name=Ada -c user.email=ada@example.invalid";
const ROWS = Array.from({ length: 300 }, (_, n) => `row ${n}\n`).join("");
const sh = (rig, script) => execFileSync("sh", ["-ec", script], { cwd: rig.cwd, env: { PATH: process.env.PATH } });
const read = (rig, name) => fs.readFileSync(rig.path(name), "utf8");

/** A project in which `big.csv` and `data/` have no snapshot, and are older than any turn. */
async function project(files = {}) {
  withSmallLimits();
  const rig = createRig({ ".gitignore": "data/\n", "big.csv": ROWS, ...many("data/raw/2023", 6), ...files });
  await sleep(40);
  return rig;
}

async function undoAfter(rig, ...scripts) {
  await rig.turn(async () => {
    for (const script of scripts) await rig.command(() => sh(rig, script));
  });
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
  const rig = await project({ "all.csv": "head\n", shorter: "a\nb\n" });
  const shown = await undoAfter(rig, "cat big.csv >> all.csv; rm big.csv; echo a > shorter");
  expect(shown).toContain("keep the present all.csv as all.csv.undone: it may hold the only copy of data from big.csv");
  expect(["all.csv", "all.csv.undone"].map((name) => read(rig, name))).toEqual(["head\n", `head\n${ROWS}`]);
  expect(fs.existsSync(rig.path("shorter.undone"))).toBe(false);
});

test("a version that stays beside its file is not overwritten by another, or by a restored file", async () => {
  const [one, two] = [1, 2].map((number) => `${"x".repeat(80)}${number}`);
  const rig = await project({ all: "head\n", "all.undone": "earlier", [one]: "", [two]: "" });
  await undoAfter(rig, `cat big.csv >> all; echo 1 > ${one}; echo 2 > ${two}; rm big.csv all.undone`);
  const names = ["all.undone", "all.undone-2", `${"x".repeat(80)}.undone`, `${"x".repeat(80)}.undone-2`];
  expect(names.map((name) => read(rig, name))).toEqual(["earlier", `head\n${ROWS}`, "1\n", "2\n"]);
});

test("a file that was moved in from outside stays", async () => {
  const rig = await project({ "../download": "only here" });
  expect(await undoAfter(rig, "mv ../download taken")).toContain("keep taken: taken was moved here");
  expect(read(rig, "taken")).toBe("only here");
});

test("where the user's later edit stops a restore, only what holds that file's lines stays", async () => {
  const rig = await project({ list: "one\ntwo\n" });
  await rig.turn(() => rig.command(() => rig.write({ list: "two\n", part: "one\n", other: "new\n" })));
  rig.write({ list: "two\nthree\n" });
  expect(await rig.slash("undo")).toContain("keep part: it may hold the only copy of data from list");
  expect(["part", "other"].map((name) => fs.existsSync(rig.path(name)))).toEqual([true, false]);
});

test("changes to dependencies and caches, and large files left alone, are no loss", async () => {
  const tagged = { "out/CACHEDIR.TAG": "", ...many("out", 6) };
  const rig = await project({
    ".gitignore": "data/\ndist\n",
    ...many("node_modules", 6),
    ...many("dist", 6),
    ...tagged,
  });
  await undoAfter(rig, "rm -r node_modules/1 dist out; cat big.csv data/raw/2023/1 > made");
  expect(fs.existsSync(rig.path("made"))).toBe(false);
});

test("a small file that became too large is restored, and the large one can be brought back", async () => {
  const rig = await project({ small: "fourteen bytes" });
  await undoAfter(rig, "cp big.csv small");
  expect(read(rig, "small")).toBe("fourteen bytes");
  await rig.slash("redo");
  await rig.slash("undo");
  expect(read(rig, "small")).toBe("fourteen bytes");
  await rig.turn(() => {});
  await rig.slash("redo");
  expect(read(rig, "small")).toBe(ROWS);
});

test("a large file that a file tool once wrote is restored after a command", async () => {
  const rig = await project();
  await rig.turn(() => rig.tool("written", ROWS));
  await undoAfter(rig, "rm written");
  expect(read(rig, "written")).toBe(ROWS);
});

test("the files of a folder that the turn made ignored are restored", async () => {
  const rig = await project(many("docs", 8));
  const before = rig.tree();
  await undoAfter(rig, "echo docs >> .gitignore; rm docs/1", "echo changed > docs/2");
  expect(rig.tree()).toEqual(before);
});

test("nothing is undone when the files cannot be stored first", async () => {
  const rig = await project();
  await rig.turn(() => rig.tool("new", "text"));
  fs.rmSync(rig.places.projectData, { recursive: true });
  rig.write({ [rig.places.projectData]: "a file" });
  await expect(rig.slash("undo")).rejects.toThrow("Nothing was undone");
  expect(read(rig, "new")).toBe("text");
});

test("a nested repository that was moved or cloned stays with its .git", async () => {
  const rig = await project({ "lib/.git/HEAD": "", "lib/src/a": "code" });
  expect(await undoAfter(rig, "mv lib vendor")).toContain("keep vendor/: it is a repository");
  await undoAfter(rig, "cp -R vendor clone");
  expect(["vendor/src/a", "clone/src/a"].map((name) => read(rig, name))).toEqual(["code", "code"]);
  expect(["vendor/.git", "lib"].map((name) => fs.existsSync(rig.path(name)))).toEqual([true, false]);
});

testWith("git")("the preview names both branches when they differ", async () => {
  const rig = createRig();
  sh(rig, "git init -q -b main");
  await rig.turn(() => rig.tool("a", "new"));
  expect(await rig.slash("undo", "", () => "n")).not.toContain("branch");
  sh(rig, `git add a; ${GIT} commit -qm a; git switch -qc topic`);
  expect(await rig.slash("undo")).toContain("worked on branch main, but undo changes the files of branch topic");
});

test("a second agent is told of the first, and the first's undo leaves what the second wrote", async () => {
  const first = createRig({ "sub/edited": "old", later: "old" });
  const second = createRig({}, { root: first.root, folder: "project/sub" });
  const elsewhere = createRig({}, { root: first.root, folder: "project2" });
  expect([first.notices, elsewhere.notices]).toEqual([[], []]);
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
  expect(receipt).not.toMatch(/edited|file\b.*bash/);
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

test("a path that is too long is named, and the rest is covered", async () => {
  const rig = createRig({ a: "old" });
  const name = "d".repeat(200);
  sh(rig, `for n in $(seq 22); do mkdir ${name}; cd -P ${name}; done`);
  try {
    expect(await undoAfter(rig, "rm a")).toMatch(/not covered: what commands did in d+…d+/);
    expect([read(rig, "a"), rig.warnings]).toEqual(["old", []]);
  } finally {
    sh(rig, `rm -rf ${name}`);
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
