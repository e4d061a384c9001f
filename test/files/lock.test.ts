import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tryLock, waitForLock } from "../../src/files/lock.js";
import { tempDir } from "../support/world.js";

test("waiters get the lock one at a time in the order they came, and one who gives up leaves nothing", async () => {
  const home = tempDir();
  const holder = tryLock(home, "a");
  expect(tryLock(home, "a")).toBeUndefined();
  tryLock(home, "b").release();

  const served = [];
  const impatient = new AbortController();
  const gaveUp = waitForLock(home, "a", impatient.signal);
  const waiters = [1, 2, 3].map(async (turn) => {
    const lock = await waitForLock(home, "a", new AbortController().signal);
    served.push(turn);
    lock.release();
  });
  impatient.abort();
  await expect(gaveUp).rejects.toThrow();
  expect(served).toEqual([]);
  holder.release();
  await Promise.all(waiters);

  expect(served).toEqual([1, 2, 3]);
  expect(readdirSync(join(home, "locks"))).toEqual([]);
});

test.runIf(process.platform === "linux")("a claim whose process id was given to another process does not block", () => {
  const home = tempDir();
  tryLock(home, "a").release();
  writeFileSync(join(home, "locks", `a.0.${process.ppid}.1`), "");

  expect(tryLock(home, "a")).toBeDefined();
});
