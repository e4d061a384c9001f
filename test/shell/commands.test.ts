import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { bash, call } from "../support/fake-api.js";
import {
  FAILED,
  processesWith,
  runCommands,
  SANDBOXES,
  stubPrograms,
  testUnder,
  uniqueSeconds,
  useTier,
} from "../support/sandbox.js";
import { createWorld, KEY, testConfined, testWith, writeFiles } from "../support/world.js";

const spillPathIn = (text) => /\/\S+\/minicoder-\w+\.txt/.exec(text)[0];

for (const tier of [...SANDBOXES, "--no-sandbox"]) {
  testUnder(tier, testWith("git"))(`a command is unattended, plain and keyless (${tier})`, async () => {
    const world = await createWorld({ files: { ".env": "APP_DB=dev\n" } });
    stubPrograms(world, { forever: "sleep 600" });
    const blocking = { EDITOR: "forever", VISUAL: "forever", PAGER: "forever", GIT_PAGER: "forever" };
    Object.assign(world.env, blocking, { COPY: `Bearer ${KEY}` });
    const tag = uniqueSeconds();
    const git = "git -c user.name=a -c user.email=a@b.c";
    const results = await runCommands(
      world,
      {
        input: "cat; read x; echo read=$?",
        editor: `git init -q; touch a; git add a; ${git} commit; ${git} commit -qm first; git --paginate log`,
        terminal: "read password </dev/tty",
        background: `sleep ${tag} & while :; do echo ${tag} >&2; sleep 0.02; done & echo up`,
        straggler: "echo through > >(cat)",
        order: "echo 1; echo 2 >&2; echo 3 >/dev/stderr; echo 4 >/dev/stdout; exit 3",
        signal: "kill -TERM $$",
        progress: String.raw`for i in {1..5000}; do printf '\r\033[32m%s%%\033[0m' $i; done; printf '\nend\r\n'`,
        split: String.raw`printf '\342\202'; sleep 0.05; printf '\254'`,
        enter: "mkdir d && cd d",
        remove: "rmdir d",
        where: "pwd",
        env: "env; cat /proc/$PPID/environ",
        long: `echo ${"x".repeat(200_000)} | wc -c`,
        nul: "echo \0",
        empty: " ",
      },
      useTier(world, tier),
    );
    expect(results.input).toBe("(exit code 0)\nread=1");
    expect(results.editor).toMatch(/empty commit message.*first/s);
    expect(results.terminal).toMatch(FAILED);
    expect(results.background).toMatch(/^\(exit code 0\).*\bup\b.*left running were killed/s);
    expect(processesWith(tag)).toEqual([]);
    expect(results.straggler).toMatch(/^\(exit code 0\)\nthrough/);
    expect(results.order).toBe("(exit code 3)\n1\n2\n3\n4");
    expect(results.signal).toBe("(exit code 143)");
    expect(results.progress).toBe("(exit code 0)\n5000%\nend");
    expect(results.split).toBe("(exit code 0)\n€");
    expect(results.where).toBe(`(exit code 0)\n${world.cwd}`);
    expect(results.env).not.toContain("APP_DB");
    if (tier !== "--no-sandbox") expect(results.env).not.toMatch(/ANTHROPIC_API_KEY|COPY/);
    expect(readFileSync(world.sessionFiles()[0], "utf8")).not.toContain(KEY);
    expect(results.long).toMatch(/^\(exit code 0\)\n *200001$/);
    expect(results.nul).toContain("NUL");
    expect(results.empty).toContain("is empty");
    expect(readdirSync(world.env.TMPDIR)).toEqual([]);
  });
}

test("variables with odd names, as npm has for tokens, and those for the loader reach the command", async () => {
  const world = await createWorld();
  Object.assign(world.env, { "npm_config_//host/:_authToken": "kept", PERL5LIB: "kept" });
  const { env } = await runCommands(world, { env: "env | grep -c =kept" }, ["--no-checkpoints"]);
  expect(env).toBe("(exit code 0)\n2");
});

test("the error says so when the work dir is gone", async () => {
  const world = await createWorld();
  const { after } = await runCommands(world, { remove: 'rmdir "$PWD"', after: "pwd" }, useTier(world, "--no-sandbox"));
  expect(after).toBe(`Not run: the work dir ${world.cwd} no longer exists.`);
});

