// Undo of git, with the real git.
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished } from "vitest";
import { createRig, gitStateOf, shIn, treeOf, withoutGit } from "../../extensions/undo/rig.js";
import { tempDir, testWith } from "../../support/world.js";

const test = testWith("git");
const HISTORY = `git init -qb main; mkdir verify; echo 1 > a; echo 1 > verify/x; git add .; git commit -qm one
  git tag -am v1 v1; git switch -qc idea; echo idea > a; git commit -qam idea; git switch -q main
  echo 2 > a; git commit -qam two; echo s1 > a; git stash -q; echo s2 > a; git stash -q; echo staged > b; git add b`;

function repository(more = "") {
  const rig = createRig();
  rig.sh(`${HISTORY}; ${more}`);
  return rig;
}
const stateOf = (rig, folder = ".") => [gitStateOf(rig.path(folder)), withoutGit(rig.tree())];

describe.each([
  ["loose", ""],
  ["packed", "git gc -q; git update-index --index-version 4"],
])("with %s refs", (_form, setUp) => {
  for (const [script, receipt] of [
    ["rm -rf .git", "git: deleted the repository"],
    ["git branch -D idea; git tag -d v1; git gc -q --prune=now", "git: deleted branch idea · deleted tag v1"],
    [
      "git stash clear; git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now",
      "moved branch main",
    ],
    ["git commit -q --amend -m other", "git: moved branch main from"],
    ["git commit -qm 3; git commit -q --allow-empty -m 4", "git: 2 commits on main"],
    ["git switch -qc a/b; git commit -qm 3", "git: 1 commit on new branch a/b · HEAD on a/b"],
    ["git branch -m idea idea/old", "deleted branch idea"],
    ["git rm -qr verify", "git: changed what is staged"],
    ["git stash drop -q stash@{1}", "git: changed the stash"],
    ["git commit -qm 3; git merge -q idea || true", "1 commit on main"],
    ["git worktree add -q wt idea; cd wt; git commit -q --allow-empty -m more", "1 commit on idea"],
    ["rm -rf .git/objects", "object files"],
    ["git remote add origin ..; touch .git/hooks/pre-commit", "git: changed its config · changed its hooks"],
    ["find .git -type f -exec sed -i s/e/E/ {} +", ""],
  ]) {
    test(`\`${script}\` is in the receipt, and is undone`, async () => {
      const rig = repository(setUp);
      const before = stateOf(rig);
      expect(await rig.run(script)).toContain(receipt);
      expect(await rig.slash("undo")).not.toMatch(/keep|cannot/);
      expect(stateOf(rig)).toEqual(before);
      expect(rig.sh("git worktree list; ls .git")).not.toMatch(/wt|MERGE_HEAD/);
    });
  }
});

test("a deleted repository comes back byte for byte", async () => {
  const rig = repository("git pack-refs --all; git branch loose");
  const before = rig.tree();
  await rig.run("rm -rf .git");
  await rig.slash("undo");
  expect(rig.tree()).toEqual(before);
});

test("a turn that only looks changes nothing, and the user's `git status` and `git gc` are no edits", async () => {
  const rig = repository();
  expect(await rig.run("touch a; git status")).toBe("");
  const before = stateOf(rig);
  await rig.run("git commit -qm 3; git branch -D idea");
  const after = stateOf(rig);
  rig.sh("touch a; git status; git reflog expire --expire=now --all; git gc -q --prune=now");
  expect(await rig.slash("undo")).toMatch(/git: .*restore branch idea to/);
  expect(stateOf(rig)[0].replace(/^[0-9a-f]{40}\n/gm, "")).toBe(before[0].replace(/^[0-9a-f]{40}\n/gm, ""));
  rig.sh("git gc -q --prune=now");
  await rig.slash("rewind", "2");
  expect(rig.sh("git fsck --no-dangling; git for-each-ref refs/heads")).toBe(
    after[0].match(/.*refs\/heads\/main\n/)[0],
  );
});

test("a later commit of the user's keeps HEAD, the index and the refs where they are, and the lost branch is named", async () => {
  const rig = repository();
  const idea = rig.sh("git rev-parse --short=7 idea").trim();
  await rig.run("git commit -qm 3; git branch -D idea; git reflog expire --expire=now --all; git gc -q --prune=now");
  rig.sh("git commit -q --allow-empty -m mine");
  const before = stateOf(rig);
  expect(await rig.slash("undo")).toMatch(
    new RegExp(`keep git as it is: you changed branch main afterwards.*branch idea was at ${idea}`),
  );
  expect(stateOf(rig)).toEqual(before);
  expect(rig.sh(`git log -1 --format=%s ${idea}`)).toBe("idea\n");
});

test("what the turn staged and the user then committed is not unstaged", async () => {
  const rig = repository();
  await rig.run("git rm -q --cached a");
  rig.sh("git commit -qm mine");
  const before = stateOf(rig);
  expect(await rig.slash("undo")).toContain("keep git as it is");
  expect(stateOf(rig)).toEqual(before);
});

test("a deleted branch comes back beside the user's later commit on another", async () => {
  const rig = repository();
  await rig.run("git branch -D idea");
  rig.sh("git commit -qm mine");
  await rig.slash("undo");
  expect(rig.sh("git log -1 --format=%s idea; git log -1 --format=%s; git status --porcelain")).toBe("idea\nmine\n");
});

test("a nested repository that was moved or cloned goes back, and comes again", async () => {
  const rig = createRig();
  rig.sh(`mkdir lib; cd lib; ${HISTORY}`);
  const before = rig.tree();
  expect(await rig.run("mv lib vendor; git clone -q vendor copy")).toContain("git in copy/: new repository");
  const after = rig.tree();
  await rig.slash("undo");
  expect(rig.tree()).toEqual(before);
  await rig.slash("redo");
  expect(rig.tree()).toEqual(after);
});

