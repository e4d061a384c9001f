// From the command line to what should run.

import { existsSync } from "node:fs";
import { UserError } from "../base/errors.js";
import { inert } from "../base/terminal-text.js";
import { readConfigText } from "../files/config-file.js";
import { isFolder } from "../files/disk.js";
import type { PrintOptions } from "../frontends/headless/input.js";
import { defineProgram, type Flags, UNSUPPORTED } from "./flags.js";

export interface Invocation extends Pick<Flags, "worktree" | "json" | "out"> {
  kind: "repl" | "print" | (typeof SUBCOMMANDS)[number];
  options: PrintOptions;
  /** The first prompt, or the session to inspect. */
  text?: string;
}
type Words = { dir?: string; text?: string };

const SUBCOMMANDS = ["inspect", "doctor", "mcp", "acp", "login", "logout"] as const;
/** The flags that only a headless run can honour. */
const HEADLESS_FLAGS = [
  "timeout",
  "jsonSchema",
  "includePartialMessages",
  "replayUserMessages",
  "permissionPromptTool",
  "permissionPrompts",
  "awaitInitialize",
] as const;

/** Exits after --help, --version or a flag that it does not know. */
export function readArguments(argv: string[]): Invocation {
  const program = defineProgram().configureOutput({ outputError: (text, write) => write(explain(text)) });
  const words = program.parse(joinDashedPrompt(argv), { from: "user" }).args;
  const flags = program.opts<Flags>();
  const { print, inputFormat, outputFormat, worktree, json, out } = flags;
  const isHeadless = (print ?? inputFormat ?? outputFormat) !== undefined;
  const kind = isHeadless ? "print" : (SUBCOMMANDS.find((name) => name === words[0]) ?? "repl");

  if (kind !== "inspect" && (json || out)) {
    throw new UserError("--json and --out belong to `minicoder inspect`. For a JSON result use --output-format json.");
  }
  if (worktree !== undefined && kind !== "repl" && kind !== "print") {
    throw new UserError(`minicoder ${kind} does not take --worktree. Name the worktree's folder instead.`);
  }
  if (isHeadless && flags.resume === true) {
    throw new UserError("With -p, --resume needs a session's id or name. -c takes the latest.");
  }
  const idle = HEADLESS_FLAGS.find((name) => flags[name] !== undefined && !(kind === "mcp" && name === "timeout"));
  if (idle && !isHeadless) {
    const flag = program.options.find((option) => option.attributeName() === idle)?.long;
    throw new UserError(`${flag} works only with -p. Leave it out, or run: minicoder -p "the task" ${flag} ...`);
  }

  const { dir = takeDirFromResume(kind, flags), text } = readWords(kind, words, print);
  const options = runOptions(dir, flags);
  const speaksJson = inputFormat === "stream-json" || outputFormat === "stream-json";
  if (isHeadless && (speaksJson || flags.allowedTools)) options.fallbackMode = "manual";
  return { kind, options, text, worktree, json, out };
}

function explain(error: string): string {
  const flag = /unknown option '([^'=]+)/.exec(error)?.[1];
  let text = error.trim().replace("\n", " ");
  if (flag && UNSUPPORTED.includes(flag)) text = `error: minicoder does not support Claude Code's ${flag}`;
  if (flag) text += "\nminicoder --help lists the flags.";
  return `${inert(text)}\n`;
}

/** A prompt such as "- fix this" would otherwise be read as a flag. */
function joinDashedPrompt(argv: string[]): string[] {
  const isDashedText = (word = ""): boolean => /^-[^=\s]*\s/.test(word);
  const at = argv.findIndex((word, index) => /^(-p|--print)$/.test(word) && isDashedText(argv[index + 1]));
  return at === -1 ? argv : argv.toSpliced(at, 2, `--print=${argv[at + 1]}`);
}

