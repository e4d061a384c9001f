// Decides whether a call runs, asks or is denied. Each thing that the call touches gets a finding, and the strictest wins.
import { dirname } from "node:path";
import type { OptionNames } from "../base/option-names.js";
import { foldCase, isFolder } from "../files/disk.js";
import { displayPath, isInside, isInsideAny } from "../files/paths.js";
import type { Places } from "../files/places.js";
import type { Answers } from "./answers.js";
import { coversCommand, readCommandLine, suggestPattern } from "./commands.js";
import { type HostList, HTTPS_PORT, judgeHost, matchesDomain, parseAuthority } from "./hosts.js";
import type { PolicyLimits } from "./limits.js";
import { covers, governs, patternsOf } from "./path-rules.js";
import type { Roots } from "./roots.js";
import { coversWholeTool, matchesWords, namesTool, parseRule, type Rule, shellQuote } from "./rules.js";
import type { Access, Grant, HookDecision, PermissionMode, Verdict } from "./types.js";

/** All that a judgement depends on. */
export interface PolicyState {
  readonly places: Places;
  readonly names: OptionNames;
  readonly mode: PermissionMode;
  readonly rules: readonly Rule[];
  readonly limits: PolicyLimits;
  readonly roots: Roots;
  readonly excludedCommands: readonly string[];
  /** The host allow-list, if there is one. */
  readonly hosts?: HostList;
  readonly answers: Answers;
  /** "off" is the user's choice; "none" means that no sandbox works here. */
  confinement(): Promise<"sandboxed" | "off" | "none">;
}

/** `needsUser` marks a question that neither a hook nor `bypassPermissions` answers for the user. */
type Finding = Verdict & { needsUser?: boolean };

const ALLOW: Finding = { decision: "allow" };

export async function judge(given: PolicyState, tool: string, access: Access[], hook?: HookDecision): Promise<Verdict> {
  const fromHook = hook === "confined" ? [parseRule({ rule: tool, base: given.places.cwd }, "allow")] : [];
  const state = { ...given, rules: [...given.rules, ...fromHook] };
  const findings = await Promise.all(access.map((each) => judgeAccess(state, tool, each)));
  findings.push(denyOrAsk(rulesFor(state, tool).filter(coversWholeTool)) ?? ALLOW);
  if (hook === "ask") findings.push(askUser("a hook asks for approval", "Change the hook to allow it."));

  const denial = findings.find(({ decision }) => decision === "deny");
  if (denial) return denial;
  const approved = hook === "allow" || state.mode === "bypassPermissions";
  const asks = findings.filter((each) => each.decision === "ask");
  const questions = asks.filter(({ needsUser }) => needsUser || !approved);
  const first = questions.find((each) => each.needsUser) ?? questions[0];
  if (!first) return ALLOW;

  const reason = [...new Set(questions.map((each) => each.reason))].join("; ");
  const { noQuestions } = state.limits;
  if (state.mode === "dontAsk") return deny(`${reason}, and dontAsk mode never asks. ${first.hint}`);
  if (noQuestions) return deny(`${reason}, and ${noQuestions} denies what would ask`);
  return ask(reason, first.hint, questions.length === 1 ? first.always : undefined);
}

async function judgeAccess(state: PolicyState, tool: string, access: Access): Promise<Finding> {
  const rules = rulesFor(state, tool);
  switch (access.kind) {
    case "read":
    case "write":
      return judgePath(state, tool, access.kind === "write", access.path);
    case "command":
      return judgeCommand(state, tool, access.command, access.unsandboxed ?? false);
    case "host":
      return judgeRequest(state, tool, access.host.toLowerCase().replace(/\.(?=$|:)/, ""), access.port);
    case "named":
      return denyOrAsk(rules.filter(({ specifier = "*" }) => matchesWords(specifier, access.name))) ?? ALLOW;
    case "external": {
      // A specifier cannot be checked against an MCP call. So with one, an allow rule never matches and any other always.
      const matching = rules.filter((rule) => rule.behavior !== "allow" || coversWholeTool(rule));
      if (matching.length > 0) return denyOrAsk(matching) ?? ALLOW;
      const always = forThisRun(`every call of ${tool}`, tool);
      return ask(`${tool} acts outside the sandbox`, allowHint(state, tool), always);
    }
    case "consent":
      return askUser("it is a question for the user", "It needs a person or a host to answer.");
  }
}

