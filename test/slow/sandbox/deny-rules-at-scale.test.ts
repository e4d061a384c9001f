import { expect } from "vitest";
import { many } from "../../support/limits.js";
import { FAILED, runCommands, SUCCEEDED, stubPrograms, testUnder, useTier } from "../../support/sandbox.js";
import { createWorld } from "../../support/world.js";

const files = (count, name) => Object.fromEntries(many(count, (n) => [name(n), "made-up"]));
const denying = (...rules) => ["--no-checkpoints", "--disallowedTools", ...rules];
const namedIn = (stderr) => [...stderr.matchAll(/get past the deny rule (\S+):/g)].map((match) => match[1]);
const test = testUnder("bubblewrap");

test("a rule with too many matches is named, and the other rules and the tier hold", async () => {
  const world = await createWorld({ files: { ".env": "made-up", ...files(3000, (n) => `gen/${n}.pb.go`) } });
  const results = await runCommands(
    world,
    { secret: "cat .env", plain: "touch new", tool: ["Write", { file_path: "gen/2999.pb.go", content: "x" }] },
    denying("Edit(**/*.pb.go)", "Read(.env)"),
  );
  expect(results.secret).toMatch(FAILED);
  expect(results.plain).toMatch(SUCCEEDED);
  expect(results.tool).toMatch(/^Denied/);
  expect(namedIn(results.stderr)).toEqual(["Edit(**/*.pb.go)"]);
  expect(results.stderr).toContain("3,000 paths");
  expect(results.stderr).not.toContain("Landlock");
});

test("commands go on when the matches appear in mid-session, and what was hidden stays hidden", async () => {
  const world = await createWorld({ files: files(60, (n) => `deep/er/${n}/a.key`) });
  const results = await runCommands(
    world,
    { flood: "touch {1..3000}.key", plain: "touch new", secret: "cat deep/er/*/a.key" },
    denying("Read(**/*.key)"),
  );
  expect(results.plain).toMatch(SUCCEEDED);
  expect(results.secret).toMatch(FAILED);
  expect(results.secret).not.toContain("made-up");
  expect(namedIn(results.stderr)).toEqual(["Read(**/*.key)"]);
});

test("a thousand matches all hold, and the command has no more rights than with one", async () => {
  const world = await createWorld({
    files: { ...files(1000, (n) => `p${n}/.env`), "p1/keys/a": "made-up", "p2/fixed/a": "", "p3/a.lock": "" },
  });
  const rights = "grep -E '^Cap(Inh|Prm|Eff|Amb)|NoNewPrivs' /proc/self/status";
  const stopped = {
    move: "mv p7 moved",
    unmount: "umount p7/.env",
    folder: "cat p1/keys/a || touch p1/keys/b",
    frozenFolder: "touch p2/fixed/b",
    frozenFile: "echo x >p3/a.lock",
  };
  const results = await runCommands(
    world,
    { read: "cat p*/.env 2>/dev/null", beside: "touch p7/new && cat p3/a.lock", rights, ...stopped },
    denying("Read(**/.env)", "Read(**/keys)", "Edit(**/fixed)", "Edit(*.lock)"),
  );
  expect(results.read).toBe("(exit code 1)");
  expect(results.beside).toMatch(SUCCEEDED);
  for (const name of Object.keys(stopped)) expect(results[name], name).toMatch(FAILED);
  expect(results.stderr).not.toContain("warning");
  expect(results.rights).toBe((await runCommands(world, { rights }, denying("Read(p1/.env)"))).rights);
});

test("where the mounting script fails, bubblewrap holds fewer matches by itself", async () => {
  const world = await createWorld({ files: { ...files(50, (n) => `${n}.key`), ...files(500, (n) => `${n}.gen`) } });
  stubPrograms(world, { perl: "exit 1" });
  const { read, stderr } = await runCommands(
    world,
    { read: "cat *.key 2>/dev/null" },
    denying("Read(*.key)", "Edit(*.gen)"),
  );
  expect(read).toBe("(exit code 1)");
  expect(namedIn(stderr)).toEqual(["Edit(*.gen)"]);
});

testUnder("Landlock")("Landlock hides a file from among more neighbours than a command line holds", async () => {
  const neighbours = files(12_000, (n) => `../outside/${"x".repeat(200)}${n}`);
  const world = await createWorld({
    files: { ...neighbours, "../outside/.env": "made-up" },
    homeFiles: { ".minicoder/settings.json": { sandbox: { allowRead: ["~"] } } },
  });
  const results = await runCommands(world, { secret: "cat ../outside/.env", other: "cat ../outside/*x7" }, [
    ...useTier(world, "Landlock"),
    ...denying("Read(../outside/.env)"),
  ]);
  expect(results.secret).toMatch(FAILED);
  expect(results.other).toContain("made-up");
});
