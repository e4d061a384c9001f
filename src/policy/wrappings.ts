// What models habitually write around a command, and which changes neither what it does nor what it can reach.
import { join, resolve } from "node:path";
import type { Places } from "../files/places.js";

/** A simple command, and where it stands in its line. */
export interface PositionedCommand {
  /** With its leading variables, and without redirections. */
  written: string;
  /** Its input is the output of the command before it. */
  isPiped: boolean;
  /** Its output or its status steers another command: it comes before a `|`, or is in `$(…)` or a loop. */
  feedsAnother: boolean;
}

/** Variables that only change how output looks. Others, such as `NODE_ENV=production`, could pick another database. */
const DISPLAY_VARIABLES =
  `CI NO_COLOR FORCE_COLOR CLICOLOR CARGO_TERM_COLOR TERM COLUMNS LANG LC_ALL TZ RUST_BACKTRACE RUST_LOG
  PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONIOENCODING NODE_NO_WARNINGS GIT_TERMINAL_PROMPT`.split(/\s+/);
const VARIABLE = oneOf(
  String.raw`${oneOf(...DISPLAY_VARIABLES)}=(?:[\w.-]*|"[\w.-]*"|'[\w.-]*')`,
  "(?:GIT_|GH_)?PAGER=(?:cat)?",
  "NODE_ENV=test",
);
const DURATION = String.raw`\d[\d.]*[smh]?`;
const WRAPPING = oneOf(
  VARIABLE,
  "env|command|nohup",
  String.raw`nice(?: -n \d+)?`,
  "stdbuf(?: -[oe][L0])+",
  String.raw`g?timeout(?: -k ${DURATION}| -s \w+| --foreground)* ${DURATION}`,
);
const WRAPPER = new RegExp(`^${WRAPPING} (?!-)`);
const MAX_WRAPPERS = 16;

/** One word in which the shell expands nothing. */
const LITERAL = String.raw`(?:[\w.,:/@%+=-]+|'[^']*'|"(?:[^"$\x60\\]|\\[^\n])*")`;
/** Filters such as `tail -5`, in the forms that name no file. */
const FILTER = wholeCommand(
  "cat",
  String.raw`(?:head|tail)(?: -\d+| -[nc] ?[+-]?\d+)?`,
  "wc(?: -[lwc]+)?",
  "sort(?: -[rnuh]+)*",
  "uniq(?: -c)?",
  String.raw`grep(?: -[EFivcnwoa]+| -[ABCm] ?\d+| --line-buffered)* (?!['"]?-)${LITERAL}(?: -[ABC] ?\d+)?`,
);
const NO_EFFECT = wholeCommand(
  "true|:|pwd",
  "set(?: -[eu]+| -[eu]*o pipefail)+",
  `export(?: ${VARIABLE})+`,
  `echo(?: ${LITERAL})*`,
);
const EXIT_CODE = /(?<!\\)\$(\?|\{PIPESTATUS\[[\d@]\]\})/g;
const CHANGE_DIR = /^cd (.+)$/s;
const IN_DIR = new RegExp(`^(git|make) -C (~?${LITERAL}) `);
const ONE_PATH = new RegExp(`^~?${LITERAL}$`);
/** Quotes around a program's plain path change nothing, and rules are written without them. */
const QUOTED_PROGRAM = /^(["'])([\w.@+-]*\/[\w/.@+-]+)\1(?= |$)/;

function oneOf(...patterns: string[]): string {
  return `(?:${patterns.join("|")})`;
}

function wholeCommand(...patterns: string[]): RegExp {
  return new RegExp(`^${oneOf(...patterns)}$`);
}

/** The command as written, and then with one harmless wrapper after another taken off. */
export function spellingsOf(written: string, places: Places): string[] {
  const spellings = [written];
  for (let text = written; spellings.length <= MAX_WRAPPERS; spellings.push(text)) {
    const inner = unwrap(text, places);
    if (inner === text) break;
    text = inner;
  }
  return spellings;
}

function unwrap(text: string, places: Places): string {
  if (WRAPPER.test(text)) return text.replace(WRAPPER, "");
  if (QUOTED_PROGRAM.test(text)) return text.replace(QUOTED_PROGRAM, "$2");
  const [options = "", program, dir = ""] = IN_DIR.exec(text) ?? [];
  if (options && isWorkDir(dir, places)) return `${program} ${text.slice(options.length)}`;
  return text.replace(/^git --no-pager /, "git ");
}

/** Whether the command needs no allow rule of its own, as `tail` after an allowed command does not. */
export function isHarmless({ written, isPiped, feedsAnother }: PositionedCommand, places: Places): boolean {
  if (isPiped && FILTER.test(written)) return true;
  if (feedsAnother) return false;
  // Exit codes are all that an `echo` may expand.
  const plain = written.startsWith("echo ") ? written.replace(EXIT_CODE, "0") : written;
  return NO_EFFECT.test(plain) || isWorkDir(CHANGE_DIR.exec(written)?.[1] ?? "", places);
}

/**
 * In another folder the same words run another Makefile, or git with another config. Links and `..` are not followed,
 * since a job could change where they lead once the command has been judged.
 */
function isWorkDir(word: string, { cwd, userHome }: Places): boolean {
  if (!ONE_PATH.test(word) || /\\|\.\.|^~[^/]/.test(word)) return false;
  const path = word.startsWith("~") ? join(userHome, word.slice(1)) : word.replace(/^['"]|['"]$/g, "");
  return resolve(cwd, path) === cwd;
}
