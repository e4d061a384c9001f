// Reads the MCP servers in ~/.claude.json. That file also keeps Claude Code's history, and can grow to tens of megabytes.
import { readFileSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import * as z from "zod";
import { messageOf, UserError } from "../../base/errors.js";
import { describeIssues, readJsonFile } from "../../files/config-file.js";
import type { Places } from "../../files/places.js";
import { gitDirOf, gitPaths } from "../../git/paths.js";
import { mcpServersSchema } from "../mcp.js";

const LARGE_BYTES = 512 * 1024;
const MAX_BYTES = 256 * 1024 * 1024;

const names = z.array(z.string()).default([]);
const projectSchema = z.object({
  mcpServers: mcpServersSchema.default({}),
  disabledMcpServers: names,
  disabledMcpjsonServers: names,
  allowedTools: names,
});
const stateSchema = z.object({
  mcpServers: mcpServersSchema.default({}),
  env: z.record(z.string(), z.unknown()).default({}),
  projects: z.array(projectSchema),
});
export type State = z.infer<typeof stateSchema>;

/** Gives the value at a path of keys. */
type Lookup = (...keys: string[]) => unknown;

/** The folders under which Claude Code files this project. A linked worktree shares those of its repository. */
export function projectKeys(places: Places): string[] {
  const { projectRoot } = places;
  const store = basename(dirname(gitDirOf(projectRoot))) === "worktrees" ? gitPaths(places).store : undefined;
  return store ? [dirname(store), projectRoot] : [projectRoot];
}

export async function readState(path: string, places: Places): Promise<State> {
  const { size } = statSync(path);
  if (size > MAX_BYTES) throw new UserError(`${path} is larger than 256 MiB`);
  let found: object;
  const lookUp = size > LARGE_BYTES ? largeFile(readFileSync(path)) : walker(await readJsonFile(path, z.unknown()));
  try {
    const projects = projectKeys(places).map((folder) =>
      Object.fromEntries(Object.keys(projectSchema.shape).map((key) => [key, lookUp("projects", folder, key)])),
    );
    found = { mcpServers: lookUp("mcpServers"), env: lookUp("env"), projects };
  } catch (error) {
    throw new UserError(`${path} is not valid JSON (${messageOf(error).split(",")[0]})`);
  }
  const { data, error } = stateSchema.safeParse(found);
  if (error) throw new UserError(`${path}: ${describeIssues(error)}`);
  return data;
}

function walker(root: unknown): Lookup {
  return (...keys) => keys.reduce((value, key) => Object(value)[key], root);
}

/** Claude Code indents by two spaces, and no JSON string holds a line break. So a value is found without parsing the rest. */
function largeFile(bytes: Buffer): Lookup {
  const isAsWritten = bytes.toString("latin1", 0, 5) === '{\n  "' && bytes.subarray(-3).includes("\n}");
  let whole: Lookup | undefined;
  const parts = new Map<string, Buffer | undefined>();

  function partAt(keys: string[]): Buffer | undefined {
    const key = keys.at(-1);
    if (key === undefined) return bytes;
    const id = JSON.stringify(keys);
    if (!parts.has(id)) parts.set(id, member(partAt(keys.slice(0, -1)), key, keys.length));
    return parts.get(id);
  }

  return (...keys) => {
    if (!isAsWritten) {
      whole ??= walker(JSON.parse(new TextDecoder().decode(bytes)));
      return whole(...keys);
    }
    const part = partAt(keys);
    return part && JSON.parse(part.toString());
  };
}

function member(object: Buffer | undefined, key: string, depth: number): Buffer | undefined {
  const newLine = `\n${"  ".repeat(depth)}`;
  const label = `${newLine}${JSON.stringify(key)}: `;
  const at = object?.indexOf(label) ?? -1;
  if (!object || at < 0) return undefined;
  const rest = object.subarray(at + Buffer.byteLength(label));
  const firstLine = rest.toString("utf8", 0, rest.indexOf("\n"));
  if (firstLine !== "{" && firstLine !== "[") return Buffer.from(firstLine.replace(/,$/, ""));
  const end = newLine + (firstLine === "{" ? "}" : "]");
  return rest.subarray(0, rest.indexOf(end) + end.length);
}