/** `path` is a real path. */
export function judgePath(state: PolicyState, tool: string, writes: boolean, path: string): Finding {
  const { places, roots, mode, names, limits } = state;
  if (/^\/proc\/.*\/environ$/.test(path)) return deny("a process's environment can hold keys");
  const usual = [...roots.work, ...roots.scratch, ...(writes ? [] : roots.readable)];
  const limit = writes ? limits.noWritesOutside : limits.noReadsOutside;
  if (limit && !isInsideAny(usual, path)) return deny(`${limit} keeps it to the work dir`);

  const matches = state.rules
    .filter((rule) => governs(rule, writes))
    .flatMap((rule) => patternsOf(rule, places))
    .filter((pattern) => covers(pattern, path));
  const ruled = denyOrAsk(matches.map(({ rule }) => rule));
  if (ruled?.decision === "deny") return ruled;

  const named = matches.filter(({ rule }) => rule.behavior === "allow").map(({ root }) => root);
  const inScratch = roots.opens(roots.scratch, path);
  const editsInPlanMode = writes && mode === "plan";
  if (editsInPlanMode && !inScratch && roots.opens([...roots.work, ...named], path)) {
    return deny("plan mode allows no edits. Present the plan; the user can then switch modes");
  }
  if (ruled) return ruled;
  const isOpen = roots.opens([...usual, ...named, ...(writes ? [] : state.answers.allowed("read"))], path);
  if (isOpen && !writes) return ALLOW;

  const shown = displayPath(places.cwd, path);
  const rule = `${writes ? "Edit" : "Read"}(/${path})`;
  const reading = isFolder(path) ? "reading all in" : "reading";
  const always = forThisRun(`${writes ? "edits to" : reading} ${shown}`, rule);

  // In plan mode not even a hook may allow an edit outside the work dir.
  const question = editsInPlanMode ? askUser : ask;
  if (!isOpen && roots.secretAround(path)) return question(`${shown} may hold secrets`, allowHint(state, rule));
  const protection = writes && !inScratch && roots.protectionAround(path);
  if (protection && !named.some((root) => isInside(protection, root))) {
    return question(`${shown} is protected: what it holds can run outside the sandbox`, allowHint(state, rule));
  }
  if (!isOpen) {
    const hint = `Allow it with ${names.addDirs} ${shellQuote(isFolder(path) ? path : dirname(path))}`;
    return question(`${shown} is outside the work dir`, hint, editsInPlanMode ? undefined : always);
  }
  if (named.length > 0 || allowsWholeTool(state, tool)) return ALLOW;
  if (["auto", "acceptEdits", "plan"].includes(mode)) return ALLOW;
  const hint = `Allow it with ${names.permissionMode} acceptEdits or ${names.allowedTools} ${tool}`;
  return ask("no rule allows this edit", hint, always);
}

async function judgeCommand(state: PolicyState, tool: string, command: string, unsandboxed: boolean): Promise<Finding> {
  const { names, places, mode } = state;
  const rules = rulesFor(state, tool).filter((rule) => !coversWholeTool(rule));
  const allowing = rules.filter(({ behavior, exact }) => behavior === "allow" && !exact);
  const patterns = allowing.flatMap(({ specifier }) => specifier ?? []);
  const guards = rules.filter(({ behavior }) => behavior !== "allow");
  const isGranted = rules.some(({ exact, specifier }) => exact && specifier === command);
  const always = forThisRun("this exact command", `${tool}(${command})`);

  const line = guards.length > 0 ? await readCommandLine(command, places) : undefined;
  const ruled = denyOrAsk(guards.filter((rule) => line?.candidates.some((text) => matchesGuard(rule, text))));
  if (ruled?.decision === "deny") return ruled;

  const confinement = await state.confinement();
  const isSandboxed = confinement === "sandboxed";
  const { requiresSandbox, noUnsandboxedCommands } = state.limits;
  if (requiresSandbox && confinement === "none") {
    return deny(`no sandbox works here, and ${requiresSandbox} requires one`);
  }
  if (noUnsandboxedCommands && unsandboxed && isSandboxed) {
    return deny(`${noUnsandboxedCommands} lets no command leave the sandbox`);
  }

  const excluded = await isExcluded(state, command);
  const leaves = isSandboxed && (unsandboxed || excluded);
  // Each question must say so if a yes also lets the command leave the sandbox.
  const sandboxNote = leaves ? ", and it would run outside the sandbox" : "";
  if (ruled?.decision === "ask") return { ...ruled, reason: ruled.reason + sandboxNote };
  if (line?.unknown && !isGranted && !patterns.includes(command.trim())) {
    const reason = "its text does not show all that it runs, so the deny and ask rules cannot be checked";
    return askUser(reason + sandboxNote, "Write the command out plainly.", leaves ? undefined : always);
  }
  if (mode === "plan") {
    if (isSandboxed && !unsandboxed) return ALLOW;
    const hint = `Choose another ${names.permissionMode}.`;
    return askUser("plan mode cannot keep an unsandboxed command from writing", hint);
  }
  if (leaves && !excluded) return askToLeaveSandbox(state, command, always);

  if (isGranted || allowsWholeTool(state, tool)) return ALLOW;
  if (mode === "auto" && (confinement !== "none" || excluded)) return ALLOW;
  if (await coversCommand(patterns, command, places)) return ALLOW;

  const fitsNoRule = command.length > 80 || /[\n*]/.test(command);
  const hint = allowHint(state, fitsNoRule ? tool : `${tool}(${command})`);
  if (confinement === "none") {
    return ask("no sandbox works here", mode === "auto" ? `${hint} or ${names.sandbox}` : hint, always);
  }
  return ask(`no rule allows this command${sandboxNote}`, `${hint} or ${names.permissionMode} auto`, always);
}

