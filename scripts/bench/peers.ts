// Claude Code, pi and codex, installed into a scratch folder and run in turn with minicoder against the same fake API.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { newPlace, type Place, startTable, writeTree } from "../command.js";
import { type Agent, amount, type Bench, CLAUDE_TOOLS, inTurn, median, minicoder, runTask, spread } from "./harness.js";
import { newRepository, repositorySteps, timeOfStatus } from "./snapshots.js";
import { echoStep, floodStep, readStep, writeStep } from "./steps.js";

const PACKAGES = { claude: "@anthropic-ai/claude-code", pi: "@earendil-works/pi-coding-agent", codex: "@openai/codex" };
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

function versionOf(scratch: string, name: string): string {
  return JSON.parse(readFileSync(join(scratch, "node_modules", name, "package.json"), "utf8")).version;
}

/** codex speaks only Responses and has other tools, so only its start is measured. Its native binary is what is timed. */
function findCodex(scratch: string): Agent {
  const packages = join(scratch, "node_modules/@openai");
  const files = readdirSync(packages, { recursive: true, withFileTypes: true });
  const binary = files.find((entry) => entry.isFile() && entry.name === "codex");
  if (!binary) throw new Error(`There is no codex binary in ${packages}.`);
  return {
    name: `codex ${versionOf(scratch, PACKAGES.codex)}`,
    strict: false,
    launch({ home }, baseUrl) {
      const config = [
        'model = "gpt-5.5"',
        'model_provider = "mock"',
        "check_for_update_on_startup = false",
        "analytics.enabled = false",
        "features = { plugins = false, apps = false }",
        `model_providers.mock = { name = "mock", base_url = "${baseUrl}/v1", wire_api = "responses" }`,
      ];
      writeTree(home, { ".codex/config.toml": config.join("\n") });
      return { argv: [join(binary.parentPath, binary.name), "exec", "--skip-git-repo-check", "go"] };
    },
    ...CLAUDE_TOOLS,
  };
}

function findPeers(scratch: string): Agent[] {
  const bin = (name: string): string => join(scratch, "node_modules/.bin", name);
  const version = (name: string): string => versionOf(scratch, name);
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
  const starters = [...agents, findCodex(scratch)];
  const verdicts: boolean[] = [];
  const piNode = execFileSync(nodeForPi(scratch), ["-v"], { encoding: "utf8", env: {} }).trim();
  console.log(`\nEach ratio is minicoder's median over the peer's. pi runs on Node ${piNode}.\n`);
  const columns = Object.fromEntries(starters.map(({ name }) => [name, 30]));
  const printRow = startTable({ Figure: 41, ...columns, Target: 22, Result: 6 });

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
  row("Step: Read of 200 lines", "ms", await measure(readStep), within(1));
  const echoTarget: Target = ["at most 1x Claude Code", ([claude]) => claude <= 1];
  row("Step: `echo`, only ours sandboxed", "ms", await measure(echoStep), echoTarget);
  row("Step: 200 KB Write in 24-character deltas", "ms", await measure(writeStep), within(1));
  const floods = await measure(floodStep, agents, Math.min(bench.runs, 5));
  row("Step: a command that prints 300 MB", "ms", pick(floods, "ms"), within(1));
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
