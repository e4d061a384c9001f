// The only list of built-in extensions. Nothing else knows one by name, and one that is not wanted is never loaded.

import type { Agent } from "../agent/agent.js";
import { toolsAmong } from "../agent/catalogue.js";
import { adoptExtension } from "../agent/check-extension.js";
import type { Extension, LoadedExtension } from "../agent/extension.js";
import type { Config } from "../config/config.js";
import { permissionCommands } from "../extensions/commands/permissions.js";
import { projectCommands } from "../extensions/commands/project.js";
import { usageCommands } from "../extensions/commands/usage.js";
import { createEnvironment } from "../extensions/environment/environment.js";
import { createInstructions } from "../extensions/instructions/instructions.js";
import { createJobs } from "../extensions/jobs/jobs.js";
import { createMemory } from "../extensions/memory/memory.js";
import { createStallDetector } from "../extensions/stalls/stalls.js";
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
  /** The agent takes the place of one that is about to close. */
  replacesAgent?: boolean;
}

/** What to say when one of these commands is typed, and its extension is not loaded. */
export const HINTS_WHEN_UNUSED = new Map([
  ["tasks", "The to-do list is off. --tools default,TaskCreate,TaskUpdate turns it on."],
  ["plugins", "No plugins are loaded. Pass --plugin-dir, or put one in ~/.minicoder/plugins."],
  [
    "skills",
    "No skills were found. One is skills/NAME/SKILL.md under .minicoder, .agents or .claude, here or in your home folder.",
  ],
  [
    "agents",
    "No subagents were found. One is agents/NAME.md under .minicoder, .agents or .claude; --tools default,Agent adds a general one.",
  ],
  ["hooks", 'No hooks are loaded. They go under "hooks" in settings.'],
  ["mcp", "No MCP servers are loaded. They go in .mcp.json, in settings or after --mcp-config."],
]);

type Loader = () => Promise<Extension>;

interface Availability {
  /** The tools are on although the user has not asked for them. */
  isOn?: boolean;
  /** The extension is loaded also while its tools are off. */
  isLoaded?: boolean;
  /** The tools work without their extension's callbacks, so a skill or an agent file gets them by naming them. */
  onRequest?: boolean;
}

/** Adds the extensions in the order in which their callbacks run. */
export async function loadExtensions(agent: Agent, config: Config, additions: Additions): Promise<void> {
  const { workspace, host, extensions, catalogue } = agent;
  const { sources } = config;

  /** For tools that are off by default. */
  async function addOptional(names: string[], load: Loader, when: Availability = {}): Promise<void> {
    const on = names.filter((name) => when.isOn || (catalogue.isAskedFor(name) && catalogue.mayOffer(name)));
    if (on.length > 0 || when.isLoaded) {
      const extension = await load();
      extensions.push({ ...extension, tools: toolsAmong(extension, on) });
    }
    const off = names.filter((name) => !on.includes(name));
    catalogue.optional.push({ names, off, load: when.onRequest ? load : undefined });
  }

  extensions.push({
    name: "core",
    tools: [
      createReadTool(workspace),
      createWriteTool(workspace),
      createEditTool(workspace),
      createBashTool(agent),
      createTaskStopTool(workspace),
    ],
    commands: [...usageCommands(agent), ...permissionCommands(agent), ...projectCommands(agent)],
  });
  extensions.push(createStallDetector(), createJobs(agent), createEnvironment(agent, config.untrackedInCheckout));
  extensions.push(await createInstructions(agent, { ...sources.scopes, memory: config.memory }));
  if (config.memory) extensions.push(createMemory(agent));

  const search: Loader = async () => (await import("../extensions/search/search.js")).createSearch(workspace);
  const tasks: Loader = async () => (await import("../extensions/tasks/tasks.js")).createTasks();
  const taskOutput: Loader = async () =>
    (await import("../extensions/jobs/task-output.js")).createTaskOutput(workspace);
  const questions: Loader = async () =>
    (await import("../extensions/questions/questions.js")).createQuestions(additions);
  const plan: Loader = async () => (await import("../extensions/plan/plan.js")).createPlan(agent);
  const web: Loader = async () => (await import("../extensions/web/web.js")).createWeb(agent);
  await addOptional(["Glob", "Grep"], search, { onRequest: true });
  await addOptional(["TaskCreate", "TaskGet", "TaskList", "TaskUpdate"], tasks);
  await addOptional(["TaskOutput"], taskOutput, { onRequest: true });
  await addOptional(["AskUserQuestion"], questions, { isOn: additions.answersInApproval });
  // A person is offered each finished plan, also where the model has no tools for that.
  await addOptional(["EnterPlanMode", "ExitPlanMode"], plan, { isLoaded: host.attended });
  await addOptional(["WebFetch", "WebSearch"], web, { onRequest: true });

  // Plugins add to `sources`, so they come before the four extensions that read it.
  if (sources.plugins.length > 0) {
    extensions.push(await (await import("../extensions/plugins/plugins.js")).createPlugins(sources, workspace));
  }
  if (sources.skills.length + sources.commands.length > 0) {
    extensions.push(...(await (await import("../extensions/skills/skills.js")).createSkills(sources, agent)));
  }
  catalogue.optional.push({ names: ["Skill"] });
  const subagents: Loader = async () =>
    (await import("../extensions/subagents/subagents.js")).createSubagents(sources, agent);
  const hasAgentFiles = sources.agents.length + sources.plugins.length > 0 || Boolean(sources.inlineAgents);
  await addOptional(["Agent"], subagents, { isOn: hasAgentFiles || catalogue.isAskedFor("Agent"), onRequest: true });
  if (sources.hooks.length > 0) {
    extensions.push(await (await import("../extensions/hooks/commands.js")).createCommandHooks(sources.hooks, agent));
  }
  if (sources.mcpServers.length > 0) {
    extensions.push((await import("../extensions/mcp/mcp.js")).createMcp(sources.mcpServers, agent));
  }

  for (const path of sources.extensionFiles) {
    const { loadExtensionFile } = await import("../extensions/user/load-file.js");
    extensions.push(adoptExtension(await loadExtensionFile(path), workspace.warn));
  }
  for (const extension of (await additions.extensions?.(agent)) ?? []) {
    extensions.push(Object.assign(extension, { alwaysOffered: true }));
  }
  extensions.push(createUntil(agent, config.until));
  // Undo comes last, so that its snapshots see what the others' callbacks did to the files.
  const { allowWrite } = config.sandbox;
  const { replacesAgent } = additions;
  extensions.push(createUndo(agent, { enabled: config.checkpoints, allowWrite, warm: host.attended, replacesAgent }));
}
