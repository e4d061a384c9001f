// bubblewrap reads the whole mount table again for each mount, so a thousand files under a deny rule would cost every
// command many seconds. A script makes those mounts inside the finished sandbox, at one or two system calls each.

import { scriptText } from "../scripts/texts.js";
import type { Rule } from "./layout.js";

/** Per architecture: the numbers of unshare, mount and capget. */
const SYSTEM_CALLS: Record<string, number[]> = { x64: [272, 165, 125], arm64: [97, 40, 90] };

/** The end of bubblewrap's arguments, from its last option on. A "write" among the rules only pins its folder. */
export function manyMountsArgs(perl: string, rules: Rule[], cwd: string): string[] {
  const calls = SYSTEM_CALLS[process.arch];
  if (!calls) throw new Error(`mounting is not set up for ${process.arch}`);
  const entries = rules.map(({ right, path }) => `${right}:${path}`);
  return [
    "--cap-add",
    "CAP_SYS_ADMIN",
    "--",
    perl,
    "-e",
    scriptText("many-mounts.pl"),
    ...calls.map(String),
    cwd,
    ...entries,
    "--",
  ];
}
