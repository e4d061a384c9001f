// Random turns of file and git commands, with the user's own work and random rewinds in between.
import fc from "fast-check";
import { expect } from "vitest";
import { createRig, gitStateOf, withoutGit } from "../../extensions/undo/rig.js";
import { testWith } from "../../support/world.js";

const START = `git init -qb main; echo data > .gitignore; mkdir data; echo rows > data/set; seq 20 > a; seq 20 > b
  git add .; git commit -qm start; git branch idea`;
/** N stands for a number that is new each time. */
const COMMANDS = [
  ...["sed -i '2s/$/ N/' a", "echo N > fN", "rm b", "mv b c", "echo N > data/set", "git clean -qfdx", "git add -A"],
  ...["git commit -qam N --allow-empty", "git add -A; git commit -qm N", "git commit -q --amend --allow-empty -m N"],
  ...[
    "git reset -q --hard HEAD~",
    "git switch -qc bN",
    "git switch -q idea",
    "git switch -q main",
    "git branch -D idea",
  ],
  ...[
    "git stash -qu",
    "git stash pop -q",
    "git stash clear",
    "git tag tN",
    "git merge -q idea",
    "git checkout -q --detach",
  ],
  ...["git pack-refs --all", "git -c gc.reflogExpireUnreachable=now gc -q --prune=now", "git rm -q --cached a"],
];
const USER_WORK = {
  edit: "test -f a; echo mineN >> a",
  file: "echo mineN > mineN",
  commit: "git commit -q --allow-empty -m mineN",
  branch: "git branch mineN",
  look: "git status",
  gc: "git gc -q --prune=now",
};
const turn = fc.record({ commands: fc.array(fc.constantFrom(...COMMANDS), { minLength: 1, maxLength: 4 }) });
const rewind = fc.record({ rewind: fc.nat(20) });
const user = (...kinds) => fc.record({ user: fc.constantFrom(...kinds) });
const settings = { seed: Number(process.env.SEED ?? 4), numRuns: Number(process.env.RUNS ?? 25), endOnFailure: true };

function start() {
  const rig = createRig();
  rig.sh(START);
  let counter = 0;
  /** A command that the state does not allow fails, and changes nothing. */
  const numbered = (script) => `(${script.replaceAll("N", `${++counter}`)}) || true`;
  const state = () => [gitStateOf(rig.cwd), withoutGit(rig.tree())];
  return { rig, numbered, state };
}

testWith("git")("each rewind gives that turn's exact state, whatever git has done to its own files", async () => {
  const moves = fc.array(fc.oneof(turn, turn, rewind, rewind, user("look", "gc")), { minLength: 6, maxLength: 12 });
  const property = fc.asyncProperty(moves, async (all) => {
    const { rig, numbered, state } = start();
    const states = [state()];
    for (const move of all) {
      if (move.user) await rig.user(() => rig.sh(numbered(USER_WORK[move.user])));
      else if (move.commands) {
        await rig.run(...move.commands.map(numbered));
        states.push(state());
      } else {
        const target = move.rewind % states.length;
        expect(await rig.slash("rewind", `${target}`)).not.toMatch(/keep|cannot/);
        expect(state()).toEqual(states[target]);
      }
    }
    expect(rig.warnings).toEqual([]);
    await rig.close();
  });
  await fc.assert(property, settings);
});

testWith("git")("a rewind loses nothing of the user's, damages no repository, and names what it leaves", async () => {
  const work = user("edit", "file", "commit", "branch");
  const moves = fc.array(fc.oneof(turn, rewind, work), { minLength: 6, maxLength: 12 });
  const property = fc.asyncProperty(moves, async (all) => {
    const { rig, numbered, state } = start();
    const refs = () => rig.sh("git for-each-ref; git rev-parse HEAD").replace(/.*mine\d+\n/g, "");
    const files = () => Object.entries(state()[1]).filter(([path]) => !path.startsWith("mine"));
    const own = () => [refs(), files().map(([path, entry]) => [path, entry.replace(/mine\d+\n/g, "")])];
    const usersWork = () =>
      [...(JSON.stringify(state()) + rig.sh("git log --all --format=%s")).matchAll(/mine\d+/g)].map(([mark]) => mark);
    /** For each turn, the agent's part of the state. */
    const turns = [own()];
    let isExact = true;
    for (const move of all) {
      if (move.user) {
        await rig.user(() => rig.sh(numbered(USER_WORK[move.user])));
        isExact &&= move.user !== "commit";
      } else if (move.commands) {
        await rig.run(...move.commands.map(numbered));
        turns.push(own());
      } else {
        const target = move.rewind % turns.length;
        const before = usersWork();
        const shown = await rig.slash("rewind", `${target}`);
        expect(usersWork(), shown).toEqual(expect.arrayContaining(before));
        isExact &&= !/keep|cannot|only to/.test(shown);
        if (isExact) expect(own(), shown).toEqual(turns[target]);
      }
    }
    await rig.close();
  });
  await fc.assert(property, settings);
});
