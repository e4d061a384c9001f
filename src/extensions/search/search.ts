// Glob and Grep. Both first find files, then drop those that the policy would not let Read open.

import { existsSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import picomatch from "picomatch";
import * as z from "zod";
import type { ToolContext } from "../../agent/context.js";
import type { Extension } from "../../agent/extension.js";
import { defineTool, type Tool, type ToolResult } from "../../agent/tool.js";
import type { Workspace } from "../../agent/workspace.js";
import { ToolError } from "../../base/errors.js";
import { count } from "../../base/text.js";
import { displayPath, realPath } from "../../files/paths.js";
import { findSearcher } from "./searcher.js";

const PAGE_SIZE = 250;
const MAX_CHARACTERS = 20_000;
const MAX_LINE_CHARACTERS = 500;
const FILES_PER_RUN = 200;

interface Range {
  offset: number;
  limit: number;
}

export function createSearch(workspace: Workspace): Extension {
  return { name: "search", tools: [globTool(workspace), grepTool(workspace)] };
}

const amount = z.number().int().min(0).optional();

function globTool(workspace: Workspace): Tool {
  /** The fixed start of a pattern is part of the path, so the policy judges it. */
  const split = ({ pattern, path = "." }: { pattern: string; path?: string }): { folder: string; glob: string } => {
    if (!pattern.includes("/")) return { folder: path, glob: pattern };
    const { base, glob } = picomatch.scan(plainBrackets(pattern), { unescape: true });
    const [start, rest] = glob ? [base, glob] : [dirname(base), basename(base)];
    const isRooted = isAbsolute(start) || start.startsWith("~");
    return { folder: isRooted ? start : join(path, start), glob: `./${rest}` };
  };
  return defineTool({
    name: "Glob",
    description:
      "List files by a glob such as src/**/*.ts. One without a slash matches at any depth. Skips ignored files.",
    input: z.object({
      pattern: z.string().min(1),
      path: z.string().optional().describe("Folder"),
      offset: amount,
    }),
    concurrent: true,
    maxCharacters: MAX_CHARACTERS,
    label: ({ pattern, path }) => (path ? `${pattern} in ${path}` : pattern),
    access: (input, context) => [{ kind: "read", path: context.resolvePath(split(input).folder) }],
    async run(input, context) {
      const { folder, glob } = split(input);
      const dir = context.resolvePath(folder);
      if (!isFolder(dir)) throw new ToolError(`${folder} is a file. Give a folder.`);
      const searcher = await findSearcher(workspace, dir, context.signal);
      const range = { offset: input.offset ?? 0, limit: PAGE_SIZE };
      const names = readable(workspace, dir, matching(await searcher.allFiles(), glob), range);
      const paths = names.map((name) => displayPath(context.cwd, join(dir, name)));
      return page(paths, "file", range, context);
    },
  });
}

const grepInput = z.object({
  pattern: z.string().min(1).describe("Regular expression"),
  path: z.string().optional().describe("File or folder"),
  glob: z.string().optional().describe("Such as *.{ts,tsx}"),
  type: z.string().optional().describe("A ripgrep file type, such as py"),
  output_mode: z.enum(["content", "files_with_matches", "count"]).default("files_with_matches"),
  "-i": z.boolean().optional(),
  "-n": z.boolean().default(true),
  "-o": z.boolean().optional(),
  "-A": amount,
  "-B": amount,
  "-C": amount,
  context: amount,
  multiline: z.boolean().optional(),
  head_limit: amount,
  offset: amount,
});

function grepTool(workspace: Workspace): Tool {
  return defineTool({
    name: "Grep",
    description: "Search the contents of files, with ripgrep's syntax and flags. Skips ignored and binary files.",
    input: grepInput,
    concurrent: true,
    maxCharacters: MAX_CHARACTERS,
    label: ({ pattern, path }) => (path ? `${pattern} in ${path}` : pattern),
    access: ({ path = "." }, context) => [{ kind: "read", path: context.resolvePath(path) }],
    async run(input, context) {
      const root = context.resolvePath(input.path ?? ".");
      const dir = isFolder(root) ? root : dirname(root);
      const searcher = await findSearcher(workspace, dir, context.signal);
      const query = {
        pattern: input.pattern,
        ignoreCase: input["-i"],
        multiline: input.multiline,
        type: input.type,
      };
      const limit = input.head_limit === 0 ? Infinity : (input.head_limit ?? PAGE_SIZE);
      const range = { offset: input.offset ?? 0, limit };
      const found = dir === root ? matching(await searcher.matchingFiles(query), grepGlob(input)) : [basename(root)];
      const files = readable(workspace, dir, found, range);

      const prefix = dir === context.cwd ? "" : join(displayPath(context.cwd, dir), "/");
      let lines: string[] = [];
      for (let at = 0; at < files.length && lines.length <= range.offset + range.limit; at += FILES_PER_RUN) {
        const batch = files.slice(at, at + FILES_PER_RUN);
        lines = lines.concat(await searcher.lines(query, grepFlags(input), batch));
      }
      const shown = lines.map((line) => (line === "--" ? line : prefix + cutLine(line)));
      return page(shown, input.output_mode === "content" ? "line" : "file", range, context);
    },
  });
}

/** Models also write `*.js,*.ts`, and a glob that starts with the searched folder. */
function grepGlob({ glob, path }: z.infer<typeof grepInput>): string {
  if (!glob) return "*";
  if (glob.includes(",") && !glob.includes("{")) return `{${glob.replace(/, +/g, ",")}}`;
  const folder = join(path ?? ".", "/");
  return glob.startsWith(folder) ? `./${glob.slice(folder.length)}` : glob;
}

function grepFlags(input: z.infer<typeof grepInput>): string[] {
  if (input.output_mode !== "content") return [input.output_mode === "count" ? "-c" : "-l"];
  const around = input["-C"] ?? input.context ?? 0;
  const switches = (["-n", "-o"] as const).filter((flag) => input[flag]);
  return [...switches, `-A${input["-A"] ?? around}`, `-B${input["-B"] ?? around}`];
}

function cutLine(line: string): string {
  return line.length > MAX_LINE_CHARACTERS ? `${line.slice(0, MAX_LINE_CHARACTERS).toWellFormed()}…` : line;
}

function isFolder(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new ToolError(`${path} does not exist. Check the path.`);
  if (!stats.isDirectory() && !stats.isFile()) {
    throw new ToolError(`${path} is neither a file nor a folder.`);
  }
  return stats.isDirectory();
}

/** A folder such as `(auth)` is a name, not a group. */
function plainBrackets(glob: string): string {
  return glob.replace(/(?<![\\@?!+*])\(([^()|]*)\)/g, "\\($1\\)");
}

function matching(names: string[], glob: string): string[] {
  const matches = picomatch(plainBrackets(glob), { dot: true, basename: !glob.includes("/") });
  return [...new Set(names)].filter((name) => matches(name)).sort();
}

/** The names that Read may open, up to a full page. The others are not counted: a count of matches would leak their content. */
function readable({ policy }: Workspace, dir: string, names: string[], { offset, limit }: Range): string[] {
  // The call was permitted, so its folder is open. Deny rules and the secrets inside it still hold.
  const close = policy.addRules("allow", [`Read(/${dir.replace(/[*?[{\\]/g, "\\$&")}/**)`]);
  try {
    const kept: string[] = [];
    for (const name of names) {
      if (kept.length > offset + limit) break;
      const path = join(dir, name);
      if (existsSync(path) && policy.canRead(realPath(path))) kept.push(name);
    }
    return kept;
  } finally {
    close();
  }
}

function page(lines: string[], noun: string, range: Range, context: ToolContext): ToolResult {
  const shown: string[] = [];
  let room = context.maxCharacters - 100;
  for (const line of lines.slice(range.offset, range.offset + range.limit)) {
    room -= line.length + 1;
    if (room < 0 && shown.length > 0) break;
    shown.push(line);
  }
  const next = range.offset + shown.length;
  const more = next < lines.length ? `\n[There is more. Narrow the search, or continue with offset ${next}.]` : "";
  const none = lines.length > 0 ? `The results end at offset ${lines.length}.` : "No matches.";
  const summary = count(shown.length, noun) + (more && ", cut");
  return { text: shown.join("\n") + more || none, details: { summary } };
}
