// The launcher calls this before it loads the bundle, which takes about half as long as starting Node.

/** No flag but -c, no subcommand and no sentence, so nothing can be printed before the REPL starts. */
const OPENS_THE_REPL = /^(-c|(?!-|inspect$|doctor$|mcp$)\S+( -c)?)?$/;

/** Until the REPL draws over this prompt, the terminal itself echoes, edits and keeps what is typed. */
export function showEarlyPrompt(): void {
  const { argv, env, platform } = process;
  if (!OPENS_THE_REPL.test(argv.slice(2).join(" ")) || env.TERM === "dumb" || platform === "win32") return;
  if (process.stdin.isTTY && process.stdout.isTTY)
    process.stdout.write(env.NO_COLOR ? "you> " : "\x1b[1;36myou> \x1b[0m");
}
