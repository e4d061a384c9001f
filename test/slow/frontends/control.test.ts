// Keys and commands while the agent works, in a real terminal.
import { chmodSync, copyFileSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test as plainTest } from "vitest";
import { gate, IDLE, open, sent } from "../../repl/at-terminal.js";
import { bash, call } from "../../support/fake-api.js";
import { createWorld, testWith, until } from "../../support/world.js";

const test = testWith("tmux");
const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
  "base64",
);
const WAIT_FOR_GO = "echo waiting; until [ -e go ]; do sleep 0.05; done";
const write = (name) => call("Write", { file_path: name, content: "x" });
const imagesIn = (body) => body.messages.at(-1).content.filter(({ type }) => type === "image").length;

test("commands that show something or change the mode run during a turn; the others wait", async () => {
  const reply = gate();
  const world = await createWorld({ replies: [bash("echo fir$((1))st"), { ...write("a"), wait: reply.promise }] });
  const terminal = await open(world);
  terminal.enter("go");
  await until(() => world.api.requests.length === 2);
  for (const [typed, shown] of [
    ["/jobs", "No background jobs"],
    ["/cost", "cache hit rate"],
    ["/out 1", /\nfir1st\n/],
    ["/model", "/model NAME switches"],
    ["/mdoe plan", "Did you mean /mode"],
    ["/mode manual", /\[manual\] you>$/],
    ["/model haiku", "queued: /model haiku"],
  ]) {
    terminal.enter(typed);
    await terminal.sees(shown);
  }
  reply.open();
  await terminal.sees(/allow>$/);
  terminal.enter("/context");
  await terminal.sees(/compacts at[\s\S]*allow>$/);
  terminal.enter("n");
  await terminal.sees("model: claude-haiku");
  expect(world.exists("a")).toBe(false);
  expect(JSON.stringify(world.api.requests)).not.toMatch(/(?<!<)\/(cost|context|mdoe)/);
});

test("Shift-Tab steps through the modes, keeps the draft, and holds for the turn's next call", async () => {
  const reply = gate();
  const world = await createWorld({ replies: [{ ...write("a"), wait: reply.promise }, { hang: "headers" }] });
  const terminal = await open(world);
  terminal.type("go");
  for (const label of ["[plan] ", "[manual] ", "[acceptEdits] ", ""]) {
    terminal.press("BTab");
    await until(() => terminal.text().endsWith(`\n${label}you> go`));
  }
  await sent(world, () => terminal.press("Enter"));
  terminal.press("BTab");
  await terminal.sees(/\[plan\] you>$/);
  expect(await sent(world, reply.open)).toContain("Plan mode is on");
  expect(world.exists("a")).toBe(false);
});

test("a finished plan is offered, and only y carries it out", async () => {
  const world = await createWorld({ replies: ["plan one", "plan two", write("a"), "made"] });
  const terminal = await open(world);
  terminal.enter("/plan add a");
  await terminal.sees(/plan one[\s\S]*carry out this plan in auto mode\? \(y\/n\)$/);
  expect(await sent(world, () => terminal.enter("shorter, please"))).toBe("shorter, please");
  await terminal.sees(/plan two[\s\S]*\(y\/n\)$/);
  terminal.enter("y");
  await terminal.sees(/changed: A a[\s\S]*\nyou>$/);
  const [first, ...later] = world.api.requests;
  expect(first.tools.map(({ name }) => name)).not.toContain("ExitPlanMode");
  for (const { tools } of later) expect(tools).toEqual(first.tools);
});

test("after a yes in other words, the first edit asks instead of being denied; after a no it is denied", async () => {
  const world = await createWorld({ replies: ["a plan", write("a"), "a plan again", write("b"), "made"] });
  const terminal = await open(world, { args: ["--permission-mode", "plan"] });
  terminal.enter("go");
  await terminal.sees(/\(y\/n\)$/);
  terminal.enter("n");
  await terminal.sees(IDLE);
  terminal.enter("think again");
  await terminal.sees(/a plan again[\s\S]*\(y\/n\)$/);
  terminal.enter("yes go ahead");
  await terminal.sees(/starts to edit.*\(y\/n\)$/);
  terminal.enter("y");
  await terminal.sees(/made[\s\S]*\nyou>$/);
  expect([world.exists("a"), world.exists("b")]).toEqual([false, true]);
});

test("Esc before any reply returns the request to the draft, and no later request or resume has it", async () => {
  const world = await createWorld({ replies: [{ hang: "headers" }, { thinking: "hmm", hang: true }, "answered"] });
  const terminal = await open(world);
  terminal.type("mistake ");
  terminal.paste("pasted\n".repeat(9));
  for (const waited of ["waiting for the model", "hmm"]) {
    await sent(world, () => terminal.press("Enter"));
    await terminal.sees(new RegExp(`${waited}[^]*you>$`));
    terminal.press("Escape");
    await terminal.sees(/out of the conversation\n+you> mistake \[paste 1: 9 lines\]$/);
  }
  terminal.press("C-u");
  await sent(world, () => terminal.enter("meant"));
  await terminal.sees(IDLE);
  terminal.press("C-d");
  await terminal.sees("[exit 0]");
  await world.print("-c");
  expect(world.api.requests).toHaveLength(4);
  expect(JSON.stringify(world.api.requests.slice(2))).not.toMatch(/mistake|stopped your last turn/);
});

