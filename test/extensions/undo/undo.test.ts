import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { testWith } from "../../support/world.js";
import { createRig, many, withLimits } from "./rig.js";

const MIB = 1024 * 1024;
const read = (rig, name) => fs.readFileSync(rig.path(name), "utf8");

test("the receipt names each change, and the last command only if files changed after it", async () => {
  const rig = createRig({ "README.md": "one\n", "old.txt": "old\n", "run.sh": "" });
  const first = await rig.turn(async () => {
    await rig.tool("src/slug.js", "a\nb\n");
    await rig.command(() => {
      rig.write({ "README.md": "two\nthree\n", "new\nline": Buffer.alloc(8) });
      fs.rmSync(rig.path("old.txt"));
      fs.chmodSync(rig.path("run.sh"), 0o755);
    });
    await rig.tool(join(rig.places.projectData, "memory/MEMORY.md"), "- a fact\n");
    await rig.tool("../tmp/scratch.txt", "");
  });
  expect(first).toBe(
    'changed: A memory:MEMORY.md +1 · M README.md +2 -1 · A "new\\nline" · D old.txt · ' +
      "M run.sh · A src/slug.js +2",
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
  expect(await rig.slash("undo")).toContain("/redo reverses this");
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
  for (const bad of ["0", "-1"]) await expect(rig.slash("undo", bad)).rejects.toThrow("such as /undo 3");
  expect(await rig.slash("undo", "3")).toMatch(
    /^(turn: go\n){3}restore all · remove b .*\nundo 4 files and these 3 turns/,
  );
  expect(rig.tree()).toEqual({ a: "file 644 ", all: "file 644 a" });
  expect(rig.session.status().turns).toBe(1);
  expect(await rig.slash("redo")).toContain("the conversation is back");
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
  expect(await rig.turn(() => rig.tool("a", "new"))).toContain("M a +1 -1 · M b +1 -1");
  await rig.slash("undo");
  expect([read(rig, "b"), fs.statSync(rig.path("a")).nlink]).toEqual(["old", 2]);
});

test("ignored data is held, and only large folders that tools make again are left", async () => {
  const rig = createRig({
    ".gitignore": "data/\ndist\n.env\n",
    ".env": "A=1",
    ...many("data/build", 300),
    ...many("dist", 201),
  });
  const before = rig.tree();
  const receipt = await rig.turn(async () => {
    await rig.tool("dist/1", "by a file tool");
    await rig.command(() => {
      rig.write({ "dist/0": "by a command", ...many("node_modules", 201) });
      for (const name of ["data", ".env"]) fs.rmSync(rig.path(name), { recursive: true });
    });
  });
  expect(receipt).toBe("changed: D .env · M dist/1 +1 -1 · D data/ (300 files) · 1 ignored folder");
  expect(await rig.slash("undo")).toContain("leave node_modules/: run the install or the build again");
  fs.rmSync(rig.path("node_modules"), { recursive: true });
  expect(rig.tree()).toEqual({ ...before, "dist/0": "file 644 by a command" });
});

test("an ignored folder goes back whole or not at all, unless it is named", async () => {
  const rig = createRig({ ".gitignore": "db/\n", "db/table": "old", "db/journal": "old" });
  await rig.run("echo new > db/table");
  rig.write({ "db/journal": "by the server" });
  expect(await rig.slash("undo")).toContain("keep db/ whole: it changed afterwards");
  expect(read(rig, "db/table")).toBe("new\n");
  await rig.slash("undo", "db/");
  expect([read(rig, "db/table"), read(rig, "db/journal")]).toEqual(["old", "by the server"]);
});

test("a turn cannot hide its changes by making a folder look generated", async () => {
  const rig = createRig({ ...many("build", 201), ...many("src", 201) });
  const before = rig.tree();
  await rig.run("echo build > .gitignore; touch src/CACHEDIR.TAG; rm build/1", "echo changed > build/2; rm src/1");
  await rig.slash("undo");
  expect(rig.tree()).toEqual(before);
});

test("files that a turn stops ignoring do not count as new", async () => {
  const rig = createRig({ ".gitignore": "data\n", ...many("data", 201) });
  const before = rig.tree();
  await rig.turn(() => rig.command(() => fs.rmSync(rig.path(".gitignore"))));
  await rig.slash("undo");
  expect(rig.tree()).toEqual(before);
});

test("a large file comes back, and one that keeps changing is copied once in a turn", async () => {
  const original = Buffer.alloc(9 * MIB, "a");
  const rig = createRig({ large: original, gone: Buffer.alloc(9 * MIB, "b") });
  await rig.run("echo 1 >> large; rm gone", "echo 2 >> large", "echo 3 >> large");
  expect(fs.readdirSync(join(rig.places.projectData, "checkpoints/v1/1/files"))).toHaveLength(3);
  await rig.slash("undo");
  expect([fs.readFileSync(rig.path("large")).equals(original), fs.statSync(rig.path("gone")).size]).toEqual([
    true,
    9 * MIB,
  ]);
  await rig.slash("redo");
  expect([read(rig, "large").slice(-7), fs.existsSync(rig.path("gone"))]).toEqual(["a1\n2\n3\n", false]);
});

test("a large file that its server writes to between commands goes back to the turn's copy", async () => {
  withLimits({ largeFileBytes: 2 });
  const rig = createRig({ db: "first" });
  await rig.turn(async () => {
    await rig.command(() => {});
    for (const text of ["second", "third"]) {
      await rig.user(() => rig.write({ db: text }));
      await rig.command(() => text === "third" && fs.rmSync(rig.path("db")));
    }
  });
  expect(await rig.slash("undo")).toContain("db kept changing, so it goes back to its copy from earlier in that turn");
  expect(read(rig, "db")).toBe("second");
});

test("the turn's lines go back and the user's stay, in any line ending; a conflict is kept and the model told", async () => {
  const code = (name, end = "") => `use ${name}\r\n1\r\n2\r\n3\r\ncaf\xe9 ${name}\r\n4\r\n5${end}`;
  const files = (a, b, c) => ({
    a: Buffer.from(a, "latin1"),
    b: Buffer.from(b, "latin1"),
    c: Buffer.from(c, "latin1"),
  });
  const rig = createRig(files(code("old"), code("old"), code("old")));
  await rig.run("LC_ALL=C sed -i s/old/new/ a b c");
  const conflict = code("new").replace("use new", "use mine");
  rig.write(files(code("new"), code("new", " // mine"), conflict));
  const shown = await rig.slash("undo");
  expect(shown).toContain("restore a · restore b\nb keeps your own edits\nkeep c: you changed it afterwards");
  expect(rig.tree()).toEqual({
    a: `file 644 ${code("old")}`,
    b: `file 644 ${code("old", " // mine")}`,
    c: `file 644 ${conflict}`,
  });
  await rig.turn(() => {});
  expect(rig.notes).toEqual([expect.stringMatching(/:\nM b\nM c$/)]);
  await rig.turn(() => {});
  expect(rig.notes).toHaveLength(1);
});

test("/rewind lists every turn, and goes to an undone one, with both sides or one", async () => {
  const rig = createRig({ shared: "start" });
  const prompts = () => rig.session.status().turns;
  await rig.run("echo base > base");
  await rig.run("echo one > shared; echo 1 > one");
  const first = rig.tree();
  await rig.slash("undo");
  await rig.run("echo two > shared; mv base moved");
  const second = rig.tree();
  expect(await rig.slash("rewind")).toContain(
    "1 | go | A base\n2 | go (undone) | A one · M shared\n*3 | go | R base → moved · M shared\n",
  );
  for (const [number, tree] of [
    ["2", first],
    ["3", second],
    ["2", first],
  ]) {
    expect(await rig.slash("rewind", number)).not.toMatch(/keep|cannot/);
    expect([rig.tree(), prompts()]).toEqual([tree, 2]);
  }
  await rig.slash("rewind", "0 files");
  expect([rig.tree(), prompts()]).toEqual([{ shared: "file 644 start" }, 2]);
  await rig.slash("redo");
  await rig.slash("rewind", "1 conversation");
  expect([rig.tree(), prompts(), rig.notes]).toEqual([first, 1, []]);
  await rig.turn(() => {});
  expect(rig.notes).toEqual([expect.stringMatching(/:\nA one\nM shared$/)]);
  await expect(rig.slash("rewind", "9")).rejects.toThrow("only 4 turns");
  await expect(rig.slash("rewind", "1 all")).rejects.toThrow("/rewind 2 files");
});

test("/undo PATH takes back the latest change there, leaves the conversation, and tells the model", async () => {
  const rig = createRig({ "my dir/a": "0", b: "0" });
  await rig.run("printf 1 > 'my dir/a'");
  await rig.run("printf 2 > 'my dir/a'; printf 2 > b; touch 'my dir/new'");
  await rig.slash("undo", '"my dir"');
  expect(rig.tree()).toEqual({ "my dir": "folder 755", "my dir/a": "file 644 1", b: "file 644 2" });
  await rig.slash("undo", "my dir/a");
  expect([read(rig, "my dir/a"), rig.session.status().turns]).toEqual(["0", 2]);
  await expect(rig.slash("undo", "other")).rejects.toThrow("has a change to other");
  await rig.turn(() => {});
  expect(rig.notes).toEqual([expect.stringMatching(/:\nM my dir\/a\nD my dir\/new$/)]);
});

test("a work dir that is renamed during a command is a failed snapshot, and a deleted one comes back", async () => {
  const rig = createRig({ a: "old" });
  const receipt = await rig.turn(() => rig.command(() => fs.renameSync(rig.cwd, `${rig.cwd}2`)));
  expect(receipt).toBe(`not every change was measured: a snapshot failed: ${rig.cwd} has been moved`);
  const deleted = createRig({ a: "old" });
  await deleted.turn(() => deleted.command(() => fs.rmSync(deleted.cwd, { recursive: true })));
  await deleted.slash("undo");
  expect(deleted.tree()).toEqual({ a: "file 644 old" });
});

testWith("mkfifo")("a pipe is named and left", async () => {
  const rig = createRig();
  await rig.turn(() => rig.command(() => execFileSync("mkfifo", [rig.path("pipe")])));
  expect(await rig.slash("undo")).toContain("cannot remove pipe: it is not a regular file");
});

// Other systems refuse such names.
test.runIf(process.platform === "linux")("files and folders whose names are not UTF-8 go back", async () => {
  const rig = createRig({ "é\uFFFD": "valid" });
  const names = `a=$(printf 'caf\\351'); b=$(printf 'caf\\350')`;
  const state = () => rig.sh("find . -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort | od -c");
  rig.sh(`${names}; echo 1 > $a; echo 2 > $b; mkdir d$a; echo 3 > d$a/é; ln -s $a d$a/$b; truncate -s 9M d$a/$a`);
  const before = state();
  const receipt = await rig.run(`${names}; rm -r $a d$a é*; echo 4 >> $b; mkdir n$a; echo 5 > n$a/$b`);
  expect(receipt).toContain("M caf\uFFFD +1 · D caf\uFFFD · D dcaf\uFFFD/ (3 files)");
  const after = state();
  expect(await rig.slash("undo")).not.toMatch(/keep|cannot/);
  expect(state()).toBe(before);
  await rig.slash("redo");
  expect(state()).toBe(after);
});

test("a background job's changes count until the turn ends", async () => {
  const rig = createRig();
  const receipt = await rig.turn(async () => {
    await rig.command(() => rig.workspace.shell.jobs.push({ startedAt: Date.now(), ended: new Promise(() => {}) }));
    await rig.user(() => rig.write({ "by-job": "" }));
  });
  expect(receipt).toContain("A by-job");
});

test("with checkpoints off nothing is stored, and the receipt and the preview say so", async () => {
  const rig = createRig({}, { enabled: false });
  const receipt = await rig.turn(() => rig.tool("a", "new"));
  expect(receipt).toBe("written: a\nnot every change was measured: checkpoints are off");
  expect(await rig.slash("undo")).toContain("cannot restore a: there is no snapshot");
  expect([read(rig, "a"), fs.existsSync(rig.places.home)]).toEqual(["new", false]);
});

test("in the home folder only what the file tools name is stored", async () => {
  const rig = createRig({ secret: "hunter2", a: "old" }, { folder: "home", allowWrite: ["~"] });
  const receipt = await rig.turn(async () => {
    await rig.command(() => {});
    await rig.tool("a", "new");
  });
  expect(receipt).toContain("it holds your home folder");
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
  const pack = join(
    store,
    fs.readdirSync(store).find((name) => /^[0-9a-f]+$/.test(name)),
  );
  fs.writeFileSync(pack, fs.readFileSync(pack, "utf8").replace("precious", "PRECIOUS"));
  expect(await rig.slash("undo")).toContain("cannot restore a: the checkpoint has expired or is damaged");
  expect(read(rig, "a")).toBe("new");
});

test("undo follows a project that has moved, and refuses to act on another", async () => {
  const rig = createRig({ a: "old" });
  await rig.turn(() => rig.command(() => fs.rmSync(rig.path("a"))));
  const moved = createRig({}, { root: rig.root, folder: "moved" });
  moved.session.adopt(rig.session.records.slice(1));
  await expect(moved.slash("undo")).rejects.toThrow(`That turn changed files in ${rig.cwd}`);
  fs.renameSync(rig.cwd, moved.cwd);
  await moved.slash("undo");
  expect(read(moved, "a")).toBe("old");
});

test("a stop during the first snapshot ends it, and the next turn is covered", async () => {
  const rig = createRig(many("d", 1500));
  const { signal } = rig.context;
  rig.context.signal = AbortSignal.abort();
  expect(await rig.turn(() => rig.command(() => {}))).toBe("");
  expect(rig.session.records.filter(({ type }) => type === "extension")).toEqual([]);
  rig.context.signal = signal;
  expect(await rig.turn(() => rig.command(() => fs.rmSync(rig.path("d"), { recursive: true })))).toContain(
    "D d/ (1,500 files)",
  );
  expect(rig.warnings).toEqual([]);
});
