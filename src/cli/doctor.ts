// `minicoder doctor`: one line for each check, and the fix under each fault.

import { accessSync, constants, existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import chalk from "chalk";
import { Agent } from "../agent/agent.js";
import { runTurn } from "../agent/loop/turn.js";
import type { Workspace } from "../agent/workspace.js";
import { loadExtensions } from "../app/builtins.js";
import { openWorkspace } from "../app/open-agent.js";
import { resolveConfig } from "../app/resolve-config.js";
import { attempt, messageOf, UserError } from "../base/errors.js";
import { inert } from "../base/terminal-text.js";
import { withCommas } from "../base/text.js";
import { VERSION } from "../base/version.js";
import type { Config } from "../config/config.js";
import type { RunOptions } from "../config/options.js";
import { REGISTRIES } from "../config/registries.js";
import { isFolder, smallText } from "../files/disk.js";
import { describeHome } from "../files/home-folder.js";
import { homePath } from "../files/paths.js";
import { checkConnection } from "../model/client/client.js";
import { requireKey } from "../model/models.js";
import { prepareModel } from "../model/prepare.js";
import type { Model } from "../model/types.js";
import type { HostEntry, HostList } from "../policy/hosts.js";
import type { SandboxPaths } from "../policy/types.js";
import { rightsOf, toPathRules } from "../sandbox/confinement/layout.js";
import { openSession } from "../session/open.js";
import { describeRun } from "../shell/outcome.js";
import type { Shell } from "../shell/shell.js";

const COMMAND_TIMEOUT_MS = 10_000;
const COLOURS = { ok: chalk.green, warn: chalk.yellow, FAIL: chalk.red };
const HELPERS = [
  { program: "git", name: "git", without: "the agent cannot use it, and Glob and Grep need ripgrep" },
  { program: "rg", name: "ripgrep", without: "Glob and Grep need git, which is slower" },
];
/** AppArmor keeps bubblewrap from making user namespaces on Ubuntu 24.04 and later. */
const APPARMOR_STEPS = [
  "echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap",
  "sudo apparmor_parser -r /etc/apparmor.d/bwrap",
];
const INSTALL_COMMANDS = {
  apt: "sudo apt install",
  dnf: "sudo dnf install",
  pacman: "sudo pacman -S",
  apk: "sudo apk add",
};
const NAMESPACE_FIX = `bubblewrap needs user namespaces. To allow them:
  sudo sysctl user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1
Most containers forbid them. If the container isolates enough, pass --no-sandbox.`;
const ANSWER_KINDS = {
  host: "reaching",
  read: "reading",
  secret: "showing",
  write: "changing without undo",
};

let hasFailed = false;

/** The status is 1 if minicoder could not do a task as things stand. */
export async function runDoctor(options: RunOptions): Promise<number> {
  if (!isFolder(options.cwd)) throw new UserError(`There is no folder ${options.cwd}. Check the path, or omit it.`);
  report("ok", "version", `minicoder ${VERSION}, Node ${process.versions.node}, ${process.platform} ${process.arch}`);
  const notices: string[] = [];
  const config = await check("settings", () => resolveConfig(options, { warn: (text) => notices.push(text) }));
  const workspace = config && (await check("settings", () => openWorkspace(config)));
  if (!workspace) return 1;
  const agent = await check("settings", () => readExtensions(config, workspace));
  report(notices.length > 0 ? "warn" : "ok", "settings", notices.join("\n") || "valid");
  const { lines } = config.ignoredList;
  if (lines.length > 0) report("warn", "ignored", lines.join("\n"));
  if (agent) report("ok", "tools", describeToolsThatAreOff(agent));

  await check("data", () => checkData(workspace));
  const model = await check("endpoint", () => config.agent.chooseModel());
  if (model) await check("key", () => checkModel(model, config));
  await check("sandbox", () => checkSandbox(workspace));
  await check("network", () => reportReach(workspace, config));
  for (const { program, name, without } of HELPERS) {
    const path = workspace.shell.findProgram(program);
    report(path ? "ok" : "warn", name, path ?? `not found, so ${without}\nInstall ${name} with your package manager.`);
  }
  await workspace.shell.close();
  return hasFailed ? 1 : 0;
}

function report(level: keyof typeof COLOURS, subject: string, text: string): void {
  hasFailed ||= level === "FAIL";
  const lines = inert(text).replaceAll("\n", `\n${" ".repeat(16)}`);
  process.stdout.write(`${COLOURS[level](level.padEnd(6))}${subject.padEnd(10)}${lines}\n`);
}

async function check<T>(subject: string, work: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    report("FAIL", subject, messageOf(error));
    return undefined;
  }
}

