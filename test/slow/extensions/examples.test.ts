import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { text as readBody } from "node:stream/consumers";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import * as z from "zod";
import { edit } from "../../../examples/extensions/notebook.mjs";
import schedule, { nextTime } from "../../../examples/extensions/schedule.mjs";
import { runCalls, serve } from "../../support/extensions.js";
import { createWorld, until } from "../../support/world.js";

const example = (name) => `--extension=${resolve(import.meta.dirname, `../../../examples/extensions/${name}.mjs`)}`;

test("notebook changes one cell and no other byte, within the policy", async () => {
  const kept = '{"cell_type": "markdown", "id": "a", "metadata": {"n": 1.0}, "source": ["caf\\u00e9 ]}"]}';
  const old = '{"cell_type": "code", "id": "b", "outputs": [1], "source": []}';
  const notebook = (second) => `{"cells": [${kept}, ${second}], "nbformat": 4, "nbformat_minor": 5}\n`;
  const world = await createWorld({ files: { "n.ipynb": notebook(old), "../outside/n.ipynb": notebook(old) } });
  const { mode } = statSync(world.path("n.ipynb"));
  const change = (notebook_path, cell_id) => ["NotebookEdit", { notebook_path, cell_id, new_source: "x = 1\nx" }];
  const calls = [change("n.ipynb", "b"), change("n.ipynb", "z"), change("../outside/n.ipynb", "b")];
  const { texts } = await runCalls(world, calls, [example("notebook")]);
  expect(world.read("n.ipynb")).toBe(
    notebook('{"cell_type":"code","id":"b","outputs":[],"source":["x = 1\\n","x"],"execution_count":null}'),
  );
  expect(statSync(world.path("n.ipynb")).mode).toBe(mode);
  expect(texts.slice(1)).toEqual(["Give one of these as cell_id: a, b.", expect.stringMatching(/^Denied/)]);
  expect(readFileSync(world.path("../outside/n.ipynb"), "utf8")).toBe(notebook(old));
});

test("notebook: in any layout, an edit gives the text that printing the edited notebook would", () => {
  const source = fc.string({ unit: fc.constantFrom('"', "\\", "{", "]", "é", "cells", ",") });
  const cell = (text) => ({ cell_type: "markdown", metadata: { cells: [{}] }, source: text ? [text] : [] });
  const layout = fc.tuple(fc.constantFrom(0, 1, 2, "\t"), fc.constantFrom("\n", "\r\n"), fc.constantFrom("", "\uFEFF"));
  const modes = fc.constantFrom("replace", "insert", "delete");
  const sources = fc.array(source, { minLength: 2, maxLength: 4 });
  const property = fc.property(
    sources,
    source,
    fc.nat(),
    modes,
    layout,
    (texts, added, pick, mode, [indent, eol, bom]) => {
      const print = (cells) =>
        bom + JSON.stringify({ metadata: { cells: [{}] }, cells, z: "cells" }, null, indent).replaceAll("\n", eol);
      const [cells, at] = [texts.map(cell), pick % texts.length];
      const expected = {
        replace: cells.with(at, cell(added)),
        insert: cells.toSpliced(at + 1, 0, { ...cell(added), metadata: {} }),
        delete: cells.toSpliced(at, 1),
      }[mode];
      const input = { cell_id: `cell-${at}`, new_source: added, cell_type: "markdown", edit_mode: mode };
      expect(edit(print(cells), input)).toBe(print(expected));
    },
  );
  fc.assert(property, { seed: 6 });

  const one = edit('{"cells":[]}', { edit_mode: "insert", new_source: "1" });
  expect(JSON.parse(one).cells).toMatchObject([{ cell_type: "code", source: ["1"], outputs: [] }]);
  expect(edit(one, { edit_mode: "delete", cell_id: "cell-0" })).toBe('{"cells":[]}');
  expect(() => edit("null", { edit_mode: "insert" })).toThrow("not a notebook");
});

