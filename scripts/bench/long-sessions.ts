// Long sessions: how well the cache is used, and how costs grow with the history.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { builtCommand, newPlace } from "../command.js";
import { amount, type Bench, inTurn, median, minicoder, runProgram, runTask, startApi } from "./harness.js";

const FILES = Object.fromEntries(
  Array.from({ length: 40 }, (_, n) => [`src/part-${n}.js`, `export const part = ${n};\n`.repeat(10)]),
);
/** The limit changes nothing but the call, which the agent would otherwise stop as a loop. */
const read = (n: number): [string, object] => ["Read", { file_path: `src/part-${n % 40}.js`, limit: 1000 + n }];
const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

/** Mostly reads, with thinking throughout, a write now and then, and a reply with 30 calls in every 25. */
function workingStep(n: number): object {
  const thinking = `Step ${n} needs another look.`;
  if (n % 25 === 24) return { thinking, calls: Array.from({ length: 30 }, (_, k) => read(k)) };
  if (n % 10 === 9) return { thinking, calls: [["Write", { file_path: `new-${n}.js`, content: `// ${n}\n` }]] };
  return { thinking, text: "Reading on.", calls: [read(n)] };
}

export async function cache(bench: Bench): Promise<void> {
  const place = newPlace(bench.temp, FILES);
  const api = await startApi(minicoder());
  const script = Array.from({ length: 200 }, (_, n) => workingStep(n));
  try {
    for (const start of [0, 67, 134]) {
      await runTask(start ? minicoder("-c") : minicoder(), place, script.slice(start, start + 67), { api });
    }
  } finally {
    await api.close();
  }
  const { usages, rejections } = api;
  if (rejections.length > 0) throw new Error(`A request was refused: ${rejections[0]}`);
  // Everything in one request could be read from the cache by the next.
  const sizes = usages.map(({ input, cacheRead, cacheWrite }) => input + cacheRead + cacheWrite);
  const cached = sum(usages.map(({ cacheRead }) => cacheRead));
  const share = (100 * cached) / sum(sizes.slice(0, -1));
  bench.report({
    name: "Simulated cache, 200 steps, two resumes",
    value: `${share.toFixed(2)}% of cacheable tokens read (${((100 * cached) / sum(sizes)).toFixed(1)}% of all input)`,
    target: "at least 99.9%",
    met: share >= 99.9,
  });
}

async function measureSession(bench: Bench, length: number): Promise<[name: string, value: number, unit: string][]> {
  const place = newPlace(bench.temp, FILES);
  const api = await startApi(minicoder());
  try {
    const script = Array.from({ length }, (_, n) => ({ text: "Reading on.", calls: [read(n)] }));
    const { steps, megabytes } = await runTask(minicoder(), place, script, { api, watchMemory: true });
    if (api.requests[0].messages.length !== 2 * length + 1) throw new Error("The history was compacted.");
    const sessions = join(place.home, ".minicoder", "sessions");
    const logs = readdirSync(sessions).filter((name) => name.endsWith(".jsonl"));
    const logBytes = sum(logs.map((name) => statSync(join(sessions, name)).size));
    const page = join(place.home, "page.html");
    await runProgram([process.execPath, builtCommand(), "inspect", "--out", page], place);
    const [resumes] = await inTurn(bench.runs, [() => runTask(minicoder("-c"), place, [], { api })]);
    return [
      ["time of a step", median(steps.slice(-40).map(({ ms }) => ms)), "ms"],
      ["resume to first request", median(resumes.map(({ firstRequest }) => firstRequest.afterMs)), "ms"],
      ["peak memory", megabytes, "MB"],
      ["log size", logBytes / 1024, "KB"],
      ["inspect page size", statSync(page).size / 1024, "KB"],
    ];
  } finally {
    await api.close();
  }
}

export async function growth(bench: Bench): Promise<void> {
  const [short, long] = [await measureSession(bench, 200), await measureSession(bench, 2000)];
  for (const [index, [name, before, unit]] of short.entries()) {
    const after = long[index][1];
    const value = `${amount(before)} to ${amount(after)} ${unit}, ${(after / before).toFixed(1)}x`;
    bench.report({ name: `200 to 2,000 steps: ${name}`, value, target: "at most 10x", met: after / before <= 10 });
  }
}
