// `npm run bench`: minicoder's own costs, against a fake API that answers at once. docs/benchmarks.md has the method.
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { availableParallelism, cpus, loadavg, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { InvalidArgumentError, Option, program } from "commander";
import { messageOf } from "../../src/workspace/errors.js";
import type { Bench, Figure } from "./harness.js";
import { invokes } from "./invokes.js";
import { cache, growth } from "./long-sessions.js";
import { comparePeers, installPeers } from "./peers.js";
import { snapshots } from "./snapshots.js";
import { oneShot, prompt, skills } from "./start-up.js";
import { flood, sandbox, steps } from "./steps.js";

const PARTS = { "one-shot": oneShot, prompt, skills, steps, sandbox, flood, cache, growth, snapshots, invokes };

function positive(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number from 1 up.");
  return Number(text);
}

const options = program
  .name("npm run bench --")
  .addOption(new Option("--only <parts...>", "run only these parts").choices([...Object.keys(PARTS), "peers"]))
  .option("--runs <n>", "repetitions of each timed run", positive, 11)
  .option("--peers", "also install Claude Code and pi, and compare with them")
  .option("--scratch <dir>", "keep the peers here, and use those that it already holds")
  .option("--install-only", "install the peers into --scratch and stop")
  .option("--check", "fail when a target is missed")
  .parse()
  .opts();
if (options.installOnly && !options.scratch) program.error("--install-only needs --scratch DIR.");

const verdicts: boolean[] = [];
function report({ name, value, target = "", met }: Figure): void {
  if (met !== undefined) verdicts.push(met);
  const verdict = met === undefined ? "" : met ? "met" : "MISSED";
  console.log(`| ${name.padEnd(44)} | ${value.padEnd(56)} | ${target.padEnd(14)} | ${verdict.padEnd(6)} |`);
}

/** A part that cannot run fails the benchmark, but not the parts after it. */
async function attempt(name: string, work: () => unknown): Promise<void> {
  try {
    await work();
  } catch (error) {
    console.error(`${name} could not be measured: ${messageOf(error)}`);
    process.exitCode = 1;
  }
}

const bench: Bench = {
  runs: options.runs,
  temp: realpathSync(mkdtempSync(join(tmpdir(), "minicoder-bench-"))),
  report,
};
process.on("exit", () => rmSync(bench.temp, { recursive: true, force: true, maxRetries: 3 }));
process.on("SIGINT", () => process.exit(130));
const scratch = resolve(process.env.INIT_CWD ?? ".", options.scratch ?? join(bench.temp, "peers"));
const withPeers = options.peers || options.only?.includes("peers");
if (withPeers || options.installOnly) await attempt("The peers", () => installPeers(scratch));
if (options.installOnly || process.exitCode) process.exit();

console.log(
  `Node ${process.version}, ${availableParallelism()} cores (${cpus()[0]?.model}), load ${loadavg()[0].toFixed(1)}.`,
);
console.log(`Medians of ${bench.runs} (lowest-highest), against a fake API. The cache is simulated.`);
const parts = Object.entries(PARTS).filter(([name]) => options.only?.includes(name) ?? true);
if (parts.length > 0) {
  console.log();
  report({ name: "Figure", value: "Measured", target: "Target" });
  console.log(`|${[46, 58, 16, 8].map((width) => "-".repeat(width)).join("|")}|`);
}
for (const [name, part] of parts) await attempt(name, () => part(bench));
if (withPeers) await attempt("The peers", async () => verdicts.push(...(await comparePeers(bench, scratch))));
console.log(`\n${verdicts.filter(Boolean).length} of ${verdicts.length} targets met.`);
if (options.check && verdicts.includes(false)) process.exitCode = 1;
