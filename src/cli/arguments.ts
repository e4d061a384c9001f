// From the command line to what should run.

import { existsSync } from "node:fs";
import { UserError } from "../base/errors.js";
import { inert } from "../base/terminal-text.js";
import type { RunOptions } from "../config/options.js";
import { readConfigText } from "../files/config-file.js";
import { isFolder } from "../files/disk.js";
import type { PrintOptions } from "../frontends/headless/options.js";
import { defineProgram, type Flags, UNSUPPORTED } from "./flags.js";

export type Invocation = { options: RunOptions; worktree?: string | true } & (
  | { kind: "doctor" | "acp" | "login" | "logout" }
  | { kind: "repl"; request?: string }
  | { kind: "print"; print: PrintOptions }
  | { kind: "mcp"; timeoutSeconds?: number }
  | { kind: "inspect"; session?: string; json?: boolean; out?: string }
);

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
  const isHeadless = flags.print !== undefined || flags.inputFormat !== undefined || flags.outputFormat !== undefined;
  const [first, second] = words;
  const kind = isHeadless ? "print" : SUBCOMMANDS.find((name) => name === first);

  if (kind !== "inspect" && (flags.json || flags.out)) {
    throw new UserError(
      "--json and --out belong to `minicoder inspect`. For a result in JSON use --output-format json.",
    );
  }
  const { worktree } = flags;
  if (worktree !== undefined && kind && kind !== "print") {
    throw new UserError(`minicoder ${kind} does not take --worktree. Name the worktree's folder instead.`);
  }
  if (kind === "print") {
    if (flags.resume === true)
      throw new UserError("With -p, --resume needs a session's id or name. -c takes the latest.");
    const { dir, prompt } = dirAndPrompt(words, flags.print);
    const speaksJson = flags.inputFormat === "stream-json" || flags.outputFormat === "stream-json";
    const fallbackMode = speaksJson || flags.allowedTools ? "manual" : undefined;
    const options: RunOptions = { ...runOptions(dir, flags), fallbackMode };
    return { kind, worktree, options, print: printOptions(prompt, flags, options) };
  }
  const idle = HEADLESS_FLAGS.find((name) => flags[name] !== undefined && !(kind === "mcp" && name === "timeout"));
  if (idle) {
    const flag = program.options.find((option) => option.attributeName() === idle)?.long;
    throw new UserError(`${flag} works only with -p. Leave it out, or run: minicoder -p "the task" ${flag} ...`);
  }
  if (!kind) {
    const { dir, request } = dirAndRequest(words);
    return { kind: "repl", worktree, request, options: runOptions(dir ?? takeDirFromResume(flags), flags) };
  }
  if ((kind === "login" || kind === "logout") && second) {
    throw new UserError(`minicoder ${kind} takes no argument, not even the key. Name a provider with --provider.`);
  }
  if (kind === "acp" && second) throw new UserError("minicoder acp takes no folder; the editor names one.");
  if (words.length > 2)
    throw new UserError(`minicoder ${kind} takes one argument at most. minicoder --help shows how.`);
  if (kind !== "inspect") return { kind, options: runOptions(second, flags), timeoutSeconds: flags.timeout };
  const isDir = isPathOfFolder(second);
  const options = runOptions(isDir ? second : undefined, flags);
  return { kind, options, session: isDir ? undefined : second, json: flags.json, out: flags.out };
}

function explain(error: string): string {
  const flag = /unknown option '([^'=]+)/.exec(error)?.[1];
  const text = flag && UNSUPPORTED.includes(flag) ? `error: minicoder does not support Claude Code's ${flag}` : error;
  return `${inert(text.trim().replace("\n", " "))}${flag ? "\nminicoder --help lists the flags." : ""}\n`;
}

