// Deadlines that are too long to wait for. The tests move the clock instead.
import { expect, onTestFinished, test, vi } from "vitest";
import { dispatch } from "../../src/extensions/hooks/dispatch.js";
import { findSearcher } from "../../src/extensions/search/searcher.js";
import { webFetchTool } from "../../src/extensions/web/fetch.js";
import { serve } from "../support/extensions.js";
import { call } from "../support/fake-api.js";
import { createWorld, until } from "../support/world.js";

const { signal } = new AbortController();

function fakeClock(...toFake) {
  vi.useFakeTimers({ toFake });
  onTestFinished(() => void vi.useRealTimers());
}

test("the requests of one WebFetch share its 30 s, and an approval takes none of them", async () => {
  fakeClock("setTimeout", "clearTimeout");
  const last = await serve((_, response) => response.end("arrived"));
  const site = await serve(({ url }, response) => {
    const [, seconds, ...rest] = url.split("/");
    vi.advanceTimersByTime(seconds * 1000);
    response.writeHead(302, { location: rest.length > 0 ? `/${rest.join("/")}` : last.url }).end();
  });
  const context = { signal, maxCharacters: 100, permit: () => vi.advanceTimersByTime(60_000) };
  const fetch = (path) => webFetchTool({ env: {}, policy: {} }).run({ url: site.url + path }, context);
  expect((await fetch("/1/1")).text).toContain("arrived");
  await expect(fetch("/1/29")).rejects.toThrow("it took over 30 s");
  expect(last.seen).toHaveLength(1);
});

test("the programs of one search share its 30 s", async () => {
  fakeClock("setTimeout", "clearTimeout");
  async function exec(_, { timeoutMs }) {
    vi.advanceTimersByTime(14_000);
    return { timedOut: timeoutMs < 14_000, stdout: Buffer.from("./a") };
  }
  const workspace = { shell: { exec, findProgram: (name) => name }, policy: { roots: { work: [], scratch: [] } } };
  const searcher = await findSearcher(workspace, "/project", signal);
  expect([await searcher.allFiles(), await searcher.allFiles()]).toEqual([["a"], ["a"]]);
  await expect(searcher.allFiles()).rejects.toThrow("took over 30 s");
});

test.each([
  ["UserPromptSubmit", 599, undefined],
  ["UserPromptSubmit", 601, "timed out after 600 s"],
  ["SessionEnd", 9, undefined],
  ["SessionEnd", 11, "timed out after 10 s"],
])("a %s hook takes %i s", async (event, seconds, warning) => {
  fakeClock("setTimeout", "clearTimeout", "setImmediate", "clearImmediate");
  const closing = new AbortController();
  if (event === "SessionEnd") setTimeout(() => closing.abort(), 10_000);
  const run = (_, stop) =>
    new Promise((resolve, reject) => {
      setTimeout(resolve, seconds * 1000);
      stop.addEventListener("abort", reject);
    });
  const warnings = [];
  const context = { signal: closing.signal, mode: "auto", notify: (text) => warnings.push(text) };
  const answers = dispatch([{ event, run }], { event, fields: {} }, context, {});
  await vi.advanceTimersByTimeAsync(seconds * 1000 + 1);
  await answers;
  expect(warnings).toEqual(warning ? [expect.stringContaining(warning)] : []);
});

test("a clean-up that outlasts its 15 s is ended, and says so", async () => {
  const extension = `
    const wait = setTimeout;
    // The first slice of that timer is told what is left after it. It is told that nothing is.
    globalThis.setTimeout = (run, ms, left, ...rest) => wait(run, ms, left === 14_750 ? 0 : left, ...rest);
    export default { name: "stuck", onClose: () => new Promise(() => {}) };`;
  const world = await createWorld({ replies: [{ text: "a", hang: true }], files: { "stuck.mjs": extension } });
  const { child, done } = world.start(["-p", "go", "--extension", "stuck.mjs"], { input: "" });
  await until(() => world.api.requests.length > 0);
  child.kill("SIGTERM");
  expect(await done).toMatchObject({ code: 143, stderr: expect.stringContaining("Cleaning up took over 15 s") });
});

test("an extension that never closes is named, and the run keeps its status", async () => {
  const extension = 'export default { name: "stuck", onClose: () => new Promise(() => {}) };';
  const world = await createWorld({ replies: [{ status: 403 }], files: { "stuck.mjs": extension } });
  const { code, stderr } = await world.print("--extension", "stuck.mjs");
  expect([code, stderr.match(/The \w+ extension did not close.*/g)]).toEqual([
    1,
    ["The stuck extension did not close in time. Extensions get 10 s in all."],
  ]);
});

test.each(["onPrompt", "beforeTool", "onStop"])("an extension whose %s never answers fails the run", async (name) => {
  const extension = `export default { name: "stuck", ${name}: () => new Promise(() => {}) };`;
  const replies = [call("Read", { file_path: "stuck.mjs" })];
  const world = await createWorld({ replies, files: { "stuck.mjs": extension } });
  const { code, stderr } = await world.print("--extension", "stuck.mjs");
  expect([code, stderr.match(/^error: .*(never answered|Cleaning up)/gm)]).toEqual([
    1,
    ["error: An extension or one of its tools never answered"],
  ]);
});