/** Reads the skills, agents, hooks and plugins as a start does, to hear what is wrong with them. No hook runs. */
async function readExtensions(config: Config, workspace: Workspace): Promise<Agent | undefined> {
  const { places, names, secrets, warn } = workspace;
  const store = { home: places.home, cwd: places.cwd, persist: false, names, secrets, warn };
  const host = { attended: false, locksFolder: false, onEvent: () => {} };
  const opened = openSession(store, {});
  // The constructor throws if the model cannot be chosen or has no key. A later check reports that.
  const agent = attempt(() => new Agent({ workspace, settings: config.agent, host, store, opened, runTurn }));
  if (agent) await loadExtensions(agent, config, {});
  return agent;
}

/** This reads the extensions and not `agent.tools()`, which would start the MCP servers. */
function describeToolsThatAreOff({ catalogue, workspace }: Agent): string {
  const leftOut = catalogue.knownNames().filter((name) => !catalogue.mayOffer(name));
  const off = [...new Set([...leftOut, ...catalogue.namesOff()])];
  const denied = off.filter((name) => workspace.policy.hides(name));
  const unlisted = off.filter((name) => !denied.includes(name));
  const [example] = unlisted;
  const advice = `To turn one on, start with --tools default,${example} or put "tools": ["default", "${example}"] in settings.json.`;
  const lines = example ? [`off: ${unlisted.join(", ")}`, advice] : [];
  if (denied.length > 0) lines.push(`A deny rule turns off ${denied.join(", ")}.`);
  return lines.join("\n") || "all are on";
}

async function checkData({ places: { home } }: Workspace): Promise<void> {
  try {
    mkdirSync(home, { recursive: true, mode: 0o700 });
    accessSync(home, constants.W_OK);
    report("ok", "data", [home, ...(await describeHome(home))].join("\n"));
  } catch (error) {
    report("FAIL", "data", `Sessions cannot be saved (${messageOf(error)}).\nSet MINICODER_HOME to a writable folder.`);
  }
}

async function checkModel(model: Model, config: Config): Promise<void> {
  const { env, secrets, names } = config;
  requireKey(model, env);
  try {
    await prepareModel(model, config.agent.chooseModel, config);
  } catch (error) {
    return report("FAIL", model.keyCommand && !model.key ? "key" : "model", messageOf(error));
  }
  const { error, latencyMs } = secrets.hide(await checkConnection(model, env));
  const key = model.key ? `from ${model.keySource}` : "none";
  if (error) return report("FAIL", "model", `${model.id} at ${model.baseUrl}, key ${key}\n${error}`);
  report("ok", "key", model.key ? key : "none, and the endpoint needs none");
  report("ok", "endpoint", model.api === "messages" ? model.baseUrl : `${model.baseUrl} (${model.api})`);
  const headers = Object.keys(model.headers);
  if (headers.length > 0) report("ok", "headers", headers.join(", "));
  report("ok", "model", `${model.id} answered in ${latencyMs} ms`);
  const window = `${withCommas(model.contextWindow)} tokens`;
  if (model.windowAssumed) report("warn", "window", `${window}, assumed; ${names.contextWindow} sets it`);
  else report("ok", "window", `${window}, and ${withCommas(model.maxTokens)} for a reply`);
}

