// One agent's mode, rules and folders, and the questions that the rest of the program asks about them.
import { dirname } from "node:path";
import { messageOf, UserError } from "../base/errors.js";
import { FLAG_NAMES, type OptionNames } from "../base/option-names.js";
import { isInsideAny } from "../files/paths.js";
import type { Env, Places } from "../files/places.js";
import { Answers } from "./answers.js";
import { coversCommand } from "./commands.js";
import { DeniedPaths } from "./denied-paths.js";
import { EVERY_HOST, type HostList, type HostVerdict, judgeHost, type Target } from "./hosts.js";
import { denyOrAsk, isExcluded, judge, judgePath, type PolicyState, rulesFor } from "./judge.js";
import { matchesServer, type PolicyLimits, type ServerTarget } from "./limits.js";
import { governs, isPathRule, isWriteRule, patternsOf } from "./path-rules.js";
import { Roots } from "./roots.js";
import {
  type Behavior,
  coversWholeTool,
  exactRule,
  namesTool,
  parseRule,
  type Rule,
  type RuleSource,
} from "./rules.js";
import type { Access, Grant, HookDecision, PermissionMode, SandboxPaths, Verdict } from "./types.js";

export interface PolicyOptions extends Pick<PolicyState, "places" | "mode" | "confinement" | "hosts"> {
  /** Tells where the user's toolchains are. */
  env?: Env;
  names?: OptionNames;
  limits?: PolicyLimits;
  allow?: RuleSource[];
  ask?: RuleSource[];
  deny?: RuleSource[];
  addDirs?: string[];
  allowRead?: string[];
  allowWrite?: string[];
  excludedCommands?: string[];
  saveExcluded?(patterns: string[]): unknown;
  warn?(text: string): void;
}

export class Policy implements PolicyState {
  mode: PermissionMode = "manual";
  rules: readonly Rule[];
  excludedCommands: readonly string[];
  /** Commands cannot change these, since undo cannot hold them. The file tools can. */
  readOnlyPaths: readonly string[] = [];
  readonly places: Places;
  readonly names: OptionNames;
  readonly limits: PolicyLimits;
  readonly roots: Roots;
  readonly answers: Answers;
  readonly hosts?: HostList;
  readonly confinement: PolicyState["confinement"];
  readonly #options: PolicyOptions;
  readonly #denied: DeniedPaths;

  constructor(options: PolicyOptions) {
    const { places, addDirs = [], allowWrite = [], allowRead = [] } = options;
    this.#options = options;
    this.places = places;
    this.names = options.names ?? FLAG_NAMES;
    this.limits = options.limits ?? {};
    this.setMode(options.mode);
    this.hosts = options.hosts;
    this.confinement = options.confinement;
    this.rules = (["deny", "ask", "allow"] as const).flatMap((behavior) =>
      (options[behavior] ?? []).map((source) => parseRule(source, behavior)),
    );
    this.roots = new Roots(places, [...addDirs, ...allowWrite], allowRead, options.env);
    this.answers = new Answers(places, options.warn);
    this.#denied = new DeniedPaths(places, options.warn);
    this.excludedCommands = options.excludedCommands ?? [];
  }

  /** `hook` is what the before-tool callbacks decided. */
  async judge(tool: string, access: Access[], hook?: HookDecision): Promise<Verdict> {
    const linked = access.flatMap((each) =>
      "path" in each ? this.#deniedByLink(each.kind === "write", each.path) : [],
    );
    return denyOrAsk(linked) ?? judge(this, tool, access, hook);
  }

  /** What the same rules would say of a call in another mode. */
  judgeInMode(mode: PermissionMode, tool: string, access: Access[]): Promise<Verdict> {
    return judge({ ...this, mode }, tool, access);
  }

