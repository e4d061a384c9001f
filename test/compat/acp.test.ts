// Two clients of the Agent Client Protocol that we did not write.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { schemaFaults } from "../support/editor.js";
import { call } from "../support/fake-api.js";
import { COMMAND, createWorld, until } from "../support/world.js";
import { acpx, python } from "./clients.js";

const AGENT = [process.execPath, COMMAND, "acp", "--permission-mode=manual"];
const edit = call("Edit", { file_path: "a.txt", old_string: "one", new_string: "two" });
const hang = { text: "never ends", hang: true };
const files = { "a.txt": "one\n" };

test("the Python package drives a turn with an edit and an approval, and cancels another", async () => {
  const world = await createWorld({ replies: [edit, "Edited.", hang], files });
  const script = join(import.meta.dirname, "acp_client.py");
  const env = { ...world.env, PYTHONDONTWRITEBYTECODE: "1" };
  const { stdout } = await promisify(execFile)(python, [script, ...AGENT], { cwd: world.cwd, env });
  const { stops, approved, incoming, outgoing } = JSON.parse(stdout);

  expect([stops, approved, world.read("a.txt")]).toEqual([["end_turn", "cancelled"], ["Edit a.txt"], "two\n"]);
  expect(incoming.length).toBeGreaterThan(10);
  expect(schemaFaults(incoming, outgoing)).toEqual([]);
});

test("acpx drives a turn with an edit and an approval, and cancels it on Ctrl-C", async () => {
  // It prints both directions as one list, so each is copied to a file on its way.
  const tap = `tee ../outside/in | ${AGENT.join(" ")} | tee ../outside/out`;
  const world = await createWorld({ replies: [edit, hang], files: { ...files, "../outside/agent.sh": tap } });
  const flags = ["--agent", "sh ../outside/agent.sh", "--cwd", world.cwd, "--approve-all", "--format", "json"];
  const client = spawn(process.execPath, [acpx, ...flags, "exec", "change it"], { cwd: world.cwd, env: world.env });
  onTestFinished(() => void client.kill("SIGKILL"));
  let shown = "";
  client.stdout.on("data", (text) => {
    shown += text;
  });
  await until(() => shown.includes("never"));
  client.kill("SIGINT");
  await once(client, "exit");

  const wire = (name) => readFileSync(join(world.outside, name), "utf8").trim().split("\n").map(JSON.parse);
  expect(world.read("a.txt")).toBe("two\n");
  expect(wire("out").map(({ method }) => method)).toContain("session/request_permission");
  expect(wire("in").map(({ method }) => method)).toContain("session/cancel");
  expect(wire("out").at(-1).result).toEqual({ stopReason: "cancelled" });
  expect(schemaFaults(wire("out"), wire("in"))).toEqual([]);
});