/** On a disk that ignores case, `RM` runs `rm`. The candidates have the program's name folded, so the rule's is too. */
function matchesGuard({ specifier = "" }: Rule, candidate: string): boolean {
  return matchesWords(specifier, candidate) || matchesWords(specifier.replace(/^\S+/, foldCase), candidate);
}

async function askToLeaveSandbox(state: PolicyState, command: string, exactCommand: Grant): Promise<Finding> {
  const pattern = await suggestPattern(command, state.places);
  const description = `\`${pattern}\` outside the sandbox, from now on`;
  const always = pattern ? { ...exactCommand, description, excludedCommands: [pattern] } : undefined;
  const usualHint = `Allow it with sandbox.excludedCommands in settings, or ${state.names.sandbox}`;
  const hint = (await partlyExcluded(state, command)) ?? usualHint;
  // Under the user's own allow-list even bypassPermissions asks, or the model could get around the list.
  const question = state.hosts && !state.hosts.isDefault ? askUser : ask;
  return question("it would run outside the sandbox", hint, always);
}

/** Whether `sandbox.excludedCommands` covers every part of the command. Plan mode suspends that list. */
export async function isExcluded({ excludedCommands, mode, places }: PolicyState, command: string): Promise<boolean> {
  return mode !== "plan" && coversCommand(excludedCommands, command, places);
}

/** For a command that is not excluded as a whole: what to do instead, if a part of it is. */
export async function partlyExcluded(state: PolicyState, command: string): Promise<string | undefined> {
  if (state.excludedCommands.length === 0 || state.mode === "plan") return undefined;
  const { candidates } = await readCommandLine(command, state.places);
  const pattern = state.excludedCommands.find((each) => candidates.some((text) => matchesWords(each, text)));
  const alone = "in the work dir, with no other command, redirection to a file or $(…)";
  return pattern && `\`${pattern}\` runs outside the sandbox only on its own: ${alone}.`;
}

/** A web tool's request. Under a written list, neither a mode nor a rule for the whole tool opens an unnamed host. */
function judgeRequest(state: PolicyState, tool: string, host: string, port?: number): Finding {
  const { hosts, rules, answers } = state;
  const matching = rulesFor(state, tool).filter(
    ({ specifier, exact }) => specifier === undefined || matchesDomain(specifier, host, exact),
  );
  const ruled = denyOrAsk(matching);
  if (ruled) return ruled;

  const named = parseAuthority(host);
  const target = named && { host: named.host, port: port ?? named.port ?? HTTPS_PORT };
  const verdict = hosts && target && judgeHost(hosts, rules, target, answers);
  if (verdict === "declined") return deny(`the user said no to ${host}`);
  if (verdict === "denied") return deny(`sandbox.network.deniedDomains or a rule denies ${host}`);
  if (verdict === "allowed" || !matching.every(coversWholeTool)) return ALLOW;

  const rule = `${tool}(domain:${host})`;
  const always = forThisRun(host, rule);
  if (hosts && !hosts.isDefault) {
    const hint = "Add it to sandbox.network.allowedDomains.";
    return askUser(`it contacts ${host}, which is not on the allow-list`, hint, always);
  }
  return matching.length > 0 ? ALLOW : ask(`it contacts ${host}`, allowHint(state, rule), always);
}

/** Among matching rules, deny beats ask, which beats allow. */
export function denyOrAsk(rules: Rule[]): Finding | undefined {
  const [denies, asks] = ["deny", "ask"].map((wanted) => rules.find(({ behavior }) => behavior === wanted));
  if (denies) return deny(`the rule ${denies.rule} denies it`);
  return asks && askUser(`the rule ${asks.rule} asks first`, "Take that rule out of permissions.ask to allow it.");
}

export function rulesFor({ rules }: PolicyState, tool: string): Rule[] {
  return rules.filter((rule) => namesTool(rule, tool));
}

function allowsWholeTool(state: PolicyState, tool: string): boolean {
  return rulesFor(state, tool).some((rule) => rule.behavior === "allow" && coversWholeTool(rule));
}

function deny(reason: string): Finding {
  return { decision: "deny", reason };
}

function ask(reason: string, hint: string, always?: Grant): Finding {
  return { decision: "ask", reason, hint, always };
}

function askUser(reason: string, hint: string, always?: Grant): Finding {
  return { ...ask(reason, hint, always), needsUser: true };
}

function allowHint({ names }: PolicyState, rule: string): string {
  return `Allow it with ${names.allowedTools} ${shellQuote(rule)}`;
}

function forThisRun(what: string, rule: string): Grant {
  return { description: `${what}, for this run`, rules: [rule] };
}
