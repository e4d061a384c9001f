// What undo's snapshots cost in large trees: time next to `git status` there, memory, and the store's size.
import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Snapshots } from "../../src/extensions/undo/snapshots/snapshots.js";
import { findPlaces } from "../../src/files/places.js";
import { newPlace, type Place, writeTree } from "../command.js";
import { type Agent, amount, type Bench, inTurn, minicoder, ratioFigure, runProgram, runTask } from "./harness.js";

const MODEL_MS = 1000;

async function timed(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

/** A repository of small files, all committed. */
export async function newRepository(bench: Bench, size: number): Promise<Place> {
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
  return place;
}

export async function timeOfStatus(place: Place): Promise<number> {
  return (await runProgram(["git", "status", "--porcelain"], place)).ms;
}

async function measureTree(bench: Bench, size: number): Promise<Place> {
  const place = await newRepository(bench, size);
  const store = new Snapshots(findPlaces(place.cwd, { HOME: place.home }));
  const name = `snapshot of ${amount(size)} files`;
  try {
    bench.report({ name: `First ${name}`, value: `${amount(await timed(() => store.take({ roots: ["."] })))} ms` });
    let edits = 0;
    const [later, status] = await inTurn(bench.runs, [
      () => {
        writeTree(place.cwd, { "package-0/folder-0/file-0.js": `// edit ${edits++}\n` });
        return timed(() => store.take({ roots: ["."] }));
      },
      () => timeOfStatus(place),
    ]);
    bench.report(ratioFigure(`Later ${name}`, later, status, "git status"));
  } finally {
    store.close();
  }
  return place;
}

/** From a reply with a command to the next request, while each reply takes the model a second. */
export async function repositorySteps(agent: Agent, place: Place, count: number): Promise<number[]> {
  // The first two steps hold the process's first snapshots.
  const replies = Array.from({ length: count + 2 }, (_, n) => ({
    calls: [agent.bash(`echo ${n} > package-0/folder-0/file-0.js`)],
  }));
  const { steps } = await runTask(agent, place, replies, { modelMs: MODEL_MS });
  return steps.slice(2).map(({ ms }) => ms);
}

async function measureStep(bench: Bench, place: Place): Promise<void> {
  const times = await repositorySteps(minicoder(), place, bench.runs);
  const [status] = await inTurn(bench.runs, [() => timeOfStatus(place)]);
  bench.report(ratioFigure("Step: a command among 50,000 files", times, status, "git status", 2));
}

async function measureGrowth(bench: Bench): Promise<void> {
  const agent = minicoder();
  const place = newPlace(bench.temp);
  const files = Array.from({ length: 20_000 }, (_, n) => [`files/${n}.txt`, `line ${n}\n`]);
  writeTree(place.cwd, Object.fromEntries(files));
  const replies = Array.from({ length: 30 }, (_, n) => ({ calls: [agent.bash(`echo more >> files/${n * 600}.txt`)] }));
  const { megabytes } = await runTask(agent, place, replies, { watchMemory: true });
  const store = join(findPlaces(place.cwd, { HOME: place.home }).projectData, "checkpoints");
  const sizes = readdirSync(store, { recursive: true }).map((name) => statSync(join(store, String(name))).size);
  const stored = sizes.reduce((sum, size) => sum + size) / 1e6;
  const name = "30 commands in 20,000 files";
  bench.report({
    name: `${name}: memory`,
    value: `${amount(megabytes)} MB`,
    target: "under 200 MB",
    met: megabytes < 200,
  });
  bench.report({ name: `${name}: store`, value: `${amount(stored)} MB`, target: "under 20 MB", met: stored < 20 });
}

/** Half of the gigabyte is one file, and half is 500 files. */
export async function ignoredData(bench: Bench): Promise<void> {
  const [plain, withData] = [await newRepository(bench, 1000), await newRepository(bench, 1000)];
  writeTree(withData.cwd, { ".gitignore": "data/\n" });
  mkdirSync(join(withData.cwd, "data"));
  for (let n = 0; n < 1000; n++) appendFileSync(join(withData.cwd, `data/${n < 500 ? n : "large"}`), randomBytes(1e6));
  const agent = minicoder();
  const replies = [{ calls: [agent.bash("true")] }];
  const { megabytes, steps } = await runTask(agent, withData, replies, { watchMemory: true, modelMs: MODEL_MS });
  const name = "1 GB of ignored data";
  bench.report({ name: `${name}: the first step`, value: `${amount(steps[0]?.ms ?? 0)} ms` });
  bench.report({
    name: `${name}: memory`,
    value: `${amount(megabytes)} MB`,
    target: "under 150 MB",
    met: megabytes < 150,
  });
  const [later, without] = [
    await repositorySteps(agent, withData, bench.runs),
    await repositorySteps(agent, plain, bench.runs),
  ];
  bench.report(ratioFigure(`${name}: a later step`, later, without, "without it", 1.5));
}

export async function snapshots(bench: Bench): Promise<void> {
  await measureGrowth(bench);
  await measureTree(bench, 5000);
  await measureStep(bench, await measureTree(bench, 50_000));
}
