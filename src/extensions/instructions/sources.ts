// Where instruction files are: AGENTS.md, and all the places where Claude Code looks for its own.

import { join } from "node:path";
import type { Workspace } from "../../agent/workspace.js";
import { managedFolder } from "../../config/claude-code/files.js";
import type { Sources } from "../../config/sources.js";
import { entriesOf, foldersAbove, isFile, real, statsOf } from "../../files/disk.js";
import { MIB, readText } from "../../files/files.js";
import { type Places, projectFolders } from "../../files/places.js";
import { type PathPattern, patternsOf } from "../../policy/path-rules.js";
import type { Rule } from "../../policy/rules.js";
import { parseFrontMatter } from "../definitions/front-matter.js";

export interface Source {
  path: string;
  /** The user named it, where no command can have written. Any other must pass the read policy. */
  isUsers: boolean;
  /** For a rule with `paths`: it waits until a file that matches is touched. */
  patterns?: PathPattern[];
  /** For a rule: its folder of rules, whose files share their limits. */
  group?: string;
}

export type Scopes = Sources["scopes"] & { memory: boolean };

const CLAUDE_NAMES = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const MAX_RULE_DEPTH = 5;
/** A comma inside braces is part of the glob. */
const BETWEEN_GLOBS = /,(?![^{]*\})/;

/** What applies from the start, the most general first. */
export async function startSources(use: Scopes, workspace: Workspace): Promise<Source[]> {
  const { places } = workspace;
  const managed = [join(managedFolder(workspace.env), "CLAUDE.md")].filter(isFile);
  const outside = use.claudeCode && use.project ? filesAbove(workspace) : [];
  const memory = use.claudeCode && use.user && use.memory ? [claudeMemory(places)].filter(isFile) : [];
  // These are opened one by one, so deny rules still hold for them, and the policy for what they import.
  for (const path of [...outside, ...memory.map((file) => join(file, ".."))]) {
    workspace.policy.addRoot("read", path);
  }
  const projects = use.project ? projectFolders(places) : [];
  return [
    ...managed.map((path) => ({ path, isUsers: true })),
    ...(use.user ? await usersSources(use, workspace) : []),
    ...[...memory, ...outside].map((path) => ({ path, isUsers: false })),
    ...(await Promise.all(projects.map((folder) => sourcesIn(folder, use, workspace)))).flat(),
  ];
}

async function usersSources({ claudeCode }: Scopes, workspace: Workspace): Promise<Source[]> {
  const { home, claudeHome, projectRoot } = workspace.places;
  const candidates = [join(home, "AGENTS.md"), ...(claudeCode ? [join(claudeHome, "CLAUDE.md")] : [])];
  const [path, passedOver] = candidates.filter(isFile);
  if (path && passedOver && real(path) !== real(passedOver)) {
    workspace.ignored(passedOver, `${path} takes its place, and can import it with @`);
  }
  const rules = claudeCode ? await rulesIn(join(claudeHome, "rules"), projectRoot, workspace) : [];
  return [...(path ? [{ path }] : []), ...rules].map((source) => ({ ...source, isUsers: true }));
}

export async function sourcesIn(folder: string, { claudeCode }: Scopes, workspace: Workspace): Promise<Source[]> {
  const names = ["AGENTS.md", ...CLAUDE_NAMES].filter((name) => claudeCode || !name.startsWith(".claude/"));
  const files = names.map((name) => join(folder, name)).filter(isFile);
  const rules = claudeCode ? await rulesIn(join(folder, ".claude", "rules"), folder, workspace) : [];
  return [...files.map((path) => ({ path, isUsers: false })), ...rules];
}

/** Above the project lie shared folders such as /tmp, so only a plain file of the user's or root's counts. */
function filesAbove({ places, policy }: Workspace): string[] {
  const folders = foldersAbove(places.projectRoot).sort((a, b) => a.length - b.length);
  const paths = folders.flatMap((folder) => CLAUDE_NAMES.map((name) => join(folder, name)));
  return paths.filter((path) => {
    const stats = statsOf(path);
    if (!stats?.isFile() || real(path) !== path || policy.roots.secretAround(path)) return false;
    return stats.uid === 0 || stats.uid === process.getuid?.();
  });
}

export function claudeMemory({ claudeHome, projectRoot }: Places): string {
  return join(claudeHome, "projects", projectRoot.replace(/[^a-zA-Z0-9]/g, "-"), "memory", "MEMORY.md");
}

/** The globs in a rule's `paths` start at `base`. */
async function rulesIn(folder: string, base: string, { places }: Workspace): Promise<Source[]> {
  const rules: Source[] = [];
  for (const path of markdownUnder(folder, new Set())) {
    // A rule whose `paths` cannot be read applies everywhere. Loading it reports what is wrong with the file.
    const globs = await globsOf(path).catch(() => []);
    const patterns = globs.flatMap((specifier) => {
      const rule: Rule = {
        rule: specifier,
        specifier,
        base,
        behavior: "allow",
        tool: "read",
      };
      return patternsOf(rule, { ...places, cwd: base });
    });
    rules.push({ path, isUsers: false, group: folder, patterns: patterns.length > 0 ? patterns : undefined });
  }
  return rules;
}

async function globsOf(path: string): Promise<string[]> {
  const text = readText(real(path), MIB) ?? "";
  const { fields } = await parseFrontMatter(text, path);
  // A list whose globs start with a star is not YAML, and arrives as one line: "- *.ts - *.js".
  const listed = [fields.paths ?? []].flat().flatMap((each) => String(each).split(/(?:^|\s)- /));
  const globs = listed.flatMap((each) => each.split(BETWEEN_GLOBS));
  return globs.map((glob) => glob.trim().replace(/^["']|["']$/g, "")).filter(Boolean);
}

/** Links are followed, since that is how rules are shared between projects. */
function markdownUnder(folder: string, visited: Set<string>, depth = 1): string[] {
  const entries = entriesOf(folder).sort((a, b) => (a.name < b.name ? -1 : 1));
  if (entries.length === 0 || visited.has(real(folder))) return [];
  visited.add(real(folder));
  return entries.flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.name.endsWith(".md") && isFile(path)) return path;
    return entry.isFile() || depth === MAX_RULE_DEPTH ? [] : markdownUnder(path, visited, depth + 1);
  });
}
