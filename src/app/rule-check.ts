// A deny or ask rule that names no tool holds nothing back, while its author believes that it does.
import type { Extension } from "../agent/extension.js";
import type { Services } from "../agent/services.js";
import { likelyMeant } from "../base/spelling.js";
import { oneLine } from "../base/text.js";
import { namesTool, type Rule, ruleTool } from "../policy/rules.js";
import { OPTIONAL_TOOLS } from "./optional-tools.js";

export class RuleCheck {
  /** Offered or not: a rule may name a tool that is off. */
  readonly #tools = new Set([...OPTIONAL_TOOLS, "Skill", "Agent"]);
  readonly #checked = new WeakSet<Rule>();
  #knowsAllTools = false;

  constructor(private readonly services: Services) {}

  /** Checks at once, unless an extension names its tools only later. Rules for MCP tools are never checked. */
  start(extensions: readonly Extension[]): void {
    for (const { tools } of extensions) if (Array.isArray(tools)) this.knowOf(tools);
    if (extensions.every(({ name, tools }) => typeof tools !== "function" || name === "mcp")) this.finish();
  }

  knowOf(tools: readonly { name: string }[]): void {
    for (const { name } of tools) this.#tools.add(name);
  }

  /** Every tool is known by now. */
  finish(): void {
    this.#knowsAllTools = true;
    this.warnOfNewRules();
  }

  warnOfNewRules(): void {
    if (!this.#knowsAllTools) return;
    for (const rule of this.services.policy.rules) {
      const advice = this.#checked.has(rule) ? undefined : adviceOn(rule, [...this.#tools]);
      this.#checked.add(rule);
      if (!advice) continue;
      this.services.warn(
        `The ${rule.behavior} rule ${oneLine(rule.rule, 80)} names no tool, so it has no effect. ${advice}`,
      );
    }
  }
}

function adviceOn(rule: Rule, tools: string[]): string | undefined {
  if (rule.behavior === "allow" || /^mcp__|\*/.test(rule.tool)) return undefined;
  if (tools.some((tool) => namesTool(rule, tool))) return undefined;
  const name = ruleTool(rule.rule);
  const meant = likelyMeant(name, tools);
  if (meant) return `Did you mean ${meant}?`;
  // Settings that are shared with Claude Code name tools of its own.
  return /^[A-Z]/.test(name) ? undefined : "Write Tool(pattern), as in Bash(rm *) or Read(.env).";
}
