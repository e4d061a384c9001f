// The shell parser is loaded only when a rule needs it.
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import type { CommandLine } from "./commands.js";
import {
  ALLOW,
  allowHint,
  allowsWholeTool,
  ask,
  type Finding,
  firm,
  objection,
  rulesFor,
  type Standing,
} from "./findings.js";
import { coversWholeTool, matchesWords } from "./rules.js";

type Reader = () => Promise<CommandLine>;

export async function judgeCommand(
  standing: Standing,
  tool: string,
  command: string,
  unsandboxed: boolean,
): Promise<Finding> {
  const { names } = standing;
  const rules = rulesFor(standing, tool).filter((rule) => !coversWholeTool(rule));
  const patterns = rules.flatMap((rule) => (rule.behavior === "allow" && !rule.exact ? (rule.specifier ?? []) : []));
  const limits = rules.filter(({ behavior }) => behavior !== "allow");
  const granted = rules.some(({ exact, specifier }) => exact && specifier === command);
  const always = { description: "this exact command, for this run", rules: [`${tool}(${command})`] };

  const read = reader(command);
  const line = limits.length > 0 ? await read() : undefined;
  const objected = objection(
    limits.filter(({ specifier = "" }) => line?.suspects.some((text) => matchesWords(specifier, text))),
  );
  if (objected?.decision === "deny") return objected;
  const confinement = await standing.confinement();
  const excluded = await isExcluded(standing, command, read);
  const leaves = confinement === "sandboxed" && (unsandboxed || excluded);
  // Whatever else is asked, the user must hear that a yes also lifts the sandbox.
  const telling = (reason: string): string => (leaves ? `${reason}, and it would run outside the sandbox` : reason);

  if (objected?.decision === "ask") return { ...objected, reason: telling(objected.reason) };
  if (line?.unknown && !granted && !patterns.includes(command.trim())) {
    const reason = "its text does not show all that it runs, so the deny and ask rules cannot be checked";
    return firm(telling(reason), "Write the command out plainly.", leaves ? undefined : always);
  }
  if (standing.mode === "plan") {
    if (confinement === "sandboxed" && !unsandboxed) return ALLOW;
    return firm("plan mode cannot keep an unsandboxed command from writing", `Choose another ${names.permissionMode}.`);
  }
  if (leaves && !excluded) {
    const pattern = (await import("./commands.js")).suggestPattern(command, await read());
    const description = `\`${pattern}\` outside the sandbox, from now on`;
    const hint =
      (await partlyExcluded(standing, command, read)) ??
      `Allow it with sandbox.excludedCommands in settings, or ${names.sandbox}`;
    return ask(
      "it would run outside the sandbox",
      hint,
      pattern ? { ...always, description, excludedCommands: [pattern] } : undefined,
    );
  }

  const isAuto = standing.mode === "auto";
  const removesGit = isAuto && confinement === "sandboxed" && (await removesRepository(standing, command, read));
  if (granted || allowsWholeTool(standing, tool)) return ALLOW;
  if (isAuto && !removesGit && (confinement !== "none" || excluded)) return ALLOW;
  if (patterns.length > 0 && coversCommand(patterns, command, await read())) return ALLOW;
  const hint = allowHint(standing, command.length > 80 || /[\n*]/.test(command) ? tool : `${tool}(${command})`);
  if (removesGit) return ask("it would delete the repository, which /undo cannot bring back", hint, always);
  if (confinement === "none")
    return ask("no sandbox works here", isAuto ? `${hint} or ${names.sandbox}` : hint, always);
  return ask(telling("no rule allows this command"), `${hint} or ${names.permissionMode} auto`, always);
}

/** Whether `sandbox.excludedCommands` covers every part of the command. Plan mode suspends that list. */
export async function isExcluded(
  { excludedCommands, mode }: Standing,
  command: string,
  read: Reader = reader(command),
): Promise<boolean> {
  return excludedCommands.length > 0 && mode !== "plan" && coversCommand(excludedCommands, command, await read());
}

/** For a command that is not excluded as a whole: what to do instead, if a part of it is. */
export async function partlyExcluded(
  { excludedCommands, mode }: Standing,
  command: string,
  read: Reader = reader(command),
): Promise<string | undefined> {
  if (excludedCommands.length === 0 || mode === "plan") return undefined;
  const { suspects } = await read();
  const pattern = excludedCommands.find((each) => suspects.some((text) => matchesWords(each, text)));
  return pattern && `\`${pattern}\` runs outside the sandbox only on its own: with no pipe, cd, redirection or $(…).`;
}

/** Commits need `.git` to be writable, so the sandbox cannot guard it. This catches only the plain mistake. */
async function removesRepository({ places }: Standing, command: string, read: Reader): Promise<boolean> {
  if (!/\brm\b.*\.git\b/s.test(command) || !existsSync(join(places.projectRoot, ".git"))) return false;
  const targets = (await read()).suspects.flatMap((text) => (text.startsWith("rm ") ? text.split(" ") : []));
  const vital = ["", "*", "objects", "refs"].map((name) => join(places.projectRoot, ".git", name));
  return targets.some((target) => vital.includes(resolve(places.cwd, target)));
}

/** Parses the command when first asked, and only then. */
function reader(command: string): Reader {
  let line: Promise<CommandLine> | undefined;
  return () => (line ??= import("./commands.js").then(({ readCommandLine }) => readCommandLine(command)));
}

/** A wildcard never reaches across `&&` or into a redirection: a pattern spells out the line, or each part matches. */
function coversCommand(patterns: readonly string[], command: string, { parts = [] }: CommandLine): boolean {
  if (patterns.some((pattern) => pattern.replaceAll("\\*", "*") === command.trim())) return true;
  return parts.length > 0 && parts.every((part) => patterns.some((pattern) => matchesWords(pattern, part)));
}
