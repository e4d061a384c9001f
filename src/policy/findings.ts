// What each part of the policy says about one thing that a call touches.
import type { OptionNames } from "../base/option-names.js";
import type { Places } from "../files/places.js";
import type { Answers } from "./answers.js";
import type { HostList } from "./hosts.js";
import type { Roots } from "./roots.js";
import { coversWholeTool, namesTool, type Rule, shellQuote } from "./rules.js";
import type { Grant, PermissionMode, Verdict } from "./types.js";

/** All that a judgement depends on. */
export interface PolicyState {
  readonly places: Places;
  readonly names: OptionNames;
  readonly mode: PermissionMode;
  readonly rules: readonly Rule[];
  readonly roots: Roots;
  /** Commands cannot change these, since undo cannot hold them. The file tools can. */
  readonly readOnlyPaths: readonly string[];
  readonly excludedCommands: readonly string[];
  /** The host allow-list, if there is one. */
  readonly hosts?: HostList;
  readonly answers: Answers;
  /** "off" is the user's choice; "none" means that no sandbox works here. */
  confinement(): Promise<"sandboxed" | "off" | "none">;
}

/** `needsUser` marks a question that neither a hook nor `bypassPermissions` answers for the user. */
export type Finding = Verdict & { needsUser?: boolean };

export const ALLOW: Finding = { decision: "allow" };

export function ask(reason: string, hint: string, always?: Grant): Finding {
  return { decision: "ask", reason, hint, always };
}

export function askUser(reason: string, hint: string, always?: Grant): Finding {
  return { ...ask(reason, hint, always), needsUser: true };
}

/** Among matching rules, deny beats ask, which beats allow. */
export function denyOrAsk(rules: Rule[]): Finding | undefined {
  const [denies, asks] = ["deny", "ask"].map((wanted) => rules.find(({ behavior }) => behavior === wanted));
  if (denies) return { decision: "deny", reason: `the rule ${denies.rule} denies it` };
  return asks && askUser(`the rule ${asks.rule} asks first`, "Take that rule out of permissions.ask to allow it.");
}

export function rulesFor({ rules }: PolicyState, tool: string): Rule[] {
  return rules.filter((rule) => namesTool(rule, tool));
}

export function allowsWholeTool(state: PolicyState, tool: string): boolean {
  return rulesFor(state, tool).some((rule) => rule.behavior === "allow" && coversWholeTool(rule));
}

export function allowHint({ names }: PolicyState, rule: string): string {
  return `Allow it with ${names.allowedTools} ${shellQuote(rule)}`;
}
