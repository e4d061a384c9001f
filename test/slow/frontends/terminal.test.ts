// The built command in a real terminal.
import { execFileSync } from "node:child_process";
import { expect, onTestFinished } from "vitest";
import { gate, IDLE, open, sent } from "../../repl/at-terminal.js";
import { bash, call } from "../../support/fake-api.js";
import { openTerminal } from "../../support/tmux.js";
import { COMMAND, createWorld, testWith, until } from "../../support/world.js";

const test = testWith("tmux");
const MANUAL = ["--permission-mode", "manual"];

test("a paste is one message that never sends itself, and history keeps it across runs", async () => {
  const world = await createWorld();
  const text = `/new\n${Array.from({ length: 199 }, (_, at) => `\tline ${at} é`).join("\n")}\n`;
  const terminal = await open(world);
  const bytes = `\x1b[200~${text.replaceAll("\n", "\r")}\x1b[201~`;
  for (const chunk of [bytes.slice(0, 900), bytes.slice(900, -3), bytes.slice(-3)]) terminal.type(chunk);
  await terminal.sees(/you> \[paste 1: 200 lines\]$/);
  expect(world.api.headers).toEqual([]);
  expect(await sent(world, () => terminal.press("Enter"))).toBe(text);
  await terminal.sees(IDLE);

  // From a terminal that does not mark pastes.
  terminal.type("one\rtwo\r");
  await terminal.sees(/you> one\n +two$/);
  expect(await sent(world, () => terminal.enter("three"))).toBe("one\ntwo\nthree");

  const later = await open(world);
  later.press("Up");
  await later.sees(/you> one\n +two\n +three$/);
  later.press("C-r", "line 77");
  await later.sees(/search "line 77"> \[paste 1/);
  expect(await sent(world, () => later.press("Enter"))).toBe(text);
});

test("what is typed before the program has loaded is kept", async () => {
  const world = await createWorld();
  const argv = ["sh", "-c", 'until [ -e go ]; do sleep 0.02; done; exec "$@"', "sh", process.execPath, COMMAND];
  const terminal = openTerminal(argv, world);
  onTestFinished(() => terminal.close());
  terminal.type("typed early");
  await terminal.sees("typed early");
  world.write({ go: "" });
  await terminal.sees(/^minicoder .*\nmode: [\s\S]*\nyou> typed early$/);
  expect(await sent(world, () => terminal.press("Enter"))).toBe("typed early");
});

test("each streamed line is printed once, through resizes", async () => {
  const lines = Array.from({ length: 300 }, (_, at) => `line ${at} of the reply`);
  const world = await createWorld({ replies: [{ text: lines.join("\n"), chunk: 23, delayMs: 4 }] });
  const terminal = await open(world);
  terminal.type("go\r");
  await terminal.sees("line 40 ");
  terminal.type("a draft");
  await terminal.sees("a draft");
  terminal.resize(40);
  await terminal.sees("line 200 ");
  terminal.resize(100, 30);
  await terminal.sees(/line 299 [\s\S]* (session|total) · /);
  // A row that the terminal folds is drawn again. Only at rest: a repaint could fall between a resize and its signal.
  terminal.type(" that is wider than the narrower terminal will be");
  await terminal.sees("will be");
  terminal.resize(40);
  const text = await terminal.sees(/\nyou> a draft that is wider than the\n +narrower terminal will be$/);
  expect(text.match(/a draft/g)).toHaveLength(1);
  expect(text.match(/^line .*/gm)).toEqual(lines);
  for (const clearing of ["[2J", "[3J", "[?1049h", "[?47h", "[H", "c"]) {
    expect(terminal.output()).not.toContain(`\x1b${clearing}`);
  }
});

test("wide, joined and right-to-left characters edit correctly across the wrap", async () => {
  const world = await createWorld();
  const terminal = await open(world, { columns: 40 });
  const top = terminal.cursor()[1];
  const cursorAt = (column, row) => until(() => String(terminal.cursor()) === String([column, top + row]));
  const wide = "日本語".repeat(6);
  terminal.type(`${wide}שלום👩‍💻x`);
  await terminal.sees("x");
  terminal.press("Left", "Left");
  // 17 wide characters fill the first row; the second has the margin, one more and four letters.
  await cursorAt(5 + 2 + 4, 1);
  terminal.press("DC", "BSpace", "Left", "Left", "Left", "Left", "Left");
  await cursorAt(5 + 32, 0);
  terminal.type("👨‍👩‍👧");
  expect(await sent(world, () => terminal.press("Enter"))).toBe(`${wide.slice(0, 16)}👨‍👩‍👧本語שלוx`);
});

const CRASH = `export default { name: "crash", commands: [{ name: "crash", description: "", run() {
  console.log("logged by an extension");
  setTimeout(() => { throw new Error("boom"); });
} }] };`;

test("every way out restores the terminal", async () => {
  const world = await createWorld({ files: { "crash.mjs": CRASH } });
  const ways = [
    [(terminal) => terminal.press("C-d"), "[exit 0]"],
    [(terminal) => terminal.press("C-c"), "[exit 0]"],
    [(terminal) => process.kill(terminal.pid(), "SIGTERM"), "[exit 143]"],
    [(terminal) => terminal.enter("/crash"), /logged by an extension\n[\s\S]*error: boom[\s\S]*\[exit 1\]/],
  ];
  const leave = async ([way, ending]) => {
    const terminal = await open(world, { args: ["--extension", "crash.mjs"] });
    way(terminal);
    await terminal.sees(ending);
    await until(() => terminal.output().includes("[exit"));
    const modes = execFileSync("sh", ["-c", 'stty -a < "$0"', terminal.show("#{pane_tty}")], { encoding: "utf8" });
    expect(modes.split(/\s+/)).toEqual(expect.arrayContaining(["echo", "icanon", "isig"]));
    expect(terminal.show("#{cursor_flag} #{wrap_flag}")).toBe("1 1");
    expect(terminal.output().match(/\[\?2004./g)).toEqual(["[?2004h", "[?2004l"]);
    // tmux writes a colour only where it changes, so after the last one the default must be back.
    expect(
      terminal
        .text(["-e"])
        .match(/\[\d+m/g)
        .at(-1),
    ).toMatch(/\[(0|39|49)m/);
  };
  await Promise.all(ways.map(leave));
});

test("escape sequences are inert in replies, output and approvals, also on replay", async () => {
  const evil = "\x1b[2J\x1b]0;owned\x07\x1b[?1003h";
  const world = await createWorld({
    files: { "evil.txt": `${evil}out` },
    replies: [{ thinking: evil, text: `say ${evil}`, chunk: 1, ...bash(`cat evil.txt; false # ${evil}`) }],
  });
  const terminal = await open(world, { args: MANUAL });
  terminal.paste(`go ${evil}`);
  terminal.press("Enter");
  expect(await terminal.sees("allow>")).toContain("    cat evil.txt; false # ␛[2J␛]0;owned␇␛[?1003h\n");
  terminal.enter("y");
  await terminal.sees(IDLE);
  terminal.press("C-o", "C-d");
  await terminal.sees("[exit 0]");
  const resumed = await open(world, { args: ["-c"] });
  resumed.enter("/list");
  expect(await resumed.sees("opens one")).toContain("say ␛[2J␛]0;owned");
  resumed.enter("1");
  await resumed.sees("in that session already");
  for (const sequence of ["\x1b[2J", "\x1b]0", "\x1b[?1003h"]) {
    expect(terminal.output() + resumed.output()).not.toContain(sequence);
  }
  expect(terminal.output(), "the bell for the question").toContain("\x07");
});

test("code copies cleanly in colour, with NO_COLOR and on a dumb terminal", async () => {
  const command = `docker run --rm -e "A=1" ${"--volume /some/long/path:/data ".repeat(4)}image`;
  const world = await createWorld({ replies: [{ text: `1. Run:\n\`\`\`sh\n${command}\n\`\`\``, sticky: true }] });
  const run = async (env) => {
    const terminal = await open(world, { env, columns: 40 });
    terminal.enter("go");
    expect((await terminal.sees(IDLE)).split("\n")).toContain(command);
    return terminal.output();
  };
  const [colour, noColour, dumb] = await Promise.all([{}, { NO_COLOR: "1" }, { TERM: "dumb" }].map(run));
  expect(colour).toContain(`\x1b[32m"A=1"`);
  expect(noColour).not.toMatch(/\[[\d;]*m/);
  expect(dumb.replaceAll("\r\n", "")).not.toMatch(/\p{Cc}/u);
});

test("nothing typed earlier answers an approval, nor does Enter; a sentence says no", async () => {
  const reply = gate();
  const write = call("Write", { file_path: "new.txt", content: "shown first\n" });
  const world = await createWorld({ replies: [{ ...bash("touch one"), wait: reply.promise }, write, write] });
  const terminal = await open(world, { args: MANUAL });
  await sent(world, () => terminal.enter("go"));
  terminal.enter("yes and also");
  await terminal.sees("queued: yes and also");
  terminal.type("y");
  await terminal.sees(/you> y$/);
  reply.open();
  await terminal.sees(/touch one[\s\S]*draft is kept: y\n[\s\S]*allow>$/);
  // Without a control key between them, these could arrive together and pass for a paste.
  // Up brings nothing, since the history could hold a "yes".
  terminal.press("Enter", "Up", "C-e", "x", "Enter");
  await terminal.sees(/allow> x\n[\s\S]*allow>$/);
  terminal.enter("yes, but keep the notes");
  await terminal.sees(/\+shown first[\s\S]*allow>$/);
  expect(world.api.results()).toEqual([{ isError: true, text: expect.stringContaining("yes, but keep the notes") }]);
  expect(JSON.stringify(world.api.requests.at(-1))).toContain("yes and also");
  expect([world.exists("one"), world.exists("new.txt")]).toEqual([false, false]);
  terminal.enter("a");
  await terminal.sees(/context .*\n+\[manual\] you> y$/);
  expect(world.read("new.txt")).toBe("shown first\n");
});

const STALL = `import { existsSync, writeFileSync } from "node:fs";
export default { name: "stall", beforeTool() {
  setTimeout(() => {
    writeFileSync("stalled", "");
    do Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400); while (!existsSync("typed"));
  }, 100);
} };`;

test("keys that wait unread while the process is busy do not answer either", async () => {
  const world = await createWorld({ files: { "stall.mjs": STALL }, replies: [bash("touch one")] });
  const terminal = await open(world, { args: [...MANUAL, "--extension", "stall.mjs"] });
  terminal.enter("go");
  await until(() => world.exists("stalled"));
  terminal.enter("y");
  world.write({ typed: "" });
  await terminal.sees(/(too early to count|queued: y)[\s\S]*allow>$/);
  expect(world.exists("one")).toBe(false);
});

test("a question takes a number from its list, or the user's own words", async () => {
  const options = ["SQLite", "Postgres"].map((label) => ({ label, description: "a database" }));
  const questions = ["Which one?", "And for tests?"].map((question) => ({
    question,
    header: "DB",
    options,
    multiSelect: false,
  }));
  const world = await createWorld({ replies: [call("AskUserQuestion", { questions })] });
  const terminal = await open(world, { args: ["--tools", "AskUserQuestion"] });
  terminal.enter("go");
  await terminal.sees(/2\. Postgres[\s\S]*answer>$/);
  for (const answer of ["3", "2"]) {
    terminal.enter(answer);
    await terminal.sees(new RegExp(`answer> ${answer}\\n[^]*answer>$`));
  }
  terminal.enter("a mock");
  await terminal.sees(IDLE);
  expect(world.api.results()[0].text).toMatch(/Which one.*Postgres.*And for tests.*a mock/s);
});

test("on a dumb terminal too", async () => {
  const reply = gate();
  const world = await createWorld({ replies: [{ ...bash("touch one"), wait: reply.promise }] });
  const terminal = await open(world, { args: MANUAL, env: { TERM: "dumb" } });
  await sent(world, () => terminal.enter("go"));
  terminal.type("y");
  await terminal.sees(/y$/);
  reply.open();
  await terminal.sees(/not sent: y\n[\s\S]*allow>$/);
  terminal.press("Enter");
  await terminal.sees(/allow>\n[\s\S]*allow>$/);
  terminal.enter("n");
  await terminal.sees(IDLE);
  expect(world.exists("one")).toBe(false);
});

test("a command takes no keys; typing steers; a stop keeps the reply and hands the queue back", async () => {
  const waiting = "cat; cat /dev/tty; echo tail of it; until [ -e go ]; do sleep 0.05; done";
  const world = await createWorld({
    replies: [
      bash(waiting),
      { calls: ["true", "echo sleeping; sleep 300", "touch third"].map((command) => ["Bash", { command }]) },
      { text: "half a reply", hang: true },
      { ...call("Write", { file_path: "big", content: "x".repeat(5000) }), hang: true },
    ],
  });
  const terminal = await open(world, { args: ["--no-sandbox"] });
  terminal.enter("start");
  await terminal.sees(/Esc stops\n.*\n +tail of it\nyou>$/);
  terminal.enter("also this");
  await terminal.sees("queued: also this");
  expect(await sent(world, () => world.write({ go: "" }))).toBe("also this");

  await terminal.sees(/ {6}sleeping/);
  terminal.enter("never mind");
  await terminal.sees("queued: never mind");
  terminal.press("C-c");
  await terminal.sees(/sleep 300 {2}stopped.*\n.*touch third {2}not run[\s\S]*you> never mind$/);
  expect([world.exists("third"), world.api.requests.length]).toEqual([false, 2]);

  terminal.press("Enter");
  await terminal.sees("half a reply");
  terminal.press("Escape");
  await terminal.sees(/half a reply\n+ {2}stopped/);
  await sent(world, () => terminal.enter("go on"));
  expect(JSON.stringify(world.api.requests.at(-1))).toContain("half a reply");
  await terminal.sees(/write 5,0\d\d chars/);
});

test("Tab completes, lines continue, Ctrl-G edits, and /undo offers the request again", async () => {
  const editor = 'echo "$(cat "$1") edited$ANTHROPIC_API_KEY" > "$1"';
  const world = await createWorld({ files: { "src/deep/my cart.js": "CART", "editor.sh": editor } });
  const terminal = await open(world, { env: { EDITOR: `sh ${world.path("editor.sh")}` } });
  terminal.type("see @cart\t");
  await terminal.sees(/you> see @src\/deep\/my\\ cart.js$/);
  terminal.enter("\\");
  await until(() => terminal.cursor()[0] === 5);
  terminal.press("two", "C-j", "three", "C-g");
  await terminal.sees(/three edited$/);
  expect(await sent(world, () => terminal.press("Enter"))).toContain("CART");
  expect(world.api.requests[0].messages[0].content.at(-2).text).toBe("see @src/deep/my\\ cart.js \ntwo\nthree edited");
  await terminal.sees(IDLE);

  terminal.type("/resu\t\t");
  await terminal.sees(/you> \/resume 1$/);
  terminal.press("C-u");
  terminal.enter("/undo");
  await terminal.sees(/\(y\/n\)$/);
  terminal.enter("y");
  await terminal.sees(/you> see @src.*\(Tab edits\)$/);
  terminal.enter("/undo");
  await terminal.sees("nothing to undo");
});
