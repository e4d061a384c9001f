// Decides whether a command runs, and whether it runs outside the sandbox.
import { foldCase } from "../files/disk.js";
import { type Part, readCommandLine, suggestPattern } from "./commands.js";
import {
  ALLOW,
  allowHint,
  allowsWholeTool,
  ask,
  askUser,
  denyOrAsk,
  type Finding,
  type PolicyState,
  rulesFor,
} from "./findings.js";
import { coversWholeTool, matchesWords } from "./rules.js";

export async function judgeCommand(
  state: PolicyState,
  tool: string,
  command: string,
  unsandboxed: boolean,
): Promise<Finding> {
  const { names, places } = state;
  const rules = rulesFor(state, tool).filter((rule) => !coversWholeTool(rule));
  const patterns = rules.flatMap((rule) => (rule.behavior === "allow" && !rule.exact ? (rule.specifier ?? []) : []));
  const limits = rules.filter(({ behavior }) => behavior !== "allow");
  const granted = rules.some(({ exact, specifier }) => exact && specifier === command);
  const always = { description: "this exact command, for this run", rules: [`${tool}(${command})`] };

  const line = limits.length > 0 ? await readCommandLine(command, places) : undefined;
  const ruled = denyOrAsk(
    limits.filter(({ specifier = "" }) => line?.candidates.some((text) => matchesDenyPattern(specifier, text))),
  );
  if (ruled?.decision === "deny") return ruled;
  const confinement = await state.confinement();
  const excluded = await isExcluded(state, command);
  const leaves = confinement === "sandboxed" && (unsandboxed || excluded);
  // Each question must say so if a yes also lets the command leave the sandbox.
  const withSandboxNote = (reason: string): string =>
    leaves ? `${reason}, and it would run outside the sandbox` : reason;

  if (ruled?.decision === "ask") return { ...ruled, reason: withSandboxNote(ruled.reason) };
  if (line?.unknown && !granted && !patterns.includes(command.trim())) {
    const reason = "its text does not show all that it runs, so the deny and ask rules cannot be checked";
    return askUser(withSandboxNote(reason), "Write the command out plainly.", leaves ? undefined : always);
  }
  if (state.mode === "plan") {
    if (confinement === "sandboxed" && !unsandboxed) return ALLOW;
    return askUser(
      "plan mode cannot keep an unsandboxed command from writing",
      `Choose another ${names.permissionMode}.`,
    );
  }
  if (leaves && !excluded) {
    const pattern = suggestPattern(command, await readCommandLine(command, places));
    const description = `\`${pattern}\` outside the sandbox, from now on`;
    const hint =
      (await partlyExcluded(state, command)) ??
      `Allow it with sandbox.excludedCommands in settings, or ${names.sandbox}`;
    // Under the user's own allow-list even bypassPermissions asks, or the model could get around the list.
    return (state.hosts && !state.hosts.isDefault ? askUser : ask)(
      "it would run outside the sandbox",
      hint,
      pattern ? { ...always, description, excludedCommands: [pattern] } : undefined,
    );
  }

  const isAuto = state.mode === "auto";
  if (granted || allowsWholeTool(state, tool)) return ALLOW;
  if (isAuto && (confinement !== "none" || excluded)) return ALLOW;
  if (await coversCommand(state, patterns, command)) return ALLOW;
  const hint = allowHint(state, command.length > 80 || /[\n*]/.test(command) ? tool : `${tool}(${command})`);
  if (confinement === "none")
    return ask("no sandbox works here", isAuto ? `${hint} or ${names.sandbox}` : hint, always);
  return ask(withSandboxNote("no rule allows this command"), `${hint} or ${names.permissionMode} auto`, always);
}

/** On a disk that ignores case, `RM` runs `rm`. The candidates have the program's name folded, so the rule's is too. */
function matchesDenyPattern(pattern: string, candidate: string): boolean {
  return matchesWords(pattern, candidate) || matchesWords(pattern.replace(/^\S+/, foldCase), candidate);
}

/** Whether `sandbox.excludedCommands` covers every part of the command. Plan mode suspends that list. */
export async function isExcluded(state: PolicyState, command: string): Promise<boolean> {
  return state.mode !== "plan" && coversCommand(state, state.excludedCommands, command);
}

/** For a command that is not excluded as a whole: what to do instead, if a part of it is. */
export async function partlyExcluded(
  { excludedCommands, mode, places }: PolicyState,
  command: string,
): Promise<string | undefined> {
  if (excludedCommands.length === 0 || mode === "plan") return undefined;
  const { candidates } = await readCommandLine(command, places);
  const pattern = excludedCommands.find((each) => candidates.some((text) => matchesWords(each, text)));
  return (
    pattern &&
    `\`${pattern}\` runs outside the sandbox only on its own: in the work dir, with no other command, redirection to a file or $(…).`
  );
}

/** A wildcard never reaches across `&&` or into a redirection: a pattern spells out the line, or each part matches. */
export async function coversCommand(
  { places }: PolicyState,
  patterns: readonly string[],
  command: string,
): Promise<boolean> {
  if (patterns.length === 0) return false;
  if (patterns.some((pattern) => pattern.replaceAll("\\*", "*") === command.trim())) return true;
  const { parts = [] } = await readCommandLine(command, places);
  const matches = ({ spellings }: Part): boolean =>
    spellings.some((text) => patterns.some((pattern) => matchesWords(pattern, text)));
  return parts.some(matches) && parts.every((part) => part.isHarmless || matches(part));
}