function readWords(kind: Invocation["kind"], words: string[], print: Flags["print"]): Words {
  if (kind === "print") return dirAndPrompt(words, print);
  if (kind === "repl") return dirAndRequest(words);
  const [, argument, extra] = words;
  if (argument === undefined) return {};
  if (kind === "login" || kind === "logout") {
    throw new UserError(`minicoder ${kind} takes no argument, not even the key. Name a provider with --provider.`);
  }
  if (kind === "acp") throw new UserError("minicoder acp takes no folder; the editor names one.");
  if (extra !== undefined) throw new UserError(`minicoder ${kind} takes one argument at most. See minicoder --help.`);
  const isSession = kind === "inspect" && !isPathOfFolder(argument);
  return isSession ? { text: argument } : { dir: argument };
}

function dirAndPrompt(words: string[], print: Flags["print"]): Words {
  const all = typeof print === "string" ? [...words, print] : words;
  const [first, second] = all;
  if (all.length > 2) {
    throw new UserError('Too many arguments. Put the prompt in quotes: minicoder [dir] -p "the task".');
  }
  if (first === undefined) return {};
  if (second === undefined) return words.length > 0 && isFolder(first) ? { dir: first } : { text: first };
  // In `minicoder -p ./project "the task"`, the folder has been read as the value of -p.
  if (!existsSync(first) && !looksLikePath(first) && isFolder(second)) return { dir: second, text: first };
  const isSentence = /\s/.test(first) && !looksLikePath(first) && !existsSync(first);
  if (isSentence) throw new UserError("There are two prompts. Join them in one pair of quotes.");
  return { dir: first, text: second };
}

function dirAndRequest(words: string[]): Words {
  const [first, second] = words;
  if (first === undefined) return {};
  // "src/a.ts is broken" is a request, so a new folder with a space in its name needs ./ or a whole path.
  const isRequest = /\s/.test(first) && !/^(\.\.?|\/\S*)\//.test(first) && !existsSync(first);
  if (second === undefined) {
    if (/^(help|version)$/.test(first) && !existsSync(first)) throw new UserError(`Use minicoder --${first}.`);
    return isRequest ? { text: first } : { dir: first };
  }
  const areLooseWords = !/\s/.test(second) && !looksLikePath(first) && !existsSync(first);
  if (words.length === 2 && !isRequest && !areLooseWords) return { dir: first, text: second };
  throw new UserError('Put the request in one pair of quotes, after the folder if any: minicoder [dir] "a request".');
}

/** In `minicoder -r ./project`, the folder has been read as the session to resume. */
function takeDirFromResume(kind: Invocation["kind"], flags: Flags): string {
  const { resume } = flags;
  if (kind !== "repl" || typeof resume !== "string" || !isPathOfFolder(resume)) return ".";
  flags.resume = true;
  return resume;
}

function looksLikePath(text: string): boolean {
  return /^(\.{0,2}\/|\.\.?$|[^\s/]+\/)/.test(text);
}

function isPathOfFolder(text: string): boolean {
  return looksLikePath(text) && isFolder(text);
}

function runOptions(cwd: string, flags: Flags): PrintOptions {
  // Commander gives true when a --no-… flag is absent, which must leave the setting in force.
  const unlessOn = (flag?: boolean): false | undefined => (flag ? undefined : false);
  return {
    ...flags,
    cwd,
    thinking: flags.thinking === undefined ? undefined : flags.thinking !== "disabled",
    idleTimeoutSeconds: flags.idleTimeout,
    systemPrompt: readPromptFile(flags.systemPromptFile) ?? flags.systemPrompt,
    appendSystemPrompt: readPromptFile(flags.appendSystemPromptFile) ?? flags.appendSystemPrompt,
    permissionMode: flags.dangerouslySkipPermissions ? "bypassPermissions" : flags.permissionMode,
    addDirs: flags.addDir,
    sandbox: unlessOn(flags.sandbox),
    checkpoints: unlessOn(flags.checkpoints),
    mcpConfigs: flags.mcpConfig,
    pluginDirs: flags.pluginDir,
    extensionFiles: flags.extension,
    resume: flags.resume === true ? "" : flags.resume,
    sessionName: flags.name,
    persistSession: flags.sessionPersistence,
  };
}

function readPromptFile(path: string | undefined): string | undefined {
  if (path === undefined) return undefined;
  const text = readConfigText(path);
  if (text === undefined) {
    throw new UserError(`There is no file ${path} to take the system prompt from. Check the path.`);
  }
  return text;
}
