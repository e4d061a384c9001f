import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { createAgent } from "../../src/index.js";
import { read, userText, write } from "../support/calls.js";
import { bash, call } from "../support/fake-api.js";
import { textIn } from "../support/requests.js";
import { createWorld, testWith } from "../support/world.js";

async function createRepository() {
  const world = await createWorld({ files: { "a.txt": "a", "gone.txt": "b", ".env": "c" } });
  const git = (...args) => execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@example.com", ...args], world);
  git("init", "-q");
  git("add", ".");
  for (const subject of ["First", "Second", "Third", "Fourth"]) git("commit", "-q", "--allow-empty", "-m", subject);
  return world;
}

testWith("git")("the first message has the uncommitted files and the latest commits, capped", async () => {
  const world = await createRepository();
  rmSync(world.path("gone.txt"));
  world.write({ "a.txt": "changed", "new é/b": "", ...Object.fromEntries([..."123456789"].map((n) => [`z${n}`, ""])) });
  await world.print("--disallowedTools", "Read(.env)");
  const text = userText(world.api.requests[0]);
  expect(text).toMatch(/started: M a\.txt, D gone\.txt, \?\? new é\/, \?\? z1, .*z7, and 2 more\n/);
  expect(text).toMatch(/Latest commits:\n\w+ Fourth\n\w+ Third\n\w+ Second\n/);
  expect(text).not.toContain("First");
});

testWith("git")(
  "however dirty a repository is, its files and commits add under 500 bytes to the first request",
  async () => {
    const world = await createRepository();
    const subject = "A subject that goes on for longer than the first message has room for";
    const commit = [
      "-c",
      "user.name=a",
      "-c",
      "user.email=a@example.com",
      "commit",
      "-q",
      "--allow-empty",
      "-m",
      subject,
    ];
    await world.print();
    for (let n = 0; n < 3; n++) execFileSync("git", commit, world);
    world.write(Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`a-file-with-a-long-name-${n}.txt`, ""])));
    await world.print();
    const [clean, body] = world.api.bodies.map((each) => JSON.stringify(each));
    expect(body).toMatch(/and \d+ more/);
    expect(body.length - clean.length).toBeLessThan(500);
  },
);

testWith("git")("without a sandbox, git is not run where a command would need approval", async () => {
  const world = await createRepository();
  await world.print("--no-sandbox", "--permission-mode=manual");
  expect(userText(world.api.requests[0])).not.toContain("Latest commits");
});

test("the model hears once of edits between turns to files that it has read, and not of its own", async () => {
  const files = { edited: "1", removed: "1", saved: "1", own: "1", unread: "1" };
  const reads = { calls: ["edited", "removed", "saved", "own"].map((name) => read(name)) };
  const world = await createWorld({ files, replies: [reads, bash("echo 2 >own"), "Done."] });
  const agent = await createAgent({ cwd: world.cwd, env: world.env });
  onTestFinished(() => agent.close());
  await agent.send("one");
  world.write({ edited: "2", saved: "1", unread: "2" });
  rmSync(world.path("removed"));
  await agent.send("two");
  await agent.send("three");
  expect(textIn(world.api.requests.at(-1)).match(/Changed on disk.*/g)).toEqual([
    "Changed on disk since your last turn, probably by the user: edited, removed (gone)",
  ]);
});

test("a summary's changed files include a subagent's", async () => {
  const replies = [call("Agent", { prompt: "write" }), { calls: [write("by-subagent.txt", "a")] }, "Written.", "Done."];
  const world = await createWorld({ replies });
  await world.repl(["go", "/compact", "next"], ["--tools=default,Agent", "--no-checkpoints"]);
  expect(textIn(world.api.requests.at(-1))).toContain("Files changed so far:\nby-subagent.txt");
});
