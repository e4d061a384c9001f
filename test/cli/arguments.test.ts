import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call } from "../support/fake-api.js";
import { textIn } from "../support/requests.js";
import { createWorld } from "../support/world.js";

test("each mistake on the command line gets one message with the next step, and changes nothing", async () => {
  const world = await createWorld({ files: { "file.txt": "" } });
  const mistakes = [
    [["--modle", "opus"], /unknown option '--modle'.*Did you mean --model.*--help/s],
    [["--teleport"], /does not support Claude Code's --teleport/],
    [["file.txt"], /is a file, not a folder/],
    [["add", "tests"], /one pair of quotes/],
    [["add a page", "and test it"], /one pair of quotes/],
    [["doctr", "--provider", "groq"], /minicoder login --provider groq/],
    [["doctr", "-r", "nothing"], /No session matches "nothing"/],
    [["login", "sk-ant-1"], /takes no argument/],
    [["--timeout", "5"], /--timeout works only with -p/],
    [["acp", "--json-schema", "{}"], /--json-schema works only with -p/],
    [["-p", "go", "--max-turns", "0"], /whole number above 0/],
    [["-p", "go", "--permission-mode", "yolo"], /yolo.*acceptEdits/],
    [["-p", "go", "--session-id", "../x"], /Give a UUID/],
    [["-p", "go", "-r", "nothing"], /No session matches "nothing"/],
    [["-p", "go", "--system-prompt-file", "none.md"], /no file none\.md/],
    [["-p", "go", "--base-url", "localhost:1"], /Write it as http:/],
    [["-p", "go", "--json"], /--output-format json/],
    [["-p"], /prompt/],
  ];
  for (const [args, message] of mistakes) {
    const { code, stdout, stderr } = await world.run(args);
    expect({ args, code, stdout, stderr }).toEqual({
      args,
      code: 1,
      stdout: "",
      stderr: expect.stringMatching(message),
    });
    expect(stderr).not.toMatch(/^\s+at |unexpected/m);
  }
  expect([world.api.requests, readdirSync(world.cwd)]).toEqual([[], ["file.txt"]]);
});

test("the folder and the prompt are told apart, and a missing folder is made", async () => {
  const world = await createWorld({ files: { "app/a.txt": "" } });
  const forms = [
    [["new/app", "-p", "one"], "new/app", "one"],
    [["-p", "app", "two words"], "app", "two words"],
    [["three words", "-p"], ".", "three words"],
    [["-p", "- a list item"], ".", "- a list item"],
  ];
  for (const [at, [args, dir, prompt]] of forms.entries()) {
    world.api.replies.push(call("Write", { file_path: `made-${at}`, content: "x" }));
    await world.run(args);
    expect(existsSync(join(world.cwd, dir, `made-${at}`)), args.join(" ")).toBe(true);
    expect(textIn(world.api.requests.at(-2)).endsWith(prompt)).toBe(true);
  }
});

test("a request on the command line is sent first, and the prompt stays open", async () => {
  const world = await createWorld({ files: { "app/a.txt": "" } });
  for (const args of [["app/a.txt is empty"], ["app", "fix"], ["new", "build a game"]]) {
    await world.repl(["and then"], args);
    const [first, second] = world.api.requests.splice(0).map((body) => body.messages.at(-1).content.at(-1).text);
    expect([first, second]).toEqual([args.at(-1), "and then"]);
  }
  expect([readdirSync(world.cwd), readdirSync(world.path("app"))]).toEqual([["app", "new"], ["a.txt"]]);
});

test("--version is the package's, and --help shows the ways to start", async () => {
  const world = await createWorld();
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));

  expect((await world.run(["-v"])).stdout).toBe(`minicoder ${version}\n`);
  expect((await world.run(["--help"])).stdout).toMatch(/-p \[prompt\].*inspect.*doctor.*mcp/s);
});

test("the system prompt can be added to, replaced and emptied", async () => {
  const world = await createWorld({ files: { "prompt.md": "\ufeffFrom a file.\r\n" } });
  await world.print("--append-system-prompt", "Be brief.");
  await world.print("--system-prompt-file", "prompt.md");
  await world.print("--system-prompt", "");

  expect(world.api.requests.map((body) => body.system?.[0].text)).toEqual([
    expect.stringMatching(/^You are minicoder.*Be brief\.$/s),
    "From a file.\n",
    undefined,
  ]);
});

test("a folder after -r is the work dir, whose sessions are listed", async () => {
  const world = await createWorld({ files: { "sub/a": "" } });
  await world.run(["./sub", "-p", "the earlier task"]);
  const { code, stdout } = await world.repl([], ["-r", "./sub"]);
  expect([code, stdout]).toEqual([0, expect.stringContaining("the earlier task")]);
});