test("notify posts the message, once its host is allowed", async () => {
  const bodies = [];
  const service = await serve(async (request, response) => {
    bodies.push(await readBody(request));
    response.end();
  });
  const world = await createWorld();
  const calls = [["PushNotification", { message: "Tests pass ✓" }]];
  const options = { env: { NOTIFY_URL: `${service.url}/topic` } };
  // By default a local port that the environment names is open, so the first run has a list without it.
  const list = `--settings=${JSON.stringify({ sandbox: { network: { allowedDomains: ["example.com"] } } })}`;
  expect((await runCalls(world, calls, [example("notify"), list], options)).texts[0]).toMatch(/^Denied/);
  const allowed = await runCalls(world, calls, [example("notify"), "--allowedTools=PushNotification"], options);
  expect([allowed.texts, bodies]).toEqual([["Sent."], ["Tests pass ✓"]]);
});

test("schedule wakes the REPL with a prompt", async () => {
  const calls = [
    ["CronCreate", { cron: "0 3 * * *", prompt: "nightly" }],
    ["CronList"],
    ["CronDelete", { id: "1" }],
    ["CronCreate", { cron: "60 * * * *", prompt: "never" }],
    ["ScheduleWakeup", { delaySeconds: 1, prompt: "check the build" }],
  ];
  const world = await createWorld({ replies: [{ calls }, "Waiting.", "Checked."] });
  const repl = world.start([example("schedule"), "--no-checkpoints"]);
  repl.child.stdin.write("go\n");
  await until(() => repl.stdout.includes("Checked."));
  repl.child.stdin.end("/schedule\n");
  expect((await repl.done).stdout).toContain("No jobs.");
  expect(world.api.results(world.api.requests[1]).map(({ text }) => text)).toEqual([
    expect.stringMatching(/^Job 1 is due/),
    expect.stringMatching(/^1\. 0 3 \* \* \*, next at .*: nightly$/),
    "Deleted job 1.",
    '"60" is not within 0-59.',
    expect.stringMatching(/^Job 2 is due/),
  ]);
  expect(JSON.stringify(world.api.requests[2].messages.at(-1))).toContain("Scheduled job 2: check the build");
});

test("schedule: a recurring job does not pile up behind a long turn, and ends with the session", () => {
  vi.useFakeTimers({ now: new Date(2030, 0, 1, 12, 0, 30) });
  onTestFinished(() => vi.useRealTimers());
  const extension = schedule({ z });
  const sent = [];
  extension.tools[0].run({ cron: "* * * * *", prompt: "poll", recurring: true }, { send: (text) => sent.push(text) });
  vi.advanceTimersByTime(5 * 60_000);
  expect(sent).toHaveLength(1);
  extension.onPrompt(sent[0]);
  vi.advanceTimersByTime(60_000);
  extension.onPrompt(sent[1]);
  extension.onClose();
  vi.advanceTimersByTime(60_000);
  expect(sent).toHaveLength(2);
});

test("schedule reads cron expressions as cron does", () => {
  const tuesday = new Date(2030, 0, 1, 12, 0, 30).getTime();
  const next = (cron) => nextTime(cron, tuesday, tuesday + 7 * 86_400_000);
  const at = (day, hour, minute) => new Date(2030, 0, day, hour, minute).getTime();
  const crons = ["*/15 * * * *", "5,50 9-11 * * *", "0 0 * * 7", "0 0 20 * 4", "0 0 30 2 *"];
  expect(crons.map(next)).toEqual([at(1, 12, 15), at(2, 9, 5), at(6, 0, 0), at(3, 0, 0), undefined]);
  const field = fc.string({ unit: fc.constantFrom(..."*/-,0159x"), minLength: 1, maxLength: 6 });
  const property = fc.property(field, (minutes) => {
    try {
      expect(next(`${minutes} * * * *`)).toBeLessThanOrEqual(at(1, 13, 0));
    } catch (error) {
      expect(error.message).toMatch(/^".*" is not within 0-59\.$/);
    }
  });
  fc.assert(property, { seed: 6, numRuns: 500 });
});
