// Undo for a user whom permissions bind, which they do not root.
import { chmodSync } from "node:fs";
import { beforeEach, expect, test } from "vitest";
import { createRig } from "./rig.js";

const NOBODY = 65534;

beforeEach(({ onTestFinished }) => {
  if (process.geteuid() !== 0) return;
  process.seteuid(NOBODY);
  onTestFinished(() => process.seteuid(0));
});

test("files in a read-only folder go back, and it stays read-only", async () => {
  const rig = createRig({ "docs/a": "1", "docs/b": "2" });
  chmodSync(rig.path("docs"), 0o555);
  const before = rig.tree();
  await rig.run("chmod u+w docs; rm docs/a; touch docs/c; chmod u-w docs");
  await rig.slash("undo");
  expect(rig.tree()).toEqual(before);
  chmodSync(rig.path("docs"), 0o755);
});

test("what a command made unreadable gets its permissions back, and later snapshots still work", async () => {
  const rig = createRig({ ".git/HEAD": "ref: refs/heads/main\n", "src/a": "1", key: "2" });
  const before = rig.tree();
  expect(await rig.run("chmod 644 .git src; chmod 0 key; sleep 0.1", "true")).toBe("changed: M .git/ · M key · M src/");
  expect(await rig.slash("undo")).toContain("src/ cannot be read, so only its permissions go back");
  expect([rig.tree(), rig.warnings]).toEqual([before, []]);
});
