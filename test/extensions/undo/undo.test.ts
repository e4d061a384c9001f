import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findPlaces } from "../../../src/files/places.js";
import { testWith } from "../../support/world.js";
import { createRig, many } from "./rig.js";

const MIB = 1024 * 1024;
const read = (rig, name) => fs.readFileSync(rig.path(name), "utf8");

test("the receipt names each change, who made it, and whether the last command saw it", async () => {
  const rig = createRig({ "README.md": "one\n", "old.txt": "old\n", "run.sh": "" });
  const first = await rig.turn(async () => {
    await rig.tool("src/slug.js", "a\nb\n");
    await rig.command(() => {
      rig.write({ "README.md": "two\nthree\n", "new\nline": Buffer.of(0) });
      fs.rmSync(rig.path("old.txt"));
      fs.chmodSync(rig.path("run.sh"), 0o755);
    });
    await rig.tool(join(rig.places.projectData, "memory/MEMORY.md"), "- a fact\n");
    await rig.tool("../tmp/scratch.txt", "");
  });
  expect(first).toBe(
    'changed: A memory:MEMORY.md +1 · M README.md +2 -1 (bash) · A "new\\nline" (bash) · D old.txt (bash) · ' +
      "M run.sh (bash) · A src/slug.js +2   /diff /undo\nlast command: make, exit 0, no file changed after it",
  );
  expect(await rig.slash("diff")).toContain("--- a/README.md\n+++ b/README.md\n@@ -1,1 +1,2 @@\n-one\n+two\n+three\n");
  expect(await rig.slash("diff")).toContain("M run.sh (mode 644 to 755)");

  const changedBack = await rig.turn(async () => {
    await rig.tool("README.md", "trial\n");
    await rig.command(() => {});
    await rig.tool("README.md", "two\nthree\n");
  });
  expect(changedBack).toBe("last command: make, exit 0, files changed after it");
  expect(await rig.turn(() => {})).toBe("");
});

test("/diff shows the latest turn that changed a file, and /diff all the whole session", async () => {
  const rig = createRig({ a: "1\n" });
  expect(await rig.slash("diff")).toBe("no file has changed in this session");
  await rig.turn(() => rig.tool("a", "2\n"));
  rig.write({ a: "mine\n" });
  await rig.turn(() => rig.tool("a", "3\n"));
  await rig.turn(() => {});
  expect(await rig.slash("diff")).toContain("\n-mine\n+3\n");
  expect(await rig.slash("diff", "all")).toContain("\n-1\n+3\n");
  expect(await rig.slash("diff", "a")).toContain("\n-mine\n+3\n");
  expect(await rig.slash("diff", "all ./a")).toContain("\n-1\n+3\n");
  await expect(rig.slash("diff", "b")).rejects.toThrow("has a change to b. /diff all");
});

test("what the user saved during the turn, while no command ran, is neither in the receipt nor undone", async () => {
  const rig = createRig({ notes: "old", shared: "old", wiped: "old" });
  const receipt = await rig.turn(async () => {
    await rig.command(() => rig.write({ shared: "agent", made: "agent" }));
    await rig.user(() => rig.write({ notes: "user", shared: "user", wiped: "user", mine: "user" }));
    await rig.command(() => rig.write({ shared: "agent again", wiped: "old" }));
  });
  expect(receipt).not.toMatch(/notes|mine/);
  expect(await rig.slash("undo")).toContain("shared goes back only to what you saved by hand");
  expect(["notes", "shared", "wiped", "mine"].map((name) => read(rig, name))).toEqual(Array(4).fill("user"));
  expect(fs.existsSync(rig.path("made"))).toBe(false);
});

test("a file saved while the question is up is kept, and a no changes nothing", async () => {
  const rig = createRig({ a: "old", b: "old" });
  await rig.turn(() => rig.command(() => rig.write({ a: "agent", b: "agent" })));
  const { head } = rig.session;
  expect(await rig.slash("undo", "", () => "n")).toMatch(/undo 2 files and this turn\?\nnothing was undone$/);
  expect([rig.session.head, read(rig, "a")]).toEqual([head, "agent"]);
  expect(await rig.slash("undo", "", () => rig.write({ a: "user" }) ?? "y")).toContain("keep a: you changed it");
  expect([read(rig, "a"), read(rig, "b")]).toEqual(["user", "old"]);
  expect(await rig.slash("undo")).toBe("nothing to undo");
});

