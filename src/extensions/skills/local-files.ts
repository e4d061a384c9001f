// Plugins keep their state in .claude/NAME.local.md. This lets one script do so, while the rest of .claude stays as it is.
import { randomUUID } from "node:crypto";
import { chmodSync, readlinkSync, renameSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { Workspace } from "../../agent/workspace.js";
import { attempt } from "../../base/errors.js";
import { entriesOf, isPresent, real } from "../../files/disk.js";
import { displayPath } from "../../files/paths.js";
import type { SandboxPaths } from "../../policy/types.js";

/** What is read from a project's .claude folder. */
const CLAUDE_CONFIG = "settings.json settings.local.json CLAUDE.md skills commands agents rules hooks".split(" ");

type Adjust = (paths: SandboxPaths) => SandboxPaths;

/** A bind mount cannot protect a missing path or a symbolic link, so those are restored once the script has ended. */
export async function withLocalFiles<T>(workspace: Workspace, run: (open: Adjust) => Promise<T>): Promise<T> {
  const { places, policy, warn } = workspace;
  const folder = join(places.cwd, ".claude");
  const names = new Set([...CLAUDE_CONFIG, ...entriesOf(folder).map(({ name }) => name)]);
  const kept = [...names].filter((name) => !name.endsWith(".local.md")).map((name) => join(folder, name));
  const links = new Map([folder, ...kept].map((path) => [path, linkAt(path)]));
  const missing = kept.filter((path) => !isPresent(path));
  let isOpen = false;

  function putBack(path: string): void {
    const link = links.get(path);
    if (isPresent(path)) {
      const aside = `${path}.refused-${randomUUID().slice(0, 8)}`;
      renameSync(path, aside);
      const name = displayPath(places.cwd, path);
      warn(`A plugin's script may not make ${name}, so it was moved to ${displayPath(places.cwd, aside)}.`);
    }
    if (link) symlinkSync(link, path);
  }

  function open(paths: SandboxPaths): SandboxPaths {
    const isDenied = policy.rules.some((rule) => rule.behavior === "deny" && rule.specifier?.includes(".claude"));
    if (isDenied || links.get(folder) || !paths.protected.includes(folder)) return paths;
    isOpen = true;
    const others = paths.protected.filter((path) => path !== folder);
    return { ...paths, protected: [...new Set([...others, ...kept, ...kept.map(real)])] };
  }

  return run(open).finally(() => {
    if (!isOpen) return;
    // If .claude has become a link, its target is outside the project and must not be touched.
    if (linkAt(folder)) return putBack(folder);
    // The script may have taken our rights to the folder away.
    attempt(() => chmodSync(folder, statSync(folder).mode | 0o700));
    for (const path of kept) if (linkAt(path) !== links.get(path) || missing.includes(path)) putBack(path);
  });
}

function linkAt(path: string): string | undefined {
  return attempt(() => readlinkSync(path));
}
