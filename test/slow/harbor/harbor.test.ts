// The real Harbor runs the example's adapter on the example's tasks, with bubblewrap in Docker's place.
import { execFile, execFileSync } from "node:child_process";
import { cpSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect } from "vitest";
import { bash } from "../../support/fake-api.js";
import { install, registryVariables } from "../../support/installer.js";
import { createWorld, KEY, testWith, writeFiles } from "../../support/world.js";

const CHECKOUT = resolve(import.meta.dirname, "../../..");
const FIX = "sed -i 's/sum =/sum +=/' total.sh && install -D total.sh /srv/bin/total";
const SERVE = `node -e 'http.createServer((_, reply) => reply.end("pong")).listen("/app/ping.sock")'`;
const usage = { input: 1000, cacheRead: 2000, cacheWrite: 400, output: 100 };

/** Solves either task with one command. One writes outside the work dir, and the other must outlive the turn. */
function solve({ messages }) {
  if (messages.length > 1) return { text: "Done.", usage, sticky: true };
  const isFix = JSON.stringify(messages).includes("total.sh");
  return { ...(isFix ? bash(FIX) : bash(SERVE, { run_in_background: true })), usage, sticky: true };
}

/** Packs what is built already. A pack in the checkout would build again, under the other tests. */
function packBuild({ outside: cwd, home }) {
  const { scripts, ...manifest } = JSON.parse(readFileSync(join(CHECKOUT, "package.json"), "utf8"));
  cpSync(join(CHECKOUT, "dist"), join(cwd, "dist"), { recursive: true });
  writeFiles(cwd, { "package.json": { ...manifest, bundleDependencies: [] } });
  return join(cwd, install("npm", ["pack", "--silent"], { cwd, home }).trim());
}

testWith(
  "harbor",
  "bwrap",
  "curl",
)("one command gives the score, tokens and cost beside a peer's", async () => {
  const world = await createWorld({ replies: [solve], api: { key: KEY } });
  const harbor = realpathSync(execFileSync("sh", ["-c", "command -v harbor"], { encoding: "utf8" }).trim());
  const env = {
    ...registryVariables(),
    ...world.env,
    PYTHONPATH: import.meta.dirname,
    PYTHONDONTWRITEBYTECODE: "1",
    HARBOR_TELEMETRY: "0",
    LITELLM_LOCAL_MODEL_COST_MAP: "True",
  };
  const args = [
    join(CHECKOUT, "examples/harbor/compare.py"),
    ...["--model", "anthropic/claude-sonnet-5-6", "--peer", "nop", "--package", packBuild(world)],
    ...["--path", join(CHECKOUT, "examples/harbor/tasks"), "--env", "bubblewrap_environment:Bubblewrap"],
  ];
  const { stdout } = await promisify(execFile)(join(dirname(harbor), "python"), args, { cwd: world.cwd, env });
  const rows = stdout.trimEnd().split("\n").slice(-2);
  expect(
    rows.map((row) => row.split(/ +/)),
    stdout,
  ).toEqual([
    ["minicoder", "2", "0", "1.000", "13,600", "8,000", "400", "$0.0168"],
    ["nop", "2", "0", "0.000", "unknown", "unknown", "unknown", "unknown"],
  ]);
  expect(JSON.stringify(world.api.requests[0].system)).toContain("You are minicoder");
  expect(JSON.stringify(world.api.requests[0].tools)).not.toContain("In the sandbox");
});
