// Commits in the sandbox, from each kind of checkout and with the hooks that the user has installed.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { createUser, fingerprint, SETTINGS, testsIn } from "../../support/everyday.js";
import { startHookRepository } from "../../support/registries.js";

const homeFiles = { ".gitconfig": "[user]\nname = A\nemail = a@example.com\n" };
const REPOSITORY = "git init -q; mkdir -p packages/a; echo 1 >packages/a/file; git add -A; git commit -qm first";
const COMMIT = "echo 2 >>new && git add -A && git commit -m second && git switch -c next && git gc -q && git log";
const REFUSED_COMMIT = "echo bad >note && git add note && ! git commit -m refused && git rm -qf note";

describe.each(SETTINGS)("under $name as $user", (setting) => {
  const test = testsIn(setting);

  test("git")("git makes a repository and commits to it", async () => {
    const { inside } = await createUser(setting, { homeFiles });
    const { commit } = await inside({ init: `set -e; ${REPOSITORY}`, commit: COMMIT });
    expect(commit).toMatch(/second.*first/s);
  });

  for (const [place, dir] of Object.entries({ "a linked worktree": "../linked", "a subfolder": "packages/a" })) {
    test("git")(`git commits from ${place}, and the rest of the repository stays read-only`, async () => {
      const { inside, outside } = await createUser(setting, { homeFiles, dir });
      await outside(`${REPOSITORY}; git worktree add -q ../linked`);
      const { commit } = await inside({ commit: COMMIT, rest: '! touch "$HOME/../project/new"' });
      expect(commit).toMatch(/second.*first/s);
    });
  }

  test("git")("git commits inside a submodule", async () => {
    const { inside, outside } = await createUser(setting, { homeFiles });
    await outside(`${REPOSITORY}; git clone -q . ~/lib; git -c protocol.file.allow=always submodule add -q ~/lib lib`);
    await inside({ inner: `cd lib && ${COMMIT}`, outer: COMMIT });
  });

  test("git", "husky")("a husky hook runs on a commit, confined", async () => {
    const hook =
      'touch ~/from-hook || true\nif git diff --cached | grep -q bad; then echo "the hook refuses"; exit 1; fi';
    const { world, inside, outside } = await createUser(setting, { homeFiles, files: { ".husky/pre-commit": hook } });
    await outside(`${REPOSITORY}; husky`);
    const { refused } = await inside({ refused: REFUSED_COMMIT, commit: COMMIT });
    expect(refused).toContain("the hook refuses");
    expect(world.exists("../home/from-hook")).toBe(false);
  });

  test(
    "git",
    "husky",
    "npm",
  )("husky's rerun at an install is not blocked, but its first run is", async () => {
    const files = {
      "package.json": { scripts: { prepare: "husky" } },
      ".npmrc": "offline=true\naudit=false\nupdate-notifier=false\n",
    };
    const { inside, outside, attempt } = await createUser(setting, { homeFiles, files });
    const blocked = /npm install.* {2}BLOCKED/;
    await outside(REPOSITORY);
    expect((await attempt({ first: "npm install" })).stderr).toMatch(blocked);
    await outside("husky");
    expect((await inside({ again: "npm install" })).stderr).not.toMatch(blocked);
    const more = "npm install; git config core.pager planted 2>/dev/null || true";
    expect((await attempt({ more })).stderr).toMatch(blocked);
  });

  test(
    "git",
    "pre-commit",
    "python3",
  )("pre-commit runs the user's environment of a hook through an overlay, and else builds its own", async () => {
    const { files, env } = await startHookRepository(setting.host);
    const { world, inside, outside } = await createUser(setting, { homeFiles, files, env });
    const cache = join(world.home, ".cache/pre-commit");
    await outside(`${REPOSITORY}; pre-commit install --install-hooks`);
    const before = fingerprint(cache);

    // pre-commit puts unstaged changes aside in its cache.
    const first = await inside({ refused: `echo 2 >>packages/a/file && ${REFUSED_COMMIT}`, commit: COMMIT });
    expect(first.refused).toContain("the hook refuses");
    expect(first.refused.includes("Installing environment")).toBe(setting.tier === "Landlock");
    expect(fingerprint(cache)).toEqual(before);

    rmSync(cache, { recursive: true });
    const second = await inside({ refused: REFUSED_COMMIT });
    expect(second.refused).toContain("the hook refuses");
  });

  test("pre-commit fetches a hook that the user has not run yet", async () => {
    const { files, env } = await startHookRepository(setting.host);
    const { inside, outside } = await createUser(setting, { homeFiles, files, env });
    await outside(`${REPOSITORY}; pre-commit install`);
    const { refused } = await inside({ refused: REFUSED_COMMIT });
    expect(refused).toMatch(/Initializing environment.*the hook refuses/s);
  });
});
