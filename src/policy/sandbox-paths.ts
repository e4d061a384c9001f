// What the sandbox must enforce, so that commands obey the same roots and rules as the file tools.
import { dirname } from "node:path";
import { isInsideAny } from "../files/paths.js";
import type { PolicyState } from "./findings.js";
import { type Covered, isPathRule, isWriteRule, patternsOf } from "./path-rules.js";
import type { Rule } from "./rules.js";
import type { SandboxPaths } from "./types.js";

/** `denied` is what the deny rules cover on disk. */
export function sandboxPathsOf(state: PolicyState, denied: Covered[]): SandboxPaths {
  const { places, mode, roots, rules, answers, readOnlyPaths } = state;
  const unreadable = denied.filter(({ rule }) => !isWriteRule(rule)).map(({ path }) => path);
  const frozen = denied.filter(({ rule }) => isWriteRule(rule)).map(({ path }) => path);

  // An answer of "always" was about one tool's call, and a sandbox knows no globs, so neither opens anything here.
  const allowed = rules.filter((rule) => rule.behavior === "allow" && isPathRule(rule) && !rule.exact);
  const wholePaths = (some: Rule[]): string[] =>
    some.flatMap((rule) => patternsOf(rule, places)).flatMap(({ root, rest }) => (rest ? [] : root));
  const named = wholePaths(allowed.filter(isWriteRule)).filter((path) => !roots.opens(roots.work, path));
  const scratch = roots.scratch.filter((path) => !roots.secretAround(path));
  const writable = mode === "plan" ? scratch : [...roots.work, ...named, ...scratch];
  const readable = [...roots.readable, ...answers.allowed("read"), ...wholePaths(allowed)];
  const open = new Set([...roots.work, ...roots.scratch, ...readable]);
  const closed = roots.closedFolders([...open]);
  // A sandbox has a /tmp of its own.
  const isCovered = (path: string): boolean =>
    path.startsWith("/tmp/") || isInsideAny(closed, path) || roots.secretAround(dirname(path)) !== undefined;
  const guarded = [...roots.protectedPaths(), ...frozen].filter((path) => isInsideAny(writable, path));
  return {
    writable: writable.filter(
      (path) => !isInsideAny(unreadable, path) && !isInsideAny(frozen, path) && !readOnlyPaths.includes(path),
    ),
    closed,
    toolchains: roots.toolchains,
    hidden: [...new Set([...[...roots.secrets].filter((path) => !open.has(path)), ...unreadable])],
    readable: [...open].filter((path) => isCovered(path) && !isInsideAny(unreadable, path)),
    protected: [...new Set([...guarded, ...readOnlyPaths])],
  };
}
