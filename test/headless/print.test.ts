import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { bash, call } from "../support/fake-api.js";
import { COMMAND, createWorld, testWith, until } from "../support/world.js";

const promptOf = (request) => request.messages.at(-1).content.at(-1).text;
/** Runs a shell line in which `minicoder` is the command. */
const shell = (world, line) =>
  promisify(execFile)("bash", ["-c", `minicoder() { "${process.execPath}" "${COMMAND}" "$@"; }; ${line}`], {
    cwd: world.cwd,
    env: world.env,
    maxBuffer: 2 ** 24,
  });

test("stdout gets only the answer, made harmless; progress, denials and the receipt go to stderr", async () => {
  const world = await createWorld({
    replies: [
      { text: "First a file.", ...call("Write", { file_path: "a.txt", content: "a\n" }) },
      bash("echo broken; exit 3"),
      call("Write", { file_path: "../outside/b.txt", content: "b\n" }),
      "Done\x1b[2J.",
    ],
  });
  const { code, stdout, stderr } = await world.print();
  expect([code, stdout]).toEqual([0, "Done␛[2J.\n"]);
  expect(stderr).toMatch(/First a file\.\n {2}write a\.txt.*\n {2}bash echo broken; exit 3 {2}FAILED.*\n +broken\n/);
  expect(stderr).toContain("--add-dir");
  expect(stderr).toContain("4 steps");
  expect(world.exists("../outside/b.txt")).toBe(false);
});

test.each(["text", "json", "stream-json"])(
  "with %s output, a failure exits 1 and says why on stderr",
  async (format) => {
    const world = await createWorld({
      replies: [call("Read", { file_path: "x" }), { status: 403, message: "no good" }],
    });
    const limited = await world.print("--output-format", format, "--max-turns", "1");
    const refused = await world.print("--output-format", format);
    expect(limited).toMatchObject({ code: 1, stderr: expect.stringMatching(/error: .*--max-turns/) });
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/error: .*no good/) });
    if (format === "text") return expect(limited.stdout + refused.stdout).toBe("");
    const [first, second] = [limited, refused].map(({ stdout }) => JSON.parse(stdout.trim().split("\n").at(-1)));
    expect(first).toMatchObject({ subtype: "error_max_turns", is_error: true });
    expect(second).toMatchObject({ subtype: "success", is_error: true, api_error_status: 403 });
  },
);

test("--timeout ends a silent model, and a wait for input, with status 124", async () => {
  const world = await createWorld({ replies: [{ hang: "headers" }] });
  const runs = [["-p", "go"], ["-p"], ["--input-format=stream-json", "--output-format=stream-json"]];
  for (const result of await Promise.all(runs.map((args) => world.start([...args, "--timeout", "1"]).done))) {
    expect(result).toMatchObject({ code: 124, stderr: expect.stringContaining("Timed out after 1 s") });
  }
});

test("a signal gives 128 plus its number, and what was said so far is not lost", async () => {
  const world = await createWorld({ replies: [{ text: "Starting.", ...bash("touch started; sleep 300") }] });
  const running = world.start(["-p", "go"]);
  await until(() => world.exists("started"));
  running.child.kill("SIGINT");
  expect(await running.done).toMatchObject({ code: 130, stdout: "", stderr: expect.stringContaining("Starting.") });
});

test("piped input joins the prompt after a blank line, also from a slow command or a file", async () => {
  const world = await createWorld({ files: { "in.txt": "from a file" } });
  await shell(world, "(sleep 4.5; echo slow) | minicoder -p review; minicoder -p review < in.txt");
  await world.run(["-p"], { input: "alone" });
  expect(world.api.requests.map(promptOf)).toEqual(["review\n\nslow\n", "review\n\nfrom a file", "alone"]);
  expect(await world.run(["-p"], { input: " \n" })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no prompt"),
  });
});

test("piped input in UTF-16 or Windows-1252 arrives as its text", async () => {
  const world = await createWorld();
  const text = "Le café est fermé à côté de la forêt";
  for (const input of [Buffer.from(`\ufeff${text}`, "utf16le"), Buffer.from(text, "latin1")])
    await world.run(["-p"], { input });
  expect(world.api.requests.map(promptOf)).toEqual([text, text]);
});

