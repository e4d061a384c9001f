// Tells the model that it is in a worktree, and what it would look for there in vain.
import { join, relative } from "node:path";
import type { Extension } from "../../agent/extension.js";
import type { Workspace } from "../../agent/workspace.js";
import { firstOf, oneLine } from "../../base/text.js";
import { isPresent } from "../../files/disk.js";

const MAX_NAMED = 15;

/** `untracked` are the paths of the user's checkout that git does not bring along, relative to its root. */
export function createWorktreeNote({ places, policy }: Workspace, untracked: string[]): Extension {
  const { cwd, projectRoot } = places;
  return {
    name: "worktree",
    onSessionStart(source) {
      if (source !== "startup" && source !== "clear") return undefined;
      const missing = untracked
        .map((name) => join(projectRoot, name))
        .filter((path) => !isPresent(path) && policy.canRead(path))
        .map((path) => oneLine(relative(cwd, path), 80) + (path.endsWith("/") ? "/" : ""));
      const lines = ["This is a separate git worktree, without the uncommitted changes of the user's checkout."];
      if (missing.length > 0)
        lines.push(`Untracked or ignored there, and missing here: ${firstOf(missing, MAX_NAMED).join(", ")}`);
      if (isPresent(join(projectRoot, ".gitmodules"))) lines.push("A new worktree's submodules are empty.");
      return lines.join("\n");
    },
  };
}
