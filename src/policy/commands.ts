// What a command line would run, as far as its text can tell.
import { basename } from "node:path";
import type { Command, SyntaxNode } from "unbash";
import { foldCase } from "../files/disk.js";
import type { Places } from "../files/places.js";
import { withoutGlobalOptions } from "../git/commands.js";
import { matchesWords } from "./rules.js";
import { isHarmless, type PositionedCommand, spellingsOf } from "./wrappings.js";

/** One simple command. */
interface Part {
  /** As written, and then without its harmless wrappers. */
  spellings: string[];
  /** It needs no rule of its own, as `tail` after a pipe does not. */
  isHarmless: boolean;
}

type Position = Omit<PositionedCommand, "written">;

interface CommandLine {
  /** Each simple command, for allow rules. Undefined when the line also does something that they hide. */
  parts?: Part[];
  /** Every spelling of every command that might run, for deny and ask rules. */
  candidates: string[];
  /** Whether it may run a command that is not among the candidates. */
  unknown: boolean;
}

const MAX_NESTING = 8;
const MAX_SYNTAX_DEPTH = 100;
const MAX_CANDIDATES = 2_000;
const MAX_WRAPPER_WORDS = 24;
/** Syntax that can do nothing but run the commands inside it. Arithmetic, for one, can run text as code. */
const PLAIN_SYNTAX = new Set(
  `Script Statement AndOr Pipeline Command Subshell BraceGroup CompoundList Redirected If Elif While Time Negation
  Word Literal Glob SingleQuoted DoubleQuoted AnsiCQuoted SimpleExpansion BraceExpansion CommandExpansion
  FileDescriptor HereDoc HereDocDelimiter HereDocBody HereString`.split(/\s+/),
);
const WRAPPERS = new Set(
  `builtin bunx busybox caffeinate chroot command doas env exec flock ionice nice nohup npx parallel setsid stdbuf
  strace sudo taskset time timeout unbuffer unshare watch xargs`.split(/\s+/),
);
const SHELL = /^((ba|da|k|z|a)?sh|fish|su)$/;
const QUOTED_HERE_DOCUMENT = /^\$\(cat ?<< ?(['"])(\w+)\1\n(.*)\n\2\n\s*\)$/s;
const NEEDS_LOGIN = /^(git (push|pull|fetch|clone|ls-remote|remote|branch)|(npm|pnpm|yarn|cargo) (login|whoami|view))$/;
const ALONE: Position = { isPiped: false, feedsAnother: false };

/** The first call loads the shell parser, so call it only where a rule needs it. */
export async function readCommandLine(source: string, places: Places): Promise<CommandLine> {
  const { forEachChild, parse } = await import("unbash");
  const line: CommandLine = { parts: [], candidates: [source.trim()], unknown: false };

  function visit(node: SyntaxNode, nesting: number, depth = 0, position = ALONE): void {
    if (depth > MAX_SYNTAX_DEPTH) throw new RangeError("nested too deeply");
    if (node.type === "Script" && node.errors?.length) line.unknown = true;
    if (node.type === "Command") readCommand(node, nesting, position);
    const isPrefix = node.type === "Assignment" && !node.index && node.value.type === "Word";
    if (!isPrefix && !isPlain(node)) line.parts = undefined;
    forEachChild(node, (child) => {
      if (node.type === "DoubleQuoted" && isOnlyText(child)) return;
      visit(child, nesting, depth + 1, positionIn(node, child, position));
    });
  }

  function readCommand(command: Command, nesting: number, position: Position): void {
    const words = command.name ? [command.name, ...command.args] : [];
    const written = [...command.prefix.filter(({ type }) => type === "Assignment"), ...words]
      .map((word) => ("text" in word ? word.text : ""))
      .join(" ");
    const spellings = spellingsOf(written, places);
    if (nesting === 0) line.parts?.push({ spellings, isHarmless: isHarmless({ written, ...position }, places) });
    line.candidates.push(...spellings);

    const input = command.redirects.map((redirect) => {
      if (redirect.type === "HereDoc") return redirect.body.text;
      return redirect.type === "HereString" ? redirect.target?.value : undefined;
    });
    const values = words.map((word) => (word.type === "Word" ? word.value : word.text));
    const [name = "", ...args] = values;
    const isWrapper = WRAPPERS.has(foldCase(basename(name)));
    const wrapped = isWrapper ? args.find((arg) => !/^(-|\d|\w+=)/.test(arg)) : undefined;
    if ([name, wrapped ?? ""].some((word) => /[$`*?{]|.\[/.test(basename(word)))) line.unknown = true;
    addCandidates(values, input.findLast(Boolean), nesting);
  }

  function addCandidates(
    [path = "", ...args]: string[],
    input: string | undefined,
    nesting: number,
    wrapped = false,
  ): void {
    if (line.candidates.length > MAX_CANDIDATES) {
      line.unknown = true;
      return;
    }
    const name = foldCase(basename(path));
    line.candidates.push(
      [path, ...args].join(" "),
      [name, ...(name === "git" ? withoutGlobalOptions(args) : args)].join(" "),
    );

    if (name === "eval") readScript(args.join(" "), nesting);
    else if (name === "trap") readScript(args[0] ?? "", nesting);
    else if (SHELL.test(name)) {
      const flag = args.findIndex((arg) => /^-[a-z]*c[a-z]*$/.test(arg));
      const script = flag === -1 ? input : args.slice(flag + 1).find((arg) => !arg.startsWith("-"));
      if (script !== undefined) readScript(script, nesting);
      else if (args.every((arg) => /^-(?!-\w)/.test(arg))) line.unknown = true;
    }

    // Which words are a wrapper's own options differs for each, so any of them may start the command.
    for (const [at, arg] of args.entries()) {
      const followsExec = name === "find" && /^-(exec|ok)(dir)?$/.test(args[at - 1] ?? "");
      const followsWrapper = !wrapped && WRAPPERS.has(name) && at < MAX_WRAPPER_WORDS;
      if (followsExec || followsWrapper) addCandidates(args.slice(at), input, nesting, followsWrapper);
      if (followsWrapper && /^(watch|env|flock|parallel)$/.test(name) && /^[\w/.-]+ /.test(arg)) {
        readScript(arg, nesting);
      }
    }
  }

  function readScript(script: string, nesting: number): void {
    if (nesting >= MAX_NESTING) line.unknown = true;
    else visit(parse(script), nesting + 1);
  }

  try {
    visit(parse(source), 0);
  } catch {
    // Nested too deeply, for us or for the parser.
    line.unknown = true;
  }
  return line.unknown ? { ...line, parts: undefined } : line;
}

function positionIn(parent: SyntaxNode, child: SyntaxNode, { feedsAnother }: Position): Position {
  if (parent.type !== "Pipeline") {
    return {
      isPiped: false,
      feedsAnother: feedsAnother || parent.type === "CommandExpansion" || parent.type === "While",
    };
  }
  const hasOwnInput = child.type === "Command" && child.redirects.some(({ type }) => type !== "Redirect");
  return {
    isPiped: child !== parent.commands[0] && !hasOwnInput,
    feedsAnother: feedsAnother || child !== parent.commands.at(-1),
  };
}

/** `$(cat <<'EOF' … EOF)`, which is how models write a commit message, stands for its own text and does nothing else. */
function isOnlyText(node: SyntaxNode): boolean {
  if (node.type !== "CommandExpansion") return false;
  const [, , delimiter = "", body] = QUOTED_HERE_DOCUMENT.exec(node.text) ?? [];
  // Bash also ends the document at a line such as `EOF)`, and runs what follows.
  if (body === undefined || body.split("\n").some((text) => text.startsWith(delimiter))) return false;
  // Bash 3, which macOS has, looks for the closing parenthesis as if the document were code.
  return process.platform !== "darwin" || !/[()'"`\\]/.test(body.replace(/\([\w ,./:-]*\)/g, ""));
}

function isPlain(node: SyntaxNode): boolean {
  if (node.type === "ParameterExpansion") {
    // Any other index is arithmetic.
    return /^\$\{PIPESTATUS\[[\d@]\]\}$/.test(node.text) || (!node.operation && !node.index && !node.prefix);
  }
  if (node.type !== "Redirect") return PLAIN_SYNTAX.has(node.type);
  const target = node.target?.text ?? "";
  return target === "/dev/null" || (node.operator.endsWith("&") && /^[\d-]$/.test(target));
}

/** A wildcard never reaches across `&&` or into a redirection: a pattern spells out the line, or each part matches. */
export async function coversCommand(patterns: readonly string[], source: string, places: Places): Promise<boolean> {
  if (patterns.length === 0) return false;
  if (patterns.some((pattern) => pattern.replaceAll("\\*", "*") === source.trim())) return true;
  const { parts = [] } = await readCommandLine(source, places);
  const matches = ({ spellings }: Part): boolean =>
    spellings.some((text) => patterns.some((pattern) => matchesWords(pattern, text)));
  return parts.some(matches) && parts.every((part) => part.isHarmless || matches(part));
}

/** The `sandbox.excludedCommands` entry to offer. A prefix only for clients that need the user's keys, never `node *`. */
export async function suggestPattern(source: string, places: Places): Promise<string | undefined> {
  const { parts = [] } = await readCommandLine(source, places);
  const commands = parts.flatMap(({ spellings, isHarmless }) => (isHarmless ? [] : spellings.slice(-1)));
  const [only = "", ...others] = commands.filter((text) => !text.startsWith("cd "));
  const [name = "", subcommand = ""] = others.length === 0 ? only.split(" ") : [];
  if (/^(gh|glab|docker|podman|kubectl|helm|aws|gcloud|az)$/.test(name)) return `${name} *`;
  const prefix = `${name} ${subcommand}`;
  if (NEEDS_LOGIN.test(prefix)) return `${prefix} *`;
  const command = source.trim();
  return command.length <= 200 && !/[\n*]/.test(command) ? command : undefined;
}
