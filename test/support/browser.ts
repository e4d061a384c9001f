// Drives the Chromium that is installed on the system.
import { execFileSync } from "node:child_process";
import { type Browser, chromium } from "playwright-core";

export function launchBrowser(home: string): Promise<Browser> {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, env: { PATH: process.env.PATH, HOME: home } });
}