/** A prompt such as "- fix this" would otherwise be read as a flag. */
function joinDashedPrompt(argv: string[]): string[] {
  const at = argv.findIndex((word, index) => /^(-p|--print)$/.test(word) && /^-[^=\s]*\s/.test(argv[index + 1] ?? ""));
  return at === -1 ? argv : argv.toSpliced(at, 2, `--print=${argv[at + 1]}`);
}

function dirAndPrompt(words: string[], print: Flags["print"]): { dir?: string; prompt?: string } {
  const all = typeof print === "string" ? [...words, print] : words;
  const [first, second] = all;
  if (all.length > 2)
    throw new UserError('Too many arguments. Put the prompt in quotes: minicoder [dir] -p "the task".');
  if (first === undefined) return {};
  if (second === undefined) return words.length > 0 && isFolder(first) ? { dir: first } : { prompt: first };
  // In `minicoder -p ./project "the task"`, the folder has been read as the value of -p.
  if (!existsSync(first) && !looksLikePath(first) && isFolder(second)) return { dir: second, prompt: first };
  if (readsLikeSentence(first)) throw new UserError("There are two prompts. Join them in one pair of quotes.");
  return { dir: first, prompt: second };
}

function dirAndRequest(words: string[]): { dir?: string; request?: string } {
  const [first, second] = words;
  if (first === undefined) return {};
  // "src/a.ts is broken" is a request, so a new folder with a space in its name needs ./ or a whole path.
  const isRequest = /\s/.test(first) && !/^(\.\.?|\/\S*)\//.test(first) && !existsSync(first);
  if (second === undefined) {
    if (/^(help|version)$/.test(first) && !existsSync(first)) throw new UserError(`Use minicoder --${first}.`);
    return isRequest ? { request: first } : { dir: first };
  }
  const areLooseWords = !/\s/.test(second) && !looksLikePath(first) && !existsSync(first);
  if (words.length === 2 && !isRequest && !areLooseWords) return { dir: first, request: second };
  throw new UserError('Put the request in one pair of quotes, after the folder if any: minicoder [dir] "a request".');
}

/** In `minicoder -r ./project`, the folder has been read as the session to resume. */
function takeDirFromResume(flags: Flags): string | undefined {
  const dir = flags.resume;
  if (typeof dir !== "string" || !isPathOfFolder(dir)) return undefined;
  flags.resume = true;
  return dir;
}

function looksLikePath(text: string): boolean {
  return /^(\.{0,2}\/|\.\.?$|[^\s/]+\/)/.test(text);
}

function readsLikeSentence(text: string): boolean {
  return /\s/.test(text) && !looksLikePath(text) && !existsSync(text);
}

function isPathOfFolder(text: string | undefined): boolean {
  return text !== undefined && looksLikePath(text) && isFolder(text);
}

function runOptions(dir: string | undefined, flags: Flags): RunOptions {
  // Commander gives true when a --no-… flag is absent, which must leave the setting in force.
  const unlessOn = (flag?: boolean): false | undefined => (flag ? undefined : false);
  return {
    ...flags,
    cwd: dir ?? ".",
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
  if (text === undefined)
    throw new UserError(`There is no file ${path} to take the system prompt from. Check the path.`);
  return text;
}

function printOptions(prompt: string | undefined, flags: Flags, { permissionMode }: RunOptions): PrintOptions {
  return {
    prompt,
    inputFormat: flags.inputFormat ?? "text",
    outputFormat: flags.outputFormat ?? "text",
    verbose: flags.verbose ?? false,
    partialMessages: flags.includePartialMessages ?? false,
    replayUserMessages: flags.replayUserMessages ?? false,
    jsonSchema: flags.jsonSchema,
    timeoutSeconds: flags.timeout,
    hostApproves:
      flags.permissionPrompts !== "none" && (flags.permissionPromptTool ?? flags.permissionPrompts) !== undefined,
    allowBypass: permissionMode === "bypassPermissions" || Boolean(flags.allowDangerouslySkipPermissions),
    awaitInitialize: flags.awaitInitialize ?? false,
  };
}
