// The arguments of `invoke_minicoder`. They come from another model, so they can only narrow the server's options.
import { resolve } from "node:path";
import * as z from "zod";
import type { Extension } from "../agent/extension.js";
import type { Services } from "../agent/services.js";
import { isPathRule } from "../policy/path-rules.js";
import { Roots } from "../policy/roots.js";
import { type Behavior, parseRule, type RuleSource, ruleTool, sameTool, splitRules } from "../policy/rules.js";
import { findSession } from "../session/store.js";
import type { Host, RunOptions } from "../setup/options.js";
import { loadSettings } from "../setup/settings.js";
import { UserError } from "../workspace/errors.js";
import { isInside, realPath } from "../workspace/paths.js";
import { findPlaces, type Places } from "../workspace/places.js";
import { TASK_DEFAULTS } from "./task.js";

export const taskRequest = z.strictObject({
  task: z.string().describe("What to do, with all the context it needs"),
  working_directory: z.string().optional().describe("The server's folder (the default) or one inside it"),
  allowed_tools: z.string().or(z.array(z.string())).optional().describe('Fewer tools, such as "Read,Grep"'),
  max_turns: z.int().positive().optional().describe("A lower limit on the model's replies"),
  system_prompt: z.string().optional().describe("Added to the agent's system prompt"),
  resume: z.string().min(1).optional().describe("The sessionId of an earlier result, to continue it"),
});
export type TaskRequest = z.infer<typeof taskRequest>;

export async function narrow(
  server: RunOptions,
  request: TaskRequest,
): Promise<{ options: RunOptions; extensions: Host["extensions"] }> {
  const places = findPlaces(server.cwd, server.env ?? process.env);
  const session = request.resume === undefined ? undefined : findSession(places, request.resume);
  if (session && !isInside(places.cwd, session.cwd)) {
    throw new UserError(`That session belongs to a folder outside ${places.cwd}. Leave out resume to start anew.`);
  }
  const cwd = folderWithin(places, request.working_directory || session?.cwd || ".");
  // A subfolder may not see the settings of the server's folder, and would read relative rules from elsewhere.
  const untrusted = async (): Promise<boolean> => false;
  const settings = await loadSettings(server, places, untrusted, () => {});
  const flagRules = (rules: string[] = []): RuleSource[] => rules.map((rule) => ({ rule, base: places.cwd }));
  const offered = server.tools ?? [...TASK_DEFAULTS.tools, ...(server.allowedTools ?? []).map(ruleTool)];
  const wanted = request.allowed_tools === undefined ? undefined : [request.allowed_tools].flat().flatMap(splitRules);
  return {
    options: {
      ...server,
      cwd,
      resume: session?.id,
      continue: false,
      sessionId: undefined,
      tools: wanted ? toolsAmong(wanted, offered) : offered,
      allowedTools: anchored(flagRules(server.allowedTools), "allow", places),
      permissionMode: server.permissionMode ?? settings.defaultMode,
      network: settings.sandbox.network === false ? false : server.network,
      maxTurns: Math.min(request.max_turns ?? Number.POSITIVE_INFINITY, server.maxTurns ?? TASK_DEFAULTS.maxTurns),
      appendSystemPrompt: [server.appendSystemPrompt, request.system_prompt].filter(Boolean).join("\n\n") || undefined,
    },
    extensions({ policy }: Services): Extension[] {
      policy.addRules("deny", anchored([...settings.deny, ...flagRules(server.disallowedTools)], "deny", places));
      policy.addRules("ask", anchored(settings.ask, "ask", places));
      return [];
    },
  };
}

/** As a work dir, a folder such as .git or ~/.ssh would lose its protection. */
function folderWithin(places: Places, path: string): string {
  const folder = realPath(resolve(places.cwd, path));
  const roots = new Roots(places, [], []);
  if (roots.opens([places.cwd], folder) && !roots.protectionAround(folder)) return folder;
  throw new UserError(`Cannot work in ${path}. Name an ordinary folder inside ${places.cwd}.`);
}

function toolsAmong(wanted: string[], offered: string[]): string[] {
  const names = offered.flatMap((name) => (name === "default" ? ["Read", "Write", "Edit", "Bash", "TaskStop"] : name));
  const isOffered = (tool: string): boolean =>
    /^[\w-]+$/.test(tool) && names.some((name) => name === "all" || sameTool(name, tool));
  const extra = wanted.find((tool) => !isOffered(tool));
  if (extra) throw new UserError(`"${extra}" is not one of this server's tools. Choose among ${names.join(", ")}.`);
  return wanted;
}

/** The same rules with absolute paths, so that they cover the same files from any work dir. */
function anchored(rules: RuleSource[], behavior: Behavior, { cwd }: Places): string[] {
  return rules.flatMap((source) => {
    const rule = parseRule(source, behavior);
    const glob = rule.specifier ?? "";
    if (!isPathRule(rule) || /^(\/\/|~)/.test(glob)) return source.rule;
    const root = (glob.startsWith("/") ? source.base : cwd).replace(/[*?[\]{}\\]/g, "\\$&");
    const anyDepth = !/\/./.test(glob) && !/^\.\.?\/?$/.test(glob);
    const absolute = `${ruleTool(source.rule)}(/${resolve(root, anyDepth ? "**" : ".", `./${glob}`)})`;
    return behavior === "allow" ? absolute : [source.rule, absolute];
  });
}
