// The agent's own time in a step: from the model's reply to the next request.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { newPlace, type Place, writeTree } from "../command.js";
import { type Agent, amount, type Bench, inTurn, median, minicoder, runTask, spread, type Task } from "./harness.js";

const STEPS = [0, 1, 2, 3, 4, 5, 6];
const sourceLine = (n: number): string => `export const value${String(n).padStart(4, "0")} = "abcdefghijklm";\n`;
const sourceLines = (count: number): string => Array.from({ length: count }, (_, n) => sourceLine(n)).join("");
let fileNumber = 0;
/** Each step gets a new file, since an agent may skip a file that it has read, or refuse one that it has not. */
const newFiles = ({ cwd }: Place): string[] => STEPS.map(() => join(cwd, `file-${fileNumber++}.js`));

function stepTime({ steps }: Task, expected = ""): number {
  const wrong = steps.find(({ results }) => !results[0]?.text.includes(expected));
  if (wrong) throw new Error(`Expected "${expected}" in ${JSON.stringify(wrong.results).slice(0, 500)}`);
  return median(steps.map(({ ms }) => ms));
}

export async function readStep(agent: Agent, place: Place): Promise<number> {
  const paths = newFiles(place);
  writeTree("/", Object.fromEntries(paths.map((path) => [path, sourceLines(200)])));
  const replies = paths.map((path) => ({ calls: [agent.read(path)] }));
  return stepTime(await runTask(agent, place, replies), "value0199");
}

export async function echoStep(agent: Agent, place: Place): Promise<number> {
  const replies = STEPS.map((n) => ({ calls: [agent.bash(`echo hello ${n}`)] }));
  return stepTime(await runTask(agent, place, replies), "hello");
}

export async function writeStep(agent: Agent, place: Place): Promise<number> {
  const content = sourceLines(5000).slice(0, 200_000);
  const paths = newFiles(place).slice(0, 3);
  // Without a small usage figure the peers would stop to compact.
  const replies = paths.map((path) => ({
    calls: [agent.write(path, content)],
    chunk: 24,
    usage: { input: 1000, output: 100 },
  }));
  const task = await runTask(agent, place, replies);
  if (paths.some((path) => readFileSync(path, "utf8") !== content))
    throw new Error(`${agent.name} wrote other content.`);
  return stepTime(task);
}

export async function floodStep(agent: Agent, place: Place): Promise<{ ms: number; megabytes: number }> {
  const calls = [agent.bash("yes 'a line of output from a very talkative build tool' | head -c 300000000")];
  const task = await runTask(agent, place, [{ calls }], { watchMemory: true });
  return { ms: stepTime(task, "talkative"), megabytes: task.megabytes };
}

export async function steps(bench: Bench): Promise<void> {
  const [agent, place] = [minicoder(), newPlace(bench.temp)];
  const contenders = [readStep, echoStep, writeStep].map((step) => () => step(agent, place));
  const [read, echo, write] = await inTurn(bench.runs, contenders);
  bench.report({ name: "Step: Read of 200 lines", value: spread(read, "ms") });
  bench.report({ name: "Step: echo", value: spread(echo, "ms") });
  bench.report({ name: "Step: 200 KB Write in 24-character deltas", value: spread(write, "ms") });
}

export async function network(bench: Bench): Promise<void> {
  const place = newPlace(bench.temp);
  const [open, listed] = await inTurn(bench.runs, [
    () => echoStep(minicoder("--network", "open"), place),
    () => echoStep(minicoder(), place),
  ]);
  const ratio = median(listed) / median(open);
  bench.report({
    name: "Step: echo, under a host allow-list",
    value: `${spread(listed, "ms")}, ${ratio.toFixed(2)}x of ${amount(median(open))} ms without`,
    target: "at most 1.5x",
    met: ratio <= 1.5,
  });
}

export async function rules(bench: Bench): Promise<void> {
  const agent = minicoder("--no-checkpoints", "--disallowedTools", "Read(**/.env)");
  function stepWith(matches: number): () => Promise<number> {
    const place = newPlace(bench.temp);
    writeTree(place.cwd, Object.fromEntries(Array.from({ length: matches }, (_, n) => [`p${n}/.env`, "A=1"])));
    const replies = STEPS.map((n) => ({ calls: [agent.bash(`cat p${matches - 1 - n}/.env || echo hidden`)] }));
    return async () => stepTime(await runTask(agent, place, replies), "hidden");
  }
  const [hundred, thousand] = await inTurn(bench.runs, [stepWith(100), stepWith(1000)]);
  const ratio = median(thousand) / median(hundred);
  bench.report({ name: "Step: 100 matches of a deny rule", value: spread(hundred, "ms") });
  bench.report({
    name: "Step: 1,000 matches",
    value: `${spread(thousand, "ms")}, ${ratio.toFixed(1)}x`,
    target: "at most 10x",
    met: ratio <= 10,
  });
}

export async function flood(bench: Bench): Promise<void> {
  const place = newPlace(bench.temp);
  const [floods] = await inTurn(Math.min(bench.runs, 5), [() => floodStep(minicoder(), place)]);
  const memory = floods.map(({ megabytes }) => megabytes);
  const times = floods.map(({ ms }) => ms);
  bench.report({ name: "Step: a command that prints 300 MB", value: spread(times, "ms") });
  bench.report({
    name: "Its peak memory",
    value: spread(memory, "MB"),
    target: "under 100 MB",
    met: median(memory) < 100,
  });
}
