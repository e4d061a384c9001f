// `npm run bench`: minicoder's own costs, against a fake API that answers at once. docs/benchmarks.md has the method.

import { availableParallelism, cpus, loadavg } from "node:os";
import { join, resolve } from "node:path";
import { Option, program } from "commander";
import { messageOf } from "../../src/base/errors.js";
import { positiveInteger, startTable, tempFolder } from "../command.js";
import type { Bench, Figure } from "./harness.js";
import { invokes } from "./invokes.js";
import { cache, growth } from "./long-sessions.js";
import { compareMistakes } from "./mistakes.js";
import { installPeers } from "./peer-agents.js";
import { comparePeers } from "./peers.js";
import { ignoredData, snapshots } from "./snapshots.js";
import { oneShot, prompt, skills } from "./start-up.js";
import { flood, network, rules, steps } from "./steps.js";

const PARTS = {
  "one-shot": oneShot,
  prompt,
  skills,
  steps,
  network,
  rules,
  flood,
  cache,
  growth,
  snapshots,
  "ignored-data": ignoredData,
  invokes,
};

const options = program
  .name("npm run bench --")
  .addOption(
    new Option("--only <parts...>", "run only these parts").choices([...Object.keys(PARTS), "peers", "mistakes"]),
  )
  .option("--runs <n>", "repetitions of each timed run", positiveInteger, 11)
  .option("--peers", "also install Claude Code, pi and codex, and compare with them")
  .option("--scratch <dir>", "keep the peers here, and use those that it already holds")
  .option("--install-only", "install the peers into --scratch and stop")
  .option("--check", "fail when a target is missed")
  .parse()
  .opts();
if (options.installOnly && !options.scratch) program.error("--install-only needs --scratch DIR.");

/** A part that cannot run fails the benchmark, but not the parts after it. */
async function attempt(name: string, work: () => unknown): Promise<void> {
  try {
    await work();
  } catch (error) {
    console.error(`${name} could not be measured: ${messageOf(error)}`);
    process.exitCode = 1;
  }
}

const temp = tempFolder("bench");
process.on("SIGINT", () => process.exit(130));
const scratch = resolve(process.env.INIT_CWD ?? ".", options.scratch ?? join(temp, "peers"));
const withPeers = options.peers || options.only?.includes("peers");
const withMistakes = options.peers || options.only?.includes("mistakes");
if (withPeers || withMistakes || options.installOnly) await attempt("The peers", () => installPeers(scratch));
if (options.installOnly || process.exitCode) process.exit();

console.log(
  `Node ${process.version}, ${availableParallelism()} cores (${cpus()[0]?.model}), load ${loadavg()[0].toFixed(1)}.`,
);
const verdicts: boolean[] = [];
let printRow: ((cells: string[]) => void) | undefined;
function report({ name, value, target = "", met }: Figure): void {
  if (met !== undefined) verdicts.push(met);
  printRow ??= startTable({ Figure: 44, Measured: 56, Target: 14, Result: 6 });
  printRow([name, value, target, met === undefined ? "" : met ? "met" : "MISSED"]);
}
const bench: Bench = { runs: options.runs, temp, report };
const parts = Object.entries(PARTS).filter(([name]) => options.only?.includes(name) ?? true);
if (parts.length > 0 || withPeers)
  console.log(`Medians of ${options.runs} (lowest-highest), against a fake API. The cache is simulated.\n`);
for (const [name, part] of parts) await attempt(name, () => part(bench));
if (withPeers) await attempt("The peers", async () => verdicts.push(...(await comparePeers(bench, scratch))));
if (withMistakes) await attempt("The mistakes", () => compareMistakes(scratch));
if (verdicts.length > 0) console.log(`\n${verdicts.filter(Boolean).length} of ${verdicts.length} targets met.`);
if (options.check && verdicts.includes(false)) process.exitCode = 1;