testConfined(
  "output is cut past 30,000 characters, and Read and Bash both open the whole, without the key",
  async () => {
    const world = await createWorld({ files: { key: KEY } });
    const print = (count) => ["Bash", { command: `head -c ${count} /dev/zero | tr '\\0' x` }];
    const seen = {};
    world.api.replies.push(
      { calls: [print(30_000), print(30_001), ["Bash", { command: "seq 9000; cat key" }]] },
      () => {
        seen.first = world.api.results();
        seen.path = spillPathIn(seen.first[2].text);
        return call("Read", { file_path: seen.path, offset: 4500, limit: 1 });
      },
      () => {
        seen.read = world.api.results()[0].text;
        return bash(`sed -n 4501p ${seen.path}; echo forged >${seen.path}; rm -f ${seen.path}`);
      },
    );
    await world.print("--no-checkpoints");
    expect(seen.first[0].text).toBe(`(exit code 0)\n${"x".repeat(30_000)}`);
    expect(seen.first[1].text).toMatch(
      /^\(exit code 0\)\nx{14975}\n\[51 characters left out\]\nx{14975}\nThe whole output/,
    );
    expect(seen.read).toContain("4500");
    expect(world.api.results()[0].text).toContain("\n4501\n");
    expect(readFileSync(seen.path, "utf8")).toMatch(/^1\n2\n.*\n9000\n\[secret [\w ]+, hidden by minicoder\]$/s);
  },
);

test("a flood takes flat memory and a capped, private file, and old files go", async () => {
  const world = await createWorld();
  const output = join(world.home, ".minicoder/projects/other/output");
  mkdirSync(output, { recursive: true });
  const ages = { "minicoder-old.txt": 3.1, "minicoder-recent.txt": 2.9, "the-users-own.txt": 400 };
  for (const [name, days] of Object.entries(ages)) {
    writeFiles(output, { [name]: "x" });
    utimesSync(join(output, name), new Date(), new Date(Date.now() - days * 24 * 3600 * 1000));
  }
  let status = "";
  world.api.replies.push(bash("echo first; yes 'a line' | head -c 600000000; echo 'error: last' >&2"), () => {
    if (process.platform === "linux") status = readFileSync(`/proc/${agent.child.pid}/status`, "utf8");
  });
  const agent = world.start(["-p", "go", "--no-checkpoints"], { input: "" });
  await agent.done;
  const { text } = world.api.results()[0];
  expect(text).toMatch(
    /^\(exit code 0\)\nfirst\n.*\[599,97\d,\d{3} bytes left out, from line \d+\].*error: last\n.*first 64 MiB/s,
  );
  const { size, mode } = statSync(spillPathIn(text));
  expect([size, mode & 0o777]).toEqual([64 * 1024 * 1024, 0o600]);
  expect(statSync(dirname(spillPathIn(text))).mode & 0o777).toBe(0o700);
  if (status) expect(Number(/VmHWM:\s*(\d+)/.exec(status)[1])).toBeLessThan(150_000);
  expect(Object.keys(ages).map((name) => existsSync(join(output, name)))).toEqual([false, true, true]);
});

test("the settings give the usual and the longest time, and the result names the limit", async () => {
  const settings = { commandTimeoutSeconds: 1, maxCommandTimeoutSeconds: 1 };
  const world = await createWorld({ homeFiles: { ".minicoder/settings.json": settings } });
  const { usual, longest } = await runCommands(
    world,
    { usual: "sleep 600", longest: { command: "yes", timeout: 1e12 } },
    ["--no-checkpoints"],
  );
  expect(usual).toBe("(timed out)\nIt was killed at its limit of 1000 ms. Use run_in_background.");
  expect(longest).toMatch(/^\(timed out\)\ny\n.*left out.*limit of 1000 ms/s);
});

test("a model that tries apply_patch is sent to Edit", async () => {
  const patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** End Patch\nEOF";
  const commands = [patch, `cd . && ${patch}\necho done`, "echo apply_patch"];
  const world = await createWorld({ replies: [{ calls: commands.map((command) => ["Bash", { command }]) }] });
  await world.print("--no-checkpoints");
  expect(world.api.results().map(({ text }) => text.includes("Call Edit"))).toEqual([true, true, false]);
});
