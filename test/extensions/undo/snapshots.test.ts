import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { SCAN_LIMITS } from "../../../src/extensions/undo/snapshots/scan.js";
import { Snapshots } from "../../../src/extensions/undo/snapshots/snapshots.js";
import { readContent } from "../../../src/extensions/undo/snapshots/store.js";
import { listingOf } from "../../../src/extensions/undo/snapshots/tree.js";
import { headBranch, headCommit } from "../../../src/git/head.js";
import { tempDir, writeFiles } from "../../support/world.js";
import { createRig, treeOf } from "./rig.js";

function open(rig, limits = {}) {
  const snapshots = new Snapshots(rig.places, { ...SCAN_LIMITS, ...limits });
  onTestFinished(() => snapshots.close());
  return async () => {
    const { snapshot, unheld } = await snapshots.take({ roots: ["."] });
    return Object.assign(new Map(listingOf(rig.places, snapshot[0]?.[1])), { unheld: Object.fromEntries(unheld) });
  };
}

const storeOf = (rig) => join(rig.places.projectData, "checkpoints/v1");
const stored = (rig) => Object.values(treeOf(storeOf(rig))).join("");

test("a project with one entry too many is refused before any of it is copied", async () => {
  const rig = createRig({ a: "content", b: "", c: "" });
  expect((await open(rig, { entries: 2 })()).unheld).toEqual({ [rig.cwd]: "over 2 files" });
  expect(stored(rig)).not.toContain("content");
  expect((await open(rig, { entries: 3 })()).size).toBe(3);
});

test("large files and ignored folders are held while the budget lasts, and never at the cost of the source", async () => {
  const sizes = { "a-data/1": 30, "a-data/2": 30, "b-data/1": 25, "b-data/2": 25, "c-large": 41, "d-large": 40, e: 10 };
  const files = Object.fromEntries(Object.entries(sizes).map(([name, size]) => [name, "x".repeat(size)]));
  const rig = createRig({ ...files, ".gitignore": "*-data" });
  const { unheld } = await open(rig, { bytes: 106, largeFileBytes: 35 })();
  expect(Object.keys(unheld)).toEqual(["b-data", "c-large"].map(rig.path));
});

test("another process stores only what changed, and sees a change that keeps the size and time", async () => {
  const rig = createRig({ same: "stored once", changed: "first" });
  fs.utimesSync(rig.path("changed"), 1, 1);
  await open(rig)();
  rig.write({ changed: "later" });
  fs.utimesSync(rig.path("changed"), 1, 1);
  const listing = await open(rig)();
  expect(readContent(rig.places, listing.get("changed").content).toString()).toBe("later");
  expect(stored(rig).split("stored once")).toHaveLength(2);
});

test("a store that lost its packs is filled again", async () => {
  const rig = createRig({ a: "content" });
  fs.mkdirSync(rig.path("empty"));
  const [pack] = (await open(rig)()).get("a").content.split(":");
  fs.truncateSync(join(storeOf(rig), pack));
  const listing = await open(rig)();
  expect(["a", "empty"].map((name) => `${readContent(rig.places, listing.get(name).content)}`)).toEqual([
    "content",
    "[]",
  ]);
});

test("the store keeps two generations", async () => {
  const rig = createRig({ still: "never changes" });
  const listings = [];
  for (let round = 0; round < 16; round++) {
    rig.write({ big: `${round}`.padEnd(10_000) });
    listings.push(await open(rig, { growthBytes: 15_000 })());
  }
  expect(fs.readdirSync(storeOf(rig))).toHaveLength(2);
  expect(stored(rig).length).toBeLessThan(2 * (20_000 + 15_000 + 15_000));
  expect(() => readContent(rig.places, listings[0].get("big").content)).toThrow("expired");
  expect(`${readContent(rig.places, listings.at(-4).get("still").content)}`).toBe("never changes");
});

test("HEAD is found loose, packed, detached and in a linked worktree", () => {
  const [one, two] = ["1", "2"].map((digit) => digit.repeat(40));
  const head = (files) => {
    const root = tempDir();
    writeFiles(root, files);
    return headCommit(root);
  };
  const onMain = { ".git/HEAD": "ref: refs/heads/main\n" };
  const packed = { ".git/packed-refs": `# pack-refs\n${two} refs/heads/not/refs/heads/main\n${one} refs/heads/main\n` };
  const linked = { ".git": "gitdir: s/w\n", "s/w/HEAD": "ref: refs/x", "s/w/commondir": "..\n", "s/refs/x": one };
  const found = [{ ...onMain, ...packed }, { ".git/HEAD": one }, linked].map(head);
  expect(found).toEqual(Array(3).fill(one.slice(0, 12)));
  expect(head({ ...onMain, ...packed, ".git/refs/heads/main": two })).toBe(two.slice(0, 12));
  expect([head(onMain), head({})]).toEqual(["", ""]);
});

test("HEAD's branch and commit are found in a reftable repository", () => {
  // Written by git 2.56 after a commit on main and one on topic.
  const table =
    "UkVGVAEAEAAAAAAAAAAAAQAAAAAAAAAFcgAAfgAjSEVBRAMQcmVmcy9oZWFkcy90b3BpYwB5cmVmcy9oZWFkcy9tYWluAVB/N5OUzxjG8x8O4veT" +
    "4Jxehi8gCyl0b3BpYwQM5Tm3ItHk/TePA0zGcjqYi6P/VAAAHAAANAACUkVGVAEAEAAAAAAAAAAAAQAAAAAAAAAFAAAAAAAAAAAAAAAAAAAAAAAA" +
    "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAKADuYw=";
  const root = tempDir();
  writeFiles(join(root, ".git"), {
    HEAD: "ref: refs/heads/.invalid\n",
    "reftable/tables.list": "whole.ref\ncut.ref\n",
    "reftable/whole.ref": Buffer.from(table, "base64"),
    "reftable/cut.ref": Buffer.from(table, "base64").subarray(0, 40),
  });
  expect([headBranch(root), headCommit(root)]).toEqual(["topic", "0ce539b722d1"]);
});

test("a change in a large folder stores a small part of its listing", async () => {
  const rig = createRig(Object.fromEntries(Array.from({ length: 2000 }, (_, n) => [`file-${n}`, ""])));
  const take = open(rig);
  await sleep(30);
  await take();
  const first = stored(rig).length;
  rig.write({ "file-7": "changed", added: "" });
  const listing = await take();
  expect([listing.size, listing.get("file-7").size]).toEqual([2001, 7]);
  expect(stored(rig).length - first).toBeLessThan(first / 4);
});

test("a pause of any length, or a clock that goes back, does not make a snapshot give up", async () => {
  const rig = createRig({ a: "x", b: "x", c: "x" });
  const uptime = process.uptime.bind(process);
  let readings = 0;
  vi.spyOn(process, "uptime").mockImplementation(() => uptime() + 31 * readings++);
  vi.spyOn(Date, "now").mockImplementation(() => 2e12 + (readings++ % 2 ? 31_000 : -20_000));
  onTestFinished(() => vi.restoreAllMocks());
  expect([...(await open(rig)()).values()].map(({ skipped }) => skipped)).toEqual([undefined, undefined, undefined]);
});

test("commands in a row share the snapshot between them", async () => {
  const rig = createRig();
  const receipt = await rig.turn(async () => {
    for (const name of ["a", "b", "c"]) await rig.command(() => rig.write({ [name]: "" }));
  });
  expect(receipt).toContain("A a · A b · A c");
  expect(rig.session.records.filter(({ name }) => name === "checkpoint")).toHaveLength(4);
});
