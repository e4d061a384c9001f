// The official conformance suite starts its own servers, and judges what the real command sends them.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createWorld } from "../support/world.js";
import { conformance } from "./clients.js";

/** The runner imports `fs.globSync`, which Node 20 lacks. Its client scenarios never call it. */
const LOADER = `
  export async function load(url, context, next) {
    const loaded = await next(url, context);
    if (!url.endsWith("/conformance/dist/index.js")) return loaded;
    return { ...loaded, source: String(loaded.source).replace("globSync as ", "readdirSync as ") };
  }`;
const moduleUrl = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const PRELOAD = moduleUrl(`import { register } from "node:module"; register(${JSON.stringify(moduleUrl(LOADER))});`);

test("the conformance suite's scenarios for sign-in pass", async () => {
  const world = await createWorld();
  const client = `node ${join(import.meta.dirname, "conformance-user.mjs")}`;
  const args = ["--import", PRELOAD, conformance, "client", "--suite=auth", "--timeout=200000", `--command=${client}`];
  const { error, output } = await new Promise((done) => {
    execFile(process.execPath, args, { cwd: world.cwd, env: world.env }, (error, stdout, stderr) =>
      done({ error, output: stdout + stderr }),
    );
  });
  const [, passed, failed, warnings] = /Total: (\d+) passed, (\d+) failed, (\d+) warnings/.exec(output) ?? [];
  expect({ error: error?.code, failed, warnings }, output.slice(-4000)).toEqual({ failed: "0", warnings: "0" });
  expect(Number(passed)).toBeGreaterThan(150);
});
