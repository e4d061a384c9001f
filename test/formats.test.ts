// What a release has stored must open in every later one.
import * as fs from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { findPlaces } from "../src/files/places.js";
import { readLog } from "../src/session/log.js";
import { treeOf } from "./extensions/undo/rig.js";
import { createWorld } from "./support/world.js";

const FIXTURE = join(import.meta.dirname, "fixtures/format-1");
const SESSION = "11111111-1111-4111-a111-111111111111";

async function openFixture() {
  const world = await createWorld();
  const { home, projectData } = findPlaces(world.cwd, world.env);
  fs.cpSync(join(FIXTURE, "home"), home, { recursive: true });
  fs.cpSync(join(FIXTURE, "project"), world.cwd, { recursive: true });
  // A project's data is filed under its path, and git keeps no modes.
  fs.renameSync(join(home, "projects/shop-b8b70ac85251c28d"), projectData);
  for (const name of ["src/cart.js", "NOTES.md", "out.txt"]) fs.chmodSync(world.path(name), 0o644);
  fs.chmodSync(world.path("src"), 0o755);
  return world;
}

test("format 1: every line of the session and of its subagent loads", () => {
  const sessions = join(FIXTURE, "home/sessions");
  const logs = fs.readdirSync(sessions, { recursive: true }).filter((name) => name.endsWith(".jsonl"));
  const records = logs.flatMap((name) => {
    const lines = fs.readFileSync(join(sessions, name), "utf8").trimEnd().split("\n");
    expect(readLog(join(sessions, name)), basename(name)).toMatchObject({
      records: lines.map((line) => JSON.parse(line)),
      damagedLines: 0,
    });
    return lines.map((line) => JSON.parse(line));
  });
  expect([...new Set(records.map(({ type }) => type))].sort().join(" ")).toBe(
    "compaction extension failure head header prefix reply request result spend status user",
  );
});

test("format 1: a result gets its status, and a request its dialect, as they are read", () => {
  const { records } = readLog(join(FIXTURE, "home/sessions", `${SESSION}.jsonl`));
  const values = (type, read) => new Set(records.filter((record) => record.type === type).map(read));
  expect(values("request", ({ dialect }) => dialect.api)).toEqual(new Set(["messages"]));
  expect(values("result", ({ status, isError }) => status === (isError ? "failed" : "ok"))).toEqual(new Set([true]));
});

test("format 1: the settings and the memory shape a new session, with no warning", async () => {
  const world = await openFixture();
  const { code, stderr } = await world.print();
  expect([code, stderr]).toEqual([0, expect.not.stringContaining("warning")]);
  const [request] = world.api.requests;
  expect(request).toMatchObject({ model: expect.stringContaining("opus"), output_config: { effort: "high" } });
  expect(JSON.stringify(request.tools)).toMatch(/Default 90000, at most 300000.*"Agent"/);
  expect(JSON.stringify(request.messages)).toMatch(/tests run with npm test.*Prices are in euros/);
});

test("format 1: the session is inspected, resumed, redone and undone to its first tree", async () => {
  const world = await openFixture();
  const inspected = await world.run(["inspect", SESSION, "--json"]);
  expect(
    inspected.stdout
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line).model),
  ).toEqual(Array(11).fill("claude-opus-5-6"));

  await world.repl(["/redo", "go on"], ["--resume", "cart"]);
  expect(world.read("LICENSE.txt")).toBe("MIT\n");
  expect(JSON.stringify(world.api.requests[0].messages)).toMatch(/the total was fixed.*The licence is added.*go on/);
  expect(world.api.rejections).toEqual([]);

  const { stdout } = await world.repl(Array(5).fill("/undo\ny"), ["--resume", SESSION]);
  expect(stdout).not.toMatch(/cannot|keep|error|warning(?!: commands are not confined)/);
  expect(treeOf(world.cwd)).toEqual({
    empty: "folder 755",
    "logo.bin": "file 644 \x00\xff\x01\xfe",
    "main.js": "link src/cart.js",
    src: "folder 755",
    "src/cart.js": "file 644 export const total = 1;\r\n",
    "token.txt": "file 600 private\n",
  });
});
