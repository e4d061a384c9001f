// Chooses the strongest sandbox that really works here, and wraps each process in it.
import { once } from "node:events";
import { accessSync, constants, existsSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join, normalize } from "node:path";
import { attempt, messageOf, ToolError } from "../base/errors.js";
import { nameSome } from "../base/text.js";
import { displayPath, isInside, isInsideAny } from "../files/paths.js";
import type { Env, Places } from "../files/places.js";
import { gitPaths } from "../git/paths.js";
import { type AskGit, createAskGit } from "../git/query.js";
import type { SandboxPaths } from "../policy/types.js";
import { childEnv, findProgram, SYSTEM_PATH, searchPath, splitEnv } from "../process/environment.js";
import { runBriefly } from "../process/process-tree.js";
import { Audit } from "./audit/audit.js";
import { cacheVariables, findUserCaches, makePrivateCache, pnpmFunction } from "./caches/caches.js";
import { Overlays } from "./caches/overlays.js";
import { Folders } from "./confinement/folders.js";
import { isFileOrFolder, type Layout, rightsOf, splitByEnforcement, toPathRules } from "./confinement/layout.js";
import {
  type NetworkMode,
  networkMode,
  type ProcessOptions,
  type SandboxOptions,
  type SandboxStatus,
  type Tier,
} from "./confinement/types.js";
import type { Gateway, ProxySession } from "./network/gateway.js";
import { bubblewrapArgs, shownPaths, tmpEntry } from "./tiers/bubblewrap.js";
import { CONNECT_TRIAL, javaTempVariable, landlockArgs, WRITE_TRIAL } from "./tiers/landlock.js";
import { SharedNamespaces } from "./tiers/namespaces.js";
import * as seatbelt from "./tiers/seatbelt.js";

const TIERS: Record<Tier, { name: string; program: string; missing: string }> = {
  bubblewrap: { name: "bubblewrap", program: "bwrap", missing: "bubblewrap is not installed" },
  landlock: { name: "Landlock", program: "perl", missing: "Landlock needs perl, which is not installed" },
  seatbelt: { name: "sandbox-exec", program: "sandbox-exec", missing: "sandbox-exec is missing" },
};

const LANDLOCK_GAP =
  "It cannot protect a path inside the work dir, such as git's hooks or what a deny rule covers, " +
  "and commands see your other processes.";

/** How many paths deny rules may add. The smaller is for a macOS profile, and for bubblewrap without many-mounts.pl. */
const CAPACITY = { usual: 2500, small: 400 };
/** Up to this many paths, bubblewrap mounts quicker than perl. About 100 are always named, though most do not exist. */
const FEW_PATHS = 125;
const DO_NOTHING = ["/bin/sh", "-c", ":"];

/** How to start one sandboxed process. */
export interface Confinement extends Layout {
  /** Goes before the program and its arguments. */
  prefix: string[];
  env: Env;
  /** Set under a host allow-list. */
  proxy?: ProxySession;
}

interface WrapOptions extends Pick<Layout, "tier" | "paths" | "cwd" | "temp" | "overlays"> {
  env: Env;
  /** Set where bubblewrap should leave its many mounts to perl. */
  perl?: string;
  /** Default: what the user chose. */
  network?: NetworkMode;
}

export class Sandbox {
  readonly audit: Audit;
  readonly askGit: AskGit;
  readonly folders: Folders;
  readonly #options: SandboxOptions;
  readonly #overlays: Overlays;
  /** The paths of which the user has heard that Landlock cannot hide them. */
  readonly #toldReadable = new Set<string>();
  #status?: Promise<SandboxStatus>;
  #tier?: Tier;
  #program = "";
  /** The `writable` and `shown` paths of the latest process. */
  #writable: string[] = [];
  #shown: string[] = [];
  #macOS = { sharedTemp: [] as string[], servicePorts: [] as number[] };
  /** The perl that runs many-mounts.pl, once that has been tried. */
  #perlForMounts?: Promise<string | undefined>;
  #namespaces?: SharedNamespaces;
  #gateway?: Gateway;
  /** Why the tier cannot enforce a host allow-list: bubblewrap lacks nsenter, or Landlock's supervisor fails. */
  #listFault?: string;

