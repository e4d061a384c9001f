import { join, resolve } from "node:path";
import { MIB } from "../../files/files.js";
import { gitDirOf } from "../../files/git-paths.js";
import { bytesAt, statsAt } from "./scan.js";

/**
 * The commit that a repository's HEAD names, or "" if there is none. It is read from the files, since git would cost
 * two more processes for each command.
 */
export function headCommit(root: string): string {
  const gitDir = gitDirOf(root);
  let value = read(join(gitDir, "HEAD"));
  if (value?.startsWith("ref: ")) {
    const ref = value.slice(5);
    const common = resolve(gitDir, read(join(gitDir, "commondir")) ?? ".");
    const packed = (): string[] => read(join(common, "packed-refs"))?.split("\n") ?? [];
    value = read(join(common, ref)) ?? packed().find((line) => line.endsWith(` ${ref}`));
  }
  return /^[0-9a-f]{40}/.exec(value ?? "")?.[0].slice(0, 12) ?? "";
}

function read(path: string): string | undefined {
  try {
    const stats = statsAt(path);
    return stats?.isFile() && stats.size <= 16 * MIB ? bytesAt(path, stats).toString().trim() : undefined;
  } catch {
    return undefined;
  }
}
