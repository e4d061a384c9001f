// Which file a call means: the same answer for the policy and for the tool.

import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import * as z from "zod";
import type { ToolContext } from "../agent/context.js";
import type { Workspace } from "../agent/workspace.js";
import { attempt, ToolError } from "../base/errors.js";
import { displayPath, realPath } from "../files/paths.js";
import type { Access } from "../policy/types.js";
import { withPlainPunctuation } from "./near-miss.js";

/** The limits are checked but not sent, since they would tell the model nothing in every request. */
export const filePathSchema = z.string().min(1).max(4096).meta({ minLength: undefined, maxLength: undefined });

export interface FileTarget {
  label(input: { file_path: string }): string;
  access(input: { file_path: string }, context: ToolContext): Access[];
  /** The real path, for a preview. It may not be permitted yet. */
  locate(input: { file_path: string }, context: ToolContext): string;
  /** The real path to act on. If a link has moved since the policy judged it, it is judged again. */
  permitted(input: { file_path: string }, context: ToolContext): Promise<string>;
}

export function createFileTarget(kind: "read" | "write", workspace: Workspace): FileTarget {
  const judged = new WeakMap<ToolContext, string>();
  const locate: FileTarget["locate"] = ({ file_path }, context) => {
    if (kind === "write" && file_path.endsWith("/")) throw new ToolError(`${file_path} names a folder. Name a file.`);
    if (kind === "write") refusePrivateTmp(file_path, workspace);
    return existingSpelling(context.resolvePath(file_path), workspace);
  };
  return {
    locate,
    label: ({ file_path }) => displayPath(workspace.places.cwd, file_path),
    access(input, context) {
      const path = locate(input, context);
      judged.set(context, path);
      return [{ kind, path }];
    },
    async permitted(input, context) {
      const path = locate(input, context);
      if (path !== judged.get(context)) await context.permit({ kind, path });
      return path;
    },
  };
}

/** The sandbox has a private /tmp. A user who asked for a file there would never find it. */
function refusePrivateTmp(path: string, { shell, names }: Workspace): void {
  const scratch = shell.hostPath(path);
  if (scratch === path) return;
  throw new ToolError(
    `Nothing was written: /tmp is the sandbox's own, which the user cannot see and which is deleted at exit. For a scratch file, write to ${scratch}, which commands also see as ${path}. Put a file for the user in the work dir; the real /tmp needs ${names.addDirs} /tmp.`,
  );
}

/** Models retype names. If `path` is missing, this gives the one file that differs only in its kind of space, quote or accent. */
export function existingSpelling(path: string, workspace: Workspace): string {
  if (existsSync(path) || dirname(path) === path) return path;
  const folder = existingSpelling(dirname(path), workspace);
  const exact = join(folder, basename(path));
  const wanted = withPlainPunctuation(basename(path));
  // A name without such characters has no other spelling, which spares most new files a listing.
  if (existsSync(exact) || !/[ '"-]|\P{ASCII}/u.test(wanted)) return realPath(exact);
  const [twin, another] = namesIn(folder, workspace).filter((name) => withPlainPunctuation(name) === wanted);
  return realPath(twin && !another ? join(folder, twin) : exact);
}

export function missingFile(path: string, workspace: Workspace): ToolError {
  const { cwd } = workspace.places;
  const stem = (name: string): string => withPlainPunctuation(name.toLowerCase()).replace(/(?<=.)\.\w+$/, "");
  const similar = namesIn(dirname(path), workspace)
    .filter((name) => stem(name) === stem(basename(path)))
    .slice(0, 3)
    .map((name) => displayPath(cwd, join(dirname(path), name)));
  const hint = similar.length > 0 ? `Did you mean ${similar.join(" or ")}?` : `Relative paths start at ${cwd}.`;
  return new ToolError(`${displayPath(cwd, path)} does not exist. ${hint}`);
}

function namesIn(folder: string, { policy }: Workspace): string[] {
  return (policy.canRead(folder) && attempt(() => readdirSync(folder))) || [];
}
