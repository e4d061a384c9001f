// The only list of built-in extensions. Nothing else knows one by name, and one that is not wanted is never loaded.
import type { Agent } from "../agent/agent.js";
import { isAmong, isAskedFor, mayOffer } from "../agent/calls/offered-tools.js";
import { adoptExtension } from "../agent/check-extension.js";
import type { Extension, LoadedExtension } from "../agent/extension.js";
import type { Tool } from "../agent/tool.js";
import type { Config } from "../config/config.js";
import { permissionCommands } from "../extensions/commands/permissions.js";
import { projectCommands } from "../extensions/commands/project.js";
import { usageCommands } from "../extensions/commands/usage.js";
import { createEnvironment } from "../extensions/environment/environment.js";
import { createInstructions } from "../extensions/instructions/instructions.js";
import { createJobs } from "../extensions/jobs/jobs.js";
import { createMemory } from "../extensions/memory/memory.js";
import { createUndo } from "../extensions/undo/extension.js";
import { createUntil } from "../extensions/until/until.js";
import { createBashTool } from "../tools/bash.js";
import { createEditTool } from "../tools/edit.js";
import { createReadTool } from "../tools/read.js";
import { createTaskStopTool } from "../tools/task-stop.js";
import { createWriteTool } from "../tools/write.js";

/** What a front end adds to the list. */
export interface Additions {
  /** Its own extensions. Their tools are always offered. */
  extensions?(agent: Agent): LoadedExtension[] | Promise<LoadedExtension[]>;
  /** It answers the model's questions through `approve`, as the Agent SDKs do. */
  answersInApproval?: boolean;
}

interface Builtin {
  /** Its tools, for rules that name one while it is off. */
  toolNames?: string[];
  toolsOff?: LoadedExtension["toolsOff"];
  /** By command, what to say when that is typed while the extension is off. */
  hintWhenUnused?: Record<string, string>;
  /** Default: always. */
  wanted?: () => boolean;
  load(): LoadedExtension | LoadedExtension[] | Promise<LoadedExtension | LoadedExtension[]>;
  lendTools?: LoadedExtension["lendTools"];
}