test("a parent's silent stdin is not waited for, and what it writes later reaches the model or fails the run", async () => {
  const world = await createWorld();
  const lateRun = (flags, ...replies) => {
    const running = world.start(["-p", "go", ...flags]);
    const [first, ...rest] = replies;
    const writeLate = () => new Promise((sent) => running.child.stdin.end("the late log", () => sent(first)));
    world.api.replies.push(writeLate, ...rest);
    return running.done;
  };
  expect(await lateRun([], "I see no log.", "Now I do.")).toMatchObject({ code: 0, stdout: "Now I do.\n" });
  expect(world.api.requests.map(promptOf)).toEqual(["go", "the late log"]);
  const structured = await lateRun(["--json-schema", "{}"], call("StructuredOutput", {}));
  expect(structured).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("too late") });
});

testWith("python3")("a program's silent pipe is not waited for, also through a shell", async () => {
  if (process.platform !== "linux") return;
  const world = await createWorld();
  const parent = "import subprocess as s, sys; p = s.Popen(sys.argv[1:], stdin=s.PIPE); p.wait()";
  const line = `python3 -c '${parent}' sh -c '"$@"; true' sh "${process.execPath}" "${COMMAND}" -p go`;
  const { stdout, stderr } = await shell(world, line);
  expect(stdout).toBe("done\n");
  expect(stderr).not.toContain("stdin");
});

test("a prompt that a hook refuses, or a failure before a later success, exits with 1, except for an SDK", async () => {
  const hooks = { UserPromptSubmit: [{ hooks: [{ type: "command", command: "! grep -q forbidden || exit 2" }] }] };
  const world = await createWorld();
  const settings = ["--settings", JSON.stringify({ hooks })];
  const refused = await world.run(["-p", "forbidden", "--output-format=json", ...settings]);
  expect([refused.code, JSON.parse(refused.stdout).is_error]).toEqual([1, true]);

  const user = (content) => ({ type: "user", message: { content } });
  const initialize = { type: "control_request", request_id: "1", request: { subtype: "initialize" } };
  const stream = (...messages) =>
    world.run(["--input-format=stream-json", "--output-format=stream-json", ...settings], {
      input: messages.map((message) => `${JSON.stringify(message)}\n`).join(""),
    });
  expect((await stream(user("forbidden"), user("fine"))).code).toBe(1);
  const sdk = await stream(initialize, user("forbidden"));
  expect(sdk).toMatchObject({ code: 0, stdout: expect.stringContaining('"is_error":false') });
});

test("a model that gives no answer, or only writes its call as text, fails the run, unless the check passes", async () => {
  const silent = await createWorld({ replies: [{ text: "", sticky: true }] });
  expect(await silent.print()).toMatchObject({ code: 1, stderr: expect.stringContaining("without an answer") });
  expect((await silent.print("--until", "true")).code).toBe(0);
  const text = JSON.stringify({ name: "Bash", arguments: { command: "ls" } });
  const inept = await createWorld({ replies: [{ text, sticky: true }], api: { foreign: true } });
  expect(await inept.print("--model=local")).toMatchObject({ code: 1, stdout: "" });
});

test("piped input may be 10 MiB and no more", async () => {
  const world = await createWorld();
  const input = " ".repeat(10 * 1024 * 1024);
  expect((await world.run(["-p", "go"], { input })).code).toBe(0);
  expect(await world.run(["-p", "go"], { input: `${input} ` })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("10 MiB"),
  });
});

test("a slow reader gets every byte of a large answer, and one that leaves early causes no error", async () => {
  const text = "0123456789".repeat(100_000);
  const world = await createWorld({ replies: [{ text, chunk: 100_000, usage: { output: 1 }, sticky: true }] });
  const slow = await shell(world, "minicoder -p go --output-format json | (sleep 0.5; cat)");
  expect(JSON.parse(slow.stdout).result).toBe(text);
  for (const format of ["text", "stream-json"]) {
    const { stderr } = await shell(world, `minicoder -p go --output-format ${format} | head -c 1`);
    expect(stderr).not.toMatch(/error|EPIPE/i);
  }
});

test("a prompt may be a skill or a command, but not one that changes the policy", async () => {
  const world = await createWorld({ files: { ".claude/commands/greet.md": "Say hello to $ARGUMENTS." } });
  await world.run(["-p", "/greet Ada"]);
  await world.run(["-p", "/mode bypassPermissions"]);
  expect(await world.run(["-c", "-p", "/cost"])).toMatchObject({ code: 0, stdout: expect.stringContaining("$") });
  expect(world.api.requests.map(promptOf)).toEqual([
    expect.stringContaining("Say hello to Ada."),
    "/mode bypassPermissions",
  ]);
});
