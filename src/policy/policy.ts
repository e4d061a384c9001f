// Decides whether a call runs, asks or is denied, and tells the sandbox what to enforce.
import { dirname } from "node:path";
import { messageOf } from "../workspace/errors.js";
import { displayPath, isInside } from "../workspace/paths.js";
import type { Places } from "../workspace/places.js";
import { withCommas } from "../workspace/text.js";
import type { CommandLine } from "./commands.js";
import {
  covers,
  expand,
  isPathRule,
  isWriteRule,
  MAX_SEARCHED_ENTRIES,
  type PathPattern,
  patternsOf,
} from "./path-rules.js";
import { Roots } from "./roots.js";
import {
  type Behavior,
  matchesWildcard,
  matchesWords,
  namesTool,
  parseRule,
  type Rule,
  type RuleSource,
} from "./rules.js";
import type { Access, Grant, PermissionMode, Verdict, Walls } from "./types.js";

export interface PolicyOptions {
  places: Places;
  mode: PermissionMode;
  allow?: RuleSource[];
  ask?: RuleSource[];
  deny?: RuleSource[];
  addDirs?: string[];
  allowRead?: string[];
  allowWrite?: string[];
  excludedCommands?: string[];
  saveExcluded?(patterns: string[]): unknown;
  /** "off" is the user's choice; "none" means that no sandbox works here. */
  confinement(): Promise<"sandboxed" | "off" | "none">;
  warn?(text: string): void;
}

/** `firm` marks a question that neither a hook nor `bypassPermissions` answers for the user. */
type Finding = Verdict & { firm?: boolean };

const ALLOW: Verdict = { decision: "allow" };

export class Policy {
  mode: PermissionMode;
  rules: readonly Rule[];
  readonly roots: Roots;
  excludedCommands: string[];
  readonly #options: PolicyOptions;
  #searchWasCut = false;

  constructor(options: PolicyOptions) {
    const { places, addDirs = [], allowWrite = [], allowRead = [] } = options;
    this.#options = options;
    this.mode = options.mode;
    this.rules = (["deny", "ask", "allow"] as const).flatMap((behavior) =>
      (options[behavior] ?? []).map((source) => parseRule(source, behavior)),
    );
    this.roots = new Roots(places, [...addDirs, ...allowWrite], allowRead);
    this.excludedCommands = [...(options.excludedCommands ?? [])];
  }