/** In the order in which their callbacks run. */
function builtins(agent: Agent, config: Config, additions: Additions): Builtin[] {
  const { workspace, host } = agent;
  const { sources } = config;

  /** Tools that are off by default. Each is offered only if the user, or `isImplied`, asks for it. */
  function optionalTools(toolNames: string[], load: () => Promise<Extension>, isImplied = false): Builtin {
    const isWanted = (name: string): boolean => isImplied || (isAskedFor(agent, name) && mayOffer(agent, name));
    return {
      toolNames,
      toolsOff: toolNames.filter((name) => !isWanted(name)),
      wanted: () => toolNames.some(isWanted),
      async load() {
        const extension = await load();
        return { ...extension, tools: toolsAmong(extension, toolNames.filter(isWanted)) };
      },
    };
  }

  /** The same, for tools that need no callback: an agent file or a skill gets them by naming them. */
  function lentTools(toolNames: string[], load: () => Promise<Extension>): Builtin {
    return { ...optionalTools(toolNames, load), lendTools: lender(toolNames, load) };
  }

  const loadSubagents = async (): Promise<LoadedExtension> =>
    (await import("../extensions/subagents/subagents.js")).createSubagents(sources, agent);
  const planTools = optionalTools(["EnterPlanMode", "ExitPlanMode"], async () =>
    (await import("../extensions/plan/plan.js")).createPlan(agent),
  );
  const hasSubagents = (): boolean =>
    sources.agents.length + sources.plugins.length > 0 || Boolean(sources.inlineAgents) || isAskedFor(agent, "Agent");

  return [
    {
      load: () => ({
        name: "core",
        tools: [
          createReadTool(workspace),
          createWriteTool(workspace),
          createEditTool(workspace),
          createBashTool(agent),
          createTaskStopTool(workspace),
        ],
        commands: [...usageCommands(agent), ...permissionCommands(agent), ...projectCommands(agent)],
      }),
    },
    { load: () => createJobs(agent) },
    { load: () => createEnvironment(agent) },
    { load: () => createInstructions(agent, { ...sources.scopes, memory: config.memory }) },
    { wanted: () => config.memory, load: () => createMemory(agent) },
    lentTools(["Glob", "Grep"], async () => (await import("../extensions/search/search.js")).createSearch(workspace)),
    {
      ...optionalTools(["TaskCreate", "TaskGet", "TaskList", "TaskUpdate"], async () =>
        (await import("../extensions/tasks/tasks.js")).createTasks(),
      ),
      hintWhenUnused: { tasks: "The to-do list is off. --tools default,TaskCreate,TaskUpdate turns it on." },
    },
    lentTools(["TaskOutput"], async () =>
      (await import("../extensions/jobs/task-output.js")).createTaskOutput(workspace),
    ),
    optionalTools(
      ["AskUserQuestion"],
      async () => (await import("../extensions/questions/questions.js")).createQuestions(additions),
      additions.answersInApproval,
    ),
    // A person is offered each finished plan, also where the model has no tools for that.
    { ...planTools, wanted: () => host.attended || Boolean(planTools.wanted?.()) },
    lentTools(["WebFetch", "WebSearch"], async () => (await import("../extensions/web/web.js")).createWeb(agent)),
    {
      // Plugins add to `sources`, so they come before the four extensions that read it.
      hintWhenUnused: { plugins: "No plugins are loaded. Pass --plugin-dir, or put one in ~/.minicoder/plugins." },
      wanted: () => sources.plugins.length > 0,
      load: async () => (await import("../extensions/plugins/plugins.js")).createPlugins(sources, workspace),
    },
    {
      toolNames: ["Skill"],
      hintWhenUnused: {
        skills:
          "No skills were found. One is skills/NAME/SKILL.md under .minicoder, .agents or .claude, here or in your home folder.",
      },
      wanted: () => sources.skills.length + sources.commands.length > 0,
      load: async () => (await import("../extensions/skills/skills.js")).createSkills(sources, agent),
    },
    {
      toolNames: ["Agent"],
      hintWhenUnused: {
        agents:
          "No subagents were found. One is agents/NAME.md under .minicoder, .agents or .claude; --tools default,Agent adds a general one.",
      },
      toolsOff: hasSubagents() ? [] : ["Agent"],
      wanted: hasSubagents,
      load: loadSubagents,
      lendTools: hasSubagents() ? undefined : lender(["Agent"], loadSubagents),
    },
    {
      hintWhenUnused: { hooks: 'No hooks are loaded. They go under "hooks" in settings.' },
      wanted: () => sources.hooks.length > 0,
      load: async () => (await import("../extensions/hooks/commands.js")).createCommandHooks(sources.hooks, agent),
    },
    {
      hintWhenUnused: { mcp: "No MCP servers are loaded. They go in .mcp.json, in settings or after --mcp-config." },
      wanted: () => sources.mcpServers.length > 0,
      load: async () => (await import("../extensions/mcp/mcp.js")).createMcp(sources.mcpServers, agent),
    },
    ...sources.extensionFiles.map((path) => ({
      async load(): Promise<LoadedExtension> {
        const { loadExtensionFile } = await import("../extensions/user/load-file.js");
        return adoptExtension(await loadExtensionFile(path), workspace.warn);
      },
    })),
    {
      async load() {
        const extensions = (await additions.extensions?.(agent)) ?? [];
        return extensions.map((extension) => Object.assign(extension, { alwaysOffered: true }));
      },
    },
    { load: () => createUntil(agent, config.until) },
    // Undo comes last, so that its snapshots see what the others' callbacks did to the files.
    {
      load: () =>
        createUndo(agent, { enabled: config.checkpoints, allowWrite: config.sandbox.allowWrite, warm: host.attended }),
    },
  ];
}

export async function loadExtensions(agent: Agent, config: Config, additions: Additions): Promise<void> {
  for (const { wanted, load, ...facts } of builtins(agent, config, additions)) {
    const isWanted = wanted?.() ?? true;
    if (isWanted) agent.extensions.push(...[await load()].flat());
    // What the table knows of an extension holds whether it is loaded or not.
    if (facts.toolNames || facts.hintWhenUnused) agent.extensions.push({ name: "built-in", ...facts });
  }
}

function lender(toolNames: string[], load: () => Promise<Extension>): LoadedExtension["lendTools"] {
  return async (names) => (toolNames.some((name) => isAmong(names, name)) ? toolsAmong(await load(), names) : []);
}

function toolsAmong({ tools }: Extension, names: string[]): Tool[] {
  return Array.isArray(tools) ? tools.filter(({ name }) => isAmong(names, name)) : [];
}
