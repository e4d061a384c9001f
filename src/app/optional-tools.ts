import type { Extension } from "../agent/extension.js";
import type { Services } from "../agent/services.js";
import type { Host } from "../config/options.js";
import type { ToolSet } from "../extensions/tool-set.js";

/** Each folder loads only when one of its tools is wanted. */
const TOOL_SETS: { names: string[]; load(services: Services, host: Host): Promise<ToolSet> }[] = [
  {
    names: ["Glob", "Grep"],
    load: async (services) => (await import("../extensions/search/search.js")).createSearch(services),
  },
  {
    names: ["TaskCreate", "TaskGet", "TaskList", "TaskUpdate"],
    load: async () => (await import("../extensions/tasks/tasks.js")).createTasks(),
  },
  {
    names: ["TaskOutput"],
    load: async (services) => (await import("../extensions/task-output/task-output.js")).createTaskOutput(services),
  },
  {
    names: ["AskUserQuestion"],
    load: async (_, host) => (await import("../extensions/questions/questions.js")).createQuestions(host),
  },
  {
    names: ["EnterPlanMode", "ExitPlanMode"],
    load: async (services, host) =>
      (await import("../extensions/plan/plan.js")).createPlan(services, host.headless ? "manual" : "auto"),
  },
  {
    names: ["WebFetch", "WebSearch"],
    load: async (services) => (await import("../extensions/web/web.js")).createWeb(services),
  },
];

export const OPTIONAL_TOOLS = TOOL_SETS.flatMap(({ names }) => names);

export function loadOptionalTools(
  named: (name: string) => boolean,
  services: Services,
  host: Host,
): Promise<Extension[]> {
  const wanted = (name: string): boolean =>
    named(name) || (name === "AskUserQuestion" && host.answersInApproval === true);
  return Promise.all(
    TOOL_SETS.filter(({ names }) => names.some((name) => wanted(name))).map(async ({ load }) => {
      const extension = await load(services, host);
      return { ...extension, tools: extension.tools.filter(({ name }) => wanted(name)) };
    }),
  );
}
