import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, statSync } from "node:fs";

const INPUT_FOLDERS = ["src", "scripts"];
const INPUT_FILES = ["package.json", "package-lock.json", "tsconfig.json"];

/** The inode's time, since a copy or a move can keep an old modification time. */
const changedAt = (path) => statSync(path).ctimeMs;

/** Tests drive the built command, so a run builds it unless that was done after the last change. */
export default function buildOnce() {
  const inside = INPUT_FOLDERS.flatMap((dir) => readdirSync(dir, { recursive: true }).map((name) => `${dir}/${name}`));
  const lastChange = Math.max(...[...INPUT_FOLDERS, ...INPUT_FILES, ...inside].map(changedAt));
  // The library comes after the command, so without it the build did not finish.
  const builtAt = existsSync("dist/lib/index.js") ? statSync("dist/minicoder.cjs").mtimeMs : 0;
  if (lastChange >= builtAt) execFileSync("npm", ["run", "--silent", "build"], { stdio: "inherit" });
}