async function checkSandbox({ shell }: Workspace): Promise<void> {
  const { tier, label, problem } = await shell.sandbox();
  if (problem) {
    const fix = sandboxFix(problem, shell);
    report(tier === "none" ? "FAIL" : "warn", "sandbox", `${label}: ${problem}\n${fix}`);
  } else if (tier === "off") {
    report("warn", "sandbox", "off (--no-sandbox or sandbox.enabled): commands are not confined");
  } else report("ok", "sandbox", label);
  const result = await shell.run('echo "$BASH_VERSION"', {
    timeoutMs: COMMAND_TIMEOUT_MS,
    maxCharacters: 500,
  });
  if (result.exitCode === 0) report("ok", "bash", result.output.trim());
  else report("FAIL", "bash", `A trial command failed: ${describeRun(result)}\nCheck BASH_ENV, or try --no-sandbox.`);
}

/** What commands can read and reach, and what the user has opened or closed for this project. */
async function reportReach({ policy, shell }: Workspace, config: Config): Promise<void> {
  const { tier } = await shell.sandbox();
  const isConfined = tier !== "off" && tier !== "none";
  if (isConfined) report("ok", "files", describeFiles(await policy.sandboxPaths(0), policy.places.userHome));
  const { hosts } = policy;
  const isOpen = !hosts || !policy.limitsHosts() || (hosts.isDefault && !isConfined);
  if (!config.sandbox.network) report("ok", "network", "none");
  else if (isOpen) report("warn", "network", "open: commands reach every host, and every service of this machine");
  else report("ok", "network", describeHosts(hosts));

  const answers = policy.answers.all().map(({ kind, subject, allowed }) => {
    return `${allowed ? "yes" : "no"} to ${ANSWER_KINDS[kind]} ${subject}`;
  });
  const advice = answers.length > 0 ? "`/permissions remove NAME` forgets one" : "nothing for this project";
  report("ok", "opened", [...answers.sort(), advice].join("\n"));
}

function describeFiles(paths: SandboxPaths, userHome: string): string {
  const rules = toPathRules(paths);
  const rightAt = rightsOf(rules);
  const closed = paths.closed.filter((path) => existsSync(path) && rightAt(path) === "none");
  const shown = rules.filter(
    ({ path, stats, right }) => stats && right !== "none" && rightAt(dirname(path)) === "none",
  );
  const shorten = (path: string): string => homePath(path, userHome);
  const names = (list: string[]): string => list.map(shorten).sort().join(", ");
  if (closed.length === 0) return "commands read all but the usual secrets";
  const exceptions = shown.length > 0 ? `\nstill readable: ${names(shown.map(({ path }) => path))}` : "";
  const outermost = [...new Set(closed)].filter((path) => rightAt(dirname(path)) !== "none");
  return `hidden from commands: ${names(outermost)}${exceptions}`;
}

function describeHosts({ allowed, denied }: HostList): string {
  const names = (entries: HostEntry[]): string[] => [
    ...new Set(entries.map(({ host, port }) => (port ? `${host}:${port}` : host))),
  ];
  const listed = names(allowed);
  const hasRegistries = REGISTRIES.every((host) => listed.includes(host));
  const others = hasRegistries ? listed.filter((host) => !REGISTRIES.includes(host)) : listed;
  return [
    `commands reach their own servers${hasRegistries ? " and the package registries" : ""}; any other host asks`,
    ...others.map((host) => `allowed: ${host}`),
    ...names(denied).map((host) => `denied: ${host}`),
  ].join("\n");
}

function sandboxFix(problem: string, shell: Shell): string {
  if (process.platform === "darwin") return "Approve each command, or pass --no-sandbox to run them unconfined.";
  const isRestricted = smallText("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").trim() === "1";
  const steps = isRestricted || /uid map: Permission denied|RTM_NEWADDR/.test(problem) ? [...APPARMOR_STEPS] : [];
  if (!shell.findProgram("bwrap")) {
    const install = Object.entries(INSTALL_COMMANDS).find(([manager]) => shell.findProgram(manager))?.[1];
    if (!install) return "Install bubblewrap with your package manager.";
    steps.unshift(`${install} bubblewrap`);
  }
  return steps.length > 0 ? `For the full sandbox, paste this:\n  ${steps.join(" &&\n  ")}` : NAMESPACE_FIX;
}
