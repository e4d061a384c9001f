// Which of the extensions' tools the model is offered.
import { messageOf } from "../../base/errors.js";
import { likelyMeant } from "../../base/spelling.js";
import { oneLine } from "../../base/text.js";
import { namesTool, type Rule, ruleTool, sameTool } from "../../policy/rules.js";
import type { Agent } from "../agent.js";
import type { SubagentOptions } from "../context.js";
import type { LoadedExtension } from "../extension.js";
import type { Tool } from "../tool.js";

/** What the flags and settings say about tools. */
export interface ToolSelection {
  /** Names, "default" or "all". */
  listed: string[];
  /** The tools that allow rules name. Such a rule turns an optional tool on. */
  allowed: string[];
  /** The list restricts MCP tools too, which Claude Code's flag does not. */
  onlyListed: boolean;
}

export function isAmong(names: string[], name: string): boolean {
  return names.some((other) => sameTool(other, name));
}

/** Whether the flags, settings and rules let a tool of this name be offered. */
export function mayOffer({ settings, workspace }: Agent, name: string): boolean {
  const { listed, onlyListed } = settings.tools;
  if (workspace.policy.hides(name)) return false;
  if (["default", "all", name].some((each) => isAmong(listed, each))) return true;
  const isOfListedServer = listed.some((server) => name.startsWith(`${server}__`));
  return isOfListedServer || (name.startsWith("mcp__") && !onlyListed);
}

/** Whether the user asked for a tool that is off by default. */
export function isAskedFor({ settings }: Agent, name: string): boolean {
  const { listed, allowed } = settings.tools;
  return isAmong(listed, name) || isAmong(listed, "all") || isAmong(allowed, name);
}

export async function offeredTools(agent: Agent): Promise<Tool[]> {
  const lists = await Promise.all(agent.extensions.map((extension) => toolsOf(agent, extension)));
  // A later tool replaces an earlier one of the same name.
  const tools = [...new Map(lists.flat().map((tool) => [tool.name, tool])).values()];
  const known = ["default", "all", ...tools.map((tool) => tool.name)];
  const unknown = agent.settings.tools.listed.filter(
    (name) => !isAmong(known, name) && !name.startsWith("mcp__") && mayOffer(agent, name),
  );
  if (unknown.length > 0) agent.workspace.warn(`No tool is named ${unknown.join(" or ")}; docs/tools.md lists them.`);
  warnOfIdleRules(agent);
  return tools;
}

async function toolsOf(agent: Agent, extension: LoadedExtension): Promise<Tool[]> {
  const { policy, warn } = agent.workspace;
  let tools: Tool[] = [];
  try {
    tools = typeof extension.tools === "function" ? await extension.tools() : (extension.tools ?? []);
  } catch (error) {
    warn(`The tools of the ${extension.name} extension are left out: ${messageOf(error)}`);
  }
  extension.toolNames ??= tools.map(({ name }) => name);
  return tools.filter(({ name }) => (extension.alwaysOffered ? !policy.hides(name) : mayOffer(agent, name)));
}

export async function subagentTools(parent: Agent, { allowsTool, extraTools = [] }: SubagentOptions): Promise<Tool[]> {
  const inherited = await parent.tools();
  const missing = extraTools.filter((name) => !inherited.some((tool) => sameTool(tool.name, name)));
  const lent = await Promise.all(parent.extensions.map((extension) => extension.lendTools?.(missing) ?? []));
  const extra = lent.flat().filter(({ name }) => mayOffer(parent, name));
  return [...inherited, ...extra].filter((tool) => !tool.mainAgentOnly && (allowsTool?.(tool.name) ?? true));
}

const checkedRules = new WeakSet<Rule>();

/**
 * A deny or ask rule that names no tool holds nothing back, while its author believes that it does. The check waits
 * until every extension has named its tools, offered or not.
 */
export function warnOfIdleRules({ extensions, workspace }: Agent): void {
  if (extensions.some(({ tools, toolNames }) => typeof tools === "function" && !toolNames)) return;
  const names = extensions.flatMap(({ tools, toolNames = [] }) =>
    Array.isArray(tools) ? [...toolNames, ...tools.map(({ name }) => name)] : toolNames,
  );
  for (const rule of workspace.policy.rules.filter((each) => !checkedRules.has(each))) {
    checkedRules.add(rule);
    const advice = adviceOn(rule, [...new Set(names)]);
    const subject = `The ${rule.behavior} rule ${oneLine(rule.rule, 80)}`;
    if (advice) workspace.warn(`${subject} names no tool, so it has no effect. ${advice}`);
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
