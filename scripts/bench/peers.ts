// minicoder's speed beside that of Claude Code, pi and codex, run in turn against the same fake API.
import { execFileSync } from "node:child_process";
import { newPlace, type Place, startTable } from "../command.js";
import { type Agent, amount, type Bench, inTurn, median, minicoder, runTask, spread } from "./harness.js";
import { claudeCode, codex, MODEL, nodeForPi, pi } from "./peer-agents.js";
import { newRepository, repositorySteps, timeOfStatus } from "./snapshots.js";
import { echoStep, floodStep, readStep, writeStep } from "./steps.js";

/** Prints a Markdown table, and returns whether each target was met. */
export async function comparePeers(bench: Bench, scratch: string): Promise<boolean[]> {
  const agents = [minicoder("--model", MODEL), claudeCode(scratch), pi(scratch)];
  const starters = [...agents, codex(scratch)];
  const verdicts: boolean[] = [];
  const piNode = execFileSync(nodeForPi(scratch), ["-v"], { encoding: "utf8", env: {} }).trim();
  console.log(`\nEach ratio is minicoder's median over the peer's. pi runs on Node ${piNode}.\n`);
  const columns = Object.fromEntries(starters.map(({ name }) => [name, 30]));
  const printRow = startTable({ Figure: 41, ...columns, Target: 24, Result: 6 });

  function measure<T>(
    work: (agent: Agent, place: Place) => Promise<T>,
    among = agents,
    runs = bench.runs,
  ): Promise<T[][]> {
    const contenders = among.map((agent) => work.bind(undefined, agent, newPlace(bench.temp)));
    return inTurn(runs, contenders);
  }
  function row(name: string, unit: string, samples: number[][], [target, isMet]: Target): void {
    const [ours, ...theirs] = samples.map(median);
    const ratios = theirs.map((value) => ours / value);
    const cells = samples.map((own, at) => spread(own, unit) + (at > 0 ? `, ${ratios[at - 1].toFixed(2)}x` : ""));
    verdicts.push(isMet(ratios, ours));
    const unmeasured = starters.slice(cells.length).map(() => "");
    printRow([name, ...cells, ...unmeasured, target, verdicts.at(-1) ? "met" : "MISSED"]);
  }

  const times = await measure((agent, place) => runTask(agent, place), starters);
  row("One-shot `-p`, start to exit", "ms", pick(times, "ms"), within(1));
  const tasks = await measure((agent, place) => runTask(agent, place, [], { watchMemory: true }), starters);
  row("Its peak memory", "MB", pick(tasks, "megabytes"), within(0.6));
  const requests = pick(tasks, "firstRequest");
  row("Its first request", "B", pick(requests, "bytes"), ["under 4,800 B", (_, ours) => ours < 4800]);
  row("Step: Read of 200 lines", "ms", await measure(readStep), within(1.2));
  const echoTarget: Target = ["at most 1.5x Claude Code", ([claude]) => claude <= 1.5];
  row("Step: `echo`, only ours sandboxed", "ms", await measure(echoStep), echoTarget);
  row("Step: 200 KB Write in 24-character deltas", "ms", await measure(writeStep), within(1.2));
  const floods = await measure(floodStep, agents, Math.min(bench.runs, 5));
  row("Step: a command that prints 300 MB", "ms", pick(floods, "ms"), within(1.5));
  row("Its peak memory", "MB", pick(floods, "megabytes"), ["under 100 MB", (_, ours) => ours < 100]);

  const repository = await newRepository(bench, 50_000);
  const steps: number[][] = [];
  for (const agent of agents) steps.push(await repositorySteps(agent, repository, Math.min(bench.runs, 9)));
  const [status] = await inTurn(bench.runs, [() => timeOfStatus(repository)]);
  const limit = 2 * median(status);
  row("Step: a command among 50,000 files", "ms", steps, [
    `2x git status: ${amount(limit)} ms`,
    (_, ours) => ours <= limit,
  ]);
  return verdicts;
}

type Target = [text: string, isMet: (ratios: number[], ours: number) => boolean];

function within(limit: number): Target {
  return [`at most ${limit}x`, (ratios) => Math.max(...ratios) <= limit];
}

function pick<T, K extends keyof T>(samples: T[][], field: K): T[K][][] {
  return samples.map((own) => own.map((sample) => sample[field]));
}