  /** Whether the rules, which all name this tool, cover everything that the call touches. */
  async isCoveredBy(texts: string[], tool: string, access: Access[]): Promise<boolean> {
    const rules = this.#parse("allow", texts);
    if (rules.some(coversWholeTool)) return true;
    const patterns = rules.flatMap(({ specifier }) => specifier ?? []);
    const covers = async (each: Access): Promise<boolean> => {
      if (each.kind === "command") return coversCommand(patterns, each.command, this.places);
      // No pattern can be checked against what an MCP tool does.
      if (each.kind === "external") return false;
      return (await Promise.all(texts.map((text) => this.mayMatch(text, tool, [each])))).includes(true);
    };
    return (await Promise.all(access.map(covers))).every(Boolean);
  }

  deniesServer(name: string, target: ServerTarget): boolean {
    return matchesServer(this.limits.deniedServers ?? [], name, target);
  }

  allowsMode(mode: PermissionMode): boolean {
    return !this.limits.forbiddenModes?.[mode];
  }

  /** Throws a `UserError` if the settings forbid that mode. */
  setMode(mode: PermissionMode): void {
    const file = this.limits.forbiddenModes?.[mode];
    if (file) throw new UserError(`${file} forbids ${mode} mode. Choose another.`);
    this.mode = mode;
  }

  /** Whether a real path can be read without a question. */
  canRead(path: string): boolean {
    const { decision, needsUser } = judgePath(this, "Read", false, path);
    const isWaived = decision === "ask" && !needsUser && this.mode === "bypassPermissions";
    const isOpen = decision === "allow" || isWaived;
    return isOpen && this.#deniedByLink(false, path).length === 0;
  }

  /** Whether a rule could cover the call, read as widely as a deny rule is. */
  async mayMatch(rule: string, tool: string, access: Access[]): Promise<boolean> {
    const rules = this.#parse("ask", [rule]);
    const alone: PolicyState = { ...this, rules, limits: {}, hosts: undefined, mode: "bypassPermissions" };
    const isAbout = rules.some((each) => namesTool(each, tool) || isWriteRule(each));
    return isAbout && (await judge(alone, tool, access)).decision === "ask";
  }

  /** Whether a deny rule covers every call of the tool, so that it need not be offered. */
  hides(tool: string): boolean {
    return rulesFor(this, tool).some((rule) => rule.behavior === "deny" && coversWholeTool(rule));
  }

  runsUnsandboxed(command: string): Promise<boolean> {
    return isExcluded(this, command);
  }

  /** What the allow-list says about a command's connection. */
  judgeHost(target: Target): HostVerdict {
    const { onlyListedHosts } = this.limits;
    const answers = onlyListedHosts ? undefined : this.answers;
    const verdict = this.hosts ? judgeHost(this.hosts, this.rules, target, answers) : "unlisted";
    return verdict === "unlisted" && onlyListedHosts ? "denied" : verdict;
  }

  /** False if there is no allow-list, or the user has lifted the default one for this project. */
  limitsHosts(): boolean {
    return this.hosts !== undefined && !(this.hosts.isDefault && this.answers.get("host", EVERY_HOST));
  }

  allowsSomeCommand(): boolean {
    const hasRule = rulesFor(this, "Bash").some(({ behavior }) => behavior === "allow");
    return hasRule || this.excludedCommands.length > 0;
  }

