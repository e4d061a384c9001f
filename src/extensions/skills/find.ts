// Finds skills (NAME/SKILL.md) and commands (NAME.md), and reads what the lists show of each.

import { basename, dirname, relative } from "node:path";
import type { Workspace } from "../../agent/workspace.js";
import { messageOf, UserError } from "../../base/errors.js";
import { oneLine } from "../../base/text.js";
import type { SourceFolder, Sources } from "../../config/sources.js";
import { readConfigText } from "../../files/config-file.js";
import { real } from "../../files/disk.js";
import { isInside } from "../../files/paths.js";
import { markdownFiles } from "../definitions/definitions.js";
import { type FrontMatter, parseFrontMatter, unusedFields } from "../definitions/front-matter.js";

const MAX_DESCRIPTION_CHARACTERS = 1536;
const SKILL_FILE = /^skill\.md$/i;
const FIELDS = `description when_to_use argument-hint disable-model-invocation user-invocable
  allowed-tools disallowed-tools arguments model hooks`.split(/\s+/);

export interface Skill extends SourceFolder {
  name: string;
  description: string;
  argumentHint?: string;
  forModel: boolean;
  forUser: boolean;
}

/** Sorted by name. A skill wins over a command of its name, and a later folder over an earlier one. */
export async function findSkills({ skills, commands }: Sources, workspace: Workspace): Promise<Skill[]> {
  const found = new Map<string, Skill>();
  const broken = new Set<string>();
  for (const folder of [...commands, ...skills]) {
    if (!folder.inProject) workspace.policy.addRoot("read", folder.path);
    const leafFile = skills.includes(folder) ? SKILL_FILE : undefined;
    for (const path of markdownFiles(folder.path, workspace, leafFile)) {
      const ownName = leafFile ? basename(dirname(path)) : commandName(folder.path, path);
      const name = (folder.namespace ? `${folder.namespace}:${ownName}` : ownName).replace(/\s+/g, "-");
      try {
        found.set(name, await describe({ ...folder, path }, name, workspace));
      } catch (error) {
        // Installers link one skill into several of the folders.
        if (!broken.has(real(path))) workspace.warn(`Skipped the skill ${name}: ${messageOf(error)}`);
        broken.add(real(path));
      }
    }
  }
  return [...found.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** `git/commit.md` is `git:commit`. A plugin may name a single file as the root. */
function commandName(root: string, path: string): string {
  return (relative(root, path) || basename(path)).slice(0, -".md".length).replaceAll("/", ":");
}

async function describe(file: SourceFolder, name: string, workspace: Workspace): Promise<Skill> {
  const { fields, body } = await readSkill(file, workspace);
  const unused = unusedFields(fields, FIELDS);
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
export async function readSkill({ path, inProject }: SourceFolder, { policy }: Workspace): Promise<FrontMatter> {
  const target = real(path);
  const isSkillFile = SKILL_FILE.test(basename(target));
  if (!policy.canRead(target)) {
    // A project may link to a skill that lies elsewhere, but not pass off any other file as one.
    const mayOpen = !inProject || (isSkillFile && !policy.roots.secretAround(target));
    const folder = dirname(target);
    const opensFolder = isSkillFile && !isInside(folder, policy.roots.work[0] ?? "");
    if (mayOpen) policy.addRoot("read", opensFolder ? folder : target);
    if (inProject && !policy.canRead(target))
      throw new UserError(`${path} leads to ${target}, which may not be read without asking.`);
  }
  const text = readConfigText(target);
  if (text === undefined) throw new UserError(`${path} is missing, or is a link to nothing.`);
  if (!text.trim()) throw new UserError(`${path} is empty.`);
  const { fields, body } = await parseFrontMatter(text, path);
  const inLowerCase = Object.entries(fields).map(([key, value]) => [key.toLowerCase(), value]);
  return { fields: Object.fromEntries(inLowerCase), body };
}
