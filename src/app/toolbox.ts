// Which extensions are loaded, and which of their tools are offered.
import type { Extension } from "../agent/extension.js";
import type { Services } from "../agent/services.js";
import type { Tool } from "../agent/tool.js";
import { messageOf } from "../base/errors.js";
import { type Host, type RunOptions, reads } from "../config/options.js";
import type { Settings } from "../config/settings.js";
import { createCheckpoints } from "../extensions/checkpoints/checkpoints.js";
import { jobsCommand, runningJobs } from "../extensions/commands/jobs.js";
import { permissionCommands } from "../extensions/commands/permissions.js";
import { createEnvironment } from "../extensions/environment.js";
import { createInstructions } from "../extensions/instructions/instructions.js";
import { createMemory } from "../extensions/memory/memory.js";
import { ruleTool, sameTool } from "../policy/rules.js";
import { createBashTool } from "../tools/bash.js";
import { createEditTool } from "../tools/edit.js";
import { createReadTool } from "../tools/read.js";
import { createTaskStopTool } from "../tools/task-stop.js";
import { createWriteTool } from "../tools/write.js";
import { loadCustomisations } from "./customisations.js";
import { loadOptionalTools } from "./optional-tools.js";
import { RuleCheck } from "./rule-check.js";

const SEARCH_TOOLS = ["Glob", "Grep"];

export interface Toolbox {
  extensions: Extension[];
  /** Whether the flags, settings and rules let a tool of this name be offered. */
  offers(name: string): boolean;
  tools(): Promise<Tool[]>;
  /** Those of the search tools among `names` that the user has not ruled out, for a subagent. */
  searchTools(names: string[]): Promise<Tool[]>;
}

export async function loadToolbox(
  options: RunOptions,
  settings: Settings,
  services: Services,
  host: Host,
): Promise<Toolbox> {
  const list = options.tools ?? settings.tools ?? ["default"];
  const among = (names: string[], name: string): boolean => names.some((other) => sameTool(other, name));
  const hasDefault = among(list, "default") || among(list, "all");
  const allowed = [...(options.allowedTools ?? []), ...settings.allow.map(({ rule }) => rule)].map(ruleTool);
  const isWanted = (name: string): boolean => among(list, name) || among(list, "all") || among(allowed, name);
  const isListed = (name: string): boolean =>
    among(list, name) || list.some((server) => name.startsWith(`${server}__`));
  const offers = (name: string): boolean =>
    !services.policy.hides(name) &&
    (hasDefault || isListed(name) || (name.startsWith("mcp__") && !options.onlyNamedTools));

  const ruleCheck = new RuleCheck(services);
  const hostExtensions = (await host.extensions?.(services)) ?? [];
  const extensions = [
    core(settings, services, ruleCheck),
    createEnvironment(services),
    createInstructions(services, { project: reads(options, "project"), user: reads(options, "user") }),
    ...(settings.memory ? [createMemory(services)] : []),
    ...(await loadOptionalTools((name) => isWanted(name) && offers(name), services, host)),
    ...(await loadCustomisations(options, settings, services, { isWanted, offers })),
    ...hostExtensions,
    // Last, so that it sees what the others' callbacks did to the files.
    createCheckpoints(services, { enabled: options.checkpoints ?? settings.checkpoints, warm: !host.headless }),
  ];
  ruleCheck.start(extensions);

  async function toolsOf(extension: Extension): Promise<Tool[]> {
    try {
      const tools = typeof extension.tools === "function" ? await extension.tools() : (extension.tools ?? []);
      ruleCheck.knowOf(tools);
      return tools.filter(({ name }) =>
        hostExtensions.includes(extension) ? !services.policy.hides(name) : offers(name),
      );
    } catch (error) {
      services.warn(`The tools of the ${extension.name} extension are left out: ${messageOf(error)}`);
      return [];
    }
  }
  const toolsOfAll = async (from: Extension[]): Promise<Tool[]> => (await Promise.all(from.map(toolsOf))).flat();

  return {
    extensions,
    offers,
    async tools() {
      // A later tool replaces an earlier one of the same name.
      const tools = [...new Map((await toolsOfAll(extensions)).map((tool) => [tool.name, tool])).values()];
      const known = ["default", "all", ...tools.map((tool) => tool.name)];
      const unknown = list.filter((name) => !among(known, name) && !name.startsWith("mcp__") && offers(name));
      if (unknown.length > 0) services.warn(`No tool is named ${unknown.join(" or ")}; docs/tools.md lists them.`);
      ruleCheck.finish();
      return tools;
    },
    async searchTools(names) {
      return toolsOfAll(
        await loadOptionalTools((name) => among(SEARCH_TOOLS, name) && among(names, name), services, host),
      );
    },
  };
}

function core(settings: Settings, services: Services, ruleCheck: RuleCheck): Extension {
  const timeouts = {
    timeoutSeconds: settings.commandTimeoutSeconds,
    maxTimeoutSeconds: settings.maxCommandTimeoutSeconds,
  };
  return {
    name: "core",
    tools: [
      createReadTool(services),
      createWriteTool(services),
      createEditTool(services),
      createBashTool(services, timeouts),
      createTaskStopTool(services),
    ],
    commands: [...permissionCommands(services, ruleCheck), jobsCommand(services)],
    onCompact: () => runningJobs(services),
  };
}
