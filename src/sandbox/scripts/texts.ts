import { readFileSync } from "node:fs";

/** The command's build puts the scripts' texts here, by file name. The library has the files beside this one. */
declare const SANDBOX_SCRIPTS: Record<string, string> | undefined;

const NAMES = ["landlock.pl", "many-mounts.pl", "pnpm.bash"] as const;
/** All are read at the start, because minicoder may be installed in a folder that commands can change. */
const TEXTS =
  typeof SANDBOX_SCRIPTS === "object"
    ? SANDBOX_SCRIPTS
    : Object.fromEntries(NAMES.map((name) => [name, readFileSync(new URL(name, import.meta.url), "utf8")]));

export function scriptText(name: (typeof NAMES)[number]): string {
  return TEXTS[name] ?? "";
}
