// Every tool that minicoder knows of, whether it is on or off, and which of them the model is offered.
import { messageOf } from "../base/errors.js";
import { likelyMeant } from "../base/spelling.js";
import { oneLine } from "../base/text.js";
import { namesTool, type Rule, ruleTool, sameTool } from "../policy/rules.js";
import type { Extension, LoadedExtension } from "./extension.js";
import type { Tool } from "./tool.js";
import type { Workspace } from "./workspace.js";

/** What the flags and settings say about tools. */
export interface ToolSelection {
  /** Names, "default" or "all". */
  listed: string[];
  /** The tools that allow rules name. Such a rule turns an optional tool on. */
  allowed: string[];
  /** The list restricts MCP tools too, which Claude Code's flag does not. */
  onlyListed: boolean;
}

/** The tools of a built-in extension that may not be loaded. */
export interface OptionalTools {
  names: string[];
  /** Those that are off until the user asks for them. */
  off?: string[];
  /** Given where a skill or a subagent may have these tools although they are off. */
  load?: () => Promise<Extension>;
}

export class ToolCatalogue {
  readonly optional: OptionalTools[] = [];
  readonly #selection: ToolSelection;
  readonly #workspace: Workspace;
  readonly #extensions: LoadedExtension[];
  /** The tools that each extension gave when it was last asked. */
  readonly #latest = new Map<LoadedExtension, Tool[]>();
  readonly #checkedRules = new Set<Rule>();

  constructor(selection: ToolSelection, workspace: Workspace, extensions: LoadedExtension[]) {
    this.#selection = selection;
    this.#workspace = workspace;
    this.#extensions = extensions;
  }

  /** Whether the flags, settings and rules let a tool of this name be offered. */
  mayOffer(name: string): boolean {
    const { listed, onlyListed } = this.#selection;
    if (this.#workspace.policy.hides(name)) return false;
    if (["default", "all", name].some((each) => isAmong(listed, each))) return true;
    const isOfListedServer = listed.some((server) => name.startsWith(`${server}__`));
    return isOfListedServer || (name.startsWith("mcp__") && !onlyListed);
  }

  /** Whether the user asked for a tool that is off by default. */
  isAskedFor(name: string): boolean {
    const { listed, allowed } = this.#selection;
    return isAmong(listed, name) || isAmong(listed, "all") || isAmong(allowed, name);
  }

  isUsersTool(tool: Tool): boolean {
    return [...this.#latest].some(([{ fromUser }, tools]) => fromUser && tools.includes(tool));
  }

  /** The names of all tools so far, offered or not. It does not wait for those that a function has yet to make. */
  knownNames(): string[] {
    const loaded = this.#extensions.flatMap((each) =>
      Array.isArray(each.tools) ? each.tools : this.#latest.get(each),
    );
    const loadedNames = loaded.flatMap((tool) => tool?.name ?? []);
    const optionalNames = this.optional.flatMap(({ names }) => names);
    return [...new Set([...loadedNames, ...optionalNames])];
  }

  /** The optional tools that the user has not turned on. */
  namesOff(): string[] {
    return this.optional.flatMap(({ off = [] }) => off);
  }

  /** Loads the optional tools of these names, for a skill or a subagent that asks for them. */
  async loadOptional(wanted: string[]): Promise<Tool[]> {
    const entries = this.optional.filter(({ names }) => names.some((name) => isAmong(wanted, name)));
    const extensions = await Promise.all(entries.map(({ load }) => load?.()));
    return extensions.flatMap((extension) => (extension ? toolsAmong(extension, wanted) : []));
  }

  /** Asks every extension for its tools, and gives those that the model is offered. */
  async offered(): Promise<Tool[]> {
    const lists = await Promise.all(this.#extensions.map((extension) => this.#offeredBy(extension)));
    // A later tool replaces an earlier one of the same name.
    const tools = [...new Map(lists.flat().map((tool) => [tool.name, tool])).values()];
    const known = ["default", "all", ...tools.map((tool) => tool.name)];
    const unknown = this.#selection.listed.filter(
      (name) => !isAmong(known, name) && !name.startsWith("mcp__") && this.mayOffer(name),
    );
    if (unknown.length > 0) {
      this.#workspace.warn(`No tool is named ${unknown.join(" or ")}; docs/tools.md lists them.`);
    }
    this.warnOfIdleRules();
    return tools;
  }

  async #offeredBy(extension: LoadedExtension): Promise<Tool[]> {
    const { policy, warn } = this.#workspace;
    let tools: Tool[] = [];
    try {
      tools = typeof extension.tools === "function" ? await extension.tools() : (extension.tools ?? []);
    } catch (error) {
      warn(`The tools of the ${extension.name} extension are left out: ${messageOf(error)}`);
    }
    this.#latest.set(extension, tools);
    return tools.filter(({ name }) => (extension.alwaysOffered ? !policy.hides(name) : this.mayOffer(name)));
  }

  /**
   * A deny or ask rule that names no tool holds nothing back, while its author believes that it does. The check waits
   * until every extension of the user's has made its tools.
   */
  warnOfIdleRules(): void {
    const makers = this.#extensions.filter(({ fromUser, tools }) => fromUser && typeof tools === "function");
    if (makers.some((extension) => !this.#latest.has(extension))) return;
    const names = this.knownNames();
    for (const rule of this.#workspace.policy.rules.filter((each) => !this.#checkedRules.has(each))) {
      this.#checkedRules.add(rule);
      const advice = adviceForUnknownTool(rule, names);
      const subject = `The ${rule.behavior} rule ${oneLine(rule.rule, 80)}`;
      if (advice) {
        this.#workspace.warn(`${subject} names no tool, so it has no effect. ${advice}`);
      }
    }
  }
}

export function isAmong(names: string[], name: string): boolean {
  return names.some((other) => sameTool(other, name));
}

export function toolsAmong({ tools }: Extension, names: string[]): Tool[] {
  return Array.isArray(tools) ? tools.filter(({ name }) => isAmong(names, name)) : [];
}

function adviceForUnknownTool(rule: Rule, tools: string[]): string | undefined {
  if (rule.behavior === "allow" || /^mcp__|\*/.test(rule.tool)) return undefined;
  if (tools.some((tool) => namesTool(rule, tool))) return undefined;
  const name = ruleTool(rule.rule);
  const meant = likelyMeant(name, tools);
  if (meant) return `Did you mean ${meant}?`;
  // Settings that are shared with Claude Code name tools of its own.
  return /^[A-Z]/.test(name) ? undefined : "Write Tool(pattern), as in Bash(rm *) or Read(.env).";
}