test("Ctrl-B makes a job; the prompt counts it; its end waits for a half-typed draft", async () => {
  const world = await createWorld({ replies: [bash(WAIT_FOR_GO), "it runs", "it ended"] });
  const terminal = await open(world);
  terminal.enter("start");
  await terminal.sees("Ctrl-B backgrounds");
  terminal.press("C-b");
  await terminal.sees(/it runs[\s\S]*context .*\n+\[1 job\] you>$/);
  terminal.press("haf", "C-b", "l");
  await terminal.sees(/you> half$/);
  world.write({ go: "" });
  await terminal.sees(/waits until your draft.*\nyou> half$/);
  expect(world.api.requests).toHaveLength(2);
  terminal.press("C-c");
  await terminal.sees(/note> A background job has ended[\s\S]*it ended/);
});

test("with a job running, Ctrl-C names it and leaves only when pressed twice in a row", async () => {
  const run = async (env) => {
    const world = await createWorld({ replies: [bash(WAIT_FOR_GO, { run_in_background: true })] });
    const terminal = await open(world, { env });
    terminal.enter("start");
    await terminal.sees(IDLE);
    terminal.press("C-c");
    await terminal.sees(/leaving stops 1 job:\n +job1 +echo waiting.*\n.*again to leave\n+\[1 job\] you>$/);
    terminal.enter("/cost");
    await terminal.sees(/hit rate.*\n+\[1 job\] you>$/);
    terminal.press("C-c");
    await terminal.sees(/again to leave[\s\S]*again to leave/);
    terminal.press("C-c");
    await terminal.sees("[exit ");
  };
  await Promise.all([{}, { TERM: "dumb" }].map(run));
});

test("a dropped image is attached with no question, unless a rule denies it", async () => {
  const world = await createWorld({ homeFiles: { "Desktop/Shot 1.png": PNG, "Desktop/2.png": PNG, "no.png": PNG } });
  const terminal = await open(world, { args: ["--disallowedTools", "Read(~/no.png)"] });
  const drop = async (text) => {
    terminal.paste(text);
    await sent(world, () => terminal.press("Enter"));
    await terminal.sees(IDLE);
    return imagesIn(world.api.requests.at(-1));
  };
  expect(await drop("~/Desktop/Shot\\ 1.png what is this?")).toBe(1);
  expect(await drop(`${world.home}/Desktop/Shot 1.png\n${world.home}/Desktop/2.png`)).toBe(2);
  expect(await drop("~/no.png")).toBe(0);
  expect(terminal.text()).toMatch(/attached ~\/Desktop\/Shot 1\.png[\s\S]*warning: Cannot attach ~\/no\.png/);
});

test("Ctrl-V attaches the clipboard's image, and /copy gives the last reply to a program or the terminal", async () => {
  const xclip = '#!/bin/sh\ncase "$*" in *-out) cat "$HOME/clipboard";; *) cat > "$HOME/clipboard";; esac\n';
  const replies = [{ text: "**a reply**\nin two lines", sticky: true }];
  const world = await createWorld({ replies, homeFiles: { "bin/xclip": xclip, clipboard: PNG } });
  chmodSync(join(world.home, "bin/xclip"), 0o755);
  const terminal = await open(world, { env: { PATH: `${world.home}/bin:${world.env.PATH}`, DISPLAY: "made-up" } });
  terminal.press("C-v");
  await terminal.sees(/you> \[paste 1: 1 image\]$/);
  await sent(world, () => terminal.press("Enter"));
  expect(imagesIn(world.api.requests[0])).toBe(1);
  await terminal.sees(IDLE);
  terminal.enter("/copy");
  await terminal.sees("copied 2 lines with xclip");
  expect(readFileSync(join(world.home, "clipboard"), "utf8")).toBe(replies[0].text);
  terminal.press("C-v");
  await terminal.sees("There is no image on the clipboard");

  const remote = await open(world, { env: { TMUX: "" } });
  remote.enter("go");
  await remote.sees(IDLE);
  remote.enter("/copy");
  await until(() => remote.output().includes(`\x1b]52;c;${btoa(replies[0].text)}\x07`));
});

test("Backspace after a Thai tone mark takes only the mark", async () => {
  const world = await createWorld();
  const terminal = await open(world);
  terminal.type("ที่");
  expect(await sent(world, () => terminal.press("BSpace", "Enter"))).toBe("ที");
});

const CLOCK = `export default { name: "clock", commands: [{ name: "back", description: "", run() {
  const { now } = Date;
  Date.now = () => now() - 3_600_000;
  return "the clock went back";
} }] };`;

test("a clock that goes back stops neither the screen, a question nor Ctrl-C", async () => {
  const world = await createWorld({ files: { "clock.mjs": CLOCK }, replies: [{ hang: "headers" }, write("a")] });
  const terminal = await open(world, { args: ["--extension", "clock.mjs", "--permission-mode", "manual"] });
  await sent(world, () => terminal.enter("go"));
  terminal.press("Escape");
  await terminal.sees(/conversation\n+.*you> go$/);
  terminal.press("C-u");
  terminal.enter("/back");
  await terminal.sees("the clock went back");
  terminal.enter("go");
  await terminal.sees(/allow>$/);
  terminal.enter("y");
  await terminal.sees(IDLE);
  // For a second after a stop, Ctrl-C does not leave.
  await sleep(1000);
  terminal.press("C-c");
  await terminal.sees("[exit 0]");
});

plainTest("/list gives a page of 3,000 sessions, also in a pipe", async () => {
  const world = await createWorld();
  await world.print();
  const [saved] = world.sessionFiles();
  for (let at = 1; at < 3000; at++) copyFileSync(saved, join(dirname(saved), `copy-${at}.jsonl`));
  const { stdout } = await world.repl(["/list", "/list more"]);
  expect(stdout.match(/^ +\d+ /gm).map(Number)).toEqual(Array.from({ length: 30 }, (_, at) => at + 1));
  expect(stdout).toContain("/list more shows older ones (2,985)");
});
