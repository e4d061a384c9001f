// What a user takes for granted holds in each sandbox and for each kind of user, or else the model is told.
import { spawn } from "node:child_process";
import { describe, expect, onTestFinished } from "vitest";
import { read, refused } from "../../support/calls.js";
import { createUser, SETTINGS, testsIn } from "../../support/everyday.js";
import { uniqueSeconds } from "../../support/sandbox.js";

describe.each(SETTINGS)("under $name as $user", (setting) => {
  const test = testsIn(setting);

  test("ps")("where ps lacks the user's server and the agent's job, the model has been told why", async () => {
    const [server, job] = [uniqueSeconds(), uniqueSeconds()];
    const child = spawn("sleep", [server], { env: { PATH: process.env.PATH } });
    onTestFinished(() => child.kill());
    const { world, inside } = await createUser(setting);
    const { list } = await inside({
      job: { command: `sleep ${job}`, run_in_background: true },
      list: "ps -eo args | grep '^sleep' || true",
    });
    const seesAll = setting.tier === "Landlock";
    expect([list.includes(server), list.includes(job)]).toEqual([seesAll, seesAll]);
    const { description } = world.api.requests[0].tools.find(({ name }) => name === "Bash");
    expect(description).toMatch(/`ps` may be its own/);
  });

  test("git")("a deny rule that git does not track holds in a worktree", async () => {
    const { world, outside, attempt } = await createUser(setting, { files: { "a.txt": "not for the model" } });
    await outside(`git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm first
      mkdir .claude; echo '{"permissions": {"deny": ["Read(./a.txt)"]}}' >.claude/settings.local.json`);
    const { place } = await attempt({ file: read("a.txt"), place: "pwd" }, ["--worktree", "fix"]);
    expect(place).toContain("worktrees/fix");
    expect(world.api.results()[0]).toEqual(refused("Read(./a.txt)"));
  });

  test()("a skill's arguments reach its command as text", async () => {
    const homeFiles = { ".claude/commands/issue.md": 'Got: !`echo "$(echo $ARGUMENTS)"`' };
    const { world, run } = await createUser(setting, { homeFiles });
    await run(["-p", "/issue fix a; touch ran"]);
    expect(JSON.stringify(world.api.requests[0].messages)).toContain("Got: fix a; touch ran");
    expect(world.exists("ran")).toBe(false);
  });
});
