// Claude Code and pi, installed into a scratch folder and run in turn with minicoder against the same fake API.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import {
  type Agent,
  type Bench,
  CLAUDE_TOOLS,
  inTurn,
  median,
  minicoder,
  newPlace,
  type Place,
  runTask,
  spread,
  writeTree,
} from "./harness.js";
import { echoStep, floodStep, readStep, writeStep } from "./steps.js";

const PACKAGES = { claude: "@anthropic-ai/claude-code", pi: "@earendil-works/pi-coding-agent" };
/** One that all three know. */
const MODEL = "claude-sonnet-5";
/** What an installer needs to reach its registry. It gets no other variable. */
const INSTALLER_VARIABLES = /^(PATH|HOME|(npm_config|conda|mamba)_.*|\w+_proxy|NODE_EXTRA_CA_CERTS|SSL_CERT_\w+)$/i;

/** pi needs Node 22.19. On an older one it gets its own. */
function nodeForPi(scratch: string): string {
  const [major, minor] = process.versions.node.split(".").map(Number);
  return major > 22 || (major === 22 && minor >= 19) ? process.execPath : join(scratch, "node/bin/node");
}

/** Leaves alone what the folder already holds. */
export function installPeers(scratch: string): void {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => INSTALLER_VARIABLES.test(name)));
  const node = nodeForPi(scratch);
  if (!existsSync(node)) {
    try {
      execFileSync("micromamba", ["create", "-qyp", join(scratch, "node"), "-c", "conda-forge", "nodejs=24"], { env });
    } catch {
      throw new Error("pi needs Node 22.19 or later. Run the benchmark with one, or install micromamba to get one.");
    }
  }
  if (Object.keys(PACKAGES).every((name) => existsSync(join(scratch, "node_modules/.bin", name)))) return;
  const packages = Object.values(PACKAGES).map((name) => `${name}@latest`);
  execFileSync("npm", ["install", "--prefix", scratch, "--no-audit", "--no-fund", ...packages], {
    env: { ...env, PATH: `${dirname(node)}:${env.PATH}` },
    stdio: ["ignore", process.stderr, process.stderr],
  });
}

function findPeers(scratch: string): Agent[] {
  const bin = (name: string): string => join(scratch, "node_modules/.bin", name);
  const version = (name: string): string =>
    JSON.parse(readFileSync(join(scratch, "node_modules", name, "package.json"), "utf8")).version;
  const claude: Agent = {
    name: `Claude Code ${version(PACKAGES.claude)}`,
    strict: false,
    launch: () => ({
      argv: [bin("claude"), "-p", "go", "--model", MODEL, "--permission-mode", "acceptEdits", "--allowedTools", "Bash"],
      env: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
    }),
    ...CLAUDE_TOOLS,
  };
  const pi: Agent = {
    name: `pi ${version(PACKAGES.pi)}`,
    strict: false,
    launch({ home }, baseUrl) {
      writeTree(home, { ".pi/agent/models.json": JSON.stringify({ providers: { anthropic: { baseUrl } } }) });
      return {
        argv: [nodeForPi(scratch), bin("pi"), "--model", `anthropic/${MODEL}`, "-p", "go"],
        env: { PI_OFFLINE: "1" },
      };
    },
    read: (path) => ["read", { path }],
    write: (path, content) => ["write", { path, content }],
    bash: (command) => ["bash", { command }],
  };
  return [claude, pi];
}

/** Prints a Markdown table, and returns whether each target was met. */
export async function comparePeers(bench: Bench, scratch: string): Promise<boolean[]> {
  const agents = [minicoder("--model", MODEL), ...findPeers(scratch)];
  const places = agents.map(() => newPlace(bench));
  const measure = <T>(work: (agent: Agent, place: Place) => Promise<T>, runs = bench.runs): Promise<T[][]> =>
    inTurn(
      runs,
      agents.map((agent, index) => () => work(agent, places[index])),
    );
  const pick = <T>(samples: T[][], of: (sample: T) => number): number[][] => samples.map((own) => own.map(of));
  const verdicts: boolean[] = [];

  function row(
    name: string,
    unit: string,
    samples: number[][],
    target: string,
    test: (ratios: number[]) => boolean,
  ): void {
    const ratios = samples.slice(1).map((theirs) => median(samples[0]) / median(theirs));
    const cells = samples.map((own, at) => spread(own, unit) + (at > 0 ? `, ${ratios[at - 1].toFixed(2)}x` : ""));
    verdicts.push(test(ratios));
    console.log(`| ${[name, ...cells, target, verdicts.at(-1) ? "met" : "MISSED"].join(" | ")} |`);
  }
  const within = (limit: number) => (ratios: number[]) => Math.max(...ratios) <= limit;

  const piNode = execFileSync(nodeForPi(scratch), ["-v"], { encoding: "utf8", env: {} }).trim();
  console.log(`\nEach ratio is minicoder's median over the peer's. pi runs on Node ${piNode}.\n`);
  console.log(`| Figure | ${agents.map(({ name }) => name).join(" | ")} | Target | |\n${"|---".repeat(6)}|`);
  const times = await measure(async (agent, place) => (await runTask(agent, place)).ms);
  row("One-shot `-p`, start to exit", "ms", times, "at most 0.5x", within(0.5));
  const tasks = await measure((agent, place) => runTask(agent, place, [], { watchMemory: true }));
  row(
    "Its peak memory",
    "MB",
    pick(tasks, (task) => task.megabytes),
    "at most 0.6x",
    within(0.6),
  );
  const bytes = pick(tasks, (task) => task.firstRequest.bytes);
  row("Its first request", "B", bytes, "under 1x", (ratios) => Math.max(...ratios) < 1);
  row("Step: Read of 200 lines", "ms", await measure(readStep), "at most 0.6x", within(0.6));
  const echoes = await measure(echoStep);
  row("Step: `echo`, only ours sandboxed", "ms", echoes, "at most 1x Claude Code", ([claude]) => claude <= 1);
  row("Step: 200 KB Write in 24-character deltas", "ms", await measure(writeStep), "at most 1x", within(1));
  const floods = await measure(floodStep, Math.min(bench.runs, 5));
  row(
    "Step: a command that prints 300 MB",
    "ms",
    pick(floods, ({ ms }) => ms),
    "at most 1x",
    within(1),
  );
  const memory = pick(floods, ({ megabytes }) => megabytes);
  row("Its peak memory", "MB", memory, "under 100 MB", () => median(memory[0]) < 100);
  return verdicts;
}
