// Rules as people write them: `Tool` or `Tool(specifier)`.
import { UserError } from "../base/errors.js";

export type Behavior = "allow" | "ask" | "deny";

export interface RuleSource {
  rule: string;
  /** The folder that `/path` in the rule starts from. */
  base: string;
}

export interface Rule extends RuleSource {
  behavior: Behavior;
  /** In lower case, with aliases resolved. */
  tool: string;
  specifier?: string;
  /** Made by answering "always": it has no wildcards and covers only what was shown. */
  exact?: boolean;
}

const RULE = /^([\w*.:-]+)\s*(?:\((.*)\))?$/s;
const ALIASES = new Map([
  ["read_file", "read"],
  ["write_file", "write"],
  ["edit_file", "edit"],
  ["task", "agent"],
  ["bashoutput", "taskoutput"],
  ["killshell", "taskstop"],
]);

/** Splits a flag's value on commas and spaces outside parentheses. */
export function splitRules(text: string): string[] {
  const rules = [""];
  let depth = 0;
  for (const character of text.replace(/(?<=^|,)(\s*\w+) +\(/g, "$1(")) {
    if (character === "(") depth++;
    if (character === ")" && depth > 0) depth--;
    if (depth === 0 && /[\s,]/.test(character)) rules.push("");
    else rules[rules.length - 1] += character;
  }
  return rules.filter(Boolean);
}

export function isRule(text: string): boolean {
  return RULE.test(text.trim());
}

export function parseRule(source: RuleSource, behavior: Behavior): Rule {
  const [, tool, specifier] = RULE.exec(source.rule.trim()) ?? [];
  if (!tool) throw new UserError(`"${source.rule}" is not a rule. Write Tool or Tool(pattern), as in Bash(npm test).`);
  return { ...source, behavior, tool: canonical(tool), specifier: specifier?.trim() || undefined };
}

/** The rule for an answer of "always". Spaces at the ends of a path or command are part of it. */
export function exactRule(rule: string): Rule {
  return { ...parseRule({ rule, base: "/" }, "allow"), specifier: RULE.exec(rule)?.[2], exact: true };
}

export function coversWholeTool({ specifier, exact }: Rule): boolean {
  return specifier === undefined || (specifier === "*" && !exact);
}

/** The tool's name, as the rule spells it. */
export function ruleTool(rule: string): string {
  return rule.replace(/\(.*/s, "").trim();
}

export function sameTool(a: string, b: string): boolean {
  return canonical(a) === canonical(b);
}

function canonical(tool: string): string {
  const name = tool.toLowerCase();
  // An MCP tool's name has "_" wherever its server's has a character that the API refuses.
  return ALIASES.get(name) ?? name.replace(/[.:]/g, "_");
}

/** `mcp__server` names all of that server's tools. */
export function namesTool(rule: Rule, tool: string): boolean {
  const name = canonical(tool);
  const isServer = rule.tool.startsWith("mcp__") && rule.tool.split("__").length === 2;
  return matchesWildcard(rule.tool, name) || (isServer && name.startsWith(`${rule.tool}__`));
}

/** A final ` *` or `:*` makes a prefix that ends on a word boundary: `node *` covers `node` but not `nodejs`. */
export function matchesWords(pattern: string, text: string): boolean {
  if (matchesWildcard(pattern, text)) return true;
  const prefix = pattern.slice(0, -2);
  return /[ :]\*$/.test(pattern) && (matchesWildcard(prefix, text) || matchesWildcard(`${prefix} *`, text));
}

/** `*` is any text and `\*` a star. No regular expression, so that a long command cannot make it backtrack. */
export function matchesWildcard(pattern: string, text: string): boolean {
  const [first = "", ...rest] = pattern.split(/(?<!\\)\*/).map((piece) => piece.replaceAll("\\*", "*"));
  const last = rest.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let at = first.length;
  for (const piece of rest) {
    const found = text.indexOf(piece, at);
    if (found === -1) return false;
    at = found + piece.length;
  }
  return text.endsWith(last) && text.length - last.length >= at;
}

/** One word for a shell. */
export function shellQuote(text: string): string {
  return /^[\w/.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