  /** `hook` is what the before-tool callbacks decided. */
  async judge(tool: string, access: Access[], hook?: "allow" | "ask"): Promise<Verdict> {
    const findings: Finding[] = [objection(this.#rulesFor(tool).filter(coversWholeTool)) ?? ALLOW];
    if (hook === "ask") findings.push(firm("a hook asks for approval", "Change the hook to allow it."));
    for (const each of access) findings.push(await this.#judgeAccess(tool, each));

    const denial = findings.find(({ decision }) => decision === "deny");
    if (denial) return denial;
    const approved = hook === "allow" || this.mode === "bypassPermissions";
    const [first, ...others] = findings
      .filter((finding) => finding.decision === "ask")
      .filter((finding) => finding.firm || !approved);
    if (!first) return ALLOW;
    const { reason, hint, always } = first;
    if (this.mode === "dontAsk") return { decision: "deny", reason: `${reason}, and dontAsk mode never asks. ${hint}` };
    return { decision: "ask", reason, hint, always: others.length === 0 ? always : undefined };
  }

  async grant({ rules = [], excludedCommands = [] }: Grant): Promise<void> {
    this.rules = [...this.rules, ...this.#parse("allow", rules).map((rule) => ({ ...rule, exact: true }))];
    this.excludedCommands.push(...excludedCommands);
    if (excludedCommands.length === 0) return;
    try {
      await this.#options.saveExcluded?.(excludedCommands);
    } catch (error) {
      this.#options.warn?.(`That answer holds for this run only, as it could not be saved: ${messageOf(error)}`);
    }
  }

  /** Returns a function that takes them away again. */
  addRules(behavior: Behavior, rules: string[]): () => void {
    const added = this.#parse(behavior, rules);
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

  /** Whether a rule could cover the call, read as widely as a deny rule is. */
  async mayMatch(rule: string, tool: string, access: Access[]): Promise<boolean> {
    const { places, confinement } = this.#options;
    const alone = new Policy({ places, confinement, mode: "bypassPermissions", ask: [{ rule, base: places.cwd }] });
    return (await alone.judge(tool, access)).decision === "ask";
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

  /** Whether a real path can be read without a question. */
  canRead(path: string): boolean {
    const { decision, firm } = this.#judgePath("Read", "read", path);
    return decision === "allow" || (decision === "ask" && !firm && this.mode === "bypassPermissions");
  }

  /** Whether a deny rule covers every call of the tool, so that it need not be offered. */
  hides(tool: string): boolean {
    return this.#rulesFor(tool).some((rule) => rule.behavior === "deny" && coversWholeTool(rule));
  }

  /** Whether `sandbox.excludedCommands` covers every part of the command. Plan mode suspends that list. */
  async runsUnsandboxed(command: string): Promise<boolean> {
    if (this.excludedCommands.length === 0 || this.mode === "plan") return false;
    return coversCommand(this.excludedCommands, command, (await import("./commands.js")).readCommandLine(command));
  }

  allowsSomeCommand(): boolean {
    return this.excludedCommands.length > 0 || this.#rulesFor("Bash").some(({ behavior }) => behavior === "allow");
  }

  async walls(): Promise<Walls> {
    const { roots } = this;
    const pathRules = this.rules.filter((rule) => isPathRule(rule) && !rule.exact);
    const patterns = (rules: Rule[]): PathPattern[] => rules.flatMap((rule) => patternsOf(rule, this.#options.places));
    const denied = (writes: boolean): string[] =>
      this.#expand(patterns(pathRules.filter((rule) => rule.behavior === "deny" && isWriteRule(rule) === writes)));
    const wholeFolders = (rules: Rule[]): string[] => patterns(rules).flatMap(({ root, rest }) => (rest ? [] : [root]));
    const allowed = pathRules.filter(({ behavior }) => behavior === "allow");

    const named = wholeFolders(allowed.filter(isWriteRule)).filter((path) => !roots.opens(roots.work, path));
    const scratch = roots.scratch.filter((path) => !roots.secretAround(path));
    const writable = this.mode === "plan" ? scratch : [...roots.work, ...named, ...scratch];
    const open = [...roots.work, ...roots.readable, ...roots.scratch, ...wholeFolders(allowed)];
    const unreadable = denied(false);
    const isOpen = (path: string): boolean => !unreadable.some((root) => isInside(root, path));
    const frozen = denied(true);
    return {
      writable: writable.filter((path) => isOpen(path) && !frozen.some((root) => isInside(root, path))),
      hidden: [...new Set([...roots.secrets.filter((path) => !open.includes(path)), ...unreadable])],
      readable: [...new Set(open)].filter((path) => isOpen(path) && roots.secretAround(dirname(path))),
      protected: [...roots.protectedPaths(), ...frozen].filter((path) => writable.some((root) => isInside(root, path))),
    };
  }

  #expand(patterns: PathPattern[]): string[] {
    const { paths, complete } = expand(patterns);
    if (!complete && !this.#searchWasCut) {
      this.#options.warn?.(
        `The search for files that deny rules cover stopped after ${withCommas(MAX_SEARCHED_ENTRIES)} entries, so commands may reach deeper ones. Name their folders in the rules.`,
      );
    }
    this.#searchWasCut ||= !complete;
    return paths;
  }

  #parse(behavior: Behavior, rules: string[]): Rule[] {
    return rules.map((rule) => parseRule({ rule, base: this.#options.places.cwd }, behavior));
  }

  #rulesFor(tool: string): Rule[] {
    return this.rules.filter((rule) => namesTool(rule, tool));
  }

  #allowsWholeTool(tool: string): boolean {
    return this.#rulesFor(tool).some((rule) => rule.behavior === "allow" && coversWholeTool(rule));
  }

  async #judgeAccess(tool: string, access: Access): Promise<Finding> {
    const matching = (matches: (specifier: string) => boolean): Rule[] =>
      this.#rulesFor(tool).filter(({ specifier }) => specifier === undefined || matches(specifier));
    const unlessAllowed = (rules: Rule[], reason: string, rule: string, description: string): Finding =>
      objection(rules) ?? (rules.length > 0 ? ALLOW : ask(reason, allowFlag(rule), { description, rules: [rule] }));
    switch (access.kind) {
      case "read":
      case "write":
        return this.#judgePath(tool, access.kind, access.path);
      case "command":
        return this.#judgeCommand(tool, access.command, access.unsandboxed ?? false);
      case "named":
        return objection(matching((name) => matchesWords(name, access.name))) ?? ALLOW;
      case "host": {
        const host = access.host.toLowerCase().replace(/\.(?=$|:)/, "");
        const names = [host, host.replace(/:\d+$/, "")];
        const rules = matching((domain) =>
          names.some((name) => matchesWildcard(domain.toLowerCase().replace(/^domain:\s*/, ""), name)),
        );
        return unlessAllowed(rules, `it contacts ${host}`, `${tool}(domain:${host})`, `${host}, for this run`);
      }
      case "external": {
        // Nothing here can check a specifier, so one never allows and always objects.
        const rules = this.#rulesFor(tool).filter((rule) => rule.behavior !== "allow" || coversWholeTool(rule));
        return unlessAllowed(rules, `${tool} acts outside the sandbox`, tool, `every call of ${tool}, for this run`);
      }
      case "consent":
        return firm("it is a question for the user", "It needs a person or a host to answer.");
    }
  }

  #judgePath(tool: string, kind: "read" | "write", path: string): Finding {
    const { roots } = this;
    const { places } = this.#options;
    const writes = kind === "write";
    if (/^\/proc\/.*\/environ$/.test(path))
      return { decision: "deny", reason: "a process's environment can hold keys" };
    // What may be changed may be read, and what may not be read may not be changed.
    const matches = this.rules
      .filter((rule) => isPathRule(rule) && (isWriteRule(rule) === writes || writes !== (rule.behavior === "allow")))
      .flatMap((rule) => patternsOf(rule, places).flatMap((each) => (covers(each, path) ? [{ rule, ...each }] : [])));
    const objected = objection(matches.map(({ rule }) => rule));
    if (objected?.decision === "deny") return objected;

    const shown = displayPath(places.cwd, path);
    const named = matches.filter(({ rule }) => rule.behavior === "allow").map(({ root }) => root);
    const inScratch = roots.opens(roots.scratch, path);
    if (writes && this.mode === "plan" && !inScratch && roots.opens([...roots.work, ...named], path)) {
      return {
        decision: "deny",
        reason: "plan mode allows no edits. Present the plan; the user can then switch modes",
      };
    }
    if (objected) return objected;
    const rule = `${writes ? "Edit" : "Read"}(/${path})`;
    const always = { description: `${writes ? "edits to" : "reading"} ${shown}, for this run`, rules: [rule] };
    const open = [...roots.work, ...roots.scratch, ...named, ...(writes ? [] : roots.readable)];
    if (!roots.opens(open, path)) {
      const finding = roots.secretAround(path)
        ? ask(`${shown} may hold secrets`, allowFlag(rule))
        : ask(`${shown} is outside the work dir`, `Allow it with --add-dir ${quote(dirname(path))}.`, always);
      return { ...finding, firm: writes && this.mode === "plan" };
    }
    if (!writes) return ALLOW;
    const protection = inScratch ? undefined : roots.protectionAround(path);
    if (protection && !named.some((root) => isInside(protection, root))) {
      return ask(`${shown} is protected: what it holds can run outside the sandbox`, allowFlag(rule));
    }
    if (named.length > 0 || this.#allowsWholeTool(tool) || /^(auto|acceptEdits|plan)$/.test(this.mode)) return ALLOW;
    const hint = `Allow it with --permission-mode acceptEdits or --allowedTools ${tool}.`;
    return ask("no rule allows this edit", hint, always);
  }

  async #judgeCommand(tool: string, command: string, unsandboxed: boolean): Promise<Finding> {
    const rules = this.#rulesFor(tool).filter((rule) => !coversWholeTool(rule));
    const patterns = rules.flatMap((rule) => (rule.behavior === "allow" && !rule.exact ? (rule.specifier ?? []) : []));
    const limits = rules.filter(({ behavior }) => behavior !== "allow");
    const granted = rules.some(({ exact, specifier }) => exact && specifier === command.trim());
    const read = async (): Promise<CommandLine> => (await import("./commands.js")).readCommandLine(command);
    const always = { description: "this exact command, for this run", rules: [`${tool}(${command})`] };
    const hint = `Allow it with --allowedTools ${command.length > 80 || /[\n*]/.test(command) ? tool : quote(`${tool}(${command})`)}`;

    const line = limits.length > 0 ? await read() : undefined;
    const objected = objection(
      limits.filter(({ specifier = "" }) => line?.suspects.some((text) => matchesWords(specifier, text))),
    );
    if (objected) return objected;
    if (line?.unknown && !granted && !patterns.includes(command.trim())) {
      const reason = "its text does not show all that it runs, so the deny and ask rules cannot be checked";
      return { ...ask(reason, "Write the command out plainly.", unsandboxed ? undefined : always), firm: true };
    }

    const confinement = await this.#options.confinement();
    if (this.mode === "plan") {
      if (confinement === "sandboxed" && !unsandboxed) return ALLOW;
      return firm("plan mode cannot keep an unsandboxed command from writing", "Choose another --permission-mode.");
    }
    const excluded = await this.runsUnsandboxed(command);
    if (unsandboxed && confinement === "sandboxed" && !excluded) {
      const pattern = (await import("./commands.js")).suggestPattern(command, line ?? (await read()));
      const description = `\`${pattern}\` outside the sandbox, from now on`;
      return ask(
        "it would run outside the sandbox",
        "Allow it with sandbox.excludedCommands in settings, or --no-sandbox.",
        pattern ? { ...always, description, excludedCommands: [pattern] } : undefined,
      );
    }
    if (granted || this.#allowsWholeTool(tool) || (this.mode === "auto" && (confinement !== "none" || excluded)))
      return ALLOW;
    if (patterns.length > 0 && coversCommand(patterns, command, line ?? (await read()))) return ALLOW;
    if (this.mode === "auto") return ask("no sandbox works here", `${hint} or --no-sandbox.`, always);
    return ask("no rule allows this command", `${hint} or --permission-mode auto.`, always);
  }
}

function coversWholeTool({ specifier, exact }: Rule): boolean {
  return specifier === undefined || (specifier === "*" && !exact);
}

/** A wildcard never reaches across `&&` or into a redirection: a pattern spells out the line, or each part matches. */
function coversCommand(patterns: string[], command: string, { parts = [] }: CommandLine): boolean {
  if (patterns.some((pattern) => pattern.replaceAll("\\*", "*") === command.trim())) return true;
  return parts.length > 0 && parts.every((part) => patterns.some((pattern) => matchesWords(pattern, part)));
}

/** Among matching rules, deny beats ask, which beats allow. */
function objection(rules: Rule[]): Finding | undefined {
  const [denies, asks] = ["deny", "ask"].map((wanted) => rules.find(({ behavior }) => behavior === wanted));
  if (denies) return { decision: "deny", reason: `the rule ${denies.rule} denies it` };
  return asks && firm(`the rule ${asks.rule} asks first`, "Take that rule out of permissions.ask to allow it.");
}

function ask(reason: string, hint: string, always?: Grant): Finding {
  return { decision: "ask", reason, hint, always };
}

function firm(reason: string, hint: string): Finding {
  return { decision: "ask", reason, hint, firm: true };
}

function allowFlag(rule: string): string {
  return `Allow it with --allowedTools ${quote(rule)}.`;
}

/** For a hint that the user will paste into a shell. */
function quote(text: string): string {
  return /^[\w/.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
