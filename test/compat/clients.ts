// Installs other people's clients into .scratch/, once per list of versions. They are no dependencies of the package.
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { install } from "../support/installer.js";

const NPM = ["@anthropic-ai/claude-agent-sdk@0.3.358", "@modelcontextprotocol/sdk@1.32.3", "zod@4"];
const PYPI = ["claude-agent-sdk==0.2.205", "claude-code-sdk==0.0.25", "google-adk==2.17.1", "anthropic"];

function installOnce(name, packages, run) {
  const dir = resolve(import.meta.dirname, "../../.scratch/compat", name);
  const stamp = join(dir, packages.join("+").replaceAll("/", "_"));
  if (existsSync(stamp)) return dir;
  rmSync(dir, { recursive: true, force: true });
  mkdirSync(dir, { recursive: true });
  run({ cwd: dir, home: dir });
  writeFileSync(stamp, "");
  return dir;
}

/** Returns a function that imports one of the packages. */
export function nodeClients() {
  const dir = installOnce("node", NPM, (place) => {
    writeFileSync(join(place.cwd, "package.json"), "{}");
    // The optional packages are Claude Code itself.
    install("npm", ["install", "--ignore-scripts", "--omit=optional", ...NPM], place);
  });
  return (name) => import(createRequire(join(dir, "index.js")).resolve(name));
}

/** Returns the path of an interpreter that has the packages. */
export function pythonClients() {
  const dir = installOnce("python", PYPI, (place) => {
    install("python3", ["-m", "venv", "venv"], place);
    install("venv/bin/pip", ["install", "--quiet", "--no-cache-dir", ...PYPI], place);
  });
  return join(dir, "venv/bin/python");
}
