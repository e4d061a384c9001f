// How the scripts run the built command.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

export const ROOT = resolve(import.meta.dirname, "..");

/** The path of the command, which is built first if it is missing. */
export function builtCommand(): string {
  const command = join(ROOT, "dist/minicoder.cjs");
  if (!existsSync(command)) execFileSync("npm", ["run", "--silent", "build"], { cwd: ROOT, stdio: "inherit" });
  return command;
}

/** An environment made from scratch, so that a child sees none of the user's keys, settings or sessions. */
export function childEnv(home: string, baseUrl: string): Record<string, string> {
  return {
    PATH: `${dirname(process.execPath)}:${process.env.PATH}`,
    HOME: home,
    LANG: "C.UTF-8",
    ANTHROPIC_API_KEY: "sk-ant-made-up-key",
    ANTHROPIC_BASE_URL: baseUrl,
  };
}
