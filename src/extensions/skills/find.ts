// Finds skills (NAME/SKILL.md) and commands (NAME.md), and reads what the lists show of each.

import { basename, dirname, relative } from "node:path";
import type { Workspace } from "../../agent/workspace.js";
import { messageOf, UserError } from "../../base/errors.js";
import { oneLine } from "../../base/text.js";
import type { SourceFolder } from "../../config/sources.js";
import { readConfigText } from "../../files/config-file.js";
import { real } from "../../files/disk.js";
import { isInside } from "../../files/paths.js";
import { type FrontMatter, parseFrontMatter, unusedFields } from "../definitions/front-matter.js";
import { markdownFiles } from "../definitions/walk.js";

const MAX_DESCRIPTION_CHARACTERS = 1536;
const SKILL_FILE = /^skill\.md$/i;
const LISTED_FIELDS = ["description", "when_to_use", "argument-hint", "disable-model-invocation", "user-invocable"];
/** These are read when the skill is used. */
const OTHER_FIELDS = ["allowed-tools", "disallowed-tools", "arguments", "model", "hooks"];

export interface Skill extends SourceFolder {
  name: string;
  description: string;
  argumentHint?: string;
  forModel: boolean;
  forUser: boolean;
}

/** Sorted by name. A skill wins over a command of its name, and a later folder over an earlier one. */
export async function findSkills(
  skills: SourceFolder[],
  commands: SourceFolder[],
  workspace: Workspace,
): Promise<Skill[]> {
  const found = new Map<string, Skill>();
  const seen = new Set<string>();
  for (const folder of [...commands, ...skills]) {
    if (!folder.inProject) workspace.policy.addRoot("read", folder.path);
    const files = commands.includes(folder) ? commandFiles(folder.path, workspace) : skillFiles(folder.path, workspace);
    for (const { name, path } of files) {
      const fullName = (folder.namespace ? `${folder.namespace}:${name}` : name).replace(/\s+/g, "-");
      try {
        found.set(fullName, await describe({ ...folder, path }, fullName, workspace));
      } catch (error) {
        // Installers link one skill into several of the folders.
        if (!seen.has(real(path))) workspace.warn(`Skipped the skill ${fullName}: ${messageOf(error)}`);
        seen.add(real(path));
      }
    }
  }
  return [...found.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

interface Found {
  name: string;
  path: string;
}

function skillFiles(root: string, workspace: Workspace): Found[] {
  const paths = markdownFiles(root, workspace, SKILL_FILE).filter((path) => SKILL_FILE.test(basename(path)));
  return paths.map((path) => ({ name: basename(dirname(path)), path }));
}

/** `git/commit.md` is `git:commit`. A plugin may name a single file. */
function commandFiles(root: string, workspace: Workspace): Found[] {
  const nameOf = (path: string): string => (relative(root, path) || basename(path)).slice(0, -".md".length);
  return markdownFiles(root, workspace).map((path) => ({ name: nameOf(path).replaceAll("/", ":"), path }));
}

async function describe(file: SourceFolder, name: string, workspace: Workspace): Promise<Skill> {
  const { fields, body } = await readSkill(file, workspace, new RegExp(`^(${LISTED_FIELDS.join("|")})$`, "i"));
  const unused = unusedFields(fields, [...LISTED_FIELDS, ...OTHER_FIELDS]);
  if (unused.length > 0) workspace.ignored(file.path, unused.join(", "));
  const opening = (): string => /^[#\s]*(.*)/.exec(body)?.[1] ?? "";
  const description = [fields.description ?? opening(), fields.when_to_use ?? ""].join(" ");
  return {
    ...file,
    name,
    description: oneLine(description, MAX_DESCRIPTION_CHARACTERS),
    argumentHint: fields["argument-hint"] ? oneLine(String(fields["argument-hint"]), 80) : undefined,
    forModel: !/^(true|yes|on)$/i.test(String(fields["disable-model-invocation"])),
    forUser: !/^(false|no|off)$/i.test(String(fields["user-invocable"])),
  };
}

/** Also opens the skill's folder for reading. The keys come in lower case. */
export async function readSkill(
  { path, inProject }: SourceFolder,
  { policy }: Workspace,
  only?: RegExp,
): Promise<FrontMatter> {
  const target = real(path);
  const isSkillFile = SKILL_FILE.test(basename(target));
  if (!policy.canRead(target)) {
    // A project may link to a skill that lies elsewhere, but not pass off any other file as one.
    const mayOpen = !inProject || (isSkillFile && !policy.roots.secretAround(target));
    const folder = dirname(target);
    if (mayOpen) policy.addRoot("read", isSkillFile && !isInside(folder, policy.roots.work[0] ?? "") ? folder : target);
    if (inProject && !policy.canRead(target))
      throw new UserError(`${path} leads to ${target}, which may not be read without asking.`);
  }
  const text = readConfigText(target);
  if (text === undefined) throw new UserError(`${path} is missing, or is a link to nothing.`);
  if (!text.trim()) throw new UserError(`${path} is empty.`);
  const { fields, body } = await parseFrontMatter(text, path, only);
  return { fields: Object.fromEntries(Object.entries(fields).map(([key, value]) => [key.toLowerCase(), value])), body };
}
