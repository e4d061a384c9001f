import { expect } from "vitest";
import { IDLE, open } from "../repl/at-terminal.js";
import { FAILED, runCommands, SANDBOXES, SUCCEEDED, testUnder, useTier } from "../support/sandbox.js";
import { createWorld, testWith } from "../support/world.js";

for (const tier of SANDBOXES) {
  const test = testUnder(tier, testWith("tmux"));

  test(`one yes opens a hidden dependency for the project, and a no is kept too (${tier})`, async () => {
    const homeFiles = { "lib/Cargo.toml": "manifest", "lib/src/lib.rs": "source", "notes.txt": "private" };
    const names = ["lib/Cargo.toml", "lib/src/lib.rs", "notes.txt", "notes.txt"];
    const replies = [{ calls: names.map((name) => ["Bash", { command: `cat ~/${name}` }]) }];
    const world = await createWorld({ homeFiles, replies });
    const flags = useTier(world, tier);
    const terminal = await open(world, { args: flags, columns: 120 });
    terminal.type("go\r");
    await terminal.sees(/allow reading \S+\/home\/lib in this project\?/);
    terminal.type("y\r");
    await terminal.sees(/allow reading \S+\/home\/notes\.txt in this project\?/);
    terminal.type("n\r");
    await terminal.sees(IDLE);
    const [asked, opened, refused, again] = world.api.results().map(({ text }) => text);
    expect(asked).toContain("run the command again");
    expect(asked).not.toContain("the sandbox hides it");
    await terminal.sees(/Cargo\.toml +FAILED exit 1/);
    await terminal.sees(/notes\.txt +BLOCKED exit 1/);
    expect(opened).toBe("(exit code 0)\nsource");
    for (const text of [refused, again]) expect(text).toContain("The user said no");

    const calls = {
      command: "cat ~/lib/Cargo.toml",
      tool: ["Read", { file_path: `${world.home}/lib/src/lib.rs` }],
      write: "touch ~/lib/new",
    };
    const later = await runCommands(world, calls, flags);
    expect(later.command).toMatch(SUCCEEDED);
    expect(later.tool).toContain("source");
    expect(later.write).toMatch(FAILED);
  });
}

testUnder("bubblewrap")(
  "a start in the home folder shows documents and tools, but no other program's data",
  async () => {
    const homeFiles = { "notes.txt": "plain", ".config/unknown/login": "made-up", ".config/git/config": "# shown" };
    const world = await createWorld({ homeFiles });
    const calls = {
      open: "cat notes.txt .config/git/config",
      command: "cat .config/unknown/login",
      tool: ["Read", { file_path: `${world.home}/.config/unknown/login` }],
    };
    const results = await runCommands(world, calls, ["--no-checkpoints"], (args) =>
      world.run(args, { cwd: world.home }),
    );
    expect(results.open).toBe("(exit code 0)\nplain# shown");
    expect(results.command).toMatch(FAILED);
    expect(results.tool).toMatch(/^Denied/);
  },
);
