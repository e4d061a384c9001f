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
      replies: [call("Read", { file_path: "x" }), { status: 400, message: "no good" }],
    });
    const limited = await world.print("--output-format", format, "--max-turns", "1");
    const refused = await world.print("--output-format", format);
    expect(limited).toMatchObject({ code: 1, stderr: expect.stringMatching(/error: .*--max-turns/) });
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/error: .*no good/) });
    if (format === "text") return expect(limited.stdout + refused.stdout).toBe("");
    const [first, second] = [limited, refused].map(({ stdout }) => JSON.parse(stdout.trim().split("\n").at(-1)));
    expect(first).toMatchObject({ subtype: "error_max_turns", is_error: true });
    expect(second).toMatchObject({ subtype: "success", is_error: true, api_error_status: 400 });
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
  await shell(world, "(sleep 0.5; echo slow) | minicoder -p review; minicoder -p review < in.txt");
  await world.run(["-p"], { input: "alone" });
  expect(world.api.requests.map(promptOf)).toEqual(["review\n\nslow\n", "review\n\nfrom a file", "alone"]);
  expect(await world.run(["-p"], { input: " \n" })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no prompt"),
  });
});

test("a parent's silent stdin is not waited for, and input that comes too late is reported", async () => {
  const world = await createWorld();
  const running = world.start(["-p", "go"]);
  world.api.replies.push(async () => {
    running.child.stdin.write("late");
    await until(() => running.stderr.includes("was not used"));
  });
  expect(await running.done).toMatchObject({ code: 0, stdout: "done\n" });
  expect(promptOf(world.api.requests[0])).toBe("go");
});

testWith("python3")("a silent pipeline is given up with a warning; a parent's silent pipe without one", async () => {
  const world = await createWorld();
  const pipeline = await shell(world, "until [ -e over ]; do sleep 0.1; done | { minicoder -p go; touch over; }");
  expect(pipeline.stderr).toContain("Nothing came on stdin");
  if (process.platform !== "linux") return;
  const parent = "import subprocess as s, sys; p = s.Popen(sys.argv[1:], stdin=s.PIPE); p.wait()";
  const { stdout, stderr } = await shell(world, `python3 -c '${parent}' "${process.execPath}" "${COMMAND}" -p go`);
  expect(stdout).toBe("done\n");
  expect(stderr).not.toContain("stdin");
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