test("after later prompts, /redo brings back the files of each undo, and overwrites nothing new", async () => {
  const rig = createRig({ edited: "old" });
  await rig.turn(() => rig.tool("first", "1"));
  await rig.turn(() => rig.command(() => rig.write({ "new/file": "2", edited: "undone", again: "undone" })));
  await rig.slash("undo");
  expect(await rig.slash("undo")).toContain("/redo reverses this, and brings back the files even after later prompts");
  await rig.turn(() => rig.tool("again", "second try"));
  const conversation = rig.session.chain().filter(({ type }) => type === "user");

  expect(await rig.slash("redo", "", () => "n")).toMatch(/^restore first\n.*\nnothing was brought back$/);
  await rig.slash("redo");
  expect(await rig.slash("redo")).toContain("the undone version comes back as again.undone");
  const names = ["first", "new/file", "edited", "again", "again.undone"];
  expect(names.map((name) => read(rig, name))).toEqual(["1", "2", "undone", "second try", "undone"]);
  expect(rig.session.chain().filter(({ type }) => type === "user")).toEqual(conversation);
  expect(await rig.slash("redo")).toBe("nothing to redo");
  await rig.slash("undo");
  expect(rig.tree()).toEqual({ edited: "file 644 old" });
});

test("/undo 3 takes back three turns with one preview, and one /redo returns them", async () => {
  const rig = createRig();
  for (const name of ["a", "b", "c", "d"])
    await rig.turn(() => rig.command(() => rig.write({ [name]: "", all: name })));
  const after = rig.tree();
  await expect(rig.slash("undo", "5")).rejects.toThrow("only 4 turns. Use /undo 4.");
  for (const bad of ["0", "-1", "two"]) await expect(rig.slash("undo", bad)).rejects.toThrow("such as /undo 3");
  expect(await rig.slash("undo", "3")).toMatch(
    /^(turn: go\n){3}restore all · remove b .*\nundo 4 files and these 3 turns/,
  );
  expect(rig.tree()).toEqual({ a: "file 644 ", all: "file 644 a" });
  expect(rig.session.status().turns).toBe(1);
  expect(await rig.slash("redo")).toContain("the 3 turns are back");
  expect([rig.tree(), rig.session.status().turns]).toEqual([after, 4]);
});

test("undo never writes through a link that the user put in a folder's place", async () => {
  const rig = createRig({ "d/gone": "old", "d/e/gone": "old", "../outside/kept": "" });
  await rig.turn(() =>
    rig.command(() => ["d/gone", "d/e"].map((name) => fs.rmSync(rig.path(name), { recursive: true }))),
  );
  fs.rmdirSync(rig.path("d"));
  fs.symlinkSync("../outside", rig.path("d"));
  expect(await rig.slash("undo")).toMatch(/cannot restore d\/gone: its folder has been replaced[\s\S]*done/);
  expect(fs.readdirSync(rig.path("../outside"))).toEqual(["kept"]);
});

test("an undo that was cut short is finished by the next", async () => {
  const rig = createRig({ a: "old", b: "old", c: "old" });
  const before = rig.tree();
  await rig.turn(() =>
    rig.command(() => {
      fs.rmSync(rig.path("b"));
      rig.write({ a: "new", "b/inner": "new", c: "new" });
    }),
  );
  rig.write({ a: "old" });
  fs.rmSync(rig.path("b"), { recursive: true });
  expect(await rig.slash("undo")).toContain("\nrestore b · restore c\nundo 2 files");
  expect(rig.tree()).toEqual(before);
});

test("hard links stay linked, and a write to one shows under each name", async () => {
  const rig = createRig({ a: "old" });
  fs.linkSync(rig.path("a"), rig.path("b"));
  expect(await rig.turn(() => rig.tool("a", "new"))).toContain("M a +1 -1 · M b +1 -1 ");
  await rig.slash("undo");
  expect([read(rig, "b"), fs.statSync(rig.path("a")).nlink]).toEqual(["old", 2]);
});

test("an ignored folder is covered up to 200 entries, and named beyond", async () => {
  const rig = createRig({
    ".gitignore": "small\nlarge/\n.env\n",
    ".env": "A=1",
    ...many("small", 200),
    ...many("large", 201),
  });
  const before = rig.tree();
  await rig.turn(async () => {
    await rig.tool("large/1", "by a file tool");
    await rig.command(() => {
      rig.write({ "large/0": "by a command", ...many("node_modules", 201) });
      for (const name of ["small", ".env"]) fs.rmSync(rig.path(name), { recursive: true });
    });
  });
  const shown = await rig.slash("undo");
  expect(shown).toContain("cannot remove node_modules/: it is a large ignored folder");
  expect(shown).toContain("not covered: what commands did in large/\n");
  fs.rmSync(rig.path("node_modules"), { recursive: true });
  expect(rig.tree()).toEqual({ ...before, "large/0": "file 644 by a command" });
});

test("files that a turn stops ignoring do not count as new", async () => {
  const rig = createRig({ ".gitignore": "data\n", ...many("data", 201) });
  const before = rig.tree();
  await rig.turn(() => rig.command(() => fs.rmSync(rig.path(".gitignore"))));
  await rig.slash("undo");
  expect(rig.tree()).toEqual(before);
});

