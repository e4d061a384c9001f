// npm runs this after an install in a clone, before a pack, and when installing from a git URL.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";

const npm = (...args) => execFileSync("npm", args, { stdio: ["ignore", 2, 2] });

// A global install from git gets here without the build tools.
if (!existsSync("node_modules/esbuild")) npm("ci", "--global=false", "--include=dev", "--ignore-scripts");
npm("run", "--silent", "build");
