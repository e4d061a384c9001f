import { lstatSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";

const MAX_BYTES = 16 * 1024 * 1024;

/** The commit that a repository's HEAD names. It is read from the files: git would cost a process for each command. */
export function headCommit(root: string): string | undefined {
  const gitDir = resolve(root, read(join(root, ".git"))?.replace(/^gitdir: /, "") ?? ".git");
  let value = read(join(gitDir, "HEAD"));
  if (value?.startsWith("ref: ")) {
    const ref = value.slice(5);
    const common = resolve(gitDir, read(join(gitDir, "commondir")) ?? ".");
    value =
      read(join(common, ref)) ??
      `${read(join(common, "packed-refs"))}\n`.split(` ${ref}\n`, 2).at(-2)?.split("\n").at(-1);
  }
  return value && /^[0-9a-f]{40,64}$/.test(value) ? value : undefined;
}

function read(path: string): string | undefined {
  try {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    return stats?.isFile() && stats.size <= MAX_BYTES ? readFileSync(path, "utf8").trim() : undefined;
  } catch {
    return undefined;
  }
}
