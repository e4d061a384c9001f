import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findPlaces } from "../../../src/files/places.js";
import { createWorld } from "../../support/world.js";

const FIXTURE = join(import.meta.dirname, "../../fixtures/format-1-pages");

test("a stored session with a paged listing and an undo's steps is redone and undone", async () => {
  const world = await createWorld();
  const { home, projectData } = findPlaces(world.cwd, world.env);
  const log = fs.readdirSync(FIXTURE).find((name) => name.endsWith(".jsonl"));
  fs.cpSync(join(FIXTURE, log), join(home, "sessions", log));
  fs.cpSync(join(FIXTURE, "checkpoints"), join(projectData, "checkpoints"), { recursive: true });
  const { stdout } = await world.repl(["/redo", "y", "/undo 2", "y"], ["--resume", log.slice(0, 8)]);
  expect(stdout).toMatch(/restore LICENSE.txt[\s\S]*remove LICENSE.txt/);
  expect([fs.readdirSync(world.path("icons")).length, world.read("icons/259")]).toEqual([260, "259"]);
});
