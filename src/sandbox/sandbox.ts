// Chooses the strongest sandbox that really works here, and wraps each process in it.
import { once } from "node:events";
import { accessSync, constants, existsSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join, normalize } from "node:path";
import { attempt, messageOf, ToolError } from "../base/errors.js";
import type { OptionNames } from "../base/option-names.js";
import { displayPath, isInside } from "../files/paths.js";
import type { Env } from "../files/places.js";
import { gitPaths } from "../git/paths.js";
import { createAskGit } from "../git/query.js";
import type { SandboxPaths } from "../policy/types.js";
import { childEnv, findProgram, SYSTEM_PATH, searchPath, splitEnv } from "../process/environment.js";
import type { Folders } from "../process/folders.js";
import { runBriefly } from "../process/process-tree.js";
import type { ProcessOptions, SandboxStatus, ShellOptions } from "../process/types.js";
import { Audit } from "./audit/audit.js";
import { cacheVariables, findUserCaches, makePrivateCache, pnpmFunction } from "./caches/caches.js";
import { Overlays } from "./caches/overlays.js";
import { type Confinement, type Tier, unheldRules } from "./confinement.js";
import { nameSome } from "./hints.js";
import { chromiumVariables } from "./network/chromium.js";
import type { Gateway, ProxySession } from "./network/gateway.js";
import { bubblewrapArgs, shownPaths, tmpEntry } from "./tiers/bubblewrap.js";
import { CONNECT_TRIAL, javaTempVariable, type LandlockNetwork, landlockArgs, WRITE_TRIAL } from "./tiers/landlock.js";
import { isSolid, type Layout, rightsOf, rulesFor } from "./tiers/layout.js";
import { Loopback } from "./tiers/loopback.js";
import {
  findServicePorts,
  findSharedTemp,
  networkRules,
  SEATBELT_PROBE,
  seatbeltArgs,
  withSharedTemp,
} from "./tiers/seatbelt.js";

const TIERS: Record<Tier, { name: string; program: string; missing: string }> = {
  bubblewrap: { name: "bubblewrap", program: "bwrap", missing: "bubblewrap is not installed" },
  landlock: { name: "Landlock", program: "perl", missing: "Landlock needs perl, which is not installed" },
  seatbelt: { name: "sandbox-exec", program: "sandbox-exec", missing: "sandbox-exec is missing" },
};

const LANDLOCK_GAP =
  "It cannot protect a path inside the work dir, such as git's hooks or what a deny rule covers, and commands see your other processes.";

/** How many paths deny rules may add. The smaller is for a macOS profile, and for bubblewrap without its script. */
const CAPACITY = { usual: 2500, small: 400 };
/** Up to here bubblewrap's own mounts are quicker than perl. About 100 are always named, and most of those are missing. */
const FEW_PATHS = 125;

interface Site extends Pick<Layout, "cwd" | "temp" | "overlays"> {
  perl?: string;
  /** For a trial of Landlock, which has no gateway. */
  reach?: LandlockNetwork["reach"];
}

/** Runs a program as a command is run, and says what went wrong with it. */
type Trial = (argv: string[], confinement: Confinement) => Promise<string | undefined>;

export class Sandbox {
  readonly audit: Audit;
  readonly #toldExposed = new Set<string>();
  #probing?: Promise<SandboxStatus>;
  #tier?: Tier;
  #program = "";
  /** Both as the latest process got them. */
  #writable: string[] = [];
  #shown: string[] = [];
  /** Both only on macOS. */
  #sharedTemp: string[] = [];
  #servicePorts: number[] = [];
  /** The perl that makes many mounts for bubblewrap, once it has been tried. */
  #mounter?: Promise<string | undefined>;
  #gateway?: Promise<Gateway>;
  /** What kept Landlock's supervisor from working in its trial. */
  #supervisorFault?: string;
  readonly #loopback = new Loopback();
  readonly #overlays: Overlays;

