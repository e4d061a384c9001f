import * as z from "zod";
import type { Extension } from "../../agent/extension.js";
import { defineTool } from "../../agent/tool.js";
import type { Workspace } from "../../agent/workspace.js";
import { namesTool } from "../../policy/rules.js";
import type { PermissionMode } from "../../policy/types.js";

/** Plan mode runs read-only commands unasked. From any other mode that is a new right, so the user must agree. */
const ALREADY_RUN_COMMANDS: PermissionMode[] = ["auto", "bypassPermissions", "plan"];

/** An approved plan leads back to the last other mode, or to `fallback` if the run began in plan mode. */
export function createPlan({ policy }: Workspace, fallback: PermissionMode): Extension {
  let workMode = fallback;
  const rememberMode = (): void => {
    if (policy.mode !== "plan") workMode = policy.mode;
  };
  rememberMode();

  const mayEnter = (): boolean =>
    ALREADY_RUN_COMMANDS.includes(policy.mode) ||
    policy.rules.some((rule) => rule.behavior === "allow" && namesTool(rule, "EnterPlanMode"));

  const enter = defineTool({
    name: "EnterPlanMode",
    description: "Switch to read-only plan mode, to explore and agree on an approach before a large or unclear change.",
    input: z.object({}),
    mainAgentOnly: true,
    label: () => "",
    access: () => (mayEnter() ? [] : [{ kind: "consent" }]),
    preview: async () => ({
      text: "In plan mode nothing in the work dir can change, and sandboxed commands run unasked.",
    }),
    run() {
      rememberMode();
      policy.mode = "plan";
      return "Plan mode is on. Explore without changing anything, then present your plan with ExitPlanMode.";
    },
  });
  const exit = defineTool({
    name: "ExitPlanMode",
    description: "Show the user your finished plan. If they approve it, plan mode ends and you carry it out.",
    input: z.object({ plan: z.string().min(1).describe("The whole plan, in Markdown") }),
    mainAgentOnly: true,
    keepOutput: true,
    label: () => `carry out the plan in ${workMode} mode`,
    access: () => [{ kind: "consent" }],
    preview: async ({ plan }) => ({ text: plan }),
    run({ plan }, context) {
      context.record("plan", plan);
      // A host may have picked a mode of its own while approving.
      if (policy.mode === "plan") policy.mode = workMode;
      return `The user approved the plan, and the mode is now ${policy.mode}. Carry it out.`;
    },
  });
  return {
    name: "plan",
    tools: [enter, exit],
    onPrompt: rememberMode,
    onCompact(_, context) {
      const plan = context.records("plan").at(-1);
      return typeof plan === "string" ? `The plan that the user last approved:\n${plan}` : undefined;
    },
    beforeTool: ({ name }) =>
      name === exit.name && policy.mode !== "plan"
        ? { decision: "deny", reason: "Plan mode is not on, so no approval is needed. Carry on." }
        : undefined,
  };
}
