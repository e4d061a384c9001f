// What undo's snapshots cost in a large tree, next to `git status` there.
import { setTimeout as sleep } from "node:timers/promises";
import { Snapshots } from "../../src/extensions/checkpoints/snapshots.js";
import { findPlaces } from "../../src/files/places.js";
import { newPlace, writeTree } from "../command.js";
import { amount, type Bench, inTurn, ratioFigure, runProgram } from "./harness.js";

async function timed(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

async function measureTree(bench: Bench, size: number, limit?: number): Promise<void> {
  const place = newPlace(bench.temp);
  for (let n = 0; n < size; n++) {
    const path = `package-${Math.floor(n / 1000)}/folder-${Math.floor(n / 25)}/file-${n}.js`;
    writeTree(place.cwd, { [path]: `export const value = ${n};\n`.repeat(20) });
  }
  // Both git and the snapshots read a file again if it is as young as their record of it.
  await sleep(1100);
  const git = (...args: string[]) => runProgram(["git", "-c", "gc.auto=0", ...args], place);
  await git("init", "-q");
  await git("add", ".");
  await git("-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "commit", "-qm", "Start");

  const store = new Snapshots(findPlaces(place.cwd, { HOME: place.home }));
  const name = `snapshot of ${amount(size)} files`;
  try {
    bench.report({ name: `First ${name}`, value: `${amount(await timed(() => store.take(["."])))} ms` });
    let edits = 0;
    const [later, status] = await inTurn(bench.runs, [
      () => {
        writeTree(place.cwd, { "package-0/folder-0/file-0.js": `// edit ${edits++}\n` });
        return timed(() => store.take(["."]));
      },
      async () => (await git("status", "--porcelain")).ms,
    ]);
    bench.report(ratioFigure(`Later ${name}`, later, status, "git status", limit));
  } finally {
    await store.close();
  }
}

export async function snapshots(bench: Bench): Promise<void> {
  await measureTree(bench, 5000);
  await measureTree(bench, 50_000, 3);
}
