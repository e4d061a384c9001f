import * as fs from "node:fs";
import { dirname } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { realPath } from "../../../src/files/paths.js";
import { createRig } from "../../extensions/undo/rig.js";

// Few names, so that changes meet: a file becomes a folder, a folder a link, an ignored path a watched one.
const name = fc.constantFrom("a", "b", "a.b", ".env", ".gitignore", "new\nline *", "__proto__", "é");
const path = fc.array(name, { minLength: 1, maxLength: 3 }).map((parts) => parts.join("/"));
const bytes = fc.oneof(
  fc.constantFrom("", "a\n", "b\n", "*\n", "one\r\ntwo\n").map((text) => Buffer.from(text)),
  fc.uint8Array({ maxLength: 20 }).map((array) => Buffer.from(array)),
);
const KINDS = ["write", "write", "append", "remove", "move", "folder", "symlink", "hardlink", "chmod"];
const change = fc.record({
  kind: fc.constantFrom(...KINDS),
  path,
  /** Picks among the paths that exist. */
  pick: fc.nat(20),
  bytes,
  mode: fc.constantFrom(0o400, 0o600, 0o644, 0o755),
});
const call = fc.oneof(
  fc.record({ changes: fc.array(change, { minLength: 1, maxLength: 4 }) }),
  fc.record({ path, bytes }),
);

const isDirect = (path) => {
  try {
    return realPath(path) === path;
  } catch {
    return false;
  }
};

/** A change that the state of the tree does not allow fails, as it would in a command. */
function apply(rig, { kind, path, pick, bytes, mode }) {
  const existing = Object.keys(rig.tree());
  const [to, from] = [rig.path(path), rig.path(existing[pick % existing.length] ?? path)];
  if (!isDirect(dirname(to))) return;
  try {
    if (!["remove", "append", "chmod"].includes(kind)) fs.mkdirSync(dirname(to), { recursive: true });
    if (kind === "write" && isDirect(to)) fs.writeFileSync(to, bytes);
    if (kind === "append" && isDirect(from)) fs.appendFileSync(from, bytes);
    if (kind === "remove") fs.rmSync(from, { recursive: true });
    if (kind === "move") fs.renameSync(from, to);
    if (kind === "folder") fs.mkdirSync(to);
    if (kind === "symlink") fs.symlinkSync(from, to);
    if (kind === "hardlink") fs.linkSync(from, to);
    if (kind === "chmod" && isDirect(from)) fs.chmodSync(from, fs.statSync(from).isFile() ? mode : mode | 0o700);
  } catch (error) {
    if (!error.code) throw error;
  }
}

async function run(rig, { changes, path, bytes }) {
  if (changes) return rig.command(() => changes.map((one) => apply(rig, one)));
  const tree = Object.setPrototypeOf(rig.tree(), null);
  const parents = path.split("/").map((_, depth, parts) => tree[parts.slice(0, depth).join("/")] ?? "folder");
  const canWrite = parents.every((entry) => entry.startsWith("folder")) && /^file [67]/.test(tree[path] ?? "file 6");
  if (canWrite) await rig.tool(path, bytes);
}

const settings = { seed: Number(process.env.SEED ?? 4), numRuns: Number(process.env.RUNS ?? 40) };
const start = fc.array(change, { minLength: 4, maxLength: 12 });
const turn = fc.array(call, { minLength: 1, maxLength: 4 });

test("after any mix of tools and commands, undo gives back each earlier tree and redo each later one", async () => {
  const property = fc.asyncProperty(start, fc.array(turn, { minLength: 1, maxLength: 3 }), async (first, turns) => {
    const rig = createRig();
    for (const one of first) apply(rig, one);
    const trees = [rig.tree()];
    for (const calls of turns) {
      await rig.turn(async () => {
        for (const one of calls) await run(rig, one);
      });
      trees.push(rig.tree());
    }
    for (const tree of trees.slice(0, -1).reverse()) {
      expect(await rig.slash("undo")).not.toMatch(/keep |cannot /);
      expect(rig.tree()).toEqual(tree);
    }
    for (const tree of trees.slice(1)) {
      await rig.slash("redo");
      expect(rig.tree()).toEqual(tree);
    }
    expect(rig.warnings).toEqual([]);
    await rig.close();
  });
  await fc.assert(property, settings);
});

test("whatever the user changes after the turn, undo loses none of it", async () => {
  const later = fc.array(change, { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(start, turn, later, async (first, calls, edits) => {
    const rig = createRig();
    // A file that had two names before the turn goes back under both, whatever they are by now.
    for (const one of first) if (one.kind !== "hardlink") apply(rig, one);
    await rig.turn(async () => {
      for (const one of calls) await run(rig, one);
    });
    const left = rig.tree();
    for (const one of edits) apply(rig, one);
    const saved = Object.entries(rig.tree()).filter(([path, entry]) => entry !== left[path]);
    await rig.slash("undo");
    const tree = rig.tree();
    expect(saved.map(([path]) => [path, tree[path]])).toEqual(saved);
    await rig.close();
  });
  await fc.assert(property, settings);
});
