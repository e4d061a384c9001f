import * as fs from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gunzipSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { createRig, withLimits } from "../../extensions/undo/rig.js";

const KINDS = ["split", "split", "archive", "archive", "rename", "rename", "join", "remove", "grow", "ignore"];
const step = fc.record({
  kind: fc.constantFrom(...KINDS),
  /** Picks among the paths that exist. */
  pick: fc.nat(40),
  to: fc.constantFrom("new", "out/new", "small", "large", "src/0", "src/new", "data/new", "data/deep/0", "out"),
  rules: fc.constantFrom("", "data/\n", "src/\n", "data/\nsrc/\nout\n", "deep/\n", "*\n"),
});
const commands = fc.array(fc.array(step, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 3 });
const turns = fc.array(commands, { minLength: 1, maxLength: 2 });

const linesFor = (name, amount) => Array.from({ length: amount }, (_, n) => `${name} line ${n}\n`).join("");
const names = ["small", ...["src", "data/deep"].flatMap((folder) => [0, 1, 2, 3, 4, 5].map((n) => `${folder}/${n}`))];
const START = {
  ".gitignore": "data/\n",
  large: linesFor("large", 100),
  ...Object.fromEntries(names.map((name) => [name, linesFor(name, 4)])),
};

const filesIn = (rig) => Object.entries(rig.tree()).filter(([, entry]) => entry.startsWith("file"));
const contentOf = (entry) => entry.slice("file 644 ".length);
const isArchive = (text) => text.startsWith("\x1f\x8b");
const unpacked = (text) => (isArchive(text) ? gunzipSync(Buffer.from(text, "latin1")).toString("latin1") : text);
const linesIn = (rig) =>
  new Set(filesIn(rig).flatMap(([, entry]) => unpacked(contentOf(entry)).match(/.* line .*/g) ?? []));

/** A step that the state of the tree does not allow fails, as it would in a command. */
function apply(rig, { kind, pick, to: toName, rules }) {
  const paths = Object.keys(rig.tree()).filter((path) => path !== ".gitignore");
  // The top level holds what has no snapshot, so it is picked more often.
  const choices = [
    ...paths,
    ...Array(4)
      .fill(paths.filter((path) => !path.includes("/")))
      .flat(),
  ];
  const name = choices[pick % choices.length] ?? "none";
  const from = rig.path(name);
  const to = rig.path(toName);
  const inside = filesIn(rig).filter(([path]) => `${path}/`.startsWith(`${name}/`));
  const text = inside.map(([, entry]) => unpacked(contentOf(entry))).join("");
  const lines = text.split(/(?<=\n)/);
  try {
    fs.mkdirSync(dirname(to), { recursive: true });
    if (kind === "ignore") rig.write({ ".gitignore": rules });
    if (kind === "rename") fs.renameSync(from, to);
    if (kind === "grow") fs.writeFileSync(to, text + linesFor("filler", 100));
    if (kind === "archive") fs.writeFileSync(to, gzipSync(text));
    if (kind === "join") fs.writeFileSync(to, unpacked(fs.readFileSync(to, "latin1")) + text);
    if (kind === "split") fs.writeFileSync(to, lines.slice(0, 2).join(""));
    if (kind === "split") fs.writeFileSync(from, lines.slice(2).join(""));
    if (["archive", "join", "remove"].includes(kind)) fs.rmSync(from, { recursive: true });
  } catch (error) {
    if (!error.code) throw error;
  }
}

test("undo takes no old line out of the project, and what it removed comes back after another prompt", async () => {
  withLimits({ largeFileBytes: 1000, bytes: 1200 });
  const property = fc.asyncProperty(turns, fc.boolean(), async (allTurns, undoesAll) => {
    const rig = createRig(START, { allowWrite: ["."] });
    // Otherwise every file would look as if the turn had changed it.
    await sleep(25);
    const linesBefore = [];
    for (const calls of allTurns) {
      linesBefore.push(linesIn(rig));
      await rig.turn(async () => {
        for (const steps of calls) await rig.command(() => steps.map((one) => apply(rig, one)));
      });
    }
    const undone = undoesAll ? allTurns.length : 1;
    const old = [...linesIn(rig)].filter((line) => linesBefore.at(-undone).has(line));
    const contents = filesIn(rig).map(([, entry]) => entry);

    const shown = await rig.slash("undo", `${undone}`);
    const left = linesIn(rig);
    expect(
      old.filter((line) => !left.has(line)),
      shown,
    ).toEqual([]);

    await rig.turn(() => rig.tool("later", "later"));
    await rig.slash("redo");
    expect(filesIn(rig).map(([, entry]) => entry)).toEqual(expect.arrayContaining(contents));
    expect(rig.warnings).toEqual([]);
    await rig.close();
  });
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 4),
    numRuns: Number(process.env.RUNS ?? 100),
    endOnFailure: true,
  });
});