  /** `capacity` is how many paths the sandbox can hold for deny rules. With 0, as for a probe, none is looked for. */
  async sandboxPaths(capacity = Number.POSITIVE_INFINITY): Promise<SandboxPaths> {
    const { places, roots, rules, readOnlyPaths } = this;
    const denied = capacity === 0 ? [] : this.#denied.fit(rules, capacity);
    const unreadable = denied.filter(({ rule }) => !isWriteRule(rule)).map(({ path }) => path);
    const frozen = denied.filter(({ rule }) => isWriteRule(rule)).map(({ path }) => path);

    // Allow rules open paths to commands too, but not a glob, nor a rule that answering "always" to a file tool made.
    const allowed = rules
      .filter((rule) => rule.behavior === "allow" && isPathRule(rule) && !rule.exact)
      .flatMap((rule) => patternsOf(rule, places))
      .filter(({ rest }) => !rest);
    const named = allowed
      .filter(({ rule, root }) => isWriteRule(rule) && !roots.opens(roots.work, root))
      .map(({ root }) => root);
    const scratch = roots.scratch.filter((path) => !roots.secretAround(path));
    const writable = this.mode === "plan" ? scratch : [...roots.work, ...named, ...scratch];
    const readable = [...roots.readable, ...this.answers.allowed("read"), ...allowed.map(({ root }) => root)];
    const open = new Set([...roots.work, ...roots.scratch, ...readable]);
    const closed = roots.closedFolders([...open]);

    // Whether the sandbox would hide the path. That includes /tmp, of which it has its own.
    const isCovered = (path: string): boolean =>
      path.startsWith("/tmp/") || isInsideAny(closed, path) || roots.secretAround(dirname(path)) !== undefined;
    const guarded = [...roots.protectedPaths(), ...frozen].filter((path) => isInsideAny(writable, path));
    const unwritable = [...unreadable, ...frozen];
    const secrets = [...roots.secrets].filter((path) => !open.has(path));
    return {
      writable: writable.filter((path) => !isInsideAny(unwritable, path) && !readOnlyPaths.includes(path)),
      closed,
      toolchains: roots.toolchains,
      hidden: [...new Set([...secrets, ...unreadable])],
      readable: [...open].filter((path) => isCovered(path) && !isInsideAny(unreadable, path)),
      protected: [...new Set([...guarded, ...readOnlyPaths])],
    };
  }

  async grant({ rules = [], excludedCommands = [] }: Grant): Promise<void> {
    this.rules = [...this.rules, ...rules.map(exactRule)];
    this.excludedCommands = [...this.excludedCommands, ...excludedCommands];
    if (excludedCommands.length === 0) return;
    try {
      await this.#options.saveExcluded?.(excludedCommands);
    } catch (error) {
      this.#options.warn?.(`That answer holds for this run only, as it could not be saved: ${messageOf(error)}`);
    }
  }

  /** Returns a function that removes these rules again. */
  addRules(behavior: Behavior, rules: string[]): () => void {
    const isRefused = behavior === "allow" && this.limits.fixedAllowRules;
    const added = this.#parse(behavior, isRefused ? [] : rules);
    this.rules = [...this.rules, ...added];
    return () => {
      this.rules = this.rules.filter((rule) => !added.includes(rule));
    };
  }

  /** Takes away the rules and the excluded command that read exactly so. False if there is none. */
  remove(text: string): boolean {
    const before = this.rules.length + this.excludedCommands.length;
    this.rules = this.rules.filter(({ rule }) => rule !== text);
    this.excludedCommands = this.excludedCommands.filter((pattern) => pattern !== text);
    return this.rules.length + this.excludedCommands.length < before;
  }

  /** "write" is for minicoder's own folders, which stay writable in plan mode; "work" acts as --add-dir does. */
  addRoot(kind: "read" | "write" | "work", path: string): void {
    const roots = { read: this.roots.readable, write: this.roots.scratch, work: this.roots.work }[kind];
    const root = this.roots.locate(path);
    if (!roots.includes(root)) roots.push(root);
  }

  /** Marks code that runs unconfined: commands cannot change it, and edits ask. */
  protect(path: string): void {
    this.roots.guarded.push(this.roots.locate(path));
  }

  #parse(behavior: Behavior, rules: string[]): Rule[] {
    return rules.map((rule) => parseRule({ rule, base: this.places.cwd }, behavior));
  }

  #deniedByLink(writes: boolean, path: string): Rule[] {
    return this.#denied.rulesLinkedTo(path, this.rules).filter((rule) => governs(rule, writes));
  }
}
