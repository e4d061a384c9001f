import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { headCommit } from "../../../src/extensions/checkpoints/git-head.js";
import { SCAN_LIMITS } from "../../../src/extensions/checkpoints/scan.js";
import { Snapshots } from "../../../src/extensions/checkpoints/snapshots.js";
import { readContent } from "../../../src/extensions/checkpoints/store.js";
import { listingOf } from "../../../src/extensions/checkpoints/tree.js";
import { tempDir, writeFiles } from "../../support/world.js";
import { createRig, treeOf } from "./rig.js";

function open(rig, limits = {}) {
  const snapshots = new Snapshots(rig.places, { ...SCAN_LIMITS, ...limits });
  onTestFinished(() => snapshots.close());
  return async () => listingOf(rig.places, (await snapshots.take(["."]))[0][1]);
}

const storeOf = (rig) => join(rig.places.projectData, "checkpoints/v1");
const stored = (rig) => Object.values(treeOf(storeOf(rig))).join("");

test("a project with one entry too many is refused before any of it is copied", async () => {
  const rig = createRig({ a: "content", b: "", c: "" });
  await expect(open(rig, { entries: 2 })()).rejects.toThrow("it has over 2 files");
  expect(stored(rig)).not.toContain("content");
  expect((await open(rig, { entries: 3 })()).size).toBe(3);
});

test("the agent warns of a project that is too large, and still covers the file tools", async () => {
  vi.spyOn(SCAN_LIMITS, "entries", "get").mockReturnValue(1);
  onTestFinished(() => vi.restoreAllMocks());
  const rig = createRig({ a: "old", b: "" });
  const receipt = await rig.turn(async () => {
    await rig.command(() => {});
    await rig.tool("a", "new");
  });
  expect(receipt).toMatch(/^changed: M a .*\nnot every change was measured: the project is too large/);
  expect(rig.warnings).toEqual([expect.stringContaining("/undo will not cover commands")]);
});

test("large files stop being added at half the size limit, and small ones at the whole", async () => {
  const sizes = { a: 50, b: 11, c: 10, d: 10, e: 10, f: 10, g: 10, h: 1 };
  const rig = createRig(Object.fromEntries(Object.entries(sizes).map(([name, size]) => [name, "x".repeat(size)])));
  const listing = await open(rig, { totalBytes: 100, smallFileBytes: 10 })();
  expect([...listing].filter(([, entry]) => entry.skipped).map(([name]) => name)).toEqual(["b", "h"]);
});

test("files that time ran out for are marked as left out", async () => {
  const listing = await open(createRig({ a: "x" }), { readingMs: -1 })();
  expect(listing.get("a")).toMatchObject({ skipped: "the snapshot ran out of time", recheck: true });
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

test("the store keeps two generations, and those of other projects for 30 days", async () => {
  const rig = createRig({ still: "never changes" });
  const other = (days) => join(rig.places.home, `projects/${days}/checkpoints/v1`);
  for (const days of [29, 31]) {
    fs.mkdirSync(other(days), { recursive: true });
    fs.utimesSync(other(days), 0, Date.now() / 1000 - days * 86_400);
  }
  const listings = [];
  for (let round = 0; round < 12; round++) {
    rig.write({ big: `${round}`.padEnd(10_000) });
    listings.push(await open(rig, { growthBytes: 15_000 })());
  }
  expect(fs.readdirSync(storeOf(rig))).toHaveLength(2);
  expect(stored(rig).length).toBeLessThan(2 * (10_000 + 15_000 + 10_000));
  expect(() => readContent(rig.places, listings[0].get("big").content)).toThrow("expired");
  expect(`${readContent(rig.places, listings.at(-4).get("still").content)}`).toBe("never changes");
  expect([fs.existsSync(other(29)), fs.existsSync(other(31))]).toEqual([true, false]);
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
