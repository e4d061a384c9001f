// Other people's clients, in .scratch/. They are no dependencies of the package.
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { install } from "../support/installer.js";

const NPM = ["@anthropic-ai/claude-agent-sdk@0.3.358", "@modelcontextprotocol/sdk@1.32.3", "zod@4", "acpx@0.19.1"];
const CONFORMANCE = ["@modelcontextprotocol/conformance@0.1.16"];
const PYPI = [
  "claude-agent-sdk==0.2.205",
  "claude-code-sdk==0.0.25",
  "google-adk==2.17.1",
  "anthropic",
  "agent-client-protocol==1.1.0",
];
const NODE_DIR = resolve(import.meta.dirname, "../../.scratch/compat/node");
const CONFORMANCE_DIR = resolve(import.meta.dirname, "../../.scratch/compat/conformance");
const PYTHON_DIR = resolve(import.meta.dirname, "../../.scratch/compat/python");

/** An interpreter that has the Python packages. */
export const python = join(PYTHON_DIR, "venv/bin/python");

export const acpx = join(NODE_DIR, "node_modules/.bin/acpx");

export const conformance = join(CONFORMANCE_DIR, "node_modules/@modelcontextprotocol/conformance/dist/index.js");

/** Imports one of the npm packages. */
export const load = (name) => import(createRequire(join(NODE_DIR, "index.js")).resolve(name));

/** The global set-up. Test files run side by side and share these folders, so none of them may install. */
export default function installClients() {
  installFromNpm(NODE_DIR, NPM);
  installFromNpm(CONFORMANCE_DIR, CONFORMANCE);
  installOnce(PYTHON_DIR, PYPI, (place) => {
    install("python3", ["-m", "venv", "venv"], place);
    install("venv/bin/pip", ["install", "--quiet", "--no-cache-dir", ...PYPI], place);
  });
}

function installFromNpm(dir, packages) {
  installOnce(dir, packages, (place) => {
    writeFileSync(join(dir, "package.json"), "{}");
    // The Agent SDK's optional packages are Claude Code itself.
    install("npm", ["install", "--ignore-scripts", "--omit=optional", ...packages], place);
  });
}

function installOnce(dir, packages, run) {
  const stamp = join(dir, packages.join("+").replaceAll("/", "_"));
  if (existsSync(stamp)) return;
  rmSync(dir, { recursive: true, force: true });
  mkdirSync(dir, { recursive: true });
  run({ cwd: dir, home: dir });
  writeFileSync(stamp, "");
}
