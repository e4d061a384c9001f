// Hooks as settings files and plugins declare them, in Claude Code's shape.
import * as z from "zod";

const EVENTS = [
  "SessionStart",
  "UserPromptSubmit",
  "PreToolUse",
  "PermissionRequest",
  "Notification",
  "PostToolUse",
  "PostToolUseFailure",
  "Stop",
  "SubagentStart",
  "SubagentStop",
  "PreCompact",
  "SessionEnd",
] as const;
export type HookEvent = (typeof EVENTS)[number];

const handler = z
  .looseObject({
    type: z.string().default("command").describe("Only `command` hooks are run"),
    command: z.string().optional().describe("Run by bash, with the event as JSON on stdin"),
    args: z.array(z.string()).optional().describe("With these, `command` is a program and no shell is used"),
    timeout: z.coerce.number().positive().optional().describe("In seconds"),
    if: z.string().optional().describe("A permission rule that the call must match"),
    async: z.boolean().optional().describe("Nothing waits for it, and its output is ignored"),
    asyncRewake: z.boolean().optional().describe("As `async`, but exit code 2 starts a turn with its output"),
    once: z.boolean().optional().describe("Runs only the first time"),
    onFailure: z.string().optional().describe("`block` makes a failure or a timeout count as exit code 2"),
  })
  .refine(({ type, command }) => type !== "command" || command?.trim(), "expected a command");

const group = z.object({
  matcher: z.string().nullish().describe("Which tools or sources"),
  hooks: z.array(handler),
});

export const hooksSchema = z.record(z.string(), z.array(group));

export type HookConfig = z.infer<typeof hooksSchema>;
export type Handler = z.infer<typeof handler> & { event: string; matcher?: string };

export interface HookSource {
  file: string;
  hooks: HookConfig;
  /** True for a project's own hooks. */
  sandboxed: boolean;
  /** True for an administrator's, which nobody else turns off. */
  isManaged?: boolean;
  pluginRoot?: string;
  /** The name of that plugin. */
  namespace?: string;
}

/** Undefined for the events that minicoder does not have. Letter case is free, so that a typo does not disable a guard hook. */
export function findEvent(name: string): HookEvent | undefined {
  return EVENTS.find((event) => event.toLowerCase() === name.toLowerCase().replace(/[_-]/g, ""));
}

export function handlersOf(config: HookConfig): Handler[] {
  return Object.entries(config).flatMap(([event, groups]) =>
    groups.flatMap(({ matcher, hooks }) => hooks.map((each) => ({ ...each, event, matcher: matcher || undefined }))),
  );
}

/** The keys of a hook that have no effect. */
export function idleKeys({ event, matcher, ...given }: Handler): string[] {
  // Every hook is run by bash, so asking for it is honoured.
  if (given.shell === "bash") delete given.shell;
  return Object.keys(given).filter((key) => !(key in handler.shape));
}

export function commandOf({ command = "", args = [] }: Handler): string {
  return [command, ...args].join(" ");
}

/** What would run, for the question whether to trust it. */
export function describeHooks(config: HookConfig): string[] {
  return handlersOf(config)
    .filter(({ type, event }) => type === "command" && findEvent(event))
    .map((each) => {
      const matcher = each.matcher ? ` (${each.matcher})` : "";
      return `run on ${each.event}${matcher}: ${commandOf(each)}`;
    });
}
