// Finds the failure that a pipe hides, as in `npm test | tail`, without changing what the command does or returns.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../base/errors.js";
import { smallText } from "../files/git-paths.js";
import type { Folders } from "./folders.js";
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
  local stage=1 found=
  while [ $# -gt 2 ]; do
    case $1 in 0 | 141) ;; *) found=\${found:-"$stage $1"} ;; esac
    stage=$((stage + 1))
    shift
  done
  [ -n "$found" ] && [ "$1" = 0 ] && echo "$found" >|"$_pipe_note" || return 0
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

export interface WatchedCommand {
  script: string;
  env: Record<string, string>;
  /** Call it once, when the command has ended. */
  failedStage(output: string): FailedStage | undefined;
}

export function watchPipes(command: string, folders: Folders): WatchedCommand {
  if (!HAS_PIPE.test(command)) return { script: command, env: {}, failedStage: () => undefined };
  const note = join(folders.temp, `.pipe-${Math.random().toString(36).slice(2)}`);
  return {
    // On the command's first line, so that bash's messages keep their line numbers.
    script: PREFIX + command,
    env: { _PIPE_TRAPS: TRAPS, _PIPE_NOTE: note },
    failedStage(output) {
      const found = /^(\d{1,4}) (\d{1,3})\n$/.exec(smallText(note));
      attempt(() => rmSync(note));
      if (!found || (/\|\s*head\b/.test(command) && READER_LEFT.test(output))) return undefined;
      return { stage: Number(found[1]), exitCode: Number(found[2]) };
    },
  };
}

/** Bash quotes the line of a syntax error, and the model should see only what it wrote. */
export function withoutPrefix(output: string): string {
  return output.replace(PREFIX, "");
}