  constructor(options: SandboxOptions) {
    this.#options = options;
    this.folders = new Folders(options);
    this.#overlays = new Overlays(options.places);
    this.askGit = createAskGit(() => this.findProgram("git", SYSTEM_PATH), options.places.userHome);
    this.audit = new Audit(options, this.askGit, this.folders);
  }

  status(): Promise<SandboxStatus> {
    this.#status ??= this.#chooseTier().then((status) => {
      const { places, policy, warn } = this.#options;
      const { label, problem } = status;
      const gap = this.#tier === "landlock" ? ` ${LANDLOCK_GAP}` : "";
      const fix = `${policy.names.network} gives them all of it.`;
      const hasList = networkMode(this.#options) === "list";
      if (problem) warn(`Sandbox: ${label}, because ${problem}.${gap} \`minicoder doctor\` prints the fix.`);
      if (hasList && this.#tier && this.#listFault) {
        warn(`Commands get no network at all, in place of the host allow-list: ${this.#listFault}. ${fix}`);
      }
      if (hasList && !this.#tier && !policy.hosts?.isDefault) {
        warn("The host allow-list needs a sandbox, and there is none, so commands will not run.");
      }
      if (isInside(places.cwd, places.userHome)) {
        warn(`The work dir ${places.cwd} holds all your files. Start in a project folder.`);
      }
      return status;
    });
    return this.#status;
  }

  /** Undefined where there is no sandbox. */
  async confine(argv: string[], cwd: string, env: Env, use: ProcessOptions): Promise<Confinement | undefined> {
    await this.status();
    const { policy, places } = this.#options;
    const network = networkMode(this.#options);
    const tier = this.#tier;
    if (!tier) {
      // The default allow-list lapses without a sandbox, since each command then asks.
      if (network === "open" || (network === "list" && policy.hosts?.isDefault)) return undefined;
      const limit = network === "list" ? "the host allow-list (sandbox.network, --network)" : "--no-network";
      throw new ToolError(`Not run: ${limit} needs a sandbox, and there is none. Start without one of the two.`);
    }
    const { paths: usual, perl } = await this.#fitDenyRules(tier, use);
    const paths = use.adjustSandboxPaths?.(usual) ?? usual;
    const program = use.command ?? argv.join(" ").replace(/^bash -c /, "");
    const proxy = use.offline ? undefined : await this.#openProxy(tier, env, program, use.command !== undefined);
    const ownEnv = {
      ...env,
      ...pnpmFunction([program], places, env),
      ...proxy?.env,
    };
    const confinement = await this.#wrapWithCaches({ tier, paths, cwd, perl, env: ownEnv });
    if (!use.unaudited) this.#warnOfReadable(confinement);
    return { ...confinement, proxy };
  }

  async #openProxy(tier: Tier, env: Env, program = "", isCommand = false): Promise<ProxySession | undefined> {
    if (networkMode(this.#options) !== "list" || this.#listFault) return undefined;
    if (tier === "bubblewrap" && !(await this.#namespaces?.hold())) return undefined;
    const { Gateway } = await import("./network/gateway.js");
    this.#gateway ??= new Gateway(this.#options, tier, this.#namespaces);
    return this.#gateway.openSession(env, program, isCommand);
  }

  /** The paths for a process, with as many matches of deny rules as the tier can hold. */
  async #fitDenyRules(tier: Tier, use: ProcessOptions): Promise<Pick<WrapOptions, "paths" | "perl">> {
    const isSmall = tier === "seatbelt" || (this.#perlForMounts && !(await this.#perlForMounts));
    const wanted = await this.#options.policy.sandboxPaths(isSmall ? CAPACITY.small : CAPACITY.usual);
    const paths = { ...wanted, nested: this.#protectRepositories(tier, wanted.writable, use) };
    const hasFew = [paths.hidden, paths.protected, paths.nested].flat().length <= FEW_PATHS;
    if (tier !== "bubblewrap" || isSmall || hasFew) return { paths };
    this.#perlForMounts ??= this.#tryManyMounts();
    const perl = await this.#perlForMounts;
    return perl ? { paths, perl } : this.#fitDenyRules(tier, use);
  }

  /** What to protect of the user's other repositories. Those in minicoder's own folders, such as $TMPDIR, stay open. */
  #protectRepositories(tier: Tier, writable: string[], { unaudited, isJob }: ProcessOptions): string[] {
    const { places } = this.#options;
    this.audit.roots = writable.filter((path) => !isInsideAny([this.folders.scratch, places.projectData], path));
    if (!unaudited) this.audit.run();
    const others = this.audit.repositories.usersOwn().map((projectRoot) => gitPaths({ ...places, projectRoot }));
    // A job gets git's whole folder read-only. That bind mount holds when the user's git replaces the config.
    const readOnly = isJob && tier !== "landlock" ? [gitPaths(places), ...others] : [];
    return [...readOnly.flatMap(({ store }) => store ?? []), ...others.flatMap((paths) => paths.protected)];
  }

  #warnOfReadable({ unenforced }: Layout): void {
    const { places, warn } = this.#options;
    const names = unenforced
      .filter((rule) => rule.right === "none" && isFileOrFolder(rule))
      .map(({ path }) => displayPath(places.cwd, path))
      .filter((name) => !this.#toldReadable.has(name));
    for (const name of names) this.#toldReadable.add(name);
    if (names.length > 0) {
      warn(`Commands can read ${nameSome(names)}: Landlock cannot hide anything in a folder that they write to.`);
    }
  }

  /** `#wrap`, with the temp folder and the package caches that commands get. */
  async #wrapWithCaches({ tier, paths, env, ...rest }: Omit<WrapOptions, "temp">): Promise<Confinement> {
    const { cache, temp } = this.folders;
    const { places } = this.#options;
    makePrivateCache(cache, env, places.userHome);
    const users = findUserCaches(env, places, paths);
    const mount = users.size > 0 && this.findProgram("mount", SYSTEM_PATH);
    const enter = mount && (await this.#namespaces?.hold())?.enter(["--mount"]);
    const overlays = enter ? await this.#overlays.mountAll([...users.values()], [...enter, mount]) : new Map();
    const writable = [...paths.writable, cache, ...overlays.keys()];
    const toolchains = { ...paths.toolchains, paths: [...paths.toolchains.paths, ...users.values()] };
    const ownEnv = { ...env, ...cacheVariables({ private: cache, users, overlays }, env, places) };
    // Chromium's own sandbox cannot start under Landlock, nor as root. Chromium still runs inside ours.
    if (tier === "landlock" || process.getuid?.() === 0) {
      ownEnv.CHROME_EXTRA_FLAGS = `--no-sandbox ${env.CHROME_EXTRA_FLAGS ?? ""}`.trim();
    }
    return this.#wrap({ ...rest, tier, paths: { ...paths, writable, toolchains }, temp, overlays, env: ownEnv });
  }

  async #wrap({ env, perl, network = networkMode(this.#options), ...wanted }: WrapOptions): Promise<Confinement> {
    const { places } = this.#options;
    const { tier, cwd, temp, overlays } = wanted;
    const { sharedTemp, servicePorts } = this.#macOS;
    const withGit = withGitPaths(wanted.paths, places);
    const paths = tier === "seatbelt" ? seatbelt.withSharedTemp(withGit, sharedTemp, places) : withGit;
    const shown = shownPaths(paths, cwd, env, places.userHome);
    const layout = { ...wanted, paths, shown, ...splitByEnforcement(tier, toPathRules(paths)) };
    this.#writable = paths.writable;
    this.#shown = shown;
    const { outer, restore } = splitEnv({ ...env, TMPDIR: temp });
    // perl would put a warning before the output of every command where the locale is not installed.
    if (perl || tier === "landlock") outer.PERL_BADLANG = "0";
    let prefix: string[];
    if (tier === "bubblewrap") {
      const namespaces = [...(network === "open" ? [] : ["--net"]), ...(overlays?.size ? ["--mount"] : [])];
      const enter = namespaces.length > 0 ? (await this.#namespaces?.hold())?.enter(namespaces) : [];
      const start = enter ? [...enter, this.#program] : [this.#program, "--unshare-net"];
      prefix = [...start, ...bubblewrapArgs(layout, env, perl)];
    } else if (tier === "landlock") {
      const enforced = network === "list" && this.#listFault ? "none" : network;
      prefix = [this.#program, ...landlockArgs(layout, enforced, !this.#listFault)];
      Object.assign(outer, javaTempVariable(outer, temp));
    } else {
      const networkRules = seatbelt.networkRules(network, this.#options, servicePorts);
      prefix = [this.#program, ...seatbelt.seatbeltArgs(layout, networkRules, sharedTemp)];
    }
    return { ...layout, prefix: [...prefix, ...restore], env: outer };
  }

  /** Finds a program on PATH or in `more`, but never in a folder that commands can write to. */
  findProgram(name: string, more: string[] = []): string | undefined {
    const { env, places } = this.#options;
    const writable = [places.projectRoot, places.projectData, ...this.#writable];
    return findProgram(name, [...searchPath(env), ...more], writable);
  }

  /** The host's path for one that commands see. An entry of /tmp that only the host has keeps its path. */
  hostPath(path: string): string {
    const entry = tmpEntry(normalize(path));
    const isPrivate = this.#tier === "bubblewrap" && !this.#writable.includes("/tmp");
    if (!entry || !isPrivate || this.#shown.includes(entry)) return path;
    const own = (seen: string): string => join(this.folders.temp, seen.slice("/tmp".length));
    return existsSync(own(entry)) || !existsSync(entry) ? own(normalize(path)) : path;
  }

  async close(): Promise<void> {
    await this.#status;
    await this.#gateway?.close();
    this.#namespaces?.close();
    this.#overlays.close();
    this.folders.remove();
  }

  async #chooseTier(): Promise<SandboxStatus> {
    if (!this.#options.sandbox) return { tier: "off", label: "off" };
    // Without the deny rules' matches, so that no rule can cost the user a tier.
    const paths = await this.#options.policy.sandboxPaths(0);
    // Known before the search for programs, so that none is taken from an added folder either.
    this.#writable = paths.writable;
    const trials = {
      bubblewrap: this.#tryBubblewrap,
      landlock: this.#tryLandlock,
      seatbelt: this.#trySeatbelt,
    };
    const tiers: Tier[] = process.platform === "darwin" ? ["seatbelt"] : ["bubblewrap", "landlock"];
    const faults: string[] = [];
    for (const tier of tiers) {
      const { name, program, missing } = TIERS[tier];
      this.#program = this.findProgram(program) ?? "";
      this.#listFault = undefined;
      const fault = this.#program ? await trials[tier].call(this, paths).catch(messageOf) : missing;
      if (!fault) {
        this.#tier = tier;
        return { tier, label: this.#label(tier), problem: faults[0] };
      }
      faults.push(this.#program ? `${name} fails here (${fault})` : fault);
    }
    return { tier: "none", label: "none (commands ask first)", problem: faults.join(", and ") };
  }

  #label(tier: Tier): string {
    const name = tier === "landlock" ? "Landlock (partial)" : TIERS[tier].name;
    const network = networkMode(this.#options);
    if (network === "open") return `${name}, open network`;
    if (network === "list" && !this.#listFault) {
      return this.#options.policy.hosts?.isDefault ? name : `${name}, listed hosts only`;
    }
    if (tier === "landlock") return `${name}, no network or loopback`;
    return `${name}, no network${this.#listFault ? " or shared loopback" : ""}`;
  }

  /** Runs `argv` in the real sandbox, and says what went wrong. It makes no temp folder, which most runs never need. */
  async #runTrial(argv: string[], trial: Omit<WrapOptions, "cwd" | "temp" | "env">): Promise<string | undefined> {
    const { prefix, env } = await this.#wrap({
      ...trial,
      cwd: "/",
      temp: "/tmp",
      env: childEnv(this.#options.secrets),
    });
    return (await runBriefly([...prefix, ...argv], env)).fault;
  }

  /** Where the shared namespaces do not work, each command gets an empty network of its own. */
  async #tryBubblewrap(paths: SandboxPaths): Promise<string | undefined> {
    const run = (): Promise<string | undefined> => this.#runTrial(DO_NOTHING, { tier: "bubblewrap", paths });
    const nsenter = this.findProgram("nsenter");
    this.#namespaces = nsenter ? new SharedNamespaces(this.#program, nsenter) : undefined;
    const isShared = networkMode(this.#options) === "open" ? !!nsenter : await this.#namespaces?.hold();
    if (isShared && !(await run())) return undefined;
    this.#namespaces?.close();
    this.#namespaces = undefined;
    this.#listFault = "it needs a working nsenter, from util-linux";
    return run();
  }

  /** Gives the path of perl, if many-mounts.pl works here. */
  async #tryManyMounts(): Promise<string | undefined> {
    const perl = this.findProgram("perl", SYSTEM_PATH);
    const usual = await this.#options.policy.sandboxPaths(0);
    // Something to mount, which shows whether the kernel has the calls.
    const paths = { ...usual, hidden: [...usual.hidden, "/etc/passwd"] };
    const fault = perl && (await this.#runTrial(DO_NOTHING, { tier: "bubblewrap", paths, perl }).catch(messageOf));
    return fault ? undefined : perl;
  }

  /** Landlock still confines files where its supervisor fails. */
  async #tryLandlock(paths: SandboxPaths): Promise<string | undefined> {
    const run = (...argv: string[]): Promise<string | undefined> =>
      this.#runTrial(argv, { tier: "landlock", paths, network: "open" });
    const server = createServer((client) => client.destroy()).listen(0, "127.0.0.1");
    const bash = this.findProgram("bash", SYSTEM_PATH) ?? "bash";
    const fault = await once(server, "listening")
      .then(() => run(bash, "--norc", "-pc", CONNECT_TRIAL, `${(server.address() as AddressInfo).port}`), messageOf)
      .finally(() => server.close());
    if (fault) this.#listFault = `Landlock's supervisor fails here (${fault})`;
    const { cwd } = this.#options.places;
    const mayWrite = paths.writable.includes(cwd) && attempt(() => accessSync(cwd, constants.W_OK) ?? true);
    return run("/bin/sh", "-c", mayWrite ? WRITE_TRIAL : ":", cwd);
  }

  /** Uses the caches and the proxy as a command does, so that a wrong guess about macOS makes commands ask. */
  async #trySeatbelt(paths: SandboxPaths): Promise<string | undefined> {
    const { secrets, places } = this.#options;
    const sharedTemp = seatbelt.findSharedTemp(this.findProgram("getconf", SYSTEM_PATH));
    this.#macOS = { sharedTemp, servicePorts: seatbelt.findServicePorts(this.findProgram("netstat", ["/usr/sbin"])) };
    const proxy = (await this.#openProxy("seatbelt", {}))?.env.http_proxy ?? "";
    const trial = await this.#wrapWithCaches({ tier: "seatbelt", paths, cwd: "/", env: childEnv(secrets) });
    const hiddenHome = rightsOf(trial.rules)(places.userHome) === "none" ? places.userHome : "";
    const probe = ["/bin/bash", "-c", seatbelt.SEATBELT_PROBE, process.execPath];
    return (await runBriefly([...trial.prefix, ...probe, this.folders.cache, hiddenHome, proxy], trial.env)).fault;
  }
}

/** Opens the project's git folder to commits, wherever it lies, and protects what git would later run. */
function withGitPaths(paths: SandboxPaths, places: Places): SandboxPaths {
  const git = gitPaths(places);
  const store = git.store ? [git.store] : [];
  const mayCommit = paths.writable.includes(places.cwd) && !paths.protected.includes(git.store ?? "");
  // macOS protects missing paths too, which would stop `git init`.
  const dotGit = join(places.projectRoot, ".git");
  const control = existsSync(dotGit) ? git.protected : git.protected.filter((path) => !isInside(dotGit, path));
  return {
    ...paths,
    writable: [...paths.writable, ...(mayCommit ? store : [])],
    readable: [...paths.readable, ...store],
    protected: [...paths.protected, ...control],
  };
}
