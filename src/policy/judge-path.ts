import { dirname } from "node:path";
import { isFolder } from "../files/disk.js";
import { displayPath, isInside } from "../files/paths.js";
import {
  ALLOW,
  allowHint,
  allowsWholeTool,
  ask,
  askUser,
  denyOrAsk,
  type Finding,
  type PolicyState,
} from "./findings.js";
import { covers, isPathRule, isWriteRule, patternsOf } from "./path-rules.js";
import { type Rule, shellQuote } from "./rules.js";
import type { Grant } from "./types.js";

/** `path` is a real path. */
export function judgePath(state: PolicyState, tool: string, writes: boolean, path: string): Finding {
  const { places, roots, mode, names } = state;
  if (/^\/proc\/.*\/environ$/.test(path)) return { decision: "deny", reason: "a process's environment can hold keys" };
  const matches = state.rules
    .filter((rule) => governs(rule, writes))
    .flatMap((rule) =>
      patternsOf(rule, places).flatMap((each) => (covers(each, path) ? { rule, root: each.root } : [])),
    );
  const ruled = denyOrAsk(matches.map(({ rule }) => rule));
  if (ruled?.decision === "deny") return ruled;

  const named = matches.filter(({ rule }) => rule.behavior === "allow").map(({ root }) => root);
  const inScratch = roots.opens(roots.scratch, path);
  if (writes && mode === "plan" && !inScratch && roots.opens([...roots.work, ...named], path)) {
    return { decision: "deny", reason: "plan mode allows no edits. Present the plan; the user can then switch modes" };
  }
  if (ruled) return ruled;
  const readable = writes ? [] : [...roots.readable, ...state.answers.allowed("read")];
  const isOpen = roots.opens([...roots.work, ...roots.scratch, ...named, ...readable], path);
  if (isOpen && !writes) return ALLOW;

  const shown = displayPath(places.cwd, path);
  const rule = `${writes ? "Edit" : "Read"}(/${path})`;
  const protection = writes && !inScratch ? roots.protectionAround(path) : undefined;
  const isProtected = protection !== undefined && !named.some((root) => isInside(protection, root));
  // In plan mode not even a hook may allow an edit outside the work dir.
  const needsUser = writes && mode === "plan";
  const question = needsUser ? askUser : ask;
  if (!isOpen && roots.secretAround(path)) return question(`${shown} may hold secrets`, allowHint(state, rule));
  if (isProtected)
    return question(`${shown} is protected: what it holds can run outside the sandbox`, allowHint(state, rule));
  if (!isOpen) {
    const hint = `Allow it with ${names.addDirs} ${shellQuote(isFolder(path) ? path : dirname(path))}`;
    const always = needsUser ? undefined : grant(rule, writes, shown, path);
    return question(`${shown} is outside the work dir`, hint, always);
  }
  if (named.length > 0 || allowsWholeTool(state, tool) || /^(auto|acceptEdits|plan)$/.test(mode)) return ALLOW;
  const hint = `Allow it with ${names.permissionMode} acceptEdits or ${names.allowedTools} ${tool}`;
  return ask("no rule allows this edit", hint, grant(rule, writes, shown, path));
}

/** Whether the rule applies to this access. Allowing edits allows reading too, and denying reads denies edits too. */
export function governs(rule: Rule, writes: boolean): boolean {
  if (!isPathRule(rule)) return false;
  if (isWriteRule(rule) === writes) return true;
  return rule.behavior === "allow" ? !writes : writes;
}

function grant(rule: string, writes: boolean, shown: string, path: string): Grant {
  const what = writes ? `edits to ${shown}` : `reading ${isFolder(path) ? "all in " : ""}${shown}`;
  return { description: `${what}, for this run`, rules: [rule] };
}
