// `npm run soak`: runs the built command many times, each with a fault, and checks what is left. See docs/benchmarks.md.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Option, program } from "commander";
import { count } from "../../src/base/text.js";
import { APIS, type Api } from "../../src/model/types.js";
import { builtCommand, positiveInteger, startTable, tempFolder } from "../command.js";
import { CHECKS, SABOTAGE_TOOLS } from "./checks.js";
import { FAULTS, type Fault, makePlan, type Plan } from "./plan.js";
import { type Evidence, Run } from "./run.js";

const options = program
  .name("npm run soak --")
  .option("--runs <n>", "how many runs", positiveInteger, 1000)
  .option("--seed <n>", "the first run's seed; each later run takes the next", positiveInteger, 1)
  .option("--jobs <n>", "runs at a time", positiveInteger, 2)
  .addOption(new Option("--faults <kinds...>", "only these, in turn").choices(FAULTS).default(FAULTS))
  .addOption(new Option("--formats <names...>", "only these wire formats, in turn").choices(APIS).default(APIS))
  .option("--no-controls", "skip showing that each check can fail")
  .addOption(new Option("--inside").hideHelp())
  .parse()
  .opts<{
    runs: number;
    seed: number;
    jobs: number;
    faults: Fault[];
    formats: Api[];
    controls: boolean;
    inside?: boolean;
  }>();

if (process.platform !== "linux") program.error("The soak reads /proc, so it needs Linux.");
builtCommand();
if (options.faults.includes("disk") && !options.inside) {
  // In a mount namespace of its own it can make small disks without being root, and they vanish with it.
  if (spawnSync("unshare", ["-Urm", "true"]).status !== 0) {
    program.error("The full disk needs user namespaces (`unshare -Urm`). Leave `disk` out of --faults.");
  }
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1), "--inside"];
  process.exit(spawnSync("unshare", ["-Urm", ...again], { stdio: "inherit" }).status ?? 1);
}
const temp = tempFolder("soak");
process.on("SIGINT", () => process.exit(130));

async function gather(plan: Plan, format: Api, sabotage?: string): Promise<Evidence> {
  const root = mkdtempSync(join(temp, "run-"));
  const saboteur = sabotage && join(root, "saboteur.cjs");
  if (saboteur) writeFileSync(saboteur, `${SABOTAGE_TOOLS}\n${sabotage}`);
  if (plan.fault === "disk") execFileSync("mount", ["-t", "tmpfs", "-o", "size=16m", "tmpfs", root]);
  try {
    return await new Run(plan, format, root, saboteur).evidence();
  } finally {
    if (plan.fault === "disk") execFileSync("umount", ["--lazy", root]);
    rmSync(root, { recursive: true, force: true, maxRetries: 3 });
  }
}

async function inJobs<T>(items: T[], work: (item: T) => Promise<void>): Promise<void> {
  const waiting = items.values();
  const job = async (): Promise<void> => {
    for (const item of waiting) await work(item);
  };
  await Promise.all(Array.from({ length: options.jobs }, job));
}

function fail(line: string): void {
  console.error(line);
  process.exitCode = 1;
}

await inJobs(options.controls ? Object.entries(CHECKS) : [], async ([name, { find, sabotage }]) => {
  const [found] = find(await gather({ ...makePlan("control", "kill", true), kills: false }, "messages", sabotage));
  if (found) console.log(`The ${name} check caught its sabotage: ${found.split("\n")[0]?.slice(0, 70)}`);
  else fail(`The ${name} check missed its sabotage.`);
});

const startedAt = Date.now();
const totals = new Map(options.faults.map((fault) => [fault, { runs: 0, kills: 0, steps: 0, resumes: 0, failed: 0 }]));
const killedAfter = new Map<string, number>();
let stayedFull = 0;
const seeds = Array.from({ length: options.runs }, (_, run) => options.seed + run);
await inJobs(seeds, async (seed) => {
  const fault = options.faults[seed % options.faults.length] ?? "kill";
  // The format changes after each round of the faults, so that every pair of the two comes up.
  const format = options.formats[Math.floor(seed / options.faults.length) % options.formats.length] ?? "messages";
  const evidence = await gather(makePlan(`${seed}`, fault), format);
  const found = Object.entries(CHECKS).flatMap(([name, { find }]) =>
    find(evidence).map((line) => `  ${name}: ${line}`),
  );
  if (found.length > 0)
    fail([`Failed: --faults ${fault} --formats ${format} --seed ${seed} --runs 1`, ...found].join("\n"));

  const total = totals.get(fault);
  if (!total) return;
  total.runs++;
  total.failed += Number(found.length > 0);
  total.kills += evidence.others.filter(({ killed }) => killed).length;
  for (const { ending, finished, resumed, resumeOutput } of evidence.workers) {
    total.kills += Number(ending?.killed);
    total.steps += finished.size;
    total.resumes += Number(Boolean(resumed && resumeOutput));
  }
  stayedFull += Number(evidence.diskStayedFull);
  if (evidence.killedAfter) killedAfter.set(evidence.killedAfter, (killedAfter.get(evidence.killedAfter) ?? 0) + 1);
});

console.log(
  `\n${count(options.runs, "run")} from seed ${options.seed} in ${Math.round((Date.now() - startedAt) / 1000)} s, on Node ${process.version}.\n`,
);
const print = startTable({
  Fault: 10,
  Runs: 4,
  Kills: 5,
  "Finished steps": 14,
  "Sessions resumed": 16,
  "Failed runs": 11,
});
for (const [fault, total] of totals) print([fault, ...Object.values(total).map(String)]);
console.log(`\nThe last record before each kill: ${[...killedAfter].map((pair) => pair.join(" ")).join(", ")}.`);
console.log(`Runs whose disk was still full at the exit: ${stayedFull}.`);
