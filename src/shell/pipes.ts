// Finds the failure that a pipe hides, as in `npm test | tail`, without changing what the command does or returns.
import { rmSync } from "node:fs";
import { basename, join } from "node:path";
import type { Pipeline, SyntaxNode } from "unbash";
import { attempt } from "../base/errors.js";
import { smallText } from "../files/disk.js";
import { withoutGlobalOptions } from "../git/commands.js";
import type { Folders } from "../sandbox/confinement/folders.js";
import type { FailedStage } from "./results.js";

/** The traps would slow a long loop many times over, so after this many commands a shell is checked only at its end. */
const MAX_LOOKS = 2000;

/**
 * Bash keeps a pipe's exit codes only until its next command, so traps look before each command and at the end of each
 * subshell and function. The last argument restores `$_`, and the redirection keeps `set -x` quiet. A pipe whose last
 * stage failed hides nothing, and 141 is SIGPIPE: the reader had seen enough.
 *
 * Files that the command sources are not watched; its own functions have "main" or "environment" as their source.
 * In bash 3, which macOS has, these traps reset PIPESTATUS and BASH_SOURCE, so they keep out of code that may read one.
 */
const TRAPS = `
_pipe_note=$_PIPE_NOTE _pipe_level= _pipe_looks=0
unset _PIPE_TRAPS _PIPE_NOTE
_pipe_look='{ _pipe_check "\${PIPESTATUS[@]-}" "$_"; } 2>/dev/null'
_pipe_check() {
  if [ "$_pipe_level" != "$BASH_SUBSHELL" ]; then _pipe_level=$BASH_SUBSHELL; trap "$_pipe_look" EXIT; fi
  if [ $((++_pipe_looks)) = ${MAX_LOOKS} ]; then trap - DEBUG RETURN; fi
  case \${BASH_SOURCE[1]-} in "" | "$0" | main | environment) ;; *) return 0 ;; esac
  local codes= found=
  while [ $# -gt 2 ]; do
    case $1 in 0 | 141) codes="\${codes}0 " ;; *) codes="$codes$1 " found=1 ;; esac
    shift
  done
  [ -n "$found" ] && [ "$1" = 0 ] && echo "\${codes}0" >>"$_pipe_note" || return 0
}
case $BASH_VERSINFO:\${BASH_EXECUTION_STRING-} in
  3:*PIPESTATUS*) trap "$_pipe_look" EXIT ;;
  3:*"source "* | 3:*". "*) trap "$_pipe_look" DEBUG ;;
  *) set -T; trap '{ : "$_"; } 2>/dev/null' RETURN; trap "$_pipe_look" DEBUG ;;
esac`;

const PREFIX = 'eval "$_PIPE_TRAPS"; ';
const HAS_PIPE = /(?<!\|)\|(?!\|)/;
/** Python, Node and xargs turn SIGPIPE into a message and an ordinary exit code. */
const READER_LEFT = /Broken ?pipe|EPIPE|signal 13/i;
/** Searches and comparisons exit with 1 to answer "no match" or "they differ". On an error they exit with 2 or more. */
const QUERY = /^([efz]?grep|rg|pgrep|pidof|which|[sz]?diff|cmp|git (grep|diff))( |$)/;

export interface WatchedCommand {
  script: string;
  env: Record<string, string>;
  /** Call it once, when the command has ended. */
  failedStage(output: string): Promise<FailedStage | undefined>;
}

export function watchPipes(command: string, folders: Folders): WatchedCommand {
  if (!HAS_PIPE.test(command)) return { script: command, env: {}, failedStage: async () => undefined };
  const note = join(folders.temp, `.pipe-${Math.random().toString(36).slice(2)}`);
  return {
    // On the command's first line, so that bash's messages keep their line numbers.
    script: PREFIX + command,
    env: { _PIPE_TRAPS: TRAPS, _PIPE_NOTE: note },
    async failedStage(output) {
      const pipes = smallText(note).match(/^[\d ]+$/gm);
      attempt(() => rmSync(note));
      if (!pipes || (/\|\s*head\b/.test(command) && READER_LEFT.test(output))) return undefined;
      return latestFailure(command, pipes);
    },
  };
}

/** `pipes` has a line of exit codes for each pipe in which a stage did not exit with 0. */
async function latestFailure(command: string, pipes: string[]): Promise<FailedStage | undefined> {
  const isQuery = await findQueries(command);
  for (const pipe of new Set(pipes.toReversed())) {
    const codes = pipe.split(" ").map(Number);
    for (const [index, exitCode] of codes.entries()) {
      const stage = index + 1;
      const answeredNo = exitCode === 1 && isQuery(stage, codes.length);
      if (exitCode !== 0 && !answeredNo) return { stage, exitCode };
    }
  }
  return undefined;
}

/**
 * Bash gives a pipe's exit codes, but not which pipe they are of. So the result says yes only if every pipe of that
 * length in the command has a query at that stage, and a real failure is never taken for one.
 */
async function findQueries(command: string): Promise<(stage: number, stages: number) => boolean> {
  const { forEachChild, parse } = await import("unbash");
  const pipes: Pipeline[] = [];
  function collect(node: SyntaxNode): void {
    if (node.type === "Pipeline") pipes.push(node);
    forEachChild(node, collect);
  }
  try {
    // The pipes in text that is evaluated cannot be seen, so then no stage counts as a query.
    if (!/\beval\b/.test(command)) collect(parse(command));
  } catch {
    // The command is nested too deeply for the parser.
    return () => false;
  }
  return (stage, stages) => {
    const alike = pipes.filter(({ commands }) => commands.length === stages);
    return alike.length > 0 && alike.every(({ commands }) => isQueryCommand(commands[stage - 1]));
  };
}

function isQueryCommand(node: SyntaxNode | undefined): boolean {
  if (node?.type !== "Command" || !node.name) return false;
  // A redirection from a missing file exits with 1 too.
  if (node.redirects.some(({ operator }) => operator === "<")) return false;
  const [subcommand] = withoutGlobalOptions(node.args.map(({ text }) => text));
  return QUERY.test(`${basename(node.name.value)} ${subcommand}`);
}

/** Bash quotes the line of a syntax error, and the model should see only what it wrote. */
export function withoutPrefix(output: string): string {
  return output.replace(PREFIX, "");
}
