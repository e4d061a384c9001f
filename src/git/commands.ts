// What minicoder knows of git's command line.
import type { Env } from "../files/places.js";

/**
 * Editors that return at once. As settings, they outrank the user's config files and yield to a command's own `git -c`,
 * which GIT_EDITOR would not. Each hands over to $EDITOR, so a command's own choice counts too.
 */
const GIT_EDITORS = {
  "core.editor": `edit() { eval "\${VISUAL:-$EDITOR}" '"$@"'; }; edit`,
  "sequence.editor": `edit() { eval "$(git var GIT_EDITOR)" '"$@"'; }; edit`,
};

/** The variables that add `GIT_EDITORS` to the settings that `env` already gives git. */
export function gitEditorVariables(env: Env): Env {
  let count = Number(env.GIT_CONFIG_COUNT) || 0;
  const settings = Object.entries(GIT_EDITORS).flatMap(([key, value]) => [
    [`GIT_CONFIG_KEY_${count}`, key],
    [`GIT_CONFIG_VALUE_${count++}`, value],
  ]);
  return { ...Object.fromEntries(settings), GIT_CONFIG_COUNT: String(count) };
}

/** Git's arguments from the subcommand on, since `git -C app push` is still `git push`. */
export function withoutGlobalOptions(args: string[]): string[] {
  const takesValue = (arg = ""): boolean => /^(-[Cc]|--(git-dir|work-tree|namespace))$/.test(arg);
  const start = args.findIndex((arg, at) => !arg.startsWith("-") && !takesValue(args[at - 1]));
  return args.slice(Math.max(start, 0));
}

/** Whether a command line may run this subcommand. */
export function mentionsGit(command: string, subcommand: "push" | "branch" | "mv"): boolean {
  return new RegExp(`\\bgit\\b.* ${subcommand}\\b`).test(command);
}
