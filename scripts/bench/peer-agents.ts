// Claude Code, pi and codex: how they are installed into a scratch folder, and how each is run against the fake API.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { writeTree } from "../command.js";
import { type Agent, CLAUDE_TOOLS } from "./harness.js";

/** By the name of its command. */
const PEERS = {
  claude: { name: "@anthropic-ai/claude-code", version: "2.1.358" },
  pi: { name: "@earendil-works/pi-coding-agent", version: "1.11.0" },
  codex: { name: "@openai/codex", version: "0.177.4" },
};
/** One that minicoder, Claude Code and pi know. */
export const MODEL = "claude-sonnet-5";
/** What an installer needs to reach its registry. It gets no other variable. */
const INSTALLER_VARIABLES = /^(PATH|HOME|(npm_config|conda|mamba)_.*|\w+_proxy|NODE_EXTRA_CA_CERTS|SSL_CERT_\w+)$/i;

const commandOf = (scratch: string, peer: string): string => join(scratch, "node_modules/.bin", peer);

/** pi needs Node 22.19. On an older one it gets its own. */
export function nodeForPi(scratch: string): string {
  const [major, minor] = process.versions.node.split(".").map(Number);
  return major > 22 || (major === 22 && minor >= 19) ? process.execPath : join(scratch, "node/bin/node");
}

/** Leaves alone what the folder already holds, so that other versions can be measured too. */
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
  const missing = Object.entries(PEERS).filter(([peer]) => !existsSync(commandOf(scratch, peer)));
  if (missing.length === 0) return;
  const packages = missing.map(([, { name, version }]) => `${name}@${version}`);
  execFileSync("npm", ["install", "--prefix", scratch, "--save-exact", "--no-audit", "--no-fund", ...packages], {
    env: { ...env, PATH: `${dirname(node)}:${env.PATH}` },
    stdio: ["ignore", process.stderr, process.stderr],
  });
}

function installedVersion(scratch: string, peer: keyof typeof PEERS): string {
  return JSON.parse(readFileSync(join(scratch, "node_modules", PEERS[peer].name, "package.json"), "utf8")).version;
}

/** Edits and commands are approved in advance, since nobody is there to answer. */
export function claudeCode(scratch: string, ...flags: string[]): Agent {
  const approvals = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"];
  return {
    name: `Claude Code ${installedVersion(scratch, "claude")}`,
    strict: false,
    launch: () => ({
      argv: [commandOf(scratch, "claude"), "-p", "go", "--model", MODEL, ...approvals, ...flags],
      env: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
    }),
    ...CLAUDE_TOOLS,
  };
}

export function pi(scratch: string): Agent {
  return {
    name: `pi ${installedVersion(scratch, "pi")}`,
    strict: false,
    launch({ home }, baseUrl) {
      writeTree(home, { ".pi/agent/models.json": JSON.stringify({ providers: { anthropic: { baseUrl } } }) });
      return {
        argv: [nodeForPi(scratch), commandOf(scratch, "pi"), "--model", `anthropic/${MODEL}`, "-p", "go"],
        env: { PI_OFFLINE: "1" },
      };
    },
    read: (path) => ["read", { path }],
    write: (path, content) => ["write", { path, content }],
    bash: (command) => ["bash", { command }],
  };
}

/** Its native binary, without the launcher in Node. It reads and writes with commands, so its steps are not timed. */
export function codex(scratch: string, ...flags: string[]): Agent {
  const packages = join(scratch, "node_modules/@openai");
  const files = readdirSync(packages, { recursive: true, withFileTypes: true });
  const binary = files.find((entry) => entry.isFile() && entry.name === "codex");
  if (!binary) throw new Error(`There is no codex binary in ${packages}.`);
  const bash: Agent["bash"] = (cmd) => ["exec_command", { cmd }];
  return {
    name: `codex ${installedVersion(scratch, "codex")}`,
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
      return { argv: [join(binary.parentPath, binary.name), "exec", "--skip-git-repo-check", ...flags, "go"] };
    },
    read: (path) => bash(`cat '${path}'`),
    write: (path, content) => bash(`cat > '${path}' <<'END'\n${content}END`),
    bash,
  };
}
