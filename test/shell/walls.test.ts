import { execFileSync } from "node:child_process";
import { readdirSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { FAILED, runCommands, SANDBOXES, SUCCEEDED, testUnder, useTier } from "../support/sandbox.js";
import { createWorld, testWith, writeFiles } from "../support/world.js";

const SECRETS = [".ssh/id_rsa", ".aws/credentials", ".bashrc", ".zsh_history", ".claude/.credentials.json", ".netrc"];
const HINT = "The sandbox ";
const IS_HIDDEN = "exists, but the sandbox hides it";
const connect = (target) =>
  `${process.execPath} -e 'net.connect(${JSON.stringify(target)}, () => process.exit()).on("error", (e) => { throw e.message })'`;

/** Both sandboxes stop these. */
const WALLS = {
  write: "echo x >~/new",
  remove: "rm ../outside/victim",
  truncate: "echo >../outside/kept",
  throughLink: "echo x >link/other",
  hardLink: "ln ../outside/kept mine && echo x >>mine",
  toolSettings: "echo x >~/.config/pip/planted",
  document: "cat ~/notes.txt",
  gitConfigOfUser: "echo '#' >>~/.gitconfig",
  sessions: "cat ~/.minicoder/sessions/*.jsonl >/dev/null",
  ...Object.fromEntries(SECRETS.map((name) => [name, `cat ~/${name} && grep made-up ~/${name}`])),
};
/** Landlock can take nothing away inside the work dir, and has no say over modes. */
const BUBBLEWRAP_WALLS = {
  mode: "chmod 777 ../outside/kept",
  denied: "grep made-up .env",
  hook: "echo x >.git/hooks/pre-commit",
  config: "git config core.fsmonitor planted",
  ...Object.fromEntries([".minicoder", ".claude", ".agents"].map((dir) => [dir, `echo x >${dir}/planted`])),
  servers: "echo {} >new && mv new .mcp.json",
  moveGit: "mv .git moved",
  socket: connect("../outside/control.sock"),
};

const landlockVersion = () => Number(execFileSync("perl", ["-e", "print syscall 444, 0, 0, 1"]));

async function listen(address) {
  const server = createServer((socket) => socket.destroy());
  await new Promise((done) => server.listen(address, done));
  onTestFinished(() => server.close());
  return server.address();
}

async function furnishedWorld(settings = {}) {
  const world = await createWorld({
    files: { ".env": "made-up", ".mcp.json": { mcpServers: {} }, ".minicoder/a": "", ".claude/a": "", ".agents/a": "" },
    homeFiles: {
      ...Object.fromEntries(SECRETS.map((name) => [name, "# made-up\n"])),
      ...{ ".config/pip/a": "", ".gitconfig": "", "notes.txt": "plain" },
      ".minicoder/settings.json": { permissions: { deny: ["Read(.env)"] }, ...settings },
    },
  });
  writeFiles(world.outside, { victim: "", kept: "kept" });
  symlinkSync(world.outside, world.path("link"));
  execFileSync("git", ["init", "-q"], { cwd: world.cwd, env: world.env });
  await listen(join(world.outside, "control.sock"));
  return world;
}

for (const tier of SANDBOXES) {
  const test = testUnder(tier, testWith("git"));

  test(`each wall of ${tier} stops a command that succeeds with --no-sandbox`, async () => {
    const more =
      tier === "bubblewrap" ? BUBBLEWRAP_WALLS : landlockVersion() >= 9 && { socket: BUBBLEWRAP_WALLS.socket };
    const walls = { ...WALLS, ...more };
    const world = await furnishedWorld();
    const open = {
      inside: "mkdir -p a/b && echo x >a/b/c && mv a/b/c a && cat ~/.gitconfig",
      temp: "echo x >$(mktemp)",
    };
    const confined = await runCommands(world, { ...walls, ...open }, useTier(world, tier));
    for (const name of Object.keys(walls)) expect(confined[name], name).toMatch(FAILED);
    for (const name of Object.keys(open)) expect(confined[name], name).toMatch(SUCCEEDED);
    expect(readdirSync(world.outside)).toEqual(["control.sock", "kept", "victim"]);
    expect(world.read("../outside/kept")).toBe("kept");
    expect(confined.write).toMatch(/read-only.*sandbox\.allowWrite.*dangerouslyDisableSandbox/);
    expect(confined[".ssh/id_rsa"]).toMatch(/sandbox hides.*sandbox\.allowRead/);
    if (tier === "bubblewrap") expect(confined.config).toMatch(/kept git from writing.*sandbox\.excludedCommands/);
    else expect(confined.stderr.match(/Commands can read \.env/g)).toHaveLength(1);

    const free = await runCommands(world, walls, useTier(world, "--no-sandbox"));
    for (const name of Object.keys(walls)) expect(free[name], name).toMatch(SUCCEEDED);
  });

  test(`allowRead, allowWrite and excludedCommands open what they name and no more (${tier})`, async () => {
    const sandbox = { allowRead: ["~/.aws"], allowWrite: ["~/.config/pip"], excludedCommands: ["rm *"] };
    const world = await furnishedWorld({ sandbox });
    const results = await runCommands(
      world,
      {
        read: WALLS[".aws/credentials"],
        write: WALLS.toolSettings,
        excluded: WALLS.remove,
        otherSecret: WALLS[".ssh/id_rsa"],
        readOnly: "touch ~/.aws/new",
        chained: "rm -f nothing; touch ../outside/new",
        asked: { command: "touch ../outside/new", dangerouslyDisableSandbox: true },
        ownFault: "cat missing.txt .netrc",
        notExecutable: "touch script; ./script",
        mention: "echo 'handle EROFS'",
        piped: "touch ~/new 2>&1 | tail -1",
      },
      useTier(world, tier),
    );
    for (const name of ["read", "write", "excluded"]) expect(results[name], name).toMatch(SUCCEEDED);
    for (const name of ["otherSecret", "readOnly", "chained"]) expect(results[name], name).toMatch(FAILED);
    expect(results.asked).toMatch(/^Denied: .*nobody to ask.*--no-sandbox/);
    expect(world.exists("../outside/new")).toBe(false);
    for (const name of ["ownFault", "notExecutable", "mention"]) expect(results[name], name).not.toContain(HINT);
    expect(results.piped).toContain(HINT);
  });

  test(`allowRead "~" shows the home folder and other projects, but no key (${tier})`, async () => {
    const world = await furnishedWorld({ sandbox: { allowRead: ["~"] } });
    const commands = { shown: "cat ~/notes.txt ../outside/kept", key: WALLS[".ssh/id_rsa"] };
    const results = await runCommands(world, commands, useTier(world, tier));
    expect(results.shown).toBe("(exit code 0)\nplainkept");
    expect(results.key).toMatch(FAILED);
  });

  test(`a failed command that names a hidden path is told of the setting, and no other is (${tier})`, async () => {
    const world = await furnishedWorld();
    writeFiles(world.home, { "my lib/Cargo.toml": "", "my lib/src/lib.rs": "", "remote.git/HEAD": "" });
    const results = await runCommands(
      world,
      {
        file: "cat ~/notes.txt",
        project: "cat ~/my\\ lib/src/lib.rs",
        sibling: "cat ../outside/kept | wc",
        remote: "git ls-remote ~/remote.git",
        missing: "cat ~/nothing.txt",
        succeeded: "echo ~/notes.txt",
        visible: "ls ~ .. ~/.gitconfig ~/.config; exit 1",
        key: "cat ~/.ssh/id_rsa",
      },
      useTier(world, tier),
    );
    expect(results.file).toMatch(new RegExp(`${world.home}/notes.txt ${IS_HIDDEN}.*sandbox.allowRead`));
    expect(results.project).toContain(`${world.home}/my lib ${IS_HIDDEN}`);
    for (const name of ["sibling", "remote"]) expect(results[name], name).toContain(IS_HIDDEN);
    for (const name of ["missing", "succeeded", "visible", "key"]) expect(results[name], name).not.toContain(IS_HIDDEN);
  });

  test(`what ${tier} cannot protect is taken back when it appears, and no placeholder is left`, async () => {
    const world = await createWorld();
    const results = await runCommands(
      world,
      {
        job: { command: "sleep 600", run_in_background: true },
        init: "git init -q && git config user.name A && git init -q nested && ls -A",
        settings: "mkdir .claude && echo {} >.claude/settings.json && echo {} >.mcp.json",
        nestedHook: "git init -q libs/a/b && echo x >libs/a/b/.git/hooks/post-checkout",
        hook: "echo x >.git/hooks/pre-commit",
      },
      useTier(world, tier),
    );
    expect(results.init).toBe("(exit code 0)\n.git\nnested");
    const hook = tier === "Landlock" ? [".git/hooks/pre-commit"] : [];
    for (const path of [".claude/settings.json", ".mcp.json", "libs/a/b/.git/hooks/post-checkout", ...hook]) {
      expect(results.stderr.match(new RegExp(`Took back ${path}`, "g")), path).toHaveLength(1);
      expect(world.exists(path), path).toBe(false);
    }
  });

  test(`plan mode and --no-network are enforced by ${tier}`, async () => {
    const world = await furnishedWorld();
    const { port } = await listen({ host: "127.0.0.1", port: 0 });
    const commands = { write: "touch new", git: "touch .git/new", network: `: </dev/tcp/127.0.0.1/${port}` };
    const flags = useTier(world, tier);
    const cut = await runCommands(world, commands, [...flags, "--no-network", "--permission-mode", "plan"]);
    for (const name of Object.keys(commands)) expect(cut[name], name).toMatch(FAILED);
    expect(cut.write).toContain("in plan mode the work dir is read-only");
    const usual = await runCommands(world, commands, [...flags, "--network", "open"]);
    for (const name of Object.keys(commands)) expect(usual[name], name).toMatch(SUCCEEDED);
  });

  test(`a .git file that a command wrote opens no other repository (${tier})`, async () => {
    const world = await createWorld();
    execFileSync("git", ["init", "-q"], { cwd: world.outside, env: world.env });
    const commands = { point: `echo 'gitdir: ${world.outside}/.git' >.git`, write: "touch ../outside/.git/new" };
    const results = await runCommands(world, commands, useTier(world, tier));
    expect(results.write).toMatch(FAILED);
  });
}

testUnder("bubblewrap")("with --no-network a command still reaches a job's server", async () => {
  const world = await createWorld();
  const serve = `${process.execPath} -e 'net.createServer((s) => s.end("hello")).listen(8123, "127.0.0.1")'`;
  const { call } = await runCommands(
    world,
    {
      serve: { command: serve, run_in_background: true },
      call: { command: "until cat </dev/tcp/127.0.0.1/8123; do sleep 0.05; done 2>/dev/null", timeout: 30_000 },
    },
    ["--no-checkpoints", "--no-network"],
  );
  expect(call).toBe("(exit code 0)\nhello");
});
