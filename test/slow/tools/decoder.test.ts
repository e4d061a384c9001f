// The process that decodes images and PDFs: its limits, and that it always ends.
import { execFile, spawnSync } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { decode } from "../../../src/images/decode.js";
import { ok, read, refused, runCalls } from "../../support/calls.js";
import { cappedWorld } from "../../support/limits.js";
import { drawPdf, drawPng, imagesIn } from "../../support/media.js";
import { openTerminal } from "../../support/tmux.js";
import { COMMAND, isAlive, testWith, until } from "../../support/world.js";

const LIBRARY = resolve(import.meta.dirname, "../../../dist/lib/index.js");
const linesPdf = (count) => drawPdf([{ drawing: "0 0 m 9 9 l S\n".repeat(count) }], { pictures: 0 });
const workersOf = (pid) =>
  spawnSync("pgrep", ["-P", String(pid), "-f", "images/worker.js"], { encoding: "utf8" }).stdout.match(/\d+/g) ?? [];

test("a PDF that needs too much memory is refused by the limit's name, and its other pages can be read", async () => {
  const files = { "a.pdf": drawPdf([{ scan: true }, "Second page"], { pictures: 40, width: 7000, height: 7000 }) };
  expect(await runCalls(await cappedWorld({ files }), [read("a.pdf"), read("a.pdf", { pages: "2" })])).toEqual([
    refused("passed the limit of 1024 MiB of memory. Try fewer pages"),
    ok("Second page"),
  ]);
});

test("a page of 7 MB of lines is read", async () => {
  const world = await cappedWorld({ files: { "a.pdf": linesPdf(500_000) } });
  expect(await runCalls(world, [read("a.pdf")])).toEqual([ok("No text or picture")]);
});

test("a page of 40 pictures gives 10, and says so", async () => {
  const world = await cappedWorld({ files: { "a.pdf": drawPdf([{ scan: true }], { pictures: 40 }) } });
  expect(await runCalls(world, [read("a.pdf")])).toEqual([ok("has 40 pictures, and the limit is 10")]);
  expect(imagesIn(world.api.requests.at(-1))).toHaveLength(10);
});

test("the library shrinks 48 megapixels without growing itself, and leaves no process", async () => {
  const world = await cappedWorld({ files: { "a.png": drawPng(8000, 6000) } });
  let left = ["not looked for"];
  world.api.replies.push({ calls: [read("a.png")] }, () => {
    left = workersOf(running.child.pid);
    return "done";
  });
  const script = `const { invoke } = await import(${JSON.stringify(LIBRARY)});
    await invoke("go");
    console.log(process.resourceUsage().maxRSS);`;
  const running = promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], world);
  expect(Number((await running).stdout)).toBeLessThan(300_000);
  expect(world.api.results()).toEqual([ok("scaled from 8000x6000 to 2000x1500")]);
  expect(left).toEqual([]);
});

test.runIf(process.platform === "linux")("images and scans are decoded under ulimit -v", async () => {
  const world = await cappedWorld({ files: { "a.png": drawPng(4000, 3000), "a.pdf": drawPdf([{ scan: true }]) } });
  world.api.replies.push({ calls: [read("a.png"), read("a.pdf")] });
  const limited = ["-c", 'ulimit -v 3000000 && exec "$@" </dev/null', "sh", process.execPath, COMMAND, "-p", "go"];
  await promisify(execFile)("sh", limited, world);
  expect(world.api.results()).toEqual([ok("scaled from 4000x3000"), ok("A picture on this page")]);
});

test.each(["SIGINT", "SIGKILL"])("the decoder ends when minicoder gets %s", async (signal) => {
  const world = await cappedWorld({ files: { "a.pdf": linesPdf(500_000) }, replies: [{ calls: [read("a.pdf")] }] });
  const { child, done } = world.start(["-p", "go"], { input: "" });
  const worker = await until(() => workersOf(child.pid)[0]);
  child.kill(signal);
  await done;
  await until(() => !isAlive(worker));
  expect(world.api.requests).toHaveLength(1);
});

testWith("tmux")("Esc ends the decoder, and the next reply is shown, however long its word", async () => {
  const replies = [{ calls: [read("a.pdf")] }, { text: `${"a".repeat(128_000)}é\n\nThe end`, chunk: 4000 }];
  const world = await cappedWorld({ files: { "a.pdf": linesPdf(4_000_000) }, replies });
  const terminal = openTerminal([process.execPath, COMMAND, "--no-checkpoints"], world);
  onTestFinished(terminal.close);
  await terminal.sees("you>");
  terminal.enter("go");
  const worker = await until(() => workersOf(terminal.pid())[0]);
  terminal.press("Escape");
  await terminal.sees("stopped");
  await until(() => !isAlive(worker));
  terminal.enter("again");
  await terminal.sees("The end");
});

test("jobs run one at a time, and each ends at its deadline or when it is interrupted", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const interrupt = new AbortController();
  const args = [linesPdf(500_000), undefined];
  const late = decode("readPdf", args, new AbortController().signal);
  const waiting = decode("readPdf", args, interrupt.signal);
  const first = await until(() => workersOf(process.pid)[0]);
  expect(workersOf(process.pid)).toEqual([first]);
  vi.advanceTimersByTime(60_000);
  await expect(late).rejects.toThrow("took over the limit of 60 s");
  const second = await until(() => workersOf(process.pid).find((pid) => pid !== first));
  interrupt.abort();
  await expect(waiting).rejects.toThrow("Interrupted");
  await until(() => !isAlive(first) && !isAlive(second));
});
