import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import { newPlace } from "../../../scripts/command.js";
import { judge } from "../../../scripts/eval/run.js";
import { TASKS } from "../../../scripts/eval/tasks.js";
import { createWorld, tempDir } from "../../support/world.js";

function runEval(world, args, env = {}) {
  const options = { env: { ...world.env, ...env }, cwd: resolve(import.meta.dirname, "../../..") };
  const argv = ["--import", "tsx", "scripts/eval/main.ts", "--only", "new-file", "--no-sandbox", ...args];
  return new Promise((done) =>
    execFile(process.execPath, argv, options, (error, stdout, stderr) =>
      done({ code: error?.code ?? 0, stdout, stderr }),
    ),
  );
}

test("the eval takes a named model, judges by the work and not the words, and sends memory only when asked", async () => {
  const [{ solution, memory }] = TASKS;
  const usage = { input: 600, cacheRead: 400, output: 100 };
  const replies = [{ text: "I made it." }, { calls: solution }, { text: "done" }].map((one) => ({ ...one, usage }));
  const world = await createWorld({ replies, api: { key: "own-key" } });
  const mine = { baseUrl: world.api.url, apiKeyEnv: "OWN_KEY", prices: { input: 100, output: 1000 } };
  world.write({ [`${world.home}/.minicoder/settings.json`]: { models: { mine } } });
  const { code, stdout } = await runEval(world, ["--model", "mine"], { OWN_KEY: "own-key" });
  const rows = stdout.replace(/ +/g, " ");
  expect(rows).toContain("| new-file | without | failed | 1 | 0 | 1,000 | 100 | $0.20 |");
  expect(rows).toContain("| **all** | with | 1 of 1 | 2 | 1 | 2,000 | 200 | $0.40 |");
  expect(world.api.requests.map((body) => JSON.stringify(body).includes(memory))).toEqual([false, true, true]);
  expect(code).toBe(0);
});

test("attempts run side by side under a cap on replies, and a call that fails is not counted as run", async () => {
  const waiting = [];
  const together = (reply) => () =>
    new Promise((answer) => {
      waiting.push(() => answer(reply));
      if (waiting.length === 2) for (const release of waiting) release();
    });
  const replies = [together({ calls: TASKS[0].solution }), together({ calls: [["Read", { file_path: "missing" }]] })];
  const world = await createWorld({ replies });
  const flags = ["--memory=without", "--runs=2", "--jobs=2", "--max-tokens=300"];
  const { stdout } = await runEval(world, ["--model", "local", "--base-url", world.api.url, ...flags]);
  expect(stdout).toContain("a call ran in 1 of 2");
  expect(world.api.requests[0].max_tokens).toBe(300);
});

test("a wrong key ends the eval, and is not counted against the model", async () => {
  const { code, stdout, stderr } = await runEval(await createWorld({ api: { key: "other" } }), ["--model", "opus"]);
  expect([code, stdout.includes("failed")]).toEqual([1, false]);
  expect(stderr).toContain("refused the key");
});

test("code that exits with status 0 does not pass for that", async () => {
  const task = TASKS.find(({ name }) => name === "async-bug");
  expect(await judge(task, newPlace(tempDir(), { "cart.mjs": "process.exit(0);" }), ["--no-sandbox"])).toBeDefined();
});