  constructor(
    private readonly options: ShellOptions,
    private readonly folders: Folders,
    private readonly trial: Trial,
  ) {
    const askGit = createAskGit(() => this.findProgram("git", SYSTEM_PATH), options.places.userHome);
    this.audit = new Audit(options, askGit, folders);
    this.#overlays = new Overlays(options.places);
  }

  status(): Promise<SandboxStatus> {
    this.#probing ??= this.#probe().then((status) => {
      const { places, allowList, warn } = this.options;
      const { label, problem } = status;
      const gap = this.#tier === "landlock" ? ` ${LANDLOCK_GAP}` : "";
      if (problem) warn(`Sandbox: ${label}, because ${problem}.${gap} \`minicoder doctor\` prints the fix.`);
      if (allowList && !this.#enforcesList(this.#tier) && !this.#listLapses()) warn(this.#listWarning(allowList.names));
      if (isInside(places.cwd, places.userHome)) {
        warn(`The work dir ${places.cwd} holds all your files. Start in a project folder.`);
      }
      return status;
    });
    return this.#probing;
  }

  /** Undefined where there is no sandbox. */
  async confine(
    argv: string[],
    cwd: string,
    env: Env,
    { adjustSandboxPaths = (walls: SandboxPaths): SandboxPaths => walls, ...use }: ProcessOptions,
  ): Promise<Confinement | undefined> {
    await this.status();
    const { network, allowList, places } = this.options;
    if (!this.#tier) {
      if (network || this.#listLapses()) return undefined;
      const limit = allowList ? "the host allow-list (sandbox.network, --network)" : "--no-network";
      throw new ToolError(`Not run: ${limit} needs a sandbox, and there is none. Start without one of the two.`);
    }
    const pnpm = pnpmFunction(argv, places, env);
    const { walls, perl } = await this.#fittingWalls(this.#tier, use);
    const program = argv.join(" ").replace(/^-c /, "");
    const pass = allowList && !use.offline ? await this.#issuePass(this.#tier, env, program) : undefined;
    const ownEnv = { ...env, ...pnpm, ...pass?.env };
    const confinement = await this.#wrapCommand(this.#tier, adjustSandboxPaths(walls), { cwd, perl }, ownEnv);
    if (!use.unwatched) this.#warnOfReadable(confinement);
    return { ...confinement, pass };
  }

  /** Where no sandbox works, each command asks, which stands in for the default list. */
  #listLapses(): boolean {
    return !this.#tier && this.options.allowList !== undefined && this.options.policy.hosts?.isDefault === true;
  }

  /** Landlock needs its supervisor, and bubblewrap the shared namespace to put the proxy in. */
  #enforcesList(tier: Tier | undefined): boolean {
    if (tier === "landlock") return !this.#supervisorFault;
    return tier === "seatbelt" || (tier === "bubblewrap" && this.#loopback.isShared);
  }

  #listWarning(names: OptionNames): string {
    if (!this.#tier) return "The host allow-list needs a sandbox, and there is none, so commands will not run.";
    const cause = this.#supervisorFault
      ? `Landlock's supervisor fails here (${this.#supervisorFault})`
      : "it needs a working nsenter, from util-linux";
    return `Commands get no network at all, in place of the host allow-list: ${cause}. ${names.network} gives them all of it.`;
  }

  async #issuePass(tier: Tier, env: Env, program: string): Promise<ProxySession | undefined> {
    if (tier === "landlock" && this.#supervisorFault) return undefined;
    const enter = tier === "bubblewrap" ? await this.#enterLoopback() : [];
    if (!enter) return undefined;
    this.#gateway ??= import("./network/gateway.js").then(({ Gateway }) => new Gateway(this.options, tier));
    return (await this.#gateway).issuePass(enter, env, program);
  }

  #enterLoopback(namespaces?: string[]): Promise<string[] | undefined> {
    return this.#loopback.enter(this.#program, this.findProgram("nsenter"), namespaces);
  }

  /** `#wrap`, with the temp folder and the package caches that commands get. */
  async #wrapCommand(tier: Tier, walls: SandboxPaths, site: Omit<Site, "temp">, env: Env): Promise<Confinement> {
    const { cache, temp } = this.folders;
    const { places } = this.options;
    makePrivateCache(cache, env, places.userHome);
    const users = findUserCaches(env, places, walls);
    const overlays = await this.#mountOverlays(tier === "bubblewrap" ? [...users.values()] : []);
    const writable = [...walls.writable, cache, ...overlays.keys()];
    const toolchains = { ...walls.toolchains, paths: [...walls.toolchains.paths, ...users.values()] };
    const ownEnv = {
      ...env,
      ...cacheVariables({ private: cache, users, overlays }, env, places),
      ...chromiumVariables(tier, env),
    };
    return this.#wrap(tier, { ...walls, writable, toolchains }, { ...site, temp, overlays }, ownEnv);
  }

  async #mountOverlays(caches: string[]): Promise<Map<string, string>> {
    const mount = caches.length > 0 && this.findProgram("mount", SYSTEM_PATH);
    const enter = mount && (await this.#enterLoopback(["--mount"]));
    return enter ? this.#overlays.mountAll(caches, [...enter, mount]) : new Map();
  }

  /** As much of the deny rules as the tier can hold, and for bubblewrap the perl to mount it with, if that pays. */
  async #fittingWalls(tier: Tier, use: ProcessOptions): Promise<{ walls: SandboxPaths; perl?: string }> {
    const { policy } = this.options;
    const isSmall = tier === "seatbelt" || (this.#mounter && !(await this.#mounter));
    const wanted = await policy.sandboxPaths(isSmall ? CAPACITY.small : CAPACITY.usual);
    const walls = this.#withRepositories(tier, wanted, use);
    const hasFew = [walls.hidden, walls.protected, walls.nested ?? []].flat().length <= FEW_PATHS;
    if (tier !== "bubblewrap" || isSmall || hasFew) return { walls };
    this.#mounter ??= this.#findMounter();
    const perl = await this.#mounter;
    return perl ? { walls, perl } : this.#fittingWalls(tier, use);
  }

  /** Adds the user's other repositories. Those in minicoder's own folders, such as $TMPDIR, are nobody's. */
  #withRepositories(tier: Tier, walls: SandboxPaths, { unwatched, isJob }: ProcessOptions): SandboxPaths {
    const { places } = this.options;
    const ours = [this.folders.scratch, places.projectData];
    this.audit.roots = walls.writable.filter((path) => !ours.some((dir) => isInside(dir, path)));
    if (!unwatched) this.audit.run();
    const others = this.audit.repositories.usersOwn().map((projectRoot) => gitPaths({ ...places, projectRoot }));
    // A bind mount of the whole folder holds when the user's git replaces the config, so a change there is theirs.
    const stores =
      isJob && tier !== "landlock" ? [gitPaths(places), ...others].flatMap(({ store }) => store ?? []) : [];
    return { ...walls, nested: [...stores, ...others.flatMap((paths) => paths.protected)] };
  }

  #warnOfReadable(confinement: Confinement): void {
    const { places, warn } = this.options;
    const hidden = unheldRules(confinement).filter((rule) => rule.right === "none" && isSolid(rule));
    const names = hidden
      .map(({ path }) => displayPath(places.cwd, path))
      .filter((name) => !this.#toldExposed.has(name));
    for (const name of names) this.#toldExposed.add(name);
    if (names.length > 0)
      warn(`Commands can read ${nameSome(names)}: Landlock cannot hide anything in a folder that they write to.`);
  }

  async #findMounter(): Promise<string | undefined> {
    const perl = this.findProgram("perl", SYSTEM_PATH);
    const walls = await this.options.policy.sandboxPaths(0);
    // Something to mount, which shows whether the kernel has the calls.
    const trial = { ...walls, hidden: [...walls.hidden, "/etc/passwd"] };
    return perl && !(await this.#tryRecipe("bubblewrap", trial, perl).catch(messageOf)) ? perl : undefined;
  }

  async #wrap(
    tier: Tier,
    wanted: SandboxPaths,
    { cwd, temp, perl, reach, overlays }: Site,
    env: Env,
  ): Promise<Confinement> {
    const { places, network, allowList } = this.options;
    const git = gitPaths(places);
    const mayCommit = wanted.writable.includes(places.cwd) && !wanted.protected.includes(git.store ?? "");
    const store = git.store && mayCommit ? [git.store] : [];
    const writable = [...wanted.writable, ...store];
    // macOS protects missing paths too, which would stop `git init`.
    const dotGit = join(places.projectRoot, ".git");
    const control = existsSync(dotGit) ? git.protected : git.protected.filter((path) => !isInside(dotGit, path));
    const readable = git.store ? [...wanted.readable, git.store] : wanted.readable;
    const own = { ...wanted, writable, readable, protected: [...wanted.protected, ...control] };
    const walls = tier === "seatbelt" ? withSharedTemp(own, this.#sharedTemp, places) : own;
    const shown = shownPaths(walls, cwd, env, places.userHome);
    const layout = { walls, rules: rulesFor(walls), cwd, temp, shown, overlays };
    this.#writable = walls.writable;
    this.#shown = layout.shown;
    const { outer, restore } = splitEnv({ ...env, TMPDIR: temp });
    // perl would put a warning before the output of every command where the locale is not installed.
    if (perl || tier === "landlock") outer.PERL_BADLANG = "0";
    let prefix: string[];
    if (tier === "bubblewrap") {
      const namespaces = [...(network ? [] : ["--net"]), ...(overlays?.size ? ["--mount"] : [])];
      const enter = namespaces.length > 0 ? await this.#enterLoopback(namespaces) : [];
      const start = enter ? [...enter, this.#program] : [this.#program, "--unshare-net"];
      prefix = [...start, ...bubblewrapArgs(layout, env, perl)];
    } else if (tier === "landlock") {
      const isSupervised = !this.#supervisorFault;
      reach ??= network ? "open" : allowList && isSupervised ? "list" : "none";
      prefix = [this.#program, ...landlockArgs(layout, { reach, isSupervised })];
      Object.assign(outer, javaTempVariable(outer, temp));
    } else {
      prefix = [
        this.#program,
        ...seatbeltArgs(layout, networkRules(this.options, this.#servicePorts), this.#sharedTemp),
      ];
    }
    return { ...layout, tier, prefix: [...prefix, ...restore], env: outer };
  }

  findProgram(name: string, more: string[] = []): string | undefined {
    const { env, places } = this.options;
    return findProgram(
      name,
      [...searchPath(env), ...more],
      [places.projectRoot, places.projectData, ...this.#writable],
    );
  }

  /** An entry of /tmp that only the host has stays the host's, since the user may have named it. */
  hostPath(path: string): string {
    const entry = tmpEntry(normalize(path));
    const isPrivate = this.#tier === "bubblewrap" && !this.#writable.includes("/tmp");
    if (!entry || !isPrivate || this.#shown.includes(entry)) return path;
    const own = (seen: string): string => join(this.folders.temp, seen.slice("/tmp".length));
    return existsSync(own(entry)) || !existsSync(entry) ? own(normalize(path)) : path;
  }

  async close(): Promise<void> {
    await this.#probing;
    (await this.#gateway)?.close();
    this.#loopback.close();
    this.#overlays.close();
  }

  async #probe(): Promise<SandboxStatus> {
    if (!this.options.sandbox) return { tier: "off", label: "off" };
    const faults: string[] = [];
    const tiers: Tier[] = process.platform === "darwin" ? ["seatbelt"] : ["bubblewrap", "landlock"];
    for (const tier of tiers) {
      let fault = await this.#tryTier(tier).catch(messageOf);
      if (fault && this.#loopback.giveUp()) fault = await this.#tryTier(tier).catch(messageOf);
      if (!fault) {
        this.#tier = tier;
        return { tier, label: this.#label(tier), problem: faults[0] };
      }
      faults.push(fault);
    }
    return { tier: "none", label: "none (commands ask first)", problem: faults.join(", and ") };
  }

  #label(tier: Tier): string {
    const name = tier === "landlock" ? "Landlock (partial)" : TIERS[tier].name;
    const { network, allowList, policy } = this.options;
    if (network) return `${name}, open network`;
    if (allowList && this.#enforcesList(tier)) return policy.hosts?.isDefault ? name : `${name}, listed hosts only`;
    if (tier === "landlock") return `${name}, no network or loopback`;
    return `${name}, no network${tier === "seatbelt" || this.#loopback.isShared ? "" : " or shared loopback"}`;
  }

  /** Runs the real recipe, and says what is wrong with it. */
  async #tryTier(tier: Tier): Promise<string | undefined> {
    const { name, program, missing } = TIERS[tier];
    // Without the deny rules' matches, so that no rule can cost the user a tier.
    const walls = await this.options.policy.sandboxPaths(0);
    // Known before the search, so that the program is not taken from an added folder either.
    this.#writable = walls.writable;
    this.#program = this.findProgram(program) ?? "";
    if (!this.#program) return missing;
    const trials = {
      bubblewrap: () => this.#tryRecipe(tier, walls),
      landlock: () => this.#tryLandlock(walls),
      seatbelt: () => this.#trySeatbelt(walls),
    };
    const fault = await trials[tier]();
    return fault && `${name} fails here (${fault})`;
  }

  /** Landlock still confines files where its supervisor fails. */
  async #tryLandlock(walls: SandboxPaths): Promise<string | undefined> {
    const run = async (...argv: string[]): Promise<string | undefined> => {
      const site = { cwd: "/", temp: "/tmp", reach: "open" } as const;
      const { prefix, env } = await this.#wrap("landlock", walls, site, childEnv(this.options));
      return (await runBriefly([...prefix, ...argv], env)).fault;
    };
    const server = createServer((client) => client.destroy()).listen(0, "127.0.0.1");
    const bash = this.findProgram("bash", SYSTEM_PATH) ?? "bash";
    this.#supervisorFault = await once(server, "listening")
      .then(() => run(bash, "--norc", "-pc", CONNECT_TRIAL, `${(server.address() as AddressInfo).port}`), messageOf)
      .finally(() => server.close());
    const { cwd } = this.options.places;
    const mayWrite = walls.writable.includes(cwd) && attempt(() => accessSync(cwd, constants.W_OK) ?? true);
    return run("/bin/sh", "-c", mayWrite ? WRITE_TRIAL : ":", cwd);
  }

  async #tryRecipe(tier: Tier, walls: SandboxPaths, perl?: string): Promise<string | undefined> {
    // A run without commands should not have to make a temp folder.
    const { prefix, env } = await this.#wrap(tier, walls, { cwd: "/", temp: "/tmp", perl }, childEnv(this.options));
    return (await runBriefly([...prefix, "/bin/sh", "-c", ":"], env)).fault;
  }

  /** It goes the whole way of a real command, so that a wrong guess about macOS makes commands ask, and not hang. */
  async #trySeatbelt(walls: SandboxPaths): Promise<string | undefined> {
    this.#sharedTemp = findSharedTemp(this.findProgram("getconf", SYSTEM_PATH));
    const { allowList, places } = this.options;
    if (allowList) this.#servicePorts = findServicePorts(this.findProgram("netstat", ["/usr/sbin"]));
    const env = childEnv(this.options);
    const proxy = allowList && (await this.#issuePass("seatbelt", env, ""))?.env.http_proxy;
    const confinement = await this.#wrapCommand("seatbelt", walls, { cwd: "/" }, env);
    const hiddenHome = rightsOf(confinement.rules)(places.userHome) === "none" ? places.userHome : "";
    const facts = [process.execPath, this.folders.cache, hiddenHome, proxy ?? ""];
    return this.trial(["bash", "-c", SEATBELT_PROBE, ...facts], confinement);
  }
}