test("a repository that the turn made stays once the user has a branch in it", async () => {
  const rig = createRig();
  await rig.run(HISTORY);
  rig.sh("git branch mine");
  expect(await rig.slash("undo")).toContain("keep git as it is: you changed branch mine afterwards");
  expect(rig.sh("git fsck --no-dangling; git log -1 --format=%s mine")).toBe("two\n");
});

test("in a linked worktree, its own commits go back, and the main checkout's work and what was fetched stay", async () => {
  const root = tempDir();
  fs.mkdirSync(join(root, "main"));
  shIn(join(root, "main"), `${HISTORY}; git worktree add -q ../project idea; git remote add origin .`);
  const rig = createRig({}, { root });
  const idea = rig.sh("git rev-parse idea");
  const receipt = await rig.run("echo 3 > a; git commit -qam 3; git fetch -q origin; git -C ../main commit -qm theirs");
  expect(receipt).toBe("changed: M a +1 -1\ngit: 1 commit on idea");
  const main = [treeOf(join(root, "main/.git/refs/remotes")), rig.sh("git -C ../main status -sb; git rev-parse main")];
  await rig.slash("undo");
  expect(rig.sh("git rev-parse idea; git status --porcelain; git fsck --no-dangling")).toBe(idea);
  expect([
    treeOf(join(root, "main/.git/refs/remotes")),
    rig.sh("git -C ../main status -sb; git rev-parse main"),
  ]).toEqual(main);
});

test("in a monorepo's subfolder, the repository above it is held", async () => {
  const root = tempDir();
  fs.mkdirSync(join(root, "mono"));
  shIn(join(root, "mono"), HISTORY);
  const rig = createRig({}, { root, folder: "mono/verify" });
  const before = stateOf(rig);
  await rig.run("git rm -q x; touch y; git commit -qm 3; git branch -D idea");
  await rig.slash("undo");
  expect(stateOf(rig)).toEqual(before);
});

test("the preview names both branches when the user has switched", async () => {
  const rig = repository();
  await rig.run("echo new > c");
  expect(await rig.slash("undo", "", () => "n")).not.toContain("branch");
  rig.sh("git switch -qc topic");
  expect(await rig.slash("undo")).toContain("worked on branch main, but this changes the files of branch topic");
});

test("a rewind that itself switches branches does not warn of that", async () => {
  const rig = repository();
  await rig.run("git switch -qc topic; echo new > c");
  expect(await rig.slash("undo")).not.toContain("worked on");
  expect(await rig.slash("redo")).not.toContain("worked on");
});

test("after a rewind of the files alone, the model is told of the commits too", async () => {
  const rig = repository();
  await rig.run("git switch -qc topic; git commit -qm 3");
  await rig.slash("rewind", "0 files");
  await rig.turn(() => {});
  expect(rig.notes).toEqual([expect.stringMatching(/:\ngit: deleted branch topic · HEAD on main$/)]);
});

test("the preview names the config and lost objects, and `git gc` is no change", async () => {
  const rig = repository();
  expect(await rig.run("git gc -q")).toBe("");
  await rig.run("git config user.name other; rm .git/objects/pack/*");
  expect(await rig.slash("undo")).toContain("git: restore its config · restore its objects\n");
});

test("a submodule's own commits and edits come back after it was removed", async () => {
  const rig = repository(`git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add ../origin lib
    cd lib; git commit -q --allow-empty -m unpushed; echo edit > a`);
  const before = [stateOf(rig), stateOf(rig, "lib")];
  const receipt = await rig.run("git submodule -q deinit -f lib; rm -rf .git/modules");
  expect(receipt).toContain("git in submodule lib: deleted the repository");
  expect(await rig.slash("undo")).not.toMatch(/keep|cannot/);
  expect([stateOf(rig), stateOf(rig, "lib")]).toEqual(before);
});

test("/undo PATH of a folder brings back the repository in it, and nothing beside it", async () => {
  const rig = createRig({ other: "1\n" });
  rig.sh(`mkdir lib; cd lib; ${HISTORY}`);
  const before = treeOf(rig.path("lib"));
  await rig.run("rm -rf lib other");
  await rig.slash("undo", "lib");
  expect([treeOf(rig.path("lib")), fs.existsSync(rig.path("other"))]).toEqual([before, false]);
});

// The store cannot link to objects on another device, and /dev/shm is one.
for (const place of fs.existsSync("/dev/shm") ? ["beside the store", "on another device"] : ["beside the store"]) {
  test(`a repository ${place} whose index, packs and commit graph were overwritten is whole again`, async () => {
    const root = tempDir();
    if (place === "on another device") {
      const home = fs.mkdtempSync("/dev/shm/minicoder-test-");
      onTestFinished(() => fs.rmSync(home, { recursive: true }));
      fs.symlinkSync(home, join(root, "home"));
    }
    const rig = createRig({}, { root });
    rig.sh(`${HISTORY}; git gc -q`);
    const before = rig.tree();
    await rig.run("sed -i 's/TREE/tree/; s/PACK/pack/; s/CGPH/cgph/' .git/index $(find .git/objects -type f)");
    expect(await rig.slash("undo")).not.toMatch(/keep|cannot/);
    expect(rig.tree()).toEqual(before);
  });
}

test("an object that was written to in place is not said to be restored", async () => {
  const rig = repository("git gc -q");
  await rig.run("for pack in .git/objects/pack/*.pack; do chmod u+w $pack; echo more >> $pack; done");
  expect(await rig.slash("undo")).toMatch(/cannot restore \S+\.pack: .*damaged/);
});