test("a command's change is covered up to 8 MiB, and a file tool's beyond", async () => {
  const rig = createRig({ fits: Buffer.alloc(8 * MIB), over: Buffer.alloc(8 * MIB + 1), named: Buffer.alloc(9 * MIB) });
  await rig.turn(async () => {
    await rig.tool("named", "short");
    await rig.command(() => rig.write({ fits: "short", over: "short" }));
  });
  expect(await rig.slash("undo")).toContain("cannot restore over: too large to snapshot");
  expect(["fits", "over", "named"].map((name) => fs.statSync(rig.path(name)).size)).toEqual([8 * MIB, 5, 9 * MIB]);
  expect(await rig.slash("redo")).toBe("restore fits · remove fits.undone · restore named\ndone; the turn is back");
});

testWith("mkfifo")("a pipe, a name that is not UTF-8 and a repository's own files are named and left", async () => {
  const rig = createRig({ ".git/config": "old" });
  await rig.turn(async () => {
    await rig.tool(".git/config", "new");
    await rig.command(() => {
      execFileSync("mkfifo", [rig.path("pipe")]);
      if (process.platform === "linux") fs.writeFileSync(Buffer.from(`${rig.cwd}/caf\xe9`, "latin1"), "");
    });
  });
  const shown = await rig.slash("undo");
  expect(shown).toContain("cannot restore .git/config: repositories are left alone");
  expect(shown).toContain("cannot remove pipe: it is not a regular file");
  if (process.platform === "linux") expect(shown).toContain("its name is not UTF-8");
  expect(read(rig, ".git/config")).toBe("new");
});

test("a background job's changes count until the turn ends", async () => {
  const rig = createRig();
  const receipt = await rig.turn(async () => {
    await rig.command(() => rig.workspace.shell.jobs.push({ startedAt: Date.now(), ended: new Promise(() => {}) }));
    await rig.user(() => rig.write({ "by-job": "" }));
  });
  expect(receipt).toContain("A by-job (bash)");
});

test("with checkpoints off nothing is stored, and the receipt and the preview say so", async () => {
  const rig = createRig({}, { enabled: false });
  const receipt = await rig.turn(() => rig.tool("a", "new"));
  expect(receipt).toBe("written: a\nnot every change was measured: checkpoints are off");
  expect(await rig.slash("undo")).toContain("cannot restore a: there is no snapshot");
  expect([read(rig, "a"), fs.existsSync(rig.places.home)]).toEqual(["new", false]);
});

test("in the home folder only what the file tools name is stored", async () => {
  const rig = createRig({ secret: "hunter2", a: "old" }, { folder: "home" });
  const receipt = await rig.turn(async () => {
    await rig.command(() => {});
    await rig.tool("a", "new");
  });
  expect(receipt).toContain("the work dir holds your home folder");
  await rig.slash("undo");
  expect(read(rig, "a")).toBe("old");
  expect(Object.values(rig.tree()).filter((entry) => entry.includes("hunter2"))).toHaveLength(1);
});

test("a store that cannot be written gives one warning, and a damaged one restores nothing wrong", async () => {
  const blocked = createRig({ "../home/.minicoder/projects": "a file" });
  expect(await blocked.turn(() => blocked.command(() => {}))).toContain(
    "not every change was measured: a snapshot failed",
  );
  expect(blocked.warnings).toHaveLength(1);

  const rig = createRig({ a: "precious" });
  await rig.turn(() => rig.tool("a", "new"));
  const store = join(rig.places.projectData, "checkpoints/v1/1");
  const pack = join(store, fs.readdirSync(store)[0]);
  fs.writeFileSync(pack, fs.readFileSync(pack, "utf8").replace("precious", "PRECIOUS"));
  expect(await rig.slash("undo")).toContain("cannot restore a: the checkpoint has expired or is damaged");
  expect(read(rig, "a")).toBe("new");
});

test("undo follows a project that has moved, and refuses to act on another", async () => {
  const rig = createRig({ a: "old" });
  await rig.turn(() => rig.command(() => fs.rmSync(rig.path("a"))));
  const moved = join(rig.root, "moved");
  fs.mkdirSync(moved);
  rig.workspace.places = findPlaces(moved, { HOME: rig.places.userHome });
  await expect(rig.slash("undo")).rejects.toThrow(`That turn changed files in ${rig.cwd}`);
  fs.renameSync(rig.cwd, moved);
  await rig.slash("undo");
  expect(read(rig, "../moved/a")).toBe("old");
});

test("a stop during the first snapshot ends it, and the next turn is covered", async () => {
  const rig = createRig(many("d", 1500));
  const { signal } = rig.context;
  rig.context.signal = AbortSignal.abort();
  expect(await rig.turn(() => rig.command(() => {}))).toBe("last command: make, exit 0");
  expect(rig.session.records.filter(({ type }) => type === "extension")).toEqual([]);
  rig.context.signal = signal;
  expect(await rig.turn(() => rig.command(() => fs.rmSync(rig.path("d"), { recursive: true })))).toContain(
    "and 1,492 more",
  );
  expect(rig.warnings).toEqual([]);
});
