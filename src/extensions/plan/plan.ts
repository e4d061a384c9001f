// Entering and leaving plan mode: /plan, the offer of a finished plan to a person, and two optional tools.
import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { LoadedCommand, LoadedExtension } from "../../agent/extension.js";
import { defineTool } from "../../agent/tool.js";
import { MODE_SUMMARIES } from "../../policy/modes.js";
import { namesTool } from "../../policy/rules.js";
import type { PermissionMode } from "../../policy/types.js";

/** Plan mode runs read-only commands unasked. From any other mode that is a new right, so the user must agree. */
const ALREADY_RUN_COMMANDS: PermissionMode[] = ["auto", "bypassPermissions", "plan"];

/** An approved plan leads back to the last other mode, or to the front end's default if the run began in plan mode. */
export function createPlan(agent: Agent): LoadedExtension {
  const { host, workspace } = agent;
  const { policy } = workspace;
  let workMode: PermissionMode = host.attended && policy.allowsMode("auto") ? "auto" : "manual";
  /** The last reply of a turn in plan mode, while the user has neither approved nor refused it. */
  let unanswered: string | undefined;
  const rememberMode = (): void => {
    if (policy.mode !== "plan") workMode = policy.mode;
  };
  rememberMode();

  const mayEnter = (): boolean =>
    ALREADY_RUN_COMMANDS.includes(policy.mode) ||
    policy.rules.some((rule) => rule.behavior === "allow" && namesTool(rule, "EnterPlanMode"));

  function adopt(plan: string, context: Context): void {
    context.record("plan", plan);
    // The user may have picked a mode of their own while approving.
    if (policy.mode === "plan") policy.mode = workMode;
  }

  const command: LoadedCommand = {
    name: "plan",
    argumentHint: "[REQUEST]",
    description: "switch to plan mode, and have a plan made before anything changes",
    atOnce: "without arguments",
    needsPerson: true,
    replaceable: true,
    run(request) {
      rememberMode();
      policy.mode = "plan";
      return { text: `plan: ${MODE_SUMMARIES.plan}`, prompt: request };
    },
  };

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
      adopt(plan, context);
      return `The user approved the plan, and the mode is now ${policy.mode}. Carry it out.`;
    },
  });
  return {
    name: "plan",
    tools: [enter, exit],
    commands: [command],
    onPrompt: rememberMode,
    // A tool for this would change the list of tools with the mode, and each change costs the whole prompt cache.
    async onTurnEnd({ stop, text }, context) {
      unanswered = undefined;
      const hasPerson = host.attended && host.approve !== undefined;
      if (!hasPerson || policy.mode !== "plan" || stop !== "done" || !text.trim()) return;
      // A model that has the tool says for itself when its plan is finished.
      if ((await agent.tools()).includes(exit)) return;
      const answer = await context.ask({
        text: `carry out this plan in ${workMode} mode?`,
        confirm: true,
        skippable: true,
      });
      if (answer === undefined) unanswered = text;
      if (answer !== "y") return;
      adopt(text, context);
      context.send("Carry out the plan.");
    },
    onClose() {
      unanswered = undefined;
    },
    onCompact(_, context) {
      const plan = context.records("plan").at(-1);
      return typeof plan === "string" ? `The plan that the user last approved:\n${plan}` : undefined;
    },
    async beforeTool({ name, access }, context) {
      if (policy.mode !== "plan") {
        const reason = "Plan mode is not on, so no approval is needed. Carry on.";
        return name === exit.name ? { decision: "deny", reason } : undefined;
      }
      // After "yes, go ahead" in the user's own words the model starts to edit. Only a plain yes ends plan mode.
      const plan = unanswered;
      const edits = access.some((each) => each.kind === "write" && policy.roots.opens(policy.roots.work, each.path));
      if (plan === undefined || !edits) return undefined;
      unanswered = undefined;
      const text = `the model starts to edit; carry out its plan in ${workMode} mode?`;
      if ((await context.ask({ text, confirm: true })) === "y") adopt(plan, context);
      return undefined;
    },
  };
}
